#include "cli/data/array.h"

#include <math.h>
#include <string.h>

#include "cli/report.h"

_Static_assert(NNC_MAX_RANK == MAX_RANK, "shapes pass between the compiler and the runtime");

int element_bytes(const Array *array)
{
    return array->dtype == NO_TYPE ? array->raw_bytes : dtype_bytes(array->dtype);
}

Array array_allocate(Array layout)
{
    int64_t bytes = element_bytes(&layout);
    for (int axis = 0; axis < layout.rank; axis++)
        if (__builtin_mul_overflow(bytes, layout.shape[axis], &bytes))
            fail("the size of '%s' overflows", printable(layout.name));
    layout.count = bytes / element_bytes(&layout);
    layout.storage = blob_new((size_t)bytes);
    layout.data = layout.storage->data;
    return layout;
}

void release_arrays(Arrays arrays)
{
    EACH (array, arrays)
        blob_release(array.storage);
}

double array_value(const Array *array, int64_t position)
{
    Scalar element = scalar_read(array->dtype, array->data, position);
    if (is_storage(array->dtype)) /* at most 65,536 different expressions */
        return constant_value(ex_cast(F64, ex_constant(array->dtype, element)));
    return is_float(array->dtype) ? element.f
           : array->dtype == U64  ? (double)(uint64_t)element.i
                                  : (double)element.i;
}

const Array *array_named(Arrays arrays, const char *name)
{
    for (int i = 0; i < arrays.count; i++)
        if (strcmp(arrays.at[i].name, name) == 0)
            return &arrays.at[i];
    return NULL;
}

json_t *array_shape(const Array *array)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < array->rank; axis++)
        json_array_append_new(shape, json_integer(array->shape[axis]));
    return shape;
}

/* A negative number stands for a large one in U64. */
static bool integer_fits(int64_t value, DType from, DType to)
{
    if (value < 0)
        return from != U64 && value >= dtype_min(to);
    return to == U64 || value <= dtype_max(to);
}

static Scalar convert_element(const Array *array, int64_t position, DType dtype)
{
    Scalar element = scalar_read(array->dtype, array->data, position);
    if (is_storage(array->dtype))
        element.i = (int64_t)array_value(array, position);
    if (dtype == F32 ? isfinite(element.f) && isinf((float)element.f)
                     : !integer_fits(element.i, array->dtype, dtype))
        fail("input '%s' holds %.15g, which does not fit the model's type, %s", printable(array->name),
             array_value(array, position), nnc_dtype_name(dtype));
    return is_storage(dtype) ? ex_integer(dtype, element.i)->constant : element;
}

Array array_convert(Array array, DType dtype)
{
    if (array.dtype == NO_TYPE && is_storage(dtype) && array.raw_bytes == dtype_bytes(dtype))
        array.dtype = dtype;
    if (array.dtype == dtype)
        return array;
    const char *from = array.dtype == NO_TYPE ? "raw bytes" : nnc_dtype_name(array.dtype);
    if (!(array.dtype == F64 && dtype == F32) && !(is_integer(array.dtype) && is_integer(dtype)))
        fail("input '%s' is %s, but the model takes %s", printable(array.name), from, nnc_dtype_name(dtype));
    Array converted = array;
    converted.dtype = dtype;
    converted = array_allocate(converted);
    for (int64_t i = 0; i < array.count; i++)
        scalar_write(dtype, converted.data, i, convert_element(&array, i, dtype));
    return converted;
}

void note_conversion(const Array *array, DType dtype)
{
    if (array->dtype != NO_TYPE && array->dtype != dtype)
        note("converted input '%s' from %s to %s", printable(array->name), nnc_dtype_name(array->dtype),
             nnc_dtype_name(dtype));
}

static bool has_same_shape(const Array *a, const Array *b)
{
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

double array_error(const Array *actual, const Array *reference)
{
    if (!has_same_shape(actual, reference))
        return INFINITY;
    /* The wider type holds the square of any double. */
    long double difference = 0, magnitude = 0;
    for (int64_t i = 0; i < actual->count; i++) {
        long double x = array_value(actual, i), y = array_value(reference, i);
        if (isfinite(x) && isfinite(y)) {
            difference += (x - y) * (x - y);
            magnitude += y * y;
        } else if (x != y && !(isnan(x) && isnan(y))) {
            return INFINITY;
        }
    }
    return (double)sqrtl(magnitude > 0 ? difference / magnitude : difference);
}

double largest_difference(const Array *actual, const Array *reference)
{
    double largest = has_same_shape(actual, reference) ? 0 : NAN;
    for (int64_t i = 0; !isnan(largest) && i < actual->count; i++) {
        double difference = fabs(array_value(actual, i) - array_value(reference, i));
        largest = isfinite(difference) ? fmax(largest, difference) : largest;
    }
    return largest;
}

int64_t count_nans(const Array *array)
{
    int64_t count = 0;
    for (int64_t i = 0; i < array->count; i++)
        count += isnan(array_value(array, i)) != 0;
    return count;
}

int64_t count_infinities(const Array *array)
{
    int64_t count = 0;
    for (int64_t i = 0; i < array->count; i++)
        count += isinf(array_value(array, i)) != 0;
    return count;
}

double worst_error(Arrays actual, Arrays reference)
{
    double worst = NAN;
    EACH (array, actual) {
        const Array *expected = array_named(reference, array.name);
        if (expected)
            worst = fmax(worst, array_error(&array, expected));
    }
    return worst;
}

nnc_tensor array_for_runtime(const Array *array)
{
    nnc_tensor tensor = {.dtype = array->dtype, .rank = array->rank, .data = array->data};
    memcpy(tensor.shape, array->shape, sizeof tensor.shape);
    int bits = nnc_dtype_bits(tensor.dtype);
    if (bits < 8) {
        const uint8_t *elements = array->data;
        uint8_t *packed = tensor.data = blob_new((size_t)nnc_tensor_bytes(&tensor))->data;
        for (int64_t i = 0; i < array->count; i++)
            packed[i * bits / 8] |= (uint8_t)(elements[i] % (1 << bits) << i * bits % 8);
    }
    return tensor;
}

Array array_copy(const char *name, const nnc_tensor *tensor)
{
    Array array = {.name = name, .dtype = (DType)tensor->dtype, .rank = tensor->rank};
    memcpy(array.shape, tensor->shape, sizeof array.shape);
    array = array_allocate(array);
    int bits = nnc_dtype_bits(tensor->dtype);
    const uint8_t *packed = tensor->data;
    if (bits >= 8)
        memcpy(array.data, packed, (size_t)nnc_tensor_bytes(tensor));
    for (int64_t i = 0; bits < 8 && i < array.count; i++)
        ((uint8_t *)array.data)[i] = (uint8_t)((packed[i * bits / 8] >> i * bits % 8) % (1 << bits));
    return array;
}

Tensor array_for_compiler(const Array *array)
{
    return (Tensor){array->dtype, static_shape(array->rank, array->shape),
                    blob_view(array->data, (size_t)(array->count * element_bytes(array)))};
}

Array array_from_compiler(const char *name, Tensor tensor)
{
    Array array = {.name = name, .dtype = tensor.dtype, .rank = tensor.shape.rank};
    for (int axis = 0; axis < array.rank; axis++)
        array.shape[axis] = tensor.shape.at[axis]->constant.i;
    array = array_allocate(array);
    if (array.count) /* a copy, because the blob may be unaligned */
        memcpy(array.data, tensor.data->data, (size_t)(array.count * element_bytes(&array)));
    return array;
}
