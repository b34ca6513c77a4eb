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

/* Its steps. A name that is not set is absent. */
void set_item(Scope *scope, const char *name, Item item);
Item get_item(const Scope *scope, const char *name);
void import_node(Scope *scope, const OnnxNode *node);

/* Makes the node the context of failures. */
void enter_node(const Scope *scope, const OnnxNode *node);

/* Fails if the node has one that the operator does not know. */
void check_attributes(const Operator *row, const OnnxNode *node);

typedef struct {
    const OnnxAttribute *value; /* or NULL */
    const Scope *scope;         /* where it was written */
} FoundAttribute;

/* Follows references to the attributes of calls. */
FoundAttribute find_attribute(const Import *in, const char *name);

#endif
