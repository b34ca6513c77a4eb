/* The life of a context, and its workspace: the artifact's blocks, then a slice of scratch for each thread.
 */
#include "runtime/context.h"

#include <inttypes.h>
#include <stdlib.h>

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
    total = nnc_aligned_size(total * (threads ? threads : nnc_default_threads()));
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
    if (bytes < (size_t)needed)
        return FAILURE(ARGUMENT, "the workspace has %zu bytes, but %d threads need %" PRId64, bytes,
                       context->threads, needed);
    if ((uintptr_t)memory % NNC_WORKSPACE_ALIGNMENT)
        return FAILURE(ARGUMENT, "the workspace is not aligned to %d bytes", NNC_WORKSPACE_ALIGNMENT);
    int64_t offset = 0;
    for (uint32_t i = 0; i < model->descriptor->blocks.count; i++) {
        context->blocks[i] =
            (Buffer){memory + offset, nnc_aligned_size(block_bounds(model)[i]), .borrowed = true};
        offset += context->blocks[i].capacity;
    }
    context->scratch = (Buffer){memory + offset, needed - offset, .borrowed = true};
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

static nnc_status set_up(nnc_context *context, const nnc_context_options *options)
{
    const nnc_model *model = context->model;
    context->seed = context->first_seed = options->seed;
    /* One spare element each, so that NULL always means failure. */
    context->blocks = calloc((size_t)model->descriptor->blocks.count + 1, sizeof(Buffer));
    context->input_data = calloc(model->input_count + model->state_count + 1, sizeof(void *));
    context->input_bytes = calloc(model->input_count + 1, sizeof(int64_t));
    context->outputs = calloc(model->output_count + 1, sizeof(Output));
    context->states = calloc(model->state_count + 1, sizeof(State));
    context->call.frame = calloc((size_t)model->descriptor->frame_slots + 1, sizeof(int64_t));
    if (!context->blocks || !context->input_data || !context->input_bytes || !context->outputs ||
        !context->states || !context->call.frame)
        return OUT_OF_MEMORY();
    TRY(choose_threads(context, options));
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
    for (uint32_t i = 0; context->blocks && i < context->model->descriptor->blocks.count; i++)
        nnc_buffer_free(&context->blocks[i]);
    for (size_t i = 0; context->outputs && i < context->model->output_count; i++) {
        nnc_buffer_free(&context->outputs[i].owned[0]);
        nnc_buffer_free(&context->outputs[i].owned[1]);
    }
    for (size_t i = 0; context->states && i < context->model->state_count; i++) {
        nnc_buffer_free(&context->states[i].kept);
        nnc_buffer_free(&context->states[i].spare);
    }
    nnc_buffer_free(&context->state_copy);
    nnc_buffer_free(&context->scratch);
    free(context->blocks);
    free((void *)context->input_data);
    free(context->input_bytes);
    free(context->outputs);
    free(context->states);
    free(context->call.frame);
    free(context);
}

static bool is_bounded(const nnc_model *model)
{
    for (size_t i = 0; i < model->output_count + model->state_count; i++)
        if (model->outputs[i].max_bytes == NNC_UNKNOWN)
            return false;
    for (size_t i = 0; i < model->state_count; i++)
        if (nnc_model_state(model, i)->max_bytes == NNC_UNKNOWN)
            return false;
    return nnc_model_workspace_bytes(model, 1) != NNC_UNKNOWN;
}

nnc_status nnc_context_prepare(nnc_context *context)
{
    if (!context)
        return FAILURE(ARGUMENT, "nnc_context_prepare needs a context");
    const nnc_model *model = context->model;
    if (!is_bounded(model))
        return unbounded();
    void *data;
    for (uint32_t i = 0; i < model->descriptor->blocks.count; i++)
        TRY(nnc_reserve(&context->blocks[i], block_bounds(model)[i], 0, &data));
    for (size_t i = 0; i < model->output_count; i++)
        for (int turn = 0; turn < 2; turn++)
            TRY(nnc_reserve(&context->outputs[i].owned[turn], model->outputs[i].max_bytes, 0, &data));
    TRY(nnc_prepare_states(context));
    TRY(nnc_reserve_scratch(context, model->descriptor->max_scratch_bytes));
    if (context->threads > 1 && nnc_pool_acquire(context->pool))
        nnc_pool_release(context->pool); /* the workers have started */
    return NNC_OK;
}
