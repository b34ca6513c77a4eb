/* The inputs and outputs that --state pairs up. */
#ifndef NNC_FRONTEND_STATES_H
#define NNC_FRONTEND_STATES_H

#include "frontend/scope.h"

typedef struct {
    Strings pasts, presents; /* in the same order */
} StateNames;

/* Resolves the PAST=PRESENT options, and makes the presents the last of `outputs`. */
StateNames pair_states(const Model *model, Strings options, Strings *outputs);

/* Checks each pair in the imported graph, and makes it a state. */
void mark_states(Graph *graph, StateNames names);

#endif
