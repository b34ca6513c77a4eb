/* A layer's weights and bias as numbers. The weights have a row for each input channel and tap of the window,
 * with a channel's taps next to each other. */
#ifndef NNC_TRANSFORMS_LOSSY_PARAMETERS_H
#define NNC_TRANSFORMS_LOSSY_PARAMETERS_H

#include "transforms/lossy/algebra.h"
#include "transforms/lossy/layers.h"

/* Whether its weights are finite, and stored as floats. */
bool has_float_weights(const Node *layer);

bool is_grouped(const Node *layer);
int64_t tap_count(const Node *layer);
int64_t input_width(const Node *layer); /* of a group */
int64_t output_width(const Node *layer);

int64_t nonzero_weights(const Node *layer);
Reals load_weights(const Node *layer);

/* The part of the epilogue that only adds to `acc`, as a bias and a residual connection do. */
Expr *layer_sum(const Node *layer);

/* These change the layer where it stands, and so call for place_new_operands. */
void store_weights(Node *layer, Reals weights);
void add_to_sum(Node *layer, Reals bias);

#endif
