/* The caller's tensors: checking a run's inputs, and finding a place for each of its outputs. */
#ifndef NNC_RUNTIME_PORTS_H
#define NNC_RUNTIME_PORTS_H

#include "runtime/context.h"

/* Checks the inputs against the model, and notes their data and the values of the dynamic sizes. */
nnc_status nnc_bind_inputs(nnc_context *context, const nnc_tensor *inputs);

/* Starts a run that will fill these outputs. */
nnc_status nnc_bind_outputs(nnc_context *context, const nnc_tensor *outputs);

/* Chooses where output `index` goes, and leaves that in its `tensor`. */
nnc_status nnc_place_output(nnc_context *context, size_t index, const int64_t *shape);

/* Ends a run that succeeded. */
nnc_status nnc_deliver_outputs(nnc_context *context, nnc_tensor *outputs);

#endif
