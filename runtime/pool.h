/* Running the tasks of a launch on several threads. */
#ifndef NNC_RUNTIME_POOL_H
#define NNC_RUNTIME_POOL_H

#include <stdbool.h>

#include "runtime/abi.h"
#include "runtime/nnc.h"

typedef struct {
    nnc_abi_kernel *kernel;
    nnc_abi_call *call;
    const int64_t *arguments;
    int64_t tasks;
    char *scratch; /* a slice for each of the pool's threads */
    int64_t scratch_stride;
} Job;

int nnc_pool_threads(const nnc_pool *pool);

/* Takes the pool for the length of a run, unless another run has it. The first call starts the workers. */
bool nnc_pool_acquire(nnc_pool *pool);
void nnc_pool_release(nnc_pool *pool);

/* Runs the job on an acquired pool, in calls of at least `grain` tasks. Needs 1 <= grain <= tasks. */
void nnc_pool_run(nnc_pool *pool, const Job *job, int64_t grain);

#endif
