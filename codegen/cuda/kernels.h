/* The CUDA kernels. A prepare_ function rewrites a node into an equivalent that its kernel can take, or
 * returns NULL if it serves as it is. */
#ifndef NNC_CODEGEN_CUDA_KERNELS_H
#define NNC_CODEGEN_CUDA_KERNELS_H

#include "codegen/cuda/instance.h"
#include "codegen/cuda/target.h"
#include "codegen/primitives.h"

/* The threads of a block where nothing calls for another number. */
enum { BLOCK = 128 };

/* maps.c */
Kernel *cuda_assignment(Assignment assignment, const CudaTarget *target);
Kernel *cuda_check(const Node *node, Expr *message);

/* scatter.c */
Value *prepare_cuda_scatter(const Node *node);
Kernel *cuda_updates(const Node *node); /* of a result that holds its base already */

/* reduce.c. Combines the terms as `reduction` says, into the result of `node`, of which there are likely to
 * be so many elements. */
Kernel *cuda_reduce(const char *name, const Node *reduction, const Node *node, int64_t likely_results,
                    const CudaTarget *target);

/* The same for the sum of a product with narrow weights, whose `algorithm` is the number of codes to load at
 * once. */
Kernel *cuda_dots(const char *name, const Node *sum, const Node *node, int64_t likely_results);

/* rows.c */
Kernel *cuda_row_function(const Node *node); /* softmax or norm */
Kernel *cuda_scan(const Node *node);
Kernel *cuda_sort(const Node *node);

/* packing.c and product.c, for a matmul or a conv. */
Value *prepare_cuda_product(const Node *node, const CudaTarget *target);
Kernels cuda_product(const Node *node, const CudaTarget *target);
bool has_codes(const Node *prepared);              /* for narrow float weights */
DType byte_type(const Node *prepared, int factor); /* of an I32 product */

/* depthwise.c */
bool suits_cuda_depthwise(const Node *node);
Kernel *cuda_depthwise(const Node *node);

/* attention.c */
Value *prepare_cuda_attention(const Node *node, const CudaTarget *target);
Kernels cuda_attention(const Node *node, const CudaTarget *target);

#endif
