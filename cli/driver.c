#include "cli/driver.h"

#include <string.h>

#include "cli/lossy/probe.h"
#include "cli/model.h"
#include "cli/tuning/tune.h"
#include "ir/text.h"
#include "support/file.h"

CodegenOptions codegen_options(const CompileOptions *options)
{
    CodegenOptions codegen = {
        .cpu = options->cpu,
        .cuda = options->cuda,
        .architectures = options->architectures,
        .gpu = options->device,
        .tf32 = options->tf32,
        .tuned_kernels = pass_is_on(&options->pipeline, "tuned-kernels"),
        .reuse_memory = pass_is_on(&options->pipeline, "reuse-memory"),
        .fast_convolution = pass_is_on(&options->pipeline, "fast-convolution"),
        .output = options->emit == EMIT_LLVM   ? OUTPUT_LLVM
                  : options->emit == EMIT_ASM  ? OUTPUT_ASSEMBLY
                  : options->emit == EMIT_CUDA ? OUTPUT_CUDA
                                               : OUTPUT_ARTIFACT,
    };
    PUSH(codegen.build, (Property){"compiler", "nnc " NNC_VERSION});
    PUSH(codegen.build, (Property){"flags", options->flags ? options->flags : ""});
    return codegen;
}

Graph *optimised_graph(const char *model, const CompileOptions *options)
{
    Graph *graph = import_onnx(model, &options->import);
    PipelineOptions pipeline = options->pipeline;
    Dataset samples = {0};
    if (options->calibrate.count) {
        samples = open_dataset(graph_signature(graph), options->calibrate, "--calibrate");
        pipeline.lossy.probe = probe_new(
            &samples, open_pool(options->tuning.threads ? options->tuning.threads : nnc_default_threads()));
    }
    run_pipeline(graph, &pipeline);
    return graph;
}

Compilation compile_model(const char *model, const char *output, const CompileOptions *options)
{
    Graph *graph = optimised_graph(model, options);
    if (options->emit == EMIT_IR || options->emit == EMIT_DOT) {
        const char *text =
            options->emit == EMIT_IR ? print_graph(graph, (PrintOptions){.origins = true}) : print_dot(graph);
        write_file(output, text, strlen(text));
        return (Compilation){0};
    }
    json_t *tuning = options->pipeline.level >= 3 ? tune_graph(graph, model, options) : NULL;
    CodegenOptions codegen = codegen_options(options);
    return (Compilation){generate_code(graph, &codegen, output), tuning};
}
