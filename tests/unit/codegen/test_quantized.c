/* Integer products, narrow weights and quantizations on the CPU. */
#include "tests/unit/codegen/quantized.h"

enum { EVERY_DOT = NATIVE | BASELINE | FOREIGN_TILES | BYTE_TILES };

TEST(integer_products_of_seeded_sizes)
{
    CU_ASSERT_EQUAL(run_trials(seeded_integer_products, EVERY_DOT | DYNAMIC_NATIVE), 0);
    CU_ASSERT(launches_of("matmul") > 0 && launches_of("conv") > 0);
}

/* Mostly small, as trained weights are, so that several words share their sums of 16 bits. */
static Value *with_outliers(Shape shape, int64_t usual)
{
    Value *w = numbers(I8, shape, -usual, usual);
    int8_t *data = constant_data(w);
    for (int64_t i = 0; i < static_count(shape); i += pick(1, 900))
        data[i] = pick(0, 1) ? INT8_MIN : INT8_MAX;
    return w;
}

static Value *largest_bytes(Shape shape)
{
    return input_between(U8, shape, UINT8_MAX - 1, UINT8_MAX);
}

/* A matmul of `x`, and a convolution of two groups that each read this many channels. */
static void expect_outliers(Value *x, int64_t channels, int64_t filters)
{
    for (int64_t usual = 4; usual <= 64; usual *= 4) {
        Value *matrix = with_outliers(SIZES(shape_last(x->shape)->low, 75), usual);
        expect("outliers", integer_matmul(x, FIXED_ZERO, matrix, NO_ZERO), EXACT);
        Value *image = centred(largest_bytes(SIZES(1, 5, 6, 2 * channels)), FIXED_ZERO, 0);
        Value *w = centred(with_outliers(SIZES(3, 3, channels, filters), usual), NO_ZERO, 0);
        expect("outliers in a window", padded_conv(image, w, 2, 1), EXACT);
    }
}

static void products_that_could_saturate(void)
{
    static const int64_t ranges[][2] = {{127, 127}, {-128, -128}, {64, 65}, {-65, -64}, {8, 9}};
    Value *x = largest_bytes(SIZES(7, 96));
    for (int i = 0; i < LENGTH(ranges); i++)
        expect("one sign",
               integer_matmul(x, NO_ZERO, numbers(I8, SIZES(96, 19), ranges[i][0], ranges[i][1]), NO_ZERO),
               EXACT);
    expect("of inputs", integer_matmul(x, NO_ZERO, input_between(I8, SIZES(96, 19), -128, -127), NO_ZERO),
           EXACT);
    expect_outliers(x, 16, 36);
}

TEST(sums_of_16_bits_never_saturate)
{
    CU_ASSERT_EQUAL(run_trials(products_that_could_saturate, EVERY_DOT), 0);
    CU_ASSERT_EQUAL(launches_of("matmul"), 9);
    CU_ASSERT_EQUAL(launches_of("conv"), 3);
}

/* Small weights are not shared. These end inside a word, a vector and a panel. */
static void large_products_that_could_saturate(void)
{
    Value *x = largest_bytes(TUPLE(extent(29), ex_index(254)));
    expect("one sign", integer_matmul(x, NO_ZERO, numbers(I8, SIZES(254, 75), -128, -127), NO_ZERO), EXACT);
    expect("one row",
           integer_matmul(largest_bytes(SIZES(1, 254)), NO_ZERO, codes(I8, SIZES(254, 75)), NO_ZERO), EXACT);
    expect_outliers(x, 31, 82);
}

TEST(nor_do_they_with_weights_that_other_processors_read)
{
    CU_ASSERT_EQUAL(run_trials(large_products_that_could_saturate, SHARED_WEIGHTS), 0);
}

static void integer_layers(void)
{
    Value *x = bytes(U8, TUPLE(extent(37), ex_index(1301)));
    expect("deep",
           requantized(integer_matmul(x, FIXED_ZERO, codes(I8, SIZES(1301, 70)), NO_ZERO), U8, 0x1p-11, 101),
           EXACT);
    expect("one row", integer_matmul(bytes(I8, SIZES(1, 67)), LATE_ZERO, codes(I8, SIZES(67, 131)), NO_ZERO),
           EXACT);
    expect("one column", integer_matmul(x, LATE_ZEROS, codes(U8, SIZES(1301, 1)), FIXED_ZERO), EXACT);
    expect("stem",
           requantized(integer_conv(U8, FIXED_ZERO, NO_ZERO, extent_from(1, 9), 3, 24, 1), I8, 0x1p-8, -3),
           EXACT);
    expect("depthwise",
           requantized(integer_conv(U8, FIXED_ZERO, NO_ZERO, extent_from(1, 5), 37, 37, 37), U8, 0x1p-8, 4),
           EXACT);
    expect("late depthwise", integer_conv(I8, LATE_ZERO, FIXED_ZEROS, extent_from(1, 5), 12, 12, 12), EXACT);
}

TEST(integer_layers_are_exact)
{
    CU_ASSERT_EQUAL(run_trials(integer_layers, SHARED_WEIGHTS), 0);
    CU_ASSERT_EQUAL(run_trials(integer_layers, EVERY_DOT | DYNAMIC_NATIVE), 0);
    CU_ASSERT_EQUAL(launches_of("depthwise"), 2);
    CU_ASSERT(launches_of("matmul_row") && launches_of("conv"));
}

TEST(narrow_products_of_seeded_sizes)
{
    CU_ASSERT_EQUAL(run_trials(seeded_narrow_products, BASELINE | DYNAMIC_NATIVE | FOREIGN_TILES), 0);
}

static void narrow_layers(void)
{
    static const DType types[] = {I8, U4, U2};
    for (int i = 0; i < LENGTH(types); i++) {
        Value *x = input(F32, SIZES(i + 1, 203));
        expect("a scale a column", fused(matmul(x, dequantized(types[i], SIZES(203, 75), 0, NO_TYPE))),
               SUMMED);
        expect("groups", fused(matmul(x, dequantized(types[i], SIZES(203, 133), 32, types[i]))), SUMMED);
    }
    Value *image = input(F32, SIZES(1, 5, 6, 35));
    expect("conv", padded_conv(image, dequantized(U4, SIZES(3, 3, 35, 41), 16, U4), 1, 1), SUMMED);
    expect("shared", padded_conv(image, shared(U4, SIZES(3, 3, 35, 41)), 1, 2), SUMMED);
}

TEST(few_rows_stream_their_narrow_weights)
{
    CU_ASSERT_EQUAL(run_trials(narrow_layers, NATIVE | BASELINE | FOREIGN_TILES), 0);
    CU_ASSERT_EQUAL(launches_of("matmul_stream"), 6);
}

static void rows_that_are_rounded(void)
{
    narrow_layers();
    Value *largest = input_between(F32, TUPLE(extent(3), ex_index(1030)), 1, 1);
    expect("the largest sums", fused(matmul(largest, cast(F32, numbers(U8, SIZES(1030, 9), 254, 255)))),
           SUMMED);
    static const float rows[3][32] = {{0}, {1, NAN}, {900, [16] = -3}};
    Value *special = fixed_input(F32, SIZES(3, 32), blob_view(rows, sizeof rows));
    expect("special rows", fused(matmul(special, dequantized(I4, SIZES(32, 9), 16, NO_TYPE))), SUMMED);
}

TEST(rounded_rows_lose_little)
{
    CU_ASSERT_EQUAL(run_rounding_trials(rows_that_are_rounded, BASELINE | DYNAMIC_NATIVE), 0);
    CU_ASSERT_EQUAL(launches_of("matmul_stream"), 8);
}

TEST(quantizations_round_ties_and_saturate)
{
    CU_ASSERT_EQUAL(run_trials(quantizations, NATIVE | BASELINE), 0);
}
