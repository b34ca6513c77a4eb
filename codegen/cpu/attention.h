/* What the attention kernels share. */
#ifndef NNC_CODEGEN_CPU_ATTENTION_H
#define NNC_CODEGEN_CPU_ATTENTION_H

#include "codegen/cpu/kernels.h"

/* A prepared node keeps its keys and values where they lie, for the kernel of a few queries. It gains them
 * again as right operands of the tile, which are empty while the queries are few. */
enum { TILED_KEY = WEIGHT + 1, TILED_VALUES };

typedef struct {
    Kernel *k;
    const Node *node;
    const Cpu *cpu;
    Index head;
    Expr *keys;
    Expr *first_query, *queries; /* of the task */
    Value *scores, *scales;      /* by the query's place in the task */
} Attention;

/* Makes a task for each head and each of its `blocks`, of at most `height` queries. Returns the block. */
Expr *begin_attention(Attention *a, Expr *blocks, Expr *height);

/* An element of one of the head's matrices. */
Expr *head_element(const Attention *a, int field, Expr *row, Expr *column);

Expr *score_place(const Attention *a, Expr *query, Expr *key);

/* Turns the scores of these queries, against the first `keys`, into weights. */
void write_weights(const Attention *a, Rows queries, Expr *keys);

/* What to store for a query and a column of the values, given their weighted sum. */
Expr *attention_result(const Attention *a, Expr *query, Expr *column, Expr *sum);

/* attention_tiles.c */
Kernel *attention_tiles_kernel(const Node *node, const Cpu *cpu);

/* attention_mask.c */
bool may_mask_keys(const Node *node);
Expr *keys_in_sight(const Attention *a); /* those after them add exactly nothing to the task's results */

#endif
