/* Quantization: real = (stored - zero point) * scale. Products take the zero points off first and sum in 32
 * bits, so they are exact, and padding stands for a real zero. */
#include <limits.h>

#include "frontend/window.h"
#include "ir/quantized.h"

static bool is_single(const Value *x)
{
    return static_count(x->shape) == 1;
}

/* A scale or zero point for the whole tensor, or one for each position on an axis, ready to broadcast. */
static Value *along(Value *parameter, int64_t axis, int rank)
{
    if (is_single(parameter))
        return reshape(parameter, NO_AXES);
    need_rank(parameter, 1, 1, "a scale or zero point for an axis");
    return per_channel(parameter, rank + 1 - checked_axis(axis, rank));
}

/* The element of the parameter for each block of x. */
static Expr *by_block(const Import *in, Value *parameter, const Value *x)
{
    int rank = x->shape.rank, axis = attr_axis(in, "axis", 1, rank);
    Expr *block = ex_index(attr_positive(in, "block_size", 0));
    Shape blocks = shape_with(x->shape, axis, ex_ceildiv(x->shape.at[axis], block));
    parameter = with_shape(parameter, blocks, "a scale or zero point for blocks");
    Index at = index_over(x->shape);
    return ex_load(parameter, shape_with(at, axis, ex_floordiv(at.at[axis], block)));
}

/* Input k of QuantizeLinear or DequantizeLinear, for each element of the first; or NULL. */
static Expr *parameter_input(const Import *in, int k)
{
    if (!has_input(in, k))
        return NULL;
    Value *x = input(in, 0), *parameter = input(in, k);
    return attr_int(in, "block_size", 0) && !is_single(parameter)
               ? by_block(in, parameter, x)
               : load_onto(x, along(parameter, attr_int(in, "axis", 1), x->shape.rank));
}

/* These attributes use 0 for none. */
static DType optional_dtype(const Import *in, const char *name, DType fallback)
{
    return attr_int(in, name, 0) ? attr_dtype(in, name, NO_TYPE) : fallback;
}

/* The zero point and the scale may be NULL. Integers stay integers until they are scaled. */
static Value *dequantized(Value *x, Expr *zero, Expr *scale)
{
    DType wide = is_float(x->dtype) || (zero && is_float(zero->dtype)) ? F32 : I32;
    zero = zero ? ex_cast(wide, zero) : ex_number(wide, 0);
    return map(x->shape, ex_dequantize((Quantized){field_of(x).element, zero, scale}));
}

static Value *centred(Value *x, Value *zero)
{
    return dequantized(x, zero ? load_onto(x, zero) : NULL, NULL);
}

/* Stores a number of steps from the zero point, in the type of that. */
static Value *stored_at(const Import *in, Value *steps, Expr *zero)
{
    Expr *element = field_of(steps).element;
    if (!is_float(zero->dtype))
        return map(steps->shape, ex_quantize(rounding_to(zero->dtype, element, zero)));
    Value *shifted = map(steps->shape, ex_add(element, ex_cast(steps->dtype, zero)));
    return apply_operator(in, "CastLike", VALUES_OF(shifted, scalar(ex_number(zero->dtype, 0))));
}

static Value *stored(const Import *in, Value *steps, Value *zero)
{
    return stored_at(in, steps, load_onto(steps, zero));
}

static Value *quantize_linear(Import *in)
{
    Value *x = input(in, 0);
    DType given = input(in, 1)->dtype;
    DType precision = optional_dtype(in, "precision", is_float(given) && given != F8E8M0 ? given : F32);
    DType dtype = optional_dtype(in, "output_dtype", has_input(in, 2) ? input(in, 2)->dtype : U8);
    Expr *zero = has_input(in, 2) ? parameter_input(in, 2) : ex_number(dtype, 0);
    if (zero->dtype != dtype)
        fail("output_dtype is %s, but the zero point is %s", dtype_name(dtype), dtype_name(zero->dtype));
    Expr *scale = ex_cast(precision, parameter_input(in, 1));
    Value *steps = map(x->shape, ex_div(ex_cast(precision, field_of(x).element), scale));
    return stored_at(in, widen(steps), zero);
}

static Value *dequantize_linear(Import *in)
{
    DType dtype = optional_dtype(in, "output_dtype", input(in, 1)->dtype);
    Expr *zero = parameter_input(in, 2);
    return cast(dtype, dequantized(input(in, 0), zero, ex_cast(F32, parameter_input(in, 1))));
}

typedef struct {
    Value *bytes, *scale, *zero;
} Spread;

/* Spreads the range of x, which is made to include 0, over a byte. If it is only 0, the scale is 1. */
static Spread spread(const Import *in, Value *x)
{
    Value *nought = scalar_like(x, 0);
    Axes all = axes_from(0, x->shape.rank);
    Value *low = minimum(reduce(MIN, x, all, false), nought);
    Value *high = maximum(reduce(MAX, x, all, false), nought);
    Value *step = divide(sub(high, low), scalar_like(x, UINT8_MAX));
    Value *scale = where(binary(EQ, low, high), scalar_like(x, 1), step);
    Value *zero = stored(in, divide(unary(NEG, low), scale), scalar(ex_integer(U8, 0)));
    return (Spread){stored(in, divide(x, scale), zero), scale, zero};
}

static Value *dynamic_quantize_linear(Import *in)
{
    Spread y = spread(in, input(in, 0));
    set_output(in, 1, y.scale);
    set_output(in, 2, y.zero);
    return y.bytes;
}

/* Products. */

/* Where a list of scales or zero points runs, counted from the last axis of a matrix. */
enum { ROWS = -2, COLUMNS = -1 };

/* Input k as a parameter of a matrix, or NULL. One of higher rank already has the shape to broadcast. */
static Value *matrix_parameter(const Import *in, int k, int axis)
{
    if (!has_input(in, k))
        return NULL;
    Value *parameter = input(in, k);
    return parameter->shape.rank > 1 && !is_single(parameter) ? parameter : along(parameter, axis, 2);
}

static Value *tensor_parameter(const Import *in, int k)
{
    return has_input(in, k) ? scalar(input_scalar(in, k)) : NULL;
}

static Value *filter_parameter(const Import *in, int k, int axis, const Value *x)
{
    return has_input(in, k) ? along(input(in, k), axis, x->shape.rank) : NULL;
}

/* The integers are positions of inputs. */
static Value *centred_product(const Import *in, Value *left, int b, int b_zero)
{
    Value *right = centred(input(in, b), matrix_parameter(in, b_zero, COLUMNS));
    DType dtype = left->dtype == right->dtype ? left->dtype : F32;
    return apply_operator(in, "MatMul", VALUES_OF(cast(dtype, left), cast(dtype, right)));
}

static Value *integer_product(const Import *in, int a, int a_zero, int b, int b_zero)
{
    return centred_product(in, centred(input(in, a), matrix_parameter(in, a_zero, ROWS)), b, b_zero);
}

static Value *integer_convolution(const Import *in, int x, int x_zero, int w, int w_zero, Value *bias)
{
    Value *image = centred(input(in, x), tensor_parameter(in, x_zero));
    Value *filters = centred(input(in, w), filter_parameter(in, w_zero, 0, input(in, w)));
    return convolve(in, image, filters, bias);
}

/* The inputs that QLinearMatMul and QLinearConv share. */
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static Value *requantized(const Import *in, Value *sums, Value *a_scale, Value *b_scale)
{
    Value *y_scale = cast(F32, tensor_parameter(in, Y_SCALE));
    Value *factor = divide(mul(cast(F32, a_scale), cast(F32, b_scale)), y_scale);
    return stored(in, onto(MUL, cast(F32, sums), factor), tensor_parameter(in, Y_ZERO));
}

static Value *qlinear_matmul(Import *in)
{
    need_inputs(in, BIAS);
    Value *sums = integer_product(in, A, A_ZERO, B, B_ZERO);
    return requantized(in, sums, matrix_parameter(in, A_SCALE, ROWS), matrix_parameter(in, B_SCALE, COLUMNS));
}

static Value *qlinear_conv(Import *in)
{
    need_inputs(in, BIAS);
    Value *sums = integer_convolution(in, A, A_ZERO, B, B_ZERO, optional_input(in, BIAS));
    Value *x_scale = tensor_parameter(in, A_SCALE);
    return requantized(in, sums, x_scale, filter_parameter(in, B_SCALE, 1, sums));
}

static Value *matmul_integer(Import *in)
{
    return integer_product(in, 0, 2, 1, 3);
}

static Value *conv_integer(Import *in)
{
    return integer_convolution(in, 0, 2, 1, 3, NULL);
}

/* ONNX Runtime's products. */

/* The real value of sums of products, given the scale of each column in input k, plus any bias. */
static Value *real_sums(const Import *in, Value *sums, Value *a_scale, int k, int bias)
{
    DType dtype = input(in, k)->dtype;
    Value *y =
        onto(MUL, cast(F32, sums), mul(cast(F32, a_scale), cast(F32, matrix_parameter(in, k, COLUMNS))));
    return cast(dtype, has_input(in, bias) ? onto(ADD, y, cast(F32, input(in, bias))) : y);
}

static Value *matmul_integer_to_float(Import *in)
{
    Value *sums = centred_product(in, centred(input(in, 0), tensor_parameter(in, 4)), 1, 5);
    return real_sums(in, sums, scalar(input_scalar(in, 2)), 3, 6);
}

static Value *dynamic_quantize_matmul(Import *in)
{
    Spread a = spread(in, input(in, 0));
    return real_sums(in, centred_product(in, centred(a.bytes, a.zero), 1, 3), a.scale, 2, 4);
}

/* The bias is in the units of the sums, so alpha scales it too. Without an output scale the result is
 * real. */
static Value *qgemm(Import *in)
{
    enum { C = B_ZERO + 1, OUT_SCALE, OUT_ZERO };
    need_inputs(in, C);
    need_rank(input(in, A), 2, 2, "each matrix");
    need_rank(input(in, B), 2, 2, "each matrix");
    Value *a = attr_int(in, "transA", 0) ? move_axis(input(in, A), 0, 1) : input(in, A);
    Value *b = attr_int(in, "transB", 0) ? move_axis(input(in, B), 0, 1) : input(in, B);
    a = centred(a, tensor_parameter(in, A_ZERO));
    Value *sums = matmul(a, centred(b, along(input(in, B_ZERO), COLUMNS, 2)));
    sums = has_input(in, C) ? onto(ADD, sums, input(in, C)) : sums;

    Value *a_scale = tensor_parameter(in, A_SCALE), *alpha = scalar_like(a_scale, attr_float(in, "alpha", 1));
    Value *factor = mul(mul(alpha, a_scale), along(input(in, B_SCALE), COLUMNS, 2));
    if (!has_input(in, OUT_SCALE) && !has_input(in, OUT_ZERO))
        return onto(MUL, cast(F32, sums), factor);
    factor = divide(factor, scalar(input_scalar(in, OUT_SCALE)));
    return stored(in, onto(MUL, cast(F32, sums), factor), scalar(input_scalar(in, OUT_ZERO)));
}

/* Each row of the matrix is packed into bytes, low bits first, as if it had `padded` elements. */
static Value *unpacked(Value *bytes, int bits, Shape shape, Expr *padded)
{
    if (bytes->dtype != U8)
        fail("packed weights must be of type u8, not %s", dtype_name(bytes->dtype));
    Expr *per_byte = ex_index(CHAR_BIT / bits);
    bytes = reshape(bytes, shape_with(shape, 1, ex_ceildiv(padded, per_byte)));
    Index at = index_over(shape);
    Expr *byte = ex_load(bytes, shape_with(at, 1, ex_floordiv(at.at[1], per_byte)));
    Expr *shift = ex_cast(U8, ex_mul(ex_mod(at.at[1], per_byte), ex_index(bits)));
    return map(shape, ex_cast(bits == 2 ? U2 : bits == 4 ? U4 : U8, ex_binary(SHR, byte, shift)));
}

/* Floats times a transposed matrix that is quantized in blocks. `accuracy_level` only permits less
 * accuracy. */
static Value *matmul_nbits(Import *in)
{
    enum { X, WEIGHTS, SCALES, ZEROS, GROUPS, ADDEND };
    refuse_attr(in, "weight_prepacked");
    if (has_input(in, GROUPS))
        fail("the input g_idx is not supported");
    int bits = attr_positive(in, "bits", 4);
    if (bits != 2 && bits != 4 && bits != CHAR_BIT)
        fail("attribute 'bits' is %d; it must be 2, 4 or 8", bits);
    Shape shape = TUPLE(ex_index(attr_positive(in, "N", 0)), ex_index(attr_positive(in, "K", 0)));
    Expr *block = ex_index(attr_positive(in, "block_size", 0)), *count = ex_ceildiv(shape.at[1], block);
    Shape blocks = shape_with(shape, 1, count);

    Value *steps = unpacked(input(in, WEIGHTS), bits, shape, ex_mul(count, block));
    Value *zeros = map(blocks, ex_integer(steps->dtype, 1 << (bits - 1)));
    if (has_input(in, ZEROS))
        zeros = is_float(input(in, ZEROS)->dtype) ? reshape(input(in, ZEROS), blocks)
                                                  : unpacked(input(in, ZEROS), bits, blocks, count);
    Value *weights =
        apply_operator(in, "DequantizeLinear", VALUES_OF(steps, reshape(input(in, SCALES), blocks), zeros));
    Value *y = apply_operator(in, "MatMul", VALUES_OF(input(in, X), move_axis(weights, 0, 1)));
    return has_input(in, ADDEND) ? onto(ADD, y, input(in, ADDEND)) : y;
}

const Operator quantize_operators[] = {
    {"ConvInteger", conv_integer, 4},
    {"DequantizeLinear", dequantize_linear, 3},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, 1},
    {"MatMulInteger", matmul_integer, 4},
    {"QLinearConv", qlinear_conv, 9},
    {"QLinearMatMul", qlinear_matmul, 8},
    {"QuantizeLinear", quantize_linear, 3},
    {"DequantizeLinear", dequantize_linear, 3, MICROSOFT, .attributes = "axis"},
    {"DynamicQuantizeMatMul", dynamic_quantize_matmul, 5, MICROSOFT, .attributes = ""},
    {"MatMulIntegerToFloat", matmul_integer_to_float, 7, MICROSOFT, .attributes = ""},
    {"MatMulNBits", matmul_nbits, 6, MICROSOFT | WIDENED,
     .attributes = "accuracy_level|bits|block_size|K|N|weight_prepacked"},
    {"QGemm", qgemm, 9, MICROSOFT, .attributes = "alpha|transA|transB"},
    {"QuantizeLinear", quantize_linear, 3, MICROSOFT, .attributes = "axis"},
    {0},
};
