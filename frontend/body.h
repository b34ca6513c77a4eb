/* A graph or a function of the model, made ready for import: its names are checked, and the nodes that its
 * outputs need are in an order that can run. */
#ifndef NNC_FRONTEND_BODY_H
#define NNC_FRONTEND_BODY_H

#include "frontend/model.h"

typedef struct {
    const OnnxGraph *graph; /* has the initializers; NULL for a function */
    Strings inputs, outputs;
    LIST(const OnnxNode *) nodes;
    Strings captures; /* names of the graphs around it that it needs */
    Table definitions;
} Body;

const Body *main_body(Model *model, Strings outputs);
const Body *subgraph_body(Model *model, const OnnxGraph *graph);
const Body *function_body(Model *model, const OnnxFunction *function);

/* A node's inputs, and what its subgraphs capture. */
Strings names_used(Model *model, const OnnxNode *node);

/* Whether the outputs depend on a name that the body defines. */
bool is_needed(const Body *body, const char *name);

Strings declared_names(OnnxDeclaration *const *declarations, size_t count);

#endif
