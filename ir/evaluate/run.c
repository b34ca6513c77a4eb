/* Runs nodes and regions. Every tensor has one owner: a node owns its results until its region ends, and what
 * leaves a region is a copy. Constants and params are only borrowed. */
#include <assert.h>
#include <string.h>

#include "ir/build.h"
#include "ir/evaluate/compute.h"
#include "ir/evaluate/sweep.h"
#include "ir/text.h"
#include "support/text.h"

static Tensors run_region(Bindings *bindings, const Region *region);

static void release(Tensors tensors)
{
    EACH (tensor, tensors)
        blob_release(tensor.data);
}

static int64_t integer_at(const Bindings *bindings, Field field, int64_t position)
{
    Tensor tensor = tabulate(bindings, field, NULL);
    int64_t integer = scalar_read(tensor.dtype, tensor.data->data, position).i;
    blob_release(tensor.data);
    return integer;
}

/* Gives those of the symbols that stand alone on an axis of `shape` the sizes of `actual`. */
static void follow_sizes(Bindings *bindings, Exprs symbols, Shape shape, Shape actual)
{
    for (int axis = 0; axis < shape.rank && axis < actual.rank; axis++)
        if (exprs_position(symbols, shape.at[axis]) >= 0)
            set_symbol(bindings, shape.at[axis], actual.at[axis]->constant.i);
}

static void assign(Bindings *bindings, const Value *value, Tensor tensor)
{
    Shape shape = get_shape(bindings, value->shape);
    if (tensor.dtype != value->dtype || !same_shape(tensor.shape, shape))
        fail("expected a tensor of type %s%s, not %s%s", dtype_name(value->dtype), show_shape(shape),
             dtype_name(tensor.dtype), show_shape(tensor.shape));
    set_tensor(bindings, value, tensor);
}

static void receive(Bindings *bindings, Exprs symbols, Values values, Tensors tensors)
{
    for (int i = 0; i < values.count; i++)
        follow_sizes(bindings, symbols, values.at[i]->shape, tensors.at[i].shape);
    for (int i = 0; i < values.count; i++)
        assign(bindings, values.at[i], tensors.at[i]);
}

/* Shares the operand's bytes. */
static Tensor reshaped(const Bindings *bindings, const Node *node)
{
    Tensor x = get_tensor(bindings, node->arguments.at[0]);
    Shape shape = get_shape(bindings, node->results.at[0]->shape);
    if (static_count(shape) != static_count(x.shape))
        fail("%s cannot be reshaped to %s", show_shape(x.shape), show_shape(shape));
    return (Tensor){x.dtype, shape, x.data};
}

static void run_check(const Bindings *bindings, const Node *node)
{
    Blob *holds = tabulate(bindings, node->fields.at[0], NULL).data;
    const char *first = holds->data, *broken = memchr(first, false, holds->size);
    int64_t position = broken ? broken - first : -1;
    blob_release(holds);
    if (position < 0)
        return;
    int64_t details[] = {integer_at(bindings, node->fields.at[1], position),
                         integer_at(bindings, node->fields.at[2], position)};
    fail_check(node->attributes.message, ex_index(details[0]), ex_index(details[1]));
}

static void run_if(Bindings *bindings, const Node *node)
{
    const Region *taken = node->regions.at[integer_at(bindings, node->fields.at[0], 0) ? 0 : 1];
    receive(bindings, node->symbols, node->results, run_region(bindings, taken));
}

/* Joins the tensors along a new first axis, and releases them. */
static Tensor stack(Tensors layers)
{
    Tensor first = layers.at[0];
    Tensor whole = tensor_new(first.dtype, shape_insert(first.shape, 0, ex_index(layers.count)));
    for (int i = 0; i < layers.count; i++) {
        if (!same_shape(layers.at[i].shape, first.shape))
            fail("a value that the loop stacks changes its shape from %s to %s", show_shape(first.shape),
                 show_shape(layers.at[i].shape));
        memcpy((char *)whole.data->data + (size_t)i * first.data->size, layers.at[i].data->data,
               first.data->size);
    }
    release(layers);
    return whole;
}

static bool goes_on(const Node *loop, Tensors carried)
{
    return !loop->attributes.conditional || scalar_read(BOOL, carried.at[0].data->data, 0).i;
}

static void run_loop(Bindings *bindings, const Node *node)
{
    const Region *body = node->regions.at[0];
    int64_t limit = integer_at(bindings, node->fields.at[0], 0);
    Tensors carried = {0}, *layers = NEW_ARRAY(Tensors, node->results.count);
    EACH (argument, node->arguments)
        PUSH(carried, tensor_copy(get_tensor(bindings, argument)));
    EACH (symbol, node->symbols) /* what a stacked value's own sizes are, if there is no iteration */
        if (symbol->low <= 0)
            set_symbol(bindings, symbol, 0);
    for (int64_t iteration = 0;; iteration++) {
        set_symbol(bindings, node->symbols.at[0], iteration);
        receive(bindings, node->symbols, body->params, carried);
        if (iteration >= limit || !goes_on(node, carried))
            break;
        Tensors next = run_region(bindings, body);
        release(carried);
        for (int i = 0; i < next.count; i++) {
            if (i < carried.count)
                carried.at[i] = next.at[i];
            else
                PUSH(layers[i], next.at[i]);
        }
    }
    Tensors results = carried;
    for (int i = carried.count; i < node->results.count; i++) {
        const Value *value = node->results.at[i];
        PUSH(results, layers[i].count ? stack(layers[i])
                                      : tensor_new(value->dtype, get_shape(bindings, value->shape)));
    }
    receive(bindings, node->symbols, node->results, results);
}

static void run_node(Bindings *bindings, const Node *node)
{
    switch (node->op) {
    case OP_CONST: break;
    case OP_RESHAPE: set_tensor(bindings, node->results.at[0], reshaped(bindings, node)); break;
    case OP_CHECK: run_check(bindings, node); break;
    case OP_BIND:
        set_symbol(bindings, node->symbols.at[0], integer_at(bindings, node->fields.at[0], 0));
        break;
    case OP_IF: run_if(bindings, node); break;
    case OP_LOOP: run_loop(bindings, node); break;
    default: assign(bindings, node->results.at[0], compute(bindings, node));
    }
}

static Tensors run_region(Bindings *bindings, const Region *region)
{
    EACH (node, region->nodes)
        run_node(bindings, node);
    Tensors results = {0};
    EACH (result, region->results)
        PUSH(results, tensor_copy(get_tensor(bindings, result)));
    EACH (node, region->nodes)
        if (node->op != OP_CONST && node->op != OP_RESHAPE)
            EACH (result, node->results)
                blob_release(get_tensor(bindings, result).data);
    return results;
}

static bool is_static(Shape shape)
{
    return static_count(shape) >= 0;
}

bool can_evaluate(const Node *node)
{
    if (!has_property(node, COMPUTES) && node->op != OP_RESHAPE)
        return false;
    EACH (operand, node->operands)
        if (operand->node->op != OP_CONST)
            return false;
    EACH (field, node->fields)
        if (!is_static(field.shape) || ex_uses(field.element, SYMBOL))
            return false;
    return is_static(node->results.at[0]->shape);
}

Value *evaluate_node(Node *node)
{
    assert(can_evaluate(node));
    Bindings bindings = {0};
    Tensor result = node->op == OP_RESHAPE ? reshaped(&bindings, node) : compute(&bindings, node);
    return constant(result.dtype, result.shape, result.data);
}

static void check_input(const Port *port, const Value *param, Tensor input)
{
    if (input.shape.rank != param->shape.rank)
        fail("input %s has rank %d, not %d", printable(port->name), input.shape.rank, param->shape.rank);
    if (input.data->size != (size_t)(static_count(input.shape) * dtype_bytes(input.dtype)))
        fail("input %s does not have as many bytes as its shape takes", printable(port->name));
}

Tensors evaluate_graph(const Graph *graph, Tensors inputs)
{
    Values params = graph->body->params;
    if (inputs.count != params.count)
        fail("the graph has %d inputs, not %d", params.count, inputs.count);
    Bindings bindings = {0};
    if (graph->seed)
        set_symbol(&bindings, graph->seed, 0);
    Exprs symbols = {0};
    for (int i = 0; i < params.count; i++) {
        Shape shape = params.at[i]->shape;
        check_input(&graph->inputs.at[i], params.at[i], inputs.at[i]);
        for (int axis = 0; axis < shape.rank; axis++)
            ex_collect(shape.at[axis], SYMBOL, &symbols);
    }
    receive(&bindings, symbols, params, inputs);
    return run_region(&bindings, graph->body);
}
