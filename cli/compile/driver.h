/* The compile driver: frontend, passes and code generation in a row. */
#ifndef NNC_CLI_DRIVER_H
#define NNC_CLI_DRIVER_H

#include <jansson.h>

#include "cli/lossy/metrics.h"
#include "codegen/codegen.h"
#include "codegen/cpu/fleet.h"
#include "frontend/frontend.h"
#include "transforms/pipeline.h"

typedef struct {
    Metric metric;
    double most;
} Limit;

typedef LIST(Limit) Limits;

typedef struct {
    ImportOptions import;
    PipelineOptions pipeline;
    Strings calibrate, validate;                     /* DATA */
    const char *load_calibration, *save_calibration; /* files, or NULL */
    Limits limits;                                   /* of --max-error */
    const char *preset;                              /* or NULL */
    const char *preset_flags;                        /* what it has added to the rest */
    const char *cpu, *triple;                        /* NULL for the defaults */
    bool cuda, tf32, compress;
    const char *architectures; /* NULL for the default */
    const char *flags;         /* the options as they were given */
    const char *record;        /* the same for the artifact, which does not tell where samples lie */
    enum { EMIT_SO, EMIT_IR, EMIT_DOT, EMIT_LLVM, EMIT_ASM, EMIT_CUDA, EMIT_OBJ } emit;
    bool no_cache;
    bool reports; /* whether to measure what a lossy compile has cost */
    bool logs_passes;
    int device; /* the GPU that a build is loaded on, or -1 if none was named */
    struct {
        int threads; /* 0 for the default */
        double seconds;
    } tuning;
} CompileOptions;

typedef struct {
    CodeStatistics code; /* zero unless code was generated */
    json_t *tuning;      /* what tune_graph reported, or NULL */
    json_t *loss;        /* what summarise_loss reported, or NULL */
    json_t *passes;      /* a PassLog's result, or NULL */
    bool is_cached;
} Compilation;

/* Compiles the ONNX file to `output` ("-" is standard output), which is replaced only on success. */
Compilation compile_model(const char *model, const char *output, const CompileOptions *options);

/* Its last step, for a graph that has been through the passes. */
Compilation write_graph(Graph *graph, const char *model, const char *output, const CompileOptions *options);

/* All the processors that the artifact may have code for. */
Fleet fleet_of(const CompileOptions *options);

/* Turns off the passes that would only slow the target down. */
void suit_passes_to_target(CompileOptions *options);

/* With the second, the artifact also describes its source and its kernels. */
CodegenOptions codegen_options(const CompileOptions *options);
CodegenOptions described_options(const Graph *graph, const CompileOptions *options);

/* For calibrating, tuning and measuring. */
int compile_threads(const CompileOptions *options);

/* Why this machine cannot run what the options build, or NULL. */
const char *obstacle_to_running(const CompileOptions *options);

#endif
