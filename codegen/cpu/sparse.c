/* The sparse kernel. Zeros lie anywhere, so vectors cannot run along the columns, and run along the rows. A
 * task copies a block of rows (for a conv, of windows) into its scratch, transposed. Each weight then
 * multiplies one row of that. A panel of sums is transposed back for the epilogue. A lone row is the same
 * with scalars for vectors. */
#include "codegen/cpu/sparse.h"

#include <math.h>

#include "codegen/cpu/kernels.h"
#include "codegen/transpose.h"
#include "ir/expand.h"

enum { PANEL = 16 };           /* columns; no fewer than a vector has */
enum { INDEPENDENT_SUMS = 8 }; /* to keep the units busy */
enum { MOST_VECTORS = 4 };

typedef struct {
    Kernel *k;
    const Node *node;
    int lanes;          /* of the processor */
    int width, vectors; /* a block has this many vectors of this many rows */
    Shape row_axes, depth;
    Expr *rows, *columns;
    Expr *first_row;
    Expr *all_finite; /* certainly, in the block */
    Value *block;     /* [depth + 1, rows of a block] */
    Value *sums;      /* [PANEL, rows of a block] */
} Sparse;

static Expr *height(const Sparse *s)
{
    return ex_index((int64_t)s->width * s->vectors);
}

static Expr *rows_in_vector(const Sparse *s, Expr *vector)
{
    return s->width == 1 ? vector : ex_add(ex_times(vector, s->width), lane(s->width));
}

static Expr *read_input(const Sparse *s, Expr *row, Index depth)
{
    Index index = unflatten(row, s->row_axes);
    return lower(s->k, s->node->op == OP_CONV ? conv_input(s->node, shape_append(index, ex_index(0)), depth)
                                              : field_at(s->node->fields.at[LEFT], shape_join(index, depth)));
}

/* The input is strided, so a row's start can be worked out once. Past the last row comes that one again. */
static Expr *start_of_row(const Sparse *s, Expr *row)
{
    row = let(s->k, ex_min(ex_add(s->first_row, row), ex_plus(s->rows, -1)));
    return let(s->k, read_input(s, row, unflatten(ex_index(0), s->depth))->args[0]);
}

static Expr *read_from(const Sparse *s, Expr *start, Index depth)
{
    Expr *read = read_input(s, ex_index(0), depth);
    Expr *origin = read_input(s, ex_index(0), unflatten(ex_index(0), s->depth))->args[0];
    return ex_read(F32, (int)read->id, ex_add(start, ex_sub(read->args[0], origin)));
}

static Expr *sum_of(Expr **terms, int count)
{
    return count == 1 ? terms[0]
                      : ex_add(sum_of(terms, count / 2), sum_of(terms + count / 2, count - count / 2));
}

/* The last vector of channels overlaps the one before it, rather than reach past the end. Returns the sum of
 * all that it has read. */
static Expr *copy_block(const Sparse *s)
{
    Kernel *k = s->k;
    Expr *total = let_vector(k, ex_number(F32, 0), s->lanes);
    Expr *vector = begin_for(k, ex_index(s->vectors)), *starts[MAX_LANES] = {0}, *read[MAX_LANES] = {0};
    for (int i = 0; i < s->width; i++)
        starts[i] = start_of_row(s, ex_plus(ex_times(vector, s->width), i));
    Expr *channels = shape_last(s->depth);
    int last = s->depth.rank - 1;
    Shape loops = shape_with(s->depth, last, ex_ceildiv(channels, ex_index(s->lanes)));
    Index at = begin_nest(k, loops);
    at.at[last] = ex_min(ex_times(at.at[last], s->lanes), ex_plus(channels, -s->lanes));
    for (int i = 0; i < s->width; i++) {
        Index along = shape_with(at, last, ex_add(at.at[last], lane(s->lanes)));
        read[i] = let_vector(k, read_from(s, starts[i], along), s->lanes);
    }
    set(k, total, ex_add(total, sum_of(read, s->width)));
    transpose_vectors(k, read, s->width);
    for (int i = 0; i < s->width; i++) {
        Expr *position = ex_add(flatten(at, s->depth), s->width == 1 ? lane(s->lanes) : ex_index(i));
        set(k, ex_load(s->block, TUPLE(position, rows_in_vector(s, vector))), read[i]);
    }
    end_nest(k, loops);
    set(k, ex_load(s->block, TUPLE(element_count(s->depth), rows_in_vector(s, vector))), ex_number(F32, 0));
    end(k);
    return across(k, ADD, total);
}

/* Opens a loop over a column's steps. */
static Expr *begin_steps(const Sparse *s, Expr *column)
{
    Field starts = s->node->fields.at[SPARSE_STARTS];
    Expr *first = let(s->k, field_at(starts, TUPLE(column)));
    Expr *next = let(s->k, field_at(starts, TUPLE(ex_plus(column, 1))));
    return ex_add(first, begin_for(s->k, ex_sub(next, first)));
}

static Expr *position_at(const Sparse *s, Expr *step, Expr *entry)
{
    return let(s->k, field_at(s->node->fields.at[SPARSE_POSITIONS], TUPLE(step, entry)));
}

static void sum_column(const Sparse *s, Expr *column, Expr *place)
{
    Kernel *k = s->k;
    int chains = INDEPENDENT_SUMS / s->vectors < SPARSE_STEP ? INDEPENDENT_SUMS / s->vectors : SPARSE_STEP;
    Expr *sums[SPARSE_STEP][MOST_VECTORS] = {0};
    for (int chain = 0; chain < chains; chain++)
        for (int v = 0; v < s->vectors; v++)
            sums[chain][v] = let_vector(k, ex_number(F32, 0), s->width);
    Expr *step = begin_steps(s, column);
    for (int i = 0; i < SPARSE_STEP; i++) {
        Expr *position = position_at(s, step, ex_index(i));
        Expr *weight = let(k, field_at(s->node->fields.at[SPARSE_WEIGHTS], TUPLE(step, ex_index(i), column)));
        for (int v = 0; v < s->vectors; v++) {
            Expr *input = ex_load(s->block, TUPLE(position, rows_in_vector(s, ex_index(v))));
            set(k, sums[i % chains][v], ex_ternary(FMA, weight, input, sums[i % chains][v]));
        }
    }
    end(k);
    for (int v = 0; v < s->vectors; v++) {
        for (int chain = 1; chain < chains; chain++)
            sums[0][v] = ex_add(sums[0][v], sums[chain][v]);
        set(k, ex_load(s->sums, TUPLE(place, rows_in_vector(s, ex_index(v)))), sums[0][v]);
    }
}

static Expr *is_finite(Expr *x)
{
    return ex_lt(ex_unary(ABS, x), ex_number(F32, INFINITY));
}

static void count_if_not_finite(const Sparse *s, Expr *count, Index place, int64_t by)
{
    set(s->k, count, ex_select(is_finite(ex_load(s->block, place)), count, ex_plus(count, by)));
}

/* Zero times an infinity or a NaN is NaN, so a sum that has skipped one of those must be NaN too. */
static void restore_nans(const Sparse *s, Expr *column, Expr *place)
{
    Kernel *k = s->k;
    Expr *rows = rows_in_vector(s, begin_for(k, ex_index(s->vectors)));
    Expr *skipped = let_vector(k, ex_integer(I32, 0), s->width);
    count_if_not_finite(s, skipped, TUPLE(begin_for(k, element_count(s->depth)), rows), 1);
    end(k);
    Expr *step = begin_steps(s, column);
    count_if_not_finite(s, skipped, TUPLE(position_at(s, step, begin_for(k, ex_index(SPARSE_STEP))), rows),
                        -1);
    end(k);
    end(k);
    Expr *sum = ex_load(s->sums, TUPLE(place, rows));
    set(k, sum, ex_select(ex_eq(skipped, ex_integer(I32, 0)), sum, ex_number(F32, NAN)));
    end(k);
}

/* Returns the sums as a field [rows of a block, PANEL] whose rows are contiguous. */
static Field transpose_sums(const Sparse *s)
{
    Kernel *k = s->k;
    Shape shape = TUPLE(height(s), ex_index(PANEL));
    if (s->width == 1)
        return (Field){shape, ex_load(s->sums, TUPLE(index_over(shape).at[1], ex_index(0)))};
    Value *panel = new_scratch(k, F32, shape);
    Shape squares = TUPLE(ex_index(s->vectors), ex_index(PANEL / s->width));
    Index at = begin_nest(k, squares);
    Expr *row = ex_times(at.at[0], s->width), *column = ex_times(at.at[1], s->width), *read[MAX_LANES] = {0};
    for (int i = 0; i < s->width; i++)
        read[i] = let(k, ex_load(s->sums, TUPLE(ex_plus(column, i), ex_add(row, lane(s->width)))));
    transpose_vectors(k, read, s->width);
    for (int i = 0; i < s->width; i++)
        set(k, ex_load(panel, TUPLE(ex_plus(row, i), ex_add(column, lane(s->width)))), read[i]);
    end_nest(k, squares);
    return field_of(panel);
}

static void write_panel(const Sparse *s, Expr *first)
{
    Kernel *k = s->k;
    Expr *count =
        s->columns->low % PANEL ? ex_min(ex_sub(s->columns, first), ex_index(PANEL)) : ex_index(PANEL);
    Expr *column = begin_for(k, count);
    sum_column(s, ex_add(first, column), column);
    end(k);
    begin_if(k, ex_not(s->all_finite));
    column = begin_for(k, count);
    restore_nans(s, ex_add(first, column), column);
    end(k);
    end(k);
    Field sums = transpose_sums(s);
    Index v = new_variables(k, TUPLE(s->rows, s->columns));
    Index index = shape_append(unflatten(v.at[0], s->row_axes), v.at[1]);
    Expr *place = lower(k, result_place(s->node, index));
    Expr *value = lower(k, result_value(s->node, index, ex_acc(F32)));
    Expr *row = begin_for(k, ex_min(ex_sub(s->rows, s->first_row), height(s)));
    for (Strip along = strip(count, s->lanes); next_strip(k, &along);) {
        Index at = TUPLE(ex_add(s->first_row, row), ex_add(first, along.position));
        Expr *sum = field_at(sums, TUPLE(row, along.position));
        set(k, instantiate(place, v, at), ex_replace(instantiate(value, v, at), ex_acc(F32), sum));
    }
    end(k);
}

/* Each task copies its rows, so they share out the columns only as far as threads need it. */
static int64_t panels_per_task(const Sparse *s, int64_t panels)
{
    enum { ENOUGH_TASKS = 16, FEWEST_FOR_A_ROW = 4, FEWEST_FOR_A_BLOCK = 16 };
    int64_t blocks = likely_value(ex_ceildiv(s->rows, height(s)));
    int64_t parts = blocks > 0 ? (ENOUGH_TASKS + blocks - 1) / blocks : 1;
    int64_t most = panels / (s->width == 1 ? FEWEST_FOR_A_ROW : FEWEST_FOR_A_BLOCK);
    parts = s->width == 1 || parts > most ? most : parts;
    return parts > 1 ? (panels + parts - 1) / parts : panels;
}

static Kernel *write_kernel(Sparse s, const char *name, int width, int vectors)
{
    Kernel *k = s.k = kernel_new(name);
    s.width = width;
    s.vectors = vectors;
    s.block = new_scratch(k, F32, TUPLE(ex_plus(element_count(s.depth), 1), height(&s)));
    s.sums = new_scratch(k, F32, TUPLE(ex_index(PANEL), height(&s)));
    int64_t panels = (s.columns->low + PANEL - 1) / PANEL, each = panels_per_task(&s, panels);
    int64_t weights = static_count(s.node->fields.at[SPARSE_POSITIONS].shape) * each / panels;
    Index task = kernel_tasks(k, TUPLE(ex_ceildiv(s.rows, height(&s)), ex_index((panels + each - 1) / each)),
                              ex_index((weights + static_count(s.depth) + each * PANEL) * vectors));
    s.first_row = ex_mul(task.at[0], height(&s));
    s.all_finite = let(k, is_finite(copy_block(&s)));
    Expr *first = ex_times(task.at[1], each);
    Expr *panel = begin_for(k, ex_min(ex_sub(ex_index(panels), first), ex_index(each)));
    write_panel(&s, ex_times(ex_add(first, panel), PANEL));
    end(k);
    return k;
}

/* More vectors share the cost of fetching a weight, but the block must stay in the cache, and be filled. */
static int vectors_for(const Sparse *s, const Cpu *cpu)
{
    int vectors =
        SPARSE_BLOCK_ROWS / cpu->lanes < MOST_VECTORS ? SPARSE_BLOCK_ROWS / cpu->lanes : MOST_VECTORS;
    int64_t vector_bytes = static_count(s->depth) * cpu->lanes * (int64_t)sizeof(float);
    while (vectors > 1 && (vectors * vector_bytes > cpu->cache_bytes / 4 * 3 ||
                           s->rows->high <= (int64_t)vectors / 2 * cpu->lanes))
        vectors /= 2;
    return vectors;
}

Kernels sparse_kernels(const Node *node, const Cpu *cpu)
{
    Shape result = node->fields.at[RESULT].shape, weights = node->fields.at[RIGHT].shape;
    Sparse s = {.node = node, .lanes = cpu->lanes, .row_axes = shape_range(result, 0, result.rank - 1)};
    s.depth = shape_range(weights, node->op == OP_CONV ? 0 : weights.rank - 2, weights.rank - 1);
    s.rows = element_count(s.row_axes);
    s.columns = shape_last(result);
    Kernels kernels = {0};
    Expr *left = ex_bool(true); /* for the kernels to come */
    if (fewest_rows(s.rows) <= 1) {
        PUSH(kernels, only_if(ex_le(s.rows, ex_index(1)), write_kernel(s, "sparse_row", 1, 1)));
        left = ex_lt(ex_index(1), s.rows);
    }
    int vectors = vectors_for(&s, cpu);
    Expr *few = ex_index((int64_t)vectors / 2 * cpu->lanes);
    if (vectors > 1 && !is_constant(s.rows) && fewest_rows(s.rows) <= few->low) {
        PUSH(kernels,
             only_if(ex_and(left, ex_le(s.rows, few)), write_kernel(s, "sparse_rows", cpu->lanes, 1)));
        left = ex_lt(few, s.rows);
    }
    if (!is_false(left))
        PUSH(kernels, only_if(left, write_kernel(s, "sparse", cpu->lanes, vectors)));
    return kernels;
}
