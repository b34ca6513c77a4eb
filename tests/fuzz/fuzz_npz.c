/* Any bytes as an .npz archive. Each array is then encoded, which reads all the elements that it claims. */
#include "cli/data/npy.h"
#include "tests/fuzz/fuzz.h"

static void read_npz(void *file)
{
    Arrays arrays = is_npz(file) ? npz_parse(file) : (Arrays){0};
    EACH (array, arrays)
        npy_encode(&array);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return try_input(read_npz, data, size);
}
