/* An index taken apart into its terms. Private to index arithmetic. */
#ifndef NNC_IR_SUM_H
#define NNC_IR_SUM_H

#include "ir/expr.h"

enum { MAX_TERMS = 40, MAX_FACTORS = 12 };

typedef struct {
    int64_t coefficient;
    Expr *product; /* of atoms; NULL in the constant term */
} Term;

typedef struct {
    int count;
    bool overflowed; /* too many terms or factors, or too large a coefficient: the terms mean nothing */
    Term terms[MAX_TERMS];
} Sum;

typedef struct {
    int count;
    Expr *at[2 * MAX_FACTORS];
} Factors;

Sum sum_of(Expr *e);
void sum_add_term(Sum *sum, Term term);
void sum_add(Sum *sum, Expr *e, int64_t scale);
Sum sum_product(const Sum *a, const Sum *b);
Expr *sum_expr(const Sum *sum); /* NULL if it overflowed */

Expr *term_expr(Term term);
Factors term_factors(Term term);

/* The greatest common divisor, with a positive coefficient. */
Term term_gcd(Term a, Term b);

/* Splits a sum into divisor * quotient + rest, where the rest has the terms that the divisor does not
 * divide. */
typedef struct {
    Expr *quotient, *rest;
} Split;

Split sum_split(const Sum *sum, Term divisor);

#endif
