/* Pools: reductions over a sliding window, or over all of space. */
#include "frontend/window.h"

enum { INTEGER_NORM_OPSET = 2 };

/* Its expressions are of an output's index followed by a tap's. */
typedef struct {
    Value *x;
    Window window;
    Shape shape;  /* of the output */
    Index source; /* the index into x */
    Expr *inside; /* whether that is in range */
} Pool;

static Pool pool_over(const Import *in, Value *x)
{
    Shape space = spatial_shape(x);
    Pool pool = {x, read_window(in, space, kernel_shape(in, space.rank)), .inside = ex_bool(true)};
    pool.shape = shape_join(shape_range(x->shape, 0, 2), pool.window.places);
    Index at = index_over(shape_join(pool.shape, pool.window.kernel));
    pool.source = shape_range(at, 0, 2);
    for (int axis = 0; axis < space.rank; axis++) {
        Expr *position = tap_position(&pool.window, axis, at.at[2 + axis], at.at[pool.shape.rank + axis]);
        pool.source = shape_append(pool.source, position);
        if (may_leave_input(&pool.window, axis))
            pool.inside = ex_and(pool.inside, ex_within(position, space.at[axis]));
    }
    return pool;
}

static Expr *tap(const Pool *pool)
{
    return ex_load(pool->x, pool->source);
}

/* Taps outside the input take no part. */
static Value *combine_taps(const Pool *pool, ScalarOp op, Expr *term)
{
    Expr *guarded = ex_guard(pool->inside, term, ex_identity(op, term->dtype));
    return reduce_terms(op, pool->shape, pool->window.kernel, guarded);
}

/* For each output, the flat position in x of the first tap that has its value. */
static Value *winning_positions(const Pool *pool, Value *largest)
{
    Expr *hit = attains(tap(pool), field_of(largest).element);
    Expr *position = ex_cast(I64, flatten(pool->source, pool->x->shape));
    return combine_taps(pool, MIN, ex_select(hit, position, ex_identity(MIN, I64)));
}

/* The same positions as they would be if the spatial axes were stored in reverse. */
static Value *column_major(Value *positions, Shape shape)
{
    int order[MAX_RANK] = {0, 1};
    for (int axis = 2; axis < shape.rank; axis++)
        order[axis] = shape.rank + 1 - axis;
    Index at = unflatten(ex_cast(INDEX, field_of(positions).element), shape);
    return map(positions->shape,
               ex_cast(I64, flatten(shape_permute(at, order), shape_permute(shape, order))));
}

static Value *max_pool(Import *in)
{
    Pool pool = pool_over(in, input(in, 0));
    Value *largest = combine_taps(&pool, MAX, tap(&pool));
    if (wants_output(in, 1)) {
        Value *positions = winning_positions(&pool, largest);
        set_output(in, 1,
                   attr_int(in, "storage_order", 0) ? column_major(positions, pool.x->shape) : positions);
    }
    return largest;
}

/* How many of a window's taps on one axis are in the input, or with `padded` in its padding too. */
static Expr *taps_counted(const Window *window, int axis, Expr *place, bool padded)
{
    Expr *taps = window->kernel.at[axis], *zero = ex_index(0);
    if (!may_leave_input(window, axis) || (padded && !window->ceil_mode))
        return taps;
    Expr *start = tap_position(window, axis, place, zero), *dilation = ex_index(window->dilations[axis]);
    Expr *end = ex_add(window->space.at[axis], padded ? window->after.at[axis] : zero);
    Expr *skipped = padded ? zero : ex_max(ex_ceildiv(ex_sub(zero, start), dilation), zero);
    return ex_max(ex_sub(ex_min(ex_ceildiv(ex_sub(end, start), dilation), taps), skipped), ex_index(1));
}

static Value *average_pool(Import *in)
{
    Pool pool = pool_over(in, input(in, 0));
    Value *sum = combine_taps(&pool, ADD, tap(&pool));
    bool padded = attr_int(in, "count_include_pad", 0);
    Expr *count = ex_index(1);
    for (int axis = 0; axis < pool.window.space.rank; axis++)
        count = ex_mul(count, taps_counted(&pool.window, axis, index_over(pool.shape).at[2 + axis], padded));
    return map(pool.shape, ex_div(field_of(sum).element, ex_cast(sum->dtype, count)));
}

static double norm_order(const Import *in)
{
    return in->opset < INTEGER_NORM_OPSET ? attr_float(in, "p", 2) : attr_positive(in, "p", 2);
}

static Value *raise_to(Value *x, double exponent)
{
    return map(x->shape, ex_binary(POW, ex_unary(ABS, field_of(x).element), ex_number(x->dtype, exponent)));
}

static Value *lp_pool(Import *in)
{
    Pool pool = pool_over(in, raise_to(input(in, 0), norm_order(in)));
    return raise_to(combine_taps(&pool, ADD, tap(&pool)), 1 / norm_order(in));
}

static Axes spatial_axes(const Value *x)
{
    need_rank(x, 2, MAX_RANK, "the input");
    return axes_from(2, x->shape.rank);
}

static Value *global_max_pool(Import *in)
{
    Value *x = input(in, 0);
    return reduce(MAX, x, spatial_axes(x), true);
}

static Value *global_average_pool(Import *in)
{
    Value *x = input(in, 0);
    return mean(x, spatial_axes(x), true);
}

static Value *global_lp_pool(Import *in)
{
    Value *x = input(in, 0);
    return raise_to(reduce(ADD, raise_to(x, norm_order(in)), spatial_axes(x), true), 1 / norm_order(in));
}

const Operator pool_operators[] = {
    {"AveragePool", average_pool, 1, WIDENED},
    {"GlobalAveragePool", global_average_pool, 1, WIDENED},
    {"GlobalLpPool", global_lp_pool, 1, WIDENED},
    {"GlobalMaxPool", global_max_pool, 1, WIDENED},
    {"LpPool", lp_pool, 1, WIDENED},
    {"MaxPool", max_pool, 1, WIDENED},
    {0},
};
