/* Integer products on instructions that multiply bytes as they are stored. With `za` and `zb` the zero
 * points, and exactly so in arithmetic that wraps,
 *
 *     sum (A - za) (B - zb) = sum A B - za sum B - zb sum (A - za)
 *
 * The first correction is a constant for constant weights, and the second is needed only if they do not fit a
 * signed byte once centred. */
#ifndef NNC_CODEGEN_ZERO_POINTS_H
#define NNC_CODEGEN_ZERO_POINTS_H

#include "codegen/products.h"

typedef struct {
    Field bytes; /* I8 or U8, padded with the zero point */
    Expr *zero;  /* I32: what is left to subtract */
} ByteFactor;

/* A copy of an I32 product. Without fusion, a factor's bytes lie behind the maps that centre, transpose and
 * pad them. */
Node *with_factors_inlined(const Node *node);

bool has_byte_factors(const Node *node, ByteFactor *a, ByteFactor *b);

/* The node's epilogue, for an `acc` that is the sum of the products of bytes. */
Expr *corrected_result(const Node *node, Expr *a_zero, ByteFactor b);

#endif
