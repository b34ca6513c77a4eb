/* The model being imported, and what its nodes refer to: operators, local functions and opsets. */
#ifndef NNC_FRONTEND_MODEL_H
#define NNC_FRONTEND_MODEL_H

#include "frontend/guesses.h"
#include "frontend/operators.h"
#include "frontend/source.h"

typedef struct {
    Source source;
    const OnnxModel *file;
    Graph *graph; /* under construction */
    Table operators, functions;
    Table bodies;      /* of subgraphs and functions, by address */
    Table named_sizes; /* of the inputs' axes, pinned ones too */
    Guesses guesses;
    int retries; /* of bodies in the present nest of loops */
    /* What makes one random draw differ from another. */
    uint64_t random_nodes; /* so far */
    Exprs iterations;      /* of the loops around the cursor */
} Model;

Model *open_model(const char *path);

/* What a node calls, or NULL. A local function comes before an operator of the same name. */
const OnnxFunction *find_function(const Model *model, const OnnxNode *node);
const Operator *find_operator(const Model *model, const OnnxNode *node);

/* The opset of a node's domain, or 0 if none is imported. `function` is the one that holds it, or NULL. */
int64_t find_opset(const Model *model, const OnnxFunction *function, const OnnxNode *node);

/* The node's type, after its domain unless that is the default one. */
const char *qualified_type(const OnnxNode *node);

/* The node's name, or failing that its first output's. */
const char *node_name(const OnnxNode *node);

#endif
