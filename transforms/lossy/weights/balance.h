/* Rewritings of a matmul that make its weights easier to round. They are exact, and add no node. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_BALANCE_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_BALANCE_H

#include "transforms/lossy/weights/inputs.h"

/* Row k of the weights is inverses[k] times what is left of it, plus offsets[k]. Either may be NULL. */
typedef struct {
    Value *inverses, *offsets;
} Balance;

/* Edits a floating layer, its weights and their inputs, where that is expected to pay. */
Balance balance_layer(Node *layer, Matrix weights, Inputs inputs);

/* Balancing scales a layer's input only if nothing else reads it. If that is so, this points the floating
 * layer at a copy of the input's producer, and returns the copy; else NULL. */
Node *copy_own_producer(Node *layer);

/* The weights as they were, from a field of what was left of them. */
Expr *unbalanced(Balance balance, Field weights);

#endif
