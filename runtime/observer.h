/* Timing each launch of a run, for the nnc command. It is no part of nnc.h, and costs nothing when off. */
#ifndef NNC_RUNTIME_OBSERVER_H
#define NNC_RUNTIME_OBSERVER_H

#include "runtime/nnc.h"

typedef struct {
    /* Called on the run's own thread after each launch, with the artifact's number for its site. On a GPU
     * the times are the device's, and the calls come once the kernels have ended. */
    void (*launched)(void *data, int64_t site, int64_t start_ns, int64_t end_ns);
    void *data;
    /* Optional. Called before each launch, or on a GPU as it is queued, with the code's variables and the
     * kernel's arguments. On the CPU both last until `launched` has returned. */
    void (*launching)(void *data, int64_t site, const int64_t *frame, const int64_t *arguments);
} Observer;

/* Holds for the context's later runs. A zeroed observer turns it off. */
void nnc_context_observe(nnc_context *context, Observer observer);

#endif
