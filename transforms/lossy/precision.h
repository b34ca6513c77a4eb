/* Which products may round their factors to 16 bits, and which float32 tensors may be stored in 16.
 *
 * Everything stays as it is unless there is reason to trust it. Magnitudes say what a tensor holds, and a
 * walk from the outputs back says what its readers need of it. */
#ifndef NNC_TRANSFORMS_PRECISION_H
#define NNC_TRANSFORMS_PRECISION_H

#include "transforms/lossy/options.h"

typedef struct {
    Table rounding; /* the nodes that round their factors */
    Table narrow;   /* the values; a reshape is not among them, and follows its operand */
} Precision;

/* A kept layer, or a node that --keep-float names, keeps float32 in all that it reads and writes. */
Precision choose_precision(const Graph *graph, const Lossy *how);

#endif
