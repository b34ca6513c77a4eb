/* What a layer's input holds, channel by channel, gathered from samples as they stream by.
 *
 * Each channel gets a range of its own. But a channel's extremes in a few samples say little about the next
 * sample, so they are stretched, and a part of the whole tensor's extremes is added. How much of each is
 * found by trial: ranges from the first half of the samples are tested on the second half. */
#ifndef NNC_TRANSFORMS_LOSSY_INT8_STATISTICS_H
#define NNC_TRANSFORMS_LOSSY_INT8_STATISTICS_H

#include "transforms/lossy/options.h"

enum { LARGEST_CODE = UINT8_MAX };

/* Either end of a range is `stretch` times the channel's extreme plus `margin` times the tensor's, but at
 * most the tensor's. */
typedef struct {
    float stretch, margin;
} Allowance;

typedef enum { LEAST, MOST, MEAN, DEVIATION, STATISTIC_COUNT } Statistic;

typedef struct {
    int channels;                 /* 0 if the input was empty, or not finite */
    float *of[STATISTIC_COUNT];   /* each channel. LEAST and MOST include zero */
    Allowance allowances[MINMAX]; /* by method. That one needs none */
} Statistics;

typedef struct Census Census;

/* `importance` is what an error in each channel costs, once squared. */
Census *census_new(int channels, const double *importance, int samples);

/* Adds one sample, whose last axis has the channels. Any thread may call it. */
void census_add(Census *census, const float *numbers, int64_t rows);

Statistics census_result(const Census *census);

/* How far each channel's range reaches from zero, towards LEAST or MOST. */
float *reaches(const Statistics *statistics, Statistic end, RangeMethod method);

#endif
