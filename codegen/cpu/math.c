/* Each function reduces its argument to a short interval and evaluates a polynomial there. The errors, with
 * and without a fused multiply-add, are listed in test_math.c.
 *
 * Rounding to an integer n is done by adding a number so large that no fraction is left. The low bits of the
 * sum then hold n, and one shift makes 2^n of them. */
#include "codegen/cpu/math.h"

#include <float.h>
#include <math.h>

/* From fit_math.py, lowest power first. */
static const double exp_terms[] = {1.9999994, 0.999982953, 0.333353072, 0.0837963149, 0.0165784061};
static const double expm1_terms[] = {0.49999997, 0.166665465, 0.0416674353, 0.00836625881, 0.00138706458};
static const double exp2_terms[] = {0.693147004, 0.240222469, 0.0555071123, 0.00967129413, 0.00132694072};
static const double erf_terms[] = {-1.12837923,     -0.636615157,   -0.10282924,    0.0193799324,
                                   -0.000309220486, -0.00116145401, 0.000343513762, -3.4819619e-05};
static const double gelu_terms[] = {1.15110612,     -0.459198803,    0.0525281988,   0.00711435266,
                                    0.000179511888, -0.000167063103, -3.5046025e-05, -2.44852868e-06};
static const double gelu_limit = -10.1328125;
static const double log_terms[] = {-0.499999911, 0.333339453, -0.250017732, 0.199622348,
                                   -0.165703952, 0.149165004, -0.143071741, 0.0873768106};
static const double sin_terms[] = {-0.166666597, 0.00833306927, -0.000198097725, 2.60607476e-06};
static const double atan_terms[] = {-0.333331525,  0.199937686,  -0.142110243,  0.106658928,
                                    -0.0755199343, 0.0432094261, -0.0163665209, 0.00292035984};

enum { MANTISSA_BITS = FLT_MANT_DIG - 1 };

/* With this added, the low bits are the exponent field of 2^(n-1). Half the power stays finite for n = 128,
 * which the largest floats need, and is exactly 0 for n = -126. */
static const double rounder = 0x1.8p23 + 126;

/* The high part is short enough that its product with any exponent is exact. */
static const double ln2_high = 0x1.62e4p-1, ln2_low = M_LN2 - 0x1.62e4p-1;

static Expr *f32(double value)
{
    return ex_number(F32, value);
}

static Expr *fused(Expr *a, Expr *b, Expr *c)
{
    return ex_ternary(FMA, a, b, c);
}

#define POLYNOMIAL(x, terms) polynomial(x, terms, LENGTH(terms))
static Expr *polynomial(Expr *x, const double *terms, int count)
{
    Expr *sum = ex_number(x->dtype, terms[count - 1]);
    for (int k = count - 2; k >= 0; k--)
        sum = fused(sum, x, ex_number(x->dtype, terms[k]));
    return sum;
}

static Expr *bits_of(Expr *x)
{
    return ex_bitcast(dtype_unsigned(x->dtype), x);
}

static Expr *shift(ScalarOp direction, Expr *integer, int amount)
{
    return ex_binary(direction, integer, ex_integer(integer->dtype, amount));
}

/* The sign bit of `magnitude` must be clear. */
static Expr *with_sign_of(Expr *x, Expr *magnitude)
{
    Expr *sign = ex_and(bits_of(x), bits_of(ex_number(x->dtype, -0.0)));
    return ex_bitcast(x->dtype, ex_or(bits_of(magnitude), sign));
}

/* Exponentials. */

/* 2^(n-1), from n + rounder. */
static Expr *half_power(Expr *rounded)
{
    return ex_bitcast(F32, shift(SHL, bits_of(rounded), MANTISSA_BITS));
}

/* x = n ln 2 + rest, where |rest| <= ln 2 / 2. */
typedef struct {
    Expr *half_power, *rest;
} Reduced;

static Reduced reduce_by_ln2(Expr *x)
{
    Expr *rounded = fused(x, f32(M_LOG2E), f32(rounder));
    Expr *n = ex_sub(rounded, f32(rounder));
    return (Reduced){half_power(rounded), fused(n, f32(-ln2_low), fused(n, f32(-ln2_high), x))};
}

/* Holds up to 89, where it has overflowed. Results below 2^-125.5, half an octave above the denormals that
 * kernels flush anyway, are 0. */
Expr *exp_of_nonpositive(Expr *x)
{
    Reduced parts = reduce_by_ln2(ex_max(x, f32(-126 * M_LN2)));
    return ex_mul(fused(POLYNOMIAL(parts.rest, exp_terms), parts.rest, f32(2)), parts.half_power);
}

static Expr *expand_exp(Expr *x)
{
    return exp_of_nonpositive(ex_min(x, f32(89)));
}

/* (e^x - 1) / 2, for x from -87 to 89. */
static Expr *half_expm1(Expr *x)
{
    Reduced parts = reduce_by_ln2(x);
    Expr *r = parts.rest;
    Expr *small = fused(ex_mul(r, r), POLYNOMIAL(r, expm1_terms), r);
    return fused(parts.half_power, small, ex_sub(parts.half_power, f32(0.5)));
}

/* For a function that is x to first order, and whose formula would lose -0 or the smallest numbers. */
static Expr *unless_tiny(Expr *x, Expr *formula)
{
    return ex_select(ex_lt(ex_unary(ABS, x), f32(0x1p-25)), x, formula);
}

static Expr *expand_expm1(Expr *x)
{
    return unless_tiny(x, ex_times(half_expm1(ex_clamp(x, f32(-20), f32(89))), 2));
}

/* tanh a = (e^2a - 1) / (e^2a + 1). */
static Expr *expand_tanh(Expr *x)
{
    Expr *a = ex_min(ex_unary(ABS, x), f32(10));
    Expr *half = half_expm1(ex_add(a, a));
    return with_sign_of(x, ex_div(half, ex_plus(half, 1)));
}

/* erf a = 1 - e^y, where y = ln erfc a is smooth enough for one polynomial. */
static Expr *expand_erf(Expr *x)
{
    Expr *a = ex_min(ex_unary(ABS, x), f32(4));
    Expr *magnitude = ex_unary(ABS, ex_times(half_expm1(ex_mul(a, POLYNOMIAL(a, erf_terms))), 2));
    return with_sign_of(x, ex_select(ex_lt(a, f32(0x1p-25)), ex_mul(a, f32(M_2_SQRTPI)), magnitude));
}

/* With m = -|x|, gelu x = max(x, 0) + m P(m), where the normal distribution P(m) = 2^(m slope(m) - 1). At the
 * limit the power is exactly 0. */
static Expr *expand_gelu(Expr *x)
{
    Expr *m = ex_max(ex_unary(NEG, ex_unary(ABS, x)), f32(gelu_limit));
    Expr *slope = POLYNOMIAL(m, gelu_terms);
    Expr *rounded = fused(m, slope, f32(rounder));
    Expr *fraction = fused(m, slope, ex_sub(f32(rounder), rounded));
    Expr *power = fused(POLYNOMIAL(fraction, exp2_terms), fraction, f32(1));
    return fused(ex_mul(m, half_power(rounded)), power, ex_max(x, f32(-0.0)));
}

/* If `e` is the sigmoid 1 / (e^x + 1), returns x. */
static Expr *logistic_exponent(const Expr *e)
{
    const Expr *sum = e->op == DIV && e->dtype == F32 && is_number(e->args[0], 1) ? e->args[1] : NULL;
    bool matches = sum && sum->op == ADD && sum->args[0]->op == EXP && is_number(sum->args[1], 1);
    return matches ? sum->args[0]->args[0] : NULL;
}

/* factor * sigmoid, for half the work of a full exponential. The one-step reduction errs by less than x's own
 * rounding, and the power overflows only where the sigmoid would be denormal. That is too early for other
 * quotients, such as e^x / (e^x + 1). */
static Expr *expand_logistic(Expr *factor, Expr *x)
{
    double sign = x->op == NEG ? -1 : 1;
    x = ex_clamp(x->op == NEG ? x->args[0] : x, f32(sign < 0 ? -89 : -87), f32(sign < 0 ? 87 : 89));
    Expr *slope = f32(sign * M_LOG2E), *rounded = fused(x, slope, f32(rounder + 1));
    Expr *fraction = fused(x, slope, ex_sub(f32(rounder + 1), rounded));
    Expr *power = fused(POLYNOMIAL(fraction, exp2_terms), fraction, f32(1));
    return ex_div(factor, fused(power, half_power(rounded), f32(1)));
}

/* A factor of a sigmoid, as in SiLU, goes into its numerator. */
static Expr *gate_rule(Expr *e, void *unused)
{
    (void)unused;
    for (int side = 0; e->op == MUL && side < 2; side++)
        if (logistic_exponent(e->args[side]))
            return expand_logistic(e->args[1 - side], logistic_exponent(e->args[side]));
    return e;
}

static Expr *logistic_rule(Expr *e, void *unused)
{
    (void)unused;
    return logistic_exponent(e) ? expand_logistic(f32(1), logistic_exponent(e)) : e;
}

/* Logarithms. */

/* ln x + offset, for a positive normal x. With x = 2^n (1 + f), 1 + f lies within a factor of sqrt 2 of 1. */
static Expr *log_of_normal(Expr *x, Expr *offset)
{
    Expr *bits = ex_bitcast(I32, x);
    Expr *n = shift(SHR, ex_sub(bits, ex_bitcast(I32, f32(M_SQRT1_2))), MANTISSA_BITS);
    Expr *f = ex_sub(ex_bitcast(F32, ex_sub(bits, shift(SHL, n, MANTISSA_BITS))), f32(1));
    Expr *tail = fused(ex_mul(f, f), POLYNOMIAL(f, log_terms), offset);
    return fused(ex_cast(F32, n), f32(M_LN2), ex_add(f, tail));
}

/* The logarithm of x, given what it is where x is positive and finite. */
static Expr *with_edges_of_log(Expr *x, Expr *inside)
{
    Expr *outside = ex_select(ex_eq(x, f32(0)), f32(-INFINITY), f32(NAN));
    return ex_select(ex_lt(f32(0), x), ex_select(ex_eq(x, f32(INFINITY)), x, inside), outside);
}

static Expr *expand_log(Expr *x)
{
    Expr *denormal = ex_lt(x, f32(FLT_MIN));
    Expr *normal = ex_select(denormal, ex_mul(x, f32(0x1p23)), x);
    return with_edges_of_log(x, log_of_normal(normal, ex_select(denormal, f32(-23 * M_LN2), f32(0))));
}

/* What rounding took from 1 + x is put back to first order. */
static Expr *expand_log1p(Expr *x)
{
    Expr *sum = ex_plus(x, 1);
    Expr *lost = ex_sub(x, ex_sub(sum, f32(1)));
    return unless_tiny(x, with_edges_of_log(sum, log_of_normal(sum, ex_div(lost, sum))));
}

/* Powers. */

/* log2 x for a positive normal F64, to about 1e-11. With x = 2^n m, ln m = 2 atanh((m - 1) / (m + 1)). */
static Expr *wide_log2(Expr *x)
{
    static const double atanh_terms[] = {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13};
    enum { HIGH_MANTISSA_BITS = DBL_MANT_DIG - 1 - 32 };
    Expr *bits = bits_of(x), *offset = ex_sub(bits, bits_of(ex_number(F64, M_SQRT1_2)));
    Expr *n = shift(SHR, ex_cast(I32, shift(SHR, offset, 32)), HIGH_MANTISSA_BITS);
    Expr *m =
        ex_bitcast(F64, ex_sub(bits, shift(SHL, shift(SHR, offset, DBL_MANT_DIG - 1), DBL_MANT_DIG - 1)));
    Expr *s = ex_div(ex_plus(m, -1), ex_plus(m, 1));
    return fused(ex_mul(s, ex_number(F64, 2 * M_LOG2E)), POLYNOMIAL(ex_mul(s, s), atanh_terms),
                 ex_cast(F64, n));
}

/* 2^(y log2 x) in F64, so closely that a power such as 10^2 is exact, and survives a Floor or a Cast. The C
 * library takes negative and non-finite operands, and 0 to a power that is not positive. Built raw, since a
 * guard without loads would become a select. */
static Expr *expand_pow(Expr *x, Expr *y)
{
    static const double series[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040};
    Expr *wide_x = ex_cast(F64, x), *wide_y = ex_cast(F64, y), *is_zero = ex_eq(x, f32(0));
    Expr *t = ex_clamp(ex_mul(wide_y, wide_log2(wide_x)), ex_number(F64, -200), ex_number(F64, 200));
    Expr *wide_rounder = ex_number(F64, 0x1.8p52 + 1023), *rounded = ex_add(t, wide_rounder);
    Expr *rest = ex_mul(ex_sub(t, ex_sub(rounded, wide_rounder)), ex_number(F64, M_LN2));
    Expr *whole = ex_bitcast(F64, shift(SHL, bits_of(rounded), DBL_MANT_DIG - 1));
    Expr *power = ex_cast(F32, ex_mul(POLYNOMIAL(rest, series), whole));
    Expr *finite = ex_and(ex_lt(bits_of(x), bits_of(f32(INFINITY))), ex_lt(ex_unary(ABS, y), f32(INFINITY)));
    Expr *cases[] = {ex_not(ex_and(finite, ex_or(ex_not(is_zero), ex_lt(f32(0), y)))),
                     ex_cast(F32, ex_binary(POW, wide_x, wide_y)), ex_select(is_zero, f32(0), power)};
    return ex_raw(GUARD, F32, LENGTH(cases), cases);
}

/* Angles. */

/* Above 1, atan a = pi / 2 - atan(1 / a). */
static Expr *expand_atan(Expr *x)
{
    Expr *a = ex_unary(ABS, x), *is_large = ex_lt(f32(1), a), *t = ex_select(is_large, ex_div(f32(1), a), a);
    Expr *square = ex_mul(t, t), *angle = fused(ex_mul(t, square), POLYNOMIAL(square, atan_terms), t);
    return with_sign_of(x, ex_unary(ABS, ex_select(is_large, ex_sub(f32(M_PI_2), angle), angle)));
}

/* With x = (k - phase) pi + r, sin(x + phase pi) = (-1)^k sin r. In F64, for |x| up to 1e9. */
static Expr *shifted_sine(Expr *x, double phase)
{
    /* The first two have 23 bits, so that their products are exact. */
    static const double pi_parts[] = {0x1.921fb4p1, 0x1.4442dp-23, 0x1.8469898cc517p-47};
    Expr *wide_rounder = ex_number(F64, 0x1.8p52);
    Expr *rounded = ex_add(fused(x, ex_number(F64, M_1_PI), ex_number(F64, phase)), wide_rounder);
    Expr *turns = ex_sub(ex_sub(rounded, wide_rounder), ex_number(F64, phase));
    Expr *r = x;
    for (int i = 0; i < LENGTH(pi_parts); i++)
        r = fused(turns, ex_number(F64, -pi_parts[i]), r);
    Expr *square = ex_mul(r, r);
    Expr *sine = ex_mul(r, fused(POLYNOMIAL(square, sin_terms), square, ex_number(F64, 1)));
    return ex_bitcast(F64, ex_binary(XOR, bits_of(sine), shift(SHL, bits_of(rounded), 63)));
}

/* Huge arguments go to the C library. Built raw, since a guard without loads would become a select. */
static Expr *expand_wave(ScalarOp op, Expr *x)
{
    Expr *wide = ex_cast(F64, x);
    Expr *cases[] = {ex_lt(f32(1e9), ex_unary(ABS, x)), ex_cast(F32, ex_unary(op, wide)),
                     ex_cast(F32, shifted_sine(wide, op == COS ? 0.5 : 0))};
    return ex_raw(GUARD, F32, LENGTH(cases), cases);
}

static Expr *math_rule(Expr *e, void *unused)
{
    (void)unused;
    if (e->dtype != F32)
        return e;
    switch (e->op) {
    case EXP: return expand_exp(e->args[0]);
    case EXPM1: return expand_expm1(e->args[0]);
    case TANH: return expand_tanh(e->args[0]);
    case ERF: return expand_erf(e->args[0]);
    case GELU: return expand_gelu(e->args[0]);
    case LOG: return expand_log(e->args[0]);
    case LOG1P: return expand_log1p(e->args[0]);
    case POW: return expand_pow(e->args[0], e->args[1]);
    case ATAN: return expand_atan(e->args[0]);
    case SIN:
    case COS: return expand_wave(e->op, e->args[0]);
    default: return e;
    }
}

Expr *expand_math(Expr *e)
{
    uint64_t functions = OP_BIT(EXP) | OP_BIT(EXPM1) | OP_BIT(TANH) | OP_BIT(ERF) | OP_BIT(GELU) |
                         OP_BIT(LOG) | OP_BIT(LOG1P) | OP_BIT(POW) | OP_BIT(ATAN) | OP_BIT(SIN) | OP_BIT(COS);
    e = ex_rewrite(ex_rewrite(e, OP_BIT(EXP), gate_rule, NULL), OP_BIT(EXP), logistic_rule, NULL);
    return ex_rewrite(e, functions, math_rule, NULL);
}

/* Rounding. */

/* From `whole` up there are no fractions, so adding it rounds a smaller number. */
static Expr *expand_round(Expr *x)
{
    Expr *whole = ex_number(x->dtype, x->dtype == F32 ? 0x1p23 : 0x1p52);
    Expr *a = ex_unary(ABS, x);
    return ex_select(ex_lt(a, whole), with_sign_of(x, ex_sub(ex_add(a, whole), whole)), x);
}

static Expr *expand_floor(Expr *x)
{
    Expr *nearest = expand_round(x);
    return ex_select(ex_lt(x, nearest), ex_plus(nearest, -1), nearest);
}

static Expr *rounding_rule(Expr *e, void *unused)
{
    (void)unused;
    switch (e->op) {
    case ROUND: return expand_round(e->args[0]);
    case FLOOR: return expand_floor(e->args[0]);
    case CEIL: return ex_unary(NEG, expand_floor(ex_unary(NEG, e->args[0])));
    default: return e;
    }
}

Expr *expand_rounding(Expr *e)
{
    return ex_rewrite(e, OP_BIT(FLOOR) | OP_BIT(CEIL) | OP_BIT(ROUND), rounding_rule, NULL);
}
