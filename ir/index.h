/* Arithmetic on indices.
 *
 * An index is kept as a sorted sum of terms, each a constant times a sorted product of atoms. An atom is
 * anything else: a symbol, a variable, a floordiv, mod, min, max, select or cast. The form is made of plain
 * ADD and MUL nodes, so only this module needs to know about it. */
#ifndef NNC_IR_INDEX_H
#define NNC_IR_INDEX_H

#include "ir/expr.h"

/* If `e` is stride * variable + rest, where neither depends on the variable, returns the stride; else
 * NULL. */
Expr *index_stride(Expr *e, Expr *variable);

/* The same index, with digits that were split off by floordiv and mod put together again. */
Expr *index_recombine(Expr *e);

bool provably_nonnegative(Expr *e);

int64_t greatest_common_divisor(int64_t x, int64_t y);

/* For the builders of expressions. */
Expr *index_binary(ScalarOp op, Expr *a, Expr *b); /* or NULL to leave it as it is */
void index_set_bounds(Expr *e);

#endif
