/* Reporting failures, and reading the caller's options. Like all of the runtime's private functions these
 * carry the nnc_ prefix, since a static link puts them beside the application's names. */
#ifndef NNC_RUNTIME_ERROR_H
#define NNC_RUNTIME_ERROR_H

#include "runtime/nnc.h"

enum { MESSAGE_BYTES = 1024 };

/* Sets this thread's message. The arguments may include nnc_last_error(). */
void nnc_set_error(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and yields the status. A macro, so that static analysers see which. */
#define FAILURE(status, ...) (nnc_set_error(__VA_ARGS__), NNC_ERROR_##status)
#define OUT_OF_MEMORY() FAILURE(MEMORY, "out of memory")

/* Leaves the function if a step has failed. */
#define TRY(step)                                                                                            \
    do {                                                                                                     \
        nnc_status status_ = (step);                                                                         \
        if (status_ != NNC_OK)                                                                               \
            return status_;                                                                                  \
    } while (0)

/* Fills `options` from the caller's structure, which may be NULL, older and shorter, or newer and longer. */
nnc_status nnc_read_options(const void *given, void *options, size_t size);

#endif
