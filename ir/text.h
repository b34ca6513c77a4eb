/* The text form of the IR, for people and for tests. Parsing what was printed gives the same text again. */
#ifndef NNC_IR_TEXT_H
#define NNC_IR_TEXT_H

#include "ir/graph.h"

const char *show_expr(Expr *e);
const char *show_shape(Shape shape); /* such as [batch, 3, 224, 224] */

typedef struct {
    bool whole_constants; /* otherwise large ones are only named by their hash, and cannot be parsed */
    bool origins;
} PrintOptions;

const char *print_graph(const Graph *graph, PrintOptions options);
const char *print_dot(const Graph *graph);

/* Fails with the line and the reason. The graph has been verified. */
Graph *parse_graph(const char *text);

#endif
