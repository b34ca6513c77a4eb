#include "cli/compile/driver.h"

#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/compile/pass_log.h"
#include "cli/lossy/lossy.h"
#include "cli/lossy/request.h"
#include "cli/report.h"
#include "cli/tuning/tune.h"
#include "ir/text.h"
#include "runtime/machine.h"
#include "support/file.h"

CodegenOptions codegen_options(const CompileOptions *options)
{
    CodegenOptions codegen = {
        .cpu = options->cpu,
        .triple = options->triple,
        .cuda = options->cuda,
        .architectures = options->architectures,
        .gpu = options->device,
        .tf32 = options->tf32,
        .tuned_kernels = pass_is_on(&options->pipeline, "tuned-kernels"),
        .reuse_memory = pass_is_on(&options->pipeline, "reuse-memory"),
        .fast_convolution = pass_is_on(&options->pipeline, "fast-convolution"),
        .may_round_rows = options->pipeline.lossy.mode != NOT_QUANTIZED,
        .sparse_kernels = pass_is_on(&options->pipeline, "sparse-kernels"),
        .sparse_storage = pass_is_on(&options->pipeline, "sparse-storage"),
        .output = options->emit == EMIT_LLVM   ? OUTPUT_LLVM
                  : options->emit == EMIT_ASM  ? OUTPUT_ASSEMBLY
                  : options->emit == EMIT_CUDA ? OUTPUT_CUDA
                                               : OUTPUT_ARTIFACT,
    };
    PUSH(codegen.build, (Property){"compiler", "nnc " NNC_VERSION});
    PUSH(codegen.build, (Property){"flags", options->record ? options->record : ""});
    return codegen;
}

CodegenOptions described_options(const Graph *graph, const CompileOptions *options)
{
    CodegenOptions codegen = codegen_options(options);
    codegen.write_atlas = write_atlas;
    EACH (property, graph->provenance)
        PUSH(codegen.build, property);
    return codegen;
}

Fleet fleet_of(const CompileOptions *options)
{
    return fleet_named(options->cpu, options->triple, true);
}

void suit_passes_to_target(CompileOptions *options)
{
    PipelineOptions *pipeline = &options->pipeline;
    pipeline->lossy.word_cost = 1;
    if (!options->cuda) {
        Cpu cpu = fleet_of(options).at[0];
        pipeline->lossy.word_cost = byte_word_cost(&cpu);
        /* A processor computes in float32 anyway, so rounding would cost time and accuracy. */
        turn_off_by_default(pipeline, "half-activations");
        if (!integer_products_pay(&cpu))
            turn_off_by_default(pipeline, "integer-products");
    }
    pipeline->lossy.only_weights = !pass_is_on(pipeline, "half-activations");
}

int compile_threads(const CompileOptions *options)
{
    return options->tuning.threads ? options->tuning.threads : nnc_default_threads();
}

const char *obstacle_to_running(const CompileOptions *options)
{
    if (options->cuda && !present_gpu(options->device).name)
        return "there is no GPU here";
    Fleet fleet = fleet_of(options);
    EACH (cpu, fleet)
        if (!is_arm(&cpu) && !(cpu.features & ~nnc_machine_features()))
            return NULL;
    return format("this machine cannot run code for %s %s", options->cpu ? "--cpu" : "--triple",
                  printable(options->cpu ? options->cpu : options->triple));
}

Compilation write_graph(Graph *graph, const char *model, const char *output, const CompileOptions *options)
{
    if (options->emit == EMIT_IR || options->emit == EMIT_DOT) {
        const char *text =
            options->emit == EMIT_IR ? print_graph(graph, (PrintOptions){.origins = true}) : print_dot(graph);
        write_file(output, text, strlen(text));
        return (Compilation){0};
    }
    json_t *tuning = options->pipeline.level >= 3 ? tune_graph(graph, model, options) : NULL;
    CodegenOptions codegen = described_options(graph, options);
    codegen.compress = options->compress; /* which trial builds need not wait for */
    return (Compilation){generate_code(graph, &codegen, output), tuning};
}

Compilation compile_model(const char *model, const char *output, const CompileOptions *options)
{
    if (options->preset)
        note("--preset %s stands for %s", options->preset,
             *options->preset_flags ? options->preset_flags : "no further flags here");
    Graph *graph = import_onnx(model, &options->import);
    PipelineOptions watched = options->logs_passes ? with_log(options->pipeline) : options->pipeline;
    if (!is_lossy(options))
        run_pipeline(graph, &watched);
    Compilation compilation = is_lossy(options) ? compile_lossy(graph, &watched, model, output, options)
                                                : write_graph(graph, model, output, options);
    compilation.passes = options->logs_passes ? ((PassLog *)watched.watcher)->result : NULL;
    return compilation;
}
