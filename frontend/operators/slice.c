/* Operators that cut tensors, join them or pad them. */
#include "frontend/integers.h"

enum { UNEVEN_SPLIT_OPSET = 18 };

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

/* A bound of a slice, brought within [low, high]. Sentinels fold even where a size has no known limit. */
static Expr *slice_bound(Expr *bound, Expr *size, Expr *low, Expr *high)
{
    if (bound->low >= MAX_EXTENT)
        return high;
    if (bound->high <= -MAX_EXTENT)
        return ex_min(low, high);
    return ex_clamp(from_front(bound, size), low, high);
}

static Value *slice_axis(Value *x, int axis, Expr *start, Expr *end, Expr *step)
{
    Expr *size = x->shape.at[axis], *zero = ex_index(0), *one = ex_index(1);
    require(ex_not(ex_eq(step, zero)), "a step is zero", NULL, NULL);
    Expr *forwards = ex_lt(zero, step), *last = ex_select(forwards, size, ex_sub(size, one));
    start = slice_bound(start, size, zero, last);
    end = slice_bound(end, size, ex_select(forwards, zero, ex_index(-1)), last);

    /* Steps longer than the axis are all alike, and the shortest of them cannot overflow a position. */
    int64_t longest = size->high < 1 ? 1 : size->high < MAX_EXTENT ? size->high : MAX_EXTENT;
    step = bind_index(ex_clamp(step, ex_index(-longest), ex_index(longest)), -longest, longest);
    Expr *distance = ex_max(ex_select(forwards, ex_sub(end, start), ex_sub(start, end)), zero);
    Expr *count = bind_index(ex_ceildiv(distance, ex_max(step, ex_sub(zero, step))), 0, longest);
    return slice(x, axis, bind_index(start, -1, longest), count, step);
}

static Value *slice_axes(Import *in)
{
    Value *x = input(in, 0);
    Exprs starts = attr_or_input_integers(in, "starts", 1), ends = attr_or_input_integers(in, "ends", 2);
    Exprs axes = attr_or_input_integers(in, "axes", 3), steps = attr_or_input_integers(in, "steps", 4);
    axes = checked_axes(axes.count ? axes : first_axes(starts.count), x->shape.rank);
    if (starts.count != axes.count || ends.count != axes.count || (steps.count && steps.count != axes.count))
        fail("starts, ends, axes and steps differ in length");
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!is_false(has_axis(axes, axis)))
            x = slice_axis(x, axis, value_for_axis(axes, starts.at, axis, ex_index(0)),
                           value_for_axis(axes, ends.at, axis, ex_index(MAX_EXTENT)),
                           steps.count ? value_for_axis(axes, steps.at, axis, ex_index(1)) : ex_index(1));
    return x;
}

/* In new opsets the last part may be smaller. */
static Exprs equal_parts(const Import *in, Expr *size)
{
    int count = in->outputs.count;
    if (attr_int(in, "num_outputs", count) != count)
        fail("attribute 'num_outputs' is not the number of outputs, %d", count);
    if (in->opset < UNEVEN_SPLIT_OPSET)
        require(ex_eq(ex_mod(size, ex_index(count)), ex_index(0)), "a size of {} has no {} equal parts", size,
                ex_index(count));
    Expr *part = ex_ceildiv(size, ex_index(count));
    Exprs parts = {0};
    for (int k = 0; k < count - 1; k++)
        PUSH(parts, part);
    PUSH(parts, in->opset < UNEVEN_SPLIT_OPSET ? part : ex_sub(size, ex_times(part, count - 1)));
    return parts;
}

static Value *split(Import *in)
{
    Value *x = input(in, 0);
    int axis = attr_axis(in, "axis", 0, x->shape.rank);
    Expr *size = x->shape.at[axis], *start = ex_index(0);
    Exprs parts = attr_or_input_integers(in, "split", 1);
    if (!parts.count)
        parts = equal_parts(in, size);
    if (parts.count != in->outputs.count)
        fail("there are %d sizes for %d outputs", parts.count, in->outputs.count);
    for (int k = 0; k < parts.count; k++) {
        Expr *part = checked_size(parts.at[k]), *end = ex_add(start, part);
        require(k + 1 < parts.count ? ex_le(end, size) : ex_eq(end, size),
                "the parts add up to {}, but the axis has the size {}", end, size);
        set_output(in, k, slice(x, axis, start, part, ex_index(1)));
        start = end;
    }
    return NULL;
}

/* PyTorch lets an empty list join tensors of any rank. */
static Value *join(Import *in)
{
    Values parts = {0};
    for (int k = 0; k < in->inputs.count; k++) {
        Value *part = input(in, k);
        if (part->shape.rank != 1 || static_count(part->shape) != 0)
            PUSH(parts, part);
    }
    return parts.count ? concat(parts, attr_axis(in, "axis", 1, parts.at[0]->shape.rank)) : input(in, 0);
}

/* The position in an axis of this size that a position outside it repeats. */
static Expr *fold_position(PadMode mode, Expr *position, Expr *size)
{
    Expr *last = ex_plus(size, -1), *period = ex_times(last, 2);
    if (mode == PAD_EDGE)
        return ex_clamp(position, ex_index(0), last);
    if (mode == PAD_WRAP)
        return ex_mod(position, size);
    Expr *phase = ex_mod(position, ex_max(period, ex_index(1)));
    return ex_min(phase, ex_sub(period, phase));
}

/* Negative amounts crop first, and only what is left is repeated. */
static Value *pad_from_inside(Value *x, PadMode mode, Shape before, Shape after)
{
    Expr *zero = ex_index(0);
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = ex_add(shape.at[axis], ex_add(before.at[axis], after.at[axis]));
    Index at = index_over(shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_number(before.at[axis], 0) && is_number(after.at[axis], 0))
            continue;
        Expr *cropped = ex_min(before.at[axis], zero);
        Expr *left = ex_add(x->shape.at[axis], ex_add(cropped, ex_min(after.at[axis], zero)));
        require(ex_or(ex_lt(zero, left), ex_eq(shape.at[axis], zero)), "axis {} has no elements to pad with",
                ex_index(axis), NULL);
        Expr *position = ex_sub(at.at[axis], ex_max(before.at[axis], zero));
        at.at[axis] = ex_sub(fold_position(mode, position, left), cropped);
    }
    return map(shape, ex_load(x, at));
}

static Value *pad_axes(Import *in)
{
    Value *x = input(in, 0);
    int rank = x->shape.rank;
    Exprs pads = attr_or_input_integers(in, in->opset == 1 ? "paddings" : "pads", 1), sizes = {0};
    Exprs axes = checked_axes(has_input(in, 3) ? input_integers(in, 3) : first_axes(rank), rank);
    if (pads.count != 2 * axes.count)
        fail("there are %d pads for %d axes; each axis needs two", pads.count, axes.count);
    Shape before = {rank}, after = {rank};
    for (int axis = 0; axis < rank; axis++) {
        Expr *first = value_for_axis(axes, pads.at, axis, ex_index(0));
        Expr *second = axes.count ? value_for_axis(axes, pads.at + axes.count, axis, ex_index(0)) : first;
        PUSH(sizes, ex_add(x->shape.at[axis], ex_add(first, second)));
        before.at[axis] = bind_index(first, -MAX_EXTENT, MAX_EXTENT);
        after.at[axis] = bind_index(second, -MAX_EXTENT, MAX_EXTENT);
    }
    checked_sizes(sizes);

    PadMode mode = attr_choice(in, "mode", "constant|edge|reflect|wrap");
    if (mode != PAD_CONSTANT)
        return pad_from_inside(x, mode, before, after);
    return pad(x, before, after, optional_scalar(in, 2, ex_number(x->dtype, attr_float(in, "value", 0))));
}

const Operator slice_operators[] = {
    {"Concat", join, ANY_NUMBER}, {"Pad", pad_axes, 4}, {"Slice", slice_axes, 5}, {"Split", split, 2}, {0},
};
