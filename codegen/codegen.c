#include "codegen/codegen.h"

#include "codegen/llvm/llvm.h"
#include "support/file.h"

static int64_t likely_count(Field field)
{
    return likely_value(element_count(field.shape));
}

/* Nominal: what the definition of the operation takes, whichever algorithm runs it. */
static int64_t node_flops(const Node *node)
{
    const Field *fields = node->fields.at;
    switch (node->op) {
    case OP_MATMUL: return 2 * likely_count(fields[RESULT]) * likely_value(shape_last(fields[LEFT].shape));
    case OP_CONV:
        return 2 * likely_count(fields[RESULT]) *
               likely_value(element_count(shape_range(fields[RIGHT].shape, 0, fields[RIGHT].shape.rank - 1)));
    case OP_ATTENTION:
        return 2 * likely_count(fields[SCORE]) *
               likely_value(ex_add(shape_last(fields[QUERY].shape), shape_last(fields[VALUES].shape)));
    case OP_REDUCE: return likely_count(fields[SOURCE]);
    default: return 0;
    }
}

static int64_t region_flops(const Region *region)
{
    int64_t flops = 0;
    EACH (node, region->nodes) {
        flops += node_flops(node);
        EACH (inner, node->regions)
            flops += region_flops(inner);
    }
    return flops;
}

CpuTarget cpu_target(const CodegenOptions *options)
{
    Cpu cpu = cpu_named(options->cpu);
    if (options->output == OUTPUT_ARTIFACT && !can_link_for(&cpu))
        fail("nnc cannot build artifacts for Arm processors such as %s; --emit asm or llvm lists the code",
             cpu.name);
    return (CpuTarget){options->tiled_like ? cpu_tiled_like(cpu, options->tiled_like) : cpu,
                       options->tuned_kernels, options->fast_convolution};
}

CodeStatistics generate_code(Graph *graph, const CodegenOptions *options, const char *path)
{
    CpuTarget target = cpu_target(options);
    int64_t flops = region_flops(graph->body);
    prepare_for_cpu(graph, &target);
    Program *program = build_program(graph, &(Backend){cpu_kernels, &target, options->reuse_memory});
    program->manifest.build = options->build;

    LlvmOptions llvm = {.cpu = &target.cpu, .approximate_math = options->tuned_kernels};
    if (options->output == OUTPUT_ARTIFACT) {
        CodePath code = compile_program(program, &llvm);
        write_artifact(&program->manifest, &code, path);
    } else {
        Blob *listing = list_program(program, &llvm, options->output == OUTPUT_ASSEMBLY);
        write_file(path, listing->data, listing->size);
    }
    return (CodeStatistics){.cpu = target.cpu.name,
                            .launches = program->likely_launches,
                            .distinct_kernels = program->kernels.count,
                            .sites = program->sites,
                            .weight_bytes = program->manifest.weight_bytes,
                            .flops = flops,
                            .workspace_bytes = program->likely_workspace_bytes,
                            .live_bytes = program->likely_live_bytes};
}
