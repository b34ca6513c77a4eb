/* Importing a body: what its names stand for, node by node. */
#ifndef NNC_FRONTEND_SCOPE_H
#define NNC_FRONTEND_SCOPE_H

#include "frontend/body.h"
#include "frontend/import.h"

struct Scope {
    Model *model;
    const Body *body;
    const Scope *outer;           /* of a subgraph: where its captures are */
    const OnnxFunction *function; /* that the body is, or is inside of; else NULL */
    const Import *call;           /* of that function */
    int depth;
    Table items;
};

/* Builds the scope's body at the cursor, and returns its outputs. An input whose argument is absent takes the
 * initializer of the same name, if there is one. */
Items import_body(Scope *scope, Items arguments);

typedef struct {
    const OnnxAttribute *value; /* or NULL */
    const Scope *scope;         /* where it was written */
} FoundAttribute;

/* Follows references to the attributes of calls. */
FoundAttribute find_attribute(const Import *in, const char *name);

#endif
