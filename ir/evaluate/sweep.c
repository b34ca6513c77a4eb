/* The field's expression becomes a list of steps, one for each distinct operation, and each step works on a
 * tile of a few hundred elements at once.
 *
 * The elements form a matrix: its columns are the last axes and its rows the others. A step that varies only
 * by row is computed once for each row of a tile, and likewise for columns; and it is not computed again
 * while the tile stays on those rows or columns. That removes nearly all the cost of index arithmetic.
 *
 * Both sides of a guard are computed, and tiles overhang the matrix. Neither can do harm, since every
 * operation is defined for all operands and loads stay within their tensor. */
#include "ir/evaluate/sweep.h"

#include <assert.h>
#include <stdlib.h>

#include "ir/evaluate/lanes.h"
#include "ir/storage.h"

enum { TILE_LANES = 512, FEWEST_COLUMNS = 16, COLUMNS_OF_WIDE_TILE = 64, BUCKETS = 256 };

typedef enum { UNIFORM = 0, BY_ROW = 1, BY_COLUMN = 2, BY_BOTH = BY_ROW | BY_COLUMN } Variation;

/* Steps refer to earlier ones by number, from 1. */
typedef struct {
    enum { FILL, COUNT, SPREAD, FETCH, APPLY } kind;
    Variation varies;
    int args[3];
    ScalarOp op;            /* APPLY */
    DType from, dtype;      /* APPLY: as for scalar_apply. FETCH has a dtype too */
    Scalar constant;        /* FILL */
    int64_t stride, extent; /* COUNT: the variable is row or column / stride % extent */
    const void *array;      /* FETCH: it has `extent` elements */

    const Expr *expr; /* that it computes, if any */
    int next;         /* in the same bucket */
    int spread;       /* the step that repeats this one over the whole tile, if any */
} Step;

typedef struct {
    int64_t rows, columns;
} Grid;

/* The steps and their lanes are not in the session's memory, which a long run of folds would use up. */
typedef struct {
    const Bindings *bindings;
    const Tensor *acc;
    Shape shape; /* static */
    int first_column_axis;
    Grid matrix, tile;
    Step *steps;
    int count, capacity;
    int buckets[BUCKETS];
    Scalar *lanes;
} Program;

/* A sum of indices, kept apart by how its terms vary. */
typedef struct {
    int parts[BY_BOTH + 1];
} Sum;

static int compile(Program *p, Expr *e);

static void *resize(Program *p, void *memory, size_t bytes)
{
    void *resized = realloc(memory, bytes);
    if (!resized) {
        free(p->steps);
        fail("out of memory");
    }
    return resized;
}

static int emit(Program *p, Step step)
{
    if (++p->count >= p->capacity) {
        p->capacity = 2 * p->count + 14;
        p->steps = resize(p, p->steps, (size_t)p->capacity * sizeof(Step));
    }
    p->steps[p->count] = step;
    return p->count;
}

static int emit_constant(Program *p, int64_t bits)
{
    return emit(p, (Step){FILL, .constant.i = bits});
}

static int emit_spread(Program *p, int step)
{
    Variation varies = p->steps[step].varies;
    if (varies == UNIFORM || varies == BY_BOTH)
        return step;
    if (!p->steps[step].spread) {
        int spread = emit(p, (Step){SPREAD, varies, {step}});
        p->steps[step].spread = spread;
    }
    return p->steps[step].spread;
}

static int emit_apply(Program *p, Step step)
{
    int count = scalar_ops[step.op].operands;
    for (int i = 0; i < count; i++)
        step.varies |= p->steps[step.args[i]].varies;
    for (int i = 0; i < count && step.varies == BY_BOTH; i++)
        step.args[i] = emit_spread(p, step.args[i]);
    return emit(p, step);
}

/* A missing operand is left out. */
static int emit_index(Program *p, ScalarOp op, int a, int b)
{
    if (!a || !b)
        return a ? a : b;
    return emit_apply(p, (Step){APPLY, .args = {a, b}, .op = op, .from = INDEX, .dtype = INDEX});
}

static bool is_scaled(const Expr *e)
{
    return e->op == MUL && is_constant(e->args[1]);
}

static void add_terms(Program *p, Sum *sum, Expr *e, uint64_t factor)
{
    if (e->op == ADD) {
        add_terms(p, sum, e->args[0], factor);
        add_terms(p, sum, e->args[1], factor);
    } else if (is_scaled(e)) {
        add_terms(p, sum, e->args[0], factor * (uint64_t)e->args[1]->constant.i);
    } else {
        int term = compile(p, e);
        term = emit_index(p, MUL, term, factor == 1 ? 0 : emit_constant(p, (int64_t)factor));
        int *part = &sum->parts[p->steps[term].varies];
        *part = emit_index(p, ADD, *part, term);
    }
}

static int emit_sum(Program *p, Sum sum)
{
    int total = 0;
    for (int i = 0; i < LENGTH(sum.parts); i++)
        total = emit_index(p, ADD, total, sum.parts[i]);
    return total ? total : emit_constant(p, 0);
}

static int compile_load(Program *p, Tensor tensor, Index index)
{
    int64_t size = (int64_t)tensor.data->size / dtype_bytes(tensor.dtype);
    if (size == 0)
        return emit_constant(p, 0);
    assert(tensor.data->data && "the tensor was released");
    Sum sum = {0};
    uint64_t stride = 1;
    for (int axis = index.rank - 1; axis >= 0; axis--) {
        add_terms(p, &sum, index.at[axis], stride);
        stride *= (uint64_t)tensor.shape.at[axis]->constant.i;
    }
    int position = emit_sum(p, sum);
    return emit(p, (Step){FETCH,
                          p->steps[position].varies,
                          {position},
                          .dtype = tensor.dtype,
                          .extent = size,
                          .array = tensor.data->data});
}

static int compile_variable(Program *p, int axis)
{
    assert(axis < p->shape.rank);
    bool of_row = axis < p->first_column_axis;
    Step step = {COUNT, of_row ? BY_ROW : BY_COLUMN, .stride = 1, .extent = p->shape.at[axis]->constant.i};
    for (int later = axis + 1; later < (of_row ? p->first_column_axis : p->shape.rank); later++)
        step.stride *= p->shape.at[later]->constant.i;
    return emit(p, step);
}

static int compile_operation(Program *p, Expr *e)
{
    assert(e->op >= CAST);
    if (e->dtype == INDEX && e->op == ADD) {
        Sum sum = {0};
        add_terms(p, &sum, e, 1);
        return emit_sum(p, sum);
    }
    Step step = {APPLY, .op = e->op, .from = e->args[e->count - 1]->dtype, .dtype = e->dtype};
    for (int i = 0; i < e->count; i++)
        step.args[i] = compile(p, e->args[i]);
    return emit_apply(p, step);
}

static int compile_anew(Program *p, Expr *e)
{
    switch (e->op) {
    case CONSTANT: return emit_constant(p, e->constant.i);
    case SYMBOL: return emit_constant(p, get_symbol(p->bindings, e));
    case VARIABLE: return compile_variable(p, (int)e->id);
    case ACC: assert(p->acc); return compile_load(p, *p->acc, index_over(p->shape));
    case LOAD: return compile_load(p, get_tensor(p->bindings, e->tensor), load_index(e));
    default: return compile_operation(p, e);
    }
}

/* Returns the step that computes `e`. */
static int compile(Program *p, Expr *e)
{
    int *bucket = &p->buckets[e->hash % BUCKETS];
    for (int step = *bucket; step; step = p->steps[step].next)
        if (p->steps[step].expr == e)
            return step;
    int step = compile_anew(p, e);
    p->steps[step].expr = e;
    p->steps[step].next = *bucket;
    *bucket = step;
    return step;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* A wide matrix gets tiles of several rows, so that a transposed operand is read a cache line at a time. */
static void choose_tile(Program *p, int64_t elements)
{
    int64_t columns = 1;
    for (p->first_column_axis = p->shape.rank; p->first_column_axis > 0 && columns < FEWEST_COLUMNS;)
        columns *= p->shape.at[--p->first_column_axis]->constant.i;
    p->matrix = (Grid){elements / columns, columns};
    p->tile.rows =
        least(p->matrix.rows, TILE_LANES / (columns > TILE_LANES ? COLUMNS_OF_WIDE_TILE : columns));
    p->tile.columns = least(columns, TILE_LANES / p->tile.rows);
}

static Scalar *lanes_of(const Program *p, int step)
{
    return p->lanes + step * p->tile.rows * p->tile.columns;
}

static void count_from(int64_t start, const Step *step, int count, Scalar *out)
{
    int64_t digit = start / step->stride % step->extent, phase = start % step->stride;
    for (int k = 0; k < count; k++) {
        out[k].i = digit;
        if (++phase == step->stride) {
            phase = 0;
            digit = digit + 1 == step->extent ? 0 : digit + 1;
        }
    }
}

static void spread(Grid tile, Variation varies, Scalar *restrict out, const Scalar *in)
{
    for (int64_t row = 0; row < tile.rows; row++, out += tile.columns) {
        if (varies == BY_ROW)
            for (int64_t column = 0; column < tile.columns; column++)
                out[column] = in[row];
        else
            for (int64_t column = 0; column < tile.columns; column++)
                out[column] = in[column];
    }
}

static void run_step(const Program *p, int number, Grid corner)
{
    const Step *step = &p->steps[number];
    Scalar *out = lanes_of(p, number);
    const Scalar *in[3];
    for (int i = 0; i < LENGTH(in); i++)
        in[i] = lanes_of(p, step->args[step->args[i] ? i : 0]);
    /* A uniform step fills the tile, so that it can be the operand of any other. */
    int count = (int)((step->varies == BY_COLUMN ? 1 : p->tile.rows) *
                      (step->varies == BY_ROW ? 1 : p->tile.columns));
    switch (step->kind) {
    case FILL:
        for (int k = 0; k < count; k++)
            out[k] = step->constant;
        break;
    case COUNT: count_from(step->varies == BY_ROW ? corner.rows : corner.columns, step, count, out); break;
    case SPREAD: spread(p->tile, step->varies, out, in[0]); break;
    case FETCH: lanes_load(step->dtype, step->array, step->extent, count, out, in[0]); break;
    case APPLY: lanes_apply(step->op, step->from, step->dtype, count, out, in); break;
    }
}

static void run_tile(const Program *p, Grid corner)
{
    bool first = corner.rows == 0 && corner.columns == 0;
    int moved = (corner.columns == 0 ? BY_ROW : 0) | (p->tile.columns < p->matrix.columns ? BY_COLUMN : 0);
    for (int step = 1; step <= p->count; step++)
        if (first || (p->steps[step].varies & moved))
            run_step(p, step, corner);
}

static void deliver(const Program *p, Grid corner, const Scalar *elements, Sink *sink, void *context)
{
    int64_t rows = least(p->tile.rows, p->matrix.rows - corner.rows);
    int64_t columns = least(p->tile.columns, p->matrix.columns - corner.columns);
    int64_t first = corner.rows * p->matrix.columns + corner.columns;
    if (columns == p->matrix.columns)
        sink(context, first, rows * columns, elements);
    else
        for (int64_t row = 0; row < rows; row++)
            sink(context, first + row * p->matrix.columns, columns, elements + row * p->tile.columns);
}

void sweep(const Bindings *bindings, Field field, const Tensor *acc, Sink *sink, void *context)
{
    Program p = {bindings, acc, get_shape(bindings, field.shape)};
    int64_t elements = static_count(p.shape);
    if (elements == 0)
        return;
    choose_tile(&p, elements);
    int result = emit_spread(&p, compile(&p, expand_storage_casts(field.element)));
    p.lanes = resize(&p, NULL, (size_t)((p.count + 1) * p.tile.rows * p.tile.columns) * sizeof(Scalar));
    for (Grid corner = {0}; corner.rows < p.matrix.rows; corner.rows += p.tile.rows) {
        for (corner.columns = 0; corner.columns < p.matrix.columns; corner.columns += p.tile.columns) {
            run_tile(&p, corner);
            deliver(&p, corner, lanes_of(&p, result), sink, context);
        }
    }
    free(p.steps);
    free(p.lanes);
}

static void store(void *context, int64_t first, int64_t count, const Scalar *elements)
{
    const Tensor *tensor = context;
    lanes_store(tensor->dtype, tensor->data->data, first, count, elements);
}

Tensor tabulate(const Bindings *bindings, Field field, const Tensor *acc)
{
    Tensor tensor = tensor_new(field.element->dtype, get_shape(bindings, field.shape));
    sweep(bindings, field, acc, store, &tensor);
    return tensor;
}
