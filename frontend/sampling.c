/* See sampling.h. Coordinates come from data, so no value of theirs may lead a load astray. */
#include "frontend/sampling.h"

static Expr *multiply_add(Expr *a, Expr *b, double c)
{
    return ex_add(ex_mul(a, b), ex_number(a->dtype, c));
}

/* Keys's piecewise cubic. */
Expr *filter_weight(Filter filter, Expr *distance, double slope)
{
    DType dtype = distance->dtype;
    Expr *one = ex_number(dtype, 1), *d = ex_min(ex_unary(ABS, distance), ex_number(dtype, filter));
    if (filter == LINEAR)
        return ex_sub(one, d);
    Expr *inner = multiply_add(multiply_add(ex_number(dtype, slope + 2), d, -slope - 3), ex_mul(d, d), 1);
    Expr *outer = ex_mul(ex_plus(d, -1), ex_mul(ex_plus(d, -2), ex_plus(d, -2)));
    return ex_select(ex_le(d, one), inner, ex_mul(outer, ex_number(dtype, slope)));
}

Expr *whole_index(Expr *whole)
{
    return ex_clamp(ex_cast(INDEX, whole), ex_index(-MAX_EXTENT), ex_index(MAX_EXTENT));
}

Expr *clamp_to_axis(Expr *position, Expr *size)
{
    return ex_max(ex_min(position, ex_plus(size, -1)), ex_index(0));
}

Taps taps_around(Filter filter, Expr *coordinate)
{
    if (filter == NEAREST)
        return (Taps){1, {whole_index(ex_unary(ROUND, coordinate))}, {ex_number(coordinate->dtype, 1)}};
    Taps taps = {2 * (int)filter};
    Expr *below = ex_unary(FLOOR, coordinate), *fraction = ex_sub(coordinate, below);
    for (int k = 0; k < taps.count; k++) {
        int step = k + 1 - (int)filter;
        taps.positions[k] = ex_plus(whole_index(below), step);
        taps.weights[k] = filter_weight(filter, ex_plus(fraction, -step), CUBIC_SLOPE);
    }
    return taps;
}

Expr *sample(Value *x, Index front, const Taps *taps)
{
    if (front.rank == x->shape.rank)
        return ex_load(x, front);
    Expr *size = x->shape.at[front.rank], *zero = ex_number(x->dtype, 0), *sum = NULL;
    require(ex_lt(ex_index(0), size), "axis {} is empty, so it cannot be sampled", ex_index(front.rank),
            NULL);
    for (int k = 0; k < taps->count; k++) {
        Expr *term = sample(x, shape_append(front, clamp_to_axis(taps->positions[k], size)), taps + 1);
        if (taps->count > 1)
            term = ex_mul(term, ex_cast(x->dtype, taps->weights[k]));
        term = ex_select(ex_within(taps->positions[k], size), term, zero);
        sum = sum ? ex_add(sum, term) : term;
    }
    return sum;
}

DType interpolation_type(DType dtype)
{
    return dtype == F64 || (is_integer(dtype) && dtype_bytes(dtype) > 2) ? F64 : F32;
}

Value *round_to(DType dtype, Value *x)
{
    return cast(dtype, is_float(x->dtype) && !is_float(dtype) ? unary(ROUND, x) : x);
}
