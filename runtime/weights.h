/* Weights that an artifact holds compressed. */
#ifndef NNC_RUNTIME_WEIGHTS_H
#define NNC_RUNTIME_WEIGHTS_H

#include "runtime/buffer.h"
#include "runtime/image.h"

/* Checks them, and has the artifact's decoder write them into an empty buffer, which is to be freed. */
nnc_status nnc_weights_unpack(const nnc_abi_descriptor *descriptor, const char *origin, const void *packed,
                              Buffer *weights);

#endif
