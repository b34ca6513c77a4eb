/* Which kernel runs each node with CUDA. A named operation that no template accepts is expanded. */
#ifndef NNC_CODEGEN_CUDA_SELECT_H
#define NNC_CODEGEN_CUDA_SELECT_H

#include "codegen/cuda/target.h"
#include "codegen/program.h"

/* Rewrites the graph so that the back end can take every node, and returns that. It refers to the target. */
Backend prepare_for_cuda(Graph *graph, const CudaTarget *target);

/* Whether a candidate of -O3 can make a difference to the node, which is not prepared yet. */
bool cuda_candidate_applies(int candidate, const Node *node, const CudaTarget *target);

/* bits.c. Makes the nodes that compute load constants narrower than a byte from words. It comes last, since
 * no other step could recognise those loads. */
void pack_bits(Graph *graph);

#endif
