#include "cli/lossy/copies.h"

#include "cli/model.h"
#include "ir/clone.h"
#include "support/file.h"

typedef struct {
    const Graph *graph;
    CompileOptions options;
    const char *path;
} Order;

static void fill_order(void *argument)
{
    const Order *order = argument;
    Graph *copy = clone_graph(order->graph);
    run_late_passes(copy, &order->options.pipeline);
    CodegenOptions codegen = described_options(order->graph, &order->options);
    generate_code(copy, &codegen, order->path);
}

const char *compile_copy(const Graph *graph, const CompileOptions *options)
{
    Order order = {graph, *options, temporary_file(NULL)};
    order.options.emit = EMIT_SO;
    order.options.pipeline.print_after = (Strings){0};
    run_apart(fill_order, &order);
    return order.path;
}

nnc_model *load_copy(const char *path, const CompileOptions *options)
{
    nnc_model *model = load_build(path, options);
    discard_temporary(path);
    return model;
}

/* Winograd's weights take longer to transform than it would save on a few samples. */
nnc_model *build_for_host(const Graph *graph)
{
    const char *winograd = "fast-convolution";
    CompileOptions options = {.pipeline = {.level = 2, .disabled = {&winograd, 1}}};
    return load_copy(compile_copy(graph, &options), &options);
}
