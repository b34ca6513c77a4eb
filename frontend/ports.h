/* The model's inputs and outputs, as the file declares them and the options change them. */
#ifndef NNC_FRONTEND_PORTS_H
#define NNC_FRONTEND_PORTS_H

#include "frontend/frontend.h"
#include "frontend/scope.h"

/* Adds the graph's inputs to the open region. Returns an argument for each input that the file lists. */
Items import_inputs(Model *model, const ImportOptions *options);

/* Notes that valid `indices` are below `size`, on the input that they come from if there is one. */
void limit_indices(const Import *in, Value *indices, Expr *size);

/* The names of the outputs: those that match the patterns or, without any, the declared ones. */
Strings choose_outputs(const Model *model, Strings patterns);

/* Adds the graph's outputs, and returns the region's results. */
Values import_outputs(Model *model, Strings names, Items items);

/* The label of a declared axis, or NULL if it has none that tells it from others. */
const char *axis_label(const OnnxAxis *axis);

#endif
