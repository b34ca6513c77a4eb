/* The meaning of each named operation, in primitives. */
#ifndef NNC_IR_EXPAND_H
#define NNC_IR_EXPAND_H

#include "ir/graph.h"

/* Builds, at the cursor, floating primitives that compute the result of a NAMED node. They may load from the
 * node's operands and from each other. */
Value *expand(const Node *node);

/* What a concat has at an index, before its epilogue. */
Expr *concat_element(const Node *node, Index index);

/* The two factors of one term of a conv: for the result at `index`, and `tap` in [window..., C / groups]. */
Expr *conv_input(const Node *node, Index index, Index tap);
Expr *conv_weight(const Node *node, Index index, Index tap);

#endif
