/* What -O3 may try on a node. A candidate is a small departure from the target that select.c hands to the
 * kernel generators, so they know nothing of tuning. A node's `candidate` attribute is a row of this table.
 */
#ifndef NNC_CODEGEN_CPU_CANDIDATES_H
#define NNC_CODEGEN_CPU_CANDIDATES_H

#include "codegen/cpu/select.h"

enum { MAX_CANDIDATES = 32 };

/* Candidate 0 leaves everything to the cost models. The others come in order of promise. */
extern const int candidate_count;

const char *candidate_name(int candidate);

/* Whether it can make a difference to the node, which is not prepared yet. */
bool candidate_applies(int candidate, const Node *node, const CpuTarget *target);

/* The target as the node's candidate changes it. */
CpuTarget target_for(const Node *node, const CpuTarget *target);

#endif
