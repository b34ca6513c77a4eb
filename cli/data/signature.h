/* What a model takes. It is plain data, so that inputs can be read and checked before anything is
 * compiled. */
#ifndef NNC_CLI_SIGNATURE_H
#define NNC_CLI_SIGNATURE_H

#include "cli/data/array.h"

typedef struct {
    LIST(nnc_port) ports; /* the inputs, and then the states */
    int inputs;
    Strings constants; /* inputs of the source model that were compiled in */
} Signature;

const Signature *model_signature(const nnc_model *model);

/* Of a graph as it was imported: passes reorder the axes of states. */
const Signature *graph_signature(const Graph *graph);

const nnc_port *port_named(const Signature *signature, const char *name); /* or NULL */

/* The names of the inputs that are not among `given`, in quotes, or "" if there are none. */
const char *missing_inputs(const Signature *signature, Arrays given);

/* Fails unless the shapes of the arrays, which are named after ports, fit those and each other. */
void check_shapes(const Signature *signature, Arrays given);

#endif
