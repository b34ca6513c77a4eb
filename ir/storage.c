/* A small float is a float32 with fewer bits, so conversion is a shift and a change of the exponent's bias.
 * Only its subnormals need float arithmetic, and that stays among normal float32 numbers, so flushing
 * denormals changes nothing.
 *
 * Casts of constants fold through these functions, so they reach a format by bitcasts alone. */
#include "ir/storage.h"

#include <math.h>

enum { MANTISSA_BITS = 23, BIAS = 127, MAGNITUDE = 0x7fffffff, INFINITE = 0x7f800000, QUIET = 0x400000 };

typedef struct {
    int mantissa_bits;
    int bias;
    int largest; /* the code of the largest number */
    enum {
        NOTHING_MORE,
        NAN_AT_TOP,       /* the next code */
        NAN_AT_SIGN,      /* the code that would be negative zero */
        INFINITY_AND_NAN, /* the next code, and all above it */
    } beyond;
} SmallFloat;

static const SmallFloat small_floats[DTYPE_LIMIT] = {
    [F16] = {10, 15, 0x7bff, INFINITY_AND_NAN}, [BF16] = {7, 127, 0x7f7f, INFINITY_AND_NAN},
    [F8E5M2] = {2, 15, 0x7b, INFINITY_AND_NAN}, [F8E4M3FN] = {3, 7, 0x7e, NAN_AT_TOP},
    [F8E5M2FNUZ] = {2, 16, 0x7f, NAN_AT_SIGN},  [F8E4M3FNUZ] = {3, 8, 0x7f, NAN_AT_SIGN},
    [F4E2M1] = {1, 1, 0x7, NOTHING_MORE},
};

static Expr *word(int64_t value)
{
    return ex_integer(U32, value);
}

static Expr *with(ScalarOp op, Expr *a, int64_t b)
{
    return ex_binary(op, a, ex_integer(a->dtype, b));
}

static Expr *decode_float(DType format, Expr *code)
{
    SmallFloat f = small_floats[format];
    int shift = MANTISSA_BITS - f.mantissa_bits, sign_bit = dtype_info(format)->bits - 1;
    if (f.bias == BIAS)
        return with(SHL, code, shift);

    Expr *magnitude = with(AND, code, (1 << sign_bit) - 1);
    Expr *aligned = with(SHL, magnitude, shift);
    Expr *normal = with(ADD, aligned, (BIAS - f.bias) << MANTISSA_BITS);
    Expr *step = ex_number(F32, ldexp(1, 1 - f.bias - f.mantissa_bits));
    Expr *subnormal = ex_bitcast(U32, ex_mul(ex_cast(F32, ex_bitcast(I32, magnitude)), step));
    Expr *bits = ex_select(with(LT, magnitude, 1 << f.mantissa_bits), subnormal, normal);

    if (f.beyond == NAN_AT_SIGN)
        bits = ex_select(with(EQ, code, 1 << sign_bit), word(INFINITE | QUIET), bits);
    else if (f.beyond != NOTHING_MORE)
        bits = ex_select(with(LE, magnitude, f.largest), bits, with(OR, aligned, INFINITE));
    return ex_or(bits, with(SHL, with(SHR, code, sign_bit), 31));
}

/* The code nearest to a float32's magnitude, if the format's exponents had no upper limit. */
static Expr *round_magnitude(SmallFloat f, Expr *magnitude)
{
    int shift = MANTISSA_BITS - f.mantissa_bits;
    int64_t rebias = (BIAS - f.bias) << MANTISSA_BITS;
    Expr *odd = with(AND, with(SHR, magnitude, shift), 1);
    Expr *normal = with(SHR, ex_add(with(ADD, magnitude, (1 << (shift - 1)) - 1 - rebias), odd), shift);
    if (f.bias == BIAS)
        return normal;

    /* Adding a number whose last place is the subnormals' step makes the processor do the rounding. */
    Expr *anchor = ex_number(F32, ldexp(1, 1 - f.bias + shift));
    Expr *sum = ex_add(ex_bitcast(F32, magnitude), anchor);
    Expr *subnormal = ex_sub(ex_bitcast(U32, sum), ex_bitcast(U32, anchor));
    return ex_select(with(LT, magnitude, rebias + (1 << MANTISSA_BITS)), subnormal, normal);
}

static Expr *encode_float(DType format, Expr *bits)
{
    SmallFloat f = small_floats[format];
    Expr *magnitude = with(AND, bits, MAGNITUDE);
    Expr *code = with(MIN, round_magnitude(f, magnitude), f.largest + (f.beyond != NOTHING_MORE));
    Expr *sign = with(SHL, with(SHR, bits, 31), dtype_info(format)->bits - 1);
    if (f.beyond == INFINITY_AND_NAN)
        code = ex_select(with(LE, magnitude, INFINITE), code, with(OR, code, 1 << (f.mantissa_bits - 1)));
    if (f.beyond == NAN_AT_SIGN)
        sign = ex_select(with(EQ, code, 0), word(0), sign);
    return ex_or(code, sign);
}

/* F8E8M0 is an exponent alone. It has no sign and no zero: code 0 is 2^-127, and the last code is NaN. */
enum { EXPONENT_NAN = 0xff, SMALLEST_POWER = 1 << (MANTISSA_BITS - 1) };

static Expr *decode_exponent(Expr *code)
{
    Expr *power = with(MAX, with(SHL, code, MANTISSA_BITS), SMALLEST_POWER);
    return ex_select(with(EQ, code, EXPONENT_NAN), word(INFINITE | QUIET), power);
}

/* Ties go to the larger power. */
static Expr *encode_exponent(Expr *bits)
{
    Expr *magnitude = with(AND, bits, MAGNITUDE);
    Expr *nearest = with(SHR, with(ADD, magnitude, 1 << (MANTISSA_BITS - 1)), MANTISSA_BITS);
    return ex_select(with(LT, magnitude, SMALLEST_POWER * 3 / 2), word(0), with(MIN, nearest, EXPONENT_NAN));
}

Expr *storage_decode(Expr *stored)
{
    DType format = stored->dtype;
    const DTypeInfo *info = dtype_info(format);
    Expr *code = ex_bitcast(dtype_unsigned(format), stored);
    if (is_integer(format)) {
        Expr *at_top = with(SHL, code, 8 - info->bits);
        return with(SHR, ex_bitcast(info->arithmetic, at_top), 8 - info->bits);
    }
    code = ex_cast(U32, code);
    return ex_bitcast(F32, format == F8E8M0 ? decode_exponent(code) : decode_float(format, code));
}

Expr *storage_encode(DType format, Expr *value)
{
    if (is_integer(format))
        return ex_bitcast(format, with(AND, ex_bitcast(U8, value), (1 << dtype_info(format)->bits) - 1));
    Expr *bits = ex_bitcast(U32, value);
    Expr *code = format == F8E8M0 ? encode_exponent(bits) : encode_float(format, bits);
    return ex_bitcast(format, ex_cast(dtype_unsigned(format), code));
}

static Expr *expand_cast(Expr *e, void *widened)
{
    if (e->op != CAST || e->args[0]->dtype == *(DType *)widened)
        return e;
    if (is_storage(e->dtype))
        return storage_encode(e->dtype, e->args[0]);
    return is_storage(e->args[0]->dtype) ? storage_decode(e->args[0]) : e;
}

Expr *expand_storage_casts_but(DType widened, Expr *e)
{
    return ex_rewrite(e, OP_BIT(CAST), expand_cast, &widened);
}

Expr *expand_storage_casts(Expr *e)
{
    return expand_storage_casts_but(NO_TYPE, e);
}
