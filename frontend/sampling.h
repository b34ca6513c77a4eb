/* Reading a tensor between its elements. Coordinates are floats, and element k lies at k. */
#ifndef NNC_FRONTEND_SAMPLING_H
#define NNC_FRONTEND_SAMPLING_H

#include "frontend/import.h"

/* Each is numbered by its radius: how many elements it takes from either side. */
typedef enum { NEAREST, LINEAR, CUBIC } Filter;

/* The usual slope of the cubic filter at a distance of 1. */
#define CUBIC_SLOPE (-0.75)

/* The weight that a linear or cubic filter gives to an element at this distance. */
Expr *filter_weight(Filter filter, Expr *distance, double slope);

/* A float with a whole value as an index. Far beyond any axis it is clamped, and NaN gives 0. */
Expr *whole_index(Expr *whole);

/* The nearest position on an axis that is not empty. */
Expr *clamp_to_axis(Expr *position, Expr *size);

/* The elements on one axis that make up a sample. */
typedef struct {
    int count;
    Expr *positions[2 * CUBIC], *weights[2 * CUBIC];
} Taps;

/* The positions may be out of range. */
Taps taps_around(Filter filter, Expr *coordinate);

/* The weighted sum of x over taps on each axis after `front`. Outside x the elements are 0. */
Expr *sample(Value *x, Index front, const Taps *taps);

/* The type to interpolate in, and the result as the original type again. */
DType interpolation_type(DType dtype);
Value *round_to(DType dtype, Value *x);

#endif
