/* Element types and the sizes of tensors. */
#include "runtime/nnc.h"

#include <stdbool.h>

static const struct {
    const char *name;
    int bits;
} dtypes[] = {
    [NNC_FLOAT32] = {"float32", 32},
    [NNC_UINT8] = {"uint8", 8},
    [NNC_INT8] = {"int8", 8},
    [NNC_UINT16] = {"uint16", 16},
    [NNC_INT16] = {"int16", 16},
    [NNC_INT32] = {"int32", 32},
    [NNC_INT64] = {"int64", 64},
    [NNC_BOOL] = {"bool", 8},
    [NNC_FLOAT16] = {"float16", 16},
    [NNC_FLOAT64] = {"float64", 64},
    [NNC_UINT32] = {"uint32", 32},
    [NNC_UINT64] = {"uint64", 64},
    [NNC_BFLOAT16] = {"bfloat16", 16},
    [NNC_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8},
    [NNC_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8},
    [NNC_FLOAT8_E5M2] = {"float8_e5m2", 8},
    [NNC_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8},
    [NNC_UINT4] = {"uint4", 4},
    [NNC_INT4] = {"int4", 4},
    [NNC_FLOAT4_E2M1FN] = {"float4_e2m1fn", 4},
    [NNC_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 8},
    [NNC_UINT2] = {"uint2", 2},
    [NNC_INT2] = {"int2", 2},
};

static bool in_table(int32_t dtype)
{
    return dtype >= 0 && (size_t)dtype < sizeof dtypes / sizeof dtypes[0];
}

const char *nnc_dtype_name(int32_t dtype)
{
    return in_table(dtype) ? dtypes[dtype].name : NULL;
}

int nnc_dtype_bits(int32_t dtype)
{
    return in_table(dtype) ? dtypes[dtype].bits : 0;
}

int64_t nnc_tensor_bytes(const nnc_tensor *tensor)
{
    int64_t bits = tensor ? nnc_dtype_bits(tensor->dtype) : 0;
    if (!bits || tensor->rank < 0 || tensor->rank > NNC_MAX_RANK)
        return -1;
    /* The other sizes of an empty tensor must not overflow either, since strides are made of them. */
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = tensor->shape[axis];
        if (size == 0)
            empty = true;
        else if (size < 0 || __builtin_mul_overflow(bits, size, &bits))
            return -1;
    }
    return empty ? 0 : (bits - 1) / 8 + 1;
}
