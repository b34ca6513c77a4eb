/* Rounding. A job takes a strip of neighbouring columns, which are the lanes of every inner loop. */
#include "transforms/lossy/weights/codes.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "ir/quantized.h"
#include "support/parallel.h"

enum { LANES = 16, LARGEST_BYTE = 127, LARGEST_NIBBLE = 15 };

#define EACH_LANE(lane) for (int lane = 0; lane < LANES; lane++)

typedef struct {
    float at[LANES];
} Lanes;

/* For each lane, the numbers (code - zero) * scale with codes from `low` to `high`. */
typedef struct {
    Lanes scale, zero;
    float low, high;
} Grid;

typedef struct {
    Matrix weights;
    int64_t group;
    const float *importance;
    uint8_t *codes, *zeros;
    float *scales;
} Rounder;

/* One group of a strip. */
typedef struct {
    const Rounder *of;
    int64_t first_row, first_column;
    int width;
} Block;

static Block block_at(const Rounder *rounder, int strip, int64_t first_row)
{
    int64_t first = (int64_t)strip * LANES, rest = rounder->weights.columns - first;
    return (Block){rounder, first_row, first, rest < LANES ? (int)rest : LANES};
}

static int64_t position_of(Block block, int64_t row)
{
    return (block.first_row + row) * block.of->weights.columns + block.first_column;
}

static inline Lanes row_of(Block block, int64_t row)
{
    const float *source = block.of->weights.at + position_of(block, row);
    Lanes lanes = {0};
    if (block.width == LANES)
        memcpy(&lanes, source, sizeof lanes);
    else
        memcpy(&lanes, source, (size_t)block.width * sizeof(float));
    return lanes;
}

static inline float least(float a, float b)
{
    return a < b ? a : b;
}

static inline float most(float a, float b)
{
    return a > b ? a : b;
}

/* It includes zero. */
static void find_range(Block block, Lanes *low, Lanes *high)
{
    Lanes lowest = {0}, highest = {0};
    for (int64_t row = 0; row < block.of->group; row++) {
        Lanes x = row_of(block, row);
        EACH_LANE(i)
        {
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
    return range == 0 ? 1 : most(range / (float)steps, FLT_MIN);
}

static void store_codes(Block block, Grid grid)
{
    const Rounder *rounder = block.of;
    for (int64_t row = 0; row < rounder->group; row++) {
        Lanes x = row_of(block, row);
        uint8_t codes[LANES] = {0};
        EACH_LANE(i)
        codes[i] = (uint8_t)(int)least(most(nearest(x.at[i] / grid.scale.at[i]) + grid.zero.at[i], grid.low),
                                       grid.high);
        memcpy(rounder->codes + position_of(block, row), codes, (size_t)block.width);
    }
    int64_t first = block.first_row / rounder->group * rounder->weights.columns + block.first_column;
    for (int i = 0; i < block.width; i++) {
        rounder->scales[first + i] = grid.scale.at[i];
        if (rounder->zeros)
            rounder->zeros[first + i] = (uint8_t)grid.zero.at[i];
    }
}

static int strip_count(Matrix weights)
{
    return (int)((weights.columns + LANES - 1) / LANES);
}

/* By column. */

static void round_columns(void *rounder, int strip)
{
    Block block = block_at(rounder, strip, 0);
    Grid grid = {.low = -LARGEST_BYTE, .high = LARGEST_BYTE};
    Lanes low, high;
    find_range(block, &low, &high);
    EACH_LANE(i)
    grid.scale.at[i] = scale_for(most(-low.at[i], high.at[i]), LARGEST_BYTE);
    store_codes(block, grid);
}

Expr *round_by_column(Matrix weights, Shape shape)
{
    Rounder rounder = {weights, weights.rows};
    Value *codes = blank_constant(I8, shape, (void *)&rounder.codes);
    Value *scales = blank_constant(F32, TUPLE(shape_last(shape)), (void *)&rounder.scales);
    run_in_parallel(round_columns, &rounder, strip_count(weights));
    Index index = index_over(shape);
    return ex_dequantize(
        (Quantized){ex_load(codes, index), ex_integer(I32, 0), ex_load(scales, TUPLE(shape_last(index)))});
}

/* In groups. */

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
    EACH_LANE(i)
    {
        inverse.at[i] = 1 / grid->scale.at[i];
        low.at[i] = grid->low - grid->zero.at[i];
        high.at[i] = grid->high - grid->zero.at[i];
    }
    for (int64_t row = 0; row < block.of->group; row++) {
        Lanes x = row_of(block, row);
        float importance = block.of->importance[block.first_row + row];
        EACH_LANE(i)
        {
            float steps = x.at[i] * inverse.at[i];
            float code = least(most(nearest(steps), low.at[i]), high.at[i]), miss = steps - code;
            squares.at[i] += importance * miss * miss;
            products.at[i] += importance * code * miss;
            code_squares.at[i] += importance * code * code;
        }
    }
    EACH_LANE(i)
    {
        float growth = least(most(products.at[i] / most(code_squares.at[i], FLT_MIN), -0.5F), 0.5F);
        float step = grid->scale.at[i] / unit.at[i];
        squares.at[i] = (squares.at[i] - growth * products.at[i]) * step * step;
        grid->scale.at[i] = most(with_half_precision(grid->scale.at[i] * (1 + growth)), FLT_MIN);
    }
    return squares;
}

static Grid best_grid(Block block)
{
    Grid best = {.high = LARGEST_NIBBLE}, grid = best;
    Lanes low, high, unit, least_error = {0};
    find_range(block, &low, &high);
    EACH_LANE(i)
    unit.at[i] = scale_for(high.at[i] - low.at[i], LARGEST_NIBBLE);
    for (int trial = 0; trial < LENGTH(PARTS); trial++) {
        EACH_LANE(i)
        {
            grid.scale.at[i] = unit.at[i] * PARTS[trial];
            grid.zero.at[i] = nearest(-low.at[i] / unit.at[i]);
        }
        Lanes error = fit_scales(block, &grid, unit);
        EACH_LANE(i)
        {
            if (trial > 0 && error.at[i] >= least_error.at[i])
                continue;
            least_error.at[i] = error.at[i];
            best.scale.at[i] = grid.scale.at[i];
            best.zero.at[i] = grid.zero.at[i];
        }
    }
    return best;
}

static void round_groups(void *context, int strip)
{
    const Rounder *rounder = context;
    for (int64_t row = 0; row < rounder->weights.rows; row += rounder->group) {
        Block block = block_at(rounder, strip, row);
        store_codes(block, best_grid(block));
    }
}

/* As F16 if that holds all of them as normal numbers. */
static Value *smallest_form(Value *scales)
{
    Blob *data = scales->node->attributes.data;
    const float *scale = data->data;
    for (int64_t i = 0; i < static_count(scales->shape); i++)
        if (scale[i] < 0x1p-14F || scale[i] >= 0x1p16F)
            return scales;
    Value *narrow = evaluate_node(cast(F16, scales)->node);
    blob_release(data);
    return narrow;
}

Expr *round_in_groups(Matrix weights, Shape shape, int group, const float *importance)
{
    int axis = shape.rank - 2;
    Index index = index_over(shape);
    Index in_groups = shape_with(index, axis, ex_floordiv(index.at[axis], ex_index(group)));
    Shape groups = shape_with(shape, axis, ex_index(shape.at[axis]->low / group));
    Rounder rounder = {weights, group, importance};
    Value *codes = blank_constant(U4, shape, (void *)&rounder.codes);
    Value *zeros = blank_constant(U4, groups, (void *)&rounder.zeros);
    Value *scales = blank_constant(F32, groups, (void *)&rounder.scales);
    run_in_parallel(round_groups, &rounder, strip_count(weights));
    return ex_dequantize((Quantized){ex_load(codes, index), ex_cast(I32, ex_load(zeros, in_groups)),
                                     ex_cast(F32, ex_load(smallest_form(scales), in_groups))});
}
