/* Operators that sample an image at coordinates which another tensor gives. */
#include "frontend/integers.h"
#include "frontend/sampling.h"
#include "frontend/window.h"

typedef enum { ZEROS, BORDER, REFLECTION } Outside;

/* From [-1, 1], whose ends are the centres of the outer elements if `aligned`, and else their far edges. */
static Expr *denormalised(Expr *coordinate, Expr *size, bool aligned)
{
    Expr *shifted = ex_plus(coordinate, 1), *length = ex_cast(coordinate->dtype, size);
    Expr *twice = aligned ? ex_mul(shifted, ex_plus(length, -1)) : ex_plus(ex_mul(shifted, length), -1);
    return ex_mul(twice, ex_number(twice->dtype, 0.5));
}

static Expr *normalised(Expr *position, Expr *size, bool aligned, DType dtype)
{
    Expr *twice = ex_sub(ex_plus(ex_times(position, 2), 1), size);
    Expr *length = aligned ? ex_max(ex_plus(size, -1), ex_index(1)) : size;
    return ex_div(ex_cast(dtype, twice), ex_cast(dtype, length));
}

static Expr *reflected(Expr *position, Expr *size, bool aligned)
{
    Expr *period = ex_max(ex_times(ex_plus(size, -aligned), 2), ex_index(1)),
         *phase = ex_mod(position, period);
    return ex_min(phase, ex_sub(ex_plus(period, -!aligned), phase));
}

static Taps grid_taps(const Import *in, Filter filter, Expr *coordinate, Expr *size)
{
    Outside outside = attr_choice(in, "padding_mode", "zeros|border|reflection");
    bool aligned = attr_int(in, "align_corners", 0);
    coordinate = denormalised(coordinate, size, aligned);
    if (outside != REFLECTION) /* further out nothing changes, and infinities would give NaN */
        coordinate = ex_clamp(coordinate, ex_number(coordinate->dtype, -1 - CUBIC),
                              ex_cast(coordinate->dtype, ex_plus(size, CUBIC)));
    Taps taps = taps_around(filter, coordinate);
    for (int k = 0; k < taps.count && outside != ZEROS; k++)
        taps.positions[k] = outside == BORDER ? clamp_to_axis(taps.positions[k], size)
                                              : reflected(taps.positions[k], size, aligned);
    return taps;
}

/* The grid is [N, space..., coordinates], with the last axis's coordinate first. */
static Value *grid_sample(Import *in)
{
    static const Filter filters[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    Filter filter = filters[attr_choice(in, "mode", "linear|bilinear|nearest|cubic|bicubic")];
    Value *x = input(in, 0), *grid = input(in, 1);
    Shape space = spatial_shape(x);
    need_rank(grid, x->shape.rank, x->shape.rank, "the grid");
    Shape points = shape_insert(shape_range(grid->shape, 1, 1 + space.rank), 0, x->shape.at[0]);
    grid = with_shape(grid, shape_append(points, ex_index(space.rank)), "the grid");
    Shape shape = shape_insert(points, 1, x->shape.at[1]);
    Index at = index_over(shape);
    Taps taps[MAX_WINDOW_RANK];
    for (int axis = 0; axis < space.rank; axis++) {
        Expr *coordinate = ex_load(grid, shape_append(shape_remove(at, 1), ex_index(space.rank - 1 - axis)));
        taps[axis] = grid_taps(in, filter, coordinate, space.at[axis]);
    }
    Value *source = filter == NEAREST ? x : cast(interpolation_type(x->dtype), x);
    return round_to(x->dtype, map(shape, sample(source, shape_range(at, 0, 2), taps)));
}

static Value *affine_grid(Import *in)
{
    Shape sizes = checked_sizes(input_integers(in, 1));
    if (sizes.rank != 4 && sizes.rank != 5)
        fail("the size must have 4 or 5 elements, not %d", sizes.rank);
    int rank = sizes.rank - 2;
    Value *theta = with_shape(input(in, 0), TUPLE(sizes.at[0], ex_index(rank), ex_index(rank + 1)), "theta");
    Shape shape = shape_append(shape_remove(sizes, 1), ex_index(rank));
    Index at = index_over(shape), row = TUPLE(at.at[0], shape_last(at));
    Expr *sum = ex_load(theta, shape_append(row, ex_index(rank)));
    for (int k = 0; k < rank; k++) {
        Expr *coordinate =
            normalised(at.at[rank - k], shape.at[rank - k], attr_int(in, "align_corners", 0), theta->dtype);
        sum = ex_add(sum, ex_mul(ex_load(theta, shape_append(row, ex_index(k))), coordinate));
    }
    return map(shape, sum);
}

/* What each tap of each window reads, once moved by its offset and masked: [N, places..., C, kernel...]. */
static Value *deformed_taps(const Import *in, Value *x, const Window *window)
{
    int rank = window->space.rank;
    Expr *batch = x->shape.at[0], *channels = x->shape.at[1];
    Expr *groups = ex_index(attr_positive(in, "offset_group", 1));
    require(ex_eq(ex_mod(channels, groups), ex_index(0)), "{} channels do not make {} offset groups",
            channels, groups);
    Shape moves = shape_insert(window->kernel, 0, groups);
    Shape each = shape_join(TUPLE(batch, element_count(moves)), window->places);
    Value *offsets = with_shape(input(in, 2), shape_with(each, 1, ex_times(each.at[1], rank)), "the offsets");

    Shape shape =
        shape_join(shape_insert(window->places, 0, batch), shape_insert(window->kernel, 0, channels));
    Index at = index_over(shape), place = shape_range(at, 1, 1 + rank),
          tap = shape_range(at, 2 + rank, at.rank);
    Expr *channel = at.at[1 + rank], *group = ex_floordiv(channel, ex_floordiv(channels, groups));
    Expr *move = flatten(shape_insert(tap, 0, group), moves);
    Taps taps[MAX_WINDOW_RANK];
    for (int axis = 0; axis < rank; axis++) {
        Expr *offset =
            ex_load(offsets, shape_join(TUPLE(at.at[0], ex_plus(ex_times(move, rank), axis)), place));
        Expr *position = tap_position(window, axis, place.at[axis], tap.at[axis]);
        taps[axis] = taps_around(LINEAR, ex_add(ex_cast(offset->dtype, position), offset));
    }
    Expr *element = sample(x, TUPLE(at.at[0], channel), taps);
    if (has_input(in, 4)) {
        Value *mask = with_shape(input(in, 4), each, "the mask");
        element = ex_mul(element, ex_load(mask, shape_join(TUPLE(at.at[0], move), place)));
    }
    return map(shape, element);
}

/* With the taps as channels, what is left is a convolution with a window of one. */
static Value *deform_conv(Import *in)
{
    Value *x = input(in, 0), *w = input(in, 1);
    Shape space = spatial_shape(x);
    need_rank(w, x->shape.rank, x->shape.rank, "the weights");
    Window window = read_window(in, space, kernel_of_weights(in, w));
    Expr *batch = x->shape.at[0], *depth = ex_mul(x->shape.at[1], element_count(window.kernel));
    Value *taps = reshape(deformed_taps(in, x, &window), TUPLE(batch, element_count(window.places), depth));
    Value *filters = move_axis(as_matrix(w, 1), 0, 1);
    filters = reshape(filters, shape_insert(filters->shape, 0, ex_index(1)));
    Value *y = conv(taps, filters, (Convolution){attr_positive(in, "group", 1), {1}, {1}});
    if (has_input(in, 3))
        y = onto(ADD, y, with_shape(input(in, 3), TUPLE(w->shape.at[0]), "the bias"));
    return reshape(move_axis(y, 2, 1), shape_join(TUPLE(batch, w->shape.at[0]), window.places));
}

const Operator warp_operators[] = {
    {"AffineGrid", affine_grid, 2, WIDENED},
    {"DeformConv", deform_conv, 5, WIDENED},
    {"GridSample", grid_sample, 2, WIDENED},
    {0},
};
