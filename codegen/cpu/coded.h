/* A matmul straight from the codes of its weights. They are summed bare, a group at a time, and zero points
 * and scales are applied to those sums. The terms that they multiply take one of two forms:
 *
 * - I16, where the rows are quantized too or the node is coarse. One instruction multiplies two codes.
 * - F32, for a few rows only. A code is converted where it lies in its word, and the term is scaled down to
 *   make up for that. */
#ifndef NNC_CODEGEN_CPU_CODED_H
#define NNC_CODEGEN_CPU_CODED_H

#include "codegen/cpu/narrow.h"

/* Further fields of the prepared node. */
enum {
    CODE_WORDS = RIGHT + 1,
    CODE_BITS,
    GROUP_ZEROS, /* [groups, columns], as are the scales */
    GROUP_SCALES,
    ROW_TERMS,  /* [rows, groups, length], padded with zeros */
    ROW_TOTALS, /* [rows, groups]: what a zero point is multiplied by */
    ROW_STEPS,  /* [rows, groups]: the unit of both, if the terms are I16 */
};

/* The most that have terms of F32. For more it is quicker to decode the weights once. */
enum { FLOAT_ROWS = 3 };

/* Adds those fields to a copy of a matmul, if it can. Returns whether they serve any number of rows. */
bool prepare_coded_matmul(Node *matmul, CodedWeights weights, const Cpu *cpu);

/* The code at the top of a word reaches the sign bit, so it is shifted down instead. */
Expr *is_at_top(Expr *shift, int bits);

/* coded_tile.c. Adds its kernels, and returns the condition under which none of them runs. */
Expr *add_coded_kernels(Kernels *kernels, const Node *node, const Cpu *cpu);

#endif
