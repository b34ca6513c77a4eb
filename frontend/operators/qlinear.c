/* ONNX Runtime's operators on quantized tensors. Each dequantizes, applies a standard operator and
 * quantizes. */
#include <string.h>

#include "frontend/import.h"

/* An operand takes three inputs: its values, its scale and its zero point. */
enum { OPERAND_INPUTS = 3, ONE_AXIS_SOFTMAX_OPSET = 13 };

/* A conversion of x by the scale in input k and the zero point after it, which is by default a 0 of
 * `dtype`. */
static Value *converted(const Import *in, const char *type, Value *x, int k, DType dtype)
{
    Value *scale = scalar(input_scalar(in, k));
    Value *zero = scalar(optional_scalar(in, k + 1, ex_number(dtype, 0)));
    return apply_operator(in, type, VALUES_OF(x, scale, zero));
}

static Value *real_input(const Import *in, int k)
{
    Value *x = input(in, k);
    return converted(in, "DequantizeLinear", x, k + 1, x->dtype);
}

/* By the scale in input k, to the type of the input `like`. */
static Value *quantized(const Import *in, Value *y, int k, int like)
{
    return converted(in, "QuantizeLinear", y, k, input(in, like)->dtype);
}

static Value *unquantized_operator(const Import *in, Values operands)
{
    return apply_operator(in, in->row->type + strlen("QLinear"), operands);
}

static Value *of_one_operand(Import *in)
{
    Value *x = real_input(in, 0);
    bool channels_last = attr_int(in, "channels_last", 0);
    if (channels_last) {
        need_rank(x, 2, MAX_RANK, "the input");
        x = move_axis(x, x->shape.rank - 1, 1);
    }
    Value *y = unquantized_operator(in, VALUES_OF(x));
    return quantized(in, channels_last ? move_axis(y, 1, y->shape.rank - 1) : y, OPERAND_INPUTS, 0);
}

static Value *of_two_operands(Import *in)
{
    Value *a = real_input(in, 0), *b = real_input(in, OPERAND_INPUTS);
    return quantized(in, unquantized_operator(in, VALUES_OF(a, b)), 2 * OPERAND_INPUTS, 0);
}

static Value *qlinear_where(Import *in)
{
    Value *then = real_input(in, 1), *otherwise = real_input(in, 1 + OPERAND_INPUTS);
    Value *y = unquantized_operator(in, VALUES_OF(input(in, 0), then, otherwise));
    return quantized(in, y, 1 + 2 * OPERAND_INPUTS, 1);
}

/* The output's scale and zero point come first. */
static Value *qlinear_concat(Import *in)
{
    enum { FIRST = 2 };
    Values parts = {0};
    for (int k = FIRST; k < in->inputs.count; k += OPERAND_INPUTS)
        PUSH(parts, real_input(in, k));
    return quantized(in, unquantized_operator(in, parts), 0, FIRST);
}

/* The attribute `opset` says which version of Softmax is meant. */
static Value *qlinear_softmax(Import *in)
{
    Value *x = real_input(in, 0);
    int axis = attr_axis(in, "axis", -1, x->shape.rank);
    bool one_axis = attr_positive(in, "opset", 0) >= ONE_AXIS_SOFTMAX_OPSET;
    Value *y = one_axis ? softmax(x, axis) : reshape(softmax(as_matrix(x, axis), 1), x->shape);
    return quantized(in, y, OPERAND_INPUTS, 0);
}

const Operator qlinear_operators[] = {
    {"QLinearAdd", of_two_operands, 8, MICROSOFT, .attributes = ""},
    {"QLinearAveragePool", of_one_operand, 5, MICROSOFT,
     .attributes = "auto_pad|ceil_mode|channels_last|count_include_pad|kernel_shape|pads|strides"},
    {"QLinearConcat", qlinear_concat, ANY_NUMBER, MICROSOFT, .attributes = "axis"},
    {"QLinearGlobalAveragePool", of_one_operand, 5, MICROSOFT, .attributes = "channels_last"},
    {"QLinearLeakyRelu", of_one_operand, 5, MICROSOFT, .attributes = "alpha"},
    {"QLinearMul", of_two_operands, 8, MICROSOFT, .attributes = ""},
    {"QLinearSigmoid", of_one_operand, 5, MICROSOFT, .attributes = ""},
    {"QLinearSoftmax", qlinear_softmax, 5, MICROSOFT, .attributes = "axis|opset"},
    {"QLinearWhere", qlinear_where, 9, MICROSOFT, .attributes = ""},
    {0},
};
