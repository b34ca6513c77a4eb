/* Walks for passes that gather facts, or that restate a node's fields where it stands. The latter is the only
 * way to improve a node with an effect, which rewrite_graph cannot replace. */
#ifndef NNC_TRANSFORMS_WALK_H
#define NNC_TRANSFORMS_WALK_H

#include "ir/graph.h"

typedef void NodeVisitor(Node *node, void *context);

/* Both reach inner regions too. After a visitor that changes fields, call remove_dead_nodes: it updates what
 * regions capture. */
void walk_forwards(Region *region, NodeVisitor *visit, void *context);
void walk_backwards(Region *region, NodeVisitor *visit, void *context);

/* Applies a rule to each load in the node's fields. The operands are left for node_update. */
void rewrite_loads(Node *node, ExprRule *rule, void *context);

#endif
