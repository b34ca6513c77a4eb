/* Any bytes as an ONNX model, written into the current folder, where seeds.py leaves the external data. What
 * is accepted must be a valid graph. */
#include <stdio.h>

#include "frontend/frontend.h"
#include "ir/verify.h"
#include "tests/fuzz/fuzz.h"

#define MODEL "input.onnx"

static void verify(void *graph)
{
    verify_graph(graph);
}

static void read_model(void *argument)
{
    const Blob *bytes = argument;
    remove(MODEL); /* some file systems go to the disk when a file is overwritten */
    FILE *file = fopen(MODEL, "wb");
    if (!file || fwrite(bytes->data, 1, bytes->size, file) != bytes->size || fclose(file) != 0)
        abort();
    const char *problem = attempt(verify, import_onnx(MODEL, &(ImportOptions){0}));
    if (problem) {
        fprintf(stderr, "ERROR: the graph is invalid: %s\n", problem);
        abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return try_input(read_model, data, size);
}
