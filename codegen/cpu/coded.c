#include "codegen/cpu/coded.h"

#include "codegen/cpu/kernels.h"
#include "ir/build.h"
#include "ir/index.h"

/* 256 codes of 8 bits, times terms of 16, fit a sum of 32. */
enum { LONGEST_GROUP = 256 };

Expr *is_at_top(Expr *shift, int bits)
{
    return ex_eq(shift, ex_integer(shift->dtype, WORD_BITS - bits));
}

/* An element of the left factor, as a field over `shape`: [rows, groups, length]. */
static Field in_groups(const Node *matmul, Expr *element, Shape shape)
{
    Field left = {matmul->fields.at[LEFT].shape, element};
    Index at = index_over(shape);
    Expr *channel = ex_add(ex_mul(at.at[1], shape.at[2]), at.at[2]);
    Expr *x = field_at(left, shape_append(unflatten(at.at[0], row_axes(matmul)), channel));
    return (Field){shape, ex_guard(ex_lt(channel, shape_last(left.shape)), x, ex_number(x->dtype, 0))};
}

static Expr *stored(Shape shape, Expr *element)
{
    return field_of(map(shape, element)).element;
}

static Expr *over_group(ScalarOp combine, Shape shape, Expr *term)
{
    Shape groups = shape_range(shape, 0, 2);
    return ex_load(reduce_terms(combine, groups, TUPLE(shape.at[2]), term), index_over(groups));
}

static void add_float_terms(Node *matmul, Field x, int bits)
{
    enum { EXPONENT_BIAS = 127, MANTISSA_BITS = 23 };
    Expr *shift = ex_cast(I32, code_shift(shape_last(index_over(x.shape)), bits));
    Expr *exponent =
        ex_sub(ex_integer(I32, EXPONENT_BIAS), ex_select(is_at_top(shift, bits), ex_integer(I32, 0), shift));
    Expr *factor = ex_bitcast(F32, ex_binary(SHL, exponent, ex_integer(I32, MANTISSA_BITS)));
    node_add_field(matmul, x.shape, stored(x.shape, ex_mul(x.element, factor)));
    node_add_field(matmul, shape_range(x.shape, 0, 2), over_group(ADD, x.shape, x.element));
}

static void add_integer_terms(Node *matmul, Field x, Expr *step)
{
    Expr *term = stored(x.shape, x.element);
    node_add_field(matmul, x.shape, term);
    node_add_field(matmul, shape_range(x.shape, 0, 2), over_group(ADD, x.shape, ex_cast(F32, term)));
    node_add_field(matmul, shape_range(x.shape, 0, 2), step);
}

/* Magnitudes are in the order of their bits, with NaN at the top. The step passes that on to the results. */
static void add_rounded_terms(Node *matmul, Field x)
{
    Expr *bits = over_group(MAX, x.shape, ex_bitcast(I32, ex_unary(ABS, x.element)));
    Expr *largest = ex_max(ex_bitcast(F32, bits), ex_number(F32, 1e-30));
    Expr *step = stored(shape_range(x.shape, 0, 2), ex_mul(largest, ex_number(F32, 1.0 / INT16_MAX)));
    Expr *steps = ex_mul(x.element, ex_div(ex_number(F32, 1), step));
    x.element = ex_quantize(rounding_to(I16, steps, ex_number(F32, 0)));
    add_integer_terms(matmul, x, step);
}

static void add_quantized_terms(Node *matmul, Quantized x, Shape shape)
{
    Shape groups = shape_range(shape, 0, 2);
    Expr *step = field_at(in_groups(matmul, x.scale, shape), shape_append(index_over(groups), ex_index(0)));
    x.scale = NULL;
    add_integer_terms(matmul, in_groups(matmul, ex_cast(I16, ex_dequantize(x)), shape), stored(groups, step));
}

static void add_weights(Node *matmul, CodedWeights weights, Expr *groups, int64_t length)
{
    Shape shape = TUPLE(groups, weights.words.shape.at[1]);
    Index first = shape_with(index_over(shape), 0, ex_times(index_over(shape).at[0], length));
    node_add_field(matmul, weights.words.shape, weights.words.element);
    node_add_field(matmul, NO_AXES, ex_index(weights.bits));
    node_add_field(matmul, shape, ex_at(weights.zero, first));
    node_add_field(matmul, shape, ex_at(weights.scale, first));
}

/* Of the groups that the kernel sums, or 0 if whole words cannot make them up. */
static int64_t group_length(int64_t group, int bits)
{
    int64_t length = group && group <= LONGEST_GROUP ? group : greatest_common_divisor(group, LONGEST_GROUP);
    return length % (WORD_BITS / bits) ? 0 : length;
}

/* The same for quantized rows, or 0 if they are not. */
static int64_t common_length(Field left, CodedWeights weights, Quantized *x)
{
    if (!is_dequantization(left.element, x) || !is_whole_zero_point(*x))
        return 0;
    int64_t own = group_size(x->scale, shape_last(index_over(left.shape)));
    return group_length(greatest_common_divisor(own, weights.group), weights.bits);
}

bool prepare_coded_matmul(Node *matmul, CodedWeights weights, const Cpu *cpu)
{
    enum { AVX2_LANES = 8 }; /* with fewer, floats are as quick */
    if (!weights.bits)
        return false;
    Field left = matmul->fields.at[LEFT];
    Quantized x;
    int64_t common = cpu->lanes >= AVX2_LANES ? common_length(left, weights, &x) : 0;
    int64_t length = common ? common : group_length(weights.group, weights.bits);
    bool in_integers = common || (cpu->lanes >= AVX2_LANES && matmul->attributes.coarse);
    Expr *rows = element_count(row_axes(matmul));
    if (!length || (!in_integers && fewest_rows(rows) > FLOAT_ROWS))
        return false;
    if (!in_integers)
        rows = ex_select(ex_le(rows, ex_index(FLOAT_ROWS)), rows, ex_index(0));
    Shape shape = TUPLE(rows, ex_ceildiv(shape_last(left.shape), ex_index(length)), ex_index(length));
    add_weights(matmul, weights, shape.at[1], length);
    if (common)
        add_quantized_terms(matmul, x, shape);
    else if (in_integers)
        add_rounded_terms(matmul, in_groups(matmul, left.element, shape));
    else
        add_float_terms(matmul, in_groups(matmul, left.element, shape), weights.bits);
    matmul->attributes.algorithm = CODED;
    return in_integers;
}
