#include "transforms/lossy/int8/statistics.h"

#include <math.h>

static const float STRETCHES[] = {2, 1.75F, 1.5F, 1.3F, 1.15F, 1, 0.85F, 0.7F, 0.55F};
enum { MARGINS = 10, TRIALS = LENGTH(STRETCHES) * MARGINS };

/* What PERCENTILE may clip. */
static const double CLIPPED_SHARE = 1e-5;

/* Errors of rounding cancel. Those of clipping all have one sign, and strike the values that tell most. */
static const double CLIPPING_WEIGHT = 4;

static const Allowance WHOLE_TENSOR = {1, 1};

/* One end of the ranges that the first half of the samples had, as distances from zero. */
typedef struct {
    float *own;
    float whole;
} End;

struct Census {
    int channels, samples, seen;
    const double *importance;
    int64_t rows;
    float *least, *most;
    double *sums, *squares;

    /* The second half. */
    End ends[2];
    Allowance trials[TRIALS];
    double *rounded; /* for each channel, how many values were not zero */
    double clipped[TRIALS], clipping_error[TRIALS];
};

static inline float smaller(float a, float b)
{
    return a < b ? a : b;
}

static inline float larger(float a, float b)
{
    return a > b ? a : b;
}

static inline float reach(Allowance allowance, float own, float whole)
{
    return smaller(allowance.stretch * own + allowance.margin * whole, whole);
}

static float largest_size(const float *extremes, int channels)
{
    float largest = 0;
    for (int c = 0; c < channels; c++)
        largest = larger(largest, fabsf(extremes[c]));
    return largest;
}

float *reaches(const Statistics *statistics, Statistic end, RangeMethod method)
{
    Allowance allowance = method == MINMAX ? WHOLE_TENSOR : statistics->allowances[method];
    float *found = NEW_ARRAY(float, statistics->channels);
    float whole = largest_size(statistics->of[end], statistics->channels);
    for (int c = 0; c < statistics->channels; c++)
        found[c] = reach(allowance, fabsf(statistics->of[end][c]), whole);
    return found;
}

Census *census_new(int channels, const double *importance, int samples)
{
    Census *census = NEW(Census);
    *census = (Census){channels,
                       samples,
                       .importance = importance,
                       .least = NEW_ARRAY(float, channels),
                       .most = NEW_ARRAY(float, channels),
                       .sums = NEW_ARRAY(double, channels),
                       .squares = NEW_ARRAY(double, channels),
                       .ends = {{NEW_ARRAY(float, channels)}, {NEW_ARRAY(float, channels)}},
                       .rounded = NEW_ARRAY(double, channels)};
    for (int i = 0; i < TRIALS; i++)
        census->trials[i] = (Allowance){STRETCHES[i / MARGINS], ldexpf(1, -(i % MARGINS))};
    return census;
}

/* Gathering. */

static void add_row(Census *census, const float *restrict row)
{
    float *restrict least = census->least, *restrict most = census->most;
    double *restrict sums = census->sums, *restrict squares = census->squares;
    for (int c = 0, channels = census->channels; c < channels; c++) {
        least[c] = smaller(least[c], row[c]);
        most[c] = larger(most[c], row[c]);
        sums[c] += row[c];
        squares[c] += (double)row[c] * row[c];
    }
}

static void note_end(End *end, const float *extremes, int channels)
{
    end->whole = largest_size(extremes, channels);
    for (int c = 0; c < channels; c++)
        end->own[c] = fabsf(extremes[c]);
}

static void clip_in_trials(Census *census, float size, float own, float whole, double importance)
{
    for (int i = 0; i < TRIALS; i++) {
        float end = reach(census->trials[i], own, whole), excess = larger(size - end, 0);
        census->clipped[i] += excess > 0 && end < whole; /* no trial reaches further than that */
        census->clipping_error[i] += importance * excess * excess;
    }
}

static void test_row(Census *census, const float *row)
{
    Allowance tightest = census->trials[TRIALS - 1];
    for (int c = 0; c < census->channels; c++) {
        const End *end = &census->ends[row[c] < 0 ? LEAST : MOST];
        census->rounded[c] += row[c] != 0;
        if (fabsf(row[c]) > reach(tightest, end->own[c], end->whole))
            clip_in_trials(census, fabsf(row[c]), end->own[c], end->whole, census->importance[c]);
    }
}

void census_add(Census *census, const float *numbers, int64_t rows)
{
    int half = (census->samples + 1) / 2;
    for (int64_t row = 0; row < rows; row++) {
        add_row(census, numbers + row * census->channels);
        if (census->seen >= half)
            test_row(census, numbers + row * census->channels);
    }
    census->rows += rows;
    if (++census->seen == half) {
        note_end(&census->ends[LEAST], census->least, census->channels);
        note_end(&census->ends[MOST], census->most, census->channels);
    }
}

/* Choosing. */

static double rounding_error(const Census *census, Allowance allowance)
{
    const End *low = &census->ends[LEAST], *high = &census->ends[MOST];
    double error = 0;
    for (int c = 0; c < census->channels; c++) {
        double width =
            reach(allowance, low->own[c], low->whole) + reach(allowance, high->own[c], high->whole);
        error +=
            census->importance[c] * census->rounded[c] * width * width / (12 * LARGEST_CODE * LARGEST_CODE);
    }
    return error;
}

/* Clipping looks free if the second half is the quieter one. The sign of that is that the trial would cost
 * the first half more, at its extremes alone, than it cost all of the second. */
static bool was_tested(const Census *census, int trial)
{
    double error = 0;
    for (const End *end = census->ends; end < census->ends + LENGTH(census->ends); end++)
        for (int c = 0; c < census->channels; c++) {
            float excess = larger(end->own[c] - reach(census->trials[trial], end->own[c], end->whole), 0);
            error += census->importance[c] * excess * excess;
        }
    return error <= census->clipping_error[trial];
}

/* Where either half had nothing but zeros, the trials prove nothing. */
static Allowance best_allowance(const Census *census, RangeMethod method)
{
    double values = 0, least_error = INFINITY;
    for (int c = 0; c < census->channels; c++)
        values += census->rounded[c];
    Allowance best = WHOLE_TENSOR;
    for (int i = 0; i < TRIALS; i++) {
        double error = rounding_error(census, census->trials[i]);
        if (error == 0 || !was_tested(census, i) ||
            (method == PERCENTILE && census->clipped[i] > CLIPPED_SHARE * values))
            continue;
        error += method == LEAST_ERROR ? CLIPPING_WEIGHT * census->clipping_error[i] : 0;
        if (error < least_error) {
            least_error = error;
            best = census->trials[i];
        }
    }
    return best;
}

Statistics census_result(const Census *census)
{
    int channels = census->channels;
    Statistics result = {
        channels,
        {census->least, census->most, NEW_ARRAY(float, channels), NEW_ARRAY(float, channels)},
        {[LEAST_ERROR] = best_allowance(census, LEAST_ERROR),
         [PERCENTILE] = best_allowance(census, PERCENTILE)},
    };
    for (int c = 0; c < channels; c++) {
        double mean = census->sums[c] / (double)census->rows;
        if (!isfinite(mean))
            return (Statistics){.allowances = {WHOLE_TENSOR, WHOLE_TENSOR}};
        result.of[MEAN][c] = (float)mean;
        result.of[DEVIATION][c] =
            (float)sqrt(fmax(census->squares[c] / (double)census->rows - mean * mean, 0));
    }
    return result;
}
