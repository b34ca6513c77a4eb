/* Sizes and padding are expressions, so SAME padding and ceil_mode hold for dynamic inputs too. */
#include "frontend/window.h"

#include <inttypes.h>
#include <limits.h>

typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } Padding;

Shape spatial_shape(const Value *x)
{
    need_rank(x, 3, 2 + MAX_WINDOW_RANK, "the input");
    return shape_range(x->shape, 2, x->shape.rank);
}

/* An absent list has the smallest valid value throughout. */
static void read_list(const Import *in, const char *name, int count, int smallest, int *values)
{
    Integers given = attr_ints(in, name);
    if (given.count && given.count != count)
        fail("attribute '%s' has %d values, but %d are needed", name, given.count, count);
    for (int i = 0; i < count; i++) {
        int64_t value = given.count ? given.at[i] : smallest;
        if (value < smallest || value > INT_MAX)
            fail("attribute '%s' holds %" PRId64 "; it must be from %d to %d", name, value, smallest,
                 INT_MAX);
        values[i] = (int)value;
    }
}

Shape kernel_shape(const Import *in, int rank)
{
    int taps[MAX_WINDOW_RANK];
    need_attr(in, "kernel_shape");
    read_list(in, "kernel_shape", rank, 1, taps);
    Shape kernel = {rank};
    for (int axis = 0; axis < rank; axis++)
        kernel.at[axis] = ex_index(taps[axis]);
    return kernel;
}

Shape kernel_of_weights(const Import *in, const Value *w)
{
    Shape kernel = spatial_shape(w);
    Shape stated = has_attr(in, "kernel_shape") ? kernel_shape(in, kernel.rank) : kernel;
    for (int axis = 0; axis < kernel.rank; axis++)
        require_equal(stated.at[axis], kernel.at[axis], "the sizes in kernel_shape and of the weights");
    return kernel;
}

static Expr *span_of(const Window *window, int axis)
{
    return ex_plus(ex_times(ex_plus(window->kernel.at[axis], -1), window->dilations[axis]), 1);
}

static void pad_same(Window *window, int axis, Padding padding)
{
    Expr *size = window->space.at[axis], *places = ex_ceildiv(size, ex_index(window->strides[axis]));
    Expr *covered = ex_add(ex_times(ex_plus(places, -1), window->strides[axis]), span_of(window, axis));
    Expr *total = ex_max(ex_sub(covered, size), ex_index(0)), *half = ex_floordiv(total, ex_index(2));
    window->before.at[axis] = padding == SAME_UPPER ? half : ex_sub(total, half);
    window->after.at[axis] = ex_sub(total, window->before.at[axis]);
    window->places.at[axis] = places;
}

static void pad_explicitly(Window *window, int axis, int before, int after)
{
    Expr *size = window->space.at[axis], *stride = ex_index(window->strides[axis]);
    Expr *padded = ex_plus(size, (int64_t)before + after), *slack = ex_sub(padded, span_of(window, axis));
    Expr *places = ex_plus(window->ceil_mode ? ex_ceildiv(slack, stride) : ex_floordiv(slack, stride), 1);
    if (window->ceil_mode) /* no window starts past the input */
        places = ex_min(places, ex_ceildiv(ex_plus(size, before), stride));
    require(ex_le(ex_index(0), places), "a window of {} does not fit a padded size of {}",
            span_of(window, axis), padded);
    window->before.at[axis] = ex_index(before);
    window->after.at[axis] = ex_index(after);
    window->places.at[axis] = places;
}

Window read_window(const Import *in, Shape space, Shape kernel)
{
    int rank = space.rank, pads[2 * MAX_WINDOW_RANK] = {0};
    Window window = {space, kernel, {rank}, {rank}, {rank}, .ceil_mode = attr_int(in, "ceil_mode", 0)};
    Padding padding = attr_choice(in, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER");
    read_list(in, "strides", rank, 1, window.strides);
    read_list(in, "dilations", rank, 1, window.dilations);
    if (padding == EXPLICIT)
        read_list(in, "pads", 2 * rank, 0, pads);
    for (int axis = 0; axis < rank; axis++) {
        if (padding == SAME_UPPER || padding == SAME_LOWER)
            pad_same(&window, axis, padding);
        else
            pad_explicitly(&window, axis, pads[axis], pads[rank + axis]);
    }
    return window;
}

Window read_transposed_window(const Import *in, Shape places, Shape kernel)
{
    int rank = places.rank, pads[2 * MAX_WINDOW_RANK] = {0}, extra[MAX_WINDOW_RANK],
        sizes[2 + MAX_WINDOW_RANK];
    Window window = {{rank}, kernel, {rank}, {rank}, places};
    Padding padding = attr_choice(in, "auto_pad", "NOTSET|VALID|SAME_UPPER|SAME_LOWER");
    int stated = attr_ints(in, "output_shape").count, skipped = stated == 2 + rank ? 2 : 0; /* N and C */
    read_list(in, "strides", rank, 1, window.strides);
    read_list(in, "dilations", rank, 1, window.dilations);
    read_list(in, "output_padding", rank, 0, extra);
    read_list(in, "output_shape", skipped + rank, 0, sizes);
    if (padding == EXPLICIT)
        read_list(in, "pads", 2 * rank, 0, pads);
    for (int axis = 0; axis < rank; axis++) {
        Expr *last_start = ex_times(ex_plus(places.at[axis], -1), window.strides[axis]);
        Expr *full = ex_plus(ex_add(last_start, span_of(&window, axis)), extra[axis]);
        Expr *before = ex_index(pads[axis]), *size = ex_plus(ex_sub(full, before), -pads[rank + axis]);
        if (stated || padding == SAME_UPPER || padding == SAME_LOWER) {
            size = stated ? ex_index(sizes[skipped + axis]) : ex_times(places.at[axis], window.strides[axis]);
            Expr *total = ex_max(ex_sub(full, size), ex_index(0));
            before = ex_floordiv(ex_plus(total, padding != SAME_UPPER), ex_index(2));
        }
        require(ex_le(ex_index(0), size), "padding leaves an output size of {}", size, NULL);
        window.space.at[axis] = size;
        window.before.at[axis] = before;
        window.after.at[axis] = ex_sub(ex_sub(full, size), before);
    }
    return window;
}

Expr *tap_position(const Window *window, int axis, Expr *place, Expr *tap)
{
    Expr *start = ex_sub(ex_times(place, window->strides[axis]), window->before.at[axis]);
    return ex_add(start, ex_times(tap, window->dilations[axis]));
}

bool may_leave_input(const Window *window, int axis)
{
    return !is_number(window->before.at[axis], 0) || !is_number(window->after.at[axis], 0) ||
           (window->ceil_mode && window->strides[axis] > 1);
}

static Shape around_space(Shape space)
{
    return shape_append(shape_insert(space, 0, ex_index(0)), ex_index(0));
}

Value *convolve(const Import *in, Value *x, Value *w, Value *bias)
{
    Shape space = spatial_shape(x);
    int last = x->shape.rank - 1, order[MAX_RANK];
    need_rank(w, x->shape.rank, x->shape.rank, "the weights");
    Window window = read_window(in, space, kernel_of_weights(in, w));
    Convolution how = {attr_positive(in, "group", 1)};
    for (int axis = 0; axis < space.rank; axis++) {
        how.strides[axis] = window.strides[axis];
        how.dilations[axis] = window.dilations[axis];
        order[axis] = 2 + axis;
    }
    order[last - 1] = 1;
    order[last] = 0;

    Value *padded = pad(move_axis(x, 1, last), around_space(window.before), around_space(window.after),
                        ex_integer(x->dtype, 0));
    Value *y = conv(padded, transpose(w, order), how);
    if (bias) {
        need_rank(bias, 1, 1, "the bias");
        y = onto(ADD, y, bias);
    }
    return incidental(move_axis(y, last, 1));
}
