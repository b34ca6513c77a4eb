#include "codegen/codegen.h"

#include <math.h>
#include <string.h>

#include "codegen/compress.h"
#include "codegen/cpu/fleet.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/select.h"
#include "codegen/cuda/source.h"
#include "codegen/llvm/llvm.h"
#include "codegen/tied.h"
#include "codegen/zero_points.h"
#include "ir/clone.h"
#include "ir/cost.h"
#include "support/file.h"
#include "support/text.h"

static Fleet fleet_for(const CodegenOptions *options, bool integers)
{
    /* Beside a GPU the processor only works out sizes, so any will do. */
    Fleet fleet =
        fleet_named(options->cuda && !options->cpu ? "portable" : options->cpu, options->triple, integers);
    Cpu least = least_of(fleet);
    return options->cuda ? (Fleet){duplicate(&least, 1, sizeof least), 1} : fleet;
}

static CpuTarget target_with(const CodegenOptions *options, Cpu cpu)
{
    return (CpuTarget){options->tiled_like ? cpu_tiled_like(cpu, options->tiled_like) : cpu,
                       options->tuned_kernels,
                       options->fast_convolution,
                       options->may_round_rows,
                       options->sparse_kernels,
                       options->sparse_storage};
}

CpuTarget cpu_target(const CodegenOptions *options)
{
    return target_with(options, fleet_for(options, false).at[0]);
}

CudaTarget cuda_target(const CodegenOptions *options)
{
    return cuda_target_for(options->architectures, options->gpu, options->tuned_kernels, options->tf32);
}

static bool has_integer_products(const Region *region)
{
    bool found = false;
    EACH (node, region->nodes) {
        found |= has_property(node, NAMED) && is_integer_product(node);
        EACH (inner, node->regions)
            found |= has_integer_products(inner);
    }
    return found;
}

/* An artifact, as its processors are added. */
typedef struct {
    const CodegenOptions *options;
    CudaTarget device;
    Manifest manifest;
    CodePaths code;
} Draft;

static Program *lower_graph(const Draft *draft, Graph *graph, Cpu cpu)
{
    const CodegenOptions *options = draft->options;
    CpuTarget target = target_with(options, cpu);
    note_flops(graph);
    Table weights = note_matmul_weights(graph);
    Backend backend =
        options->cuda ? prepare_for_cuda(graph, &draft->device) : prepare_for_cpu(graph, &target);
    look_up_in_packed_weights(graph, &weights);
    if (options->cuda && options->tuned_kernels)
        pack_bits(graph);
    backend.reuse_memory = options->reuse_memory;
    return build_program(graph, &backend, &draft->manifest);
}

/* Of the weights that an earlier processor had already. */
static void release_duplicates(const Graph *graph, Weights stored)
{
    Table kept = {0};
    EACH (weight, stored)
        if (weight.data->data)
            table_put(&kept, weight.data->data, weight.data);
    EACH (node, graph->body->nodes) {
        Blob *data = node->op == OP_CONST ? node->attributes.data : NULL;
        if (data && data->kind == BLOB_ALLOCATED && data->data && !table_get(&kept, data->data))
            blob_release(data);
    }
}

static Program *add_path(Draft *draft, Graph *graph, Cpu cpu)
{
    const CodegenOptions *options = draft->options;
    Program *program = lower_graph(draft, cpu.leader ? clone_graph(graph) : graph, cpu);
    program->tag = cpu.leader ? format(".%s", cpu.name) : NULL;
    if (options->cuda)
        program->manifest.cuda = compile_cuda(program, &draft->device);
    CodePath path = compile_program(program, &(LlvmOptions){&cpu, options->tuned_kernels});
    path.atlas = options->write_atlas ? options->write_atlas(program) : "";
    PUSH(draft->code, path);
    draft->manifest = program->manifest;
    if (cpu.leader)
        release_duplicates(program->manifest.graph, program->manifest.weights);
    return program;
}

static CodeStatistics statistics_of(const Program *program)
{
    return (CodeStatistics){.launches = program->likely_launches,
                            .distinct_kernels = program->kernels.count,
                            .sites = program->sites,
                            .workspace_bytes = program->likely_workspace_bytes,
                            .live_bytes = program->likely_live_bytes};
}

static CodeStatistics make_artifact(Draft *draft, Graph *graph, Fleet fleet, const char *path)
{
    CodeStatistics statistics = statistics_of(add_path(draft, graph, fleet.at[0]));
    for (int i = 1; i < fleet.count; i++)
        add_path(draft, graph, fleet.at[i]);
    Manifest manifest = draft->manifest;
    manifest.build = draft->options->build;
    statistics.weight_bytes = manifest.weight_bytes;
    Cpu least = least_of(fleet);
    if (draft->options->compress)
        manifest = compress_weights(&manifest, draft->code.at,
                                    &(LlvmOptions){&least, draft->options->tuned_kernels});
    statistics.stored_weight_bytes = manifest.weight_bytes;
    statistics.atlas = draft->code.at[0].atlas;
    write_artifact(&manifest, draft->code, path);
    return statistics;
}

static CodeStatistics make_listing(const Draft *draft, Graph *graph, Cpu cpu, const char *path)
{
    const CodegenOptions *options = draft->options;
    Program *program = lower_graph(draft, graph, cpu);
    if (options->output == OUTPUT_CUDA) {
        const char *source = cuda_source(program, 0, 1);
        write_file(path, source, strlen(source));
    } else {
        Blob *listing = list_program(program, &(LlvmOptions){&cpu, options->tuned_kernels},
                                     options->output == OUTPUT_ASSEMBLY);
        write_file(path, listing->data, listing->size);
    }
    return statistics_of(program);
}

CodeStatistics generate_code(Graph *graph, const CodegenOptions *options, const char *path)
{
    Fleet fleet = fleet_for(options, options->tuned_kernels && has_integer_products(graph->body));
    Draft draft = {options};
    if (options->cuda)
        draft.device = cuda_target(options);
    double flops = graph_cost(graph).flops;
    CodeStatistics statistics = options->output == OUTPUT_ARTIFACT
                                    ? make_artifact(&draft, graph, fleet, path)
                                    : make_listing(&draft, graph, fleet.at[0], path);
    statistics.cpu = fleet_text(fleet);
    statistics.architectures = options->cuda ? architecture_names(&draft.device) : NULL;
    statistics.flops = (int64_t)fmin(flops, 0x1p62);
    return statistics;
}
