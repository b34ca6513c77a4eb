/* A result as one run of bytes, which is the same in memory and in a file. */
#ifndef NNC_RUNTIME_SERVING_RECORD_H
#define NNC_RUNTIME_SERVING_RECORD_H

#include "runtime/hash.h"
#include "runtime/model.h"

/* For each output there follow its sizes as int64_t, and its data, padded to eight bytes. */
typedef struct {
    uint64_t checksum; /* of the rest; set only in a file */
    Digest key;
    int64_t bytes; /* of the whole */
} Result;

int64_t nnc_result_bytes(const nnc_model *model, const nnc_tensor *outputs);

/* From malloc, or NULL. */
Result *nnc_result_from(const nnc_model *model, Digest key, const nnc_tensor *outputs);

/* Points the tensors into the result. Returns whether its sizes add up. */
bool nnc_result_read(const nnc_model *model, const Result *result, nnc_tensor *outputs);

#endif
