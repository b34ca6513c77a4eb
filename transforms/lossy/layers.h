/* Layers: the matmuls and convs of float32 whose weights are constants. They are what the lossy passes work
 * on, and what reports and calibration tables name. */
#ifndef NNC_TRANSFORMS_LOSSY_LAYERS_H
#define NNC_TRANSFORMS_LOSSY_LAYERS_H

#include "ir/products.h"
#include "transforms/lossy/options.h"

typedef struct {
    Node *node;
    const char *name; /* unique, and the same whenever one model is compiled with the same options */
    bool kept;        /* it must stay as it is */
} Layer;

typedef LIST(Layer) Layers;

/* In the order of the graph, inner regions included. */
Layers find_layers(const Graph *graph, const Lossy *how);

/* Those, and then the other nodes that read embedding tables, which can be kept by name as layers can. */
Layers find_layers_and_lookups(const Graph *graph, const Lossy *how);

/* The weights as a field of their own, without the batch axes of a matmul: [depth..., columns]. */
Field layer_weights(const Node *layer);

/* Gives the layer, where it stands, an element of that field as its weights. */
void set_layer_weights(Node *layer, Expr *element);

/* After nodes were edited where they stand: places the floating nodes that they now need just before them,
 * and removes what is dead. */
void place_new_operands(Graph *graph);

/* Whether the name of one of the source nodes behind this one matches a pattern. */
bool stems_from(const Node *node, Strings patterns);

/* Fails if a pattern matches no node. */
void check_kept_names(const Graph *graph, Strings keep_float);

#endif
