#include "cli/lossy/metrics.h"

#include <math.h>
#include <string.h>

const char *const metric_names[METRICS] = {"l2", "channel-l2", "cosine", "top1"};

/* Sums of squares. */
typedef struct {
    double difference, reference;
} Energy;

typedef struct {
    int output, axis;
    LIST(Energy) energies;
} Channels;

struct Tally {
    LIST(Channels) channels;
    int scores; /* the number of that output, or -1 */
    int64_t classes;
    Errors sums;
    int samples;
    bool incomparable;
};

/* Or -1. Axes of size 1 may follow it. */
static int class_axis(const nnc_port *port)
{
    int axis = port->rank - 1;
    while (axis >= 0 && port->axes[axis].size == 1)
        axis--;
    return axis >= 0 && port->axes[axis].size > 1 ? axis : -1;
}

static int scores_of(const nnc_model *model)
{
    const nnc_port *port;
    for (int i = 0; (port = nnc_model_output(model, (size_t)i)); i++)
        if (is_float((DType)port->dtype))
            return class_axis(port) >= 0 ? i : -1;
    return -1;
}

bool has_scores(const nnc_model *model)
{
    return scores_of(model) >= 0;
}

bool is_classifier(const nnc_model *model)
{
    const nnc_port *port = has_scores(model) ? nnc_model_output(model, (size_t)scores_of(model)) : NULL;
    return port && (class_axis(port) <= 1 || strcasestr(port->name, "logit"));
}

static void add_channels(Tally *tally, const nnc_port *port, int output, int axis)
{
    int64_t size = port->axes[axis].size;
    if (size > 1 && size <= INT32_MAX)
        PUSH(tally->channels, (Channels){output, axis, {NEW_ARRAY(Energy, size), (int)size}});
}

Tally *tally_new(const nnc_model *reference)
{
    Tally *tally = NEW(Tally);
    tally->scores = scores_of(reference);
    const nnc_port *port;
    for (int i = 0; (port = nnc_model_output(reference, (size_t)i)); i++) {
        if (i == tally->scores)
            tally->classes = port->axes[class_axis(port)].size;
        if (port->rank > 0)
            add_channels(tally, port, i, port->rank - 1);
        if (port->rank > 2)
            add_channels(tally, port, i, 1);
    }
    return tally;
}

static inline double element(const Array *array, int64_t position)
{
    return array->dtype == F32 ? ((const float *)array->data)[position] : array_value(array, position);
}

static double relative_error(Energy energy)
{
    return sqrt(energy.reference > 0 ? energy.difference / energy.reference : energy.difference);
}

/* The arrays are comparable, so where one is not finite the other is the same. */
static void tally_channels(const Channels *channels, const Array *actual, const Array *reference)
{
    int64_t run = 1;
    for (int axis = channels->axis + 1; axis < reference->rank; axis++)
        run *= reference->shape[axis];
    for (int64_t i = 0; i < reference->count;) {
        for (int channel = 0; channel < channels->energies.count; channel++) {
            Energy *energy = &channels->energies.at[channel];
            for (int64_t end = i + run; i < end; i++) {
                double x = element(actual, i), y = element(reference, i);
                if (isfinite(y))
                    *energy = (Energy){energy->difference + (x - y) * (x - y), energy->reference + y * y};
            }
        }
    }
}

static double cosine_distance(const Array *actual, const Array *reference)
{
    double xx = 0, xy = 0, yy = 0;
    for (int64_t i = 0; i < reference->count; i++) {
        double x = element(actual, i), y = element(reference, i);
        if (isfinite(y)) {
            xx += x * x;
            xy += x * y;
            yy += y * y;
        }
    }
    return xx > 0 && yy > 0 ? fmax(1 - xy / sqrt(xx * yy), 0) : xx != yy;
}

static int64_t winner(const Array *scores, int64_t first, int64_t classes)
{
    int64_t best = first;
    for (int64_t i = first + 1; i < first + classes; i++)
        best = element(scores, i) > element(scores, best) ? i : best;
    return best;
}

static double disagreement(const Array *actual, const Array *reference, int64_t classes)
{
    double rows = 0, differing = 0;
    for (int64_t first = 0; first < reference->count; first += classes) {
        differing += winner(actual, first, classes) != winner(reference, first, classes);
        rows++;
    }
    return differing / fmax(rows, 1);
}

void tally_sample(Tally *tally, Arrays actual, Arrays reference)
{
    double l2 = 0, cosine = 0;
    for (int i = 0; i < reference.count; i++)
        l2 = fmax(l2, array_error(&actual.at[i], &reference.at[i]));
    tally->incomparable |= isinf(l2) != 0;
    if (tally->incomparable)
        return;
    for (int i = 0; i < reference.count; i++)
        cosine = fmax(cosine, cosine_distance(&actual.at[i], &reference.at[i]));
    EACH (channels, tally->channels)
        tally_channels(&channels, &actual.at[channels.output], &reference.at[channels.output]);
    if (tally->scores >= 0)
        tally->sums.at[TOP1] +=
            disagreement(&actual.at[tally->scores], &reference.at[tally->scores], tally->classes);
    tally->sums.at[L2] += l2;
    tally->sums.at[COSINE] += cosine;
    tally->samples++;
}

Errors tally_errors(const Tally *tally)
{
    Errors errors = {0};
    for (int metric = 0; metric < METRICS; metric++)
        errors.at[metric] = tally->incomparable ? INFINITY : tally->sums.at[metric] / tally->samples;
    double *worst = &errors.at[CHANNEL_L2];
    *worst = errors.at[L2]; /* for outputs without channels */
    EACH (channels, tally->channels)
        EACH (energy, channels.energies)
            *worst = fmax(*worst, relative_error(energy));
    if (tally->scores < 0)
        errors.at[TOP1] = NAN;
    return errors;
}
