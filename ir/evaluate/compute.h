/* The operations that compute. */
#ifndef NNC_IR_EVALUATE_COMPUTE_H
#define NNC_IR_EVALUATE_COMPUTE_H

#include "ir/evaluate/bindings.h"

/* Returns the node's result as a new tensor. Its operands and symbols must be bound. */
Tensor compute(Bindings *bindings, const Node *node);

#endif
