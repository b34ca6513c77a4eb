/* Elementwise arithmetic, comparison and logic. */
#include <math.h>

#include "frontend/integers.h"
#include "ir/known.h"

enum { NUMPY_BROADCAST_OPSET = 7, EXPONENT_BITS = 6 };

/* Old opsets may line the second operand up with `axis` of the first, rather than with its end. */
static Value *second_operand(const Import *in)
{
    Value *b = input(in, 1);
    if (in->opset >= NUMPY_BROADCAST_OPSET || !has_attr(in, "axis") || !attr_int(in, "broadcast", 0))
        return b;
    int rank = input(in, 0)->shape.rank;
    return per_channel(b, rank - attr_axis(in, "axis", 0, rank) + 1);
}

static Value *unary_op(Import *in)
{
    return unary(in->row->op, input(in, 0));
}

static Value *binary_op(Import *in)
{
    return binary(in->row->op, input(in, 0), second_operand(in));
}

/* a > b is b < a. */
static Value *swapped_op(Import *in)
{
    return binary(in->row->op, second_operand(in), input(in, 0));
}

static Value *variadic_op(Import *in)
{
    Value *result = input(in, 0);
    for (int k = 1; k < in->inputs.count; k++)
        result = binary(in->row->op, result, input(in, k));
    return result;
}

static Value *variadic_mean(Import *in)
{
    Value *sum = variadic_op(in);
    return divide(sum, scalar_like(sum, in->inputs.count));
}

static Value *divisor(const Import *in)
{
    Value *b = second_operand(in);
    const Exprs *known = is_integer(b->dtype) ? known_elements(b) : NULL;
    Expr *zero = ex_integer(b->dtype, 0);
    if (known) {
        EACH (element, *known)
            require(ex_not(ex_eq(element, zero)), "integer division by zero", NULL, NULL);
    } else if (is_integer(b->dtype)) {
        require_everywhere(b->shape, ex_not(ex_eq(field_of(b).element, zero)), "integer division by zero",
                           NULL, NULL);
    }
    return b;
}

static Value *quotient(Import *in)
{
    return divide(input(in, 0), divisor(in));
}

/* Has the sign of the dividend with `fmod`, and otherwise of the divisor. */
static Value *modulo(Import *in)
{
    Value *b = divisor(in), *zero = scalar_like(b, 0);
    Value *rest = binary(REM, input(in, 0), b);
    if (attr_int(in, "fmod", 0))
        return rest;
    Value *signs_differ = where(binary(LT, b, zero), binary(LT, zero, rest), binary(LT, rest, zero));
    return where(signs_differ, add(rest, b), rest);
}

/* Squares and multiplies, so that it is exact. Only -1, 0 and 1 have powers that are integers and do not
 * overflow outside the bits used here, and for those the parity of the exponent is enough. */
static Expr *integer_power(Expr *base, Expr *exponent)
{
    Expr *one = ex_integer(base->dtype, 1), *zero = ex_integer(I64, 0);
    Expr *negative = ex_lt(exponent, zero), *most = ex_integer(I64, (1 << EXPONENT_BITS) - 1);
    Expr *same_parity = ex_sub(most, ex_and(ex_not(exponent), ex_integer(I64, 1)));
    exponent = ex_select(ex_or(negative, ex_lt(most, exponent)), same_parity, exponent);
    Expr *result = one, *square = base;
    for (int bit = 0; bit < EXPONENT_BITS; bit++) {
        result =
            ex_mul(result, ex_select(ex_eq(ex_and(exponent, ex_integer(I64, 1 << bit)), zero), one, square));
        square = ex_mul(square, square);
    }
    Expr *fraction = ex_and(negative, ex_not(ex_eq(ex_unary(ABS, base), one)));
    return ex_select(fraction, ex_integer(base->dtype, 0), result);
}

/* The exponent may have another type than the base, whose type the result has. */
static Value *power(Import *in)
{
    Value *base = input(in, 0), *exponent = second_operand(in);
    Shape shape = broadcast_shapes(base->shape, exponent->shape);
    Expr *x = load_broadcast(base, shape), *y = resolve_known(load_broadcast(exponent, shape));
    if (is_integer(x->dtype) && is_integer(y->dtype))
        return map(shape, integer_power(x, ex_cast(I64, y)));
    bool fits = is_constant(y) ? constant_value(ex_cast(F32, y)) == constant_value(y) : y->dtype == F32;
    DType exact = x->dtype == F32 && fits ? F32 : F64;
    return map(shape, ex_cast(x->dtype, ex_binary(POW, ex_cast(exact, x), ex_cast(exact, y))));
}

static Value *reciprocal(Import *in)
{
    Value *x = input(in, 0);
    return divide(scalar_like(x, 1), x);
}

/* Zero and NaN stay as they are. */
static Value *sign(Import *in)
{
    Value *x = input(in, 0), *zero = scalar_like(x, 0);
    return where(binary(LT, zero, x), scalar_like(x, 1), where(binary(LT, x, zero), scalar_like(x, -1), x));
}

static Value *bit_shift(Import *in)
{
    need_attr(in, "direction");
    return binary(attr_choice(in, "direction", "LEFT|RIGHT") ? SHR : SHL, input(in, 0), input(in, 1));
}

static Value *is_nan(Import *in)
{
    Value *x = input(in, 0);
    return unary(NOT, binary(EQ, x, x));
}

static Value *is_infinite(Import *in)
{
    Value *x = input(in, 0);
    Value *positive =
        scalar_like(x, attr_int(in, "detect_positive", 1) ? INFINITY : NAN); /* equals nothing */
    Value *negative = scalar_like(x, attr_int(in, "detect_negative", 1) ? -INFINITY : NAN);
    return binary(OR, binary(EQ, x, positive), binary(EQ, x, negative));
}

static Value *choose(Import *in)
{
    return where(input(in, 0), input(in, 1), input(in, 2));
}

const Operator arithmetic_operators[] = {
    {"Abs", unary_op, 1, .op = ABS},
    {"Acos", unary_op, 1, .op = ACOS},
    {"Acosh", unary_op, 1, .op = ACOSH},
    {"Add", binary_op, 2, .op = ADD},
    {"And", binary_op, 2, .op = AND},
    {"Asin", unary_op, 1, .op = ASIN},
    {"Asinh", unary_op, 1, .op = ASINH},
    {"Atan", unary_op, 1, .op = ATAN},
    {"Atanh", unary_op, 1, .op = ATANH},
    {"BitShift", bit_shift, 2},
    {"BitwiseAnd", binary_op, 2, .op = AND},
    {"BitwiseNot", unary_op, 1, .op = NOT},
    {"BitwiseOr", binary_op, 2, .op = OR},
    {"BitwiseXor", binary_op, 2, .op = XOR},
    {"Ceil", unary_op, 1, .op = CEIL},
    {"Cos", unary_op, 1, .op = COS},
    {"Cosh", unary_op, 1, .op = COSH},
    {"Div", quotient, 2},
    {"Equal", binary_op, 2, .op = EQ},
    {"Erf", unary_op, 1, .op = ERF},
    {"Exp", unary_op, 1, .op = EXP},
    {"Floor", unary_op, 1, .op = FLOOR},
    {"Greater", swapped_op, 2, .op = LT},
    {"GreaterOrEqual", swapped_op, 2, .op = LE},
    {"IsInf", is_infinite, 1, WIDENED},
    {"IsNaN", is_nan, 1, WIDENED},
    {"Less", binary_op, 2, .op = LT},
    {"LessOrEqual", binary_op, 2, .op = LE},
    {"Log", unary_op, 1, .op = LOG},
    {"Max", variadic_op, ANY_NUMBER, .op = MAX},
    {"Mean", variadic_mean, ANY_NUMBER, WIDENED, ADD},
    {"Min", variadic_op, ANY_NUMBER, .op = MIN},
    {"Mod", modulo, 2, WIDENED},
    {"Mul", binary_op, 2, .op = MUL},
    {"Neg", unary_op, 1, .op = NEG},
    {"Not", unary_op, 1, .op = NOT},
    {"Or", binary_op, 2, .op = OR},
    {"Pow", power, 2, WIDENED},
    {"Reciprocal", reciprocal, 1},
    {"Round", unary_op, 1, .op = ROUND},
    {"Sign", sign, 1, WIDENED},
    {"Sin", unary_op, 1, .op = SIN},
    {"Sinh", unary_op, 1, .op = SINH},
    {"Sqrt", unary_op, 1, .op = SQRT},
    {"Sub", binary_op, 2, .op = SUB},
    {"Sum", variadic_op, ANY_NUMBER, WIDENED, ADD},
    {"Tan", unary_op, 1, .op = TAN},
    {"Tanh", unary_op, 1, .op = TANH},
    {"Where", choose, 3},
    {"Xor", binary_op, 2, .op = XOR},
    {0},
};
