/* What the passes on quantized graphs share. Private to this folder. */
#ifndef NNC_TRANSFORMS_INTEGERS_PARTS_H
#define NNC_TRANSFORMS_INTEGERS_PARTS_H

#include "ir/quantized.h"

/* unsigned.c: stores quantized activations of type I8 as U8, which is what x86 multiplies. */
void store_unsigned(Graph *graph);

/* algebra.c. The element of a field of this shape, with the arithmetic between integers and their next
 * quantization reduced to a multiply-add for each term. New constants float at the cursor. */
Expr *simplify_requantizations(Expr *e, Shape shape);

/* The same F32 expression as a constant or one load, if it depends only on constants and on the last axis and
 * is finite; else NULL. */
Expr *per_channel_constant(Expr *e, Shape shape);

#endif
