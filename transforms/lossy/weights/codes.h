/* Weights as small integer codes. Each function returns the element that takes the place of the weights: a
 * dequantized load of new, floating constants. A weight of zero stays zero, and no scale is zero. */
#ifndef NNC_TRANSFORMS_LOSSY_WEIGHTS_CODES_H
#define NNC_TRANSFORMS_LOSSY_WEIGHTS_CODES_H

#include "transforms/lossy/options.h"
#include "transforms/lossy/weights/matrix.h"

/* I8 codes from -127 to 127, and an F32 scale for each column. The weights must be able to be rounded, and
 * `shape` is that of their field. */
Expr *round_by_column(Matrix weights, Shape shape);

/* U4 codes, with a scale and a zero point for each `group` rows of a column; that divides the last axis but
 * one. They are chosen for the least squared error, of which each row's is multiplied by its `importance`. */
Expr *round_in_groups(Matrix weights, Shape shape, int group, const float *importance);

/* Stores embedding tables as I8, with a scale for each row. Call it while the products are still float. */
void shrink_tables(Graph *graph, const Lossy *how);

#endif
