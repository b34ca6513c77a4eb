/* Integer tensors that give sizes, axes and positions. They are read as indices, which are constants or
 * expressions of symbols where the tensor is known, and otherwise load from it. One formula then serves all
 * three cases: selects fold when they can, and `bind` at the end makes the result fit for a shape. */
#ifndef NNC_FRONTEND_INTEGERS_H
#define NNC_FRONTEND_INTEGERS_H

#include "frontend/import.h"

/* An integer of any type as an index. Beyond +-MAX_EXTENT it is clamped, so that sums cannot overflow. */
Expr *to_index(Expr *integer);

/* The elements of input k, whose number must be static. */
Exprs input_integers(const Import *in, int k);

Exprs attr_integers(const Import *in, const char *name); /* empty if it is absent */

/* A list that is an attribute in old opsets and input k in new ones. It is empty if there is neither. */
Exprs attr_or_input_integers(const Import *in, const char *name, int k);

/* Like `require_all`, but adds nothing if the condition loads only constants and holds. */
void require_everywhere(Shape shape, Expr *condition, const char *message, Expr *first, Expr *second);

/* Requires that the product of these factors does not overflow. Input sizes alone are trusted not to. */
void require_countable(Exprs factors);

/* These check and bind: sizes are not negative, and axes are in range, distinct and counted from the
 * front. */
Expr *checked_size(Expr *size);
Shape checked_sizes(Exprs sizes);
Exprs checked_axes(Exprs axes, int rank);
Expr *checked_axis_of(Expr *integer, int rank);

/* The attribute `axes`, checked likewise. Without it, all of them. */
Integers attr_axes(const Import *in, int rank);

/* Requires a vector with one length for each of `count` samples, none above `longest`. */
void require_lengths(Value *lengths, Expr *count, Expr *longest);

/* For axes that may be known only at run time. */
Exprs first_axes(int count);
Expr *has_axis(Exprs axes, int axis);
Expr *value_for_axis(Exprs axes, Expr *const *values, int axis,
                     Expr *fallback); /* values[k] is for axes[k] */
Shape without_axes(Shape shape, Exprs axes);
Shape around_axis(Shape shape, Expr *axis); /* as three axes: all before it, itself, and all after it */

/* A position that counts from the end if it is negative. */
Expr *from_front(Expr *position, Expr *size);

/* The position that an element of an index tensor names on an axis of this size. Requires every element at
 * index_over(shape) to be valid; the result is clamped too, so it is safe to load from before the check
 * ends. */
Expr *checked_position(Shape shape, Expr *element, Expr *size);

/* Likewise, the index into `data` that each of the indices names: its own, but for that one axis. */
Index checked_elements(Value *indices, Shape data, int axis);

/* An element of a tensor of positions that the operator computed itself, and so trusts. */
Expr *load_position(Value *positions, Index at);

/* The I64 positions at which a vector of bools is true, in order. Their number becomes a symbol. */
Value *true_positions(Value *mask);

#endif
