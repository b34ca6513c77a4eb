/* What the libFuzzer targets share. A `fail` is a pass: only a crash, an assertion, a sanitizer's report or a
 * runaway is a finding. */
#ifndef NNC_TESTS_FUZZ_FUZZ_H
#define NNC_TESTS_FUZZ_FUZZ_H

#include <stdlib.h>

#include "support/blob.h"

/* The names are libFuzzer's. NOLINTBEGIN(readability-identifier-naming) */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
/* NOLINTEND(readability-identifier-naming) */

/* Calls `read` with the input as a Blob, in a session of its own. */
static inline int try_input(Action *read, const uint8_t *data, size_t size)
{
    free(session_run(read, &(Blob){(void *)data, size, BLOB_VIEW}));
    return 0;
}

#endif
