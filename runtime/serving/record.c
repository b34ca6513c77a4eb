#include "runtime/serving/record.h"

#include <stdlib.h>
#include <string.h>

static int64_t padded(int64_t bytes)
{
    return (bytes + 7) / 8 * 8;
}

static size_t shape_bytes(const nnc_tensor *tensor)
{
    return (size_t)tensor->rank * sizeof(int64_t);
}

int64_t nnc_result_bytes(const nnc_model *model, const nnc_tensor *outputs)
{
    int64_t bytes = sizeof(Result);
    for (size_t i = 0; i < model->output_count; i++)
        bytes += (int64_t)shape_bytes(&outputs[i]) + padded(nnc_tensor_bytes(&outputs[i]));
    return bytes;
}

Result *nnc_result_from(const nnc_model *model, Digest key, const nnc_tensor *outputs)
{
    int64_t bytes = nnc_result_bytes(model, outputs);
    Result *result = calloc(1, (size_t)bytes);
    if (!result)
        return NULL;
    *result = (Result){0, key, bytes};
    char *next = (char *)(result + 1);
    for (const nnc_tensor *output = outputs; output < outputs + model->output_count; output++) {
        next = mempcpy(next, output->shape, shape_bytes(output));
        memcpy(next, output->data, (size_t)nnc_tensor_bytes(output));
        next += padded(nnc_tensor_bytes(output));
    }
    return result;
}

bool nnc_result_read(const nnc_model *model, const Result *result, nnc_tensor *outputs)
{
    const char *next = (const char *)(result + 1), *end = (const char *)result + result->bytes;
    for (size_t i = 0; i < model->output_count; i++) {
        nnc_tensor *output = &outputs[i];
        *output = (nnc_tensor){model->outputs[i].dtype, model->outputs[i].rank};
        if (shape_bytes(output) > (size_t)(end - next))
            return false;
        memcpy(output->shape, next, shape_bytes(output));
        next += shape_bytes(output);
        int64_t bytes = nnc_tensor_bytes(output);
        if (bytes < 0 || bytes > (end - next) / 8 * 8)
            return false;
        output->data = (void *)next;
        next += padded(bytes);
    }
    return next == end;
}
