/* Integer products, narrow weights and quantizations with CUDA. tests/test_cuda_trials.py runs these. */
#include <stdlib.h>

#include "tests/unit/codegen/quantized.h"

static int settings(int quick)
{
    return getenv("NNC_TEST_FULL") ? NATIVE | BASELINE | DYNAMIC_NATIVE : quick;
}

/* Integer products. */

static void integer_matmuls(void)
{
    Value *sums = integer_matmul(bytes(U8, TUPLE(extent(37), ex_index(912))), FIXED_ZERO,
                                 codes(I8, SIZES(912, 72)), NO_ZERO);
    expect("split", requantized(sums, U8, 0x1p-11, 100), EXACT);
    expect("ragged",
           integer_matmul(bytes(I8, SIZES(35, 21)), LATE_ZEROS, codes(U8, SIZES(21, 13)), FIXED_ZEROS),
           EXACT);
    Expr *depth = extent(150);
    Value *a = bytes(U8, TUPLE(ex_index(2), ex_index(19), depth));
    expect("of inputs",
           integer_matmul(a, LATE_ZERO, bytes(U8, TUPLE(ex_index(2), depth, extent(24))), LATE_ZEROS), EXACT);
}

TEST(integer_matmuls_are_exact)
{
    CU_ASSERT_EQUAL(run_trials(integer_matmuls, settings(DYNAMIC_NATIVE)), 0);
    CU_ASSERT(kernels_with("Bytes<u8, i8,") && kernels_with("Bytes<i8, u8,") &&
              kernels_with("Bytes<u8, u8,"));
    CU_ASSERT(launches_of("matmul_row") && kernels_with("may_split = true") && kernels_with("quantize<u8>"));
}

static void integer_convs(void)
{
    Value *sums = integer_conv(U8, LATE_ZERO, NO_ZERO, extent_from(1, 5), 32, 40, 1);
    expect("copied", requantized(sums, I8, 0x1p-10, -3), EXACT);
    expect("few channels", integer_conv(I8, FIXED_ZERO, FIXED_ZEROS, ex_index(4), 3, 16, 1), EXACT);
    expect("groups", integer_conv(U8, FIXED_ZERO, LATE_ZEROS, ex_index(4), 12, 20, 2), EXACT);
    expect("depthwise", integer_conv(U8, LATE_ZERO, FIXED_ZEROS, extent_from(1, 5), 12, 12, 12), EXACT);
}

TEST(integer_convolutions_pad_with_the_zero_point)
{
    CU_ASSERT_EQUAL(run_trials(integer_convs, settings(BASELINE)), 0);
    CU_ASSERT(kernels_with("route = filled") && kernels_with("Bytes<i8, i8,") && launches_of("depthwise"));
}

TEST(integer_products_of_seeded_sizes)
{
    CU_ASSERT_EQUAL(run_trials(seeded_integer_products, NATIVE | DYNAMIC_BASELINE), 0);
}

/* Only the first has a range that fits a signed byte. */
static void constant_factors(void)
{
    static const int64_t ranges[][2] = {{-128, 127}, {-129, 127}, {-128, 128}};
    Value *x = centred(bytes(U8, SIZES(5, 1024)), FIXED_ZERO, 0);
    for (int i = 0; i < LENGTH(ranges); i++)
        expect("constant", fused(matmul(x, numbers(I32, SIZES(1024, 8 + i), ranges[i][0], ranges[i][1]))),
               EXACT);
    Value *image = bytes(U8, SIZES(1, 4, 4, 16));
    Value *beyond = map(image->shape, ex_dequantize((Quantized){element_of(image), ex_integer(I32, 300)}));
    expect("a zero point that no byte can pad with",
           padded_conv(beyond, cast(I32, codes(I8, SIZES(3, 3, 16, 8))), 1, 1), EXACT);
}

TEST(only_factors_that_fit_bytes_get_tensor_cores)
{
    CU_ASSERT_EQUAL(run_trials(constant_factors, NATIVE), 0);
    CU_ASSERT_EQUAL(kernels_with("Bytes<"), 1);
}

static void large_integer_tiles(void)
{
    expect("batched",
           integer_matmul(bytes(U8, SIZES(100, 65, 16)), FIXED_ZERO, codes(I8, SIZES(100, 16, 104)), NO_ZERO),
           EXACT);
    Value *x = centred(bytes(U8, SIZES(2, 80, 80, 16)), FIXED_ZERO, 0);
    expect("conv", padded_conv(x, cast(I32, codes(I8, SIZES(3, 3, 16, 104))), 1, 1), EXACT);
}

TEST(enough_rows_get_large_integer_tiles)
{
    CU_ASSERT_EQUAL(run_trials(large_integer_tiles, BASELINE), 0);
    CU_ASSERT_EQUAL(run_trials(large_integer_tiles, NATIVE), 0);
    CU_ASSERT(launches_of("matmul_128x128") && launches_of("conv_128x128"));
}

/* Narrow weights. */

static void narrow_matmuls(void)
{
    add_narrow_matmul(dequantized(I8, SIZES(144, 21), 0, NO_TYPE));
    add_narrow_matmul(dequantized(U4, SIZES(608, 20), 32, U4));
    add_narrow_matmul(shared(U2, SIZES(128, 9)));
}

TEST(narrow_weights_are_loaded_as_whole_vectors)
{
    CU_ASSERT_EQUAL(run_trials(narrow_matmuls, DYNAMIC_NATIVE), 0);
    CU_ASSERT_EQUAL(launches_of("matmul_dots"), 3);
    CU_ASSERT_EQUAL(kernels_with("route = along_rows"), 0);
    CU_ASSERT(kernels_with("load_vector<16>(w") && kernels_with("repeat<8>(load_vector<4>(w") &&
              kernels_with("repeat<16>(load_vector<4>(w"));
}

TEST(narrow_products_of_seeded_sizes)
{
    CU_ASSERT_EQUAL(run_trials(seeded_narrow_products, DYNAMIC_NATIVE), 0);
}

TEST(quantizations_round_ties_and_saturate)
{
    CU_ASSERT_EQUAL(run_trials(quantizations, NATIVE), 0);
    CU_ASSERT(kernels_with("quantize<i16>") && !kernels_with("rintf"));
}
