/* The evaluator: runs primitives on constants. It folds and packs weights, and is the tests' oracle. */
#ifndef NNC_IR_EVALUATE_H
#define NNC_IR_EVALUATE_H

#include "ir/graph.h"

/* A tensor with a static shape. */
typedef struct {
    DType dtype;
    Shape shape;
    Blob *data;
} Tensor;

typedef LIST(Tensor) Tensors;

/* Whether the node computes or reshapes, all its operands are constants, and it mentions no symbol. */
bool can_evaluate(const Node *node);

/* Returns the result of such a node as a new constant. */
Value *evaluate_node(Node *node);

/* Runs a whole graph, control flow included. A failed check, or inputs that do not fit, `fail`. */
Tensors evaluate_graph(const Graph *graph, Tensors inputs);

#endif
