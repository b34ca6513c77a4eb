/* Between integers and their next quantization, files spell out scales, a bias, a ReLU and a division. All
 * that is linear but for the bounds, so it is gathered into one factor for each term, and the bounds join
 * those of the quantization. What quantizes a real number is left exactly as it is. */
#include <math.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "transforms/integers/parts.h"
#include "transforms/views.h"

enum { MAX_TERMS = 8, MAX_SIZE = 400 };

static bool is_per_channel(Expr *e, Shape shape)
{
    return !ex_uses(e, ACC) && is_fixed(e, shape.rank ? shape.rank - 1 : 0) &&
           (!e->variables || is_constant(shape_last(shape)));
}

Expr *per_channel_constant(Expr *e, Shape shape)
{
    if (is_constant(e) || !is_per_channel(e, shape))
        return is_constant(e) && isfinite(constant_value(e)) ? e : NULL;
    Shape own = e->variables ? TUPLE(shape_last(shape)) : NO_AXES;
    Index at = own.rank ? shape_with(shape, shape.rank - 1, index_over(own).at[0]) : NO_AXES;
    Value *values = evaluate_node(map(own, ex_at(e, at))->node);
    const float *data = constant_data(values);
    for (int64_t i = 0; i < static_count(own); i++)
        if (!isfinite(data[i]))
            return NULL;
    return own.rank ? ex_load(values, TUPLE(shape_last(index_over(shape)))) : ex_number(F32, data[0]);
}

/* Whether `e` is f32(i32(x) - zero), for an x of 8 bits or fewer and a constant. */
static bool is_centred(Expr *e, Quantized *x)
{
    if (e->op != CAST || e->dtype != F32)
        return false;
    Expr *inner = e->args[0];
    bool shifted = inner->op == SUB && is_constant(inner->args[1]);
    *x = (Quantized){shifted ? inner->args[0] : inner, shifted ? inner->args[1] : ex_integer(I32, 0),
                     ex_number(F32, 1)};
    while (x->stored->op == CAST && x->stored->dtype != x->stored->args[0]->dtype &&
           is_byte_integer(x->stored->args[0]->dtype) && !is_quantization(x->stored, &(Rounding){0}))
        x->stored = x->stored->args[0];
    return is_byte_integer(x->stored->dtype) && x->zero->dtype == I32 && ex_dequantize(*x) == e;
}

/* The sum of the terms times their factors, and of the bias. Those two are F64. */
typedef struct {
    Shape shape;
    Expr *terms[MAX_TERMS], *factors[MAX_TERMS], *bias;
    int count;
    bool from_integers, failed;
} Linear;

static Expr *wide(Expr *e)
{
    return ex_cast(F64, e);
}

static Expr *linear_value(Linear *sum);
static void gather(Linear *sum, Expr *e, Expr *factor);

static void add_term(Linear *sum, Expr *term, Expr *factor)
{
    sum->failed |= sum->count == MAX_TERMS;
    if (sum->failed)
        return;
    sum->from_integers |= ex_uses(term, ROUND) || (term->op == CAST && is_integer(term->args[0]->dtype));
    sum->terms[sum->count] = term;
    sum->factors[sum->count++] = factor;
}

/* A positive factor passes through a bound. */
static bool gather_bounded(Linear *sum, Expr *e, Expr *factor)
{
    if ((e->op != MIN && e->op != MAX) || !is_constant(e->args[1]) || !is_constant(factor) ||
        !(constant_value(factor) > 0))
        return false;
    Linear inner = {sum->shape, .bias = ex_number(F64, -0.0)};
    gather(&inner, e->args[0], factor);
    Expr *value = inner.from_integers && !ex_uses(e, ROUND) ? linear_value(&inner) : NULL;
    if (!value)
        return false;
    add_term(sum, ex_binary(e->op, value, ex_cast(F32, ex_mul(wide(e->args[1]), factor))), ex_number(F64, 1));
    sum->from_integers = true;
    return true;
}

static void gather(Linear *sum, Expr *e, Expr *factor)
{
    bool scales = e->op == MUL || e->op == DIV;
    if (is_per_channel(e, sum->shape)) {
        sum->bias = ex_add(sum->bias, ex_mul(wide(e), factor));
    } else if (e->op == ADD || e->op == SUB) {
        gather(sum, e->args[0], factor);
        gather(sum, e->args[1], e->op == ADD ? factor : ex_unary(NEG, factor));
    } else if (scales && is_per_channel(e->args[1], sum->shape)) {
        gather(sum, e->args[0], ex_binary(e->op, factor, wide(e->args[1])));
    } else if (e->op == MUL && is_per_channel(e->args[0], sum->shape)) {
        gather(sum, e->args[1], ex_mul(factor, wide(e->args[0])));
    } else if (!gather_bounded(sum, e, factor)) {
        add_term(sum, e, factor);
    }
}

static bool has_bias(const Linear *sum)
{
    return !is_number(sum->bias, 0);
}

/* Where there is an addition anyway, it takes the zero points too. Returns NULL if some constant
 * overflows. */
static Expr *linear_value(Linear *sum)
{
    Quantized x;
    for (int i = 0; i < sum->count; i++) {
        if ((has_bias(sum) || sum->count > 1) && is_centred(sum->terms[i], &x)) {
            sum->terms[i] = ex_cast(F32, x.stored);
            sum->bias = ex_sub(sum->bias, ex_mul(wide(x.zero), sum->factors[i]));
        }
    }
    Expr *value = has_bias(sum) ? per_channel_constant(ex_cast(F32, sum->bias), sum->shape) : NULL;
    if (sum->failed || (has_bias(sum) && !value))
        return NULL;
    for (int i = sum->count - 1; i >= 0; i--) {
        Expr *factor = per_channel_constant(ex_cast(F32, sum->factors[i]), sum->shape);
        if (!factor)
            return NULL;
        value = value ? ex_ternary(FMA, sum->terms[i], factor, value) : ex_mul(sum->terms[i], factor);
    }
    return value;
}

/* Rounding keeps the order, so a bound on the steps is one on the result. */
static Rounding take_bounds(Rounding how)
{
    while ((how.steps->op == MIN || how.steps->op == MAX) && is_constant(how.steps->args[1]) &&
           is_constant(how.zero)) {
        double bound = nearbyint(constant_value(how.steps->args[1])) + constant_value(how.zero);
        if (isnan(bound))
            break;
        *(how.steps->op == MIN ? &how.high : &how.low) = fmin(fmax(bound, how.low), how.high);
        how.steps = how.steps->args[0];
    }
    return how;
}

static Expr *requantize(Expr *e, Rounding how, Shape shape)
{
    Linear sum = {shape, .bias = ex_number(F64, -0.0)};
    if (e->size <= MAX_SIZE)
        gather(&sum, how.steps, ex_number(F64, 1));
    how.steps = sum.from_integers ? linear_value(&sum) : NULL;
    if (!how.steps)
        return e;
    Quantized x;
    e = ex_quantize(take_bounds(how));
    bool undoes =
        is_centred(how.steps, &x) && ex_quantize(rounding_to(x.stored->dtype, how.steps, x.zero)) == e;
    return undoes ? x.stored : e;
}

static Expr *simplify_step(Expr *e, void *shape)
{
    Rounding how;
    Quantized x;
    if (is_quantization(e, &how))
        return requantize(e, how, *(Shape *)shape);
    if (!is_centred(e, &x) || !is_quantization(x.stored, &how) || how.zero != ex_cast(F32, x.zero))
        return e;
    /* What is dequantized at once need not become an integer. */
    double zero = constant_value(x.zero);
    return ex_unary(ROUND,
                    ex_clamp(how.steps, ex_number(F32, how.low - zero), ex_number(F32, how.high - zero)));
}

Expr *simplify_requantizations(Expr *e, Shape shape)
{
    return ex_rewrite(e, OP_BIT(ROUND), simplify_step, &shape);
}
