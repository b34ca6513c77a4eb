#include "cli/model.h"

#include <elf.h>
#include <string.h>

#include "cli/data.h"
#include "cli/report.h"
#include "cli/timing.h"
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

nnc_model *load_artifact(const char *path)
{
    nnc_model *model;
    check(nnc_model_load(path, NULL, &model));
    defer(free_model, model);
    return model;
}

bool is_artifact(const char *path)
{
    Blob *file = blob_map(path);
    bool elf = file->size >= SELFMAG && memcmp(file->data, ELFMAG, SELFMAG) == 0;
    blob_release(file);
    return elf;
}

Build build_model(const char *path, const CompileOptions *options)
{
    const char *artifact = temporary_file(NULL);
    double start = seconds_now();
    Build build = {.statistics = compile_model(path, artifact, options).code};
    build.compile_seconds = seconds_now() - start;
    build.artifact_bytes = (int64_t)blob_map(artifact)->size;
    build.model = load_artifact(artifact);
    return build;
}

nnc_model *chosen_model(const Options *options)
{
    if (!is_artifact(options->model))
        return build_model(options->model, &options->compile).model;
    if (*options->compile.flags)
        usage_error("%s is already compiled, so %s can have no effect: give the ONNX file instead",
                    printable(options->model), printable(options->compile.flags));
    return load_artifact(options->model);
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

void runner_close(Runner *runner)
{
    nnc_context_free(runner->context);
    runner->context = NULL;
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

Runner *runner_new(const char *label, const nnc_model *model, nnc_pool *pool, Arrays inputs)
{
    const char *missing = missing_inputs(model, inputs);
    if (*missing)
        fail("%s: missing input: %s. Give each as --input NAME=FILE", printable(label), missing);
    Runner *runner = NEW(Runner);
    *runner = (Runner){.label = label,
                       .model = model,
                       .inputs = NEW_ARRAY(nnc_tensor, nnc_model_input_count(model)),
                       .outputs = NEW_ARRAY(nnc_tensor, nnc_model_output_count(model))};
    for (size_t i = 0; i < nnc_model_input_count(model); i++)
        runner->inputs[i] = array_for_runtime(array_named(inputs, nnc_model_input(model, i)->name));
    defer(close_runner, runner);
    nnc_context_options options = {.size = sizeof options, .pool = pool};
    check(nnc_context_create(model, &options, &runner->context));
    hold_states(runner, inputs);
    return runner;
}

void runner_run(Runner *runner)
{
    if (nnc_run(runner->context, runner->inputs, nnc_model_input_count(runner->model), runner->outputs,
                nnc_model_output_count(runner->model), NULL) != NNC_OK)
        fail("%s: %s", printable(runner->label), printable(nnc_last_error()));
}

Arrays runner_outputs(const Runner *runner)
{
    Arrays outputs = {0};
    for (size_t i = 0; i < nnc_model_output_count(runner->model); i++)
        PUSH(outputs, array_copy(nnc_model_output(runner->model, i)->name, &runner->outputs[i]));
    return outputs;
}
