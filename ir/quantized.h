/* Quantized tensors. They are no operation of their own: a quantization is an expression in an epilogue,
 * and a dequantization one in a load. Each has a single form, which is built and recognised here, so that
 * files that arrive quantized and those that a pass quantizes look alike from then on. */
#ifndef NNC_IR_QUANTIZED_H
#define NNC_IR_QUANTIZED_H

#include "ir/graph.h"

/* So many products of differences of bytes cannot overflow 32 bits. */
enum { MAX_INTEGER_DEPTH = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

bool is_byte_integer(DType dtype); /* of 8 bits or fewer */

/* The real number (stored - zero) * scale. */
typedef struct {
    Expr *stored;
    Expr *zero;  /* I32, or F32 if it need not be whole */
    Expr *scale; /* F32; NULL for the I32 difference alone, which is what integer products multiply */
} Quantized;

Expr *ex_dequantize(Quantized x);

/* Whether `e` has that form, where what is stored is a load of an integer of 8 bits or fewer. */
bool is_dequantization(Expr *e, Quantized *x);

/* Whether the zero point is an integer that could itself be stored. */
bool is_whole_zero_point(Quantized x);

/* As bits, the variables of a matmul's or conv's factor that its zero point and scale must not have if they
 * are to be applied to the sums. The others are variables of the result too. */
uint64_t depth_variables(const Node *product, int factor);

/* A number of steps from the zero point as an integer: rounded with ties to even, shifted and saturated. */
typedef struct {
    DType dtype; /* of 16 bits or fewer */
    Expr *steps; /* F32 */
    Expr *zero;  /* F32, and whole */
    double low, high;
} Rounding;

/* With the whole range of the type. */
Rounding rounding_to(DType dtype, Expr *steps, Expr *zero);

Expr *ex_quantize(Rounding how);
bool is_quantization(Expr *e, Rounding *how);

/* A factor of a product without its padding, and another element in that padding. */
Expr *inside_padding(Expr *factor);
Expr *in_padding_of(Expr *factor, Expr *element, Expr *fill);

/* Along how many neighbouring positions of an axis a scale or zero point stays the same: 0 for all of them, G
 * if it knows the variable only as `variable // G`, and otherwise 1. */
int64_t group_size(Expr *parameter, Expr *variable);

/* Whether the element of some weights takes fewer bits than a float: it loads only constants, and the largest
 * of them, whose load is returned, has 16 bits or fewer. Otherwise NULL. */
Expr *narrow_load(Expr *weights);

/* The load of the tensor with the most elements, of which all must be constants; else NULL. */
Expr *largest_load(Expr *e);

#endif
