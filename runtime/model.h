/* A loaded artifact, as contexts see it. */
#ifndef NNC_RUNTIME_MODEL_H
#define NNC_RUNTIME_MODEL_H

#include "runtime/buffer.h"
#include "runtime/cuda/gpu.h"
#include "runtime/descriptor.h"

struct nnc_model {
    nnc_abi_descriptor *descriptor; /* checked; all text points into it */
    Mapping mapping;
    const nnc_abi_path *path;
    nnc_abi_entry *entry;
    const void *weights; /* on the host: as they are mapped, or unpacked */
    Buffer unpacked;
    Gpu *gpu;                   /* NULL if the model runs on the CPU */
    nnc_port *inputs, *outputs; /* each followed by the states', with their axes in the model's order */
    size_t input_count, output_count, state_count;
    const nnc_abi_state *states;
    nnc_info info;
};

typedef struct {
    int64_t device;
    const char *cpu; /* the name of a code path; NULL or empty for the best */
} Choice;

/* Without a choice, the model can only be asked about itself. Nothing is mapped, so it may be for any
 * machine. */
nnc_status nnc_model_open(const char *path, const Choice *choice, nnc_model **model);

/* Where an axis of the model's is in a state as it is stored. */
static inline int stored_axis(int axis, int moved)
{
    return axis == moved ? 0 : axis + (axis < moved);
}

#endif
