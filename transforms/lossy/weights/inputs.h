/* What a layer's weights are multiplied by, which tells how much an error in each of them costs. It is
 * measured if there are samples, and else estimated from the norms of the model, or guessed. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_INPUTS_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_INPUTS_H

#include "transforms/lossy/layers.h"
#include "transforms/lossy/matrix.h"

/* One input for each row of the weights. Where nothing is known, all are alike and have mean 0. */
typedef struct {
    int64_t count;
    double *mean, *variance; /* finite, and no variance is zero */
    Matrix drawn;            /* as they were seen, less their means and over their deviations; may be empty */
    int64_t taps;            /* of a conv: `drawn` has those of a channel next to each other */
    /* Without `drawn`, guesses at the correlation of a channel's taps, and of any two inputs. */
    double within_window, overall;
} Inputs;

/* Returns what layer_inputs needs. The probe may be NULL. */
Table draw_inputs(const Graph *graph, Layers layers, const Probe *probe);

/* Call it once for a layer, and then release what was drawn. */
Inputs layer_inputs(const Table *drawn, const Node *layer);
void release_inputs(Inputs inputs);

Inputs unknown_inputs(int64_t count);

/* Each input's share of the whole variance. */
float *importance_of(Inputs inputs);

/* The row of the weights that a column of `drawn` meets. */
int64_t row_for_column(Inputs inputs, int64_t column);

#endif
