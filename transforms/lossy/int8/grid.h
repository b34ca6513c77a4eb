/* The numbers that an activation's bytes stand for, and the weights that go with them.
 *
 * Each channel has a step of its own, which costs nothing: its producer scales each channel anyway, and a
 * layer that reads it takes the steps into its weights. The product then sees one scale for the whole
 * tensor. */
#ifndef NNC_TRANSFORMS_LOSSY_INT8_GRID_H
#define NNC_TRANSFORMS_LOSSY_INT8_GRID_H

#include "transforms/lossy/int8/statistics.h"

/* In channel c, a byte b is (b - zero) * steps[c]. */
typedef struct {
    int channels;
    float *steps;
    int zero;
} Grid;

/* Whether the samples showed a range that steps can be made of. */
bool has_usable_range(const Statistics *input);

/* For each channel of a layer's input, the sum of the squares of the weights that multiply it. */
double *channel_importance(const Node *layer);

/* For a tensor that these layers read. */
Grid *choose_grid(const Statistics *input, Nodes layers, RangeMethod method);

/* Between a real number and its byte. `channel` is an index. */
Expr *to_grid(const Grid *grid, Expr *channel, Expr *real);
Expr *from_grid(const Grid *grid, Expr *channel, Expr *byte);

/* Rounds a floating layer's weights to I8. If it is to read whole steps of a grid, they take those in. With
 * statistics, its epilogue makes up for the mean of the error that rounding causes. Either may be NULL. */
void round_layer(Node *layer, const float *steps, const Statistics *input);

#endif
