/* Rewriting graphs. A rule never edits a node: it builds another value, and the driver points users at it. */
#ifndef NNC_IR_REWRITE_H
#define NNC_IR_REWRITE_H

#include "ir/graph.h"

/* Sees a node whose operands are up to date, with the cursor just before it. Returns a value of the same type
 * to use in place of its only result, or NULL to keep the node. What it builds is not shown to it. */
typedef Value *NodeRule(Node *node, void *context);

/* Applies the rule to each node in order, inner regions before their node. A replaced node leaves the graph;
 * nodes that only it used stay until remove_dead_nodes. */
void rewrite_graph(Graph *graph, NodeRule *rule, void *context);

/* The same for a rule that makes new constants from old ones. Each is released as its last reader is
 * replaced, so that the model is never held twice, and equal new ones share their bytes. Removes dead nodes
 * before and after. */
void rewrite_weights(Graph *graph, NodeRule *rule, void *context);

/* Removes what nothing needs, gives back the memory of dead constants, and makes `uses` exact. */
void remove_dead_nodes(Graph *graph);

/* Moves the constants that `e` loads to the start of the graph, where every node can read them. Call
 * remove_dead_nodes afterwards. */
void hoist_constants(Graph *graph, Expr *e);

/* A load of a map or a reshape, written in terms of that node's operands. Anything else is returned as is. */
Expr *look_through(Expr *load);

/* Whether `e` is a load whose position is linear in each of its variables. */
bool is_strided_load(Expr *e);

#endif
