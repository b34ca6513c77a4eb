/* Spectra, and the windows and filter banks that go with them. A signal's last axis holds its real part and,
 * if there is one, its imaginary part. */
#include <math.h>

#include "frontend/fourier.h"
#include "frontend/integers.h"

enum { AXIS_INPUT_OPSET = 20 };

/* The signal x at `from`, which lacks the last axis, where `present` holds and else 0. */
static Complex gather_signal(Value *x, Shape shape, Index from, Expr *present)
{
    Expr *parts = shape_last(x->shape), *zero = ex_number(x->dtype, 0);
    require(ex_within(ex_plus(parts, -1), ex_index(2)), "the last axis must have 1 or 2 elements, not {}",
            parts, NULL);
    Expr *real = ex_guard(present, ex_load(x, shape_append(from, ex_index(0))), zero);
    Expr *imaginary = ex_guard(ex_and(present, ex_lt(ex_index(1), parts)),
                               ex_load(x, shape_append(from, ex_index(1))), zero);
    return (Complex){map(shape, real), map(shape, imaginary)};
}

static Value *interleaved(Complex x, Expr *length)
{
    Shape shape = shape_with(x.real->shape, 0, length), pairs = shape_append(shape, ex_index(2));
    Index at = index_over(shape);
    return map(pairs, ex_select(ex_eq(shape_last(index_over(pairs)), ex_index(0)), ex_load(x.real, at),
                                ex_load(x.imaginary, at)));
}

static Expr *checked_length(Expr *length)
{
    require(ex_within(ex_plus(length, -1), ex_index(INT32_MAX)), "a length or step of {} is out of range",
            length, NULL);
    return bind_index(length, 1, INT32_MAX);
}

static Expr *one_side(Expr *length)
{
    return ex_plus(ex_floordiv(length, ex_index(2)), 1);
}

/* x is [outer, bins, inner, parts], one side of a real signal's spectrum. The other is its mirrored
 * conjugate. */
static Complex both_sides(Value *x, Shape shape)
{
    Index at = index_over(shape);
    Expr *bin = ex_min(at.at[0], ex_sub(shape.at[0], at.at[0]));
    Complex z = gather_signal(x, shape, TUPLE(at.at[1], bin, at.at[2]), ex_lt(bin, x->shape.at[1]));
    Expr *imaginary = field_of(z.imaginary).element;
    return (Complex){z.real,
                     map(shape, ex_select(ex_eq(bin, at.at[0]), imaginary, ex_unary(NEG, imaginary)))};
}

static Value *dft(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, MAX_RANK, "the input");
    int last = x->shape.rank - 1;
    Expr *stated = ex_integer(I64, in->opset < AXIS_INPUT_OPSET ? attr_int(in, "axis", 1) : -2);
    Expr *axis = checked_axis_of(optional_scalar(in, 2, stated), x->shape.rank);
    require(ex_lt(axis, ex_index(last)), "the axis cannot be the last", NULL, NULL);
    Shape signal = shape_range(x->shape, 0, last), split = around_axis(signal, axis);
    bool inverse = attr_int(in, "inverse", 0), onesided = attr_int(in, "onesided", 0);
    Expr *size = split.at[1], *usual = inverse && onesided ? ex_times(ex_plus(size, -1), 2) : size;
    Expr *length = checked_length(to_index(optional_scalar(in, 1, usual)));

    Value *rows = reshape(x, shape_append(split, shape_last(x->shape))), *y;
    Shape shape = TUPLE(length, split.at[0], split.at[2]);
    Index at = index_over(shape);
    if (inverse && onesided) {
        y = reshape(inverse_fourier(both_sides(rows, shape)).real, shape_append(shape, ex_index(1)));
    } else {
        Complex z = gather_signal(rows, shape, TUPLE(at.at[1], at.at[0], at.at[2]), ex_lt(at.at[0], size));
        y = interleaved(inverse ? inverse_fourier(z) : fourier(z), onesided ? one_side(length) : length);
    }
    for (int k = 0; k < last; k++)
        signal.at[k] = ex_select(ex_eq(axis, ex_index(k)), y->shape.at[0], signal.at[k]);
    return reshape(move_axis(y, 0, 1), shape_append(signal, shape_last(y->shape)));
}

static Value *stft(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, 3, "the signal");
    if (x->shape.rank == 2) /* as PyTorch exports a real one */
        x = reshape(x, shape_append(x->shape, ex_index(1)));
    Expr *size = x->shape.at[1], *step = checked_length(to_index(input_scalar(in, 1)));
    Expr *usual = has_input(in, 2) ? element_count(input(in, 2)->shape) : size;
    Expr *length = checked_length(to_index(optional_scalar(in, 3, usual)));
    require(ex_le(length, size), "a frame of {} does not fit a signal of {}", length, size);
    Shape shape = TUPLE(length, x->shape.at[0], ex_plus(ex_floordiv(ex_sub(size, length), step), 1));
    Index at = index_over(shape);
    Complex frames =
        gather_signal(x, shape, TUPLE(at.at[1], ex_add(ex_mul(at.at[2], step), at.at[0])), ex_bool(true));
    if (has_input(in, 2)) {
        Value *window = with_shape(input(in, 2), TUPLE(length), "the window");
        Expr *weight = ex_load(window, TUPLE(at.at[0]));
        frames = (Complex){map(shape, ex_mul(ex_load(frames.real, at), weight)),
                           map(shape, ex_mul(ex_load(frames.imaginary, at), weight))};
    }
    bool onesided = attr_int(in, "onesided", 1);
    return move_axis(interleaved(fourier(frames), onesided ? one_side(length) : length), 0, 2);
}

static Expr *real(double value)
{
    return ex_number(F64, value);
}

/* a - b cos t + c cos 2t, for t over one turn. */
static Value *cosine_window(const Import *in, double a, double b, double c)
{
    Expr *size = checked_size(to_index(input_scalar(in, 0)));
    Expr *period = ex_cast(F64, attr_int(in, "periodic", 1) ? size : ex_plus(size, -1));
    Expr *t = ex_div(ex_mul(ex_cast(F64, ex_variable(0, size)), real(2 * M_PI)), period);
    Expr *sum = ex_sub(real(a), ex_mul(real(b), ex_unary(COS, t)));
    sum = ex_add(sum, ex_mul(real(c), ex_unary(COS, ex_times(t, 2))));
    return map(TUPLE(size), ex_cast(attr_dtype(in, "output_datatype", F32), sum));
}

static Value *blackman_window(Import *in)
{
    return cosine_window(in, 0.42, 0.5, 0.08);
}

static Value *hamming_window(Import *in)
{
    return cosine_window(in, 25.0 / 46, 21.0 / 46, 0);
}

static Value *hann_window(Import *in)
{
    return cosine_window(in, 0.5, 0.5, 0);
}

/* The mel scale, but for a factor that cancels. */
enum { MEL_KNEE_HERTZ = 700 };

static Expr *to_mel(Expr *hertz)
{
    return ex_unary(LOG1P, ex_div(ex_cast(F64, hertz), real(MEL_KNEE_HERTZ)));
}

/* Band k is a triangle over the bins of corners k to k + 2, which are evenly spaced in mels. */
static Value *mel_weight_matrix(Import *in)
{
    Expr *bands = checked_size(to_index(input_scalar(in, 0)));
    Expr *length = checked_length(to_index(input_scalar(in, 1))), *rate = ex_cast(F64, input_scalar(in, 2));
    Expr *low = to_mel(input_scalar(in, 3));
    Expr *high = to_mel(input_scalar(in, 4)), *count = ex_plus(bands, 2);
    Expr *step = ex_div(ex_sub(high, low), ex_cast(F64, count));
    Expr *mel = ex_add(low, ex_mul(ex_cast(F64, ex_variable(0, count)), step));
    Expr *hertz = ex_times(ex_unary(EXPM1, mel), MEL_KNEE_HERTZ);
    Value *corners =
        map(TUPLE(count), ex_unary(FLOOR, ex_div(ex_mul(ex_cast(F64, ex_plus(length, 1)), hertz), rate)));

    Shape shape = TUPLE(one_side(length), bands);
    Index at = index_over(shape);
    Expr *bin = ex_cast(F64, at.at[0]), *peak = ex_load(corners, TUPLE(ex_plus(at.at[1], 1)));
    Expr *foot = ex_select(ex_lt(bin, peak), ex_load(corners, TUPLE(at.at[1])),
                           ex_load(corners, TUPLE(ex_plus(at.at[1], 2))));
    Expr *slope =
        ex_select(ex_eq(foot, peak), real(0), ex_max(ex_div(ex_sub(bin, foot), ex_sub(peak, foot)), real(0)));
    return map(shape,
               ex_cast(attr_dtype(in, "output_datatype", F32), ex_select(ex_eq(bin, peak), real(1), slope)));
}

const Operator signal_operators[] = {
    {"BlackmanWindow", blackman_window, 1},
    {"DFT", dft, 3, WIDENED},
    {"HammingWindow", hamming_window, 1},
    {"HannWindow", hann_window, 1},
    {"MelWeightMatrix", mel_weight_matrix, 5},
    {"STFT", stft, 4, WIDENED},
    {0},
};
