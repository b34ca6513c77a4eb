/* Evenly spaced codes: each group of a column has the numbers (code - zero) * scale. */
#include "transforms/lossy/weights/codes.h"

#include <float.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/quantized.h"
#include "support/parallel.h"
#include "transforms/lossy/weights/rounding.h"

enum { LARGEST_BYTE = 127, LARGEST_NIBBLE = 15 };

typedef struct {
    Matrix weights;
    int64_t channels, group; /* row k is of channel k % channels */
    float low, high;         /* of the codes */
    float *importance;       /* of each row */
    uint8_t *codes, *zeros;  /* there may be no zeros */
    float *scales;
} Grids;

/* One group of a strip. */
typedef struct {
    const Grids *of;
    int64_t first, end; /* channels */
    Columns columns;
} Block;

typedef struct {
    Lanes scale, zero;
} Grid;

static inline float least(float a, float b)
{
    return a < b ? a : b;
}

static inline float most(float a, float b)
{
    return a > b ? a : b;
}

static Block block_at(const Grids *grids, int strip, int64_t first)
{
    int64_t end = first + grids->group;
    return (Block){grids, first, end < grids->channels ? end : grids->channels,
                   strip_of(grids->weights, strip)};
}

/* From the block's last channel, this goes on to its first one in the next tap. */
static inline int64_t next_row(Block block, int64_t row)
{
    bool last = row % block.of->channels == block.end - 1;
    return row + 1 + (last ? block.of->channels - (block.end - block.first) : 0);
}

static inline Lanes weights_at(Block block, int64_t row)
{
    return load_lanes(block.of->weights.at + row * block.of->weights.columns, block.columns);
}

static int64_t grid_position(const Grids *grids, int64_t row, Columns columns)
{
    return row % grids->channels / grids->group * grids->weights.columns + columns.first;
}

/* It includes zero. */
static void find_range(Block block, Lanes *low, Lanes *high)
{
    Lanes lowest = {0}, highest = {0};
    for (int64_t row = block.first; row < block.of->weights.rows; row = next_row(block, row)) {
        Lanes x = weights_at(block, row);
        for (int i = 0; i < STRIP_LANES; i++) {
            lowest.at[i] = least(lowest.at[i], x.at[i]);
            highest.at[i] = most(highest.at[i], x.at[i]);
        }
    }
    *low = lowest;
    *high = highest;
}

/* A smaller scale could be flushed to zero at run time. */
static float scale_for(float range, int steps)
{
    return most(range / (float)steps, FLT_MIN);
}

static Lanes encode_on_grid(const void *encoding, int64_t row, Columns columns, Lanes wanted)
{
    const Grids *grids = encoding;
    int64_t position = grid_position(grids, row, columns);
    Lanes scale = load_lanes(grids->scales + position - columns.first, columns), zero = {0}, rounded;
    for (int i = 0; grids->zeros && i < columns.width; i++)
        zero.at[i] = grids->zeros[position + i];
    uint8_t codes[STRIP_LANES];
    for (int i = 0; i < STRIP_LANES; i++) {
        float steps = nearest(wanted.at[i] / most(scale.at[i], FLT_MIN));
        float code = least(most(steps + zero.at[i], grids->low), grids->high);
        codes[i] = (uint8_t)(int)code;
        rounded.at[i] = (code - zero.at[i]) * scale.at[i];
    }
    memcpy(grids->codes + row * grids->weights.columns + columns.first, codes, (size_t)columns.width);
    return rounded;
}

/* Bytes. */

static void scale_columns(void *grids, int strip)
{
    Block block = block_at(grids, strip, 0);
    Lanes low, high;
    find_range(block, &low, &high);
    for (int i = 0; i < block.columns.width; i++)
        block.of->scales[block.columns.first + i] = scale_for(most(-low.at[i], high.at[i]), LARGEST_BYTE);
}

Encoded encode_as_bytes(Matrix weights, Shape shape, Inputs inputs)
{
    Value *codes = blank_constant(I8, shape), *scales = blank_constant(F32, TUPLE(shape_last(shape)));
    Grids grids = {weights, weights.rows, weights.rows, -LARGEST_BYTE, LARGEST_BYTE};
    grids.codes = constant_data(codes);
    grids.scales = constant_data(scales);
    run_in_parallel(scale_columns, &grids, strip_count(weights));
    Index index = index_over(shape);
    Quantized x = {ex_load(codes, index), ex_integer(I32, 0), ex_load(scales, TUPLE(shape_last(index)))};
    return (Encoded){ex_dequantize(x), round_weights(weights, inputs, encode_on_grid, &grids)};
}

Expr *round_by_column(Matrix weights, Shape shape)
{
    return encode_as_bytes(weights, shape, unknown_inputs(weights.rows)).element;
}

/* Nibbles. */

/* The parts of a group's range that are tried. Clipping the largest weights gives the rest finer steps. */
static const float PARTS[] = {1.06F, 1.03F, 1.0F, 0.97F, 0.94F, 0.91F, 0.88F, 0.84F, 0.8F};

/* To the 11 bits of an F16, whatever the exponent. */
static float with_half_precision(float scale)
{
    uint32_t bits = 0;
    memcpy(&bits, &scale, sizeof bits);
    bits = (bits + 0x1000) & ~UINT32_C(0x1FFF);
    memcpy(&scale, &bits, sizeof bits);
    return scale;
}

/* Moves each scale to where it best fits the codes that the grid gives. Returns the error that is then left,
 * in squares of `unit`: weights themselves might overflow or vanish when squared. */
static Lanes fit_scales(Block block, Grid *grid, Lanes unit)
{
    Lanes inverse, low, high, squares = {0}, products = {0}, code_squares = {0};
    for (int i = 0; i < STRIP_LANES; i++) {
        inverse.at[i] = 1 / grid->scale.at[i];
        low.at[i] = -grid->zero.at[i];
        high.at[i] = LARGEST_NIBBLE - grid->zero.at[i];
    }
    for (int64_t row = block.first; row < block.of->weights.rows; row = next_row(block, row)) {
        Lanes x = weights_at(block, row);
        float importance = block.of->importance[row];
        for (int i = 0; i < STRIP_LANES; i++) {
            float steps = x.at[i] * inverse.at[i];
            float code = least(most(nearest(steps), low.at[i]), high.at[i]), miss = steps - code;
            squares.at[i] += importance * miss * miss;
            products.at[i] += importance * code * miss;
            code_squares.at[i] += importance * code * code;
        }
    }
    for (int i = 0; i < STRIP_LANES; i++) {
        float growth = least(most(products.at[i] / most(code_squares.at[i], FLT_MIN), -0.5F), 0.5F);
        float step = grid->scale.at[i] / unit.at[i];
        squares.at[i] = (squares.at[i] - growth * products.at[i]) * step * step;
        grid->scale.at[i] = most(with_half_precision(grid->scale.at[i] * (1 + growth)), FLT_MIN);
    }
    return squares;
}

static Grid best_grid(Block block)
{
    Grid best = {0}, grid;
    Lanes low, high, unit, least_error = {0};
    find_range(block, &low, &high);
    for (int i = 0; i < STRIP_LANES; i++) {
        float range = high.at[i] - low.at[i];
        unit.at[i] = range == 0 ? 1 : scale_for(range, LARGEST_NIBBLE); /* which an F16 can hold */
        best.zero.at[i] = grid.zero.at[i] = nearest(-low.at[i] / unit.at[i]);
    }
    for (int trial = 0; trial < LENGTH(PARTS); trial++) {
        for (int i = 0; i < STRIP_LANES; i++)
            grid.scale.at[i] = unit.at[i] * PARTS[trial];
        Lanes error = fit_scales(block, &grid, unit);
        for (int i = 0; i < STRIP_LANES; i++) {
            if (trial == 0 || error.at[i] < least_error.at[i]) {
                least_error.at[i] = error.at[i];
                best.scale.at[i] = grid.scale.at[i];
            }
        }
    }
    return best;
}

static void scale_groups(void *context, int strip)
{
    const Grids *grids = context;
    for (int64_t first = 0; first < grids->channels; first += grids->group) {
        Block block = block_at(grids, strip, first);
        Grid grid = best_grid(block);
        int64_t position = grid_position(grids, first, block.columns);
        for (int i = 0; i < block.columns.width; i++) {
            grids->scales[position + i] = grid.scale.at[i];
            grids->zeros[position + i] = (uint8_t)grid.zero.at[i];
        }
    }
}

/* As F16 if that holds all of them as normal numbers. */
static Value *smallest_form(Value *scales)
{
    Blob *data = scales->node->attributes.data;
    const float *scale = data->data;
    for (int64_t i = 0, count = static_count(scales->shape); i < count; i++)
        if (scale[i] < 0x1p-14F || scale[i] >= 0x1p16F)
            return scales;
    Value *narrow = evaluate_node(cast(F16, scales)->node);
    blob_release(data);
    return narrow;
}

Encoded encode_as_nibbles(Matrix weights, Shape shape, Inputs inputs)
{
    Index index = index_over(shape);
    Expr *channels = shape.at[shape.rank - 2], *group = ex_index(GROUP_CHANNELS);
    Shape groups = TUPLE(ex_ceildiv(channels, group), shape_last(shape));
    Grids grids = {weights, channels->low, GROUP_CHANNELS, 0, LARGEST_NIBBLE, importance_of(inputs)};
    Value *codes = blank_constant(U4, shape), *zeros = blank_constant(U4, groups);
    Value *scales = blank_constant(F32, groups);
    grids.codes = constant_data(codes);
    grids.zeros = constant_data(zeros);
    grids.scales = constant_data(scales);
    run_in_parallel(scale_groups, &grids, strip_count(weights));
    double *lost = round_weights(weights, inputs, encode_on_grid, &grids);
    Index in_groups = TUPLE(ex_floordiv(index.at[shape.rank - 2], group), shape_last(index));
    Quantized x = {ex_load(codes, index), ex_cast(I32, ex_load(zeros, in_groups)),
                   ex_cast(F32, ex_load(smallest_form(scales), in_groups))};
    return (Encoded){ex_dequantize(x), lost};
}
