/* Summing up times. They are skewed and have outliers, so nothing here assumes a distribution. */
#ifndef NNC_CLI_STATISTICS_H
#define NNC_CLI_STATISTICS_H

#include <jansson.h>

#include "support/list.h"

typedef LIST(double) Samples;

double median(const double *samples, int count);
double lower_quartile(const double *samples, int count);

/* The true median lies between `low` and `high`, with this confidence. */
typedef struct {
    double value, low, high, confidence;
} Estimate;

/* The confidence is 0.95 or more, unless there are fewer samples than this. */
enum { ENOUGH_SAMPLES = 6 };
Estimate estimate_median(Samples samples);

/* Adds `speedup`, `speedup_interval` and `confidence`. */
void describe_speedup(json_t *object, Estimate speedup);

/* Such as "1.31x (1.28 to 1.33)", from those. */
const char *speedup_text(const json_t *object);

/* Adds `iterations`, and `latency_ms` with mean, std, min, max, p50, p95 and p99. */
void describe_latency(json_t *object, Samples times);

/* Adds `histogram`: the `counts` of equal bins from `low_ms` to `high_ms`, and how many times were
 * `above`. */
void describe_histogram(json_t *object, Samples times);

/* By what share the median may be off. Neighbouring runs meet the same disturbances, so it goes by the
 * medians of a few long stretches. */
double median_noise(Samples times);

#endif
