/* The passes, one to a file. Each keeps the meaning of any valid graph, whichever others have run. */
#ifndef NNC_TRANSFORMS_PASSES_H
#define NNC_TRANSFORMS_PASSES_H

#include "transforms/pipeline.h"

void simplify_graph(Graph *graph);
void fold_constants(Graph *graph);
void merge_duplicates(Graph *graph);
void append_states(Graph *graph);
void recognise_operations(Graph *graph);
void sink_transposes(Graph *graph);
void fold_scales(Graph *graph);
void fuse_maps(Graph *graph);
void merge_projections(Graph *graph);
void absorb_shuffles(Graph *graph);
void remove_dead_code(Graph *graph);
void multiply_integers(Graph *graph);
void join_quantizations(Graph *graph);
void tie_weights(Graph *graph);
void schedule_nodes(Graph *graph);

/* Unlike the others, these change numbers. They are in lossy/. */
bool prune_layers(Graph *graph, const Lossy *how);
bool narrow_weights(Graph *graph, const Lossy *how);
bool quantize_to_bytes(Graph *graph, const Lossy *how);
bool convert_to_half(Graph *graph, const Lossy *how);

/* The part of recognise_operations that finds attention: a NodeRule, which relies on `uses`. */
Value *recognise_attention(Node *node, void *unused);

#endif
