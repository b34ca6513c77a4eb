/* Named tensors as the commands hold them: aligned, and with a byte for each element of a narrower type. */
#ifndef NNC_CLI_ARRAY_H
#define NNC_CLI_ARRAY_H

#include <jansson.h>

#include "ir/evaluate.h"
#include "runtime/nnc.h"

typedef struct {
    const char *name;
    DType dtype; /* NO_TYPE if a file did not say: then each element is `raw_bytes` long */
    int raw_bytes;
    int rank;
    int64_t shape[NNC_MAX_RANK];
    int64_t count;
    void *data;
    Blob *storage; /* that holds the data */
} Array;

typedef LIST(Array) Arrays;

/* Gives `layout`, which has a type and a shape, its count and zeroed data. Fails if it is too large. */
Array array_allocate(Array layout);

void release_arrays(Arrays arrays);

int element_bytes(const Array *array);
double array_value(const Array *array, int64_t position);
const Array *array_named(Arrays arrays, const char *name); /* or NULL */
json_t *array_shape(const Array *array);

/* Converts float64 to float32, or between integer types if the values fit. Fails otherwise. */
Array array_convert(Array array, DType dtype);

/* Tells the user, if that takes a conversion. */
void note_conversion(const Array *array, DType dtype);

/* The relative L2 error, or the absolute one if the reference is all zeros. Infinite if the shapes differ, or
 * if NaN or an infinity is in one and not the other. */
double array_error(const Array *actual, const Array *reference);

/* The largest difference between finite elements; NaN if the shapes differ. */
double largest_difference(const Array *actual, const Array *reference);

int64_t count_nans(const Array *array);
int64_t count_infinities(const Array *array);

/* That of the worst array that both have, by name; or NaN if they share none. */
double worst_error(Arrays actual, Arrays reference);

/* To and from the runtime's and the compiler's forms. Only `array_copy` never shares the data. */
nnc_tensor array_for_runtime(const Array *array);
Array array_copy(const char *name, const nnc_tensor *tensor);
Tensor array_for_compiler(const Array *array);
Array array_from_compiler(const char *name, Tensor tensor);

#endif
