/* Activation functions, in forms that stay accurate for very large and very small inputs. */
#include <math.h>

#include "frontend/import.h"

enum { NUMPY_BROADCAST_OPSET = 7, EXACT_SELU_OPSET = 6 };

static Value *parameter(const Import *in, const char *name, double fallback)
{
    return scalar_like(input(in, 0), attr_float(in, name, fallback));
}

static Value *is_negative(Value *x)
{
    return binary(LT, x, scalar_like(x, 0));
}

static Value *sigmoid_of(Value *x)
{
    Value *one = scalar_like(x, 1);
    return divide(one, add(one, unary(EXP, unary(NEG, x))));
}

/* log(1 + exp(x)), with the larger term taken out. */
static Value *softplus_of(Value *x)
{
    return add(maximum(x, scalar_like(x, 0)), unary(LOG1P, unary(EXP, unary(NEG, unary(ABS, x)))));
}

static Value *hard_sigmoid_of(Value *x, Value *alpha, Value *beta)
{
    return clamp(add(mul(alpha, x), beta), scalar_like(x, 0), scalar_like(x, 1));
}

static Value *relu(Import *in)
{
    Value *x = input(in, 0);
    return maximum(x, scalar_like(x, 0));
}

static Value *leaky_relu(Import *in)
{
    Value *x = input(in, 0);
    return where(is_negative(x), mul(x, parameter(in, "alpha", 0.01)), x);
}

/* In old opsets a list of slopes is for the channels. */
static Value *parametric_relu(Import *in)
{
    Value *x = input(in, 0), *slope = input(in, 1);
    if (in->opset < NUMPY_BROADCAST_OPSET && slope->shape.rank == 1)
        slope = per_channel(slope, x->shape.rank);
    return where(is_negative(x), mul(x, slope), x);
}

static Value *thresholded_relu(Import *in)
{
    Value *x = input(in, 0);
    return where(binary(LT, parameter(in, "alpha", 1), x), x, scalar_like(x, 0));
}

static Value *elu(Import *in)
{
    Value *x = input(in, 0);
    return where(is_negative(x), mul(parameter(in, "alpha", 1), unary(EXPM1, x)), x);
}

static Value *selu(Import *in)
{
    Value *x = input(in, 0);
    bool exact = in->opset >= EXACT_SELU_OPSET;
    Value *alpha = parameter(in, "alpha", exact ? 1.6732632423543772 : 1.6732);
    Value *scale = parameter(in, "gamma", exact ? 1.0507009873554805 : 1.0507);
    return mul(scale, where(is_negative(x), mul(alpha, unary(EXPM1, x)), x));
}

static Value *celu(Import *in)
{
    Value *x = input(in, 0), *alpha = parameter(in, "alpha", 1);
    return where(is_negative(x), mul(alpha, unary(EXPM1, divide(x, alpha))), x);
}

static Value *gelu(Import *in)
{
    Value *x = input(in, 0);
    if (attr_choice(in, "approximate", "none|tanh") == 0)
        return unary(GELU, x);
    Value *cubic = add(x, mul(scalar_like(x, 0.044715), mul(mul(x, x), x)));
    Value *gate = add(scalar_like(x, 1), unary(TANH, mul(scalar_like(x, sqrt(M_2_PI)), cubic)));
    return mul(mul(x, scalar_like(x, 0.5)), gate);
}

static Value *sigmoid(Import *in)
{
    return sigmoid_of(input(in, 0));
}

static Value *swish(Import *in)
{
    Value *x = input(in, 0);
    return mul(x, sigmoid_of(mul(parameter(in, "alpha", 1), x)));
}

static Value *hard_sigmoid(Import *in)
{
    return hard_sigmoid_of(input(in, 0), parameter(in, "alpha", 0.2), parameter(in, "beta", 0.5));
}

static Value *hard_swish(Import *in)
{
    Value *x = input(in, 0);
    return mul(x, hard_sigmoid_of(x, scalar_like(x, 1.0 / 6), scalar_like(x, 0.5)));
}

static Value *softplus(Import *in)
{
    return softplus_of(input(in, 0));
}

static Value *softsign(Import *in)
{
    Value *x = input(in, 0);
    return divide(x, add(scalar_like(x, 1), unary(ABS, x)));
}

static Value *mish(Import *in)
{
    Value *x = input(in, 0);
    return mul(x, unary(TANH, softplus_of(x)));
}

/* The attributes are floats even where x is an integer. */
static Value *shrink(Import *in)
{
    Value *given = input(in, 0), *x = is_float(given->dtype) ? given : cast(F64, given);
    Value *bias = scalar_like(x, attr_float(in, "bias", 0));
    Value *limit = scalar_like(x, attr_float(in, "lambd", 0.5));
    Value *above = where(binary(LT, limit, x), sub(x, bias), scalar_like(x, 0));
    return cast(given->dtype, where(binary(LT, x, unary(NEG, limit)), add(x, bias), above));
}

/* The bounds were attributes before they were inputs. An absent one is the type's last finite value. */
static Value *clip(Import *in)
{
    Value *x = input(in, 0);
    DType dtype = x->dtype;
    Expr *low = is_float(dtype) ? ex_number(dtype, -largest_finite(dtype)) : ex_identity(MAX, dtype);
    Expr *high = is_float(dtype) ? ex_number(dtype, largest_finite(dtype)) : ex_identity(MIN, dtype);
    low = has_attr(in, "min") ? ex_number(dtype, attr_float(in, "min", 0)) : optional_scalar(in, 1, low);
    high = has_attr(in, "max") ? ex_number(dtype, attr_float(in, "max", 0)) : optional_scalar(in, 2, high);
    return map(x->shape, ex_clamp(field_of(x).element, low, high));
}

const Operator activation_operators[] = {
    {"Celu", celu, 1, WIDENED},
    {"Clip", clip, 3},
    {"Elu", elu, 1, WIDENED},
    {"Gelu", gelu, 1, WIDENED},
    {"HardSigmoid", hard_sigmoid, 1, WIDENED},
    {"HardSwish", hard_swish, 1, WIDENED},
    {"LeakyRelu", leaky_relu, 1, WIDENED},
    {"Mish", mish, 1, WIDENED},
    {"PRelu", parametric_relu, 2, WIDENED},
    {"Relu", relu, 1},
    {"Selu", selu, 1, WIDENED},
    {"Shrink", shrink, 1, WIDENED},
    {"Sigmoid", sigmoid, 1, WIDENED},
    {"Softplus", softplus, 1, WIDENED},
    {"Softsign", softsign, 1, WIDENED},
    {"Swish", swish, 1, WIDENED},
    {"ThresholdedRelu", thresholded_relu, 1, WIDENED},
    {0},
};
