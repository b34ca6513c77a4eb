/* The operations of ir/scalar.h over arrays of scalars: tight loops for the common ones, and scalar_apply for
 * the rest. */
#ifndef NNC_IR_EVALUATE_LANES_H
#define NNC_IR_EVALUATE_LANES_H

#include "ir/scalar.h"

/* `out` overlaps none of the three operands, which must all be readable. */
void lanes_apply(ScalarOp op, DType from, DType to, int count, Scalar *out, const Scalar *const *operands);

/* Reads the elements at flat positions of an array of `size` elements, which is not empty. A position out of
 * range gives some element. */
void lanes_load(DType dtype, const void *array, int64_t size, int count, Scalar *out,
                const Scalar *positions);

/* Writes consecutive elements. */
void lanes_store(DType dtype, void *array, int64_t first, int64_t count, const Scalar *values);

#endif
