/* The work of narrow-weights on one layer, for a pass that leaves some layers to compute in float. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_NARROW_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_NARROW_H

#include "transforms/lossy/weights/tables.h"

/* Edits a floating layer whose weights can be rounded. It uses no samples. */
void narrow_without_samples(Node *layer, Tables *tables, const Lossy *how);

#endif
