/* The probe, on samples in files. */
#include <string.h>

#include "cli/data/npy.h"
#include "cli/lossy/probe.h"
#include "cli/model.h"
#include "ir/text.h"
#include "support/file.h"
#include "tests/unit/unit.h"

static const char source[] = "symbol n 0..8\n"
                             "input %x \"x\": f32[n, 2]\n"
                             "%w = const f32[2, 2] {1, 2, 3, 4}\n"
                             "%y = matmul f32[n, 2]\n"
                             "    %x\n"
                             "    %w\n"
                             "check(message=\"reached\") [] %w[0, 0] < 0.0\n"
                             "    [] 0\n"
                             "    [] 0\n"
                             "%z = map f32[n, 2] -%y[i0, i1]\n"
                             "output \"z\" %z\n";

static void describe(void *text, Tensors tensors)
{
    EACH (tensor, tensors) {
        text_print(text, "%s", show_shape(tensor.shape));
        for (int64_t i = 0; i < static_count(tensor.shape); i++)
            text_print(text, " %g", ((const float *)tensor.data->data)[i]);
        text_print(text, "; ");
    }
}

/* On four numbers, in an array of this shape. */
static const char *probed(const Graph *graph, Values values, Shape shape)
{
    static const float numbers[] = {1, 0, 1, 1};
    Array array = array_from_compiler("x", (Tensor){F32, shape, blob_view(numbers, sizeof numbers)});
    const Blob *file = npy_encode(&array);
    const char *path = temporary_file(NULL);
    write_file(path, file->data, file->size);
    Dataset dataset = open_dataset(graph_signature(graph), (Strings){&path, 1}, "--calibrate");
    const Probe *probe = probe_new(&dataset, open_pool(1));
    Text text = {0};
    probe->run(probe, graph, values, "probing", describe, &text);
    return text_string(&text);
}

TEST(a_probe_shows_each_sample_and_leaves_the_graph_alone)
{
    Graph *graph = parse_graph(source);
    const char *before = print_graph(graph, (PrintOptions){0});
    Value *x = graph->body->params.at[0], *y = graph->body->nodes.at[1]->results.at[0];
    Expr *two = ex_index(2);
    const char *split = probed(graph, VALUES_OF(y, x), TUPLE(two, two));
    const char *stacked = probed(graph, VALUES_OF(y), TUPLE(ex_index(1), two, two));
    const char *after = print_graph(graph, (PrintOptions){0});
    CU_ASSERT_STRING_EQUAL(split, "[1, 2] 1 2; [1, 2] 1 0; [1, 2] 4 6; [1, 2] 1 1; ");
    CU_ASSERT_STRING_EQUAL(stacked, "[2, 2] 1 2 4 6; ");
    CU_ASSERT_STRING_EQUAL(after, before);
}
