/* The meaning of each named operation, in primitives. */
#ifndef NNC_IR_EXPAND_H
#define NNC_IR_EXPAND_H

#include "ir/graph.h"

/* Builds, at the cursor, floating primitives that compute the result of a NAMED node. They may load from the
 * node's operands and from each other. */
Value *expand(const Node *node);

#endif
