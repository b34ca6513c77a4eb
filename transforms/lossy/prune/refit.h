/* Brings the sums of pruned layers back to what they were on the calibration samples. Layers are fitted in
 * order, each to the inputs that it now gets, so it also makes up for what those before it could not. */
#ifndef NNC_TRANSFORMS_LOSSY_PRUNE_REFIT_H
#define NNC_TRANSFORMS_LOSSY_PRUNE_REFIT_H

#include "transforms/lossy/rows.h"

/* Before pruning: asks for what the layers should sum to, and returns those requests. */
RowRequests request_targets(RowRequests *requests, Nodes layers);

/* After those were drawn, and any units removed. `columns` has, for each layer that has lost some, the
 * Integers of those that it still has. That fraction of each layer's weights becomes zero. Returns the
 * relative error that is left in each layer's sums, as a double. */
Table refit_layers(Graph *graph, const Probe *probe, RowRequests targets, const Table *columns,
                   double sparsity);

void zero_by_magnitude(Node *layer, double sparsity);

#endif
