/* Reductions, and the other operations in which a result depends on many elements. */
#include "tests/unit/codegen/trial.h"

static Value *volume(DType dtype, int64_t a, int64_t b, int64_t c)
{
    Expr *first = extent(a), *second = extent(b), *third = extent(c);
    return input(dtype, TUPLE(first, second, third));
}

/* About one element in twenty becomes `special`. */
static Value *sprinkled(Value *x, double special)
{
    return where(binary(LT, x, scalar_like(x, -0.9)), scalar_like(x, special), x);
}

static void reductions(void)
{
    Value *x = volume(F32, 5, 19, 43);
    for (Axes axes = 1; axes < 8; axes++)
        expect(format("sum over axes %u", axes), reduce(ADD, x, axes, axes % 2), SUMMED);
    expect("max with NaN", reduce(MAX, sprinkled(x, NAN), 2, false), CLOSE);
    expect("min with NaN", reduce(MIN, sprinkled(x, NAN), 4, false), CLOSE);
    expect("product", reduce(MUL, x, 1, false), SUMMED);
    expect("mean of squares", mean(mul(x, x), 6, true), SUMMED);
    expect("long sum", reduce(ADD, input(F32, TUPLE(extent(100003))), 1, false), SUMMED);
    expect("narrow columns", reduce(ADD, input(F32, TUPLE(extent(3001), ex_index(3))), 1, false), SUMMED);
    expect("short rows", reduce(MAX, input(F32, TUPLE(extent(3001), ex_index(3))), 2, false), CLOSE);
    expect("f64", reduce(ADD, volume(F64, 3, 7, 21), 4, false), SUMMED);
    expect("f16", reduce(ADD, volume(F16, 3, 7, 21), 2, false), SUMMED);
    expect("i64", reduce(MUL, volume(I64, 3, 7, 21), 4, false), EXACT);
    expect("u8", reduce(MIN, volume(U8, 3, 7, 75), 4, false), EXACT);
    expect("all", reduce(AND, volume(BOOL, 3, 17, 2), 4, false), EXACT);
    expect("any", reduce(OR, volume(BOOL, 2, 7, 21), 1, false), EXACT);
}

TEST(reduce_over_any_axes)
{
    CU_ASSERT_EQUAL(run_trials(reductions, EVERY_SETTING | FOREIGN_TILES), 0);
}

/* Over the middle axes of [N, H, W, C], padded by 1. */
static Value *pool(ScalarOp combine, Value *x, int64_t window, int64_t stride)
{
    Value *padded = pad(x, SIZES(0, 1, 1, 0), SIZES(0, 1, 1, 0), ex_identity(combine, x->dtype));
    Shape shape = padded->shape, taps = SIZES(window, window);
    for (int axis = 1; axis <= 2; axis++)
        shape.at[axis] = ex_plus(ex_floordiv(ex_plus(shape.at[axis], -window), ex_index(stride)), 1);
    Index at = index_over(shape_join(shape, taps));
    Index source = TUPLE(at.at[0], ex_add(ex_times(at.at[1], stride), at.at[4]),
                         ex_add(ex_times(at.at[2], stride), at.at[5]), at.at[3]);
    return reduce_terms(combine, shape, taps, ex_load(padded, source));
}

static void pools(void)
{
    static const int64_t channels[] = {1, 19, 32};
    for (int i = 0; i < LENGTH(channels); i++) {
        Expr *batch = extent(2), *height = extent_from(1, 13), *width = extent_from(1, 22);
        Value *x = input(F32, TUPLE(batch, height, width, ex_index(channels[i])));
        expect("max", pool(MAX, x, 3, 2), CLOSE);
        expect("average", mul(pool(ADD, x, 2, 1), scalar_like(x, 0.25)), SUMMED);
    }
}

TEST(pooling)
{
    CU_ASSERT_EQUAL(run_trials(pools, EVERY_SETTING | FOREIGN_TILES), 0);
}

static void rows(void)
{
    Value *x = volume(F32, 3, 21, 77);
    expect("softmax of large numbers", softmax(mul(x, scalar_like(x, 128)), 2), SUMMED);
    expect("softmax across", softmax(x, 1), SUMMED);
    expect("masked softmax", softmax(sprinkled(x, -INFINITY), 2), SUMMED);
    expect("softmax with NaN", softmax(sprinkled(volume(F32, 2, 9, 11), NAN), 2), SUMMED);
    expect("long softmax", softmax(volume(F32, 1, 2, 5003), 2), SUMMED);
    expect("f64 softmax", softmax(volume(F64, 2, 3, 9), 2), SUMMED);
    expect("norm far from 0", normalize(add(x, scalar_like(x, 10)), 2, true, 1e-2), SUMMED);
    expect("norm of two axes", normalize(x, 1, false, 1e-5), SUMMED);
    Value *tokens = input(F32, TUPLE(extent(45), ex_index(100)));
    Value *sum = add(tokens, input(F32, tokens->shape));
    Value *scaled = mul(normalize(sum, 1, true, 1e-5), weights(F32, SIZES(100)));
    expect("layer norm", add(scaled, weights(F32, SIZES(100))), SUMMED);
    expect("f16 norm", normalize(volume(F16, 2, 3, 33), 2, true, 1e-3), SUMMED);
}

TEST(softmax_and_norm)
{
    CU_ASSERT_EQUAL(run_trials(rows, EVERY_SETTING | FOREIGN_TILES), 0);
}

static void add_scatter(ScalarOp combine, DType dtype)
{
    Value *base = input(dtype, TUPLE(extent_from(4, 30), ex_index(5)));
    Value *updates = input(dtype, TUPLE(extent(41)));
    Value *positions = input_between(I64, updates->shape, -1, 19);
    Value *result = scatter(combine, base, updates, ex_cast(INDEX, element_of(positions)));
    expect(format("scatter %s", scalar_ops[combine].name), unary(NEG, result), CLOSE);
}

static void orderings(void)
{
    Value *x = volume(F32, 3, 11, 53), *integers = volume(I32, 2, 37, 9);
    expect("running sum", scan(ADD, x, 2), SUMMED);
    expect("running maximum", scan(MAX, sprinkled(x, NAN), 1), CLOSE);
    expect("running product", scan(MUL, integers, 1), EXACT);
    expect("sort with NaN", sort_order(sprinkled(x, NAN), 2, false), EXACT);
    expect("descending sort with NaN", sort_order(sprinkled(x, NAN), 1, true), EXACT);
    expect("the first few",
           first_in_order(sprinkled(x, NAN), 2, true, ex_min(shape_last(x->shape), ex_index(5))), EXACT);
    expect("the first few of equals",
           first_in_order(input(I32, TUPLE(extent(3), extent_from(9, 200))), 1, false, ex_index(9)), EXACT);
    expect("the first", first_in_order(input(I32, TUPLE(extent_from(1, 50))), 0, true, ex_index(1)), EXACT);
    expect("stable sort", sort_order(integers, 1, true), EXACT);
    expect("long sort", sort_order(input(U8, TUPLE(extent(1025))), 0, false), EXACT);
    add_scatter(CONSTANT, F32);
    add_scatter(ADD, F32);
    add_scatter(MAX, I64);
}

TEST(scan_sort_and_scatter)
{
    CU_ASSERT_EQUAL(run_trials(orderings, EVERY_SETTING | FOREIGN_TILES), 0);
}

static void long_reductions(void)
{
    Value *image = input(F32, TUPLE(extent(2), ex_index(41), ex_index(43), ex_index(40)));
    expect("pooled", mean(image, 6, false), SUMMED);
    expect("columns", reduce(MAX, input(F32, TUPLE(extent(2), ex_index(3001), ex_index(24))), 2, false),
           EXACT);
    expect("everything", reduce(ADD, input(I32, SIZES(70001)), 1, false), EXACT);
}

TEST(long_reductions_have_two_steps)
{
    for (int setting = NATIVE; setting <= DYNAMIC_NATIVE; setting *= 4) {
        CU_ASSERT_EQUAL(run_trials(long_reductions, setting), 0);
        CU_ASSERT_EQUAL(launches_of("reduce"), 6);
    }
}

static void channel_norms(void)
{
    Expr *batch = extent(2), *height = extent(7);
    Value *x = move_axis(input(F32, TUPLE(batch, height, extent(9), ex_index(30))), 3, 1);
    expect("instance", move_axis(normalize(x, 2, true, 0.01), 1, 3), SUMMED);
    Expr *members = ex_times(element_count(shape_range(x->shape, 2, 4)), 10);
    Value *groups = normalize(reshape(x, TUPLE(batch, ex_index(3), members)), 2, true, 0.01);
    expect("groups", move_axis(reshape(unary(ABS, groups), x->shape), 1, 3), SUMMED);
}

TEST(norms_of_channels_follow_memory)
{
    for (int setting = NATIVE; setting <= DYNAMIC_NATIVE; setting *= 4) {
        CU_ASSERT_EQUAL(run_trials(channel_norms, setting), 0);
        CU_ASSERT_EQUAL(launches_of("norm"), 0);
    }
}
