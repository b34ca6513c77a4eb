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
    Expr *group_count = ex_index(groups), *depth = ex_floordiv(w->shape.at[0], group_count);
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

static Value *by_overlapping(Value *x, Value *w, const Window *window, int groups, Shape shape)
{
    Value *parts = contributions(x, w, groups);
    Landing landing = landing_on(window, shape, 1);
    Index at = index_over(shape), filter = unflatten(shape_last(at), TUPLE(ex_index(groups), w->shape.at[1]));
    Index from = shape_join(shape_insert(landing.place, 0, at.at[0]),
                            shape_insert(filter, 1, flatten(landing.tap, window->kernel)));
    return add_up(&landing, shape, ex_load(parts, from));
}

/* Where the stride divides the window, the outputs with one remainder modulo the stride, a phase, all take
 * the same taps. Each phase is then an ordinary convolution, and no sum is left to do. */
static bool has_equal_phases(const Window *window, const Value *w)
{
    for (int axis = 0; axis < window->space.rank; axis++)
        if (static_count(w->shape) < 1 || window->kernel.at[axis]->low % window->strides[axis] ||
            (window->dilations[axis] > 1 && window->strides[axis] > 1))
            return false;
    return true;
}

/* [taps of a phase..., C / groups, groups * phases * filters]. The taps run backwards. */
static Value *phase_weights(Value *w, const Window *window, Shape phases, int groups)
{
    Expr *depth = ex_floordiv(w->shape.at[0], ex_index(groups));
    Shape taps = phases, columns = shape_append(shape_insert(phases, 0, ex_index(groups)), w->shape.at[1]);
    for (int axis = 0; axis < taps.rank; axis++)
        taps.at[axis] = ex_floordiv(window->kernel.at[axis], phases.at[axis]);
    Shape rows = shape_append(taps, depth);
    Index at = index_over(shape_join(rows, columns)), column = shape_range(at, rows.rank, at.rank);
    Index from = TUPLE(ex_add(ex_mul(column.at[0], depth), at.at[taps.rank]), shape_last(at));
    for (int axis = 0; axis < taps.rank; axis++) {
        Expr *step = ex_sub(ex_plus(taps.at[axis], -1), at.at[axis]);
        from = shape_append(from, ex_add(ex_mul(step, phases.at[axis]), column.at[1 + axis]));
    }
    return reshape(map(shape_join(rows, columns), ex_load(w, from)),
                   shape_append(rows, element_count(columns)));
}

static Value *by_phases(Value *x, Value *w, const Window *window, int groups, Shape shape)
{
    Convolution how = {groups};
    Index at = index_over(shape), place = TUPLE(at.at[0]), phase = NO_AXES;
    Shape phases = NO_AXES, before = TUPLE(ex_index(0)), after = before;
    for (int axis = 0; axis < window->space.rank; axis++) {
        Expr *stride = ex_index(window->strides[axis]), *cropped = window->before.at[axis];
        Expr *reach =
            ex_times(ex_plus(ex_floordiv(window->kernel.at[axis], stride), -1), window->dilations[axis]);
        Expr *position = ex_add(at.at[1 + axis], ex_mod(cropped, stride));
        Expr *end = ex_ceildiv(ex_add(window->space.at[axis], cropped), stride);
        how.strides[axis] = 1;
        how.dilations[axis] = window->dilations[axis];
        before = shape_append(before, ex_sub(reach, ex_floordiv(cropped, stride)));
        after = shape_append(after, ex_sub(end, window->places.at[axis]));
        phases = shape_append(phases, stride);
        place = shape_append(place, ex_floordiv(position, stride));
        phase = shape_append(phase, ex_mod(position, stride));
    }
    Value *padded = pad(move_axis(x, 1, shape.rank - 1), shape_append(before, ex_index(0)),
                        shape_append(after, ex_index(0)), ex_number(x->dtype, 0));
    Value *sums = conv(padded, phase_weights(w, window, phases, groups), how);
    Index filter = unflatten(shape_last(at), TUPLE(ex_index(groups), w->shape.at[1]));
    Expr *column = flatten(shape_insert(filter, 1, flatten(phase, phases)),
                           TUPLE(ex_index(groups), element_count(phases), w->shape.at[1]));
    return map(shape, ex_load(sums, shape_append(place, column)));
}

static Value *conv_transpose(Import *in)
{
    Value *x = input(in, 0), *w = input(in, 1);
    Shape places = spatial_shape(x);
    need_rank(w, x->shape.rank, x->shape.rank, "the weights");
    Window window = read_transposed_window(in, places, kernel_of_weights(in, w));
    int groups = attr_positive(in, "group", 1);
    Expr *channels =
        require_equal(x->shape.at[1], w->shape.at[0], "the channels of the input and the weights");
    require(ex_eq(ex_mod(channels, ex_index(groups)), ex_index(0)), "{} channels do not make {} groups",
            channels, ex_index(groups));

    Shape shape =
        shape_append(shape_insert(window.space, 0, x->shape.at[0]), ex_times(w->shape.at[1], groups));
    Value *y = (has_equal_phases(&window, w) ? by_phases : by_overlapping)(x, w, &window, groups, shape);
    if (has_input(in, 2)) {
        need_rank(input(in, 2), 1, 1, "the bias");
        y = onto(ADD, y, input(in, 2));
    }
    return incidental(move_axis(y, shape.rank - 1, 1));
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
