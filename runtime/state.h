/* States: the inputs and outputs that a context supplies and keeps itself. */
#ifndef NNC_RUNTIME_STATE_H
#define NNC_RUNTIME_STATE_H

#include "runtime/context.h"

/* Continues nnc_bind_inputs: gives the run its states, as zeros where they have not started. */
nnc_status nnc_bind_states(nnc_context *context);

/* Chooses where the present of a state goes; a failure gives no `data`. The shape is as it is stored. To
 * append, `index` is the state's plus the number of states. */
nnc_status nnc_place_state(nnc_context *context, size_t index, const int64_t *shape, void **data);

/* Ends a run. Only with `advance` do the presents become the states. */
void nnc_settle_states(nnc_context *context, bool advance);

/* The states' part of nnc_context_prepare. */
nnc_status nnc_prepare_states(nnc_context *context);

/* Makes every later run leave the states as they are, so that one step can be timed again and again. */
void nnc_hold_states(nnc_context *context);

#endif
