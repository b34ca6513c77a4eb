/* Adding a number whose last place is 1 rounds a small float, and leaves the integer in the low bits. */
#include <math.h>

#include "codegen/cpu/math.h"
#include "ir/quantized.h"

#define ROUNDER 0x1.8p23

/* A NaN becomes `nan`, which costs nothing if that is the lower bound. */
static Expr *bounded(Expr *x, double low, double high, double nan)
{
    Expr *bottom = ex_number(F32, low);
    x = nan == low ? x : ex_select(ex_eq(x, x), x, ex_number(F32, nan));
    return ex_min(ex_select(ex_lt(bottom, x), x, bottom), ex_number(F32, high));
}

static Expr *low_bits(Expr *small, double offset)
{
    return ex_bitcast(I32, ex_add(small, ex_number(F32, ROUNDER + offset)));
}

static Expr *quantize_quickly(Expr *e, void *unused)
{
    (void)unused;
    Rounding how;
    if (!is_quantization(e, &how))
        return e;
    if (how.low > 0 || how.high < 0 || !is_constant(how.zero)) {
        Expr *shifted = ex_add(ex_unary(ROUND, how.steps), how.zero);
        Expr *small = how.low == 0
                          ? bounded(shifted, 0, how.high, 0)
                          : ex_select(ex_eq(shifted, shifted), bounded(shifted, how.low, how.high, how.low),
                                      ex_number(F32, 0));
        return ex_cast(how.dtype, low_bits(small, 0));
    }
    /* An odd zero point would send ties the other way, so its last bit is added afterwards. */
    double zero = constant_value(how.zero), odd = fabs(fmod(zero, 2));
    Expr *steps = bounded(how.steps, how.low - zero, how.high - zero, -zero);
    return ex_cast(how.dtype, ex_plus(low_bits(steps, zero - odd), (int64_t)odd));
}

Expr *expand_quantizations(Expr *e)
{
    return ex_rewrite(e, OP_BIT(ROUND), quantize_quickly, NULL);
}
