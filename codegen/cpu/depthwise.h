/* One row of a depthwise convolution, for the kernels that have one. */
#ifndef NNC_CODEGEN_CPU_DEPTHWISE_H
#define NNC_CODEGEN_CPU_DEPTHWISE_H

#include "codegen/cpu/kernels.h"

typedef struct {
    Kernel *k;
    const Node *node;
    const Cpu *cpu;
    Expr *first_filter, *filters;
    Index row; /* the result's index but for the last two axes */
} Depthwise;

void write_depthwise_row(const Depthwise *d);

#endif
