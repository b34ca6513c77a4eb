/* Operators that give all of a tensor's elements another shape or order. */
#include "frontend/integers.h"

enum { TILE_ALL_AXES_OPSET = 6 };

/* A size that is arithmetic on symbols is taken at its word, which keeps shapes simple. That it could turn
 * out to be Reshape's 0 or -1, and mean something else, is left to a check. */
static bool is_literal(const Expr *size)
{
    return !is_constant(size) && !ex_uses(size, LOAD) && !ex_uses(size, SELECT);
}

/* 0 stands for the input's size on the same axis. */
static Expr *copy_if_zero(Expr *size, Expr *original)
{
    Expr *zero = ex_eq(size, ex_index(0));
    if (!is_literal(size))
        return ex_select(zero, original, size);
    if (ex_mul(ex_floordiv(original, size), size) != original) /* a multiple of it is 0 when it is */
        require(ex_or(ex_not(zero), ex_eq(original, ex_index(0))),
                "a dynamic size in the new shape is 0, which would stand for the input's {}", original, NULL);
    return size;
}

static Expr *count_without_empty_axes(Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = ex_max(shape.at[axis], ex_index(1));
    return element_count(shape);
}

static Expr *empty_axes(Shape shape)
{
    Expr *count = ex_index(0);
    for (int axis = 0; axis < shape.rank; axis++)
        count = ex_add(count, ex_cast(INDEX, ex_eq(shape.at[axis], ex_index(0))));
    return count;
}

/* Where the other sizes hold a 0 any answer fits. Then the empty axes cancel, as dynamic ones do. */
static Expr *size_left(Shape whole, Shape others)
{
    Expr *rest = element_count(others), *quotient = ex_floordiv(element_count(whole), rest);
    if (static_count(whole) != 0 && !is_constant(rest) && ex_mul(quotient, rest) == element_count(whole))
        return quotient;
    Expr *cancelled = ex_floordiv(count_without_empty_axes(whole), count_without_empty_axes(others));
    cancelled = ex_select(ex_lt(empty_axes(others), empty_axes(whole)), ex_index(0), cancelled);
    return ex_select(ex_eq(rest, ex_index(0)), cancelled, quotient);
}

/* -1 stands for what the other sizes leave. */
static void infer_size(Exprs sizes, Shape whole)
{
    Exprs inferred = {0}, others = {0};
    Expr *count = ex_index(0);
    EACH (size, sizes) {
        Expr *open = is_literal(size) ? ex_bool(false) : ex_eq(size, ex_index(-1));
        PUSH(inferred, open);
        PUSH(others, ex_select(open, ex_index(1), size));
        count = ex_add(count, ex_select(open, ex_index(1), ex_index(0)));
    }
    if (is_number(count, 0))
        return;
    require(ex_le(count, ex_index(1)), "the new shape has -1 more than once", NULL, NULL);
    Expr *left = size_left(whole, checked_sizes(others));
    for (int axis = 0; axis < sizes.count; axis++)
        sizes.at[axis] = ex_select(inferred.at[axis], left, sizes.at[axis]);
}

static Value *reshape_to(Import *in)
{
    Value *x = input(in, 0);
    if (!has_input(in, 1))
        need_attr(in, "shape");
    Exprs sizes = attr_or_input_integers(in, "shape", 1);
    checked_rank((size_t)sizes.count);
    for (int axis = 0; !attr_int(in, "allowzero", 0) && axis < sizes.count && axis < x->shape.rank; axis++)
        sizes.at[axis] = copy_if_zero(sizes.at[axis], x->shape.at[axis]);
    infer_size(sizes, x->shape);
    return reshape(x, checked_sizes(sizes));
}

static Value *flatten_at(Import *in)
{
    Value *x = input(in, 0);
    int rank = x->shape.rank;
    return as_matrix(x, attr_int(in, "axis", 1) == rank ? rank : attr_axis(in, "axis", 1, rank));
}

/* The rank cannot wait for run time, so dynamic axes are kept, and must not turn out to be 1. */
static Exprs axes_of_one(Shape shape)
{
    Exprs axes = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_number(shape.at[axis], 1))
            PUSH(axes, ex_index(axis));
        else
            require(ex_not(ex_eq(shape.at[axis], ex_index(1))),
                    "dynamic axis {} is 1, which would change the rank; pin its size with --dim or --shape",
                    ex_index(axis), NULL);
    }
    return axes;
}

static Value *squeeze(Import *in)
{
    Value *x = input(in, 0);
    Exprs axes = checked_axes(attr_or_input_integers(in, "axes", 1), x->shape.rank);
    if (!axes.count)
        axes = axes_of_one(x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++)
        require(ex_or(ex_not(has_axis(axes, axis)), ex_eq(x->shape.at[axis], ex_index(1))),
                "axis {} has the size {}, not 1", ex_index(axis), x->shape.at[axis]);
    return reshape(x, without_axes(x->shape, axes));
}

static Value *unsqueeze(Import *in)
{
    Value *x = input(in, 0);
    Exprs given = attr_or_input_integers(in, "axes", 1);
    Shape shape = {checked_rank((size_t)x->shape.rank + (size_t)given.count)};
    Exprs axes = checked_axes(given, shape.rank), all = first_axes(shape.rank);
    Index numbers = {shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        numbers.at[axis] = all.at[axis];
    Index places = without_axes(numbers, axes); /* of x's axes */
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = value_for_axis((Exprs){places.at, places.rank}, x->shape.at, axis, ex_index(1));
    return reshape(x, shape);
}

static Value *permute(Import *in)
{
    Value *x = input(in, 0);
    int rank = x->shape.rank, order[MAX_RANK];
    Exprs given = checked_axes(attr_integers(in, "perm"), rank);
    if (given.count && given.count != rank)
        fail("attribute 'perm' has %d axes, but the rank is %d", given.count, rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given.count ? (int)given.at[axis]->constant.i : rank - 1 - axis;
    return transpose(x, order);
}

/* Both ways: a 1 in the given shape keeps the input's size. */
static Value *expand_to(Import *in)
{
    Value *x = input(in, 0);
    return broadcast_to(x, broadcast_shapes(x->shape, checked_sizes(input_integers(in, 1))));
}

/* The first opset repeats one axis, and gives its numbers in the type of the data. */
static Exprs tile_repeats(const Import *in, int rank)
{
    if (in->opset >= TILE_ALL_AXES_OPSET)
        return input_integers(in, 1);
    Expr *times = to_index(ex_cast(I64, input_scalar(in, 1)));
    Exprs axes = {0}, repeats = {0};
    PUSH(axes, to_index(ex_cast(I64, input_scalar(in, 2))));
    axes = checked_axes(axes, rank);
    for (int axis = 0; axis < rank; axis++)
        PUSH(repeats, value_for_axis(axes, &times, axis, ex_index(1)));
    return repeats;
}

static Value *tile(Import *in)
{
    Value *x = input(in, 0);
    Shape shape = x->shape;
    Exprs factors = tile_repeats(in, shape.rank);
    if (factors.count != shape.rank)
        fail("there are %d repeats for rank %d", factors.count, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        PUSH(factors, shape.at[axis]);
    require_countable(factors);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = ex_mul(shape.at[axis], checked_size(factors.at[axis]));
    Index at = index_over(shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] != x->shape.at[axis])
            at.at[axis] = ex_mod(at.at[axis], x->shape.at[axis]);
    return map(shape, ex_load(x, at));
}

const Operator reshape_operators[] = {
    {"Expand", expand_to, 2},    {"Flatten", flatten_at, 1},
    {"Reshape", reshape_to, 2},  {"Squeeze", squeeze, 2},
    {"Tile", tile, 3},           {"Transpose", permute, 1},
    {"Unsqueeze", unsqueeze, 2}, {0},
};
