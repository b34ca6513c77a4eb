/* The operators of object detectors. How much work a region or a class needs depends on the data, so each
 * gets an iteration of a loop, with sizes of its own. */
#include "frontend/integers.h"
#include "frontend/sampling.h"
#include "ir/control.h"

enum { HALF_PIXEL_OPSET = 16 };
enum { MOST_SAMPLES = 1 << 16 }; /* across one bin */

static Expr *new_iteration(const char *name)
{
    return ex_symbol(name, 0, MAX_EXTENT, 0);
}

/* Non-maximum suppression. */

typedef struct {
    Expr *low[2], *high[2];
} Box;

static Box load_box(const Import *in, Value *boxes, Index which)
{
    Box box;
    bool centred = attr_int(in, "center_point_box", 0);
    for (int axis = 0; axis < 2; axis++) {
        Expr *a = ex_load(boxes, shape_append(which, ex_index(axis)));
        Expr *b = ex_load(boxes, shape_append(which, ex_index(2 + axis)));
        Expr *half = ex_mul(b, ex_number(b->dtype, 0.5));
        box.low[axis] = centred ? ex_sub(a, half) : ex_min(a, b);
        box.high[axis] = centred ? ex_add(a, half) : ex_max(a, b);
    }
    return box;
}

static Expr *shared_area(Box a, Box b)
{
    Expr *sides[2];
    for (int axis = 0; axis < 2; axis++) {
        Expr *side = ex_sub(ex_min(a.high[axis], b.high[axis]), ex_max(a.low[axis], b.low[axis]));
        sides[axis] = ex_max(side, ex_number(side->dtype, 0));
    }
    return ex_mul(sides[0], sides[1]);
}

static Expr *intersection_over_union(Box a, Box b)
{
    Expr *shared = shared_area(a, b);
    return ex_div(shared, ex_sub(ex_add(shared_area(a, a), shared_area(b, b)), shared));
}

/* The positions of the scores that pass the threshold, best first. */
static Value *ranked_candidates(Value *scores, Expr *threshold)
{
    Expr *passes = threshold ? ex_lt(threshold, field_of(scores).element) : ex_bool(true);
    Value *passing = true_positions(map(scores->shape, passes));
    Index at = index_over(passing->shape);
    Value *order =
        sort_order(map(passing->shape, ex_load(scores, TUPLE(load_position(passing, at)))), 0, true);
    return map(passing->shape, ex_load(passing, TUPLE(load_position(order, at))));
}

/* Picks the best candidate that is left and drops those that it overlaps, up to `most` times. */
static Value *pick_greedily(const Import *in, Value *boxes, Value *candidates, Expr *most, Expr *threshold)
{
    Shape shape = candidates->shape, table = TUPLE(ex_index(4), shape.at[0]);
    Index entry = index_over(table);
    Expr *count = shape.at[0], *other = index_over(shape).at[0];
    Value *sides =
        map(table, ex_load(boxes, TUPLE(load_position(candidates, TUPLE(entry.at[1])), entry.at[0])));
    Value *ranked = move_axis(sides, 0, 1);
    Loop loop = {ex_min(most, count), new_iteration("picked"), .conditional = true};
    loop.initial = VALUES_OF(scalar(ex_bool(true)), scalar(ex_integer(I64, 0)), map(shape, ex_bool(true)));

    loop.body = region_open();
    region_param(BOOL, NO_AXES);
    Expr *best = clamp_to_axis(load_position(region_param(I64, NO_AXES), NO_AXES), count);
    Expr *alive = field_of(region_param(BOOL, shape)).element;
    Expr *overlap =
        intersection_over_union(load_box(in, ranked, TUPLE(best)), load_box(in, ranked, TUPLE(other)));
    Value *left = map(shape, ex_and(ex_and(alive, ex_lt(best, other)), ex_not(ex_lt(threshold, overlap))));
    Value *next =
        reduce_terms(MIN, NO_AXES, shape, ex_cast(I64, ex_select(field_of(left).element, other, count)));
    Value *more = scalar(ex_lt(load_position(next, NO_AXES), count));
    region_close(VALUES_OF(more, next, left, scalar(ex_load(candidates, TUPLE(best)))));
    return build_loop(loop).at[loop.initial.count];
}

/* Rows of image, class and box, from a table [images, classes, most] in which -1 marks the unused places. */
static Value *list_picks(Value *picks)
{
    Value *all = flat(picks);
    Value *used = true_positions(binary(LE, scalar_like(all, 0), all));
    Shape shape = TUPLE(used->shape.at[0], ex_index(3));
    Index at = index_over(shape);
    Expr *position = load_position(used, TUPLE(at.at[0]));
    Index place = unflatten(position, picks->shape);
    Expr *group = ex_cast(I64, ex_select(ex_eq(at.at[1], ex_index(0)), place.at[0], place.at[1]));
    return map(shape, ex_select(ex_eq(at.at[1], ex_index(2)), ex_load(all, TUPLE(position)), group));
}

static Value *non_max_suppression(Import *in)
{
    Value *scores = input(in, 1);
    need_rank(scores, 3, 3, "the scores");
    Shape groups = shape_range(scores->shape, 0, 2), each = TUPLE(scores->shape.at[2]);
    Shape corners = TUPLE(each.at[0], ex_index(4));
    Value *boxes = with_shape(input(in, 0), shape_insert(corners, 0, groups.at[0]), "the boxes");
    Expr *most = to_index(optional_scalar(in, 2, ex_integer(I64, 0)));
    most = bind_index(ex_clamp(most, ex_index(0), each.at[0]), 0, MAX_EXTENT);
    Expr *overlap_threshold = optional_scalar(in, 3, ex_number(boxes->dtype, 0));
    Expr *score_threshold = optional_scalar(in, 4, NULL);

    Loop loop = {element_count(groups), new_iteration("class"), .body = region_open()};
    Index group = unflatten(loop.iteration, groups);
    Value *own_scores = map(each, ex_load(scores, shape_join(group, index_over(each))));
    Value *own_boxes = map(corners, ex_load(boxes, shape_insert(index_over(corners), 0, group.at[0])));
    Value *candidates = ranked_candidates(own_scores, score_threshold);
    Value *picked = pick_greedily(in, own_boxes, candidates, most, overlap_threshold);
    Expr *unused = ex_sub(most, picked->shape.at[0]);
    region_close(VALUES_OF(pad(picked, TUPLE(ex_index(0)), TUPLE(unused), ex_integer(I64, -1))));
    return list_picks(reshape(build_loop(loop).at[0], shape_append(groups, most)));
}

/* Pooling over regions. */

/* A corner's coordinate on spatial axis 0 or 1. The last four columns of the regions hold x, y, x, y. */
static Expr *region_corner(const Import *in, Value *regions, Expr *region, int corner, int axis)
{
    Expr *column = ex_plus(regions->shape.at[1], 2 * corner - axis - 3);
    return ex_mul(ex_load(regions, TUPLE(region, column)),
                  ex_number(regions->dtype, attr_float(in, "spatial_scale", 1)));
}

static Value *read_regions(const Import *in, int columns)
{
    need_rank(input(in, 0), 4, 4, "the input");
    need_rank(input(in, 1), 2, 2, "the regions");
    return with_shape(input(in, 1), shape_with(input(in, 1)->shape, 1, ex_index(columns)), "the regions");
}

static Expr *samples_per_bin(const Import *in, Expr *bin)
{
    int64_t ratio = attr_int(in, "sampling_ratio", 0);
    Expr *count = ratio > 0 ? ex_index(ratio) : ex_max(whole_index(ex_unary(CEIL, bin)), ex_index(0));
    require(ex_le(count, ex_index(MOST_SAMPLES)), "{} samples across a bin are too many", count, NULL);
    return bind_index(count, 0, MOST_SAMPLES);
}

/* Up to one element outside the image, a sample takes the edge's value. Further out it is 0. */
static Taps region_taps(Expr *coordinate, Expr *size)
{
    Expr *zero = ex_number(coordinate->dtype, 0), *end = ex_cast(coordinate->dtype, size);
    Expr *near = ex_and(ex_le(ex_plus(zero, -1), coordinate), ex_le(coordinate, end));
    Taps taps = taps_around(LINEAR, ex_clamp(coordinate, zero, ex_plus(end, -1)));
    for (int k = 0; k < taps.count; k++)
        taps.weights[k] = ex_select(near, taps.weights[k], zero);
    return taps;
}

/* The standard's maximum is over the four weighted elements of a sample, not over their sum. */
static Expr *largest_corner(Value *x, Index front, const Taps *taps)
{
    Expr *largest = ex_identity(MAX, x->dtype);
    for (int row = 0; row < 2; row++) {
        for (int column = 0; column < 2; column++) {
            Taps corner[] = {{1, {taps[0].positions[row]}}, {1, {taps[1].positions[column]}}};
            Expr *weight = ex_mul(taps[0].weights[row], taps[1].weights[column]);
            largest = ex_max(largest, ex_mul(weight, sample(x, front, corner)));
        }
    }
    return largest;
}

static Value *align_region(const Import *in, Value *x, Value *regions, Expr *region, Expr *image)
{
    const char *modes =
        in->opset < HALF_PIXEL_OPSET ? "output_half_pixel|half_pixel" : "half_pixel|output_half_pixel";
    bool shifted = attr_choice(in, "coordinate_transformation_mode", modes) == (in->opset < HALF_PIXEL_OPSET);
    Shape shape = TUPLE(x->shape.at[1], ex_index(attr_positive(in, "output_height", 1)),
                        ex_index(attr_positive(in, "output_width", 1)));
    Shape samples = {2};
    Index at = index_over(shape), front = TUPLE(image, at.at[0]);
    Expr *half = ex_number(x->dtype, 0.5), *shift = ex_number(x->dtype, shifted ? 0.5 : 0);
    Taps taps[2];
    for (int axis = 0; axis < 2; axis++) {
        Expr *start = ex_sub(region_corner(in, regions, region, 0, axis), shift);
        Expr *length = ex_sub(ex_sub(region_corner(in, regions, region, 1, axis), shift), start);
        length = shifted ? length : ex_max(length, ex_number(x->dtype, 1));
        Expr *bin = ex_div(length, ex_cast(x->dtype, shape.at[1 + axis]));
        Expr *count = samples.at[axis] = samples_per_bin(in, bin);
        Expr *step = ex_add(ex_cast(x->dtype, ex_variable(shape.rank + axis, count)), half);
        Expr *within = ex_div(ex_mul(step, bin), ex_cast(x->dtype, count));
        Expr *coordinate = ex_add(ex_add(start, ex_mul(ex_cast(x->dtype, at.at[1 + axis]), bin)), within);
        taps[axis] = region_taps(coordinate, x->shape.at[2 + axis]);
    }
    Expr *count = element_count(samples), *pooled;
    if (attr_choice(in, "mode", "avg|max"))
        pooled = ex_load(reduce_terms(MAX, shape, samples, largest_corner(x, front, taps)), at);
    else
        pooled = ex_div(ex_load(reduce_terms(ADD, shape, samples, sample(x, front, taps)), at),
                        ex_cast(x->dtype, count));
    return map(shape, ex_select(ex_lt(ex_index(0), count), pooled, ex_number(x->dtype, 0)));
}

static Value *roi_align(Import *in)
{
    Value *x = input(in, 0), *regions = read_regions(in, 4);
    Value *images = with_shape(input(in, 2), TUPLE(regions->shape.at[0]), "the batch indices");
    Expr *image = checked_position(images->shape, field_of(images).element, x->shape.at[0]);
    Loop loop = {regions->shape.at[0], new_iteration("region"), .body = region_open()};
    region_close(
        VALUES_OF(align_region(in, x, regions, loop.iteration, ex_at(image, TUPLE(loop.iteration)))));
    return build_loop(loop).at[0];
}

/* Ties go away from zero. The limit keeps sums of positions from overflowing. */
static Expr *nearest_index(Expr *x)
{
    Expr *size = whole_index(ex_unary(FLOOR, ex_add(ex_unary(ABS, x), ex_number(x->dtype, 0.5))));
    size = ex_min(size, ex_index(INT32_MAX));
    return ex_select(ex_lt(x, ex_number(x->dtype, 0)), ex_times(size, -1), size);
}

static Value *pool_region(const Import *in, Value *x, Value *regions, Expr *region, Expr *image)
{
    Shape bins = checked_sizes(attr_integers(in, "pooled_shape")), taps = {2};
    if (bins.rank != 2 || static_count(bins) == 0)
        fail("pooled_shape must have two positive sizes");
    Shape shape = shape_insert(bins, 0, x->shape.at[1]);
    Index at = index_over(shape), from = TUPLE(image, at.at[0]);
    Expr *inside = ex_bool(true), *filled = ex_bool(true);
    for (int axis = 0; axis < 2; axis++) {
        Expr *size = x->shape.at[2 + axis],
             *start = nearest_index(region_corner(in, regions, region, 0, axis));
        Expr *last = nearest_index(region_corner(in, regions, region, 1, axis));
        Expr *length = ex_max(ex_plus(ex_sub(last, start), 1), ex_index(1));
        Expr *bin = ex_div(ex_cast(F32, length), ex_cast(F32, bins.at[axis])),
             *which = ex_cast(F32, at.at[1 + axis]);
        Expr *begin = ex_max(ex_add(start, whole_index(ex_unary(FLOOR, ex_mul(which, bin)))), ex_index(0));
        Expr *end = ex_min(ex_add(start, whole_index(ex_unary(CEIL, ex_mul(ex_plus(which, 1), bin)))), size);
        taps.at[axis] =
            bind_index(ex_min(ex_plus(ex_ceildiv(length, bins.at[axis]), 2), size), 0, MAX_EXTENT);
        from = shape_append(from, ex_add(begin, ex_variable(shape.rank + axis, taps.at[axis])));
        inside = ex_and(inside, ex_lt(shape_last(from), end));
        filled = ex_and(filled, ex_lt(begin, end));
    }
    Value *largest =
        reduce_terms(MAX, shape, taps, ex_guard(inside, ex_load(x, from), ex_identity(MAX, x->dtype)));
    return map(shape, ex_select(filled, field_of(largest).element, ex_number(x->dtype, 0)));
}

/* A region's first column names its image. */
static Value *max_roi_pool(Import *in)
{
    Value *x = input(in, 0), *regions = read_regions(in, 5);
    Shape count = TUPLE(regions->shape.at[0]);
    Expr *given = ex_cast(I64, ex_load(regions, shape_append(index_over(count), ex_index(0))));
    Expr *image = checked_position(count, given, x->shape.at[0]);
    Loop loop = {count.at[0], new_iteration("region"), .body = region_open()};
    region_close(VALUES_OF(pool_region(in, x, regions, loop.iteration, ex_at(image, TUPLE(loop.iteration)))));
    return build_loop(loop).at[0];
}

const Operator detection_operators[] = {
    {"MaxRoiPool", max_roi_pool, 2, WIDENED},
    {"NonMaxSuppression", non_max_suppression, 5, WIDENED},
    {"RoiAlign", roi_align, 3, WIDENED},
    {0},
};
