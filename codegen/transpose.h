/* Copying across the grain. Where an expression reads along one axis and is stored along another, square
 * blocks are read in vectors and transposed in registers. */
#ifndef NNC_CODEGEN_TRANSPOSE_H
#define NNC_CODEGEN_TRANSPOSE_H

#include "codegen/kernel.h"

/* Sets `place` to `value`, both lowered and of the variables `axes`, and returns true; unless the value is
 * better read along the last axis, or the axes are too short. */
bool write_transposition(Kernel *k, Index axes, Expr *place, Expr *value, int lanes);

/* Replaces as many vectors as each has lanes with the rows of their transpose. */
void transpose_vectors(Kernel *k, Expr **vectors, int lanes);

#endif
