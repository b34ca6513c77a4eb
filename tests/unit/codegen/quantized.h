/* Pieces of quantized graphs, for trials on either target. */
#ifndef NNC_TESTS_CODEGEN_QUANTIZED_H
#define NNC_TESTS_CODEGEN_QUANTIZED_H

#include "ir/quantized.h"
#include "tests/unit/codegen/trial.h"

/* An input and a constant with the whole range of their type, and a constant with another. */
Value *bytes(DType dtype, Shape shape);
Value *codes(DType dtype, Shape shape);
Value *numbers(DType dtype, Shape shape, int64_t low, int64_t high);

/* A late zero point is an input. The plural kinds have one for each position on an axis. */
typedef enum { NO_ZERO, FIXED_ZERO, LATE_ZERO, FIXED_ZEROS, LATE_ZEROS, ZERO_KINDS } Zero;

Value *centred(Value *x, Zero kind, int axis);

/* Puts the factors into the product's fields, whatever the passes would do. */
Value *fused(Value *product);

Value *integer_matmul(Value *a, Zero y, Value *b, Zero z);
Value *padded_conv(Value *x, Value *w, int groups, int stride);
Value *integer_conv(DType dtype, Zero y, Zero z, Expr *height, int64_t channels, int64_t filters, int groups);

/* With a bias. A scale that is a power of two makes ties. */
Value *requantized(Value *sums, DType dtype, double scale, int64_t zero);

/* Float weights from codes. A group of 0 is the whole depth, and `zeros` may be NO_TYPE. */
Value *dequantized(DType dtype, Shape shape, int64_t group, DType zeros);
Value *shared(DType dtype, Shape shape);

void add_narrow_matmul(Value *w);

/* Sets of cases. */
void seeded_integer_products(void);
void seeded_narrow_products(void);
void quantizations(void);

#endif
