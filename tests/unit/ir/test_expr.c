/* The scalar simplifier and the traversals. Random expressions are built twice at once: by the simplifier,
 * and as values at a few awkward points. */
#include "tests/unit/ir/helpers.h"

enum { POINTS = 32 };

static const DType types[] = {BOOL, I8, U8, I32, U32, I64, U64, F32, F64, F16, F8E4M3FN, I4};

/* A value is open where the rules allow more than one. */
typedef struct {
    Expr *e;
    Scalar values[POINTS];
    bool open[POINTS];
} Sample;

enum { SYMBOLS = 3, LEAVES = SYMBOLS + LENGTH(types) };

typedef struct {
    uint64_t state;
    Graph *graph;
    Exprs leaves;
    Scalar points[POINTS][LEAVES];
    LIST(Sample) samples;
} World;

static int64_t between(World *w, int64_t low, int64_t high)
{
    return random_between(&w->state, low, high);
}

static Sample sample_of(const World *w, Expr *e)
{
    Sample sample = {e};
    for (int p = 0; p < POINTS; p++)
        sample.values[p] = evaluate_directly(e, w->leaves, w->points[p]);
    return sample;
}

static World *world_new(uint64_t seed)
{
    World *w = NEW(World);
    w->state = seed;
    w->graph = graph_open();
    static const int64_t ranges[SYMBOLS][2] = {{1, INT32_MAX}, {-200, 200}, {1, 9}};
    for (int k = 0; k < SYMBOLS; k++) {
        PUSH(w->leaves, ex_symbol("n", ranges[k][0], ranges[k][1], 1));
        graph_input(w->graph, F32, TUPLE(w->leaves.at[k]));
        for (int p = 0; p < POINTS; p++)
            w->points[p][k].i = p % 2 ? ranges[k][between(w, 0, 1)] : between(w, ranges[k][0], 9);
    }
    for (int k = SYMBOLS; k < LEAVES; k++) {
        DType dtype = types[k - SYMBOLS];
        Value *input = graph_input(w->graph, dtype_info(dtype)->arithmetic, NO_AXES);
        PUSH(w->leaves, ex_load(dtype == input->dtype ? input : cast(dtype, input), NO_AXES));
        for (int p = 0; p < POINTS; p++)
            w->points[p][k] = awkward_scalar(&w->state, dtype);
    }
    return w;
}

static Scalar convert(DType from, DType to, Scalar x)
{
    return ex_cast(to, ex_constant(from, x))->constant;
}

static Sample checked(const World *w, Sample s, const char *what)
{
    for (int p = 0; p < POINTS; p++) {
        Scalar actual = evaluate_directly(s.e, w->leaves, w->points[p]);
        if (!s.open[p] && !same_scalar(s.e->dtype, actual, s.values[p]))
            fail("%s became %s, which gives %s, not %s", what, show_expr(s.e),
                 show_expr(ex_constant(s.e->dtype, actual)), show_expr(ex_constant(s.e->dtype, s.values[p])));
    }
    return s;
}

static Sample cast_sample(const World *w, DType dtype, Sample a)
{
    Sample result = a;
    result.e = ex_cast(dtype, a.e);
    for (int p = 0; p < POINTS; p++)
        result.values[p] = convert(a.e->dtype, dtype, a.values[p]);
    return checked(w, result, format("%s(%s)", dtype_name(dtype), show_expr(a.e)));
}

static Sample pick(World *w, DType dtype)
{
    int64_t kind = between(w, 0, 9);
    if (kind < 3)
        return sample_of(w, ex_constant(dtype, awkward_scalar(&w->state, dtype)));
    if (kind < 5 || w->samples.count == 0) {
        int64_t leaf = between(w, 0, kind == 3 ? SYMBOLS - 1 : LEAVES - 1);
        return cast_sample(w, dtype, sample_of(w, w->leaves.at[leaf]));
    }
    return cast_sample(w, dtype, w->samples.at[between(w, 0, w->samples.count - 1)]);
}

static bool is_open(ScalarOp op, DType dtype, const Scalar *x, Scalar result)
{
    if (op == POW) /* only within a few ulp, unless exact */
        return isfinite(result.f) && result.f != 0 && fabs(result.f) != 1;
    if (op == MIN || op == MAX)
        return is_float(dtype) && x[0].f == 0 && x[1].f == 0;
    return (op == FLOORDIV || op == MOD) && x[1].i < 1;
}

static Sample operate(const World *w, ScalarOp op, const Sample *x)
{
    int count = scalar_ops[op].operands;
    Sample result = {count == 1   ? ex_unary(op, x[0].e)
                     : count == 2 ? ex_binary(op, x[0].e, x[1].e)
                                  : ex_ternary(op, x[0].e, x[1].e, x[2].e)};
    DType from = dtype_info(x[count - 1].e->dtype)->arithmetic, to = dtype_info(result.e->dtype)->arithmetic;
    Text what = {0};
    for (int i = 0; i < count; i++)
        text_print(&what, "%s %s", i ? " and" : scalar_ops[op].name, show_expr(x[i].e));
    for (int p = 0; p < POINTS; p++) {
        Scalar operands[3] = {0};
        for (int i = 0; i < count; i++) {
            operands[i] = convert(x[i].e->dtype, dtype_info(x[i].e->dtype)->arithmetic, x[i].values[p]);
            result.open[p] |= x[i].open[p];
        }
        Scalar value = scalar_apply(op, from, to, operands);
        result.values[p] = convert(to, result.e->dtype, value);
        result.open[p] |= is_open(op, from, operands, value);
    }
    return checked(w, result, text_string(&what));
}

static void grow(World *w)
{
    static const DType favourites[] = {F32, I64, I32};
    ScalarOp op = between(w, 0, 20) ? (ScalarOp)between(w, SELECT, SQRT) : POW;
    DType dtype = between(w, 0, 1) ? favourites[between(w, 0, 2)] : types[between(w, 0, LENGTH(types) - 1)];
    if (!(scalar_ops[op].kinds & 1 << dtype_info(dtype)->kind) || op == FLOORDIV || op == MOD)
        return;
    Sample x[3] = {0};
    for (int i = 0; i < scalar_ops[op].operands; i++)
        x[i] = pick(w, i == 0 && (op == SELECT || op == GUARD) ? BOOL : dtype);
    if (op == SELECT && between(w, 0, 1))
        x[0] = operate(w, EQ, x + 1);
    Sample result = operate(w, op, x);
    if (result.e->size < 30 && !is_constant(result.e))
        PUSH(w->samples, result);
}

TEST(random_expressions_keep_their_values_and_round_trip)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        World *w = world_new(seed);
        for (int step = 0; step < 60; step++)
            grow(w);
        Values maps = {0};
        EACH (sample, w->samples)
            PUSH(maps, cast(dtype_info(sample.e->dtype)->arithmetic, scalar(sample.e)));
        if (!round_trips(graph_close(w->graph, maps)))
            break;
    }
}

TEST(only_exact_identities_apply)
{
    Expr *x = ex_acc(F32), *k = ex_acc(I32);
    CU_ASSERT_PTR_EQUAL(ex_add(x, ex_number(F32, -0.0)), x);
    CU_ASSERT_PTR_EQUAL(ex_times(x, 1), x);
    CU_ASSERT_PTR_EQUAL(ex_cast(F32, ex_cast(F64, x)), x);
    CU_ASSERT_PTR_EQUAL(ex_plus(k, 0), k);
    CU_ASSERT(is_number(ex_times(k, 0), 0));
    EXPECT_TEXT(show_expr(ex_plus(x, 0)), "acc + 0.0");
    EXPECT_TEXT(show_expr(ex_times(x, 0)), "acc * 0.0");
    EXPECT_TEXT(show_expr(ex_eq(x, x)), "acc == acc");
    EXPECT_TEXT(show_expr(ex_div(x, ex_number(F32, 4))), "acc * 0.25");
    EXPECT_TEXT(show_expr(ex_div(x, ex_number(F32, 3))), "acc / 3.0");
    EXPECT_TEXT(show_expr(ex_cast(F32, ex_cast(F16, x))), "f32(f16(acc))");
}

TEST(identities_change_nothing_they_combine_with)
{
    static const ScalarOp combines[] = {ADD, MUL, MIN, MAX, AND, OR};
    uint64_t state = 1;
    for (int i = 0; i < 4000; i++) {
        ScalarOp op = combines[i % LENGTH(combines)];
        DType dtype = types[random_between(&state, 0, LENGTH(types) - 1)];
        if (is_storage(dtype) || !(scalar_ops[op].kinds & 1 << dtype_info(dtype)->kind))
            continue;
        Expr *x = ex_constant(dtype, awkward_scalar(&state, dtype));
        Expr *combined = ex_binary(op, ex_identity(op, dtype), x);
        CU_ASSERT(same_scalar(dtype, combined->constant, x->constant) || is_true(ex_eq(combined, x)));
    }
}

TEST(traversals_visit_shared_parts_once)
{
    Index i = index_over(SIZES(4, 5));
    Expr *e = ex_cast(F32, ex_sub(i.at[0], i.at[1]));
    for (int level = 0; level < 200; level++) /* as a tree, this would never end */
        e = ex_mul(ex_unary(SIN, e), e);
    CU_ASSERT_EQUAL(ex_find(e, SIN).count, 200);
    CU_ASSERT_EQUAL(ex_cost(e), 200 * (scalar_ops[SIN].cost + scalar_ops[MUL].cost));
    CU_ASSERT(depends_on(e, i.at[1]) && !depends_on(e, ex_variable(1, ex_index(6))));
    CU_ASSERT(is_number(ex_replace(e, i.at[0], i.at[1]), 0));
    CU_ASSERT(strlen(show_expr(e)) < 200 * 40);
}

static void nest_without_end(void *unused)
{
    (void)unused;
    for (Expr *e = ex_acc(F32);;)
        e = ex_unary(SIN, e);
}

TEST(nesting_fails_before_a_traversal_could_overflow_the_stack)
{
    CU_ASSERT_STRING_EQUAL(attempt(nest_without_end, NULL),
                           "it needs an expression that is nested more than 4096 deep");
}

TEST(substitution_is_simultaneous)
{
    Index i = index_over(SIZES(4, 4));
    Expr *e = ex_add(ex_times(i.at[0], 4), i.at[1]);
    EXPECT_TEXT(show_expr(ex_at(e, TUPLE(i.at[1], i.at[0]))), "i0 + i1 * 4");
    EXPECT_TEXT(show_expr(ex_substitute(e, 2, i.at, (Expr *[]){i.at[1], ex_index(3)})), "i1 * 4 + 3");
}
