/* The little linear algebra that pruning and rounding need, in double. Every processor and thread count gives
 * the same bits. */
#ifndef NNC_TRANSFORMS_LOSSY_ALGEBRA_H
#define NNC_TRANSFORMS_LOSSY_ALGEBRA_H

#include "support/blob.h"

/* A matrix, or a view of one. Only the factors of add_product may be transposed. */
typedef struct {
    double *at;
    int64_t rows, columns;
    int64_t down, across; /* strides */
    Blob *storage;        /* to be released */
} Reals;

/* Triangular matrices are worked through this many rows at a time, so that most of the work is products. */
enum { STRIPE = 64 };

Reals reals_new(int64_t rows, int64_t columns); /* of zeros */
Reals reals_copy(Reals m);
Reals rows_of(Reals m, int64_t begin, int64_t end);
Reals columns_of(Reals m, int64_t begin, int64_t end);
Reals transposed(Reals m);

static inline double *row_of(Reals m, int64_t row)
{
    return m.at + row * m.down;
}

double sum_of_squares(Reals m);

/* Subtracts each column's mean, and returns them as one row. */
Reals centre(Reals m);

void add_multiple(double *sum, double scale, const double *term, int64_t count);
void add_product(Reals sum, double scale, Reals a, Reals b);

/* The symmetric and triangular matrices below mean nothing under their diagonal. */

Reals gram_of(Reals x); /* x' x */

/* Adds `ridge` to the diagonal, and mirrors what is above it, so that it can be a factor. */
void fill_in(Reals gram, double ridge);

/* The upper triangular u for which u' u is `gram` with `ridge` added to its diagonal. The ridge must outweigh
 * the rounding errors in `gram`. */
Reals cholesky(Reals gram, double ridge);

/* Replace b with the solution of u' x = b, and of u x = b. */
void solve_lower(Reals u, Reals b);
void solve_upper(Reals u, Reals b);

#endif
