/* Attention. A task is some queries of one head: their scores against the keys go into scratch, become
 * weights there, and are multiplied with the values. So scores never leave the cache.
 *
 * Many queries are done in register tiles (attention_tiles.c). A few, as in decoding, would not repay packing
 * the keys, so each is done alone, straight from where the keys and values lie. */
#include "codegen/cpu/attention.h"

#include <math.h>

#include "codegen/cpu/math.h"
#include "codegen/primitives.h"

static Expr *query_count(const Node *node)
{
    Shape shape = node->fields.at[RESULT].shape;
    return shape.at[shape.rank - 2];
}

static Expr *has_few_queries(const Node *node)
{
    return ex_le(query_count(node), ex_index(FEW_ROWS));
}

Value *prepare_attention(const Node *node, const Cpu *cpu)
{
    Node *copy = node_copy(node);
    Expr *few = has_few_queries(node);
    if (is_true(few))
        return NULL;
    copy->fields.at[QUERY] = as_strided(node->fields.at[QUERY]);
    for (int i = KEY; i <= VALUES; i++) {
        Field field = node->fields.at[i];
        Field tiled = as_right_operand(field, cpu, query_count(node), ex_not(few));
        node_add_field(copy, tiled.shape, tiled.element);
        if (is_false(few))
            copy->fields.at[i] = tiled;
    }
    return node_finish(copy);
}

/* What both kernels use. */

Expr *begin_attention(Attention *a, Expr *blocks, Expr *height)
{
    Shape shape = a->node->fields.at[RESULT].shape;
    Expr *depths = ex_add(shape_last(a->node->fields.at[QUERY].shape), shape_last(shape));
    Expr *lanes = ex_index(a->cpu->lanes);
    a->keys = shape_last(a->node->fields.at[KEY].shape);
    Index task =
        kernel_tasks(a->k, shape_append(shape_range(shape, 0, shape.rank - 2), blocks),
                     ex_mul(ex_mul(a->keys, ex_plus(height, 2)), ex_plus(ex_ceildiv(depths, lanes), 2)));
    a->head = shape_range(task, 0, task.rank - 1);
    a->scores = new_scratch(a->k, F32, TUPLE(height, ex_mul(ex_plus(ex_ceildiv(a->keys, lanes), 1), lanes)));
    a->scales = new_scratch(a->k, F32, TUPLE(height));
    return shape_last(task);
}

Expr *head_element(const Attention *a, int field, Expr *row, Expr *column)
{
    return field_at(a->node->fields.at[field], shape_join(a->head, TUPLE(row, column)));
}

Expr *score_place(const Attention *a, Expr *query, Expr *key)
{
    return ex_load(a->scores, TUPLE(ex_sub(query, a->first_query), key));
}

static Expr *scale_place(const Attention *a, Expr *query)
{
    return ex_load(a->scales, TUPLE(ex_sub(query, a->first_query)));
}

/* The rows go side by side, which hides the latency of each. They are padded to whole vectors with scores
 * that count for nothing. A NaN may be lost here, which is cheaper, since it reaches the sum all the same. */
static void find_largest(const Attention *a, Rows queries, Expr *vectors, Expr **largest)
{
    Kernel *k = a->k;
    int lanes = a->cpu->lanes;
    for (int r = 0; r < queries.count; r++) {
        set(k, score_place(a, queries.at[r], ex_add(a->keys, lane(lanes))), ex_number(F32, -INFINITY));
        largest[r] = let_vector(k, ex_identity(MAX, F32), lanes);
    }
    Expr *key = ex_add(ex_times(begin_for(k, vectors), lanes), lane(lanes));
    for (int r = 0; r < queries.count; r++) {
        Expr *score = score_place(a, queries.at[r], key);
        set(k, largest[r], ex_select(ex_lt(largest[r], score), score, largest[r]));
    }
    end(k);
    for (int r = 0; r < queries.count; r++)
        largest[r] = across(k, MAX, largest[r]);
}

static void exponentiate(const Attention *a, Rows queries, Expr *vectors, Expr **sums)
{
    Kernel *k = a->k;
    int lanes = a->cpu->lanes;
    Expr *largest[MAX_TILE_ROWS] = {0}, *powers[MAX_TILE_ROWS] = {0};
    find_largest(a, queries, vectors, largest);
    for (int r = 0; r < queries.count; r++)
        sums[r] = let_vector(k, ex_number(F32, 0), lanes);
    Expr *key = ex_add(ex_times(begin_for(k, vectors), lanes), lane(lanes));
    for (int r = 0; r < queries.count; r++)
        powers[r] = exp_of_nonpositive(ex_sub(score_place(a, queries.at[r], key), largest[r]));
    let_together(k, powers, queries.count);
    for (int r = 0; r < queries.count; r++) {
        set(k, score_place(a, queries.at[r], key), powers[r]);
        set(k, sums[r], ex_add(sums[r], powers[r]));
    }
    end(k);
}

/* Weights are left unscaled unless the node has more to do to them: scaling the result is less work. */
static Expr *must_scale_weights(const Attention *a, Expr *scale)
{
    Expr *weight = a->node->fields.at[WEIGHT].element;
    return only_drops_nan(weight) ? ex_not(ex_eq(scale, scale)) : ex_bool(weight->op != ACC);
}

static void scale_weights(const Attention *a, Expr *query, Expr *keys)
{
    Kernel *k = a->k;
    Expr *scale = let(k, scale_place(a, query));
    if (!begin_if(k, must_scale_weights(a, scale)))
        return;
    for (Strip s = strip(keys, a->cpu->lanes); next_strip(k, &s);) {
        Expr *score = score_place(a, query, s.position);
        set(k, score,
            ex_replace(head_element(a, WEIGHT, query, s.position), ex_acc(F32), ex_mul(score, scale)));
    }
    set(k, scale_place(a, query), ex_number(F32, 1));
    end(k);
}

void write_weights(const Attention *a, Rows queries, Expr *keys)
{
    Kernel *k = a->k;
    Expr *sums[MAX_TILE_ROWS] = {0}, *one = ex_number(F32, 1);
    exponentiate(a, queries, ex_ceildiv(keys, ex_index(a->cpu->lanes)), sums);
    for (int r = 0; r < queries.count; r++)
        set(k, scale_place(a, queries.at[r]),
            ex_select(ex_eq(a->keys, ex_index(0)), one, ex_div(one, across(k, ADD, sums[r]))));
    Expr *first = queries.at[0], *count = ex_plus(ex_sub(queries.at[queries.count - 1], first), 1);
    scale_weights(a, ex_add(first, begin_for(k, count)), keys);
    end(k);
}

Expr *attention_result(const Attention *a, Expr *query, Expr *column, Expr *sum)
{
    return result_value(a->node, shape_join(a->head, TUPLE(query, column)),
                        ex_mul(sum, scale_place(a, query)));
}

/* The kernel of a few queries. */

/* Vectors as wide as several registers, whose sums are independent. */
static int wide_lanes(Expr *length, int lanes)
{
    int width = MAX_TILE_VECTORS * lanes < MAX_LANES ? MAX_TILE_VECTORS * lanes : MAX_LANES;
    while (width > lanes && !is_number(ex_mod(length, ex_index(width)), 0))
        width /= 2;
    return width;
}

/* Multiplies a row of scratch with a field's matrix. Vectors run along whichever axis of that is
 * contiguous. */
static void write_row_product(const Attention *a, Value *row, int field, Value *result)
{
    Kernel *k = a->k;
    Shape shape = a->node->fields.at[field].shape, size = shape_range(shape, shape.rank - 2, shape.rank);
    Index axes = new_variables(k, size);
    Expr *matrix = lower(k, head_element(a, field, axes.at[0], axes.at[1]));
    bool along_depth = contiguous_reads(matrix, axes.at[0]) > contiguous_reads(matrix, axes.at[1]);
    int width = along_depth ? a->cpu->lanes : wide_lanes(size.at[1], a->cpu->lanes);
    for (Strip column = strip(size.at[1], along_depth ? 1 : width); next_strip(k, &column);) {
        Expr *sum = let_vector(k, ex_number(F32, 0), width);
        for (Strip depth = strip(size.at[0], along_depth ? width : 1); next_strip(k, &depth);)
            set(k, sum,
                ex_ternary(FMA, ex_load(row, TUPLE(ex_index(0), depth.position)),
                           instantiate(matrix, axes, TUPLE(depth.position, column.position)), sum));
        set(k, ex_load(result, TUPLE(ex_index(0), column.position)), along_depth ? across(k, ADD, sum) : sum);
    }
}

static Kernel *few_queries_kernel(const Node *node, const Cpu *cpu)
{
    Kernel *k = kernel_new("attention_row");
    Attention a = {k, node, cpu, .queries = ex_index(1)};
    Expr *query = a.first_query = begin_attention(&a, query_count(node), a.queries);
    Expr *depth = shape_last(node->fields.at[QUERY].shape),
         *width = shape_last(node->fields.at[RESULT].shape);
    Value *row = new_scratch(k, F32, TUPLE(ex_index(1), ex_plus(ex_max(depth, width), MAX_LANES)));
    for (Strip s = strip(depth, cpu->lanes); next_strip(k, &s);)
        set(k, ex_load(row, TUPLE(ex_index(0), s.position)), head_element(&a, QUERY, query, s.position));
    write_row_product(&a, row, KEY, a.scores);
    for (Strip s = strip(a.keys, cpu->lanes); next_strip(k, &s);) {
        Expr *score = score_place(&a, query, s.position);
        set(k, score, ex_replace(head_element(&a, SCORE, query, s.position), ex_acc(F32), score));
    }
    write_weights(&a, (Rows){{query}, 1}, a.keys);
    write_row_product(&a, a.scores, VALUES, row);
    for (Strip s = strip(width, is_number(width, 1) ? 1 : cpu->lanes); next_strip(k, &s);)
        set(k, result_place(node, shape_join(a.head, TUPLE(query, s.position))),
            attention_result(&a, query, s.position, ex_load(row, TUPLE(ex_index(0), s.position))));
    return k;
}

Kernels attention_kernels(const Node *node, const Cpu *cpu)
{
    Kernels kernels = {0};
    Expr *few = has_few_queries(node);
    if (!is_false(few))
        PUSH(kernels, only_if(few, few_queries_kernel(node, cpu)));
    if (!is_true(few))
        PUSH(kernels, only_if(ex_not(few), attention_tiles_kernel(node, cpu)));
    return kernels;
}
