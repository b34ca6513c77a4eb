/* Random operators, without state: a draw is a hash of the run's seed, the node, the iterations of the loops
 * around it and the element's position. So it is an ordinary expression, which may be fused, repeated or run
 * on any thread, and the draws of two nodes are never mistaken for each other. */
#include <float.h>
#include <math.h>

#include "frontend/integers.h"
#include "frontend/scope.h"

enum { BOOL_MASK_OPSET = 10 };

static Expr *word(uint64_t bits)
{
    return ex_integer(U64, (int64_t)bits);
}

static Expr *folded(Expr *x, int shift)
{
    return ex_binary(XOR, x, ex_binary(SHR, x, ex_integer(U64, shift)));
}

/* Number `position` of the SplitMix64 sequence that starts from `key`. */
static Expr *split_mix(Expr *key, Expr *position)
{
    Expr *x = ex_add(key, ex_mul(ex_plus(ex_cast(U64, position), 1), word(0x9e3779b97f4a7c15)));
    x = ex_mul(folded(x, 30), word(0xbf58476d1ce4e5b9));
    x = ex_mul(folded(x, 27), word(0x94d049bb133111eb));
    return folded(x, 31);
}

/* A scalar that selects the node's sequence. Nodes with the same `seed` attribute share one. */
static Value *new_key(const Import *in)
{
    Model *model = in->scope->model;
    if (!model->graph->seed)
        model->graph->seed = ex_symbol("seed", 0, MAX_EXTENT, 0);
    const OnnxAttribute *seed = find_attribute(in, "seed").value;
    uint64_t salt = seed ? hash_combine(hash_bytes(&seed->real, sizeof seed->real), (uint64_t)seed->integer)
                         : ++model->random_nodes;
    Value *key = scalar(split_mix(ex_cast(U64, model->graph->seed), word(salt)));
    EACH (iteration, model->iterations)
        key = scalar(split_mix(field_of(key).element, iteration));
    return key;
}

/* Uniform on [0, 1), in the arithmetic type of `dtype`. */
static Expr *fraction(Value *key, Expr *position, DType dtype)
{
    if (!is_float(dtype))
        fail("the type must be a float, not %s", dtype_name(dtype));
    DType real = dtype_info(dtype)->arithmetic;
    int digits = real == F64 ? DBL_MANT_DIG : FLT_MANT_DIG;
    Expr *bits = ex_binary(SHR, split_mix(field_of(key).element, position), ex_integer(U64, 64 - digits));
    return ex_mul(ex_cast(real, bits), ex_number(real, ldexp(1, -digits)));
}

static Value *fractions(const Import *in, Shape shape, DType dtype)
{
    return map(shape, fraction(new_key(in), flatten(index_over(shape), shape), dtype));
}

static Value *uniform(const Import *in, Shape shape, DType dtype)
{
    double low = attr_float(in, "low", 0), high = attr_float(in, "high", 1);
    Value *u = fractions(in, shape, dtype);
    return cast(dtype, add(mul(u, scalar_like(u, high - low)), scalar_like(u, low)));
}

/* By the transform of Box and Muller, from two uniform draws. */
static Value *normal(const Import *in, Shape shape, DType dtype)
{
    Value *key = new_key(in);
    Expr *position = ex_times(flatten(index_over(shape), shape), 2);
    Value *u = map(shape, fraction(key, position, dtype));
    Value *v = map(shape, fraction(key, ex_plus(position, 1), dtype));
    Value *radius = unary(SQRT, mul(unary(LOG, sub(scalar_like(u, 1), u)), scalar_like(u, -2)));
    Value *z = mul(radius, unary(COS, mul(v, scalar_like(v, 2 * M_PI))));
    Value *spread = mul(z, scalar_like(z, attr_float(in, "scale", 1)));
    return cast(dtype, add(spread, scalar_like(z, attr_float(in, "mean", 0))));
}

typedef Value *Distribution(const Import *in, Shape shape, DType dtype);

static Value *draw(const Import *in, Distribution *distribution)
{
    need_attr(in, "shape");
    DType dtype = attr_dtype(in, "dtype", F32);
    return distribution(in, checked_sizes(attr_integers(in, "shape")), dtype);
}

static Value *draw_like(const Import *in, Distribution *distribution)
{
    Value *x = input(in, 0);
    return distribution(in, x->shape, attr_dtype(in, "dtype", x->dtype));
}

static Value *random_uniform(Import *in)
{
    return draw(in, uniform);
}

static Value *random_uniform_like(Import *in)
{
    return draw_like(in, uniform);
}

static Value *random_normal(Import *in)
{
    return draw(in, normal);
}

static Value *random_normal_like(Import *in)
{
    return draw_like(in, normal);
}

static Value *bernoulli(Import *in)
{
    Value *p = input(in, 0);
    return cast(attr_dtype(in, "dtype", p->dtype), binary(LT, fractions(in, p->shape, p->dtype), widen(p)));
}

/* The class drawn is the number of running totals that a uniform share of the whole reaches. */
static Value *multinomial(Import *in)
{
    Value *logits = cast(F64, input(in, 0));
    need_rank(logits, 2, 2, "the input");
    Expr *classes = logits->shape.at[1], *last = ex_plus(classes, -1);
    require(ex_lt(ex_index(0), classes), "there are no classes to draw from", NULL, NULL);
    Value *totals = scan(ADD, unary(EXP, sub(logits, reduce(MAX, logits, 1U << 1, true))), 1);
    Shape shape = shape_with(logits->shape, 1, ex_index(attr_positive(in, "sample_size", 1)));
    Value *shares = mul(fractions(in, shape, F64), slice(totals, 1, last, ex_index(1), ex_index(1)));
    Shape others = TUPLE(ex_max(last, ex_index(0)));
    Index at = index_over(shape_join(shape, others));
    Expr *reached = ex_le(ex_load(totals, shape_remove(at, 1)), ex_load(shares, shape_remove(at, 2)));
    return cast(attr_dtype(in, "dtype", I32), reduce_terms(ADD, shape, others, ex_cast(I64, reached)));
}

/* In training, zeroes a share of the elements and scales the rest up to match. */
static Value *dropout(Import *in)
{
    Value *x = input(in, 0);
    Expr *given = ex_cast(F32, optional_scalar(in, 1, ex_number(F32, 0.5)));
    Expr *zero = ex_number(F32, 0), *one = ex_number(F32, 1);
    Expr *ratio = ex_select(ex_cast(BOOL, optional_scalar(in, 2, ex_bool(false))), given, zero);
    if (is_number(ratio, 0)) {
        set_output(in, 1, map(x->shape, ex_integer(in->opset < BOOL_MASK_OPSET ? x->dtype : BOOL, 1)));
        return x;
    }
    require(ex_and(ex_le(zero, ratio), ex_lt(ratio, one)), "the ratio must be at least 0 and below 1", NULL,
            NULL);
    Value *kept = binary(LE, scalar(ratio), fractions(in, x->shape, F32)), *wide = widen(x);
    Value *scale = cast(wide->dtype, scalar(ex_div(one, ex_sub(one, ratio))));
    set_output(in, 1, kept);
    return cast(x->dtype, where(kept, mul(wide, scale), scalar_like(wide, 0)));
}

const Operator random_operators[] = {
    {"Bernoulli", bernoulli, 1},
    {"Dropout", dropout, 3},
    {"Multinomial", multinomial, 1},
    {"RandomNormal", random_normal, 0},
    {"RandomNormalLike", random_normal_like, 1},
    {"RandomUniform", random_uniform, 0},
    {"RandomUniformLike", random_uniform_like, 1},
    {0},
};
