/* Computes every element of a field. */
#ifndef NNC_IR_EVALUATE_SWEEP_H
#define NNC_IR_EVALUATE_SWEEP_H

#include "ir/evaluate/bindings.h"

/* Receives the `count` elements from the flat position `first` on. It must not fail. */
typedef void Sink(void *context, int64_t first, int64_t count, const Scalar *elements);

/* Hands each element to the sink once, in no set order. `acc` has the field's shape, or is NULL. */
void sweep(const Bindings *bindings, Field field, const Tensor *acc, Sink *sink, void *context);

/* Returns the field as a new tensor. */
Tensor tabulate(const Bindings *bindings, Field field, const Tensor *acc);

#endif
