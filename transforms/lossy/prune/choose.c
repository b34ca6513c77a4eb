/* A channel matters to a layer that reads it by its variance times the squares of its weights there. Units
 * are kept one by one, each time the one that matters most to all its readers together. With data, what the
 * kept channels predict of the others is then taken out of their variances, since the refit will make up for
 * it: a Cholesky factorisation that pivots by importance. Without, the squares of the weights that compute a
 * channel stand in for its variance. */
#include "transforms/lossy/prune/choose.h"

#include <math.h>

#include "transforms/lossy/parameters.h"

/* Floats in the widest vector. The choice is the same for every target. */
enum { VECTOR_WIDTH = 16 };

/* Beyond this many channels, their correlations take too long to be worth it. */
enum { MAX_CORRELATED = 6144 };

/* One group's channels, as one layer reads them. */
typedef struct {
    const Node *layer;
    const Rows *rows;   /* or NULL */
    Integers positions; /* in the layer's input */
    const int *units;   /* at those */
    const double *gain; /* likewise: the share of the layer's variance that a unit of variance brings */
    const double *total_variances;

    double *variances; /* not yet predicted */
    Reals gram, factor;
    int64_t pivots;
} Reading;

typedef LIST(Reading) Readings;

/* How many of a group's units stay: whole vectors, where it began with some. */
static int kept_count(Group group, double fraction)
{
    int count = group.units.count, step = 1;
    while (step * group.width % VECTOR_WIDTH && count % (2 * step) == 0 && 2 * step < count)
        step *= 2;
    int kept = (int)lround((1 - fraction) * count / step) * step;
    return kept > step ? kept : step;
}

bool loses_any(const Coupling *coupling, Channels channels, double fraction)
{
    for (int i = 0; i < channels.count; i++) {
        if (channels.units[i] == WHOLE)
            continue;
        Group group = coupling->groups.at[coupling->group_of[channels.units[i]]];
        if (kept_count(group, fraction) < group.units.count)
            return true;
    }
    return false;
}

bool loses_inputs(const Coupling *coupling, const Node *layer, double fraction)
{
    return !is_grouped(layer) && loses_any(coupling, field_channels(coupling, layer, LEFT), fraction);
}

/* For each unit, the squares of the weights that compute it, as multiples of their layers' means. */
static double *estimate_variances(const Coupling *coupling, Nodes layers)
{
    double *variances = NEW_ARRAY(double, coupling->unit_count);
    EACH (layer, layers) {
        Channels output = field_channels(coupling, layer, RESULT);
        if (!output.count || is_grouped(layer))
            continue;
        Reals weights = load_weights(layer);
        double mean = sum_of_squares(weights) / output.count;
        for (int64_t i = 0; mean > 0 && i < weights.rows; i++)
            for (int j = 0; j < output.count; j++)
                variances[output.units[j]] += row_of(weights, i)[j] * row_of(weights, i)[j] / mean;
        blob_release(weights.storage);
    }
    return variances;
}

/* Times the number of rows, as in a Gram matrix. */
static double *measure_variances(Matrix rows)
{
    double *means = NEW_ARRAY(double, rows.columns), *variances = NEW_ARRAY(double, rows.columns);
    for (int64_t i = 0; i < rows.rows; i++) {
        for (int64_t j = 0; j < rows.columns; j++) {
            double x = rows.at[i * rows.columns + j], surprise = x - means[j];
            means[j] += surprise / (double)(i + 1);
            variances[j] += surprise * (x - means[j]);
        }
    }
    return variances;
}

static double *measure_gains(const Node *layer, const double *variances)
{
    Reals weights = load_weights(layer);
    int64_t taps = tap_count(layer), count = input_width(layer);
    double *gains = NEW_ARRAY(double, count), total = 0;
    for (int64_t i = 0; i < count; i++) {
        gains[i] = sum_of_squares(rows_of(weights, i * taps, (i + 1) * taps));
        total += gains[i] * variances[i];
    }
    for (int64_t i = 0; total > 0 && i < count; i++)
        gains[i] /= total;
    blob_release(weights.storage);
    return gains;
}

static void add_readings(const Coupling *coupling, const Node *layer, const Rows *rows,
                         const double *estimates, Readings *groups)
{
    Channels input = field_channels(coupling, layer, LEFT);
    double *variances = rows ? measure_variances(rows->drawn) : NEW_ARRAY(double, input.count);
    for (int i = 0; !rows && i < input.count; i++)
        variances[i] = input.units[i] == WHOLE ? 1 : estimates[input.units[i]];
    Reading blank = {layer, rows, .units = input.units, measure_gains(layer, variances), variances};
    for (int i = 0; i < input.count; i++) {
        if (input.units[i] == WHOLE)
            continue;
        Readings *readings = &groups[coupling->group_of[input.units[i]]];
        if (!readings->count || readings->at[readings->count - 1].layer != layer)
            PUSH(*readings, blank);
        PUSH(readings->at[readings->count - 1].positions, i);
    }
}

static void open_reading(Reading *r)
{
    int count = r->positions.count;
    r->variances = NEW_ARRAY(double, count);
    for (int j = 0; j < count; j++)
        r->variances[j] = r->total_variances[r->positions.at[j]];
    if (!r->rows || count > MAX_CORRELATED)
        return;
    Matrix drawn = r->rows->drawn;
    Reals x = reals_new(drawn.rows, count);
    for (int64_t i = 0; i < x.rows; i++)
        for (int j = 0; j < count; j++)
            row_of(x, i)[j] = drawn.at[i * drawn.columns + r->positions.at[j]];
    centre(x);
    r->gram = gram_of(x);
    r->factor = reals_new(count, count);
    blob_release(x.storage);
}

static void close_reading(Reading r)
{
    if (r.gram.storage) {
        blob_release(r.gram.storage);
        blob_release(r.factor.storage);
    }
}

/* Takes what one channel predicts out of the variances. */
static void pivot_on(Reading *r, int pivot)
{
    int count = r->positions.count;
    double total = row_of(r->gram, pivot)[pivot];
    if (total == 0)
        return;
    double *row = row_of(r->factor, r->pivots);
    for (int j = 0; j < count; j++)
        row[j] = j < pivot ? row_of(r->gram, j)[pivot] : row_of(r->gram, pivot)[j];
    for (int64_t k = 0; k < r->pivots; k++)
        add_multiple(row, -row_of(r->factor, k)[pivot], row_of(r->factor, k), count);
    /* Few rows make any channels seem to predict each other, so each is taken to have noise of its own. */
    double noise = total / (double)r->rows->drawn.rows, size = sqrt(fmax(row[pivot], 0) + noise);
    for (int j = 0; j < count; j++) {
        row[j] /= size;
        r->variances[j] -= row[j] * row[j];
    }
    r->pivots++;
}

static int64_t most_important(Group group, Readings readings, double *scores, const bool *kept)
{
    EACH (unit, group.units)
        scores[unit] = 0;
    EACH (r, readings)
        for (int j = 0; j < r.positions.count; j++)
            scores[r.units[r.positions.at[j]]] += r.gain[r.positions.at[j]] * r.variances[j];
    int64_t best = WHOLE;
    EACH (unit, group.units)
        if (!kept[unit] && (best == WHOLE || scores[unit] > scores[best]))
            best = unit;
    return best;
}

static void choose_in_group(Group group, Readings readings, int count, double *scores, bool *kept)
{
    for (int i = 0; i < readings.count; i++)
        open_reading(&readings.at[i]);
    while (count--) {
        int64_t unit = most_important(group, readings, scores, kept);
        kept[unit] = true;
        for (int i = 0; i < readings.count; i++) {
            Reading *r = &readings.at[i];
            for (int j = 0; r->gram.storage && j < r->positions.count; j++)
                if (r->units[r->positions.at[j]] == unit)
                    pivot_on(r, j);
        }
    }
    EACH (r, readings)
        close_reading(r);
}

bool *choose_units(const Coupling *coupling, Nodes layers, const Table *drawn, double fraction)
{
    const double *estimates = estimate_variances(coupling, layers);
    Readings *readings = NEW_ARRAY(Readings, coupling->groups.count);
    EACH (layer, layers) {
        const Rows *rows = table_get(drawn, layer);
        if (loses_inputs(coupling, layer, fraction))
            add_readings(coupling, layer, rows && rows->drawn.rows > 1 ? rows : NULL, estimates, readings);
    }
    double *scores = NEW_ARRAY(double, coupling->unit_count);
    bool *kept = NEW_ARRAY(bool, coupling->unit_count);
    kept[WHOLE] = true;
    for (int i = 0; i < coupling->groups.count; i++) {
        Group group = coupling->groups.at[i];
        int count = kept_count(group, fraction);
        if (count < group.units.count)
            choose_in_group(group, readings[i], count, scores, kept);
        else
            EACH (unit, group.units)
                kept[unit] = true;
    }
    return kept;
}
