/* Reductions. Each is written for fixed axes: where they arrive at run time, the input is first regrouped as
 * a matrix whose rows are to be reduced. */
#include <math.h>

#include "frontend/integers.h"

typedef struct {
    Value *x;
    Axes axes;
    bool keep_axes;
    Shape result;
} Reduction;

static Value *regroup(Value *x, Shape kept, Shape reduced)
{
    Shape matrix = TUPLE(element_count(kept), element_count(reduced));
    Index at = unflatten(index_over(matrix).at[0], kept),
          inner = unflatten(index_over(matrix).at[1], reduced);
    for (int axis = 0; axis < at.rank; axis++)
        at.at[axis] = ex_add(at.at[axis], inner.at[axis]); /* one of the two is 0 */
    return map(matrix, ex_load(x, at));
}

static Reduction reduction_of(const Import *in, Value *x)
{
    Exprs axes = checked_axes(attr_or_input_integers(in, "axes", 1), x->shape.rank);
    if (!axes.count && !attr_int(in, "noop_with_empty_axes", 0))
        axes = first_axes(x->shape.rank);
    Reduction r = {x, 0, attr_int(in, "keepdims", 1)};
    Shape kept = x->shape, reduced = x->shape;
    bool fixed = true;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        Expr *chosen = has_axis(axes, axis);
        kept.at[axis] = ex_select(chosen, ex_index(1), x->shape.at[axis]);
        reduced.at[axis] = ex_select(chosen, x->shape.at[axis], ex_index(1));
        r.axes |= (Axes)is_true(chosen) << axis;
        fixed &= is_constant(chosen);
    }
    r.result = r.keep_axes ? kept : without_axes(x->shape, axes);
    return fixed ? r : (Reduction){regroup(x, kept, reduced), 1 << 1, false, r.result};
}

static Reduction reduction(const Import *in)
{
    return reduction_of(in, input(in, 0));
}

/* For those that take a root or a logarithm, of integers too. */
static Reduction real_reduction(const Import *in)
{
    Value *x = input(in, 0);
    return reduction_of(in, is_float(x->dtype) ? x : cast(F64, x));
}

static Value *combine(const Reduction *r, ScalarOp op, Value *terms)
{
    return reshape(reduce(op, terms, r->axes, r->keep_axes), r->result);
}

static Value *reduce_op(Import *in)
{
    Reduction r = reduction(in);
    return combine(&r, in->row->op, r.x);
}

static Value *reduce_mean(Import *in)
{
    Reduction r = reduction(in);
    return reshape(mean(r.x, r.axes, r.keep_axes), r.result);
}

static Value *reduce_l1(Import *in)
{
    Reduction r = reduction(in);
    return combine(&r, ADD, unary(ABS, r.x));
}

static Value *reduce_sum_square(Import *in)
{
    Reduction r = reduction(in);
    return combine(&r, ADD, mul(r.x, r.x));
}

static Value *reduce_l2(Import *in)
{
    Reduction r = real_reduction(in);
    return cast(input(in, 0)->dtype, unary(SQRT, combine(&r, ADD, mul(r.x, r.x))));
}

static Value *reduce_log_sum(Import *in)
{
    Reduction r = real_reduction(in);
    return cast(input(in, 0)->dtype, unary(LOG, combine(&r, ADD, r.x)));
}

/* Takes the largest term out of the sum, unless it is infinite and would turn the difference into NaN. */
static Value *reduce_log_sum_exp(Import *in)
{
    Reduction r = real_reduction(in);
    Value *top = reduce(MAX, r.x, r.axes, true);
    Value *shift = where(binary(LT, unary(ABS, top), scalar_like(top, INFINITY)), top, scalar_like(top, 0));
    Value *rest = unary(LOG, combine(&r, ADD, unary(EXP, sub(r.x, shift))));
    return cast(input(in, 0)->dtype, add(rest, reshape(shift, r.result)));
}

/* The first or last position that holds the extreme. NaN is more extreme than any number. */
static Value *arg_extreme(Import *in)
{
    Value *x = input(in, 0);
    int axis = attr_axis(in, "axis", 0, x->shape.rank);
    require(ex_lt(ex_index(0), x->shape.at[axis]), "axis {} is empty", ex_index(axis), NULL);
    Value *extreme = reduce(in->row->op, x, 1U << axis, true);
    ScalarOp pick = attr_int(in, "select_last_index", 0) ? MAX : MIN;
    Expr *hit = attains(field_of(x).element, load_broadcast(extreme, x->shape));
    Expr *position = ex_select(hit, ex_cast(I64, index_over(x->shape).at[axis]), ex_identity(pick, I64));
    return reduce(pick, map(x->shape, position), 1U << axis, attr_int(in, "keepdims", 1));
}

const Operator reduce_operators[] = {
    {"ArgMax", arg_extreme, 1, WIDENED, MAX},
    {"ArgMin", arg_extreme, 1, WIDENED, MIN},
    {"ReduceL1", reduce_l1, 2, WIDENED},
    {"ReduceL2", reduce_l2, 2, WIDENED},
    {"ReduceLogSum", reduce_log_sum, 2, WIDENED},
    {"ReduceLogSumExp", reduce_log_sum_exp, 2, WIDENED},
    {"ReduceMax", reduce_op, 2, WIDENED, MAX},
    {"ReduceMean", reduce_mean, 2, WIDENED},
    {"ReduceMin", reduce_op, 2, WIDENED, MIN},
    {"ReduceProd", reduce_op, 2, WIDENED, MUL},
    {"ReduceSum", reduce_op, 2, WIDENED, ADD},
    {"ReduceSumSquare", reduce_sum_square, 2, WIDENED},
    {0},
};
