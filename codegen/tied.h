/* Tied weights: a constant that a matmul multiplies by, and in which rows are looked up. Packing would leave
 * two copies, so the lookups are made to read the packed one. */
#ifndef NNC_CODEGEN_TIED_H
#define NNC_CODEGEN_TIED_H

#include "ir/graph.h"

/* Before a target prepares the graph: notes the constants of each matmul. */
Table note_matmul_weights(const Graph *graph);

/* After it. */
void look_up_in_packed_weights(Graph *graph, const Table *noted);

#endif
