/* Float functions as branch-free arithmetic, so that they vectorise like any other expression. */
#ifndef NNC_CODEGEN_CPU_MATH_H
#define NNC_CODEGEN_CPU_MATH_H

#include "ir/expr.h"

/* Replaces the F32 functions that have an approximation here. What remains goes to the C library. */
Expr *expand_math(Expr *e);

/* The exponential of an F32 that is at most 0, or NaN: cheaper than the general one. Softmax uses it. */
Expr *exp_of_nonpositive(Expr *x);

/* Replaces FLOOR, CEIL and ROUND, for processors that have no instruction for them. */
Expr *expand_rounding(Expr *e);

/* Replaces quantizations with a form that gives the same integers without a saturating conversion. */
Expr *expand_quantizations(Expr *e);

#endif
