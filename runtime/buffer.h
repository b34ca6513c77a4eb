/* Aligned memory that only grows. A zeroed buffer is empty. */
#ifndef NNC_RUNTIME_BUFFER_H
#define NNC_RUNTIME_BUFFER_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    char *data;
    int64_t capacity;
    int64_t used;  /* the most that was asked for */
    bool borrowed; /* part of the caller's workspace */
} Buffer;

/* Rounds up to NNC_ABI_ALIGNMENT. A size that is negative or that no machine has becomes -1. */
int64_t nnc_aligned_size(int64_t bytes);

/* Returns room for `bytes` that starts with the buffer's first `keep` bytes, or NULL if there is none. */
void *nnc_buffer_reserve(Buffer *buffer, int64_t bytes, int64_t keep);

void nnc_buffer_free(Buffer *buffer);

#endif
