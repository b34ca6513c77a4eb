/* Products whose weights are mostly zeros. */
#include "ir/evaluate.h"
#include "ir/quantized.h"
#include "tests/unit/codegen/trial.h"

enum { ONE_IN = 40 };

/* Whole numbers, of which few are not zero. But the first column is full, and the second is empty. */
static Value *sparse(DType dtype, Shape shape)
{
    int64_t count = static_count(shape), columns = shape_last(shape)->low;
    Blob *data = blob_new((size_t)count * sizeof(float));
    for (int64_t i = 0; i < count; i++)
        if (i % columns == 0 || (i % columns > 1 && pick(1, ONE_IN) == 1))
            ((float *)data->data)[i] = (float)(pick(1, 9) * (pick(0, 1) ? 1 : -1));
    Value *numbers = constant(F32, shape, data);
    return dtype == F32 ? numbers : evaluate_node(cast(dtype, numbers)->node);
}

/* Every product must have taken the sparse kernel, where there is one. */
static void run_sparse_trials(void (*add_cases)(void), int settings)
{
    CU_ASSERT_EQUAL(run_trials(add_cases, settings), 0);
    if (!on_cuda()) {
        CU_ASSERT(launches_of("sparse") > 0);
        CU_ASSERT_EQUAL(launches_of("matmul") + launches_of("matmul_rows") + launches_of("conv"), 0);
    }
}

static void matmuls(void)
{
    for (int i = 0; i < 4; i++) {
        int64_t rows = pick(17, 90), depth = pick(33, 150), columns = pick(70, 140);
        Value *x = input(F32, TUPLE(extent(rows), ex_index(depth)));
        Value *y = add(matmul(x, sparse(F32, SIZES(depth, columns))), weights(F32, SIZES(columns)));
        expect("biased", i % 2 ? y : maximum(y, scalar_like(y, 0)), SUMMED);
    }
    Value *x = input(F32, TUPLE(extent(3), extent(11), ex_index(80))), *w = sparse(F32, SIZES(80, 80));
    expect("residual", add(matmul(unary(GELU, matmul(x, w)), w), x), SUMMED);
    static const int swap_axes[] = {1, 0};
    Value *upright = transpose(input(F32, TUPLE(ex_index(80), extent(21))), swap_axes);
    expect("transposed", transpose(matmul(upright, w), swap_axes), SUMMED);
    expect("wide", matmul(input(F32, TUPLE(extent(20), ex_index(17))), sparse(F32, SIZES(17, 601))), SUMMED);
}

TEST(sparse_matmuls)
{
    run_sparse_trials(matmuls, NATIVE | DYNAMIC_NATIVE | DYNAMIC_BASELINE | FOREIGN_TILES);
}

static void convolutions(void)
{
    for (int space = 1; space <= 3; space++) {
        Convolution how = {1};
        Shape shape = TUPLE(extent(2)), window = NO_AXES, padding = SIZES(0);
        for (int axis = 0; axis < space; axis++) {
            how.strides[axis] = (int)pick(1, 2);
            how.dilations[axis] = (int)pick(1, 2);
            shape = shape_append(shape, extent_from(3, 24 / space + axis));
            window = shape_append(window, ex_index(pick(2, 3)));
            padding = shape_append(padding, ex_index(1));
        }
        Expr *channels = ex_index(pick(16, 37));
        padding = shape_append(padding, ex_index(0));
        Value *x = pad(input(F32, shape_append(shape, channels)), padding, padding, ex_number(F32, 0));
        expect("conv", conv(x, sparse(F32, shape_join(window, TUPLE(channels, ex_index(pick(70, 99))))), how),
               SUMMED);
    }
}

TEST(sparse_convolutions)
{
    run_sparse_trials(convolutions, NATIVE | DYNAMIC_NATIVE | DYNAMIC_BASELINE);
}

static void narrow_weights(void)
{
    Shape shape = SIZES(67, 99);
    Value *x = input(F32, TUPLE(extent(40), shape.at[0]));
    expect("f16", matmul(x, cast(F32, sparse(F16, shape))), SUMMED);
    Expr *scale = ex_load(weights(F32, TUPLE(shape.at[1])), TUPLE(index_over(shape).at[1]));
    Quantized bytes = {element_of(sparse(I8, shape)), ex_integer(I32, 0), scale};
    expect("bytes", matmul(x, map(shape, ex_dequantize(bytes))), SUMMED);
}

TEST(sparse_narrow_weights)
{
    run_sparse_trials(narrow_weights, NATIVE | DYNAMIC_BASELINE);
}

static void infinite_inputs(void)
{
    enum { ROWS = 70, DEPTH = 35 };
    static const float odd[] = {INFINITY, -INFINITY, NAN};
    Blob *data = blob_new(sizeof(float) * ROWS * DEPTH);
    float *numbers = data->data;
    for (int i = 0; i < ROWS * DEPTH; i++)
        numbers[i] = i == 0 || pick(1, DEPTH) == 1 ? odd[i % LENGTH(odd)] : (float)pick(-9, 9);
    Value *w = sparse(F32, SIZES(DEPTH, 90));
    expect("many rows", matmul(fixed_input(F32, SIZES(ROWS, DEPTH), data), w), SUMMED);
    expect("one row", matmul(fixed_input(F32, SIZES(1, DEPTH), blob_view(numbers, sizeof(float) * DEPTH)), w),
           SUMMED);
}

TEST(a_skipped_weight_still_makes_an_infinity_nan)
{
    run_sparse_trials(infinite_inputs, NATIVE | BASELINE);
}

static void dense_weights(void)
{
    expect("dense", matmul(input(F32, SIZES(40, 64)), weights(F32, SIZES(64, 64))), SUMMED);
}

TEST(dense_weights_keep_their_kernel)
{
    CU_ASSERT_EQUAL(run_trials(dense_weights, NATIVE), 0);
    CU_ASSERT_EQUAL(launches_of("sparse"), 0);
}
