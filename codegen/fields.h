/* How a field lies in memory. */
#ifndef NNC_CODEGEN_FIELDS_H
#define NNC_CODEGEN_FIELDS_H

#include "ir/graph.h"

/* The field with its axes in the order of memory, outermost first: axis k of it is the given one's order[k].
 * An axis whose stride is not known stays after the one before it. */
Field in_memory_order(Field field, int *order);

/* If the field is all of one tensor, amid a border of a constant on any axes but the last, returns the tensor
 * and the index at which it starts; else NULL. The border may be empty. */
Value *bordered_tensor(Field field, Index *start);

/* The same for the input of a conv: the border is zeros, and leaves the batch as it is. */
Value *zero_padded_tensor(Field field, Index *start);

#endif
