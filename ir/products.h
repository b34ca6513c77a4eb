/* The sizes of a matmul or a conv, whose B is [batch..., depth..., columns]. */
#ifndef NNC_IR_PRODUCTS_H
#define NNC_IR_PRODUCTS_H

#include "ir/graph.h"

static inline bool is_product(const Node *node)
{
    return node->op == OP_MATMUL || node->op == OP_CONV;
}

static inline int batch_rank_of(const Node *product)
{
    return product->op == OP_MATMUL ? product->fields.at[RIGHT].shape.rank - 2 : 0;
}

static inline int groups_of(const Node *product)
{
    return product->op == OP_CONV ? product->attributes.groups : 1;
}

/* The axes that one element of the result sums over. */
static inline Shape depth_of(const Node *product)
{
    Shape right = product->fields.at[RIGHT].shape;
    return shape_range(right, batch_rank_of(product), right.rank - 1);
}

#endif
