/* The builders: what they compute, which checks they leave for run time, and what they refuse at once. */
#include "ir/known.h"
#include "tests/unit/ir/helpers.h"

static Value *two_by_three(void)
{
    return constant_of(TENSOR(F32, SIZES(2, 3), 1, 2, 3, 4, 5, 6));
}

/* Closes a graph that has no inputs around one value, runs it, and opens the next. */
static Tensor run(Graph **graph, Value *result)
{
    CU_ASSERT(round_trips(graph_close(*graph, VALUES_OF(result))));
    Tensor tensor = evaluate_graph(*graph, (Tensors){0}).at[0];
    *graph = graph_open();
    return tensor;
}

TEST(elementwise_operations_broadcast)
{
    Graph *g = graph_open();
    EXPECT_TENSOR(run(&g, sub(two_by_three(), constant_of(TENSOR(F32, SIZES(2, 1), 1, 4)))),
                  "f32[2, 3] 0 1 2 0 1 2");
    Value *x = two_by_three();
    EXPECT_TENSOR(run(&g, clamp(x, scalar_like(x, 2), scalar_like(x, 5))), "f32[2, 3] 2 2 3 4 5 5");
    x = two_by_three();
    EXPECT_TENSOR(run(&g, where(constant_of(TENSOR(BOOL, SIZES(3), 1, 0, 1)), x, unary(NEG, x))),
                  "f32[2, 3] 1 -2 3 4 -5 6");
    EXPECT_TENSOR(run(&g, broadcast_to(constant_of(TENSOR(I8, SIZES(2), 1, 2)), SIZES(2, 2))),
                  "i8[2, 2] 1 2 1 2");
}

TEST(rearrangements_move_elements)
{
    Graph *g = graph_open();
    EXPECT_TENSOR(run(&g, transpose(two_by_three(), (int[]){1, 0})), "f32[3, 2] 1 4 2 5 3 6");
    EXPECT_TENSOR(run(&g, move_axis(reshape(two_by_three(), SIZES(2, 1, 3)), 2, 0)),
                  "f32[3, 2, 1] 1 4 2 5 3 6");
    EXPECT_TENSOR(run(&g, slice(two_by_three(), 1, ex_index(2), ex_index(2), ex_index(-2))),
                  "f32[2, 2] 3 1 6 4");
    EXPECT_TENSOR(run(&g, pad(two_by_three(), SIZES(1, -1), SIZES(-1, 1), ex_number(F32, 9))),
                  "f32[2, 3] 9 9 9 2 3 9");
}

TEST(reductions_combine_their_axes)
{
    Graph *g = graph_open();
    EXPECT_TENSOR(run(&g, reduce(ADD, two_by_three(), 1 << 0, true)), "f32[1, 3] 5 7 9");
    EXPECT_TENSOR(run(&g, reduce(MUL, two_by_three(), 3, false)), "f32[] 720");
    EXPECT_TENSOR(run(&g, reduce(MIN, cast(U8, two_by_three()), 1 << 1, false)), "u8[2] 1 4");
    EXPECT_TENSOR(run(&g, reduce(MAX, constant_of(TENSOR(F32, SIZES(2, 0), 0)), 1 << 1, false)),
                  "f32[2] -inf -inf");
    EXPECT_TENSOR(run(&g, reduce(AND, constant_of(TENSOR(BOOL, SIZES(2, 2), 1, 1, 0, 1)), 2, false)),
                  "bool[2] 1 0");
    EXPECT_TENSOR(run(&g, mean(two_by_three(), 1 << 1, false)), "f32[2] 2 5");
    EXPECT_TENSOR(run(&g, scan(ADD, two_by_three(), 0)), "f32[2, 3] 1 2 3 5 7 9");
    /* In f16 itself, 2048 + 1 is 2048. */
    EXPECT_TENSOR(run(&g, reduce(ADD, constant_of(TENSOR(F16, SIZES(3), 2048, 1, 1)), 1, false)),
                  "f16[] 2050");
}

TEST(sorting_is_stable_with_nan_largest)
{
    Graph *g = graph_open();
    Tensor keys = TENSOR(F32, SIZES(7), 0, -NAN, -1, -0.0, INFINITY, -2, NAN);
    EXPECT_TENSOR(run(&g, sort_order(constant_of(keys), 0, false)), "i64[7] 5 2 0 3 4 1 6");
    EXPECT_TENSOR(run(&g, sort_order(constant_of(keys), 0, true)), "i64[7] 1 6 4 0 3 2 5");
    EXPECT_TENSOR(run(&g, sort_order(constant_of(TENSOR(I8, SIZES(2, 2), 1, -5, -1, 3)), 0, false)),
                  "i64[2, 2] 1 0 0 1");
    EXPECT_TENSOR(run(&g, sort_order(constant_of(TENSOR(U64, SIZES(2), 1e19, 1)), 0, false)), "i64[2] 1 0");
}

static Value *scatter_four(ScalarOp combine)
{
    Value *positions = constant_of(TENSOR(I32, SIZES(4), 4, -1, 0, 4));
    return scatter(combine, two_by_three(), constant_of(TENSOR(F32, SIZES(4), 10, 20, 30, 40)),
                   ex_cast(INDEX, field_of(positions).element));
}

TEST(scatter_goes_in_order)
{
    Graph *g = graph_open();
    EXPECT_TENSOR(run(&g, scatter_four(CONSTANT)), "f32[2, 3] 30 2 3 4 40 6");
    EXPECT_TENSOR(run(&g, scatter_four(ADD)), "f32[2, 3] 31 2 3 4 55 6");
}

TEST(unknown_sizes_broadcast_or_fail_at_run_time)
{
    Graph *graph = graph_open();
    Value *a = graph_input(graph, F32, TUPLE(ex_symbol("a", 0, 9, 1)));
    Value *b = graph_input(graph, F32, TUPLE(ex_symbol("b", 0, 9, 1)));
    CU_ASSERT(round_trips(graph_close(graph, VALUES_OF(add(a, b)))));
    Tensor none = TENSOR(F32, SIZES(0), 0), one = TENSOR(F32, SIZES(1), 10),
           two = TENSOR(F32, SIZES(2), 1, 2);
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(two, two)).at[0], "f32[2] 2 4");
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(one, two)).at[0], "f32[2] 11 12");
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(two, one)).at[0], "f32[2] 11 12");
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(one, none)).at[0], "f32[0]");
    EXPECT_TEXT(evaluation_failure(graph, INPUTS(two, none)), "sizes 2 and 0 cannot be broadcast together");
}

TEST(only_what_is_needed_is_placed_and_operands_go_first)
{
    Graph *graph = graph_open();
    Value *x = graph_input(graph, F32, SIZES(2));
    Value *second = unary(EXP, x), *first = unary(NEG, x), *wasted = unary(ABS, x);
    Nodes nodes = graph_close(graph, VALUES_OF(sub(first, second)))->body->nodes;
    CU_ASSERT(nodes.count == 3 && nodes.at[0] == first->node && nodes.at[1] == second->node);
    CU_ASSERT(!wasted->node->placed && x->uses == 2);
}

TEST(shape_arithmetic_is_known_without_running)
{
    Graph *graph = graph_open();
    Expr *n = ex_symbol("n", 0, 100, 1);
    Value *data = graph_input(graph, I64, SIZES(1));
    Value *sizes = vector_of(I64, (Exprs){(Expr *[]){n, ex_index(6)}, 2});
    Value *joined = concat(VALUES_OF(reduce(MUL, sizes, 1, true), add(sizes, sizes)), 0);
    const Exprs *known = known_elements(joined);
    CU_ASSERT_FATAL(known && known->count == 3);
    EXPECT_TEXT(show_shape(TUPLE(known->at[0], known->at[1], known->at[2])),
                "[i64(n * 6), i64(n * 2), i64(12)]");
    Value *partly = concat(VALUES_OF(data, sizes), 0);
    CU_ASSERT_PTR_NULL(known_elements(partly));
    CU_ASSERT_PTR_EQUAL(bind_index(ex_load(partly, SIZES(1)), 0, 100), n);
    CU_ASSERT_EQUAL(graph->body->nodes.count, 0);
    CU_ASSERT(bind_index(ex_load(partly, SIZES(0)), 0, 100)->op == SYMBOL && graph->body->nodes.count > 0);
}

TEST(merged_origins_list_each_source_once)
{
    const Origin *a = origin_new("a", "Conv"), *b = origin_new("b", "Relu");
    Origins sources =
        origin_sources(origin_merge(origin_merge(a, b), origin_merge(origin_merge(NULL, b), a)));
    CU_ASSERT(sources.count == 2 && sources.at[0] == a && sources.at[1] == b);
}

static const char *const refusals[] = {
    "sizes 3 and 2 cannot be broadcast together",
    "the operands of add have different types, f32 and i32",
    "sqrt is not defined for type i32",
    "a condition must be of type bool, not f32",
    "before and after the reshape differ: 6 and 5",
    "the inner sizes of the product differ: 3 and 2",
    "the sizes of the parts differ: 3 and 2",
    "f32[2, 3] and i32[2, 3] cannot be joined",
    "on axis 1, the padded size -1 is negative",
    "the window spans 3 elements, but the padded input has only 2",
    "shape [2, 3] cannot be broadcast to [3]",
    "more than 16 axes",
    "more elements than can be addressed",
    "batch and batch + 1",
};

static void build_refused(void *number)
{
    graph_open();
    Value *x = two_by_three(), *k = cast(I32, x), *other = reshape(x, SIZES(3, 2));
    Expr *batch = ex_symbol("batch", 0, 9, 1);
    switch (*(int *)number) {
    case 0: add(x, constant_of(TENSOR(F32, SIZES(2), 1, 2))); break;
    case 1: add(x, k); break;
    case 2: unary(SQRT, k); break;
    case 3: where(x, x, x); break;
    case 4: reshape(x, SIZES(5)); break;
    case 5: matmul(x, x); break;
    case 6: concat(VALUES_OF(x, other), 0); break;
    case 7: concat(VALUES_OF(x, k), 0); break;
    case 8: pad(x, SIZES(0, -2), SIZES(0, -2), ex_number(F32, 0)); break;
    case 9: conv(reshape(x, SIZES(1, 2, 3)), reshape(x, SIZES(2, 3, 1)), (Convolution){1, {1}, {2}}); break;
    case 10: broadcast_to(x, SIZES(3)); break;
    case 11: shape_join(SIZES(1, 1, 1, 1, 1, 1, 1, 1, 1), SIZES(1, 1, 1, 1, 1, 1, 1, 1)); break;
    case 12: reshape(x, SIZES(INT64_C(1) << 32, INT64_C(1) << 32, 6)); break;
    default: require_equal(batch, ex_plus(batch, 1), "the sizes");
    }
}

TEST(what_cannot_be_right_is_refused_in_plain_words)
{
    for (int i = 0; i < LENGTH(refusals); i++)
        EXPECT_MESSAGE(attempt(build_refused, &i), refusals[i]);
}
