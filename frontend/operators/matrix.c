/* Operators that compare an element's row with its column, and the determinant. */
#include "frontend/integers.h"
#include "ir/control.h"
#include "ir/known.h"

/* Which diagonal the element at index_over(shape) is on: 0 for the main one, and more above it. */
static Expr *diagonal_of(Shape shape)
{
    Index at = index_over(shape);
    return ex_sub(at.at[at.rank - 1], at.at[at.rank - 2]);
}

static Value *eye_like(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, 2, "the input");
    Expr *k = to_index(ex_integer(I64, attr_int(in, "k", 0)));
    return map(x->shape, ex_cast(attr_dtype(in, "dtype", x->dtype), ex_eq(diagonal_of(x->shape), k)));
}

static Value *trilu(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, MAX_RANK, "the input");
    Expr *k = to_index(optional_scalar(in, 1, ex_integer(I64, 0))), *diagonal = diagonal_of(x->shape);
    Expr *kept = attr_int(in, "upper", 1) ? ex_le(k, diagonal) : ex_le(diagonal, k);
    return map(x->shape, ex_select(kept, field_of(x).element, ex_number(x->dtype, 0)));
}

static Expr *truncated(Expr *number)
{
    return to_index(is_float(number->dtype) ? ex_cast(I64, number) : number);
}

static Value *one_hot(Import *in)
{
    Value *indices = input(in, 0), *values = reshape(input(in, 2), TUPLE(ex_index(2)));
    int axis = attr_axis(in, "axis", -1, indices->shape.rank + 1);
    Expr *depth = checked_size(truncated(input_scalar(in, 1)));
    Shape shape = shape_insert(indices->shape, axis, depth);
    Index at = index_over(shape);
    Expr *hot = from_front(truncated(ex_load(indices, shape_remove(at, axis))), depth);
    Expr *off = resolve_known(ex_load(values, TUPLE(ex_index(0))));
    Expr *on = resolve_known(ex_load(values, TUPLE(ex_index(1))));
    return map(shape, ex_select(ex_eq(at.at[axis], hot), on, off));
}

/* For each of the matrices a [batch, n, n], the row from k on with the largest element in column k. */
static Value *pivot_rows(Value *a, Expr *k)
{
    Shape batch = TUPLE(a->shape.at[0]), rest = TUPLE(ex_sub(a->shape.at[1], k));
    Index at = index_over(shape_join(batch, rest));
    Expr *row = ex_add(k, at.at[1]), *size = ex_unary(ABS, ex_load(a, TUPLE(at.at[0], row, k)));
    Expr *wins = attains(size, field_of(reduce_terms(MAX, batch, rest, size)).element);
    return reduce_terms(MIN, batch, rest, ex_cast(I64, ex_select(wins, row, ex_plus(a->shape.at[1], -1))));
}

/* Gaussian elimination with partial pivoting. A step need only get right what lies below and after it. */
static Value *determinant(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, MAX_RANK, "the input");
    int rank = x->shape.rank;
    Expr *n = require_equal(x->shape.at[rank - 2], x->shape.at[rank - 1], "the sides of the matrix");
    Shape outer = shape_range(x->shape, 0, rank - 2), batch = TUPLE(element_count(outer));
    Shape shape = shape_join(batch, TUPLE(n, n));
    Expr *k = ex_symbol("column", 0, MAX_EXTENT, 0), *zero = ex_number(x->dtype, 0);
    Loop loop = {n, k, .initial = VALUES_OF(map(batch, ex_number(x->dtype, 1)), reshape(x, shape))};

    loop.body = region_open();
    Value *product = region_param(x->dtype, batch), *a = region_param(x->dtype, shape);
    Index at = index_over(shape);
    Expr *top = load_position(pivot_rows(a, k), index_over(batch)),
         *pivot = ex_load(a, TUPLE(at.at[0], top, k));
    Expr *row = ex_select(ex_eq(at.at[1], top), k, at.at[1]);
    Expr *factor = ex_select(ex_eq(pivot, zero), zero, ex_div(ex_load(a, TUPLE(at.at[0], row, k)), pivot));
    Expr *reduced =
        ex_sub(ex_load(a, shape_with(at, 1, row)), ex_mul(factor, ex_load(a, shape_with(at, 1, top))));
    Expr *signed_pivot = ex_select(ex_eq(top, k), pivot, ex_unary(NEG, pivot));
    region_close(VALUES_OF(map(batch, ex_mul(field_of(product).element, signed_pivot)), map(shape, reduced)));
    return reshape(build_loop(loop).at[0], outer);
}

const Operator matrix_operators[] = {
    {"Det", determinant, 1, WIDENED},
    {"EyeLike", eye_like, 1},
    {"OneHot", one_hot, 3},
    {"Trilu", trilu, 2},
    {0},
};
