#include "runtime/weights.h"

#include "runtime/hash.h"
#include "runtime/pool.h"

/* Fewer tasks than this do not repay the starting of a thread. */
enum { TASKS_A_THREAD = 4 };

/* On threads of its own, which end with it. */
static nnc_status run_decoder(Job job)
{
    int64_t wanted = 1 + job.tasks / TASKS_A_THREAD;
    int threads = wanted < nnc_default_threads() ? (int)wanted : nnc_default_threads();
    nnc_pool *pool;
    TRY(nnc_pool_create(threads, &pool));
    Buffer scratch = {0};
    job.scratch = nnc_buffer_reserve(&scratch, job.scratch_stride * threads, 0);
    bool ready = job.scratch && nnc_pool_acquire(pool);
    if (ready) {
        nnc_pool_run(pool, &job, 1);
        nnc_pool_release(pool);
    }
    nnc_pool_free(pool);
    nnc_buffer_free(&scratch);
    return ready ? NNC_OK : OUT_OF_MEMORY();
}

nnc_status nnc_weights_unpack(const nnc_abi_descriptor *descriptor, const char *origin, const void *packed,
                              Buffer *weights)
{
    const nnc_abi_packing *packing = &descriptor->packing;
    if (nnc_hash(packed, (size_t)packing->bytes, 0) != descriptor->weights_hash)
        return DAMAGED("the checksum of its compressed weights is wrong");
    int64_t room = descriptor->weights_bytes + NNC_ABI_WEIGHT_PADDING;
    if (!nnc_buffer_reserve(weights, room, 0))
        return OUT_OF_MEMORY();
    nnc_buffer_zero(weights, room);
    return run_decoder((Job){.kernel = (nnc_abi_kernel *)(origin + packing->decoder),
                             .arguments = (int64_t[]){(intptr_t)packed, (intptr_t)weights->data},
                             .tasks = packing->tasks,
                             .scratch_stride = nnc_aligned_size(packing->scratch_bytes)});
}
