/* The evaluator's tiles against element-by-element evaluation, and its contract with its callers. */
#include "tests/unit/ir/helpers.h"

static Tensor fold(Value *value)
{
    CU_ASSERT(can_evaluate(value->node));
    Value *folded = evaluate_node(value->node);
    return (Tensor){folded->dtype, folded->shape, folded->node->attributes.data};
}

/* Sizes on both sides of those at which tiles change. */
static Shape random_shape(uint64_t *state)
{
    static const int64_t sizes[] = {1, 2, 3, 3, 5, 15, 16, 17, 64, 65, 130, 512, 513, 1100};
    Shape shape = {0};
    for (int64_t tries = random_between(state, 0, 6); tries > 0; tries--) {
        Shape longer = shape_append(shape, ex_index(sizes[random_between(state, 0, LENGTH(sizes) - 1)]));
        shape = static_count(longer) < 12000 ? longer : shape;
    }
    return shape;
}

static Expr *random_position(uint64_t *state, Index index, int depth)
{
    Expr *sum = ex_index(random_between(state, -3, 3));
    for (int axis = 0; axis < index.rank; axis++)
        sum =
            ex_add(sum, ex_times(index.at[axis], random_between(state, 0, 1) * random_between(state, -1, 4)));
    for (ScalarOp op = FLOORDIV; op <= MOD && depth > 0; op++)
        sum = ex_add(sum, ex_binary(op, random_position(state, index, depth - 1),
                                    ex_index(random_between(state, 2, 9))));
    return sum;
}

static int64_t position_at(Expr *position, Shape shape, int64_t flat)
{
    Index index = index_over(shape);
    Scalar values[MAX_RANK];
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        values[axis].i = flat % shape.at[axis]->constant.i;
        flat /= shape.at[axis]->constant.i;
    }
    return evaluate_directly(position, (Exprs){index.at, index.rank}, values).i;
}

TEST(tiles_cover_any_shape_in_maps_and_reductions)
{
    enum { ROWS = 700, COLUMNS = 7 };
    uint64_t state = 1;
    graph_open();
    Tensor table = random_tensor(&state, SIZES(ROWS, COLUMNS));
    for (int trial = 0; trial < 120; trial++) {
        Shape shape = random_shape(&state);
        Expr *row = random_position(&state, index_over(shape), 1);
        Expr *column = ex_mod(random_position(&state, index_over(shape), 0), ex_index(COLUMNS));
        Expr *term = ex_guard(ex_within(row, ex_index(ROWS)), ex_load(constant_of(table), TUPLE(row, column)),
                              ex_cast(F32, column));
        int kept = (int)random_between(&state, 0, shape.rank);
        Shape outer = shape_range(shape, 0, kept), inner = shape_range(shape, kept, shape.rank);
        Tensor mapped = fold(map(shape, term)), sums = fold(reduce_terms(ADD, outer, inner, term));
        int64_t wrong = 0, terms = static_count(inner);
        double sum = 0;
        for (int64_t i = 0, count = static_count(shape); i < count; i++) {
            int64_t r = position_at(row, shape, i), c = position_at(column, shape, i);
            double wanted = r >= 0 && r < ROWS ? element(table, r * COLUMNS + c) : (double)c;
            sum = i % terms ? sum + wanted : wanted;
            wrong += element(mapped, i) != wanted;
            wrong += (i + 1) % terms == 0 && fabs(element(sums, i / terms) - sum) > 1e-7 * (1 + fabs(sum));
        }
        CU_ASSERT_EQUAL(wrong, 0);
    }
}

TEST(every_type_is_loaded_and_stored_unaligned)
{
    uint64_t state = 2;
    graph_open();
    for (int dtype = 0; dtype < INDEX; dtype++) {
        if (dtype_info(dtype)->kind == KIND_NONE)
            continue;
        char *bytes = (char *)NEW_ARRAY(uint64_t, 41) + 1;
        for (int i = 0; i < 40; i++)
            scalar_write(dtype, bytes, i, awkward_scalar(&state, dtype));
        Value *x = constant(dtype, SIZES(40), blob_view(bytes, 40 * (size_t)dtype_bytes(dtype)));
        Tensor reversed = fold(slice(x, 0, ex_index(39), ex_index(40), ex_index(-1)));
        for (int i = 0; i < 40; i++)
            CU_ASSERT_EQUAL(scalar_read(dtype, reversed.data->data, 39 - i).i,
                            scalar_read(dtype, bytes, i).i);
    }
}

TEST(an_untaken_guard_may_load_from_nothing)
{
    graph_open();
    Value *empty = constant(F32, SIZES(0), blob_view(NULL, 0)),
          *one = constant_of(TENSOR(F32, SIZES(2), 4, 5));
    Expr *i = index_over(SIZES(2)).at[0], *first = ex_lt(i, ex_index(1));
    Expr *far = ex_load(one, TUPLE(ex_times(i, INT64_C(1) << 40)));
    Expr *never = ex_guard(ex_lt(far, ex_number(F32, 0)), ex_load(empty, TUPLE(i)), far);
    EXPECT_TENSOR(fold(map(SIZES(2), ex_guard(first, never, ex_number(F32, 7)))), "f32[2] 4 7");
}

TEST(float_sums_are_kept_in_double)
{
    graph_open();
    Value *x = constant_of(TENSOR(F32, SIZES(3), 1e8, 1, -1e8));
    EXPECT_TENSOR(fold(reduce(ADD, x, 1, false)), "f32[] 1");
    EXPECT_TENSOR(fold(scan(ADD, x, 0)), "f32[3] 1e+08 1e+08 1");
}

TEST(folding_leaves_the_graph_and_the_cursor_alone)
{
    Graph *graph = graph_open();
    Value *x = constant_of(TENSOR(F32, SIZES(2, 2), 1, 2, 3, 4));
    EXPECT_TENSOR(fold(matmul(x, x)), "f32[2, 2] 7 10 15 22");
    EXPECT_TENSOR(fold(softmax(constant_of(TENSOR(F16, SIZES(2), 3, 3)), 0)), "f16[2] 0.5 0.5");
    CU_ASSERT_PTR_EQUAL(fold(reshape(x, SIZES(4))).data, x->node->attributes.data);
    CU_ASSERT(cursor()->region == graph->body && graph->body->nodes.count == 0 && x->uses == 0);
}

TEST(only_constant_nodes_can_be_evaluated)
{
    Graph *graph = graph_open();
    Expr *n = ex_symbol("n", 0, 9, 1);
    Value *x = constant_of(TENSOR(F32, SIZES(1), 1));
    CU_ASSERT(!can_evaluate(x->node));
    CU_ASSERT(!can_evaluate(add(x, graph_input(graph, F32, SIZES(1)))->node));
    CU_ASSERT(!can_evaluate(broadcast_to(x, TUPLE(n))->node));
    CU_ASSERT(!can_evaluate(reshape(x, TUPLE(n))->node));
    CU_ASSERT(!can_evaluate(scalar(ex_cast(F32, n))->node));
}

TEST(inputs_must_fit)
{
    Graph *graph = parse_graph("symbol n 1..2\nsymbol s\nseed s\n"
                               "input %x \"x\": f32[n, 1]\ninput %y \"y\": f32[n]\n"
                               "%z = map f32[n] %x[i0, 0] + %y[i0] + f32(s)\noutput \"z\" %z");
    Tensor x = TENSOR(F32, SIZES(2, 1), 1, 2), y = TENSOR(F32, SIZES(2), 1, 2);
    EXPECT_TENSOR(evaluate_graph(graph, INPUTS(x, y)).at[0], "f32[2] 2 4");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(x)), "2 inputs, not 1");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(y, y)), "input x has rank 1, not 2");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(x, TENSOR(I32, SIZES(2), 1, 2))), "f32[2], not i32[2]");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(x, TENSOR(F32, SIZES(1), 1))),
                   "f32[1, 1], not f32[2, 1]");
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(x, TENSOR(F32, SIZES(3), 1, 2, 3))), "n is 3, outside");
    y.data = blob_new(4);
    EXPECT_MESSAGE(evaluation_failure(graph, INPUTS(x, y)), "as many bytes");
}
