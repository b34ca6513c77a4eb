/* The runtime in the session's terms: everything is freed when the session ends, and errors `fail`. */
#ifndef NNC_CLI_MODEL_H
#define NNC_CLI_MODEL_H

#include "cli/data/array.h"
#include "cli/options.h"
#include "runtime/cuda/allocation.h"

typedef struct {
    const char *path; /* of a temporary file */
    nnc_model *model;
    int launches; /* with `flops`, as in CodeStatistics */
    int64_t flops, artifact_bytes;
    double compile_seconds;
} Build;

/* Whether the file is an artifact rather than an ONNX model. */
bool is_artifact(const char *path);
void refuse_artifact(const char *path);

/* For a MODEL that is an artifact. */
void refuse_compile_options(const Options *options);

/* `clean_up_now` frees a model early. One that is only described cannot run, and may be for any machine. */
nnc_model *load_artifact(const char *path, int device);
nnc_model *open_description(const char *path);

/* What the artifact records of how it was made, or "". */
const char *build_property(const nnc_model *model, const char *key);

/* Loads what was compiled with these options. */
nnc_model *load_build(const char *path, const CompileOptions *options);

bool is_on_gpu(const nnc_model *model);

/* Refuses a --device that would have no effect. */
void check_device(const Options *options, bool uses_gpu);

/* Compiles afresh, loads the model, and removes the file. */
Build build_model(const char *path, const CompileOptions *options);

/* The command's MODEL, compiled first or taken from the cache if need be. */
const char *chosen_artifact(const Options *options);
nnc_model *chosen_model(const Options *options);

/* What --input can give: the inputs, and then the states. Both return NULL if there is no such port. */
const nnc_port *input_at(const nnc_model *model, size_t index);
const nnc_port *input_named(const nnc_model *model, const char *name);

/* The first number that --threads gave, or the default. */
int chosen_threads(const Options *options);

nnc_pool *open_pool(int threads);

/* A context with its inputs. With a GPU they are there, and so are the outputs. */
typedef struct {
    const char *label; /* for failures */
    const nnc_model *model;
    nnc_pool *pool;
    nnc_context *context;
    nnc_tensor *inputs, *outputs;
    Allocation *uploads; /* one for each input */
} Runner;

/* Takes from `inputs` the inputs and states that the model has, by name. Every run starts from those
 * states. */
Runner *runner_new(const char *label, const nnc_model *model, nnc_pool *pool, Arrays inputs);

/* The same in two steps, of which the second can be repeated, even after `runner_close`. */
Runner *runner_open(const nnc_model *model, nnc_pool *pool);
void runner_feed(Runner *runner, const char *label, Arrays inputs);

void runner_run(Runner *runner);

/* Copies of the last run's outputs. */
Arrays runner_outputs(const Runner *runner);

/* Feeds, runs and copies. */
Arrays outputs_for(Runner *runner, const char *label, Arrays inputs);

/* Gives the context's memory back early. */
void runner_close(Runner *runner);

#endif
