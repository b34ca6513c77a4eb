/* The transforms of Winograd's F(m, 3), which gives m results of a three-tap filter with m + 2 multiplies.
 *
 * It evaluates at 0, at m / 2 pairs of points +-p, and at infinity, in that order. A pair shares its even and
 * odd parts. For m = 4 the points 1 / sqrt 2 and sqrt 2 have about half the error of the usual 1 and 2. */
#ifndef NNC_CODEGEN_CPU_WINOGRAD_TRANSFORMS_H
#define NNC_CODEGEN_CPU_WINOGRAD_TRANSFORMS_H

#include "ir/graph.h"

enum { WINOGRAD_TAPS = 3, MAX_WINOGRAD_POINTS = 6 };

/* From m + 2 inputs to as many points, and from the points to m results. */
void winograd_points(int m, Expr *const *inputs, Expr **points);
void winograd_results(int m, Expr *const *points, Expr **results);

/* The F64 constant [m + 2, 3] that takes the taps to the points. */
Value *winograd_filter_matrix(int m);

#endif
