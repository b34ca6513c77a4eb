/* One run: the services that an artifact's code calls, and the call of that code. */
#include <math.h>

#include "runtime/cuda/transfer.h"
#include "runtime/machine.h"
#include "runtime/ports.h"
#include "runtime/state.h"

static nnc_context *context_of(nnc_abi_call *call)
{
    return (nnc_context *)call;
}

/* Keeps the outcome of a service for the end of the run. Returns whether it is good. */
static bool record(nnc_context *context, nnc_status status)
{
    if (status != NNC_OK)
        context->status = status;
    return status == NNC_OK;
}

static void *reserve_block(nnc_abi_call *call, int64_t block, int64_t bytes, int64_t keep)
{
    nnc_context *context = context_of(call);
    void *data;
    return record(context, nnc_reserve(&context->blocks[block], bytes, keep, &data)) ? data : NULL;
}

static void *place_output(nnc_abi_call *call, int64_t index, const int64_t *shape)
{
    nnc_context *context = context_of(call);
    size_t ordinary = context->model->output_count;
    if ((size_t)index >= ordinary) {
        void *data = NULL;
        record(context, nnc_place_state(context, (size_t)index - ordinary, shape, &data));
        return data;
    }
    if (!record(context, nnc_place_output(context, (size_t)index, shape)))
        return NULL;
    void *data = context->outputs[index].tensor.data;
    return !context->queue || record(context, nnc_route_output(context, (size_t)index, &data)) ? data : NULL;
}

/* A run that found the pool busy asks again at each launch. */
static bool has_pool(nnc_context *context)
{
    if (!context->holds_pool && context->threads > 1)
        context->holds_pool = nnc_pool_acquire(context->pool);
    return context->holds_pool;
}

static bool has_scratch(nnc_context *context, int64_t bytes)
{
    return (bytes >= 0 && bytes <= context->scratch_stride) ||
           record(context, nnc_reserve_scratch(context, bytes));
}

static int64_t launch(nnc_abi_call *call, int64_t site, nnc_abi_kernel *kernel, const int64_t *arguments,
                      int64_t tasks, int64_t grain, int64_t scratch_bytes)
{
    (void)site;
    nnc_context *context = context_of(call);
    if (tasks <= 0)
        return 0;
    if (!has_scratch(context, scratch_bytes))
        return 1;
    char *scratch = nnc_buffer_reserve(&context->scratch, 0, 0);
    if (grain < 1)
        grain = 1;
    if (tasks / 2 >= grain && has_pool(context))
        nnc_pool_run(context->pool, &(Job){kernel, call, arguments, tasks, scratch, context->scratch_stride},
                     grain);
    else
        kernel(call, arguments, 0, tasks, scratch);
    return context->status != NNC_OK;
}

static void announce(nnc_abi_call *call, int64_t site, const int64_t *arguments)
{
    const Observer *observer = &context_of(call)->observer;
    if (observer->launching)
        observer->launching(observer->data, site, call->frame, arguments);
}

static int64_t observed_launch(nnc_abi_call *call, int64_t site, nnc_abi_kernel *kernel,
                               const int64_t *arguments, int64_t tasks, int64_t grain, int64_t scratch_bytes)
{
    const Observer *observer = &context_of(call)->observer;
    if (tasks <= 0)
        return 0;
    announce(call, site, arguments);
    int64_t start = now_ns(), failed = launch(call, site, kernel, arguments, tasks, grain, scratch_bytes);
    observer->launched(observer->data, site, start, now_ns());
    return failed;
}

static int64_t enqueue(nnc_abi_call *call, int64_t site, int64_t kernel, const int64_t *arguments,
                       int64_t blocks, int64_t scratch_bytes)
{
    nnc_context *context = context_of(call);
    if (blocks <= 0)
        return 0;
    if (!has_scratch(context, scratch_bytes))
        return 1;
    announce(call, site, arguments);
    /* So that the launches that need none stay the same when it moves. */
    void *scratch = scratch_bytes ? context->scratch.data : nnc_queue_nothing(context->queue);
    return !record(context, nnc_queue_launch(context->queue, site, kernel, arguments, blocks, scratch));
}

/* The code trusts what it fetches to have passed all checks so far, so even a value at hand may have to
 * wait. */
static const void *fetch(nnc_abi_call *call, const void *address, int64_t bytes)
{
    nnc_context *context = context_of(call);
    const void *copy = nnc_queue_has_check(context->queue) ? NULL : nnc_host_original(context, address);
    return copy || record(context, nnc_queue_fetch(context->queue, address, bytes, &copy)) ? copy : NULL;
}

void nnc_context_observe(nnc_context *context, Observer observer)
{
    context->observer = observer;
}

static void report_bad_input(nnc_abi_call *call, int64_t message, int64_t first, int64_t second)
{
    nnc_context *context = context_of(call);
    if (context->status == NNC_OK)
        context->status = nnc_bad_input(context->model->descriptor, message, first, second);
}

static double apply_math(int64_t function, double x, double y)
{
#define UNARY(name)                                                                                          \
    case NNC_ABI_MATH_##name: return name(x);
#define BINARY(name)                                                                                         \
    case NNC_ABI_MATH_##name: return name(x, y);
    switch (function) {
        NNC_ABI_MATH(UNARY, BINARY)
    default: return NAN;
    }
}

/* SplitMix64, so that neighbouring seeds and runs give unrelated numbers. */
static uint64_t next_seed(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static nnc_status call_model(nnc_context *context)
{
    const nnc_model *model = context->model;
    context->call = (nnc_abi_call){.weights = model->gpu ? model->gpu->weights : model->weights,
                                   .inputs = context->input_data,
                                   .frame = context->call.frame,
                                   .seed = next_seed(&context->seed),
                                   .reserve = reserve_block,
                                   .output = place_output,
                                   .launch = context->observer.launched ? observed_launch : launch,
                                   .fail = report_bad_input,
                                   .math = apply_math,
                                   .enqueue = enqueue,
                                   .fetch = fetch};
    context->status = NNC_OK;
    uint64_t callers_mode = swap_float_mode(KERNEL_FLOAT_MODE);
    model->entry(&context->call);
    swap_float_mode(callers_mode);
    if (context->holds_pool)
        nnc_pool_release(context->pool);
    context->holds_pool = false;
    return context->status;
}

static nnc_status compute(nnc_context *context, const nnc_tensor *inputs, const nnc_tensor *outputs)
{
    TRY(nnc_bind_inputs(context, inputs));
    TRY(nnc_bind_states(context));
    TRY(nnc_bind_outputs(context, outputs));
    if (context->queue)
        TRY(nnc_send_inputs(context));
    return call_model(context);
}

static nnc_status run_on_gpu(nnc_context *context, const nnc_tensor *inputs, nnc_tensor *outputs)
{
    if (context->unsettled)
        TRY(nnc_context_wait(context));
    nnc_queue_open(context->queue, context->options.stream);
    nnc_status status = compute(context, inputs, outputs);
    bool is_enqueued = status == NNC_OK && context->options.stream && !nnc_needs_host(context);
    status =
        status == NNC_OK ? nnc_return_outputs(context, !is_enqueued) : nnc_queue_wait(context->queue, status);
    if (status == NNC_OK)
        status = nnc_deliver_outputs(context, outputs);
    context->unsettled = status == NNC_OK && is_enqueued && context->model->state_count > 0;
    if (!context->unsettled)
        nnc_settle_states(context, status == NNC_OK);
    nnc_queue_close(context->queue);
    return status;
}

static nnc_status check_count(const char *role, const nnc_tensor *tensors, size_t given, size_t expected)
{
    if (given != expected)
        return FAILURE(ARGUMENT, "the model has %zu %s%s, but nnc_run was given %zu", expected, role,
                       expected == 1 ? "" : "s", given);
    return tensors || !given ? NNC_OK : FAILURE(ARGUMENT, "nnc_run was given NULL for the %ss", role);
}

nnc_status nnc_run(nnc_context *context, const nnc_tensor *inputs, size_t input_count, nnc_tensor *outputs,
                   size_t output_count, const nnc_run_options *options)
{
    if (!context)
        return FAILURE(ARGUMENT, "nnc_run needs a context");
    TRY(check_count("input", inputs, input_count, context->model->input_count));
    TRY(check_count("output", outputs, output_count, context->model->output_count));
    TRY(nnc_read_options(options, &context->options, sizeof context->options));
    if (context->queue)
        return run_on_gpu(context, inputs, outputs);
    if (context->options.stream)
        return FAILURE(ARGUMENT, "the run was given a stream, but the model runs on the CPU");
    nnc_status status = compute(context, inputs, outputs);
    if (status == NNC_OK)
        status = nnc_deliver_outputs(context, outputs);
    nnc_settle_states(context, status == NNC_OK);
    return status;
}
