/* Code generation: a graph in, an artifact out. */
#ifndef NNC_CODEGEN_CODEGEN_H
#define NNC_CODEGEN_CODEGEN_H

#include "codegen/cpu/select.h"
#include "codegen/cuda/target.h"
#include "codegen/program.h"

typedef struct {
    const char *cpu, *triple; /* as fleet_named takes them */
    const char *tiled_like;   /* another processor, whose vector width and tiles to use; or NULL */
    bool cuda;
    const char *architectures; /* with the next, as cuda_target_for takes them */
    int gpu;
    bool tf32;
    bool tuned_kernels; /* otherwise one plain loop nest for each primitive */
    bool reuse_memory;
    bool fast_convolution;
    bool may_round_rows; /* to 16 bits, where few of them meet weights of 8 bits or fewer */
    bool compress;
    bool sparse_kernels, sparse_storage;
    Properties build;                                   /* recorded in the artifact */
    const char *(*write_atlas)(const Program *program); /* likewise, or NULL for none */
    enum { OUTPUT_ARTIFACT, OUTPUT_LLVM, OUTPUT_ASSEMBLY, OUTPUT_CUDA } output;
} CodegenOptions;

/* With several processors, the counts are those of the best. */
typedef struct {
    const char *cpu;
    const char *architectures; /* NULL without CUDA */
    int distinct_kernels;
    Sites sites;
    const char *atlas; /* of an artifact */
    int64_t weight_bytes;
    int64_t stored_weight_bytes; /* fewer if they are compressed */
    /* With every symbol at its likely value, and the body of a loop counted once. */
    int launches;
    int64_t flops, workspace_bytes;
    int64_t live_bytes; /* the most of the workspace that is in use at once */
} CodeStatistics;

CpuTarget cpu_target(const CodegenOptions *options); /* for the best of the processors */
CudaTarget cuda_target(const CodegenOptions *options);

/* Lowers the graph further, which may use it up, and writes the output to `path` ("-" is standard output),
 * which is replaced only on success. */
CodeStatistics generate_code(Graph *graph, const CodegenOptions *options, const char *path);

#endif
