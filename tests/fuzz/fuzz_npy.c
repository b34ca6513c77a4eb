/* Any bytes as an .npy file. What is accepted must be written, and read back the same. */
#include <assert.h>
#include <string.h>

#include "cli/data/npy.h"
#include "tests/fuzz/fuzz.h"

static void read_back(void *argument)
{
    const Array *array = argument;
    Array again = npy_parse("x", npy_encode(array));
    assert(again.dtype == array->dtype && again.rank == array->rank);
    assert(memcmp(again.shape, array->shape, sizeof *again.shape * (size_t)again.rank) == 0);
    assert(memcmp(again.data, array->data, (size_t)(array->count * element_bytes(array))) == 0);
}

static void read_npy(void *file)
{
    Array array = npy_parse("x", file);
    if (attempt(read_back, &array))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return try_input(read_npy, data, size);
}
