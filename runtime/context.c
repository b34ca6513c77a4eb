/* The life of a context, and its workspace: the artifact's blocks, then a slice of scratch for each
 * thread. */
#include "runtime/context.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/cuda/memory.h"
#include "runtime/cuda/transfer.h"
#include "runtime/state.h"

_Static_assert(NNC_WORKSPACE_ALIGNMENT == NNC_ABI_ALIGNMENT, "blocks are laid out in the caller's workspace");

static const int64_t *block_bounds(const nnc_model *model)
{
    return items_of(model->descriptor, model->descriptor->blocks);
}

int64_t nnc_model_workspace_bytes(const nnc_model *model, int threads)
{
    if (!model || threads < 0 || threads > NNC_MAX_THREADS)
        return NNC_UNKNOWN;
    int64_t total = nnc_aligned_size(model->descriptor->max_scratch_bytes);
    total = nnc_aligned_size(total * (model->gpu ? 1 : threads ? threads : nnc_default_threads()));
    for (uint32_t i = 0; i < model->descriptor->blocks.count && total >= 0; i++) {
        int64_t bytes = nnc_aligned_size(block_bounds(model)[i]);
        total = bytes < 0 ? NNC_UNKNOWN : nnc_aligned_size(total + bytes);
    }
    return total;
}

int64_t nnc_context_workspace_bytes(const nnc_context *context)
{
    if (!context)
        return 0;
    int64_t total = context->scratch.used;
    for (uint32_t i = 0; i < context->model->descriptor->blocks.count; i++)
        total += nnc_aligned_size(context->blocks[i].used);
    return total;
}

nnc_status nnc_reserve(Buffer *buffer, int64_t bytes, int64_t keep, void **data)
{
    *data = nnc_buffer_reserve(buffer, bytes, keep);
    if (*data)
        return NNC_OK;
    if (bytes < 0)
        return FAILURE(MEMORY, "out of memory: the size of a tensor overflows");
    if (buffer->queue)
        return nnc_gpu_is_full(nnc_queue_gpu(buffer->queue), bytes);
    return FAILURE(MEMORY, "out of memory: cannot allocate %" PRId64 " bytes", bytes);
}

nnc_status nnc_reserve_scratch(nnc_context *context, int64_t bytes)
{
    void *data;
    int64_t stride = nnc_aligned_size(bytes);
    context->scratch_stride = 0; /* a failure frees what there was */
    TRY(nnc_reserve(&context->scratch, stride * context->threads, 0, &data));
    context->scratch_stride = stride;
    return NNC_OK;
}

static nnc_status unbounded(void)
{
    return FAILURE(ARGUMENT, "the model's memory has no bound: compile it with --dim NAME=MIN..MAX for each "
                             "dynamic size");
}

static nnc_status borrow_workspace(nnc_context *context, char *memory, size_t bytes)
{
    const nnc_model *model = context->model;
    int64_t needed = nnc_model_workspace_bytes(model, context->threads);
    if (needed == NNC_UNKNOWN)
        return unbounded();
    if (bytes < (size_t)needed && model->gpu)
        return FAILURE(ARGUMENT, "the workspace has %zu bytes, but the model needs %" PRId64, bytes, needed);
    if (bytes < (size_t)needed)
        return FAILURE(ARGUMENT, "the workspace has %zu bytes, but %d threads need %" PRId64, bytes,
                       context->threads, needed);
    if ((uintptr_t)memory % NNC_WORKSPACE_ALIGNMENT)
        return FAILURE(ARGUMENT, "the workspace is not aligned to %d bytes", NNC_WORKSPACE_ALIGNMENT);
    const char *fault = model->gpu ? nnc_gpu_misplaced(model->gpu, memory, NNC_DEVICE_CUDA) : NULL;
    if (fault)
        return FAILURE(ARGUMENT, "the workspace must be on GPU %d, but it is %s", model->gpu->number, fault);
    int64_t offset = 0;
    for (uint32_t i = 0; i < model->descriptor->blocks.count; i++) {
        context->blocks[i] = (Buffer){memory + offset, nnc_aligned_size(block_bounds(model)[i]),
                                      .borrowed = true, .queue = context->queue};
        offset += context->blocks[i].capacity;
    }
    context->scratch = (Buffer){memory + offset, needed - offset, .borrowed = true, .queue = context->queue};
    return NNC_OK;
}

static nnc_status choose_threads(nnc_context *context, const nnc_context_options *options)
{
    if (options->pool && options->threads)
        return FAILURE(ARGUMENT, "give a context either a pool or a number of threads, not both");
    context->pool = options->pool;
    if (!context->pool && options->threads != 1) {
        context->owns_pool = true;
        TRY(nnc_pool_create(options->threads == (int)options->threads ? (int)options->threads : -1,
                            &context->pool));
    }
    context->threads = context->pool ? nnc_pool_threads(context->pool) : 1;
    return NNC_OK;
}

/* `queue` is that of the device that the buffer belongs on. */
typedef void Visitor(Buffer *buffer, Queue *queue);

static void visit_buffers(nnc_context *context, Visitor *visit)
{
    const nnc_model *model = context->model;
    Queue *queue = context->queue;
    for (uint32_t i = 0; context->blocks && i < model->descriptor->blocks.count; i++)
        visit(&context->blocks[i], queue);
    for (size_t i = 0; context->inputs && i < model->input_count; i++)
        visit(&context->inputs[i].copy, queue);
    for (size_t i = 0; context->outputs && i < model->output_count; i++) {
        visit(&context->outputs[i].copy, queue);
        for (int turn = 0; turn < 2; turn++) {
            visit(&context->outputs[i].owned[NNC_DEVICE_CPU][turn], NULL);
            visit(&context->outputs[i].owned[NNC_DEVICE_CUDA][turn], queue);
        }
    }
    for (size_t i = 0; context->states && i < model->state_count; i++) {
        visit(&context->states[i].kept, queue);
        visit(&context->states[i].spare, queue);
    }
    visit(&context->state_copy[NNC_DEVICE_CPU], NULL);
    visit(&context->state_copy[NNC_DEVICE_CUDA], queue);
    visit(&context->reordering, NULL);
    visit(&context->scratch, queue);
}

static void assign_queue(Buffer *buffer, Queue *queue)
{
    buffer->queue = queue;
}

static void free_buffer(Buffer *buffer, Queue *queue)
{
    (void)queue;
    nnc_buffer_free(buffer);
}

static nnc_status use_gpu(nnc_context *context)
{
    context->threads = 1;
    TRY(nnc_queue_create(context->model->gpu, &context->observer, &context->queue));
    visit_buffers(context, assign_queue);
    return NNC_OK;
}

static nnc_status set_up(nnc_context *context, const nnc_context_options *options)
{
    const nnc_model *model = context->model;
    context->seed = context->first_seed = options->seed;
    /* One spare element each, so that NULL always means failure. */
    context->blocks = calloc((size_t)model->descriptor->blocks.count + 1, sizeof(Buffer));
    context->input_data = calloc(model->input_count + model->state_count + 1, sizeof(void *));
    context->inputs = calloc(model->input_count + 1, sizeof(Input));
    context->outputs = calloc(model->output_count + 1, sizeof(Output));
    context->states = calloc(model->state_count + 1, sizeof(State));
    context->call.frame = calloc((size_t)model->descriptor->frame_slots + 1, sizeof(int64_t));
    if (!context->blocks || !context->input_data || !context->inputs || !context->outputs ||
        !context->states || !context->call.frame)
        return OUT_OF_MEMORY();
    TRY(model->gpu ? use_gpu(context) : choose_threads(context, options));
    return options->workspace ? borrow_workspace(context, options->workspace, options->workspace_bytes)
                              : NNC_OK;
}

nnc_status nnc_context_create(const nnc_model *model, const nnc_context_options *options,
                              nnc_context **context)
{
    if (context)
        *context = NULL;
    if (!model || !context)
        return FAILURE(ARGUMENT, "nnc_context_create needs a model and a place for the context");
    nnc_context_options settings;
    TRY(nnc_read_options(options, &settings, sizeof settings));
    nnc_context *created = calloc(1, sizeof *created);
    if (!created)
        return OUT_OF_MEMORY();
    created->model = model;
    nnc_status status = set_up(created, &settings);
    if (status == NNC_OK)
        *context = created;
    else
        nnc_context_free(created);
    return status;
}

void nnc_context_free(nnc_context *context)
{
    if (!context)
        return;
    if (context->owns_pool)
        nnc_pool_free(context->pool);
    if (context->queue)
        nnc_queue_open(context->queue, NULL);
    visit_buffers(context, free_buffer);
    nnc_queue_free(context->queue);
    free(context->blocks);
    free((void *)context->input_data);
    free(context->inputs);
    free(context->outputs);
    free(context->states);
    free(context->call.frame);
    free(context);
}

nnc_status nnc_context_wait(nnc_context *context)
{
    if (!context)
        return FAILURE(ARGUMENT, "nnc_context_wait needs a context");
    return nnc_context_leave(context, nnc_context_enter(context));
}

nnc_status nnc_context_enter(nnc_context *context)
{
    if (!context->queue)
        return NNC_OK;
    nnc_queue_open(context->queue, NULL);
    nnc_status status = nnc_queue_wait(context->queue, NNC_OK);
    if (context->unsettled)
        nnc_settle_states(context, status == NNC_OK);
    context->unsettled = false;
    return status;
}

nnc_status nnc_context_leave(nnc_context *context, nnc_status status)
{
    if (!context->queue)
        return status;
    status = nnc_queue_wait(context->queue, status);
    nnc_queue_close(context->queue);
    return status;
}

static bool is_bounded(const nnc_model *model)
{
    for (size_t i = 0; i < model->output_count + model->state_count; i++)
        if (model->outputs[i].max_bytes == NNC_UNKNOWN)
            return false;
    /* Only a GPU has copies of ordinary inputs. */
    for (size_t i = model->gpu ? 0 : model->input_count; i < model->input_count + model->state_count; i++)
        if (model->inputs[i].max_bytes == NNC_UNKNOWN)
            return false;
    return nnc_model_workspace_bytes(model, 1) != NNC_UNKNOWN;
}

static nnc_status allocate_all(nnc_context *context)
{
    const nnc_model *model = context->model;
    void *data;
    for (uint32_t i = 0; i < model->descriptor->blocks.count; i++)
        TRY(nnc_reserve(&context->blocks[i], block_bounds(model)[i], 0, &data));
    for (size_t i = 0; i < model->output_count; i++)
        for (int device = 0; device <= model->info.device; device++)
            for (int turn = 0; turn < 2; turn++)
                TRY(nnc_reserve(&context->outputs[i].owned[device][turn], model->outputs[i].max_bytes, 0,
                                &data));
    if (model->gpu)
        TRY(nnc_prepare_transfers(context));
    TRY(nnc_prepare_states(context));
    return nnc_reserve_scratch(context, model->descriptor->max_scratch_bytes);
}

nnc_status nnc_context_prepare(nnc_context *context)
{
    if (!context)
        return FAILURE(ARGUMENT, "nnc_context_prepare needs a context");
    if (!is_bounded(context->model))
        return unbounded();
    nnc_status status = nnc_context_enter(context);
    TRY(nnc_context_leave(context, status == NNC_OK ? allocate_all(context) : status));
    if (context->threads > 1 && nnc_pool_acquire(context->pool))
        nnc_pool_release(context->pool); /* the workers have started */
    return NNC_OK;
}
