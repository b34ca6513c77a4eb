/* One call of a batcher or a result cache. */
#ifndef NNC_RUNTIME_SERVING_REQUEST_H
#define NNC_RUNTIME_SERVING_REQUEST_H

#include "runtime/model.h"

typedef struct {
    const nnc_model *model;
    const nnc_tensor *inputs;
    nnc_tensor *outputs;
    nnc_run_options options;
    bool is_sound; /* the inputs can be read, and have the model's types, ranks and bounds */
} Request;

/* Leaves what is wrong with an input for nnc_run to word. */
nnc_status nnc_request_open(Request *request, const nnc_tensor *inputs, size_t input_count,
                            nnc_tensor *outputs, size_t output_count, const nnc_run_options *options);

/* Copies one tensor for each output into the caller's memory. */
nnc_status nnc_request_answer(const Request *request, const nnc_tensor *results);

typedef struct {
    const char *name;
    int64_t value;
} NamedCount;

/* The list ends with a NULL name. */
int64_t nnc_count_named(const NamedCount *counts, const char *name);

#endif
