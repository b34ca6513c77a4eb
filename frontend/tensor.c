/* Data is first brought to the form that ONNX's raw bytes have, and is copied only where the IR's differs. */
#include "frontend/tensor.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/frontend.h"
#include "ir/build.h"
#include "support/text.h"

enum { ONNX_STRING = 8, ONNX_COMPLEX64 = 14, ONNX_COMPLEX128 = 15 };

DType checked_dtype(int64_t number)
{
    if (number == ONNX_STRING)
        fail("strings are not supported; handle text outside the model");
    if (number == ONNX_COMPLEX64 || number == ONNX_COMPLEX128)
        fail("complex numbers are not supported");
    if (number <= NO_TYPE || number >= INDEX || dtype_info((int)number)->kind == KIND_NONE)
        fail("%" PRId64 " is not an element type that nnc knows", number);
    return (DType)number;
}

int checked_rank(size_t rank)
{
    if (rank > MAX_RANK)
        fail("the rank is %zu, and the limit is %d", rank, MAX_RANK);
    return (int)rank;
}

int elements_per_byte(DType dtype)
{
    int bits = dtype_info(dtype)->bits;
    return bits < 8 ? 8 / bits : 1;
}

Value *constant_of(Tensor tensor)
{
    return constant(tensor.dtype, tensor.shape, tensor.data);
}

Shape checked_shape(size_t rank, const int64_t *sizes)
{
    int64_t span = 1; /* without the empty axes, so that strides cannot overflow either */
    for (int axis = 0; axis < checked_rank(rank); axis++) {
        if (sizes[axis] < 0)
            fail("axis %d has the negative size %" PRId64, axis, sizes[axis]);
        if (sizes[axis] && (__builtin_mul_overflow(span, sizes[axis], &span) || span >= MAX_EXTENT))
            fail("its size overflows");
    }
    return static_shape((int)rank, sizes);
}

/* Types without a field of their own keep each element, or each packed byte, in the low end of a wider
 * one. */
static Blob *narrowed(const void *fields, size_t count, size_t field_bytes, size_t bytes)
{
    Blob *data = blob_new(count * bytes);
    for (size_t i = 0; i < count; i++)
        memcpy((char *)data->data + i * bytes, (const char *)fields + i * field_bytes, bytes);
    return data;
}

static Blob *typed_data(const Source *source, const OnnxTensor *stored, DType dtype)
{
    switch (dtype) {
    case F32: return embedded_data(source, stored->floats, stored->n_floats * sizeof(float));
    case F64: return embedded_data(source, stored->doubles, stored->n_doubles * sizeof(double));
    case I32: return embedded_data(source, stored->int32s, stored->n_int32s * sizeof(int32_t));
    case I64: return embedded_data(source, stored->int64s, stored->n_int64s * sizeof(int64_t));
    case U64: return embedded_data(source, stored->uint64s, stored->n_uint64s * sizeof(uint64_t));
    case U32: return narrowed(stored->uint64s, stored->n_uint64s, sizeof(uint64_t), sizeof(uint32_t));
    default: return narrowed(stored->int32s, stored->n_int32s, sizeof(int32_t), (size_t)dtype_bytes(dtype));
    }
}

static Blob *raw_data(Source *source, const OnnxTensor *stored, DType dtype, size_t size)
{
    if (stored->location == LOCATION_EXTERNAL)
        return external_data(source, stored, size);
    Blob *data = stored->raw.len ? embedded_data(source, stored->raw.data, stored->raw.len)
                                 : typed_data(source, stored, dtype);
    if (data->size != size)
        fail("it has %zu bytes of data, but its shape and type need %zu", data->size, size);
    return data;
}

/* One element to a byte, and each bool as 0 or 1. */
static Blob *unpacked(const Blob *raw, DType dtype, size_t count)
{
    const uint8_t *packed = raw->data;
    size_t bits = (size_t)dtype_info(dtype)->bits, per_byte = (size_t)elements_per_byte(dtype);
    Blob *data = blob_new(count);
    uint8_t *elements = data->data;
    for (size_t i = 0; i < count; i++) {
        unsigned element = (packed[i / per_byte] >> (i % per_byte * bits)) & ((1U << bits) - 1);
        elements[i] = (uint8_t)(dtype == BOOL ? element != 0 : element);
    }
    return data;
}

static Tensor decode_dense(Source *source, const OnnxTensor *stored)
{
    DType dtype = checked_dtype(stored->dtype);
    Shape shape = checked_shape(stored->n_sizes, stored->sizes);
    size_t count = (size_t)static_count(shape), per_byte = (size_t)elements_per_byte(dtype);
    Blob *raw =
        raw_data(source, stored, dtype, (count + per_byte - 1) / per_byte * (size_t)dtype_bytes(dtype));
    return (Tensor){dtype, shape, dtype == BOOL || per_byte > 1 ? unpacked(raw, dtype, count) : raw};
}

/* Returns the context that leave_tensor restores. */
static const char *enter_tensor(Source *source, const char *name)
{
    source->decoding = true;
    return set_failure_context(*name ? format("%s: tensor '%s'", failure_context(), printable(name))
                                     : failure_context());
}

static Tensor leave_tensor(Source *source, const char *outer, Tensor tensor)
{
    source->decoding = false;
    set_failure_context(outer);
    return tensor;
}

Tensor decode_tensor(Source *source, const OnnxTensor *stored)
{
    const char *outer = enter_tensor(source, stored->name);
    return leave_tensor(source, outer, decode_dense(source, stored));
}

/* The flat position of value `k`, which `indices` has either as it is or as one coordinate for each axis. */
static int64_t sparse_position(Tensor indices, int64_t k, Shape shape)
{
    Shape extents = indices.shape.rank == 1 ? TUPLE(element_count(shape)) : shape;
    int64_t position = 0;
    for (int axis = 0; axis < extents.rank; axis++) {
        int64_t coordinate = scalar_read(indices.dtype, indices.data->data, k * extents.rank + axis).i;
        if (coordinate < 0 || coordinate >= extents.at[axis]->constant.i)
            fail("its sparse index %" PRId64 " is out of range", coordinate);
        position = position * extents.at[axis]->constant.i + coordinate;
    }
    return position;
}

Tensor decode_sparse(Source *source, const OnnxSparse *stored)
{
    if (!stored->values)
        fail("a sparse tensor has no values");
    const char *outer = enter_tensor(source, stored->values->name);
    Shape shape = checked_shape(stored->n_sizes, stored->sizes);
    Tensor values = decode_dense(source, stored->values);
    int64_t count = static_count(values.shape), bytes = dtype_bytes(values.dtype);
    Tensor indices = stored->indices ? decode_dense(source, stored->indices) : (Tensor){NO_TYPE};
    bool fits = same_shape(indices.shape, TUPLE(ex_index(count))) ||
                same_shape(indices.shape, TUPLE(ex_index(count), ex_index(shape.rank)));
    if (count && (!fits || !is_signed(indices.dtype) || is_storage(indices.dtype)))
        fail("its sparse indices do not match its values");

    Blob *data = blob_new((size_t)(static_count(shape) * bytes));
    for (int64_t k = 0; k < count; k++)
        memcpy((char *)data->data + sparse_position(indices, k, shape) * bytes,
               (const char *)values.data->data + k * bytes, (size_t)bytes);
    return leave_tensor(source, outer, (Tensor){values.dtype, shape, data});
}

Tensor read_onnx_tensor(const char *path, const char **name)
{
    const char *outer = set_failure_context(NULL);
    Source source = {path};
    const OnnxTensor *stored = read_tensor_file(&source);
    *name = stored->name;
    Tensor tensor = decode_tensor(&source, stored);
    set_failure_context(outer);
    return tensor;
}
