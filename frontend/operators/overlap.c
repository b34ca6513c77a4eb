/* Operators that run a sliding window backwards, so that each place spreads over its taps. Where windows
 * overlap they add up. Each output gathers the taps that land on it, which needs no atomic writes. */
#include "frontend/integers.h"
#include "frontend/window.h"

/* The taps that may land on one output. Its expressions are of that output's index, followed by one over
 * `candidates`. */
typedef struct {
    Shape candidates;
    Index place, tap;
    Expr *lands;
} Landing;

/* The output has this shape, and its spatial axes start at `first`. */
static Landing landing_on(const Window *window, Shape shape, int first)
{
    Landing landing = {.lands = ex_bool(true)};
    for (int axis = 0; axis < window->space.rank; axis++) {
        Expr *stride = ex_index(window->strides[axis]), *taps = window->kernel.at[axis];
        Expr *position = ex_add(index_over(shape).at[first + axis], window->before.at[axis]);
        /* Without dilation, only every stride-th tap can land here. */
        bool dense = window->dilations[axis] == 1;
        Expr *count = dense ? ex_ceildiv(taps, stride) : taps, *k = ex_variable(shape.rank + axis, count);
        Expr *tap = dense ? ex_add(ex_mod(position, stride), ex_mul(k, stride)) : k;
        Expr *start = ex_sub(position, ex_times(k, window->dilations[axis]));
        Expr *place = dense ? ex_sub(ex_floordiv(position, stride), k) : ex_floordiv(start, stride);
        Expr *exists = dense ? ex_lt(tap, taps) : ex_eq(ex_mod(start, stride), ex_index(0));
        landing.candidates = shape_append(landing.candidates, count);
        landing.place = shape_append(landing.place, place);
        landing.tap = shape_append(landing.tap, tap);
        landing.lands = ex_and(landing.lands, ex_and(exists, ex_within(place, window->places.at[axis])));
    }
    return landing;
}

static Value *add_up(const Landing *landing, Shape shape, Expr *term)
{
    Expr *guarded = ex_guard(landing->lands, term, ex_number(term->dtype, 0));
    if (static_count(landing->candidates) == 1)
        return map(shape, guarded);
    return reduce_terms(term->dtype == BOOL ? OR : ADD, shape, landing->candidates, guarded);
}

/* What each place gives to each tap: [N, places..., groups, taps, M / groups]. It is a product of matrices
 * for each group, which is a convolution with a window of one. */
static Value *contributions(Value *x, Value *w, int groups)
{
    Expr *channels =
        require_equal(x->shape.at[1], w->shape.at[0], "the channels of the input and the weights");
    Expr *group_count = ex_index(groups), *depth = ex_floordiv(channels, group_count);
    require(ex_eq(ex_mod(channels, group_count), ex_index(0)), "{} channels do not make {} groups", channels,
            group_count);
    Expr *filters = w->shape.at[1], *taps = element_count(spatial_shape(w));
    Value *columns = transpose(reshape(w, TUPLE(group_count, depth, filters, taps)), (int[]){1, 0, 3, 2});
    Shape each = TUPLE(group_count, taps, filters), weights = TUPLE(depth, element_count(each));
    Convolution how = {groups};
    for (int axis = 0; axis < x->shape.rank - 2; axis++) {
        how.strides[axis] = how.dilations[axis] = 1;
        weights = shape_insert(weights, 0, ex_index(1));
    }
    int last = x->shape.rank - 1;
    Value *products = conv(move_axis(x, 1, last), reshape(columns, weights), how);
    return reshape(products, shape_join(shape_range(products->shape, 0, last), each));
}

static Value *conv_transpose(Import *in)
{
    Value *x = input(in, 0), *w = input(in, 1);
    Shape places = spatial_shape(x);
    need_rank(w, x->shape.rank, x->shape.rank, "the weights");
    Window window = read_transposed_window(in, places, kernel_of_weights(in, w));
    int groups = attr_positive(in, "group", 1), last = x->shape.rank - 1;
    Value *parts = contributions(x, w, groups);

    Expr *filters = w->shape.at[1];
    Shape shape = shape_append(shape_insert(window.space, 0, x->shape.at[0]), ex_times(filters, groups));
    Landing landing = landing_on(&window, shape, 1);
    Index at = index_over(shape), filter = unflatten(at.at[last], TUPLE(ex_index(groups), filters));
    Index from = shape_join(shape_insert(landing.place, 0, at.at[0]),
                            shape_insert(filter, 1, flatten(landing.tap, window.kernel)));
    Value *y = add_up(&landing, shape, ex_load(parts, from));
    if (has_input(in, 2)) {
        need_rank(input(in, 2), 1, 1, "the bias");
        y = onto(ADD, y, input(in, 2));
    }
    return move_axis(y, last, 1);
}

/* The input is [N, C * taps, places]. */
static Value *col2im(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 3, 3, "the input");
    Shape image = checked_sizes(input_integers(in, 1)), block = checked_sizes(input_integers(in, 2));
    if (image.rank != block.rank || image.rank > MAX_WINDOW_RANK)
        fail("the image and the block must have the same rank, of at most %d", MAX_WINDOW_RANK);
    Expr *taps = element_count(block);
    require(ex_lt(ex_index(0), taps), "the block is empty", NULL, NULL);
    require(ex_eq(ex_mod(x->shape.at[1], taps), ex_index(0)), "{} rows do not make blocks of {}",
            x->shape.at[1], taps);
    Window window = read_window(in, image, block);
    require_equal(x->shape.at[2], element_count(window.places), "the numbers of columns and of blocks");

    Shape shape = shape_join(TUPLE(x->shape.at[0], ex_floordiv(x->shape.at[1], taps)), image);
    Landing landing = landing_on(&window, shape, 2);
    Index at = index_over(shape);
    Expr *row = ex_add(ex_mul(at.at[1], taps), flatten(landing.tap, block));
    return add_up(&landing, shape, ex_load(x, TUPLE(at.at[0], row, flatten(landing.place, window.places))));
}

/* The positions count through the shape that the window implies, which is then padded to the one given. */
static Value *max_unpool(Import *in)
{
    Value *x = input(in, 0), *positions = input(in, 1);
    Shape places = spatial_shape(x);
    Window window = read_transposed_window(in, places, kernel_shape(in, places.rank));
    Shape shape = shape_join(shape_range(x->shape, 0, 2), window.space);
    Expr *given = field_of(reshape(positions, x->shape)).element, *zero = ex_number(x->dtype, 0);
    Expr *position = checked_position(x->shape, given, element_count(shape));
    Value *y = scatter(CONSTANT, map(shape, zero), x, position);
    if (!has_input(in, 2))
        return y;
    Shape wanted = checked_sizes(input_integers(in, 2)), before = shape, after = shape;
    require_equal(ex_index(wanted.rank), ex_index(shape.rank), "the ranks of the input and of output_shape");
    for (int axis = 0; axis < shape.rank; axis++) {
        require(ex_le(shape.at[axis], wanted.at[axis]), "output_shape has {} where at least {} is needed",
                wanted.at[axis], shape.at[axis]);
        before.at[axis] = ex_index(0);
        after.at[axis] = ex_sub(wanted.at[axis], shape.at[axis]);
    }
    return pad(y, before, after, zero);
}

const Operator overlap_operators[] = {
    {"Col2Im", col2im, 3, WIDENED},
    {"ConvTranspose", conv_transpose, 3, WIDENED},
    {"MaxUnpool", max_unpool, 3},
    {0},
};
