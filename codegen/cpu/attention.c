/* Attention. A task is one tile of queries of one head: their scores against all keys go into scratch, become
 * weights there, and are multiplied with the values. So scores never leave the cache. */
#include "codegen/cpu/kernels.h"

typedef struct {
    Kernel *k;
    const Node *node;
    const Cpu *cpu;
    Index head;
    Expr *keys;
    Value *scores, *scales; /* by the query's place in the tile */
} Attention;

Value *prepare_attention(const Node *node, const Cpu *cpu)
{
    Node *copy = node_copy(node);
    Shape queries = node->fields.at[QUERY].shape;
    copy->fields.at[QUERY] = as_strided(node->fields.at[QUERY]);
    for (int i = KEY; i <= VALUES; i++)
        copy->fields.at[i] = as_right_operand(node->fields.at[i], cpu, queries.at[queries.rank - 2]);
    return node_finish(copy);
}

static Index at(const Attention *a, Expr *row, Expr *column)
{
    return shape_join(a->head, TUPLE(row, column));
}

/* Both products number their rows by their place in the tile; this is the query there. */
static Expr *query_at(Rows rows, Expr *place)
{
    Expr *last = rows.at[rows.count - 1], *query = ex_add(rows.at[0], place);
    return last == ex_plus(rows.at[0], rows.count - 1) ? query : ex_min(query, last);
}

static Product new_product(Kernel *k, Rows rows, Field right)
{
    int rank = right.shape.rank;
    Index v =
        new_variables(k, TUPLE(ex_index(rows.count), right.shape.at[rank - 1], right.shape.at[rank - 2]));
    return (Product){.row = v.at[0], .column = v.at[1], .depth = TUPLE(v.at[2])};
}

static void write_product(const Attention *a, Product product, int height)
{
    Expr *count = extents_of(TUPLE(product.column)).at[0];
    int vectors = choose_tile(a->cpu, count).vectors, lanes = a->cpu->lanes;
    Rows places = {.count = height};
    for (int i = 0; i < height; i++)
        places.at[i] = ex_index(i);
    product = lower_product(a->k, product);
    Expr *panel = begin_for(a->k, ex_ceildiv(count, ex_index((int64_t)vectors * lanes)));
    Columns columns;
    for (int width = 0; width < 2; width++) {
        if (begin_columns(a->k, count, vectors, lanes, panel, width, &columns)) {
            write_tile(a->k, &product, places, columns, (Lookahead){0});
            end(a->k);
        }
    }
    end(a->k);
}

static void write_scores(const Attention *a, Rows rows)
{
    const Field *fields = a->node->fields.at;
    Product p = new_product(a->k, rows, fields[KEY]);
    p.a = field_at(fields[QUERY], at(a, query_at(rows, p.row), p.depth.at[0]));
    p.b = field_at(fields[KEY], at(a, p.depth.at[0], p.column));
    p.place = ex_load(a->scores, TUPLE(p.row, p.column));
    p.value = field_at(fields[SCORE], at(a, query_at(rows, p.row), p.column));
    write_product(a, p, rows.count);
}

static bool has_plain_weights(const Node *node)
{
    return node->fields.at[WEIGHT].element->op == ACC;
}

/* Plain weights are left unscaled: scaling the result instead is less work. */
static void write_weights(const Attention *a, Rows rows)
{
    Kernel *k = a->k;
    int lanes = is_number(a->keys, 1) ? 1 : a->cpu->lanes;
    Expr *place = begin_for(k, ex_index(rows.count)), *one = ex_number(F32, 1);
    Expr *sum = exponentiate_row(k, a->scores, TUPLE(place), a->keys, lanes);
    Expr *scale = let(k, ex_select(ex_eq(a->keys, ex_index(0)), one, ex_div(one, sum)));
    set(k, ex_load(a->scales, TUPLE(place)), scale);
    for (Strip s = strip(a->keys, lanes); !has_plain_weights(a->node) && next_strip(k, &s);) {
        Expr *score = ex_load(a->scores, TUPLE(place, s.position));
        Expr *weight = field_at(a->node->fields.at[WEIGHT], at(a, query_at(rows, place), s.position));
        set(k, score, ex_replace(weight, ex_acc(F32), ex_mul(score, scale)));
    }
    end(k);
}

static void write_results(const Attention *a, Rows rows)
{
    Field values = a->node->fields.at[VALUES];
    Product p = new_product(a->k, rows, values);
    Index index = at(a, query_at(rows, p.row), p.column);
    Expr *scale = has_plain_weights(a->node) ? ex_load(a->scales, TUPLE(p.row)) : ex_number(F32, 1);
    p.a = ex_load(a->scores, TUPLE(p.row, p.depth.at[0]));
    p.b = field_at(values, at(a, p.depth.at[0], p.column));
    p.place = result_place(a->node, index);
    p.value = result_value(a->node, index, ex_mul(ex_acc(F32), scale));
    write_product(a, p, rows.count);
}

Kernel *attention_kernel(const Node *node, const Cpu *cpu)
{
    Kernel *k = kernel_new("attention");
    Shape shape = node->fields.at[RESULT].shape;
    Attention a = {k, node, cpu, .keys = shape_last(node->fields.at[KEY].shape)};
    int height = choose_tile(cpu, a.keys).rows, other = choose_tile(cpu, shape_last(shape)).rows;
    RowSplit split = split_rows(shape.at[shape.rank - 2], other < height ? other : height);
    Expr *depths = ex_add(shape_last(node->fields.at[QUERY].shape), shape_last(shape));
    Index task = kernel_tasks(k, shape_append(shape_range(shape, 0, shape.rank - 2), split.tiles),
                              ex_mul(a.keys, ex_plus(depths, 16)));
    a.head = shape_range(task, 0, task.rank - 1);
    Expr *pitch = ex_times(ex_ceildiv(a.keys, ex_index(cpu->lanes)), cpu->lanes);
    a.scores = new_scratch(k, F32, TUPLE(ex_index(split.height), pitch));
    a.scales = new_scratch(k, F32, TUPLE(ex_index(split.height)));
    Rows rows;
    for (int variant = 0; variant < 2; variant++) {
        if (begin_rows(k, split, shape_last(task), variant, &rows)) {
            write_scores(&a, rows);
            write_weights(&a, rows);
            write_results(&a, rows);
            end(k);
        }
    }
    return k;
}
