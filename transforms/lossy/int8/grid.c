#include "transforms/lossy/int8/grid.h"

#include <assert.h>
#include <math.h>

#include "ir/build.h"
#include "ir/quantized.h"
#include "transforms/lossy/layers.h"
#include "transforms/lossy/weights/codes.h"

/* Within these, no step overflows or vanishes, nor does its inverse. */
static const float SMALLEST_RANGE = 0x1p-60F, LARGEST_RANGE = 0x1p26F;

/* A table from a file may ask for anything. */
static const float FINEST_SHARE = 0x1p-10F;

/* How much of the difference between the channels' ranges moves into the weights. */
static const float POWERS[] = {0, 0.25F, 0.5F, 0.75F, 1};

/* A layer's weights, and which channel of its input each multiplies. */
typedef struct {
    Matrix matrix;
    int64_t group_channels, group_columns;
} Weights;

static Weights weights_of(const Node *layer)
{
    Field field = layer_weights(layer);
    Matrix matrix = matrix_of(field);
    int groups = groups_of(layer);
    return (Weights){matrix, field.shape.at[field.shape.rank - 2]->low, matrix.columns / groups};
}

/* The weights of one row and one group, which all multiply one channel. */
typedef struct {
    int64_t position, column, channel;
} Run;

static int64_t run_count(Weights weights)
{
    return weights.matrix.rows * (weights.matrix.columns / weights.group_columns);
}

static Run run_at(Weights weights, int64_t number)
{
    int64_t groups = weights.matrix.columns / weights.group_columns, group = number % groups;
    return (Run){number * weights.group_columns, group * weights.group_columns,
                 group * weights.group_channels + number / groups % weights.group_channels};
}

double *channel_importance(const Node *layer)
{
    Weights weights = weights_of(layer);
    double *importance = NEW_ARRAY(double, shape_last(layer->fields.at[LEFT].shape)->low);
    for (int64_t number = 0; number < run_count(weights); number++) {
        Run run = run_at(weights, number);
        const float *weight = weights.matrix.at + run.position;
        for (int64_t i = 0; i < weights.group_columns; i++)
            importance[run.channel] += (double)weight[i] * weight[i];
    }
    blob_release(weights.matrix.storage);
    return importance;
}

/* Choosing. */

bool has_usable_range(const Statistics *input)
{
    float largest = 0;
    for (int c = 0; c < input->channels; c++)
        largest = fmaxf(largest, fmaxf(-input->of[LEAST][c], input->of[MOST][c]));
    return largest >= SMALLEST_RANGE && largest <= LARGEST_RANGE;
}

static int zero_point(const float *below, const float *above, int channels)
{
    double low = 0, high = 0;
    for (int c = 0; c < channels; c++) {
        low = hypot(low, below[c]);
        high = hypot(high, above[c]);
    }
    double zero = round(LARGEST_CODE * low / (low + high));
    return (int)fmin(fmax(zero, low > 0), LARGEST_CODE - (high > 0));
}

/* The finest steps that cover each channel's range. */
static Grid finest_grid(const Statistics *input, RangeMethod method)
{
    const float *below = reaches(input, LEAST, method), *above = reaches(input, MOST, method);
    Grid grid = {input->channels, NEW_ARRAY(float, input->channels),
                 zero_point(below, above, input->channels)};
    for (int c = 0; c < grid.channels; c++)
        grid.steps[c] = fmaxf(below[c] / fmaxf((float)grid.zero, 1),
                              above[c] / fmaxf((float)(LARGEST_CODE - grid.zero), 1));
    return grid;
}

static float coarsest_step(const Grid *grid)
{
    float coarsest = 0;
    for (int c = 0; c < grid->channels; c++)
        coarsest = fmaxf(coarsest, grid->steps[c]);
    return coarsest;
}

static Grid softened(Grid finest, float power)
{
    float coarsest = coarsest_step(&finest);
    Grid grid = {finest.channels, NEW_ARRAY(float, finest.channels), finest.zero};
    for (int c = 0; c < grid.channels; c++)
        grid.steps[c] = coarsest * powf(fmaxf(finest.steps[c] / coarsest, FINEST_SHARE), power);
    return grid;
}

/* In proportion to the variance that rounding both factors adds to the layer's sums. */
static double noise(Weights weights, const float *steps, const Statistics *input)
{
    Blob *scratch = blob_new(2 * (size_t)weights.matrix.columns * sizeof(double));
    double *peaks = scratch->data, *signals = peaks + weights.matrix.columns, total = 0;
    for (int64_t number = 0; number < run_count(weights); number++) {
        Run run = run_at(weights, number);
        double step = steps[run.channel], spread = input->of[DEVIATION][run.channel] / step;
        for (int64_t i = 0; i < weights.group_columns; i++) {
            double size = fabs(weights.matrix.at[run.position + i] * step), *peak = &peaks[run.column + i];
            *peak = size > *peak ? size : *peak;
            total += size * size;
        }
        signals[run.column] += spread * spread;
    }
    for (int64_t column = 0; column < weights.matrix.columns; column++)
        total += pow(peaks[column] / INT8_MAX, 2) * signals[column - column % weights.group_columns];
    blob_release(scratch);
    return total;
}

/* Finer steps for a quiet channel make its weights smaller, and so coarser. */
Grid *choose_grid(const Statistics *input, Nodes layers, RangeMethod method)
{
    Grid finest = finest_grid(input, method), grids[LENGTH(POWERS)] = {0};
    double noises[LENGTH(POWERS)] = {0};
    int count = method == MINMAX ? 1 : LENGTH(POWERS), best = 0;
    for (int i = 0; i < count; i++)
        grids[i] = softened(finest, POWERS[i]);
    EACH (layer, layers) {
        Weights weights = weights_of(layer);
        for (int i = 0; i < count; i++)
            noises[i] += noise(weights, grids[i].steps, input);
        blob_release(weights.matrix.storage);
    }
    for (int i = 1; i < count; i++)
        best = noises[i] < noises[best] ? i : best;
    return duplicate(&grids[best], 1, sizeof(Grid));
}

/* Expressions. */

static Expr *step_at(const Grid *grid, Expr *channel, bool inverse)
{
    bool uniform = true;
    for (int c = 1; c < grid->channels; c++)
        uniform &= grid->steps[c] == grid->steps[0];
    if (uniform)
        return ex_number(F32, inverse ? 1 / grid->steps[0] : grid->steps[0]);
    Value *steps = blank_constant(F32, TUPLE(ex_index(grid->channels)));
    float *numbers = constant_data(steps);
    for (int c = 0; c < grid->channels; c++)
        numbers[c] = inverse ? 1 / grid->steps[c] : grid->steps[c];
    return ex_load(steps, TUPLE(channel));
}

/* Whether every channel's bytes end at or below that number, but for rounding. */
static bool ends_below(const Grid *grid, double bound)
{
    return coarsest_step(grid) * (LARGEST_CODE - grid->zero - 0.25) <= bound;
}

/* The bounds of a ReLU or ReLU6 are left to the saturation, so that the scales before them can be folded. */
Expr *to_grid(const Grid *grid, Expr *channel, Expr *real)
{
    if (real->op == MIN && is_constant(real->args[1]) && constant_value(real->args[1]) > 0 &&
        ends_below(grid, constant_value(real->args[1])))
        real = real->args[0];
    bool is_rectified = real->op == MAX && is_number(real->args[1], 0);
    Expr *steps = ex_mul(is_rectified ? real->args[0] : real, step_at(grid, channel, true));
    Rounding how = rounding_to(U8, steps, ex_number(F32, grid->zero));
    how.low = is_rectified ? grid->zero : 0;
    return ex_quantize(how);
}

Expr *from_grid(const Grid *grid, Expr *channel, Expr *byte)
{
    return ex_dequantize((Quantized){byte, ex_integer(I32, grid->zero), step_at(grid, channel, false)});
}

/* Weights. */

typedef struct {
    Weights exact;
    int8_t *codes;
    const float *scales;
} Rounded;

static double miss_at(const Rounded *rounded, int64_t position, int64_t column)
{
    return (double)rounded->exact.matrix.at[position] / rounded->scales[column] - rounded->codes[position];
}

/* Neighbouring pixels are alike, so the errors of a window's taps add up as if they multiplied one number.
 * Rounding the closest calls the other way keeps their sum within half a step. */
static void balance_window(const Rounded *rounded, int64_t first, int64_t stride, int64_t taps)
{
    int64_t column = first % rounded->exact.matrix.columns, end = first + taps * stride;
    double total = 0;
    for (int64_t at = first; at < end; at += stride)
        total += miss_at(rounded, at, column);
    int sign = total < 0 ? -1 : 1;
    for (int64_t moves = llround(fabs(total)); moves > 0; moves--) {
        int64_t closest = first;
        for (int64_t at = first; at < end; at += stride)
            closest =
                sign * miss_at(rounded, at, column) > sign * miss_at(rounded, closest, column) ? at : closest;
        if (sign * rounded->codes[closest] < INT8_MAX)
            rounded->codes[closest] = (int8_t)(rounded->codes[closest] + sign);
    }
}

static Expr *mean_error(const Rounded *rounded, const float *steps, const Statistics *input, Expr *column)
{
    Weights exact = rounded->exact;
    Value *result = blank_constant(F32, TUPLE(ex_index(exact.matrix.columns)));
    float *errors = constant_data(result);
    for (int64_t number = 0; number < run_count(exact); number++) {
        Run run = run_at(exact, number);
        float mean = input->of[MEAN][run.channel] / (steps ? steps[run.channel] : 1);
        for (int64_t i = 0, at = run.position; i < exact.group_columns; i++, at++)
            errors[run.column + i] +=
                mean * (exact.matrix.at[at] - (float)rounded->codes[at] * rounded->scales[run.column + i]);
    }
    return ex_load(result, TUPLE(column));
}

void round_layer(Node *layer, const float *steps, const Statistics *input)
{
    Weights weights = weights_of(layer);
    for (int64_t number = 0; steps && number < run_count(weights); number++) {
        Run run = run_at(weights, number);
        for (int64_t i = 0; i < weights.group_columns; i++)
            weights.matrix.at[run.position + i] *= steps[run.channel];
    }
    Expr *element = round_by_column(weights.matrix, layer_weights(layer).shape);
    Quantized parts = {0};
    bool is_dequantized = is_dequantization(element, &parts);
    assert(is_dequantized);
    Rounded rounded = {weights, constant_data(parts.stored->tensor), constant_data(parts.scale->tensor)};

    int64_t taps = weights.matrix.rows / weights.group_channels;
    int64_t stride = weights.group_channels * weights.matrix.columns;
    for (int64_t first = 0; taps > 1 && first < stride; first++)
        balance_window(&rounded, first, stride, taps);
    if (input) {
        Field *result = &layer->fields.at[RESULT];
        Expr *error = mean_error(&rounded, steps, input, shape_last(index_over(result->shape)));
        result->element = ex_replace(result->element, ex_acc(F32), ex_add(ex_acc(F32), error));
    }
    blob_release(weights.matrix.storage);
    set_layer_weights(layer, element);
}
