/* The rules at the top of ir/scalar.h, one by one. */
#include <float.h>

#include "ir/evaluate/lanes.h"
#include "tests/unit/ir/helpers.h"

static int64_t integers(ScalarOp op, DType dtype, int64_t a, int64_t b)
{
    return scalar_apply(op, dtype, dtype, (Scalar[]){{.i = a}, {.i = b}}).i;
}

static Scalar floats(ScalarOp op, DType dtype, double a, double b)
{
    return scalar_apply(op, dtype, dtype, (Scalar[]){{.f = a}, {.f = b}});
}

static int64_t to_integer(DType dtype, double x)
{
    return scalar_apply(CAST, F64, dtype, &(Scalar){.f = x}).i;
}

static Scalar from_integer(DType from, DType to, int64_t x)
{
    return scalar_apply(CAST, from, to, &(Scalar){.i = x});
}

TEST(integers_wrap)
{
    CU_ASSERT_EQUAL(integers(ADD, I8, 127, 1), -128);
    CU_ASSERT_EQUAL(integers(SUB, U16, 0, 1), 65535);
    CU_ASSERT_EQUAL(integers(MUL, I32, 65536, 65537), 65536);
    CU_ASSERT_EQUAL(integers(ADD, I64, INT64_MAX, 1), INT64_MIN);
    CU_ASSERT_EQUAL(integers(NEG, I64, INT64_MIN, 0), INT64_MIN);
    CU_ASSERT_EQUAL(integers(ABS, I8, -128, 0), -128);
    CU_ASSERT_EQUAL(integers(ABS, U64, -1, 0), -1);
    CU_ASSERT_EQUAL(integers(NOT, U8, 1, 0), 254);
    CU_ASSERT_EQUAL(integers(NOT, BOOL, 1, 0), 0);
    CU_ASSERT_EQUAL(scalar_wrap(I4, 9), -7);
}

TEST(division_is_defined_everywhere)
{
    CU_ASSERT_EQUAL(integers(DIV, I32, -7, 2), -3);
    CU_ASSERT_EQUAL(integers(REM, I32, -7, 2), -1);
    CU_ASSERT_EQUAL(integers(DIV, I32, 7, 0), 0);
    CU_ASSERT_EQUAL(integers(REM, U8, 7, 0), 0);
    CU_ASSERT_EQUAL(integers(DIV, I8, -128, -1), -128);
    CU_ASSERT_EQUAL(integers(DIV, I64, INT64_MIN, -1), INT64_MIN);
    CU_ASSERT_EQUAL(integers(REM, I64, INT64_MIN, -1), 0);
    CU_ASSERT_EQUAL(integers(DIV, U64, -1, 2), INT64_MAX);
    CU_ASSERT_EQUAL(integers(FLOORDIV, INDEX, -7, 2), -4);
    CU_ASSERT_EQUAL(integers(MOD, INDEX, -7, 2), 1);
    CU_ASSERT_EQUAL(integers(MOD, INDEX, -8, 2), 0);
    CU_ASSERT_EQUAL(floats(REM, F32, -7.5, 2).f, -1.5);
}

TEST(shifts_run_out_of_bits)
{
    CU_ASSERT_EQUAL(integers(SHL, I8, 1, 7), -128);
    CU_ASSERT_EQUAL(integers(SHL, U32, 1, 32), 0);
    CU_ASSERT_EQUAL(integers(SHL, I64, 1, 64), 0);
    CU_ASSERT_EQUAL(integers(SHL, I8, 1, -1), 0);
    CU_ASSERT_EQUAL(integers(SHR, I16, -5, 1), -3);
    CU_ASSERT_EQUAL(integers(SHR, I16, -5, 16), -1);
    CU_ASSERT_EQUAL(integers(SHR, I64, -5, -1), -1);
    CU_ASSERT_EQUAL(integers(SHR, U64, -1, 63), 1);
    CU_ASSERT_EQUAL(integers(SHR, U64, -1, 64), 0);
}

TEST(order_minds_nan_and_signs)
{
    for (ScalarOp op = MIN; op <= MAX; op++)
        CU_ASSERT(isnan(floats(op, F32, NAN, 1).f) && isnan(floats(op, F32, 1, NAN).f));
    for (ScalarOp op = EQ; op <= LE; op++)
        CU_ASSERT(!floats(op, F32, NAN, NAN).i && !floats(op, F64, 1, NAN).i && !floats(op, F64, NAN, 1).i);
    CU_ASSERT(floats(EQ, F32, 0.0, -0.0).i && floats(LE, F32, 0.0, -0.0).i && !floats(LT, F32, -0.0, 0.0).i);
    CU_ASSERT(integers(LT, U64, 1, -1) && !integers(LT, I64, 1, -1));
    CU_ASSERT_EQUAL(integers(MAX, U64, 1, -1), -1);
    CU_ASSERT_EQUAL(integers(MIN, BOOL, 1, 0), 0);
}

TEST(casts_saturate_wrap_or_round)
{
    CU_ASSERT_EQUAL(to_integer(I8, -3.9), -3);
    CU_ASSERT_EQUAL(to_integer(I8, 127.9), 127);
    CU_ASSERT_EQUAL(to_integer(I8, -1e9), -128);
    CU_ASSERT_EQUAL(to_integer(U8, -0.5), 0);
    CU_ASSERT_EQUAL(to_integer(I32, NAN), 0);
    CU_ASSERT_EQUAL(to_integer(I64, 0x1p63), INT64_MAX);
    CU_ASSERT_EQUAL(to_integer(U64, 0x1p63), INT64_MIN);
    CU_ASSERT_EQUAL(to_integer(U64, INFINITY), -1);
    CU_ASSERT(to_integer(BOOL, NAN) && to_integer(BOOL, 0.1) && !to_integer(BOOL, -0.0));
    CU_ASSERT_EQUAL(from_integer(I32, U8, -1).i, 255);
    CU_ASSERT_EQUAL(from_integer(I32, BOOL, 256).i, 1);
    CU_ASSERT_EQUAL(from_integer(U64, F64, -1).f, 0x1p64);
    CU_ASSERT(isinf(scalar_apply(CAST, F64, F32, &(Scalar){.f = 1e39}).f));
    /* As a double this would be a tie, and go down. */
    CU_ASSERT_EQUAL(from_integer(I64, F32, (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1).f, 0x1p60 + 0x1p37);
}

TEST(floats_round_once_to_their_type)
{
    CU_ASSERT_EQUAL(floats(ADD, F32, 1, 0x1p-24).f, 1);
    CU_ASSERT_EQUAL(floats(ADD, F64, 1, 0x1p-24).f, 1 + 0x1p-24);
    CU_ASSERT(isinf(floats(MUL, F32, FLT_MAX, 2).f));
    Scalar near_one = {.f = 1 + 0x1p-23};
    CU_ASSERT_EQUAL(scalar_apply(FMA, F32, F32, (Scalar[]){near_one, near_one, {.f = -1 - 0x1p-22}}).f,
                    0x1p-46);
    CU_ASSERT(floats(ROUND, F32, 2.5, 0).f == 2 && floats(ROUND, F32, 3.5, 0).f == 4);
    CU_ASSERT(signbit(floats(ROUND, F32, -0.5, 0).f) && signbit(floats(NEG, F32, 0, 0).f));
}

TEST(functions_are_what_they_are_called)
{
    static const struct {
        ScalarOp op;
        double at_half;
    } known[] = {
        {FLOOR, 0},        {CEIL, 1},        {SQRT, 0.707107},  {EXP, 1.648721},   {LOG, -0.693147},
        {TANH, 0.462117},  {ERF, 0.520500},  {GELU, 0.345731},  {SIN, 0.479426},   {COS, 0.877583},
        {POW, 0.125},      {TAN, 0.546302},  {ASIN, 0.523599},  {ACOS, 1.047198},  {ATAN, 0.463648},
        {SINH, 0.521095},  {COSH, 1.127626}, {ASINH, 0.481212}, {ATANH, 0.549306}, {EXPM1, 0.648721},
        {LOG1P, 0.405465},
    };
    for (int i = 0; i < LENGTH(known); i++)
        CU_ASSERT_DOUBLE_EQUAL(floats(known[i].op, F32, 0.5, 3).f, known[i].at_half, 1e-6);
    CU_ASSERT_DOUBLE_EQUAL(floats(ACOSH, F32, 2, 0).f, 1.316958, 1e-6);
    CU_ASSERT_DOUBLE_EQUAL(floats(GELU, F64, -10, 0).f, -7.619853e-23, 1e-28);
}

TEST(bits_survive_memory_and_bitcasts)
{
    static const uint32_t patterns[] = {0x7f800001, 0xffc00123, 0x80000000, 1, 0x3f800000};
    for (int i = 0; i < LENGTH(patterns); i++) {
        Scalar x = scalar_read(F32, patterns, i);
        char unaligned[9] = {0};
        scalar_write(F32, unaligned + 1, 1, x);
        CU_ASSERT(memcmp(unaligned + 5, &patterns[i], 4) == 0);
        CU_ASSERT_EQUAL(scalar_apply(BITCAST, F32, I32, &x).i, (int32_t)patterns[i]);
    }
    CU_ASSERT_EQUAL(scalar_read(BOOL, "\x80", 0).i, 1);
    CU_ASSERT_EQUAL(scalar_read(I8, "\x80", 0).i, -128);
    CU_ASSERT_EQUAL(scalar_read(I4, "\x0f", 0).i, 15);
    CU_ASSERT_EQUAL(scalar_apply(BITCAST, I16, F16, &(Scalar){.i = -1}).i, 0xffff);
}

static const DType types[] = {BOOL, I8, U8, I16, U16, I32, U32, I64, U64, INDEX, F32, F64};

static void compare_lanes(uint64_t *state, ScalarOp op, DType from, DType to)
{
    enum { COUNT = 300 };
    Scalar in[3][COUNT], out[COUNT];
    for (int k = 0; k < 3 * COUNT; k++)
        in[k / COUNT][k % COUNT] =
            awkward_scalar(state, k < COUNT && (op == SELECT || op == GUARD) ? BOOL : from);
    lanes_apply(op, from, to, COUNT, out, (const Scalar *[]){in[0], in[1], in[2]});
    for (int k = 0; k < COUNT; k++)
        if (!same_scalar(to, out[k], scalar_apply(op, from, to, (Scalar[]){in[0][k], in[1][k], in[2][k]})))
            fail("the loop for %s from %s to %s differs", scalar_ops[op].name, dtype_name(from),
                 dtype_name(to));
    CU_PASS("all lanes agree");
}

TEST(the_evaluators_loops_agree)
{
    uint64_t state = 1;
    for (int i = 0; i < LENGTH(types); i++) {
        DType from = types[i];
        for (ScalarOp op = SELECT; op < SCALAR_OP_COUNT; op++)
            if (scalar_ops[op].kinds & 1 << dtype_info(from)->kind)
                compare_lanes(&state, op, from, op >= EQ && op <= LE ? BOOL : from);
        for (int k = 0; k < LENGTH(types); k++) {
            compare_lanes(&state, CAST, from, types[k]);
            if (i > 0 && k > 0 && dtype_bytes(from) == dtype_bytes(types[k]))
                compare_lanes(&state, BITCAST, from, types[k]);
        }
    }
}
