/* Products whose weights are mostly zeros. Only the others are stored, column by column, and multiplied. */
#ifndef NNC_CODEGEN_CPU_SPARSE_H
#define NNC_CODEGEN_CPU_SPARSE_H

#include "codegen/cpu/select.h"
#include "codegen/kernel.h"

/* Each column has a whole number of steps of this many weights. What fills up the last is at the position
 * just past the depth, where the kernel keeps an input of zero. */
enum { SPARSE_STEP = 4 };

enum { SPARSE_BLOCK_ROWS = 32 }; /* the most that are multiplied together */

/* A prepared node's further fields. */
enum {
    SPARSE_STARTS = RIGHT + 1, /* INDEX [columns + 1]: each column's first step */
    SPARSE_POSITIONS,          /* INDEX [steps, SPARSE_STEP]: in the depth, flattened */
    SPARSE_WEIGHTS, /* F32 [steps, SPARSE_STEP, columns], of which only a step's own column counts */
};

/* sparse_weights.c: NULL unless it is a matmul or conv whose weights are so sparse that it pays. */
Value *prepare_sparse(const Node *node, const CpuTarget *target);

/* sparse.c */
Kernels sparse_kernels(const Node *node, const Cpu *cpu);

#endif
