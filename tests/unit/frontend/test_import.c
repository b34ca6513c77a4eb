/* What the importer builds, beyond the answers that it gives. */
#include "frontend/ports.h"
#include "ir/verify.h"
#include "support/text.h"
#include "tests/unit/frontend/sketch.h"
#include "tests/unit/unit.h"

static Graph *import_sketch(const Sketch *sketch, ImportOptions options)
{
    Graph *graph = import_bytes(sketch_bytes(sketch), options);
    verify_graph(graph);
    return graph;
}

TEST(shape_arithmetic_leaves_no_code)
{
    Sketch sketch = {0};
    sketch_input(&sketch, "x", F32, "batch length 12");
    sketch_integers(&sketch, "zero", "", "0");
    sketch_integers(&sketch, "front", "1", "0");
    sketch_integers(&sketch, "rest", "3", "-1 3 4");
    sketch_node(&sketch, "shape", "Shape", "x");
    sketch_node(&sketch, "size", "Gather", "shape zero");
    sketch_node(&sketch, "sizes", "Unsqueeze", "size front");
    sketch_attribute(sketch_node(&sketch, "target", "Concat", "sizes rest"), "axis", 0);
    sketch_node(&sketch, "y", "Reshape", "x target");
    sketch_output(&sketch, "y");

    Graph *graph = import_sketch(&sketch, (ImportOptions){0});
    Shape x = graph->inputs.at[0].shape;
    CU_ASSERT(same_shape(graph->outputs.at[0].shape, TUPLE(x.at[0], x.at[1], ex_index(3), ex_index(4))));
    CU_ASSERT_EQUAL(graph->body->nodes.count, 1);
}

TEST(slices_and_ranges_keep_a_dynamic_size)
{
    Sketch sketch = {0};
    sketch_input(&sketch, "x", F32, "n");
    sketch_integers(&sketch, "zero", "1", "0");
    sketch_integers(&sketch, "one", "1", "1");
    sketch_integers(&sketch, "back", "1", "-1");
    sketch_integers(&sketch, "most", "1", "9223372036854775807");
    sketch_integers(&sketch, "least", "1", "-9223372036854775808");
    sketch_node(&sketch, "all", "Slice", "x zero most");
    sketch_node(&sketch, "reversed", "Slice", "x back least zero back");
    sketch_node(&sketch, "size", "Size", "x");
    sketch_node(&sketch, "positions", "Range", "zero size one");
    sketch_output(&sketch, "all");
    sketch_output(&sketch, "reversed");
    sketch_output(&sketch, "positions");

    Graph *graph = import_sketch(&sketch, (ImportOptions){0});
    EACH (output, graph->outputs)
        CU_ASSERT(same_shape(output.shape, graph->inputs.at[0].shape));
}

TEST(indices_have_the_limit_of_their_smallest_table)
{
    Sketch sketch = {0};
    sketch_input(&sketch, "ids", I32, "n");
    sketch_input(&sketch, "offsets", I64, "n");
    sketch_zeros(&sketch, "large", "50 2");
    sketch_zeros(&sketch, "small", "7 2");
    sketch_attribute(sketch_node(&sketch, "wide", "Cast", "ids"), "to", I64);
    sketch_node(&sketch, "flat", "Flatten", "wide");
    sketch_node(&sketch, "a", "Gather", "small flat");
    sketch_node(&sketch, "b", "Gather", "large ids");
    sketch_node(&sketch, "negated", "Neg", "offsets");
    sketch_node(&sketch, "c", "Gather", "large negated");
    sketch_output(&sketch, "a");
    sketch_output(&sketch, "b");
    sketch_output(&sketch, "c");

    Graph *graph = import_sketch(&sketch, (ImportOptions){0});
    CU_ASSERT_EQUAL(graph->inputs.at[0].index_limit, 7);
    CU_ASSERT_EQUAL(graph->inputs.at[1].index_limit, 0);
}

TEST(symbols_have_bounds_and_likely_values)
{
    Sketch sketch = {0};
    sketch_input(&sketch, "image", F32, "batch 3 height width");
    sketch_input(&sketch, "ids", I64, "batch length");
    sketch_output(&sketch, "ids");
    ImportOptions options = {0};
    PUSH(options.dims, "width=8..64");

    Graph *graph = import_sketch(&sketch, options);
    Shape image = graph->inputs.at[0].shape, ids = graph->inputs.at[1].shape;
    CU_ASSERT(image.at[0] == ids.at[0] && ids.at[0]->low == 0 && ids.at[0]->high == INT32_MAX);
    CU_ASSERT(likely_value(ids.at[0]) == 1 && likely_value(ids.at[1]) == 128);
    CU_ASSERT(likely_value(image.at[2]) == 224 && likely_value(image.at[3]) == 64 && image.at[3]->low == 8);
}

TEST(weights_can_be_released_and_nodes_know_their_origin)
{
    Sketch sketch = {0};
    sketch_input(&sketch, "x", F32, "1 64");
    sketch_zeros(&sketch, "w", "64 64");
    sketch_node(&sketch, "y", "MatMul", "x w");
    sketch_output(&sketch, "y");

    const Node *product = import_sketch(&sketch, (ImportOptions){0})->body->results.at[0]->node;
    CU_ASSERT_EQUAL(product->operands.at[1]->node->attributes.data->kind, BLOB_ALLOCATED);
    CU_ASSERT_STRING_EQUAL(product->origin->name, "y");
    CU_ASSERT_STRING_EQUAL(product->origin->type, "MatMul");
}

TEST(a_subgraph_sees_the_names_around_its_node)
{
    Sketch outer = {0}, inner = {0};
    sketch_input(&inner, "argument", F32, "2");
    sketch_node(&inner, "sum", "Add", "argument captured");
    sketch_output(&inner, "sum");
    sketch_input(&outer, "x", F32, "2");
    OnnxNode *holder = sketch_node(&outer, "y", "Identity", "x");
    sketch_attribute(holder, "body", 0);
    holder->attributes[0]->graph = sketch_graph(&inner);
    sketch_node(&outer, "captured", "Neg", "x");
    sketch_output(&outer, "y");

    Model *model = open_model(saved(sketch_bytes(&outer)));
    Scope scope = {model, main_body(model, choose_outputs(model, (Strings){0}))};
    CU_ASSERT_STRING_EQUAL(scope.body->nodes.at[0]->type, "Neg");
    model->graph->body = region_open();
    Items arguments = import_inputs(model, &(ImportOptions){0});
    import_body(&scope, arguments);
    Items results = import_subgraph(&(Import){scope.body->nodes.at[1], .scope = &scope}, "body", arguments);
    Values operands = results.at[0].tensor->node->operands;
    CU_ASSERT_PTR_EQUAL(operands.at[0], arguments.at[0].tensor);
    CU_ASSERT_STRING_EQUAL(operands.at[1]->node->origin->name, "captured");
}

TEST(a_long_chain_in_reverse_order_needs_no_deep_stack)
{
    enum { LINKS = 100001 };
    Sketch sketch = {0};
    sketch_input(&sketch, "v0", F32, "1");
    for (int k = LINKS; k > 0; k--)
        sketch_node(&sketch, format("v%d", k), "Neg", format("v%d", k - 1));
    sketch_output(&sketch, format("v%d", LINKS));

    float x = 3;
    Tensors inputs = {0};
    PUSH(inputs, (Tensor){F32, TUPLE(ex_index(1)), blob_view(&x, sizeof x)});
    Tensors outputs = evaluate_graph(import_sketch(&sketch, (ImportOptions){0}), inputs);
    CU_ASSERT_EQUAL(scalar_read(F32, outputs.at[0].data->data, 0).f, -3);
}
