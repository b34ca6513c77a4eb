/* The verifier. Its source opens with the invariants of a graph. */
#ifndef NNC_IR_VERIFY_H
#define NNC_IR_VERIFY_H

#include "ir/graph.h"

/* Fails with the node and the broken invariant. */
void verify_graph(const Graph *graph);

#endif
