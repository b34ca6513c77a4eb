/* Casts to and from storage formats, written once in terms of ordinary arithmetic. */
#ifndef NNC_IR_STORAGE_H
#define NNC_IR_STORAGE_H

#include "ir/expr.h"

/* For a value of a storage format: the same value in the format's arithmetic type. */
Expr *storage_decode(Expr *stored);

/* For a value of the format's arithmetic type: the cast to the format. */
Expr *storage_encode(DType format, Expr *value);

/* Replaces every cast to or from a storage format with the above, leaving only bitcasts of them. */
Expr *expand_storage_casts(Expr *e);

/* The same, but for the casts from a format that the target can widen itself. */
Expr *expand_storage_casts_but(DType widened, Expr *e);

#endif
