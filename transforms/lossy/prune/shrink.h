/* Takes units out of every tensor and field that has them. */
#ifndef NNC_TRANSFORMS_LOSSY_PRUNE_SHRINK_H
#define NNC_TRANSFORMS_LOSSY_PRUNE_SHRINK_H

#include "transforms/lossy/prune/channels.h"

/* `kept` has an entry for each unit. Nodes change where they stand. */
void remove_units(Graph *graph, const Coupling *coupling, const bool *kept);

#endif
