/* Sequences of tensors. While its length and all positions are known, a sequence is a list in the importer
 * and costs nothing. Otherwise it is packed: the elements end to end, and a table of their shapes. */
#ifndef NNC_FRONTEND_SEQUENCE_H
#define NNC_FRONTEND_SEQUENCE_H

#include "frontend/import.h"

struct Sequence {
    Values list;
    Value *data;   /* of rank 1; NULL in a list */
    Value *shapes; /* I64 [length, rank] */
    Shape common;  /* the sizes of every packed element, with NULL where they may differ */
};

Item sequence_item(Sequence sequence);
Sequence input_sequence(const Import *in, int k);

Expr *sequence_length(Sequence sequence);

/* Fails if the elements differ in type or rank. The list must not be empty. */
Sequence pack_sequence(Sequence sequence);
Sequence empty_packed_sequence(DType dtype, Shape common);

/* The sizes that two shapes of one rank share, with NULL for the others. */
Shape common_sizes(Shape a, Shape b);

/* Positions are in range, count from the front, and do not load. */
Value *sequence_at(Sequence sequence, Expr *position);
Sequence sequence_insert(Sequence sequence, Expr *position, Value *element);
Sequence sequence_erase(Sequence sequence, Expr *position);

/* Along a new axis, and along one that the elements have. */
Value *sequence_stack(Sequence sequence, int64_t signed_axis);
Value *sequence_concat(Sequence sequence, int64_t signed_axis);

/* The layers of x along an axis, which each keeps if asked to. */
Sequence sequence_of_layers(Value *x, int axis, bool keep_axis);

/* The parts of x along an axis. `sizes` is an I64 vector whose elements are not negative and fill the
 * axis. */
Sequence sequence_of_parts(Value *x, int axis, Value *sizes);

#endif
