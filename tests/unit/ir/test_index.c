/* Index arithmetic. Random indices are built twice at once: by the simplifier, and as numbers at a few
 * points. */
#include <inttypes.h>

#include "ir/index.h"
#include "tests/unit/ir/helpers.h"

enum { POINTS = 24, SYMBOLS = 4, VARIABLES = 5, LEAVES = SYMBOLS + VARIABLES, LARGEST = 1 << 24 };

/* Where a divisor is below 1 the value is open, and so is all that is built on it. */
typedef struct {
    Expr *e;
    int64_t values[POINTS];
    bool open[POINTS];
} Sample;

typedef struct {
    uint64_t state;
    Exprs leaves;
    Shape extents;
    Scalar points[POINTS][LEAVES];
    LIST(Sample) samples;
} World;

static int64_t between(World *w, int64_t low, int64_t high)
{
    return random_between(&w->state, low, high);
}

/* The ends are where proofs go wrong. */
static int64_t often_an_end(World *w, int64_t low, int64_t high)
{
    int64_t pick = between(w, 0, 3);
    return pick == 0 ? low : pick == 1 ? high : between(w, low, high);
}

static void choose_point(World *w, int p)
{
    for (int k = 0; k < LEAVES; k++) {
        Expr *leaf = w->leaves.at[k];
        int64_t low = leaf->low < -12 ? -12 : leaf->low, high = leaf->high > 12 ? 12 : leaf->high;
        if (leaf->op == VARIABLE)
            high = evaluate_directly(leaf->extent, w->leaves, w->points[p]).i - 1;
        w->points[p][k].i = often_an_end(w, low, high);
    }
}

/* `n` may be 0, so nothing runs over it alone. */
static World *world_new(uint64_t seed)
{
    World *w = NEW(World);
    w->state = seed;
    Expr *n = ex_symbol("n", 0, INT32_MAX, 1), *m = ex_symbol("m", 1, 9, 1);
    Expr *symbols[SYMBOLS] = {n, m, ex_symbol("s", -5, 7, 1), ex_symbol("any", INT64_MIN, INT64_MAX, 1)};
    w->extents = TUPLE(ex_index(between(w, 2, 6)), ex_index(12), m, ex_plus(n, 1), ex_times(m, 4));
    for (int k = 0; k < LEAVES; k++)
        PUSH(w->leaves, k < SYMBOLS ? symbols[k] : index_over(w->extents).at[k - SYMBOLS]);
    for (int p = 0; p < POINTS; p++)
        choose_point(w, p);
    return w;
}

static Sample sample_of(const World *w, Expr *e)
{
    Sample sample = {e};
    for (int p = 0; p < POINTS; p++)
        sample.values[p] = evaluate_directly(e, w->leaves, w->points[p]).i;
    return sample;
}

static const char *show_point(const World *w, int p)
{
    Text text = {0};
    for (int k = 0; k < LEAVES; k++)
        text_print(&text, " %s=%" PRId64, show_expr(w->leaves.at[k]), w->points[p][k].i);
    return text_string(&text);
}

/* Returns NULL, or where the expression, its bounds or what is proved of it is wrong. */
static const char *flaw(const World *w, const Sample *s)
{
    bool index = s->e->dtype == INDEX, nonnegative = index && provably_nonnegative(s->e);
    for (int p = 0; p < POINTS; p++) {
        int64_t wanted = s->values[p];
        if (!s->open[p] &&
            (evaluate_directly(s->e, w->leaves, w->points[p]).i != wanted ||
             (index && (wanted < s->e->low || wanted > s->e->high)) || (nonnegative && wanted < 0)))
            return format("%s in %" PRId64 "..%" PRId64 "%s, which should be %" PRId64 " at%s",
                          show_expr(s->e), s->e->low, s->e->high, nonnegative ? " and not negative" : "",
                          wanted, show_point(w, p));
    }
    return NULL;
}

static Sample operate(const World *w, ScalarOp op, Sample a, Sample b)
{
    Sample result = {ex_binary(op, a.e, b.e)};
    for (int p = 0; p < POINTS; p++) {
        int64_t x = a.values[p], y = b.values[p];
        result.values[p] = scalar_apply(op, INDEX, INDEX, (Scalar[]){{.i = x}, {.i = y}}).i;
        result.open[p] = a.open[p] || b.open[p] || ((op == FLOORDIV || op == MOD) && y < 1) ||
                         result.values[p] > LARGEST || result.values[p] < -LARGEST;
    }
    const char *problem = flaw(w, &result);
    if (problem)
        fail("%s(%s, %s) gives %s", scalar_ops[op].name, show_expr(a.e), show_expr(b.e), problem);
    return result;
}

static Sample choose(const World *w, Sample condition, Sample then, Sample otherwise)
{
    Sample result = {ex_select(condition.e, then.e, otherwise.e)};
    for (int p = 0; p < POINTS; p++) {
        result.values[p] = condition.values[p] ? then.values[p] : otherwise.values[p];
        result.open[p] = condition.open[p] || then.open[p] || otherwise.open[p];
    }
    if (flaw(w, &result))
        fail("a select gives %s", flaw(w, &result));
    return result;
}

static Sample pick(World *w)
{
    static const int64_t constants[] = {-3, -1, 0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 12, 16};
    int64_t kind = between(w, 0, 9);
    if (kind < 3)
        return sample_of(w, ex_index(constants[between(w, 0, LENGTH(constants) - 1)]));
    if (kind < 5 || w->samples.count == 0)
        return sample_of(w, w->leaves.at[between(w, 0, LEAVES - 1)]);
    if (kind == 5)
        return sample_of(w, w->extents.at[between(w, 0, VARIABLES - 1)]);
    return w->samples.at[between(w, kind < 8 ? 0 : w->samples.count * 3 / 4, w->samples.count - 1)];
}

static void grow(World *w)
{
    static const ScalarOp choices[] = {ADD,      ADD, ADD, SUB, MUL, MUL,   FLOORDIV,
                                       FLOORDIV, MOD, MOD, MIN, MAX, SELECT};
    ScalarOp op = choices[between(w, 0, LENGTH(choices) - 1)];
    Sample a = pick(w), b = pick(w), c = pick(w);
    Sample condition = operate(w, (ScalarOp)between(w, EQ, LE), between(w, 0, 1) ? a : c, b);
    Sample result = op == SELECT ? choose(w, condition, a, between(w, 0, 1) ? b : c) : operate(w, op, a, b);
    operate(w, (ScalarOp)between(w, EQ, LE), result, between(w, 0, 1) ? a : b);
    Sample recombined = result;
    recombined.e = index_recombine(result.e);
    if (flaw(w, &recombined))
        fail("%s is recombined into %s", show_expr(result.e), flaw(w, &recombined));
    if (result.e->size < 60 && !is_constant(result.e))
        PUSH(w->samples, result);
}

TEST(random_indices_keep_their_values_and_bounds)
{
    for (uint64_t seed = 0; seed < 600; seed++) {
        World *w = world_new(seed);
        for (int step = 0; step < 40; step++)
            grow(w);
        CU_ASSERT(w->samples.count > 0);
    }
}

TEST(random_indices_round_trip_as_text)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        World *w = world_new(seed);
        for (int step = 0; step < 40; step++)
            grow(w);
        Graph *graph = graph_open();
        graph_input(graph, F32, TUPLE(w->leaves.at[0], w->leaves.at[1], w->leaves.at[2], w->leaves.at[3]));
        Values maps = {0};
        EACH (sample, w->samples)
            PUSH(maps, map(w->extents, ex_cast(I64, sample.e)));
        if (!round_trips(graph_close(graph, maps)))
            break;
    }
}

/* Deals the factors out to a random number of axes. */
static Shape regroup(World *w, Shape factors)
{
    Shape shape = {(int)between(w, 1, 4)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = ex_index(1);
    bool in_order = between(w, 0, 1);
    for (int k = 0, axis = 0; k < factors.rank; k++) {
        axis = (int)between(w, in_order ? axis : 0, shape.rank - 1);
        shape.at[axis] = ex_mul(shape.at[axis], factors.at[k]);
    }
    return shape;
}

static void check_reshape(World *w, Shape to, Shape from, const Scalar *symbols)
{
    Exprs leaves = {0};
    Scalar values[SYMBOLS + MAX_RANK];
    int64_t position = 0;
    for (int k = 0; k < SYMBOLS; k++) {
        values[k] = symbols[k];
        PUSH(leaves, w->leaves.at[k]);
    }
    for (int axis = 0; axis < to.rank; axis++) {
        int64_t extent = evaluate_directly(to.at[axis], leaves, values).i;
        values[leaves.count].i = often_an_end(w, 0, extent - 1);
        position = position * extent + values[leaves.count].i;
        PUSH(leaves, index_over(to).at[axis]);
    }
    Index index = reshape_index(index_over(to), to, from),
          split = unflatten(flatten(index_over(to), to), from);
    CU_ASSERT_EQUAL(evaluate_directly(flatten(index, from), leaves, values).i, position);
    for (int axis = from.rank - 1; axis >= 0; axis--) {
        int64_t extent = evaluate_directly(from.at[axis], leaves, values).i;
        if (evaluate_directly(index.at[axis], leaves, values).i != position % extent ||
            evaluate_directly(split.at[axis], leaves, values).i != position % extent)
            fail("%s as %s is not at %s or %s", show_shape(from), show_shape(to), show_shape(index),
                 show_shape(split));
        position /= extent;
    }
}

TEST(reshapes_keep_the_flat_position)
{
    for (uint64_t seed = 0; seed < 400; seed++) {
        World *w = world_new(seed);
        Shape factors = {0};
        for (int64_t k = between(w, 1, 5); k > 0; k--)
            factors = shape_append(factors, w->extents.at[between(w, 0, VARIABLES - 1)]);
        Shape to = regroup(w, factors), from = regroup(w, factors);
        for (int p = 0; p < 6; p++)
            check_reshape(w, to, from, w->points[p]);
    }
}

TEST(what_layouts_need_is_simplified)
{
    Expr *n = ex_symbol("n", 0, INT32_MAX, 1), *four = ex_index(4);
    Index i = index_over(TUPLE(n, four, ex_times(n, 4)));
    Expr *flat = ex_add(ex_times(i.at[0], 4), i.at[1]);
    CU_ASSERT_PTR_EQUAL(ex_floordiv(flat, four), i.at[0]);
    CU_ASSERT_PTR_EQUAL(ex_mod(flat, four), i.at[1]);
    CU_ASSERT_PTR_EQUAL(flatten(unflatten(i.at[2], TUPLE(n, four)), TUPLE(n, four)), i.at[2]);
    CU_ASSERT_PTR_EQUAL(ex_mul(ex_plus(n, 1), ex_plus(n, -1)), ex_plus(ex_mul(n, n), -1));
    CU_ASSERT(is_true(ex_within(flat, ex_times(n, 4))));
    CU_ASSERT(is_true(ex_lt(ex_floordiv(i.at[2], four), n)));
    CU_ASSERT(is_false(ex_eq(n, ex_plus(n, 1))));
    CU_ASSERT(!is_constant(ex_lt(ex_index(0), n)));
    EXPECT_TEXT(show_expr(ex_floordiv(ex_floordiv(n, four), ex_index(2))), "n // 8");
    CU_ASSERT_PTR_EQUAL(index_stride(flat, i.at[0]), four);
    CU_ASSERT_PTR_NULL(index_stride(ex_mod(i.at[2], four), i.at[2]));
    CU_ASSERT_EQUAL(likely_value(ex_plus(ex_add(ex_times(n, 3), flat), 2)), 5);
}
