/* The verifier. Its source opens with the invariants of a graph. */
#ifndef NNC_IR_VERIFY_H
#define NNC_IR_VERIFY_H

#include "ir/graph.h"

/* Fails with the node and the broken invariant. Values have the numbers that the text form gives them. */
void verify_graph(const Graph *graph);

/* The part of it that concerns one node alone: whether it has what its operation needs. */
void verify_node(const Node *node);

/* Provably. */
bool shapes_differ(Shape a, Shape b);

#endif
