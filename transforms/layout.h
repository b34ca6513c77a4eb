/* The parts of the layout pass. */
#ifndef NNC_TRANSFORMS_LAYOUT_H
#define NNC_TRANSFORMS_LAYOUT_H

#include "ir/graph.h"

/* layout_order.c */

typedef struct {
    int at[MAX_RANK]; /* new axis k is old axis at[k] */
    bool moves;
} Order;

/* Sorts the first `rank` axes of a field as the load meets them. Axes that it ignores keep their place. */
Order memory_order(Expr *load, Shape shape, int rank);

/* The order of the node's largest input. Of equals, one that is transposed decides. */
Order preferred_order(const Node *node);

/* The node's result as a transpose of the same node with its axes in this order, or in the preferred one. */
Value *reorder(const Node *node, Order order);
Value *in_preferred_order(Value *value);

/* If the field reads a transposed tensor in order, perhaps through reshapes, returns that tensor and gives
 * the axis that is innermost in memory; else NULL. */
Value *transposed_source(Field field, Expr *load, int *innermost);

/* layout_norm.c: a norm of a transposed tensor in the order of its memory, or NULL. */
Value *normalize_by_channel(const Node *node);

#endif
