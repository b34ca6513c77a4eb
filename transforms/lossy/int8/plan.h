/* Which activations become bytes, and on which grid.
 *
 * A tensor that layers read gets a grid from their statistics. A node that only moves or picks elements (a
 * copy, a concat or a max pool) hands its grid back to its operands, so that it can work on the bytes as they
 * are. Any other reader takes the bytes too, if its own result is rounded anyway and it does not magnify
 * errors; a residual sum is such a reader. Otherwise the tensor is stored twice. */
#ifndef NNC_TRANSFORMS_LOSSY_INT8_PLAN_H
#define NNC_TRANSFORMS_LOSSY_INT8_PLAN_H

#include "transforms/lossy/int8/grid.h"

/* How a field's elements lie on a grid. */
typedef struct {
    const Grid *grid; /* or NULL */
    Expr *channel;    /* of the field's index */
    bool is_partial;  /* the grid holds only the elements that its one reader picks */
} Placing;

typedef struct {
    Placing placing;
    bool needs_float;
    Nodes layers; /* whose input is a load of it */
    Value *bytes; /* for the pass, once it has made them */
} TensorPlan;

typedef struct {
    const Statistics *input;
    const Grid *grid;
    int first_channel; /* of the grid */
    bool has_copy;     /* it rounds its input itself, because the tensor's grid does not suit it */
} LayerPlan;

typedef struct {
    Table tensors; /* TensorPlan by value */
    Table layers;  /* LayerPlan by node */
} Plan;

/* Fills in a plan that has its layers, with their statistics. They must be in the graph's body. */
void plan_activations(Plan *plan, const Graph *graph, const Lossy *how);

/* Whether its fields from `first_moved` on become its result unchanged, apart from which is picked. */
bool only_moves(const Node *node);
int first_moved(const Node *node);

/* The placing of such a field, given the result's. */
Placing moved_placing(const Node *node, int field, Placing result);

/* If such a field is a load, perhaps in padding that bytes can have too, returns the load. Otherwise NULL. */
Expr *moved_load(const Node *node, int field);

#endif
