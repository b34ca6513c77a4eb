/* Each named operation, evaluated through its expansion, against plain loops. */
#include "tests/unit/ir/helpers.h"

static void expect_close(Tensor tensor, int64_t position, double wanted)
{
    CU_ASSERT_DOUBLE_EQUAL(element(tensor, position), wanted, 1e-5);
}

static Tensor run(Graph *graph, Value *result, Tensors inputs)
{
    CU_ASSERT(round_trips(graph_close(graph, VALUES_OF(result))));
    return evaluate_graph(graph, inputs).at[0];
}

TEST(matmul_broadcasts_its_batch)
{
    uint64_t state = 1;
    for (int trial = 0; trial < 20; trial++) {
        int64_t m = random_between(&state, 0, 5), k = random_between(&state, 0, 40),
                n = random_between(&state, 1, 19);
        Tensor a = random_tensor(&state, SIZES(2, 1, m, k)), b = random_tensor(&state, SIZES(3, k, n));
        Graph *graph = graph_open();
        Value *x = graph_input(graph, F32, shape_with(a.shape, 2, ex_symbol("m", 0, 99, 1)));
        Tensor c = run(graph, matmul(x, constant_of(b)), INPUTS(a));
        CU_ASSERT_FATAL(same_shape(c.shape, SIZES(2, 3, m, n)));
        for (int64_t i = 0; i < 6 * m * n; i++) {
            int64_t column = i % n, row = i / n % m, batch = i / n / m;
            double sum = 0;
            for (int64_t j = 0; j < k; j++)
                sum +=
                    element(a, (batch / 3 * m + row) * k + j) * element(b, (batch % 3 * k + j) * n + column);
            expect_close(c, i, sum);
        }
    }
}

static int64_t size_of(Tensor tensor, int axis)
{
    return tensor.shape.at[axis]->constant.i;
}

static double convolve(Tensor x, Tensor w, Convolution how, int64_t image, int64_t row, int64_t column,
                       int64_t m)
{
    int64_t channels = size_of(w, 2), filters = size_of(w, 3), group = m / (filters / how.groups), tap = 0;
    double sum = 0;
    for (int64_t r = 0; r < size_of(w, 0); r++) {
        for (int64_t s = 0; s < size_of(w, 1); s++) {
            int64_t down = row * how.strides[0] + r * how.dilations[0];
            int64_t across = column * how.strides[1] + s * how.dilations[1];
            int64_t pixel = (image * size_of(x, 1) + down) * size_of(x, 2) + across;
            for (int64_t c = 0; c < channels; c++)
                sum += element(x, pixel * size_of(x, 3) + group * channels + c) *
                       element(w, tap++ * filters + m);
        }
    }
    return sum;
}

TEST(conv_has_groups_strides_and_dilations)
{
    uint64_t state = 2;
    for (int trial = 0; trial < 30; trial++) {
        int n[9];
        for (int i = 0; i < LENGTH(n); i++)
            n[i] = (int)random_between(&state, 1, 3);
        Convolution how = {n[0], {n[1], n[2]}, {n[3], n[4]}};
        int64_t filters = n[5] * how.groups;
        Tensor x = random_tensor(&state, SIZES(2, 8, 9, n[6] * how.groups));
        Tensor w = random_tensor(&state, SIZES(n[7], n[8], n[6], filters));
        Graph *graph = graph_open();
        Value *input = graph_input(graph, F32, shape_with(x.shape, 1, ex_symbol("height", 0, 99, 1)));
        Tensor y = run(graph, conv(input, constant_of(w), how), INPUTS(x));
        int64_t rows = (7 - (n[7] - 1) * n[3]) / n[1] + 1, columns = (8 - (n[8] - 1) * n[4]) / n[2] + 1;
        CU_ASSERT_FATAL(same_shape(y.shape, SIZES(2, rows, columns, filters)));
        for (int64_t i = 0; i < static_count(y.shape); i++) {
            int64_t pixel = i / filters;
            expect_close(y, i,
                         convolve(x, w, how, pixel / columns / rows, pixel / columns % rows, pixel % columns,
                                  i % filters));
        }
    }
}

TEST(softmax_survives_large_inputs)
{
    uint64_t state = 3;
    Tensor x = random_tensor(&state, SIZES(5, 7));
    Graph *graph = graph_open();
    Value *input = constant_of(x);
    Tensor y = run(graph, softmax(add(input, scalar_like(input, 100)), 0), (Tensors){0});
    for (int i = 0; i < 35; i++) {
        double sum = 0;
        for (int row = 0; row < 5; row++)
            sum += exp(element(x, row * 7 + i % 7));
        expect_close(y, i, exp(element(x, i)) / sum);
    }
}

TEST(norm_is_centred_or_not)
{
    uint64_t state = 4;
    Tensor x = random_tensor(&state, SIZES(3, 2, 5));
    for (int centred = 0; centred < 2; centred++) {
        Graph *graph = graph_open();
        Tensor y = run(graph, normalize(graph_input(graph, F32, x.shape), 1, centred, 0.25), INPUTS(x));
        for (int i = 0; i < 30; i++) {
            double centre = 0, square = 0;
            for (int k = 0; k < 10 * centred; k++)
                centre += element(x, i / 10 * 10 + k) / 10;
            for (int k = 0; k < 10; k++)
                square += pow(element(x, i / 10 * 10 + k) - centre, 2) / 10;
            expect_close(y, i, (element(x, i) - centre) / sqrt(square + 0.25));
        }
    }
}

TEST(concat_takes_many_parts_and_empty_ones)
{
    uint64_t state = 5;
    Graph *graph = graph_open();
    Tensors tensors = {0};
    Values parts = {0};
    for (int i = 0; i < 70; i++) {
        PUSH(tensors, random_tensor(&state, SIZES(2, i % 4, 3)));
        PUSH(parts, graph_input(graph, F32,
                                shape_with(tensors.at[i].shape, 1,
                                           i % 9 ? ex_index(i % 4) : ex_symbol("n", 0, 3, 1))));
    }
    Tensor joined = run(graph, concat(parts, 1), tensors);
    int64_t next = 0;
    for (int row = 0; row < 2; row++)
        EACH (part, tensors)
            for (int64_t i = 0; i < size_of(part, 1) * 3; i++)
                expect_close(joined, next++, element(part, row * size_of(part, 1) * 3 + i));
    CU_ASSERT_EQUAL(next, static_count(joined.shape));
}

TEST(attention_has_a_score_a_weight_and_an_epilogue)
{
    Graph *graph = parse_graph("input %q \"q\": f32[2, 3, 4]\n"
                               "input %k \"k\": f32[2, 5, 4]\n"
                               "input %v \"v\": f32[2, 5, 6]\n"
                               "%y = attention f32[2, 3, 6] acc + 1.0\n"
                               "    %q\n"
                               "    [2, 4, 5] %k[i0, i2, i1]\n"
                               "    %v\n"
                               "    [2, 3, 5] select(i2 <= i1, acc * 0.5, -inf)\n"
                               "    [2, 3, 5] acc * f32(i2)\n"
                               "output \"y\" %y\n");
    uint64_t state = 6;
    Tensor q = random_tensor(&state, SIZES(2, 3, 4)), k = random_tensor(&state, SIZES(2, 5, 4));
    Tensor v = random_tensor(&state, SIZES(2, 5, 6));
    Tensor y = evaluate_graph(graph, INPUTS(q, k, v)).at[0];
    for (int i = 0; i < 36; i++) {
        int head = i / 18, row = i / 6 % 3;
        double sum = 0, total = 0;
        for (int key = 0; key <= row; key++) {
            double score = 0;
            for (int d = 0; d < 4; d++)
                score += element(q, (head * 3 + row) * 4 + d) * element(k, (head * 5 + key) * 4 + d);
            total += exp(score / 2);
            sum += exp(score / 2) * key * element(v, (head * 5 + key) * 6 + i % 6);
        }
        expect_close(y, i, sum / total + 1);
    }
    CU_ASSERT(round_trips(graph));
}
