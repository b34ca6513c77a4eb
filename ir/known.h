/* What is known about tensors before the model runs. Exporters compute shapes with ordinary operators; seeing
 * through them here is why Shape, Gather, Concat and Reshape chains need no code. */
#ifndef NNC_IR_KNOWN_H
#define NNC_IR_KNOWN_H

#include "ir/graph.h"

enum { MAX_KNOWN_ELEMENTS = 64 };

/* The elements of a small tensor as expressions of constants and symbols alone, or NULL if they depend on
 * data. The search is cached and of bounded depth, so ask about values in the order they are built. */
const Exprs *known_elements(Value *value);

/* Replaces the loads in `e` whose results are known. */
Expr *resolve_known(Expr *e);

#endif
