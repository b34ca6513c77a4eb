/* Which units stay. */
#ifndef NNC_TRANSFORMS_LOSSY_PRUNE_CHOOSE_H
#define NNC_TRANSFORMS_LOSSY_PRUNE_CHOOSE_H

#include "transforms/lossy/prune/channels.h"
#include "transforms/lossy/rows.h"

bool loses_any(const Coupling *coupling, Channels channels, double fraction);

/* Whether a layer's weights will lose rows. */
bool loses_inputs(const Coupling *coupling, const Node *layer, double fraction);

/* Returns an entry for each unit. `drawn` has the Rows of CHANNELS for the layers that were measured. */
bool *choose_units(const Coupling *coupling, Nodes layers, const Table *drawn, double fraction);

#endif
