/* Which kernel runs each node on the CPU. A named operation that no kernel here accepts is expanded. */
#ifndef NNC_CODEGEN_CPU_SELECT_H
#define NNC_CODEGEN_CPU_SELECT_H

#include "codegen/cpu/cpu.h"
#include "codegen/program.h"

typedef struct {
    Cpu cpu;
    bool tuned;
    bool fast_convolution;
    bool may_round_rows;
    bool sparse_if_faster, sparse_if_smaller;
    int winograd_size; /* in place of the cost model's, or 0 */
} CpuTarget;

/* Rewrites the graph so that the back end can take every node, and returns that. It refers to the target. */
Backend prepare_for_cpu(Graph *graph, const CpuTarget *target);

#endif
