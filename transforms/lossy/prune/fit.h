/* Least squares for one layer, whose sums are its inputs times its weights plus a bias. */
#ifndef NNC_TRANSFORMS_LOSSY_PRUNE_FIT_H
#define NNC_TRANSFORMS_LOSSY_PRUNE_FIT_H

#include "transforms/lossy/algebra.h"
#include "transforms/lossy/matrix.h"

/* Changes the weights so that the sums for these rows of inputs gain the `errors`, as nearly as they can with
 * that fraction of the weights at zero. Returns what the bias must gain, as one row. The errors become what
 * is left. */
Reals fit_weights(Reals weights, Matrix inputs, Reals errors, double sparsity);

/* Without data: zeroes that fraction of the weights, the smallest first. */
void zero_smallest(Reals weights, double sparsity);

#endif
