#include "cli/model.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cache/builds.h"
#include "cli/data/data.h"
#include "cli/measure/timing.h"
#include "cli/report.h"
#include "runtime/model.h"
#include "runtime/state.h"
#include "support/file.h"

static void check(nnc_status status)
{
    if (status != NNC_OK)
        fail("%s", printable(nnc_last_error()));
}

static void free_model(void *model)
{
    nnc_model_free(model);
}

static nnc_model *open_artifact(const char *path, const Choice *choice)
{
    nnc_model *model;
    if (nnc_model_open(path, choice, &model) == NNC_OK) {
        defer(free_model, model);
        return model;
    }
    const char *problem = nnc_last_error(), *named = strstr(problem, path);
    bool is_own = named && name_for_messages(path) != path;
    fail("%s%s", is_own ? "cannot load the build" : "", printable(is_own ? named + strlen(path) : problem));
}

nnc_model *load_artifact(const char *path, int device)
{
    return open_artifact(path, &(Choice){device > 0 ? device : 0, getenv("NNC_CPU")});
}

nnc_model *open_description(const char *path)
{
    return open_artifact(path, NULL);
}

const char *build_property(const nnc_model *model, const char *key)
{
    const nnc_info *info = nnc_model_info(model);
    for (size_t i = 0; i < info->build_count; i++)
        if (strcmp(info->build[i].key, key) == 0)
            return info->build[i].value;
    return "";
}

/* NNC_CPU may be meant for other artifacts than the ones that a command makes for itself. */
nnc_model *load_build(const char *path, const CompileOptions *options)
{
    const char *wanted = getenv("NNC_CPU");
    bool applies = wanted && options->cpu &&
                   strstr(format(",%s,", fleet_text(fleet_of(options))), format(",%s,", wanted));
    return open_artifact(
        path, &(Choice){options->cuda && options->device > 0 ? options->device : 0, applies ? wanted : NULL});
}

bool is_on_gpu(const nnc_model *model)
{
    return nnc_model_info(model)->device == NNC_DEVICE_CUDA;
}

void check_device(const Options *options, bool uses_gpu)
{
    if (options->compile.device >= 0 && !uses_gpu)
        fail("%s runs on the CPU, not on GPU %d: compile it with --target cuda", printable(options->model),
             options->compile.device);
}

bool is_artifact(const char *path)
{
    Blob *file = blob_map(path);
    bool elf = file->size >= SELFMAG && memcmp(file->data, ELFMAG, SELFMAG) == 0;
    blob_release(file);
    return elf;
}

typedef struct {
    Compilation (*compile)(const char *model, const char *output, const CompileOptions *options);
    const char *model;
    const CompileOptions *options;
    Build build;
} Order;

static void fill_order(void *argument)
{
    Order *order = argument;
    CodeStatistics code = order->compile(order->model, order->build.path, order->options).code;
    order->build.launches = code.launches;
    order->build.flops = code.flops;
}

/* In a session apart, so that the compiler's memory is given back. */
static Build fill(Order *order)
{
    order->build.path = temporary_file(NULL);
    double start = seconds_now();
    run_apart(fill_order, order);
    order->build.compile_seconds = seconds_now() - start;
    order->build.artifact_bytes = file_bytes(order->build.path);
    return order->build;
}

Build build_model(const char *path, const CompileOptions *options)
{
    Build build = fill(&(Order){compile_model, path, options});
    build.model = load_build(build.path, options);
    discard_temporary(build.path);
    return build;
}

void refuse_artifact(const char *path)
{
    if (is_artifact(path))
        fail("%s is already compiled: give the ONNX file", printable(path));
}

void refuse_compile_options(const Options *options)
{
    if (*options->compile.flags)
        usage_error("%s is already compiled, so %s can have no effect: give the ONNX file instead",
                    printable(options->model), printable(options->compile.flags));
}

const char *chosen_artifact(const Options *options)
{
    if (!is_artifact(options->model))
        return fill(&(Order){compile_or_reuse, options->model, &options->compile}).path;
    refuse_compile_options(options);
    return options->model;
}

nnc_model *chosen_model(const Options *options)
{
    bool takes_device = options->compile.cuda || is_artifact(options->model);
    nnc_model *model = load_artifact(chosen_artifact(options), takes_device ? options->compile.device : 0);
    check_device(options, is_on_gpu(model));
    return model;
}

const nnc_port *input_at(const nnc_model *model, size_t index)
{
    size_t inputs = nnc_model_input_count(model);
    return index < inputs ? nnc_model_input(model, index) : nnc_model_state(model, index - inputs);
}

const nnc_port *input_named(const nnc_model *model, const char *name)
{
    const nnc_port *port;
    for (size_t i = 0; (port = input_at(model, i)); i++)
        if (strcmp(port->name, name) == 0)
            break;
    return port;
}

int chosen_threads(const Options *options)
{
    return options->threads.count ? (int)options->threads.at[0] : nnc_default_threads();
}

static void free_pool(void *pool)
{
    nnc_pool_free(pool);
}

nnc_pool *open_pool(int threads)
{
    nnc_pool *pool;
    check(nnc_pool_create(threads, &pool));
    defer(free_pool, pool);
    return pool;
}

static void free_uploads(Runner *runner)
{
    for (size_t i = 0; i < nnc_model_input_count(runner->model); i++)
        nnc_allocation_free(runner->model, &runner->uploads[i]);
}

void runner_close(Runner *runner)
{
    if (!runner->context)
        return;
    nnc_context_free(runner->context);
    runner->context = NULL;
    free_uploads(runner);
}

static void close_runner(void *runner)
{
    runner_close(runner);
}

static void hold_states(Runner *runner, Arrays inputs)
{
    const nnc_port *port;
    for (size_t i = 0; (port = nnc_model_state(runner->model, i)); i++) {
        const Array *given = array_named(inputs, port->name);
        nnc_tensor tensor = given ? array_for_runtime(given) : (nnc_tensor){0};
        if (given && nnc_state_set(runner->context, i, &tensor) != NNC_OK)
            fail("%s: %s", printable(runner->label), printable(nnc_last_error()));
    }
    nnc_hold_states(runner->context);
}

static void move_to_gpu(Runner *runner)
{
    const nnc_model *model = runner->model;
    free_uploads(runner);
    for (size_t i = 0; i < nnc_model_input_count(model); i++) {
        nnc_tensor *input = &runner->inputs[i];
        int64_t bytes = nnc_tensor_bytes(input);
        check(nnc_allocation_create(model, bytes, &runner->uploads[i]));
        check(nnc_upload(model, runner->uploads[i].data, input->data, bytes));
        input->data = runner->uploads[i].data;
        input->device = NNC_DEVICE_CUDA;
    }
    for (size_t i = 0; i < nnc_model_output_count(model); i++)
        runner->outputs[i].device = NNC_DEVICE_CUDA;
}

Runner *runner_open(const nnc_model *model, nnc_pool *pool)
{
    Runner *runner = NEW(Runner);
    *runner = (Runner){.model = model,
                       .pool = pool,
                       .inputs = NEW_ARRAY(nnc_tensor, nnc_model_input_count(model)),
                       .outputs = NEW_ARRAY(nnc_tensor, nnc_model_output_count(model)),
                       .uploads = NEW_ARRAY(Allocation, nnc_model_input_count(model))};
    defer(close_runner, runner);
    return runner;
}

void runner_feed(Runner *runner, const char *label, Arrays inputs)
{
    const nnc_model *model = runner->model;
    runner->label = label;
    nnc_context_options options = {.size = sizeof options, .pool = runner->pool};
    check(runner->context ? nnc_context_reset(runner->context)
                          : nnc_context_create(model, &options, &runner->context));
    for (size_t i = 0; i < nnc_model_input_count(model); i++)
        runner->inputs[i] = array_for_runtime(array_named(inputs, nnc_model_input(model, i)->name));
    if (is_on_gpu(model))
        move_to_gpu(runner);
    hold_states(runner, inputs);
}

Runner *runner_new(const char *label, const nnc_model *model, nnc_pool *pool, Arrays inputs)
{
    const char *missing = missing_inputs(model_signature(model), inputs);
    if (*missing)
        fail("%s: missing input: %s. Give each as --input NAME=FILE", printable(label), missing);
    Runner *runner = runner_open(model, pool);
    runner_feed(runner, label, inputs);
    return runner;
}

void runner_run(Runner *runner)
{
    if (nnc_run(runner->context, runner->inputs, nnc_model_input_count(runner->model), runner->outputs,
                nnc_model_output_count(runner->model), NULL) != NNC_OK)
        fail("%s: %s", printable(runner->label), printable(nnc_last_error()));
}

static Array copy_output(const Runner *runner, size_t index)
{
    nnc_tensor tensor = runner->outputs[index];
    const char *name = nnc_model_output(runner->model, index)->name;
    if (tensor.device != NNC_DEVICE_CUDA)
        return array_copy(name, &tensor);
    Blob *download = blob_new((size_t)nnc_tensor_bytes(&tensor));
    check(nnc_download(runner->model, download->data, tensor.data, (int64_t)download->size));
    tensor.data = download->data;
    Array copy = array_copy(name, &tensor);
    blob_release(download);
    return copy;
}

Arrays runner_outputs(const Runner *runner)
{
    Arrays outputs = {0};
    for (size_t i = 0; i < nnc_model_output_count(runner->model); i++)
        PUSH(outputs, copy_output(runner, i));
    return outputs;
}

Arrays outputs_for(Runner *runner, const char *label, Arrays inputs)
{
    runner_feed(runner, label, inputs);
    runner_run(runner);
    return runner_outputs(runner);
}
