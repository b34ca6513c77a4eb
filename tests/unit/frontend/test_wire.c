/* Damaged files end in an error, never in a crash. */
#include <string.h>

#include "frontend/wire.h"
#include "ir/verify.h"
#include "tests/unit/frontend/sketch.h"
#include "tests/unit/unit.h"

static Blob *model_bytes(void)
{
    Sketch sketch = {0};
    sketch_input(&sketch, "x", F32, "n 2 3");
    sketch_integers(&sketch, "s", "2", "-1 3");
    sketch_integers(&sketch, "k", "1", "1");
    sketch_zeros(&sketch, "w", "3 1");
    sketch_node(&sketch, "a", "Reshape", "x s");
    sketch_node(&sketch, "b", "MatMul", "a w");
    sketch_attribute(sketch_node(&sketch, "y", "Gather", "b k"), "axis", 0);
    sketch_output(&sketch, "y");
    return sketch_bytes(&sketch);
}

typedef struct {
    const Blob *bytes;
    Graph *graph;
} Trial;

static void try_import(void *argument)
{
    Trial *trial = argument;
    trial->graph = import_bytes(trial->bytes, (ImportOptions){0});
}

TEST(every_truncation_is_refused)
{
    Blob *whole = model_bytes();
    CU_ASSERT_PTR_NULL(attempt(try_import, &(Trial){whole}));
    for (size_t size = 1; size < whole->size; size++) {
        const char *message = attempt(try_import, &(Trial){blob_view(whole->data, size)});
        CU_ASSERT(message && strstr(message, "truncated"));
    }
}

TEST(what_the_scan_passes_parses_and_what_imports_is_valid)
{
    const Blob *whole = model_bytes();
    uint64_t seed = 1;
    int scanned = 0, imported = 0;
    for (int round = 0; round < 4000; round++) {
        uint8_t *bytes = duplicate(whole->data, whole->size, 1);
        for (int64_t left = random_between(&seed, 1, 2); left > 0; left--)
            bytes[random_bits(&seed) % whole->size] ^= (uint8_t)(1U << random_between(&seed, 0, 7));
        Trial trial = {blob_view(bytes, whole->size)};
        if (wire_problem(&onnx_model__descriptor, trial.bytes))
            continue;
        scanned++;
        CU_ASSERT_PTR_NOT_NULL(wire_parse(&onnx_model__descriptor, trial.bytes, &(Table){0}));
        if (round % 4 == 0 && !attempt(try_import, &trial)) {
            verify_graph(trial.graph);
            imported++;
        }
    }
    CU_ASSERT(scanned > 500 && imported > 10);
}
