/* Normalisations and softmax. Statistics have at least single precision, whatever `stash_type` asks. */
#include "frontend/import.h"

enum { ONE_AXIS_SOFTMAX_OPSET = 13, TRAINING_MODE_OPSET = 14, CHANNEL_SCALE_OPSET = 21 };

static double epsilon(const Import *in)
{
    return attr_float(in, "epsilon", 1e-5);
}

static Value *variance_about(Value *x, Value *centre, Axes axes)
{
    Value *deviation = sub(x, centre);
    return mean(mul(deviation, deviation), axes, true);
}

static Value *deviation_of(const Import *in, Value *variance)
{
    return unary(SQRT, add(variance, scalar_like(variance, epsilon(in))));
}

/* Input k, which has one value for each channel of x, ready to broadcast. */
static Value *channel_input(const Import *in, int k, const Value *x)
{
    return per_channel(cast(x->dtype, input(in, k)), x->shape.rank);
}

/* In training: output k is the running statistic of input k + 2, moved towards the batch's. */
static void update_statistic(Import *in, int k, Value *of_batch)
{
    Value *running = input(in, k + 2), *current = cast(running->dtype, reshape(of_batch, running->shape));
    double momentum = attr_float(in, "momentum", 0.9);
    Value *kept = mul(running, scalar_like(running, momentum));
    Value *updated = add(kept, mul(current, scalar_like(running, 1 - momentum)));
    set_output(in, k, cast(in->inputs.at[k + 2].tensor->dtype, updated));
}

/* Old opsets ask for training by having more outputs. */
static bool is_training(const Import *in)
{
    return attr_int(in, "training_mode", 0) || (in->opset < TRAINING_MODE_OPSET && in->outputs.count > 1 &&
                                                *in->node->outputs[1] && !attr_int(in, "is_test", 0));
}

static Value *batch_normalization(Import *in)
{
    Value *x = input(in, 0), *centre = channel_input(in, 3, x), *variance = channel_input(in, 4, x);
    if (is_training(in)) {
        Axes axes = 1 | (attr_int(in, "spatial", 1) ? axes_from(2, x->shape.rank) : 0);
        need_rank(x, 1, MAX_RANK, "the input");
        centre = mean(x, axes, true);
        variance = variance_about(x, centre, axes);
        update_statistic(in, 1, centre);
        update_statistic(in, 2, variance);
    }
    Value *scale = divide(channel_input(in, 1, x), deviation_of(in, variance));
    Value *shift = sub(channel_input(in, 2, x), mul(centre, scale));
    return onto(ADD, onto(MUL, x, scale), shift);
}

static Value *layer_normalization(Import *in)
{
    Value *x = input(in, 0);
    int axis = attr_axis(in, "axis", -1, x->shape.rank);
    if (wants_output(in, 1) || wants_output(in, 2)) {
        DType stash = attr_dtype(in, "stash_type", F32);
        Axes axes = axes_from(axis, x->shape.rank);
        Value *centre = mean(x, axes, true), *deviation = deviation_of(in, variance_about(x, centre, axes));
        set_output(in, 1, cast(stash, centre));
        set_output(in, 2, cast(stash, divide(scalar_like(x, 1), deviation)));
    }
    Value *y = onto(MUL, normalize(x, axis, true, epsilon(in)), input(in, 1));
    return has_input(in, 2) ? onto(ADD, y, input(in, 2)) : y;
}

/* The result has the type of the scale. */
static Value *rms_normalization(Import *in)
{
    Value *x = widen(input(in, 0)), *scale = widen(input(in, 1));
    Value *y = normalize(x, attr_axis(in, "axis", -1, x->shape.rank), false, epsilon(in));
    return cast(input(in, 1)->dtype, onto(MUL, cast(scale->dtype, y), scale));
}

static Value *scale_channels(const Import *in, Value *x)
{
    return onto(ADD, onto(MUL, x, channel_input(in, 1, x)), channel_input(in, 2, x));
}

static Value *instance_normalization(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 3, MAX_RANK, "the input");
    return scale_channels(in, normalize(x, 2, true, epsilon(in)));
}

/* In its first version, scale and bias have one value for each group. */
static Value *group_normalization(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, MAX_RANK, "the input");
    Expr *groups = ex_index(attr_positive(in, "num_groups", 0)), *channels = x->shape.at[1];
    require(ex_eq(ex_mod(channels, groups), ex_index(0)), "{} channels do not form {} equal groups", channels,
            groups);
    Expr *members = element_count(shape_with(shape_remove(x->shape, 0), 0, ex_floordiv(channels, groups)));
    Value *y = normalize(reshape(x, TUPLE(x->shape.at[0], groups, members)), 2, true, epsilon(in));
    return in->opset < CHANNEL_SCALE_OPSET ? reshape(scale_channels(in, y), x->shape)
                                           : scale_channels(in, reshape(y, x->shape));
}

/* The epsilon is the standard's, and is added after the root. */
static Value *mean_variance_normalization(Import *in)
{
    Value *x = input(in, 0);
    Integers listed = has_attr(in, "axes") ? attr_ints(in, "axes") : (Integers){(int64_t[]){0, 2, 3}, 3};
    Axes axes = listed.count ? 0 : axes_from(0, x->shape.rank);
    EACH (axis, listed)
        axes |= 1U << checked_axis(axis, x->shape.rank);
    Value *centre = mean(x, axes, true);
    return divide(sub(x, centre), add(unary(SQRT, variance_about(x, centre, axes)), scalar_like(x, 1e-9)));
}

/* A vector of zeros stays as it is. */
static Value *lp_normalization(Import *in)
{
    Value *x = input(in, 0), *zero = scalar_like(x, 0);
    Axes axis = 1U << attr_axis(in, "axis", -1, x->shape.rank);
    int64_t p = attr_int(in, "p", 2);
    if (p != 1 && p != 2)
        fail("attribute 'p' must be 1 or 2");
    Value *norm =
        p == 1 ? reduce(ADD, unary(ABS, x), axis, true) : unary(SQRT, reduce(ADD, mul(x, x), axis, true));
    return where(binary(EQ, norm, zero), zero, divide(x, norm));
}

/* Damps each element by the mean square of the `size` channels around it. */
static Value *local_response_normalization(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, MAX_RANK, "the input");
    int size = attr_positive(in, "size", 0);
    Index at = index_over(shape_append(x->shape, ex_index(size)));
    Expr *channel = ex_plus(ex_add(at.at[1], shape_last(at)), -((size - 1) / 2));
    Expr *near = ex_load(x, shape_with(shape_range(at, 0, x->shape.rank), 1, channel));
    near = ex_guard(ex_within(channel, x->shape.at[1]), near, ex_number(x->dtype, 0));
    Value *squares = reduce_terms(ADD, x->shape, TUPLE(ex_index(size)), ex_mul(near, near));
    Value *energy = mul(squares, scalar_like(x, attr_float(in, "alpha", 1e-4) / size));
    Value *base = add(energy, scalar_like(x, attr_float(in, "bias", 1)));
    return divide(x, binary(POW, base, scalar_like(x, attr_float(in, "beta", 0.75))));
}

/* Old opsets work on all axes from `axis` on, as if they were one. */
static Value *along_axis(const Import *in, Value *(*apply)(Value *x, int axis))
{
    Value *x = input(in, 0);
    bool one_axis = in->opset >= ONE_AXIS_SOFTMAX_OPSET;
    int axis = attr_axis(in, "axis", one_axis ? -1 : 1, x->shape.rank);
    return one_axis || axis == x->shape.rank - 1 ? apply(x, axis)
                                                 : reshape(apply(as_matrix(x, axis), 1), x->shape);
}

static Value *log_softmax_of(Value *x, int axis)
{
    Value *shifted = sub(x, reduce(MAX, x, 1U << axis, true));
    return sub(shifted, unary(LOG, reduce(ADD, unary(EXP, shifted), 1U << axis, true)));
}

/* One at the first of the largest elements, and zero elsewhere. */
static Value *hardmax_of(Value *x, int axis)
{
    Value *positions = map(x->shape, ex_cast(I64, index_over(x->shape).at[axis]));
    Expr *largest = load_broadcast(reduce(MAX, x, 1U << axis, true), x->shape);
    Value *candidates = map(x->shape, ex_select(attains(field_of(x).element, largest),
                                                field_of(positions).element, ex_identity(MIN, I64)));
    return cast(x->dtype, binary(EQ, positions, reduce(MIN, candidates, 1U << axis, true)));
}

static Value *hardmax(Import *in)
{
    return along_axis(in, hardmax_of);
}

static Value *softmax_node(Import *in)
{
    return along_axis(in, softmax);
}

static Value *log_softmax(Import *in)
{
    return along_axis(in, log_softmax_of);
}

const Operator normalize_operators[] = {
    {"BatchNormalization", batch_normalization, 5, WIDENED},
    {"GroupNormalization", group_normalization, 3, WIDENED},
    {"Hardmax", hardmax, 1, WIDENED},
    {"InstanceNormalization", instance_normalization, 3, WIDENED},
    {"LayerNormalization", layer_normalization, 3, WIDENED},
    {"LogSoftmax", log_softmax, 1, WIDENED},
    {"LpNormalization", lp_normalization, 1, WIDENED},
    {"LRN", local_response_normalization, 1, WIDENED},
    {"MeanVarianceNormalization", mean_variance_normalization, 1, WIDENED},
    {"RMSNormalization", rms_normalization, 2},
    {"Softmax", softmax_node, 1, WIDENED},
    {0},
};
