/* A context's work on its GPU, in order, whichever streams its calls use. Launches are only recorded. The
 * record is flushed when something must come after it: a copy, the release of memory, or the end of a call.
 * Failures, the driver's and the kernels', are kept until a wait reports them. */
#ifndef NNC_RUNTIME_CUDA_QUEUE_H
#define NNC_RUNTIME_CUDA_QUEUE_H

#include "runtime/buffer.h"
#include "runtime/cuda/memory.h"
#include "runtime/observer.h"

/* Free the result whatever the status. The observer is read at each flush. */
nnc_status nnc_queue_create(const Gpu *gpu, const Observer *observer, Queue **created);

/* Waits for its work. The queue must be open. */
void nnc_queue_free(Queue *queue);

const Gpu *nnc_queue_gpu(const Queue *queue);

/* Where empty tensors point. */
void *nnc_queue_nothing(const Queue *queue);

/* These enclose all of the calls below, which go to `stream`, or to the queue's own if that is NULL. */
void nnc_queue_open(Queue *queue, CudaStream stream);
void nnc_queue_close(Queue *queue);

/* Returns NULL on failure. */
void *nnc_queue_allocate(Queue *queue, int64_t bytes);

/* Waits for the work that may use the memory. */
void nnc_queue_release(Queue *queue, void *data);

/* Pinned host memory, which lasts until the queue is closed; or NULL if too little is left. Whoever uses it
 * must wait before then. */
void *nnc_queue_stage(Queue *queue, int64_t bytes);

/* Host memory must stay as it is until the next wait. */
void nnc_queue_copy(Queue *queue, Direction direction, void *to, const void *from, int64_t bytes);
void nnc_queue_zero(Queue *queue, void *data, int64_t bytes);

/* A copy that may overtake the record, and so does not cut its graph in two. */
void nnc_queue_copy_ahead(Queue *queue, Direction direction, void *to, const void *from, int64_t bytes);

/* As `enqueue` and `fetch` in runtime/abi.h. */
nnc_status nnc_queue_launch(Queue *queue, int64_t site, int64_t kernel, const int64_t *arguments,
                            int64_t blocks, void *scratch);
nnc_status nnc_queue_fetch(Queue *queue, const void *address, int64_t bytes, const void **copy);

/* Whether a kernel that may report a failure has come since the last wait. */
bool nnc_queue_has_check(const Queue *queue);

/* Hands all work to the driver. It waits only if that has failed. */
nnc_status nnc_queue_submit(Queue *queue);

/* Waits for all work. Returns its first failure, which came before the host's; or else the host's
 * `status`. */
nnc_status nnc_queue_wait(Queue *queue, nnc_status status);

#endif
