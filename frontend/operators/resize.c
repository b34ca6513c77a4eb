/* Resize and Upsample. Every filter is separable, so axes are resized one at a time, each through small
 * tables of positions and weights. Coordinates have single precision, which decides ties as other runtimes
 * do. */
#include <math.h>
#include <string.h>

#include "frontend/integers.h"
#include "frontend/sampling.h"
#include "frontend/scope.h"
#include "ir/known.h"

enum { SCALES_ATTRIBUTE_OPSET = 7, COORDINATE_MODES_OPSET = 11 };
enum { ROI = 1, SCALES, SIZES };

typedef enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, CROP } Coordinates;
typedef enum { TIES_DOWN, TIES_UP, DOWN, UP, UP_IF_SHRINKING } Rounding;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } Policy;

typedef struct {
    Filter filter;
    Coordinates coordinates;
    Rounding rounding;
    bool antialias, exclude_outside;
    double slope, extrapolation;
} Method;

/* What happens to one axis. */
typedef struct {
    Expr *size, *length; /* before and after */
    Expr *scale;         /* this and the rest are F32 */
    Expr *exact_length;  /* before it was rounded */
    Expr *start, *end;   /* of the crop, as fractions of the axis */
} Stretch;

static Expr *real(double value)
{
    return ex_number(F32, value);
}

static Expr *as_real(Expr *e)
{
    return ex_cast(F32, e);
}

static bool is_whole(Expr *scale)
{
    return is_constant(scale) && constant_value(scale) >= 1 && constant_value(scale) <= INT32_MAX &&
           constant_value(scale) == floor(constant_value(scale));
}

/* Where in the input an output position lies. */
static Expr *source_coordinate(Coordinates mode, const Stretch *s, Expr *position)
{
    Expr *at = as_real(position), *half = real(0.5), *size = as_real(s->size), *last = ex_plus(size, -1);
    Expr *centre = ex_div(ex_add(at, half), s->scale), *steps = ex_plus(s->exact_length, -1);
    Expr *several = ex_lt(ex_index(1), s->length);
    switch (mode) {
    case HALF_PIXEL: return ex_sub(centre, half);
    case SYMMETRIC: {
        Expr *lost = ex_sub(real(1), ex_div(as_real(s->length), s->exact_length));
        return ex_sub(ex_add(ex_mul(ex_mul(size, half), lost), centre), half);
    }
    case PYTORCH: return ex_select(several, ex_sub(centre, half), real(0));
    case ALIGN_CORNERS: return ex_select(several, ex_div(ex_mul(at, last), steps), real(0));
    case ASYMMETRIC: return ex_div(at, s->scale);
    case TF_NEAREST: return centre;
    default: {
        Expr *along = ex_div(ex_mul(ex_mul(at, ex_sub(s->end, s->start)), last), steps);
        return ex_select(several, ex_add(ex_mul(s->start, last), along),
                         ex_mul(ex_mul(half, ex_add(s->start, s->end)), last));
    }
    }
}

/* How far rounding errors may move a coordinate from a half, for it still to count as a tie. */
#define TIE_TOLERANCE 1e-6

static Expr *rounded(Rounding rounding, Expr *coordinate, Expr *scale)
{
    Expr *down = ex_unary(FLOOR, coordinate), *up = ex_unary(CEIL, coordinate);
    switch (rounding) {
    case TIES_DOWN: return ex_select(ex_le(ex_sub(coordinate, down), real(0.5 + TIE_TOLERANCE)), down, up);
    case TIES_UP: return ex_select(ex_lt(ex_sub(coordinate, down), real(0.5 - TIE_TOLERANCE)), down, up);
    case DOWN: return down;
    case UP: return up;
    default: return ex_select(ex_lt(scale, real(1)), up, down);
    }
}

/* Whether each element is only repeated, which needs no table. */
static bool repeats(const Method *how, const Stretch *s)
{
    bool floors = how->rounding == DOWN || how->rounding == UP_IF_SHRINKING;
    bool rounds = how->rounding == TIES_DOWN || how->rounding == TIES_UP;
    bool from_edge = how->coordinates == ASYMMETRIC || how->coordinates == TF_NEAREST;
    bool from_centre = how->coordinates <= PYTORCH;
    return is_whole(s->scale) && ((floors && from_edge) || (rounds && from_centre));
}

/* This and filtered_element give the element at index_over(shape), where shape is x's with the axis
 * resized. */

static Expr *nearest_element(const Method *how, const Stretch *s, Value *x, int axis)
{
    Index at = index_over(shape_with(x->shape, axis, s->length));
    if (repeats(how, s))
        return ex_load(x, shape_with(at, axis, ex_floordiv(at.at[axis], ex_cast(INDEX, s->scale))));
    Expr *coordinate = source_coordinate(how->coordinates, s, ex_variable(0, s->length));
    Expr *position = clamp_to_axis(whole_index(rounded(how->rounding, coordinate, s->scale)), s->size);
    Value *positions = map(TUPLE(s->length), ex_cast(I64, position));
    return ex_load(x, shape_with(at, axis, load_position(positions, TUPLE(at.at[axis]))));
}

typedef struct {
    Value *positions, *weights; /* [taps, length] */
} Tables;

static Tables filter_tables(const Method *how, const Stretch *s, DType dtype)
{
    /* Antialiasing widens the filter as much as the axis shrinks. */
    Expr *shrink = how->antialias ? ex_min(s->scale, real(1)) : real(1), *radius = ex_index(how->filter);
    if (how->antialias) {
        Expr *widest = ex_times(ex_plus(s->size, 1), 2 * (int64_t)how->filter);
        radius = whole_index(ex_unary(CEIL, ex_div(real(how->filter), shrink)));
        radius = bind_index(ex_max(ex_min(radius, widest), ex_index(1)), 1, MAX_EXTENT);
    }
    Shape shape = TUPLE(ex_times(radius, 2), s->length);
    Index at = index_over(shape);
    Expr *coordinate = source_coordinate(how->coordinates, s, at.at[1]), *below = ex_unary(FLOOR, coordinate);
    Expr *step = ex_sub(ex_plus(at.at[0], 1), radius), *position = ex_add(whole_index(below), step);
    Expr *distance = ex_mul(ex_sub(as_real(step), ex_sub(coordinate, below)), shrink);
    Expr *weight = filter_weight(how->filter, ex_cast(dtype, distance), how->slope);
    if (how->exclude_outside)
        weight = ex_select(ex_within(position, s->size), weight, ex_number(dtype, 0));
    Value *weights = map(shape, weight);
    if (how->antialias || how->exclude_outside)
        weights = divide(weights, reduce(ADD, weights, 1, true));
    return (Tables){map(shape, ex_cast(I64, clamp_to_axis(position, s->size))), weights};
}

static Expr *filtered_element(const Method *how, const Stretch *s, Value *x, int axis)
{
    Tables tables = filter_tables(how, s, x->dtype);
    Shape shape = shape_with(x->shape, axis, s->length), taps = TUPLE(tables.weights->shape.at[0]);
    Index at = index_over(shape);
    Expr *tap = ex_variable(shape.rank, taps.at[0]);
    Index entry = TUPLE(tap, at.at[axis]);
    Expr *term = ex_mul(ex_load(x, shape_with(at, axis, load_position(tables.positions, entry))),
                        ex_load(tables.weights, entry));
    if (how->antialias)
        return field_of(reduce_terms(ADD, shape, taps, term)).element;
    Expr *sum = ex_replace(term, tap, ex_index(0));
    for (int k = 1; k < static_count(taps); k++)
        sum = ex_add(sum, ex_replace(term, tap, ex_index(k)));
    return sum;
}

static Expr *is_unchanged(const Stretch *s)
{
    Expr *uncropped = ex_and(ex_eq(s->start, real(0)), ex_eq(s->end, real(1)));
    return ex_and(ex_and(ex_eq(s->size, s->length), ex_eq(s->scale, real(1))), uncropped);
}

static Value *resize_axis(const Method *how, const Stretch *s, Value *x, int axis)
{
    if (is_true(is_unchanged(s)))
        return x;
    require(ex_or(ex_lt(ex_index(0), s->size), ex_eq(s->length, ex_index(0))),
            "an empty axis cannot be resized to {}", s->length, NULL);
    Shape shape = shape_with(x->shape, axis, s->length);
    if (how->filter == NEAREST)
        return map(shape, nearest_element(how, s, x, axis));
    /* Weights of 0 must not spread infinities along an axis that turns out to stay as it is. */
    Expr *filtered = filtered_element(how, s, x, axis);
    return map(shape, ex_guard(is_unchanged(s), ex_load(x, index_over(shape)), filtered));
}

static Value *extrapolate(const Method *how, const Stretch *stretches, Value *y)
{
    Expr *inside = ex_bool(true);
    for (int axis = 0; axis < y->shape.rank; axis++) {
        const Stretch *s = &stretches[axis];
        Expr *coordinate = source_coordinate(CROP, s, index_over(y->shape).at[axis]);
        Expr *within = ex_and(ex_le(real(0), coordinate), ex_le(coordinate, as_real(ex_plus(s->size, -1))));
        inside = ex_and(inside, ex_or(is_unchanged(s), within));
    }
    return map(y->shape, ex_select(inside, field_of(y).element, ex_number(y->dtype, how->extrapolation)));
}

/* The last axis goes first: it is the one that must gather, and so does it before the others grow. */
static Value *resize_axes(const Method *how, const Stretch *stretches, Value *x)
{
    Exprs lengths = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        PUSH(lengths, stretches[axis].length);
    Shape shape = checked_sizes(lengths);
    Stretch checked[MAX_RANK] = {0};
    Value *y = how->filter == NEAREST ? x : cast(interpolation_type(x->dtype), x);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        checked[axis] = stretches[axis];
        checked[axis].length = shape.at[axis];
        y = resize_axis(how, &checked[axis], y, axis);
    }
    return round_to(x->dtype, how->coordinates == CROP ? extrapolate(how, checked, y) : y);
}

/* `bias` is added before the length is rounded down. */
static Stretch by_scale(Expr *size, Expr *scale, double bias)
{
    require(ex_lt(real(0), scale), "a scale is not positive", NULL, NULL);
    Expr *exact = ex_mul(as_real(size), scale);
    Expr *length = is_whole(scale)
                       ? ex_mul(size, ex_cast(INDEX, scale))
                       : ex_max(whole_index(ex_unary(FLOOR, ex_add(exact, real(bias)))), ex_index(0));
    length = ex_select(ex_eq(scale, real(1)), size, length);
    return (Stretch){size, length, scale, exact, real(0), real(1)};
}

/* Sees a whole scale even between dynamic sizes, such as n and 2 n. */
static Stretch by_length(Expr *size, Expr *length)
{
    Expr *scale = ex_div(as_real(length), as_real(size));
    int64_t factor =
        ex_uses(length, LOAD) || likely_value(size) < 1 ? 1 : likely_value(length) / likely_value(size);
    if (factor > 0 && ex_times(size, factor) == length)
        scale = real((double)factor);
    return (Stretch){size, length, scale, as_real(length), real(0), real(1)};
}

static bool is_given(const Import *in, int k)
{
    return has_input(in, k) && static_count(input(in, k)->shape) != 0;
}

static Exprs input_reals(const Import *in, int k, int count, const char *what)
{
    Value *list = input(in, k);
    require_equal(element_count(list->shape), ex_index(count), what);
    Exprs reals = {0};
    for (int i = 0; i < count; i++)
        PUSH(reals, as_real(resolve_known(ex_load(list, unflatten(ex_index(i), list->shape)))));
    return reals;
}

/* The one scale that keeps the aspect ratio. */
static Expr *common_scale(Policy policy, Shape sizes, Exprs lengths)
{
    ScalarOp pick = policy == NOT_LARGER ? MIN : MAX;
    Expr *scale = ex_identity(pick, F32);
    for (int k = 0; k < sizes.rank; k++)
        scale = ex_binary(pick, scale, by_length(sizes.at[k], lengths.at[k]).scale);
    return scale;
}

/* One for each of these sizes, from whichever of the inputs `scales` and `sizes` is there. */
static void read_stretches(const Import *in, Shape sizes, Stretch *stretches)
{
    if (!is_given(in, SIZES)) {
        Exprs scales = input_reals(in, SCALES, sizes.rank, "the numbers of scales and of axes");
        for (int k = 0; k < sizes.rank; k++)
            stretches[k] = by_scale(sizes.at[k], scales.at[k], 0);
        return;
    }
    if (has_input(in, SCALES))
        require(ex_eq(element_count(input(in, SCALES)->shape), ex_index(0)),
                "scales and sizes cannot both be given", NULL, NULL);
    Exprs lengths = input_integers(in, SIZES);
    require_equal(ex_index(lengths.count), ex_index(sizes.rank), "the numbers of sizes and of axes");
    Policy policy = attr_choice(in, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    for (int k = 0; k < sizes.rank; k++)
        stretches[k] = policy == STRETCH ? by_length(sizes.at[k], lengths.at[k])
                                         : by_scale(sizes.at[k], common_scale(policy, sizes, lengths), 0.5);
}

static Exprs upsample_scales(const Import *in, int rank)
{
    if (has_input(in, 1))
        return input_reals(in, 1, rank, "the numbers of scales and of axes");
    Exprs scales = {0};
    if (in->opset < SCALES_ATTRIBUTE_OPSET) {
        PUSH(scales, real(1));
        PUSH(scales, real(1));
        PUSH(scales, real(attr_float(in, "height_scale", 0)));
        PUSH(scales, real(attr_float(in, "width_scale", 0)));
    }
    const OnnxAttribute *listed = attribute(in, "scales", ATTR_FLOATS);
    for (size_t k = 0; listed && k < listed->n_reals; k++)
        PUSH(scales, real(listed->reals[k]));
    require_equal(ex_index(scales.count), ex_index(rank), "the numbers of scales and of axes");
    return scales;
}

static Value *upsample(Import *in)
{
    Value *x = input(in, 0);
    Method how = {attr_choice(in, "mode", "nearest|linear|bilinear") ? LINEAR : NEAREST, ASYMMETRIC,
                  UP_IF_SHRINKING};
    Exprs scales = upsample_scales(in, x->shape.rank);
    Stretch stretches[MAX_RANK];
    for (int axis = 0; axis < x->shape.rank; axis++)
        stretches[axis] = by_scale(x->shape.at[axis], scales.at[axis], 0);
    return resize_axes(&how, stretches, x);
}

static Method read_method(const Import *in)
{
    return (Method){
        .filter = attr_choice(in, "mode", "nearest|linear|cubic"),
        .coordinates = attr_choice(in, "coordinate_transformation_mode",
                                   "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                                   "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"),
        .rounding = attr_choice(in, "nearest_mode", "round_prefer_floor|round_prefer_ceil|floor|ceil"),
        .antialias = attr_int(in, "antialias", 0),
        .exclude_outside = attr_int(in, "exclude_outside", 0),
        .slope = attr_float(in, "cubic_coeff_a", CUBIC_SLOPE),
        .extrapolation = attr_float(in, "extrapolation_value", 0),
    };
}

/* Between corners, the standard spaces samples by the length before it was rounded. The frameworks that
 * models are trained in round it first, and their exporters do not make up for that. */
static bool comes_from_framework(const Import *in)
{
    static const char *const exporters[] = {"pytorch", "tf2onnx",       "keras",
                                            "paddle",  "onnx.quantize", "onnxruntime"};
    for (int i = 0; i < LENGTH(exporters); i++)
        if (strcasestr(in->scope->model->file->producer, exporters[i]))
            return true;
    return false;
}

static Value *resize(Import *in)
{
    if (in->opset < COORDINATE_MODES_OPSET)
        return upsample(in);
    Value *x = input(in, 0);
    Method how = read_method(in);
    Integers axes = attr_axes(in, x->shape.rank);
    Shape sizes = {0};
    EACH (axis, axes)
        sizes = shape_append(sizes, x->shape.at[axis]);
    Stretch given[MAX_RANK], stretches[MAX_RANK];
    read_stretches(in, sizes, given);
    if (how.coordinates == CROP && is_given(in, ROI)) {
        Exprs roi =
            input_reals(in, ROI, 2 * axes.count, "the numbers of bounds in roi and of the axes' ends");
        for (int k = 0; k < axes.count; k++) {
            given[k].start = roi.at[k];
            given[k].end = roi.at[axes.count + k];
        }
    }
    for (int axis = 0; axis < x->shape.rank; axis++)
        stretches[axis] = by_length(x->shape.at[axis], x->shape.at[axis]);
    for (int k = 0; k < axes.count; k++) {
        if ((how.coordinates == ALIGN_CORNERS || how.coordinates == CROP) && comes_from_framework(in))
            given[k].exact_length = as_real(given[k].length);
        stretches[axes.at[k]] = given[k];
    }
    return resize_axes(&how, stretches, x);
}

const Operator resize_operators[] = {
    {"Resize", resize, 4},
    {"Upsample", upsample, 2},
    {0},
};
