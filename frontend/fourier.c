/* A power of two takes a loop of Stockham's radix-2 stages, which need no reordering and read contiguously.
 * Bluestein's identity turns any other length, or one that is not known yet, into a convolution of such a
 * size. */
#include "frontend/fourier.h"

#include <math.h>

#include "ir/control.h"

enum { MOST_STAGES = 60 };

typedef struct {
    Expr *real, *imaginary;
} Number;

static Number load_number(Complex x, Index at)
{
    return (Number){ex_load(x.real, at), ex_load(x.imaginary, at)};
}

static Complex map_numbers(Shape shape, Number z)
{
    return (Complex){map(shape, z.real), map(shape, z.imaginary)};
}

static Complex reshaped(Complex x, Shape shape)
{
    Value *real = reshape(x.real, shape);
    return (Complex){real, reshape(x.imaginary, shape)};
}

static Number times(Number a, Number b)
{
    return (Number){ex_sub(ex_mul(a.real, b.real), ex_mul(a.imaginary, b.imaginary)),
                    ex_add(ex_mul(a.real, b.imaginary), ex_mul(a.imaginary, b.real))};
}

/* Multiplies each slice of x by its own element of a vector, which may be shorter than x. */
static Complex scaled(Complex x, Complex factors)
{
    Shape shape = shape_with(x.real->shape, 0, factors.real->shape.at[0]);
    Index at = index_over(shape);
    return map_numbers(shape, times(load_number(x, at), load_number(factors, TUPLE(at.at[0]))));
}

/* exp(-i pi numerator / denominator), from indices. */
static Number turn(DType dtype, Expr *numerator, Expr *denominator)
{
    Expr *angle = ex_div(ex_mul(ex_cast(F64, numerator), ex_number(F64, -M_PI)), ex_cast(F64, denominator));
    return (Number){ex_cast(dtype, ex_unary(COS, angle)), ex_cast(dtype, ex_unary(SIN, angle))};
}

static Expr *two_to_the(Expr *exponent)
{
    return ex_max(ex_cast(INDEX, ex_binary(SHL, ex_integer(I64, 1), ex_cast(I64, exponent))), ex_index(1));
}

/* The least exponent for which 2 to its power is at least n. */
static Expr *stages_for(Expr *n)
{
    Shape exponents = TUPLE(ex_index(MOST_STAGES));
    Expr *short_of_n = ex_lt(two_to_the(index_over(exponents).at[0]), n);
    return bind_index(ex_load(reduce_terms(ADD, NO_AXES, exponents, ex_cast(I64, short_of_n)), NO_AXES), 0,
                      MOST_STAGES);
}

/* Joins pairs of transforms of length `done`, which x holds with their frequency as the slowest axis. */
static Complex butterflies(Complex x, Complex twiddles, Expr *done)
{
    Shape whole = x.real->shape;
    Expr *pairs = ex_floordiv(twiddles.real->shape.at[0], done), *two = ex_index(2);
    Expr *run = ex_mul(pairs, element_count(shape_remove(whole, 0)));
    Complex halves = reshaped(x, TUPLE(done, two, run));
    Shape shape = TUPLE(two, done, run);
    Index at = index_over(shape);
    Number twiddle = load_number(twiddles, TUPLE(ex_mul(at.at[1], pairs)));
    Expr *sign = ex_cast(x.real->dtype, ex_plus(ex_times(at.at[0], -2), 1));
    Number even = load_number(halves, TUPLE(at.at[1], ex_index(0), at.at[2]));
    Number odd = times(load_number(halves, TUPLE(at.at[1], ex_index(1), at.at[2])),
                       (Number){ex_mul(sign, twiddle.real), ex_mul(sign, twiddle.imaginary)});
    Number sum = {ex_add(even.real, odd.real), ex_add(even.imaginary, odd.imaginary)};
    return reshaped(map_numbers(shape, sum), whole);
}

/* The first axis has 2 to the power of `stages` elements. */
static Complex radix_two(Complex x, Expr *stages)
{
    if (is_number(stages, 0))
        return x;
    DType dtype = x.real->dtype;
    Expr *half = ex_floordiv(x.real->shape.at[0], ex_index(2));
    Complex twiddles = map_numbers(TUPLE(half), turn(dtype, ex_variable(0, half), half));
    Loop loop = {stages, ex_symbol("stage", 0, MOST_STAGES, 0), .initial = VALUES_OF(x.real, x.imaginary)};
    loop.body = region_open();
    Value *real = region_param(dtype, x.real->shape), *imaginary = region_param(dtype, x.real->shape);
    Complex next = butterflies((Complex){real, imaginary}, twiddles, two_to_the(loop.iteration));
    region_close(VALUES_OF(next.real, next.imaginary));
    Values last = build_loop(loop);
    return (Complex){last.at[0], last.at[1]};
}

/* A transform between two of these runs backwards. */
static Complex swapped(Complex x)
{
    return (Complex){x.imaginary, x.real};
}

static Complex divided(Complex x, Expr *count)
{
    Value *divisor = scalar(ex_cast(x.real->dtype, count));
    return (Complex){divide(x.real, divisor), divide(x.imaginary, divisor)};
}

/* Element k is x's element `position`, an expression of k, or 0 where that is past x's end. */
static Complex spread(Complex x, Expr *size, Expr *position)
{
    Shape shape = shape_with(x.real->shape, 0, size);
    Number z = load_number(x, shape_with(index_over(shape), 0, position));
    Expr *inside = ex_lt(position, x.real->shape.at[0]), *zero = ex_number(z.real->dtype, 0);
    return map_numbers(shape, (Number){ex_guard(inside, z.real, zero), ex_guard(inside, z.imaginary, zero)});
}

/* As 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution between two products with a chirp. */
static Complex bluestein(Complex x)
{
    Expr *n = x.real->shape.at[0], *j = ex_variable(0, n);
    Expr *stages = stages_for(ex_plus(ex_times(n, 2), -1)), *size = two_to_the(stages),
         *k = ex_variable(0, size);
    Complex chirp = map_numbers(TUPLE(n), turn(x.real->dtype, ex_mod(ex_mul(j, j), ex_times(n, 2)), n));
    Complex conjugate = {chirp.real, unary(NEG, chirp.imaginary)};
    Complex filter = radix_two(spread(conjugate, size, ex_min(k, ex_sub(size, k))), stages);
    Complex spectrum = radix_two(spread(scaled(x, chirp), size, k), stages);
    return scaled(swapped(radix_two(swapped(scaled(spectrum, divided(filter, size))), stages)), chirp);
}

Complex fourier(Complex x)
{
    Expr *n = x.real->shape.at[0];
    return is_constant(n) && (n->low & (n->low - 1)) == 0 ? radix_two(x, stages_for(n)) : bluestein(x);
}

Complex inverse_fourier(Complex x)
{
    return divided(swapped(fourier(swapped(x))), x.real->shape.at[0]);
}
