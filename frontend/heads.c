/* See heads.h. Repeated heads and masks are expressions of the index, so they need never be stored. */
#include "frontend/heads.h"

#include <math.h>

Expr *attr_heads(const Import *in, const char *name)
{
    return ex_index(attr_positive(in, name, 0));
}

static Expr *group_size(Expr *total, Expr *groups, const char *message)
{
    require(ex_and(ex_lt(ex_index(0), groups), ex_eq(ex_mod(total, groups), ex_index(0))), message, total,
            groups);
    return ex_floordiv(total, groups);
}

Value *split_heads(Value *x, Expr *heads)
{
    need_rank(x, 3, 3, "a tensor of joined heads");
    Expr *size = group_size(shape_last(x->shape), heads, "a size of {} does not make {} heads");
    return move_axis(reshape(x, TUPLE(x->shape.at[0], x->shape.at[1], heads, size)), 2, HEAD_AXIS);
}

Value *merge_heads(Value *x)
{
    Expr *const *sizes = x->shape.at;
    return reshape(move_axis(x, HEAD_AXIS, 2), TUPLE(sizes[BATCH_AXIS], sizes[POSITION_AXIS],
                                                     ex_mul(sizes[HEAD_AXIS], sizes[SIZE_AXIS])));
}

Value *after_past(const Import *in, int k, Value *x)
{
    return has_input(in, k) ? concat(VALUES_OF(input(in, k), x), POSITION_AXIS) : x;
}

Expr *past_length(const Import *in, int k)
{
    if (!has_input(in, k))
        return ex_index(0);
    need_rank(input(in, k), 4, 4, "the cache");
    return input(in, k)->shape.at[POSITION_AXIS];
}

Value *grouped_product(Value *x, Value *y)
{
    Expr *heads = x->shape.at[HEAD_AXIS];
    require_equal(x->shape.at[BATCH_AXIS], y->shape.at[BATCH_AXIS], "the batch sizes");
    Expr *group = heads == y->shape.at[HEAD_AXIS]
                      ? ex_index(1)
                      : group_size(heads, y->shape.at[HEAD_AXIS], "{} query heads cannot share {} others");
    Shape shape = shape_join(shape_range(x->shape, 0, 2), shape_range(y->shape, 2, 4));
    Index at = index_over(shape);
    return matmul(x, map(shape, ex_load(y, shape_with(at, HEAD_AXIS, ex_floordiv(at.at[HEAD_AXIS], group)))));
}

Value *scaled_for(const Import *in, Value *x, Expr *size)
{
    double scale = attr_float(in, "scale", 0);
    Expr *usual = ex_div(ex_number(x->dtype, 1), ex_unary(SQRT, ex_cast(x->dtype, size)));
    return mul(x, scalar(scale == 0 ? usual : ex_number(x->dtype, scale)));
}

Value *scores_of(const Import *in, Value *q, Value *k)
{
    return scaled_for(in, grouped_product(q, move_axis(k, POSITION_AXIS, SIZE_AXIS)), shape_last(q->shape));
}

Value *soft_capped(const Import *in, Value *scores)
{
    double limit = attr_float(in, "softcap", 0);
    Value *cap = scalar_like(scores, limit);
    return limit > 0 ? mul(unary(TANH, divide(scores, cap)), cap) : scores;
}

Value *masked(Value *scores, Expr *visible)
{
    return map(scores->shape,
               ex_select(visible, field_of(scores).element, ex_number(scores->dtype, -INFINITY)));
}

Expr *is_causal(Shape scores, Expr *start)
{
    Index at = index_over(scores);
    return ex_le(at.at[KEY_AXIS], ex_add(start, at.at[QUERY_AXIS]));
}

Value *positions_from(Expr *start, Expr *batch, Expr *count)
{
    Shape shape = TUPLE(batch, count);
    return map(shape, ex_cast(I64, ex_add(start, index_over(shape).at[1])));
}

Value *rotate(Value *x, Value *cosines, Value *sines, bool interleaved)
{
    need_rank(cosines, 3, 3, "the cosines of the positions");
    need_rank(sines, 3, 3, "the sines of the positions");
    Expr *pairs =
        require_equal(shape_last(cosines->shape), shape_last(sines->shape), "the numbers of angles");
    Expr *size = shape_last(x->shape), *turned = ex_times(pairs, 2), *rest = ex_sub(size, turned);
    require(ex_le(turned, size), "{} elements are to be rotated, but a head has only {}", turned, size);
    Shape angles = TUPLE(x->shape.at[BATCH_AXIS], x->shape.at[POSITION_AXIS], pairs);
    cosines = broadcast_to(cosines, angles);
    sines = broadcast_to(sines, angles);

    /* The size axis becomes two: the pair, and the side of it. */
    Expr *two = ex_index(2);
    Shape heads = shape_range(x->shape, 0, SIZE_AXIS);
    Shape shape = shape_join(heads, interleaved ? TUPLE(pairs, two) : TUPLE(two, pairs));
    Value *front = reshape(slice(x, SIZE_AXIS, ex_index(0), turned, ex_index(1)), shape);
    Index at = index_over(shape);
    int side_axis = SIZE_AXIS + interleaved;
    Index angle = shape_remove(shape_remove(at, side_axis), HEAD_AXIS);
    Expr *side = at.at[side_axis], *other_side = ex_sub(ex_index(1), side);
    Expr *own = ex_mul(ex_load(front, at), ex_load(cosines, angle));
    Expr *other = ex_mul(ex_load(front, shape_with(at, side_axis, other_side)), ex_load(sines, angle));
    Value *y = map(shape, ex_select(ex_eq(side, ex_index(0)), ex_sub(own, other), ex_add(own, other)));
    y = reshape(y, shape_append(heads, turned));
    return is_number(rest, 0)
               ? y
               : concat(VALUES_OF(y, slice(x, SIZE_AXIS, turned, rest, ex_index(1))), SIZE_AXIS);
}

Value *rotate_by_table(const Import *in, int k, Value *x, Value *positions, bool interleaved)
{
    Value *cosines = apply_operator(in, "Gather", VALUES_OF(input(in, k), positions));
    Value *sines = apply_operator(in, "Gather", VALUES_OF(input(in, k + 1), positions));
    return rotate(x, cosines, sines, interleaved);
}
