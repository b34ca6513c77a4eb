/* Fills in protobuf-c's structures, and lets it write them. */
#include "tests/unit/frontend/sketch.h"

#include <stdlib.h>
#include <string.h>

#include "frontend/options.h"
#include "support/file.h"
#include "support/text.h"

enum { OPSET = 21 };

static void *new_message(const ProtobufCMessageDescriptor *schema)
{
    void *message = allocate(1, schema->sizeof_message);
    protobuf_c_message_init(schema, message);
    return message;
}

static char *copy(const char *text)
{
    return format("%s", text);
}

static Strings words(const char *text)
{
    Strings list = {0};
    for (char *rest = *text ? copy(text) : NULL; rest;)
        PUSH(list, strsep(&rest, " "));
    return list;
}

static int64_t *numbers(const char *text, size_t *count)
{
    Strings list = words(text);
    int64_t *values = NEW_ARRAY(int64_t, list.count);
    for (int i = 0; i < list.count; i++)
        values[i] = strtoll(list.at[i], NULL, 10);
    *count = (size_t)list.count;
    return values;
}

void sketch_input(Sketch *sketch, const char *name, DType dtype, const char *axes)
{
    Strings list = words(axes);
    OnnxShape *shape = new_message(&onnx_shape__descriptor);
    shape->axes = NEW_ARRAY(OnnxAxis *, list.count);
    EACH (word, list) {
        OnnxAxis *axis = shape->axes[shape->n_axes++] = new_message(&onnx_axis__descriptor);
        axis->has_size = parse_integer(word, &axis->size);
        axis->name = copy(axis->has_size ? "" : word);
    }
    OnnxDeclaration *input = new_message(&onnx_declaration__descriptor);
    input->name = copy(name);
    input->type = new_message(&onnx_type__descriptor);
    OnnxTensorType *type = input->type->tensor = new_message(&onnx_tensor_type__descriptor);
    type->has_dtype = true;
    type->dtype = (int32_t)dtype;
    type->shape = shape;
    PUSH(sketch->inputs, input);
}

void sketch_output(Sketch *sketch, const char *name)
{
    OnnxDeclaration *output = new_message(&onnx_declaration__descriptor);
    output->name = copy(name);
    PUSH(sketch->outputs, output);
}

static OnnxTensor *initializer(Sketch *sketch, const char *name, DType dtype, const char *sizes)
{
    OnnxTensor *tensor = new_message(&onnx_tensor__descriptor);
    tensor->name = copy(name);
    tensor->has_dtype = true;
    tensor->dtype = (int32_t)dtype;
    tensor->sizes = numbers(sizes, &tensor->n_sizes);
    PUSH(sketch->initializers, tensor);
    return tensor;
}

void sketch_integers(Sketch *sketch, const char *name, const char *sizes, const char *values)
{
    OnnxTensor *tensor = initializer(sketch, name, I64, sizes);
    tensor->int64s = numbers(values, &tensor->n_int64s);
}

void sketch_zeros(Sketch *sketch, const char *name, const char *sizes)
{
    OnnxTensor *tensor = initializer(sketch, name, F32, sizes);
    size_t bytes = sizeof(float) * (size_t)static_count(static_shape((int)tensor->n_sizes, tensor->sizes));
    tensor->has_raw = true;
    tensor->raw = (ProtobufCBinaryData){bytes, allocate(bytes, 1)};
}

OnnxNode *sketch_node(Sketch *sketch, const char *output, const char *type, const char *inputs)
{
    Strings uses = words(inputs), outputs = words(output);
    OnnxNode *node = new_message(&onnx_node__descriptor);
    node->type = copy(type);
    node->n_inputs = (size_t)uses.count;
    node->inputs = (char **)uses.at;
    node->n_outputs = (size_t)outputs.count;
    node->outputs = (char **)outputs.at;
    PUSH(sketch->nodes, node);
    return node;
}

void sketch_attribute(OnnxNode *node, const char *name, int64_t value)
{
    node->n_attributes = 1;
    node->attributes = NEW(OnnxAttribute *);
    OnnxAttribute *attribute = node->attributes[0] = new_message(&onnx_attribute__descriptor);
    attribute->name = copy(name);
    attribute->has_integer = true;
    attribute->integer = value;
}

OnnxGraph *sketch_graph(const Sketch *sketch)
{
    OnnxGraph graph = ONNX_GRAPH__INIT;
    graph.n_nodes = (size_t)sketch->nodes.count;
    graph.nodes = sketch->nodes.at;
    graph.n_initializers = (size_t)sketch->initializers.count;
    graph.initializers = sketch->initializers.at;
    graph.n_inputs = (size_t)sketch->inputs.count;
    graph.inputs = sketch->inputs.at;
    graph.n_outputs = (size_t)sketch->outputs.count;
    graph.outputs = sketch->outputs.at;
    return duplicate(&graph, 1, sizeof graph);
}

Blob *sketch_bytes(const Sketch *sketch)
{
    OnnxOpset opset = ONNX_OPSET__INIT, *opsets[] = {&opset};
    opset.has_version = true;
    opset.version = OPSET;
    OnnxModel model = ONNX_MODEL__INIT;
    model.graph = sketch_graph(sketch);
    model.n_opsets = 1;
    model.opsets = opsets;

    Blob *bytes = blob_new(onnx_model__get_packed_size(&model));
    onnx_model__pack(&model, bytes->data);
    return bytes;
}

const char *saved(const Blob *bytes)
{
    const char *path = temporary_file(NULL);
    write_file(path, bytes->data, bytes->size);
    return path;
}

Graph *import_bytes(const Blob *bytes, ImportOptions options)
{
    return import_onnx(saved(bytes), &options);
}
