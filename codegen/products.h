/* What every target's tuned kernels ask of their nodes. */
#ifndef NNC_CODEGEN_PRODUCTS_H
#define NNC_CODEGEN_PRODUCTS_H

#include "ir/products.h"
#include "ir/quantized.h"

/* Whether a named operation is a concat, or is on F32 and not empty. */
bool suits_tuned_kernel(const Node *node);

/* Whether it is a matmul or a conv on I32, and not empty. */
bool is_integer_product(const Node *node);

/* The batch axes that B does not depend on, from the last one back, are only more rows. */
int own_batch_rank(Field right);
Shape row_axes(const Node *matmul);

/* The fewest rows that there can be, with no symbol 0. */
int64_t fewest_rows(Expr *rows);

Expr *filters_per_group(const Node *conv);

/* B's batch of this rank, with 1 for the axes along which it repeats. */
Shape own_batch(Field b, int rank);

/* Whether a factor of an I32 product is i32(x) - zero inside any padding, where x is a load of 8 bits or
 * fewer and the zero point lies in its range and is the same all along the depth. */
bool is_centred_factor(const Node *product, int factor, Quantized *x);

/* Whether the field is made of constants, and all its elements lie within these bounds. */
bool is_constant_within(Field field, int64_t low, int64_t high);

/* Of the codes that these weights load. Those of a small codebook leave their top bits unused. */
int bits_in_use(Field weights, Expr *codes);

/* Exporters replace the NaN weights of a wholly masked row with 0. A row has none or only such weights. */
bool only_drops_nan(Expr *weight);

/* The value as a constant, if it can be computed now and would not swell the artifact; else as it is. */
Value *precompute(Value *value);

#endif
