/* Rounds weights to whatever numbers an encoding has, so that the layer's sums change least. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_ROUNDING_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_ROUNDING_H

#include <string.h>

#include "transforms/lossy/weights/inputs.h"

/* Work is done on strips of neighbouring columns, which are the lanes of every inner loop. */
enum { STRIP_LANES = 16 };

typedef struct {
    float at[STRIP_LANES];
} Lanes;

typedef struct {
    int64_t first;
    int width;
} Columns;

int strip_count(Matrix weights);
Columns strip_of(Matrix weights, int strip);

static inline Lanes load_lanes(const float *row, Columns columns)
{
    Lanes lanes = {0};
    if (columns.width == STRIP_LANES)
        memcpy(&lanes, row + columns.first, sizeof lanes);
    else
        memcpy(&lanes, row + columns.first, (size_t)columns.width * sizeof(float));
    return lanes;
}

/* Stores the codes that are nearest to what is wanted, and returns what they stand for. Runs on any
 * thread. */
typedef Lanes Encoder(const void *encoding, int64_t row, Columns columns, Lanes wanted);

/* Returns, for each column, what its sum has lost on average. The encoder is asked for zero where a weight is
 * zero, so that pruned weights stay so. */
double *round_weights(Matrix weights, Inputs inputs, Encoder *encode, const void *encoding);

#endif
