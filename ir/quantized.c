/* Building simplifies, so a zero point of 0, a scale of 1 and some casts may be missing from a form. */
#include "ir/quantized.h"

bool is_byte_integer(DType dtype)
{
    return is_integer(dtype) && dtype_bytes(dtype) == 1;
}

Expr *ex_dequantize(Quantized x)
{
    Expr *steps = ex_sub(ex_cast(x.zero->dtype, x.stored), x.zero);
    return x.scale ? ex_mul(ex_cast(F32, steps), x.scale) : steps;
}

static Expr *before_casts(Expr *e)
{
    while (e->op == CAST)
        e = e->args[0];
    return e;
}

bool is_dequantization(Expr *e, Quantized *x)
{
    if (e->dtype != F32 && e->dtype != I32)
        return false;
    bool scaled = e->op == MUL && e->dtype == F32;
    Expr *steps = before_casts(scaled ? e->args[0] : e);
    bool shifted = steps->op == SUB && (steps->dtype == I32 || steps->dtype == e->dtype);
    x->stored = shifted ? before_casts(steps->args[0]) : steps;
    x->zero = shifted ? steps->args[1] : ex_integer(I32, 0);
    x->scale = scaled ? e->args[1] : e->dtype == F32 ? ex_number(F32, 1) : NULL;
    return x->stored->op == LOAD && is_byte_integer(x->stored->dtype) && ex_dequantize(*x) == e;
}

bool is_whole_zero_point(Quantized x)
{
    DType stored = x.stored->dtype;
    if (x.zero->dtype != I32)
        return false;
    if (is_constant(x.zero))
        return x.zero->constant.i >= dtype_min(stored) && x.zero->constant.i <= dtype_max(stored);
    return x.zero->op == CAST && x.zero->args[0]->dtype == dtype_info(stored)->arithmetic;
}

uint64_t depth_variables(const Node *product, int factor)
{
    uint64_t last = UINT64_C(1) << (product->fields.at[RESULT].shape.rank - 1);
    if (product->op == OP_CONV)
        return factor == LEFT ? ~UINT64_C(1) : ~last;
    return factor == LEFT ? last : last >> 1;
}

Rounding rounding_to(DType dtype, Expr *steps, Expr *zero)
{
    return (Rounding){dtype, steps, ex_cast(steps->dtype, zero), (double)dtype_min(dtype),
                      (double)dtype_max(dtype)};
}

Expr *ex_quantize(Rounding how)
{
    Expr *shifted = ex_add(ex_unary(ROUND, how.steps), how.zero);
    Expr *low = ex_number(shifted->dtype, how.low), *high = ex_number(shifted->dtype, how.high);
    return ex_cast(how.dtype, ex_cast(I32, ex_clamp(shifted, low, high)));
}

static bool is_bounded_by(const Expr *e, ScalarOp op)
{
    return e->op == op && e->dtype == F32 && is_constant(e->args[1]);
}

/* Whether the type holds the number as it is. */
static bool holds(DType dtype, double number)
{
    return is_number(ex_number(dtype, number), number);
}

bool is_quantization(Expr *e, Rounding *how)
{
    Expr *top = before_casts(e);
    if (!is_integer(e->dtype) || dtype_bytes(e->dtype) > 2 || !is_bounded_by(top, MIN) ||
        !is_bounded_by(top->args[0], MAX))
        return false;
    Expr *bottom = top->args[0], *shifted = bottom->args[0];
    if (shifted->op != ADD || shifted->args[0]->op != ROUND)
        return false;
    *how = (Rounding){e->dtype, shifted->args[0]->args[0], shifted->args[1], constant_value(bottom->args[1]),
                      constant_value(top->args[1])};
    bool whole = is_constant(how->zero) ? holds(e->dtype, constant_value(how->zero))
                                        : how->zero == ex_cast(F32, before_casts(how->zero)) &&
                                              before_casts(how->zero)->dtype == e->dtype;
    return whole && how->low <= how->high && holds(e->dtype, how->low) && holds(e->dtype, how->high) &&
           ex_quantize(*how) == e;
}

static bool is_padded(const Expr *factor)
{
    return factor->op == GUARD && is_number(factor->args[2], 0);
}

Expr *inside_padding(Expr *factor)
{
    return is_padded(factor) ? factor->args[1] : factor;
}

Expr *in_padding_of(Expr *factor, Expr *element, Expr *fill)
{
    return is_padded(factor) ? ex_guard(factor->args[0], element, fill) : element;
}

int64_t group_size(Expr *parameter, Expr *variable)
{
    if (is_constant(variable) || !depends_on(parameter, variable))
        return 0;
    Exprs quotients = ex_find(parameter, FLOORDIV);
    EACH (quotient, quotients)
        if (quotient->args[0] == variable && is_constant(quotient->args[1]) &&
            !depends_on(ex_replace(parameter, quotient, ex_index(0)), variable))
            return quotient->args[1]->low;
    return 1;
}

Expr *largest_load(Expr *e)
{
    Expr *largest = NULL;
    Exprs loads = ex_find(e, LOAD);
    EACH (load, loads) {
        if (load->tensor->node->op != OP_CONST)
            return NULL;
        if (!largest || static_count(load->tensor->shape) > static_count(largest->tensor->shape))
            largest = load;
    }
    return largest;
}

Expr *narrow_load(Expr *weights)
{
    Expr *largest = largest_load(weights);
    return largest && dtype_bytes(largest->dtype) <= 2 ? largest : NULL;
}
