/* What nodes and graphs cost, counted from their shapes. Costs are F64 expressions of the symbols, so that
 * none overflows. */
#ifndef NNC_IR_COST_H
#define NNC_IR_COST_H

#include "ir/graph.h"

Expr *count_of(Shape shape);
Expr *size_of(const Value *value); /* in bytes */

/* With every symbol at its likely value. */
double likely_cost(Expr *cost);

/* Nominal: what the definition of a product or a reduction takes, whichever algorithm runs it. A multiply-add
 * is two. Elementwise work counts for nothing, since memory bounds it. */
Expr *node_flops(const Node *node);

/* The bytes of an operand that a node reads: all, unless it has fewer terms, as a lookup in a table does. */
Expr *bytes_read(const Node *node, const Value *operand);

/* How often a node runs its regions. Where that depends on data, it counts as once. */
double likely_repeats(const Node *node);

/* At the likely sizes, with both branches of an `if`. */
typedef struct {
    int nodes;   /* apart from constants */
    int kernels; /* the nodes that compute */
    int by_op[OP_COUNT];
    double flops;
    double traffic_bytes; /* that nodes read and write, if each finds nothing in a cache */
    double peak_bytes;    /* of computed tensors that are alive at once */
} GraphCost;

GraphCost graph_cost(const Graph *graph);

/* Sets each node's `flops`, which `rewrite_weights` then passes on to the node that takes over the work. */
void note_flops(const Graph *graph);

#endif
