/* The calibration table: the statistics of each layer's input, under the layer's name in the source model.
 * They describe the float model and owe nothing to a level, a target or --keep-float, so they are measured
 * once.
 *
 * A table has memory of its own, so a session apart may add to it. */
#ifndef NNC_TRANSFORMS_LOSSY_INT8_CALIBRATION_H
#define NNC_TRANSFORMS_LOSSY_INT8_CALIBRATION_H

#include "transforms/lossy/int8/statistics.h"
#include "transforms/lossy/layers.h"

typedef struct Measurement {
    const char *layer; /* printable */
    /* Of the weights, which tells another model or another order of channels. It is 0 where the layer was
     * merged with others. */
    float fingerprint;
    Statistics input;
    struct Measurement *next;
} Measurement;

struct Calibration {
    Measurement *first, **end;
    const char *file; /* that it was read from, printable; or NULL */
};

/* An empty table, which lasts as long as this session. */
Calibration *calibration_new(void);

/* Adds a copy. The name must be new. */
void calibration_add(Calibration *table, Measurement measurement);

/* By node, the statistics of those layers that are in the graph's body. What the table lacks is measured and
 * added to it. That fails if there are no samples, or the table is from a file. */
Table calibrate_layers(const Graph *graph, Layers layers, const Lossy *how);

#endif
