#include "runtime/cuda/queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/graphs.h"
#include "runtime/cuda/stopwatch.h"

/* A copy to or from other host memory holds up its caller. Beyond this size that no longer matters. */
enum { STAGING_BYTES = 2 << 20 };

typedef struct {
    struct {
        int64_t failed, message, first, second;
    } report; /* the start of nnc_abi_cuda_control */
    int64_t fetched;
    _Alignas(NNC_ABI_ALIGNMENT) char staging[STAGING_BYTES];
} Pinned;

struct Queue {
    Stream stream;
    CudaStream own_stream;
    CudaEvent done; /* of the work that earlier calls left behind */
    bool is_entered;
    bool is_busy;    /* there may be work in the stream */
    bool is_unheard; /* kernels have been launched since the report was read */
    bool has_check;  /* among those */

    /* Kernels leave it zero unless one fails, so it is cleared only then. The report of an enqueued run thus
     * stays through later ones. */
    nnc_abi_cuda_control *control;
    Pinned *pinned;
    int64_t staged_bytes;

    Record record;
    Graphs graphs;
    const Observer *observer;
    Stopwatch stopwatch;
};

const Gpu *nnc_queue_gpu(const Queue *queue)
{
    return queue->stream.gpu;
}

void *nnc_queue_nothing(const Queue *queue)
{
    return queue->stream.gpu->nothing;
}

/* Launches. */

static void launch_record(Queue *queue, const Record *record)
{
    Stream *stream = &queue->stream;
    if (queue->observer->launched) {
        nnc_stopwatch_time(&queue->stopwatch, stream, record, queue->observer);
    } else if (!nnc_graphs_replay(&queue->graphs, stream, record)) {
        Launch *launch = record->first;
        for (int i = 0; i < record->count && launch_directly(stream, launch); i++)
            launch = next_launch(launch);
    }
}

/* After a failure of the driver's, kernels would read what was never written. */
static void flush(Queue *queue)
{
    Record *record = &queue->record;
    if (record->count > 0 && queue->stream.failure == CUDA_OK) {
        queue->is_busy = queue->is_unheard = true;
        launch_record(queue, record);
    }
    record->count = record->bytes = 0;
}

nnc_status nnc_queue_launch(Queue *queue, int64_t site, int64_t kernel, const int64_t *arguments,
                            int64_t blocks, void *scratch)
{
    queue->has_check |= queue->stream.gpu->kernels[kernel].is_check != 0;
    const Gpu *gpu = queue->stream.gpu;
    if (blocks > gpu->max_blocks) {
        const nnc_abi_path *only = items_of(gpu->descriptor, gpu->descriptor->paths);
        const nnc_abi_string *sites = items_of(gpu->descriptor, only->sites);
        return FAILURE(ARGUMENT,
                       "for these inputs kernel '%s' needs %" PRId64
                       " blocks, but the GPU takes at most %d: use smaller inputs",
                       text_of(gpu->descriptor, sites[site]), blocks, gpu->max_blocks);
    }
    Record *record = &queue->record;
    size_t argument_bytes = (size_t)gpu->kernels[kernel].arguments * sizeof(int64_t);
    int bytes = (int)(sizeof(Launch) + 2 * sizeof(int64_t) + argument_bytes);
    if (record->count == MAX_LAUNCHES || record->bytes + bytes > MAX_RECORD_BYTES)
        TRY(nnc_queue_submit(queue));
    Launch *launch = (Launch *)((char *)record->first + record->bytes);
    *launch = (Launch){bytes, (int32_t)kernel, (int32_t)site, (int32_t)blocks};
    launch->words[0] = (int64_t)address_of_pointer(queue->control);
    launch->words[1] = (int64_t)address_of_pointer(scratch);
    if (argument_bytes > 0)
        memcpy(&launch->words[2], arguments, argument_bytes);
    record->bytes += bytes;
    record->count++;
    return NNC_OK;
}

/* Waiting. */

static void drain(Queue *queue)
{
    flush(queue);
    if (queue->is_busy && ISSUE(&queue->stream, cuStreamSynchronize, queue->stream.handle))
        queue->is_busy = false;
}

static nnc_status take_failure(Stream *stream, nnc_status otherwise)
{
    CudaResult failure = stream->failure;
    stream->failure = CUDA_OK;
    return failure == CUDA_OK ? otherwise
                              : nnc_driver_status(&stream->gpu->driver, failure, stream->failed_call);
}

nnc_status nnc_queue_wait(Queue *queue, nnc_status status)
{
    const nnc_abi_descriptor *descriptor = queue->stream.gpu->descriptor;
    Pinned *pinned = queue->pinned;
    flush(queue);
    status = take_failure(&queue->stream, status);
    bool may_have_failed = queue->is_unheard && descriptor->messages.count > 0;
    if (may_have_failed)
        nnc_queue_copy(queue, DEVICE_TO_HOST, &pinned->report, queue->control, sizeof pinned->report);
    drain(queue);
    TRY(take_failure(&queue->stream, NNC_OK));
    queue->is_unheard = queue->has_check = false;
    if (!may_have_failed || !pinned->report.failed)
        return status;
    nnc_queue_zero(queue, queue->control, sizeof *queue->control);
    drain(queue);
    return nnc_bad_input(descriptor, pinned->report.message, pinned->report.first, pinned->report.second);
}

nnc_status nnc_queue_submit(Queue *queue)
{
    flush(queue);
    return queue->stream.failure == CUDA_OK ? NNC_OK : nnc_queue_wait(queue, NNC_OK);
}

bool nnc_queue_has_check(const Queue *queue)
{
    return queue->has_check;
}

nnc_status nnc_queue_fetch(Queue *queue, const void *address, int64_t bytes, const void **copy)
{
    *copy = &queue->pinned->fetched;
    nnc_queue_copy(queue, DEVICE_TO_HOST, &queue->pinned->fetched, address, bytes);
    return nnc_queue_wait(queue, NNC_OK);
}

/* Memory. */

void *nnc_queue_allocate(Queue *queue, int64_t bytes)
{
    CudaAddress address;
    CudaResult result = queue->stream.gpu->driver.cuMemAlloc_v2(&address, (size_t)bytes);
    if (result != CUDA_OUT_OF_MEMORY)
        note_result(&queue->stream, result, "cuMemAlloc");
    return result == CUDA_OK ? pointer_to_address(address) : NULL;
}

void nnc_queue_release(Queue *queue, void *data)
{
    if (!data)
        return;
    drain(queue);
    ISSUE(&queue->stream, cuMemFree_v2, address_of_pointer(data));
}

void *nnc_queue_stage(Queue *queue, int64_t bytes)
{
    if (bytes > STAGING_BYTES - queue->staged_bytes)
        return NULL;
    char *place = queue->pinned->staging + queue->staged_bytes;
    queue->staged_bytes += nnc_aligned_size(bytes);
    return place;
}

void nnc_queue_copy_ahead(Queue *queue, Direction direction, void *to, const void *from, int64_t bytes)
{
    Stream *stream = &queue->stream;
    queue->is_busy = true;
    note_result(stream, nnc_gpu_copy(stream->gpu, stream->handle, direction, to, from, bytes), "cuMemcpy");
}

void nnc_queue_copy(Queue *queue, Direction direction, void *to, const void *from, int64_t bytes)
{
    flush(queue);
    nnc_queue_copy_ahead(queue, direction, to, from, bytes);
}

void nnc_queue_zero(Queue *queue, void *data, int64_t bytes)
{
    flush(queue);
    queue->is_busy = true;
    ISSUE(&queue->stream, cuMemsetD8Async, address_of_pointer(data), 0, (size_t)bytes, queue->stream.handle);
}

/* The queue's life. */

/* Equal handles need not be the same stream, so earlier work is followed through its event in any case. */
void nnc_queue_open(Queue *queue, CudaStream stream)
{
    CudaResult entry = enter_gpu(queue->stream.gpu);
    note_result(&queue->stream, entry, "cuCtxPushCurrent");
    queue->is_entered = entry == CUDA_OK;
    queue->stream.handle = stream ? stream : queue->own_stream;
    queue->staged_bytes = 0;
    if (queue->is_busy)
        ISSUE(&queue->stream, cuStreamWaitEvent, queue->stream.handle, queue->done, 0);
}

void nnc_queue_close(Queue *queue)
{
    if (queue->is_busy)
        ISSUE(&queue->stream, cuEventRecord, queue->done, queue->stream.handle);
    if (queue->is_entered)
        leave_gpu(queue->stream.gpu);
}

static nnc_status set_up(Queue *queue)
{
    const Gpu *gpu = queue->stream.gpu;
    queue->record.first = malloc(MAX_RECORD_BYTES);
    if (!queue->record.first)
        return OUT_OF_MEMORY();
    /* An ordinary stream follows the default one, where a caller who names none has made the inputs. */
    TRY(CUDA(&gpu->driver, cuStreamCreate, &queue->own_stream, 0));
    queue->stream.handle = queue->own_stream;
    TRY(CUDA(&gpu->driver, cuEventCreate, &queue->done, CUDA_EVENT_UNTIMED));
    void *data;
    TRY(CUDA(&gpu->driver, cuMemAllocHost_v2, &data, sizeof(Pinned)));
    queue->pinned = data;
    TRY(nnc_gpu_allocate(gpu, sizeof *queue->control, &data));
    queue->control = data;
    nnc_queue_zero(queue, queue->control, sizeof *queue->control);
    return NNC_OK;
}

nnc_status nnc_queue_create(const Gpu *gpu, const Observer *observer, Queue **created)
{
    Queue *queue = *created = calloc(1, sizeof *queue);
    if (!queue)
        return OUT_OF_MEMORY();
    queue->stream.gpu = gpu;
    queue->observer = observer;
    nnc_queue_open(queue, NULL);
    nnc_status status = nnc_queue_wait(queue, set_up(queue));
    nnc_queue_close(queue);
    return status;
}

void nnc_queue_free(Queue *queue)
{
    if (!queue)
        return;
    const Gpu *gpu = queue->stream.gpu;
    nnc_queue_release(queue, queue->control);
    nnc_graphs_free(&queue->graphs, gpu);
    nnc_stopwatch_free(&queue->stopwatch, gpu);
    if (queue->pinned)
        gpu->driver.cuMemFreeHost(queue->pinned);
    if (queue->done)
        gpu->driver.cuEventDestroy_v2(queue->done);
    if (queue->own_stream)
        gpu->driver.cuStreamDestroy_v2(queue->own_stream);
    if (queue->is_entered)
        leave_gpu(gpu);
    free(queue->record.first);
    free(queue);
}
