/* ONNX's tensors, in all the ways that they are stored, as the IR's. */
#ifndef NNC_FRONTEND_TENSOR_H
#define NNC_FRONTEND_TENSOR_H

#include "frontend/source.h"
#include "ir/evaluate.h"

/* Far more than any machine holds, yet sums and small multiples of it do not overflow. */
#define MAX_EXTENT (INT64_C(1) << 60)

/* These fail for strings, complex numbers and what is not a type at all, and for a rank past the limit. */
DType checked_dtype(int64_t number);
int checked_rank(size_t rank);
Shape checked_shape(size_t rank, const int64_t *sizes);

/* Failures name the tensor. */
Tensor decode_tensor(Source *source, const OnnxTensor *stored);
Tensor decode_sparse(Source *source, const OnnxSparse *stored);

Value *constant_of(Tensor tensor);

/* How many elements share a byte in a file or at a port. */
int elements_per_byte(DType dtype);

#endif
