#include "codegen/codegen.h"

#include <math.h>
#include <string.h>

#include "codegen/compress.h"
#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/select.h"
#include "codegen/cuda/source.h"
#include "codegen/llvm/llvm.h"
#include "codegen/tied.h"
#include "ir/cost.h"
#include "support/file.h"

CpuTarget cpu_target(const CodegenOptions *options)
{
    /* Beside a GPU the processor only works out sizes, so any will do. */
    Cpu cpu = cpu_named(options->cuda && !options->cpu ? "x86-64" : options->cpu);
    return (CpuTarget){options->tiled_like ? cpu_tiled_like(cpu, options->tiled_like) : cpu,
                       options->tuned_kernels,
                       options->fast_convolution,
                       options->may_round_rows,
                       options->sparse_kernels,
                       options->sparse_storage};
}

CudaTarget cuda_target(const CodegenOptions *options)
{
    return cuda_target_for(options->architectures, options->gpu, options->tuned_kernels, options->tf32);
}

static void write_output(Program *program, const CodegenOptions *options, const Cpu *cpu, const char *path)
{
    LlvmOptions llvm = {.cpu = cpu, .approximate_math = options->tuned_kernels};
    if (options->output == OUTPUT_ARTIFACT) {
        CodePath code = compile_program(program, &llvm);
        program->manifest.atlas = options->write_atlas ? options->write_atlas(program) : "";
        if (options->compress)
            program->manifest = compress_weights(&program->manifest, &code, &llvm);
        write_artifact(&program->manifest, &code, path);
    } else if (options->output == OUTPUT_CUDA) {
        const char *source = cuda_source(program, 0, 1);
        write_file(path, source, strlen(source));
    } else {
        Blob *listing = list_program(program, &llvm, options->output == OUTPUT_ASSEMBLY);
        write_file(path, listing->data, listing->size);
    }
}

CodeStatistics generate_code(Graph *graph, const CodegenOptions *options, const char *path)
{
    CpuTarget target = cpu_target(options);
    CudaTarget device = options->cuda ? cuda_target(options) : (CudaTarget){0};
    double flops = graph_cost(graph).flops;
    note_flops(graph);
    Table weights = note_matmul_weights(graph);
    Backend backend = options->cuda ? prepare_for_cuda(graph, &device) : prepare_for_cpu(graph, &target);
    look_up_in_packed_weights(graph, &weights);
    if (options->cuda && options->tuned_kernels)
        pack_bits(graph);
    backend.reuse_memory = options->reuse_memory;
    Program *program = build_program(graph, &backend);
    program->manifest.build = options->build;
    if (options->cuda && options->output == OUTPUT_ARTIFACT)
        program->manifest.cuda = compile_cuda(program, &device);
    int64_t weight_bytes = program->manifest.weight_bytes;
    write_output(program, options, &target.cpu, path);
    return (CodeStatistics){.cpu = target.cpu.name,
                            .architectures = options->cuda ? architecture_names(&device) : NULL,
                            .launches = program->likely_launches,
                            .distinct_kernels = program->kernels.count,
                            .sites = program->sites,
                            .atlas = program->manifest.atlas,
                            .weight_bytes = weight_bytes,
                            .stored_weight_bytes = program->manifest.weight_bytes,
                            .flops = (int64_t)fmin(flops, 0x1p62),
                            .workspace_bytes = program->likely_workspace_bytes,
                            .live_bytes = program->likely_live_bytes};
}
