/* Copies of graphs, for compiling one more than once. A copy only reads its original, so it may be made in a
 * session apart. Its constants are views, which nothing can release: the original must outlive it. */
#ifndef NNC_IR_CLONE_H
#define NNC_IR_CLONE_H

#include "ir/graph.h"

Graph *clone_graph(const Graph *graph);

/* A copy whose ordinary outputs are these values of the body, which may float and must not be narrower than a
 * byte. It has the same inputs and states, and lacks what none of its outputs needs. */
Graph *clone_with_outputs(const Graph *graph, Values outputs);

#endif
