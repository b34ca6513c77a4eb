/* What templates/tiles.cuh needs of an instance: its operands, and its result. */
#ifndef NNC_CODEGEN_CUDA_TILES_H
#define NNC_CODEGEN_CUDA_TILES_H

#include "codegen/cuda/kernels.h"

enum { TILE_ROW_BYTES = 128 };

/* If the float is only a wider form of an F16 or a BF16, that; else NULL. */
Expr *half_behind(Expr *element);

/* The type in which tiles hold the node's `count` operands. It is a half type if all of them have it, and
 * tensor cores can take it. For an integer product it is the first operand's byte type. */
DType tile_type(const Node *node, int count, const CudaTarget *target);
Expr *in_tile_type(Expr *element, DType dtype);
void define_tile_type(Instance *in, DType dtype, const CudaTarget *target);

/* The same for an integer product, with the types of its operands. */
void define_byte_types(Instance *in, DType left, DType right, const CudaTarget *target);

/* An F32 or I32 expression of variables, which are not lowered yet. */
typedef struct {
    Index batch, rows, depth;
    Expr *element;
    bool has_codes; /* which lie along the depth, though several may share a word */
} Operand;

void define_operand(Instance *in, const char *name, Operand operand, DType dtype);

/* The node's result at `index`, which is an expression of the other variables. */
void define_tile_result(Instance *in, const Node *node, Index index, Index batch, Index rows, Expr *column);

int results_bytes(int rows, int columns); /* of the template's Results */

#endif
