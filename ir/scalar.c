/* The scalar operations on constants: the reference that every target is held to. Integers are computed in
 * 64 unsigned bits and wrapped, floats in double and rounded. */
#include "ir/scalar.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#define SCALAR_OP_INFO(enumerator, name, operands, kinds, cost) {#name, operands, kinds, cost},
const ScalarOpInfo scalar_ops[SCALAR_OP_COUNT] = {SCALAR_OPS(SCALAR_OP_INFO)};

typedef union {
    float value;
    uint32_t bits;
} Single;

enum { EXTRA_MANTISSA_BITS = 52 - 23, SINGLE_MANTISSA = 0x7fffff, SINGLE_INFINITY = 0x7f800000 };

/* The processor's conversions between float and double alter a signalling NaN. These two keep every bit, so
 * that loading, storing and bitcasting do. */
static Scalar widen(uint32_t bits)
{
    Single single = {.bits = bits};
    if (!isnan(single.value))
        return (Scalar){.f = single.value};
    uint64_t sign = (uint64_t)(bits >> 31) << 63;
    uint64_t payload = (uint64_t)(bits & SINGLE_MANTISSA) << EXTRA_MANTISSA_BITS;
    return (Scalar){.i = (int64_t)(sign | UINT64_C(0x7ff) << 52 | payload)};
}

static uint32_t narrow(Scalar x)
{
    uint32_t payload = (uint32_t)((uint64_t)x.i >> EXTRA_MANTISSA_BITS) & SINGLE_MANTISSA;
    if (!isnan(x.f) || !payload)
        return (Single){.value = (float)x.f}.bits;
    return (uint32_t)(x.i < 0) << 31 | SINGLE_INFINITY | payload;
}

int64_t scalar_wrap(DType dtype, int64_t value)
{
    if (dtype == BOOL)
        return value != 0;
    uint64_t top = UINT64_C(1) << (dtype_info(dtype)->bits - 1);
    uint64_t low = (uint64_t)value & (2 * top - 1);
    return (int64_t)(is_signed(dtype) ? (low ^ top) - top : low);
}

static uint64_t to_bits(DType dtype, Scalar x)
{
    return dtype == F32 ? narrow(x) : (uint64_t)x.i;
}

static Scalar from_bits(DType dtype, uint64_t bits)
{
    if (dtype == F32)
        return widen((uint32_t)bits);
    return (Scalar){.i = scalar_wrap(is_storage(dtype) ? dtype_unsigned(dtype) : dtype, (int64_t)bits)};
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is the first bytes of its 64 bits");

Scalar scalar_read(DType dtype, const void *array, int64_t position)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + position * dtype_bytes(dtype), (size_t)dtype_bytes(dtype));
    return from_bits(dtype, bits);
}

void scalar_write(DType dtype, void *array, int64_t position, Scalar value)
{
    uint64_t bits = to_bits(dtype, value);
    memcpy((char *)array + position * dtype_bytes(dtype), &bits, (size_t)dtype_bytes(dtype));
}

static Scalar rounded(DType dtype, double value)
{
    return (Scalar){.f = dtype == F32 ? (float)value : value};
}

static int64_t saturate(DType to, double value)
{
    if (isnan(value))
        return 0;
    if (value <= (double)dtype_min(to))
        return dtype_min(to);
    if (value >= ldexp(1, dtype_info(to)->bits - is_signed(to)))
        return dtype_max(to);
    return to == U64 ? (int64_t)(uint64_t)value : (int64_t)value;
}

static Scalar convert(DType from, DType to, Scalar x)
{
    assert(!is_storage(from) && !is_storage(to));
    if (is_float(from) && is_float(to))
        return rounded(to, x.f);
    if (is_float(from))
        return (Scalar){.i = to == BOOL ? x.f != 0 : saturate(to, x.f)};
    if (to == F32) /* not by way of double, which would round twice */
        return (Scalar){.f = from == U64 ? (float)(uint64_t)x.i : (float)x.i};
    if (to == F64)
        return (Scalar){.f = from == U64 ? (double)(uint64_t)x.i : (double)x.i};
    return (Scalar){.i = scalar_wrap(to, x.i)};
}

static bool less(DType dtype, Scalar a, Scalar b)
{
    if (is_float(dtype))
        return a.f < b.f;
    return dtype == U64 ? (uint64_t)a.i < (uint64_t)b.i : a.i < b.i;
}

static bool equal(DType dtype, Scalar a, Scalar b)
{
    return is_float(dtype) ? a.f == b.f : a.i == b.i;
}

static Scalar extreme(ScalarOp op, DType dtype, Scalar a, Scalar b)
{
    if (is_float(dtype) && isnan(b.f))
        return b;
    return (op == MIN ? less(dtype, b, a) : less(dtype, a, b)) ? b : a;
}

static uint64_t divide_integers(ScalarOp op, DType dtype, int64_t a, int64_t b)
{
    bool quotient = op == DIV || op == FLOORDIV, downward = op == FLOORDIV || op == MOD;
    if (b == 0 || (downward && b < 0))
        return 0;
    if (!is_signed(dtype))
        return quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b;
    if (b == -1)
        return quotient ? -(uint64_t)a : 0;
    bool too_high = downward && a % b < 0;
    return (uint64_t)(quotient ? a / b - too_high : a % b + (too_high ? b : 0));
}

/* A narrow operand is extended to 64 bits, so only amounts from 64 up need care. */
static uint64_t shift_right(DType dtype, uint64_t a, uint64_t amount)
{
    uint64_t fill = is_signed(dtype) ? -(a >> 63) : 0;
    return amount < 64 ? ((a ^ fill) >> amount) ^ fill : fill;
}

static uint64_t apply_integer(ScalarOp op, DType dtype, const Scalar *x)
{
    uint64_t a = (uint64_t)x[0].i;
    uint64_t b = scalar_ops[op].operands > 1 ? (uint64_t)x[1].i : 0;
    switch (op) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case NEG: return -a;
    case ABS: return is_signed(dtype) && x[0].i < 0 ? -a : a;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case NOT: return dtype == BOOL ? !a : ~a;
    case SHL: return b < 64 ? a << b : 0;
    case SHR: return shift_right(dtype, a, b);
    default:
        assert(op == DIV || op == REM || op == FLOORDIV || op == MOD);
        return divide_integers(op, dtype, x[0].i, x[1].i);
    }
}

/* By erfc, which stays accurate where erf nears -1. */
static double gelu(double x)
{
    return x * (erfc(-x * M_SQRT1_2) / 2);
}

static double apply_float(ScalarOp op, DType dtype, const Scalar *x)
{
    static double (*const functions[SCALAR_OP_COUNT])(double) = {
        [ABS] = fabs,    [FLOOR] = floor, [CEIL] = ceil,   [ROUND] = nearbyint, [SQRT] = sqrt,
        [EXP] = exp,     [LOG] = log,     [TANH] = tanh,   [ERF] = erf,         [GELU] = gelu,
        [SIN] = sin,     [COS] = cos,     [TAN] = tan,     [ASIN] = asin,       [ACOS] = acos,
        [ATAN] = atan,   [SINH] = sinh,   [COSH] = cosh,   [ASINH] = asinh,     [ACOSH] = acosh,
        [ATANH] = atanh, [EXPM1] = expm1, [LOG1P] = log1p,
    };
    switch (op) {
    case ADD: return x[0].f + x[1].f;
    case SUB: return x[0].f - x[1].f;
    case MUL: return x[0].f * x[1].f;
    case DIV: return x[0].f / x[1].f;
    case REM: return fmod(x[0].f, x[1].f);
    case POW: return pow(x[0].f, x[1].f);
    case NEG: return -x[0].f;
    case FMA:
        return dtype == F32 ? fmaf((float)x[0].f, (float)x[1].f, (float)x[2].f) : fma(x[0].f, x[1].f, x[2].f);
    default: assert(functions[op]); return functions[op](x[0].f);
    }
}

Scalar scalar_apply(ScalarOp op, DType from, DType to, const Scalar *operands)
{
    const Scalar *x = operands;
    switch (op) {
    case CAST: return convert(from, to, x[0]);
    case BITCAST: assert(dtype_bytes(from) == dtype_bytes(to)); return from_bits(to, to_bits(from, x[0]));
    case SELECT:
    case GUARD: return x[0].i ? x[1] : x[2];
    default: assert(!is_storage(from));
    }
    switch (op) {
    case EQ: return (Scalar){.i = equal(from, x[0], x[1])};
    case LT: return (Scalar){.i = less(from, x[0], x[1])};
    case LE: return (Scalar){.i = less(from, x[0], x[1]) || equal(from, x[0], x[1])};
    case MIN:
    case MAX: return extreme(op, from, x[0], x[1]);
    default:
        if (is_float(from))
            return rounded(to, apply_float(op, from, x));
        return (Scalar){.i = scalar_wrap(to, (int64_t)apply_integer(op, from, x))};
    }
}
