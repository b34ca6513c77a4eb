#include "cli/measure/statistics.h"

#include <math.h>
#include <stdlib.h>

#include "cli/report.h"

enum { BINS = 40, STRETCHES = 10 };

#define CONFIDENCE 0.95

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double *sorted_copy(const double *samples, int count)
{
    double *sorted = duplicate(samples, (size_t)count, sizeof *samples);
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    return sorted;
}

/* Interpolates between the two nearest samples. */
static double quantile(const double *sorted, int count, double fraction)
{
    double position = fraction * (count - 1);
    int below = (int)position;
    return below + 1 < count ? sorted[below] + (position - below) * (sorted[below + 1] - sorted[below])
                             : sorted[below];
}

double median(const double *samples, int count)
{
    return quantile(sorted_copy(samples, count), count, 0.5);
}

double lower_quartile(const double *samples, int count)
{
    return quantile(sorted_copy(samples, count), count, 0.25);
}

void describe_latency(json_t *object, Samples times)
{
    int count = times.count;
    const double *sorted = sorted_copy(times.at, count);
    double sum = 0, squares = 0;
    EACH (time, times)
        sum += time;
    double mean = sum / count;
    EACH (time, times)
        squares += (time - mean) * (time - mean);
    add_members(object, "{s:i, s:{s:f, s:f, s:f, s:f, s:f, s:f, s:f}}", "iterations", count, "latency_ms",
                "mean", mean, "std", count > 1 ? sqrt(squares / (count - 1)) : 0.0, "min", sorted[0], "max",
                sorted[count - 1], "p50", quantile(sorted, count, 0.5), "p95", quantile(sorted, count, 0.95),
                "p99", quantile(sorted, count, 0.99));
}

/* That exactly `below` of the samples are below the median. */
static double chance_of(int below, int count)
{
    return exp(lgamma(count + 1) - lgamma(below + 1) - lgamma(count - below + 1) - count * log(2));
}

/* Drops as many samples from each end as the sign test allows. */
Estimate estimate_median(Samples samples)
{
    int count = samples.count, dropped = 0;
    const double *sorted = sorted_copy(samples.at, count);
    double confidence = 1 - 2 * chance_of(0, count);
    while (2 * dropped + 2 < count && confidence - 2 * chance_of(dropped + 1, count) >= CONFIDENCE)
        confidence -= 2 * chance_of(++dropped, count);
    return (Estimate){quantile(sorted, count, 0.5), sorted[dropped], sorted[count - 1 - dropped],
                      fmax(confidence, 0)};
}

void describe_speedup(json_t *object, Estimate speedup)
{
    add_members(object, "{s:o, s:[o, o], s:f}", "speedup", number_or_null(speedup.value), "speedup_interval",
                number_or_null(speedup.low), number_or_null(speedup.high), "confidence", speedup.confidence);
}

const char *speedup_text(const json_t *object)
{
    const json_t *interval = json_object_get(object, "speedup_interval");
    double confidence = number_at(object, "confidence");
    return format("%.2fx (%.2f to %.2f%s)", number_at(object, "speedup"),
                  json_number_value(json_array_get(interval, 0)),
                  json_number_value(json_array_get(interval, 1)),
                  confidence < CONFIDENCE ? format(", %.0f%% sure", 100 * confidence) : "");
}

void describe_histogram(json_t *object, Samples times)
{
    const double *sorted = sorted_copy(times.at, times.count);
    double low = sorted[0], high = sorted[(int)ceil(0.99 * (times.count - 1))];
    int counts[BINS + 1] = {0};
    EACH (time, times)
        counts[time > high   ? BINS
               : time == low ? 0
                             : (int)fmin((time - low) / (high - low) * BINS, BINS - 1)]++;
    add_members(object, "{s:{s:f, s:f, s:i, s:[]}}", "histogram", "low_ms", low, "high_ms", high, "above",
                counts[BINS], "counts");
    for (int bin = 0; bin < BINS; bin++)
        json_array_append_new(json_object_get(json_object_get(object, "histogram"), "counts"),
                              json_integer(counts[bin]));
}

double median_noise(Samples times)
{
    Samples medians = {0};
    int64_t stretches = times.count < STRETCHES ? times.count : STRETCHES;
    for (int64_t i = 0; i < stretches; i++) {
        int64_t begin = times.count * i / stretches, end = times.count * (i + 1) / stretches;
        PUSH(medians, median(times.at + begin, (int)(end - begin)));
    }
    Estimate estimate = estimate_median(medians);
    return fmax(estimate.high / estimate.value, estimate.value / estimate.low) - 1;
}
