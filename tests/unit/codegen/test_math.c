/* The approximations against the C library in double precision, as the evaluator computes them. */
#include <float.h>
#include <math.h>

#include "codegen/cpu/math.h"
#include "ir/build.h"
#include "ir/evaluate.h"
#include "support/text.h"
#include "tests/unit/unit.h"

enum { SAMPLES = 200000 };

/* Edges of the formats, of the functions and of the approximations. Each is tried with both signs. */
static const double edges[] = {0,          0x1p-149, 1e-40,   FLT_MIN,  0x1p-25, 0.5, 1,
                               1.5,        2.5,      M_SQRT2, M_PI_2,   M_PI,    4,   10,
                               20,         86.98,    87.336,  88.72283, 89,      104, 0x1p23,
                               88.7228394, 0x1p52,   1e9,     1e20,     FLT_MAX, NAN, INFINITY};

static double float_from_bits(DType dtype, uint64_t bits)
{
    return scalar_read(dtype, &bits, 0).f;
}

/* The edges and their neighbours, then by turns any bits at all and numbers of everyday sizes. */
static Value *samples(DType dtype)
{
    Blob *data = blob_new((size_t)SAMPLES * (size_t)dtype_bytes(dtype));
    uint64_t state = 1;
    for (int i = 0; i < SAMPLES; i++) {
        double x = ldexp((double)random_between(&state, -(1 << 30), 1 << 30), -23 - i % 9);
        if (i < 6 * LENGTH(edges)) {
            float edge = (float)edges[i / 6];
            x = (i % 3 ? nextafterf(edge, i % 3 == 1 ? 0 : INFINITY) : edge) * (i % 2 ? -1.0 : 1.0);
        } else if (i % 2) {
            x = float_from_bits(dtype, random_bits(&state));
        }
        scalar_write(dtype, data->data, i, (Scalar){.f = dtype == F32 ? (float)x : x});
    }
    return constant(dtype, TUPLE(ex_index(SAMPLES)), data);
}

static Expr *sample_of(Value *x)
{
    return ex_load(x, index_over(x->shape));
}

static const void *evaluate(Expr *element)
{
    return constant_data(evaluate_node(map(TUPLE(ex_index(SAMPLES)), element)->node));
}

static Expr *unfuse(Expr *e, void *unused)
{
    (void)unused;
    return e->op == FMA ? ex_add(ex_mul(e->args[0], e->args[1]), e->args[2]) : e;
}

/* Infinite where a NaN, an infinity or the sign of a zero is wrong. */
static double ulps_between(float got, double wanted)
{
    if (isnan(wanted) || isnan(got))
        return isnan(wanted) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(wanted))
        return INFINITY;
    if (isinf((float)wanted) || wanted == 0)
        return got == (float)wanted ? 0 : INFINITY;
    return fabs(got - wanted) / fmax(ldexp(1, ilogb(wanted) - 23), 0x1p-149);
}

/* Whether a result is right by a rule other than that of ulps. */
static bool is_excused(ScalarOp op, float x, float got, double wanted)
{
    if (op == EXP)
        return wanted < 1.67e-38 && got == 0;
    if (op == GELU && x < -11)
        return got == 0 && signbit(got);
    return op == GELU && x < -1 && got <= 0 && fabs(got - wanted) < 2e-7;
}

static void expect_within(ScalarOp op, Expr *x, Expr *expansion, double bound)
{
    const float *inputs = evaluate(x), *got = evaluate(expansion);
    const double *wanted = evaluate(ex_unary(op, ex_cast(F64, x)));
    double worst = 0, worst_at = 0;
    for (int i = 0; i < SAMPLES; i++) {
        double error = is_excused(op, inputs[i], got[i], wanted[i]) ? 0 : ulps_between(got[i], wanted[i]);
        if (error > worst) {
            worst = error;
            worst_at = inputs[i];
        }
    }
    const char *message = format("%s(%.9g) is off by %.2f ulp", scalar_ops[op].name, worst_at, worst);
    CU_assertImplementation(worst <= bound, __LINE__, message, __FILE__, "", CU_FALSE);
}

TEST(functions_are_within_their_bounds)
{
    static const struct {
        ScalarOp op;
        double fused, unfused; /* in ulp */
    } bounds[] = {{EXP, 2.5, 3}, {EXPM1, 2, 2},   {TANH, 3, 3}, {ERF, 3.5, 4}, {GELU, 4.5, 5},
                  {LOG, 1.5, 2}, {LOG1P, 1.5, 2}, {SIN, 1, 1},  {COS, 1, 1},   {ATAN, 2.5, 2.5}};
    region_open();
    Expr *x = sample_of(samples(F32));
    for (int i = 0; i < LENGTH(bounds); i++) {
        ScalarOp op = bounds[i].op;
        Expr *expansion = expand_math(ex_unary(op, x));
        CU_ASSERT(op == SIN || op == COS ? expansion->op == GUARD : !ex_uses(expansion, op));
        expect_within(op, x, expansion, bounds[i].fused);
        expect_within(op, x, ex_rewrite(expansion, OP_BIT(FMA), unfuse, NULL), bounds[i].unfused);
    }
}

TEST(the_exponential_of_softmax_is_as_good)
{
    region_open();
    Expr *x = ex_unary(NEG, ex_unary(ABS, sample_of(samples(F32))));
    expect_within(EXP, x, exp_of_nonpositive(x), 3);
    CU_ASSERT(is_number(exp_of_nonpositive(ex_number(F32, -INFINITY)), 0));
    CU_ASSERT(is_number(exp_of_nonpositive(ex_number(F32, -88)), 0));
    CU_ASSERT(is_number(exp_of_nonpositive(ex_number(F32, 0)), 1));
}

TEST(powers_are_within_their_bound)
{
    static const double others[] = {0.75, -0.3, 1.7, 5, -30, 1e-3, 1.0001, 0, INFINITY, NAN};
    region_open();
    Expr *sample = sample_of(samples(F32));
    for (int i = 0; i < 2 * LENGTH(others); i++) {
        Expr *other = ex_number(F32, others[i / 2]), *x = i % 2 ? sample : other, *y = i % 2 ? other : sample;
        const float *got = evaluate(expand_math(ex_binary(POW, x, y)));
        const double *wanted = evaluate(ex_binary(POW, ex_cast(F64, x), ex_cast(F64, y)));
        int wrong = 0;
        for (int k = 0; k < SAMPLES; k++)
            wrong += ulps_between(got[k], wanted[k]) > 4;
        CU_ASSERT_EQUAL(wrong, 0);
    }
}

TEST(whole_powers_are_exact)
{
    region_open();
    Expr *sample = ex_unary(FLOOR, ex_clamp(sample_of(samples(F32)), ex_number(F32, 0), ex_number(F32, 250)));
    const float *bases = evaluate(sample);
    for (int exponent = 3; exponent >= 1; exponent -= 2) {
        Expr *y = ex_select(ex_eq(sample, sample), ex_number(F32, exponent), sample); /* no constant */
        const float *got = evaluate(expand_math(ex_binary(POW, sample, y)));
        int wrong = 0;
        for (int i = 0; i < SAMPLES; i++)
            wrong += !isnan(bases[i]) && got[i] != pow(bases[i], exponent);
        CU_ASSERT_EQUAL(wrong, 0);
    }
}

/* The bound grows as the sigmoid's sensitivity to the rounding of x does, at a quarter of the rate. */
TEST(a_sigmoid_is_within_its_bound)
{
    region_open();
    Expr *sample = sample_of(samples(F32));
    const float *inputs = evaluate(sample);
    for (int negated = 0; negated < 2; negated++) {
        Expr *exponent = negated ? ex_unary(NEG, sample) : sample;
        Expr *sigmoid = ex_div(ex_number(F32, 1), ex_plus(ex_unary(EXP, exponent), 1));
        const float *got = evaluate(expand_math(sigmoid));
        int wrong = 0;
        for (int i = 0; i < SAMPLES; i++) {
            double x = negated ? -inputs[i] : inputs[i], wanted = 1 / (exp(x) + 1);
            wrong += x > 87.4 ? !(got[i] >= 0 && got[i] < 1.2e-38)
                              : ulps_between(got[i], wanted) > 4 + fmax(x, 0) / 4;
        }
        CU_ASSERT_EQUAL(wrong, 0);
    }
}

TEST(a_quotient_of_powers_is_no_sigmoid)
{
    region_open();
    Expr *sample = sample_of(samples(F32));
    Expr *power = ex_unary(EXP, ex_clamp(sample, ex_number(F32, 88.5), ex_number(F32, 88.7)));
    const float *inputs = evaluate(sample), *got = evaluate(expand_math(ex_div(power, ex_plus(power, 1))));
    int wrong = 0;
    for (int i = 0; i < SAMPLES; i++)
        wrong += !isnan(inputs[i]) && got[i] != 1;
    CU_ASSERT_EQUAL(wrong, 0);
}

TEST(other_types_are_left_alone)
{
    Expr *wide = ex_unary(EXP, ex_acc(F64));
    CU_ASSERT_PTR_EQUAL(expand_math(wide), wide);
}

static void expect_exact_rounding(ScalarOp op, Expr *x)
{
    Expr *expansion = expand_rounding(ex_unary(op, x));
    CU_ASSERT_FALSE(ex_uses(expansion, FLOOR) || ex_uses(expansion, CEIL) || ex_uses(expansion, ROUND));
    const void *got = evaluate(expansion), *wanted = evaluate(ex_unary(op, x));
    int wrong = 0;
    for (int i = 0; i < SAMPLES; i++) {
        Scalar a = scalar_read(x->dtype, got, i), b = scalar_read(x->dtype, wanted, i);
        wrong += a.i != b.i && !(isnan(a.f) && isnan(b.f));
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

TEST(rounding_is_exact)
{
    region_open();
    Expr *narrow = sample_of(samples(F32)), *wide = sample_of(samples(F64));
    for (ScalarOp op = FLOOR; op <= ROUND; op++) {
        expect_exact_rounding(op, narrow);
        expect_exact_rounding(op, wide);
    }
}
