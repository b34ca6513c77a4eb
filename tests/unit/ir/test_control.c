/* Branches, loops, and sizes that depend on data: built, verified, printed and run. */
#include "ir/control.h"
#include "tests/unit/ir/helpers.h"

static Expr *only(Value *scalar_value)
{
    return ex_load(scalar_value, NO_AXES);
}

TEST(branches_may_differ_in_size)
{
    Graph *graph = graph_open();
    Value *condition = graph_input(graph, BOOL, NO_AXES), *x = graph_input(graph, F32, SIZES(2));
    Value *negated = unary(NEG, x); /* floats until a branch needs it, but belongs outside */
    Region *then = region_open();
    region_close(VALUES_OF(concat(VALUES_OF(x, negated), 0), x));
    Region *otherwise = region_open();
    region_close(VALUES_OF(x, negated));
    Values results = build_if(only(condition), then, otherwise);
    CU_ASSERT(results.at[0]->shape.at[0]->op == SYMBOL && same_shape(results.at[1]->shape, x->shape));
    CU_ASSERT(round_trips(graph_close(graph, VALUES_OF(unary(ABS, results.at[0]), results.at[1]))));

    Tensor input = TENSOR(F32, SIZES(2), 1, 2);
    Tensors yes = evaluate_graph(graph, INPUTS(TENSOR(BOOL, NO_AXES, 1), input));
    Tensors no = evaluate_graph(graph, INPUTS(TENSOR(BOOL, NO_AXES, 0), input));
    EXPECT_TENSOR(yes.at[0], "f32[4] 1 2 1 2");
    EXPECT_TENSOR(yes.at[1], "f32[2] 1 2");
    EXPECT_TENSOR(no.at[0], "f32[2] 1 2");
    EXPECT_TENSOR(no.at[1], "f32[2] -1 -2");
}

/* Doubles the length of a vector while it is below 8, and stacks its sums plus the iteration. */
static Graph *doubling_loop(void)
{
    Graph *graph = graph_open();
    Value *limit = graph_input(graph, I64, NO_AXES), *go = graph_input(graph, BOOL, NO_AXES);
    Value *start = graph_input(graph, F32, SIZES(2));
    Expr *length = ex_symbol("length", 0, 99, 1);
    Loop loop = {ex_cast(INDEX, only(limit)), ex_symbol("step", 0, INT32_MAX, 1), true, VALUES_OF(go, start)};
    PUSH(loop.varying, length);
    loop.body = region_open();
    region_param(BOOL, NO_AXES);
    Value *x = region_param(F32, TUPLE(length));
    Value *sum = scalar(ex_add(only(reduce(ADD, x, 1, false)), ex_cast(F32, loop.iteration)));
    region_close(VALUES_OF(scalar(ex_lt(length, ex_index(4))), concat(VALUES_OF(x, x), 0), sum));
    Values results = build_loop(loop);
    return graph_close(graph, VALUES_OF(results.at[1], results.at[2]));
}

TEST(a_loop_ends_at_its_limit_or_condition)
{
    static const struct {
        double limit, go;
        const char *carried, *stacked;
    } cases[] = {
        {9, 1, "f32[8] 1 2 1 2 1 2 1 2", "f32[2] 3 7"},
        {1, 1, "f32[4] 1 2 1 2", "f32[1] 3"},
        {9, 0, "f32[2] 1 2", "f32[0]"},
        {-1, 1, "f32[2] 1 2", "f32[0]"},
    };
    Graph *graph = doubling_loop();
    CU_ASSERT(round_trips(graph));
    for (int i = 0; i < LENGTH(cases); i++) {
        Tensors results =
            evaluate_graph(graph, INPUTS(TENSOR(I64, NO_AXES, cases[i].limit),
                                         TENSOR(BOOL, NO_AXES, cases[i].go), TENSOR(F32, SIZES(2), 1, 2)));
        EXPECT_TENSOR(results.at[0], cases[i].carried);
        EXPECT_TENSOR(results.at[1], cases[i].stacked);
    }
}

TEST(stacked_values_must_keep_a_size_found_inside)
{
    Graph *graph = graph_open();
    Expr *count = ex_symbol("count", 0, 9, 1);
    Value *sizes = graph_input(graph, I64, TUPLE(count));
    Loop loop = {count, ex_symbol("step", 0, 9, 1), .body = region_open()};
    Expr *size = bind_index(ex_load(sizes, TUPLE(loop.iteration)), 0, 5);
    region_close(VALUES_OF(map(TUPLE(size), ex_cast(I32, loop.iteration))));
    CU_ASSERT(round_trips(graph_close(graph, build_loop(loop))));
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(TENSOR(I64, SIZES(2), 3, 3))).at[0], "i32[2, 3] 0 0 0 1 1 1");
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(TENSOR(I64, SIZES(0), 0))).at[0], "i32[0, 0]");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(TENSOR(I64, SIZES(2), 3, 2))), "from [3] to [2]");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(TENSOR(I64, SIZES(1), 6))),
                   "is 6, outside its range 0..5");
}

TEST(large_carried_values_swap_through_nested_loops)
{
    Graph *graph = parse_graph("symbol outer\nsymbol inner\n"
                               "%one = const i32[1000] {1, ...}\n"
                               "%a, %b, outer = loop i32[1000], i32[1000] 3 with %one, %one {\n"
                               "    param %p: i32[1000]\n"
                               "    param %q: i32[1000]\n"
                               "    %r, inner = loop i32[1000] outer with %q {\n"
                               "        param %s: i32[1000]\n"
                               "        %t = map i32[1000] %s[i0] + %p[i0] + %one[i0]\n"
                               "        yield %t\n"
                               "    }\n"
                               "    yield %r, %p\n"
                               "}\n"
                               "output \"a\" %a\noutput \"b\" %b\n");
    Tensors results = evaluate_graph(graph, (Tensors){0});
    CU_ASSERT(element(results.at[0], 999) == 9 && element(results.at[1], 999) == 3);
}

TEST(a_check_reports_its_first_failure)
{
    Graph *graph = graph_open();
    Value *x = graph_input(graph, I32, SIZES(4));
    Expr *position = ex_cast(INDEX, field_of(x).element);
    require_all(x->shape, ex_within(position, ex_index(3)), "{} at {} is not in {{0, 1, 2} {}", position,
                index_over(x->shape).at[0]);
    CU_ASSERT(round_trips(graph_close(graph, VALUES_OF(x))));
    CU_ASSERT_PTR_NULL(evaluation_failure(graph, INPUTS(TENSOR(I32, SIZES(4), 0, 1, 2, 0))));
    EXPECT_TEXT(evaluation_failure(graph, INPUTS(TENSOR(I32, SIZES(4), 0, -7, 2, 3))),
                "-7 at 1 is not in {0, 1, 2} {}");
}

static void build_unlike_branches(void *unused)
{
    (void)unused;
    Value *x = graph_input(graph_open(), BOOL, NO_AXES);
    Region *then = region_open();
    region_close(VALUES_OF(x));
    Region *otherwise = region_open();
    region_close(VALUES_OF(cast(F32, x)));
    build_if(only(x), then, otherwise);
}

static void build_undeclared_growth(void *unused)
{
    (void)unused;
    Value *start = graph_input(graph_open(), F32, SIZES(2));
    Loop loop = {ex_index(3), ex_symbol("step", 0, 3, 1), false, VALUES_OF(start), region_open()};
    Value *x = region_param(F32, start->shape);
    region_close(VALUES_OF(concat(VALUES_OF(x, x), 0)));
    build_loop(loop);
}

TEST(regions_must_agree)
{
    EXPECT_MESSAGE(attempt(build_unlike_branches, NULL), "differ in type or rank: bool[] and f32[]");
    EXPECT_MESSAGE(attempt(build_undeclared_growth, NULL), "changes its shape from [2] to [4]");
}
