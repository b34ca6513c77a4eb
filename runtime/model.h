/* A loaded artifact, as contexts see it. */
#ifndef NNC_RUNTIME_MODEL_H
#define NNC_RUNTIME_MODEL_H

#include "runtime/descriptor.h"

struct nnc_model {
    nnc_abi_descriptor *descriptor; /* checked; all text points into it */
    Mapping mapping;
    nnc_abi_entry *entry;
    const void *weights;
    nnc_port *inputs, *outputs;
    size_t input_count, output_count;
    nnc_info info;
};

#endif
