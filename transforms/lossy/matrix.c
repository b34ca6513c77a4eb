#include "transforms/lossy/matrix.h"

#include <math.h>
#include <string.h>

#include "ir/build.h"
#include "ir/evaluate.h"
#include "transforms/views.h"

static const float LARGEST_WEIGHT = 0x1p100F;

static Blob *copy_of(Field field)
{
    if (field.element->op != LOAD || !reads_in_order(field.element, field.shape))
        return evaluate_node(map(field.shape, field.element)->node)->node->attributes.data;
    const Blob *original = field.element->tensor->node->attributes.data;
    Blob *copy = blob_new(original->size);
    memcpy(copy->data, original->data, original->size);
    return copy;
}

Matrix matrix_of(Field field)
{
    Blob *copy = copy_of(field);
    int64_t columns = shape_last(field.shape)->low;
    return (Matrix){copy->data, static_count(field.shape) / columns, columns, copy};
}

bool can_be_rounded(Matrix matrix)
{
    for (int64_t i = 0; i < matrix.rows * matrix.columns; i++)
        if (!(fabsf(matrix.at[i]) <= LARGEST_WEIGHT))
            return false;
    return true;
}
