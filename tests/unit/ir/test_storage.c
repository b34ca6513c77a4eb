/* Every code of every storage format, and every point where rounding changes, against the formats'
 * definitions in plain arithmetic. */
#include <float.h>

#include "ir/storage.h"
#include "tests/unit/ir/helpers.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

typedef struct {
    DType dtype;
    int exponent_bits, mantissa_bits, bias;
    double largest;
    double overflow; /* what a larger number becomes */
    bool one_zero;
} Format;

static const Format formats[] = {
    {F16, 5, 10, 15, 65504, INFINITY},
    {BF16, 8, 7, 127, 0x1.fep127, INFINITY},
    {F8E5M2, 5, 2, 15, 57344, INFINITY},
    {F8E4M3FN, 4, 3, 7, 448, NAN},
    {F8E4M3FNUZ, 4, 3, 8, 240, NAN, true},
    {F8E5M2FNUZ, 5, 2, 16, 57344, NAN, true},
    {F4E2M1, 2, 1, 1, 6, 6},
};

static int sign_bit(const Format *f)
{
    return 1 << (f->exponent_bits + f->mantissa_bits);
}

/* As if every code were a number. */
static double magnitude_of(const Format *f, int code)
{
    int steps = 1 << f->mantissa_bits, exponent = code / steps;
    double fraction = (double)(code % steps) / steps;
    return exponent ? ldexp(1 + fraction, exponent - f->bias) : ldexp(fraction, 1 - f->bias);
}

static double value_of(const Format *f, int code)
{
    double magnitude = magnitude_of(f, code % sign_bit(f));
    if (magnitude > f->largest)
        magnitude = code % (1 << f->mantissa_bits) == 0 ? f->overflow : NAN;
    if (f->one_zero && code == sign_bit(f))
        return NAN;
    return code & sign_bit(f) ? -magnitude : magnitude;
}

static double nearest(const Format *f, double x)
{
    int exponent;
    frexp(fmax(fabs(x), ldexp(1, 1 - f->bias)), &exponent);
    double step = isinf(x) ? 1 : ldexp(1, exponent - 1 - f->mantissa_bits);
    double rounded = nearbyint(x / step) * step;
    if (!(fabs(rounded) <= f->largest))
        return copysign(isnan(x) && f->overflow != f->largest ? NAN : f->overflow, x);
    return f->one_zero && rounded == 0 ? 0 : rounded;
}

static void flush_denormals(bool flush)
{
#ifdef __SSE__
    enum { FLUSH_RESULTS_AND_OPERANDS = 0x8040 };
    _mm_setcsr((_mm_getcsr() & ~FLUSH_RESULTS_AND_OPERANDS) | (flush ? FLUSH_RESULTS_AND_OPERANDS : 0));
#else
    (void)flush;
#endif
}

static void *convert(DType from, DType to, int count, const void *data, bool flush)
{
    graph_open();
    Value *x = constant(from, SIZES(count), blob_view(data, (size_t)count * (size_t)dtype_bytes(from)));
    Node *node = cast(to, x)->node;
    flush_denormals(flush);
    Value *result = evaluate_node(node);
    flush_denormals(false);
    return constant_data(result);
}

static void *all_codes(DType dtype)
{
    uint16_t *codes = NEW_ARRAY(uint16_t, 1 << 16);
    for (int code = 0; code < 1 << dtype_info(dtype)->bits; code++)
        scalar_write(dtype, codes, code, (Scalar){.i = code});
    return codes;
}

static void expect_same(DType dtype, double input, double actual, double wanted)
{
    if (!same_scalar(F64, (Scalar){.f = actual}, (Scalar){.f = wanted}))
        fail("%s: %a gives %a, not %a", dtype_name(dtype), input, actual, wanted);
}

static bool is_denormal(double x)
{
    return x != 0 && fabs(x) < FLT_MIN;
}

TEST(every_code_decodes)
{
    for (int i = 0; i < 2 * LENGTH(formats); i++) {
        const Format *f = &formats[i / 2];
        bool flush = i % 2;
        const float *decoded = convert(f->dtype, F32, 2 * sign_bit(f), all_codes(f->dtype), flush);
        for (int code = 0; code < 2 * sign_bit(f); code++)
            if (!(flush && is_denormal(value_of(f, code))))
                expect_same(f->dtype, code, decoded[code], value_of(f, code));
        CU_PASS("all codes agree");
    }
}

typedef LIST(float) Floats;

/* Each number, the tie above it, and their neighbours; and the same for a few far away. */
static Floats turning_points(const Format *f)
{
    Floats points = {0}, centres = {0};
    for (int code = 0; magnitude_of(f, code) <= f->largest; code++) {
        PUSH(centres, (float)magnitude_of(f, code));
        PUSH(centres, (float)((magnitude_of(f, code) + magnitude_of(f, code + 1)) / 2));
    }
    for (int exponent = -149; exponent <= 128; exponent++)
        PUSH(centres, ldexpf(1, exponent));
    PUSH(centres, NAN);
    EACH (centre, centres) {
        const float around[] = {nextafterf(centre, 0), centre, nextafterf(centre, INFINITY)};
        for (int k = 0; k < 2 * LENGTH(around); k++)
            PUSH(points, k % 2 ? -around[k / 2] : around[k / 2]);
    }
    return points;
}

TEST(every_number_rounds_to_nearest_even)
{
    for (int i = 0; i < 2 * LENGTH(formats); i++) {
        const Format *f = &formats[i / 2];
        bool flush = i % 2;
        Floats points = turning_points(f);
        const void *codes = convert(F32, f->dtype, points.count, points.at, flush);
        for (int k = 0; k < points.count; k++)
            if (!(flush && is_denormal(points.at[k])))
                expect_same(f->dtype, points.at[k], value_of(f, (int)scalar_read(f->dtype, codes, k).i),
                            nearest(f, points.at[k]));
        CU_PASS("all points agree");
    }
}

TEST(no_payload_turns_nan_into_a_number)
{
    static const uint32_t nans[] = {0x7f800001, 0x7fffffff, 0xff800001, 0xffffffff};
    for (const Format *f = formats; f->dtype != F4E2M1; f++) {
        const void *codes = convert(F32, f->dtype, LENGTH(nans), nans, false);
        for (int k = 0; k < LENGTH(nans); k++)
            CU_ASSERT(isnan(value_of(f, (int)scalar_read(f->dtype, codes, k).i)));
    }
}

TEST(e8m0_holds_the_nearest_power_of_two)
{
    const float *decoded = convert(F8E8M0, F32, 256, all_codes(F8E8M0), false);
    for (int code = 0; code < 255; code++) {
        float power = ldexpf(1, code - 127), points[] = {power, nextafterf(1.5F * power, 0), 1.5F * power};
        CU_ASSERT_EQUAL(decoded[code], power);
        const uint8_t *codes = convert(F32, F8E8M0, LENGTH(points), points, false);
        CU_ASSERT(codes[0] == code && codes[1] == code && codes[2] == code + 1);
    }
    CU_ASSERT(isnan(decoded[255]));
    CU_ASSERT(memcmp(convert(F32, F8E8M0, 3, (float[]){0, INFINITY, NAN}, false), "\0\xff\xff", 3) == 0);
}

TEST(narrow_integers_wrap)
{
    static const DType narrow[] = {I4, U4, I2, U2};
    for (int i = 0; i < LENGTH(narrow); i++) {
        DType dtype = narrow[i], wide = dtype_info(dtype)->arithmetic;
        int range = 1 << dtype_info(dtype)->bits;
        const uint8_t *codes = convert(wide, dtype, 256, all_codes(wide), false);
        const void *decoded = convert(dtype, wide, 256, all_codes(wide), false);
        for (int byte = 0; byte < 256; byte++) {
            int code = byte % range;
            CU_ASSERT_EQUAL(codes[byte], code);
            CU_ASSERT_EQUAL(scalar_read(wide, decoded, byte).i,
                            code > dtype_max(dtype) ? code - range : code);
        }
    }
}

TEST(constants_fold_and_casts_expand)
{
    CU_ASSERT_EQUAL(ex_number(F16, 1.5)->constant.i, 0x3e00);
    CU_ASSERT_EQUAL(constant_value(ex_number(BF16, 3.14159)), 3.140625);
    CU_ASSERT_EQUAL(constant_value(ex_integer(I4, -3)), -3);
    Expr *sum = expand_storage_casts(ex_add(ex_acc(F16), ex_cast(F16, ex_acc(I4))));
    Exprs casts = ex_find(sum, CAST);
    CU_ASSERT(sum->dtype == F16 && casts.count > 0 && !ex_uses(sum, GUARD));
    EACH (e, casts)
        CU_ASSERT(!is_storage(e->dtype) && !is_storage(e->args[0]->dtype));
}
