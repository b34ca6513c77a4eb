#include "ir/evaluate/lanes.h"

#include <math.h>
#include <string.h>

/* Sets each lane from an expression of a[k], b[k] and c[k], and reports the operation as done. */
#define SET_LANES(member, ...)                                                                               \
    for (int k = 0; k < count; k++)                                                                          \
        out[k].member = (__VA_ARGS__);                                                                       \
    return true

#define BITS(x) ((uint64_t)(x)[k].i)

/* An integer type's width, as scalar_wrap applies it, without its branches. */
typedef struct {
    uint64_t mask, sign;
} Width;

static Width width_of(DType dtype)
{
    int bits = 8 * dtype_bytes(dtype);
    bool has_sign = is_signed(dtype) && !is_storage(dtype);
    return (Width){UINT64_MAX >> (64 - bits), (uint64_t)has_sign << (bits - 1)};
}

static int64_t wrap(Width width, uint64_t bits)
{
    return (int64_t)(((bits & width.mask) ^ width.sign) - width.sign);
}

/* The divisor is nearly always the same in every lane. For operands of 32 bits, a product with its reciprocal
 * to 64 places is exact. */
static void divide_indices(ScalarOp op, int count, Scalar *restrict out, const Scalar *a, const Scalar *b)
{
    __extension__ typedef unsigned __int128 Wide;
    int64_t divisor = b[0].i;
    uint64_t reciprocal = divisor > 1 && divisor <= UINT32_MAX ? UINT64_MAX / (uint64_t)divisor + 1 : 0;
    for (int k = 0; k < count; k++) {
        if (reciprocal && b[k].i == divisor && BITS(a) <= UINT32_MAX) {
            int64_t quotient = (int64_t)((Wide)reciprocal * BITS(a) >> 64);
            out[k].i = op == MOD ? a[k].i - quotient * divisor : quotient;
        } else {
            out[k] = scalar_apply(op, INDEX, INDEX, (Scalar[]){a[k], b[k]});
        }
    }
}

static bool apply_to_indices(ScalarOp op, int count, Scalar *restrict out, const Scalar *a, const Scalar *b)
{
    switch (op) {
    case ADD: SET_LANES(i, (int64_t)(BITS(a) + BITS(b)));
    case MUL: SET_LANES(i, (int64_t)(BITS(a) * BITS(b)));
    case FLOORDIV:
    case MOD: divide_indices(op, count, out, a, b); return true;
    default: return false;
    }
}

/* For all integer types but U64, whose order is not that of int64_t. */
static bool apply_to_integers(ScalarOp op, Width w, int count, Scalar *restrict out, const Scalar *a,
                              const Scalar *b)
{
    switch (op) {
    case ADD: SET_LANES(i, wrap(w, BITS(a) + BITS(b)));
    case SUB: SET_LANES(i, wrap(w, BITS(a) - BITS(b)));
    case MUL: SET_LANES(i, wrap(w, BITS(a) * BITS(b)));
    case SHL: SET_LANES(i, BITS(b) < 64 ? wrap(w, BITS(a) << b[k].i) : 0);
    case SHR: SET_LANES(i, a[k].i >> (BITS(b) < 64 ? b[k].i : 63));
    case AND: SET_LANES(i, a[k].i & b[k].i);
    case OR: SET_LANES(i, a[k].i | b[k].i);
    case MIN: SET_LANES(i, a[k].i < b[k].i ? a[k].i : b[k].i);
    case MAX: SET_LANES(i, a[k].i > b[k].i ? a[k].i : b[k].i);
    case EQ: SET_LANES(i, a[k].i == b[k].i);
    case LT: SET_LANES(i, a[k].i < b[k].i);
    case LE: SET_LANES(i, a[k].i <= b[k].i);
    default: return false;
    }
}

static bool apply_to_singles(ScalarOp op, int count, Scalar *restrict out, const Scalar *a, const Scalar *b)
{
    switch (op) {
    case ADD: SET_LANES(f, (float)(a[k].f + b[k].f));
    case SUB: SET_LANES(f, (float)(a[k].f - b[k].f));
    case MUL: SET_LANES(f, (float)(a[k].f * b[k].f));
    case DIV: SET_LANES(f, (float)(a[k].f / b[k].f));
    case SQRT: SET_LANES(f, (float)sqrt(a[k].f));
    default: return false;
    }
}

static bool apply_to_doubles(ScalarOp op, int count, Scalar *restrict out, const Scalar *a, const Scalar *b)
{
    switch (op) {
    case ADD: SET_LANES(f, a[k].f + b[k].f);
    case MUL: SET_LANES(f, a[k].f * b[k].f);
    default: return false;
    }
}

/* NaN takes the slow way, which keeps its bits. */
static double single_from_bits(uint32_t bits)
{
    float single;
    memcpy(&single, &bits, sizeof single);
    return isnan(single) ? scalar_read(F32, &bits, 0).f : single;
}

static uint32_t single_to_bits(Scalar x)
{
    if (isnan(x.f))
        return (uint32_t)scalar_apply(BITCAST, F32, U32, (Scalar[]){x}).i;
    float single = (float)x.f;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits;
}

static bool bitcast_lanes(DType from, DType to, int count, Scalar *restrict out, const Scalar *a)
{
    Width w = width_of(to);
    if (from == F32 && to != F32) {
        SET_LANES(i, wrap(w, single_to_bits(a[k])));
    }
    if (from != F32 && to == F32) {
        SET_LANES(f, single_from_bits((uint32_t)a[k].i));
    }
    SET_LANES(i, to == F32 ? a[k].i : wrap(w, BITS(a)));
}

static bool cast_lanes(DType from, DType to, int count, Scalar *restrict out, const Scalar *a)
{
    if (is_integer(to) && !is_float(from)) {
        Width w = width_of(to);
        SET_LANES(i, wrap(w, BITS(a)));
    }
    if (to == F32 && is_float(from)) {
        SET_LANES(f, (float)a[k].f);
    }
    if (to == F32 && from != U64) {
        SET_LANES(f, (float)a[k].i);
    }
    return false;
}

static bool apply_quickly(ScalarOp op, DType from, DType to, int count, Scalar *restrict out,
                          const Scalar *const *operands)
{
    const Scalar *a = operands[0], *b = operands[1], *c = operands[2];
    switch (op) {
    case SELECT:
    case GUARD: SET_LANES(i, c[k].i ^ ((b[k].i ^ c[k].i) & -a[k].i)); /* data must not steer a branch */
    case BITCAST: return bitcast_lanes(from, to, count, out, a);
    case CAST: return cast_lanes(from, to, count, out, a);
    default:
        if (is_float(from))
            return (from == F32 ? apply_to_singles : apply_to_doubles)(op, count, out, a, b);
        return (from == INDEX && apply_to_indices(op, count, out, a, b)) ||
               (from != U64 && apply_to_integers(op, width_of(from), count, out, a, b));
    }
}

void lanes_apply(ScalarOp op, DType from, DType to, int count, Scalar *out, const Scalar *const *operands)
{
    if (apply_quickly(op, from, to, count, out, operands))
        return;
    for (int k = 0; k < count; k++)
        out[k] = scalar_apply(op, from, to, (Scalar[]){operands[0][k], operands[1][k], operands[2][k]});
}

/* Inlined with a constant `bytes`, the copy is one move. The loop does nothing else, so that many reads can
 * be waiting for memory at once. */
static inline void gather(const char *array, int64_t size, size_t bytes, int count, Scalar *restrict out,
                          const Scalar *positions)
{
    for (int k = 0; k < count; k++) {
        uint64_t bits = 0;
        memcpy(&bits, array + (BITS(positions) < (uint64_t)size ? BITS(positions) : 0) * bytes, bytes);
        out[k].i = (int64_t)bits;
    }
}

void lanes_load(DType dtype, const void *array, int64_t size, int count, Scalar *out, const Scalar *positions)
{
    switch (dtype_bytes(dtype)) {
    case 1: gather(array, size, 1, count, out, positions); break;
    case 2: gather(array, size, 2, count, out, positions); break;
    case 4: gather(array, size, 4, count, out, positions); break;
    default: gather(array, size, 8, count, out, positions);
    }
    Width w = width_of(dtype);
    for (int k = 0; k < count; k++) {
        if (dtype == F32)
            out[k].f = single_from_bits((uint32_t)out[k].i);
        else
            out[k].i = dtype == BOOL ? out[k].i != 0 : wrap(w, BITS(out));
    }
}

static inline void store_bits(char *to, size_t bytes, int64_t count, const Scalar *values)
{
    for (int64_t k = 0; k < count; k++)
        memcpy(to + (size_t)k * bytes, &values[k], bytes);
}

void lanes_store(DType dtype, void *array, int64_t first, int64_t count, const Scalar *values)
{
    char *to = (char *)array + first * dtype_bytes(dtype);
    if (dtype == F32) {
        for (int64_t k = 0; k < count; k++)
            memcpy(to + 4 * k, &(uint32_t){single_to_bits(values[k])}, 4);
        return;
    }
    switch (dtype_bytes(dtype)) {
    case 1: store_bits(to, 1, count, values); break;
    case 2: store_bits(to, 2, count, values); break;
    case 4: store_bits(to, 4, count, values); break;
    default: store_bits(to, 8, count, values);
    }
}
