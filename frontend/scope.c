/* Local functions are inlined here, so that operators never see them. */
#include "frontend/scope.h"

#include <string.h>

#include "ir/known.h"
#include "support/text.h"

void set_item(Scope *scope, const char *name, Item item)
{
    table_put_name(&scope->items, name, duplicate(&item, 1, sizeof item));
}

Item get_item(const Scope *scope, const char *name)
{
    for (; *name && scope; scope = scope->outer) {
        const Item *item = table_get_name(&scope->items, name);
        if (item)
            return *item;
    }
    return (Item){ITEM_ABSENT};
}

static bool awaits_initializer(const Scope *scope, const char *name)
{
    const Item *item = table_get_name(&scope->items, name);
    return is_needed(scope->body, name) && (!item || item->kind == ITEM_ABSENT);
}

static void import_initializers(Scope *scope, const OnnxGraph *graph)
{
    Source *source = &scope->model->source;
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const OnnxTensor *dense = graph->initializers[i];
        if (awaits_initializer(scope, dense->name))
            set_item(scope, dense->name, tensor_item(constant_of(decode_tensor(source, dense))));
    }
    for (size_t i = 0; i < graph->n_sparse_initializers; i++) {
        const OnnxSparse *sparse = graph->sparse_initializers[i];
        if (sparse->values && awaits_initializer(scope, sparse->values->name))
            set_item(scope, sparse->values->name, tensor_item(constant_of(decode_sparse(source, sparse))));
    }
}

static const OnnxAttribute *attribute_named(OnnxAttribute *const *attributes, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(attributes[i]->name, name) == 0)
            return attributes[i];
    return NULL;
}

FoundAttribute find_attribute(const Import *in, const char *name)
{
    const Scope *scope = in->scope;
    const OnnxAttribute *own = attribute_named(in->node->attributes, in->node->n_attributes, name);
    if (!own || !*own->reference)
        return (FoundAttribute){own, scope};
    if (!scope->function)
        fail("attribute '%s' refers to a function's, but the node is in none", printable(name));
    FoundAttribute passed = find_attribute(scope->call, own->reference);
    if (passed.value)
        return passed;
    const OnnxFunction *function = scope->function;
    return (FoundAttribute){attribute_named(function->defaults, function->n_defaults, own->reference), scope};
}

Items import_subgraph(const Import *in, const char *name, Items arguments)
{
    need_attr(in, name);
    Model *model = in->scope->model;
    const Body *body = subgraph_body(model, attribute(in, name, ATTR_GRAPH)->graph);
    const Scope *outer = find_attribute(in, name).scope;
    Scope inner = {model, body, outer, outer->function, outer->call, in->scope->depth + 1};
    return import_body(&inner, arguments);
}

static void call_function(Import *in, const OnnxFunction *function)
{
    Model *model = in->scope->model;
    Scope inner = {model, function_body(model, function), NULL, function, in, in->scope->depth + 1};
    Items results = import_body(&inner, in->inputs);
    for (int k = 0; k < results.count && k < in->outputs.count; k++)
        in->outputs.at[k] = results.at[k];
}

void check_attributes(const Operator *row, const OnnxNode *node)
{
    for (size_t i = 0; row->attributes && i < node->n_attributes; i++) {
        const char *name = node->attributes[i]->name;
        if (!strstr(format("|%s|", row->attributes), format("|%s|", name)))
            fail("attribute '%s' is not supported", printable(name));
    }
}

static void run_row(Import *in)
{
    for (int k = in->row->most_inputs; k < in->inputs.count; k++)
        if (has_input(in, k))
            fail("it has %d inputs, but takes at most %d", in->inputs.count, in->row->most_inputs);

    Value *first = in->row->import(in);
    if (first && in->row->flags & WIDENED) {
        DType stored = in->inputs.at[0].tensor->dtype;
        first = first->dtype == dtype_info(stored)->arithmetic ? cast(stored, first) : first;
    }
    if (first)
        set_output(in, 0, first);
}

static Value *apply_in_domain(const Import *in, const char *domain, const char *type, Values inputs)
{
    OnnxNode named = {.domain = format("%s", domain), .type = format("%s", type)};
    const Operator *row = find_operator(in->scope->model, &named);
    Import call = {.node = in->node, .row = row, .opset = newest_opset(row), .scope = in->scope};
    EACH (x, inputs)
        PUSH(call.inputs, x ? tensor_item(x) : (Item){ITEM_ABSENT});
    PUSH(call.outputs, (Item){ITEM_ABSENT});
    run_row(&call);
    return call.outputs.at[0].tensor;
}

Value *apply_operator(const Import *in, const char *type, Values inputs)
{
    return apply_in_domain(in, "", type, inputs);
}

Value *apply_microsoft_operator(const Import *in, const char *type, Values inputs)
{
    return apply_in_domain(in, "com.microsoft", type, inputs);
}

static void call_operator(Import *in)
{
    Model *model = in->scope->model;
    in->row = find_operator(model, in->node);
    if (!in->row) /* in a graph that is an attribute's default, which the survey does not see */
        fail("the operator is unsupported");
    in->opset = (int)find_opset(model, in->scope->function, in->node);
    check_attributes(in->row, in->node);
    run_row(in);
}

/* Keeps the file's order. What is known before the model runs floats on, and mostly is never needed. */
static void settle(Value *tensor)
{
    if (!known_elements(tensor) && tensor->node->op != OP_CONST && tensor->node->op != OP_PARAM)
        place(tensor->node);
}

static const char *full_name(const Scope *scope, const OnnxNode *node)
{
    const char *name = node_name(node);
    return scope->call ? format("%s/%s", full_name(scope->call->scope, scope->call->node), name) : name;
}

void enter_node(const Scope *scope, const OnnxNode *node)
{
    set_failure_context(printable(format("%s: node '%s' (%s)", scope->model->source.path,
                                         full_name(scope, node), qualified_type(node))));
}

void import_node(Scope *scope, const OnnxNode *node)
{
    enter_node(scope, node);
    cursor()->origin = origin_new(full_name(scope, node), qualified_type(node));

    Import in = {.node = node, .scope = scope};
    for (size_t k = 0; k < node->n_inputs; k++)
        PUSH(in.inputs, get_item(scope, node->inputs[k]));
    for (size_t k = 0; k < node->n_outputs; k++)
        PUSH(in.outputs, (Item){ITEM_ABSENT});
    const OnnxFunction *function = find_function(scope->model, node);
    if (function)
        call_function(&in, function);
    else
        call_operator(&in);

    for (int k = 0; k < in.outputs.count; k++) {
        if (!wants_output(&in, k))
            continue;
        Item item = in.outputs.at[k];
        if (item.kind == ITEM_ABSENT)
            fail("it cannot give output %d, '%s'", k, printable(node->outputs[k]));
        if (item.kind == ITEM_TENSOR)
            settle(item.tensor);
        set_item(scope, node->outputs[k], item);
    }
}

Items import_body(Scope *scope, Items arguments)
{
    const Body *body = scope->body;
    if (scope->depth > MAX_NESTING)
        fail("subgraphs and functions are nested more than %d deep, which is the limit", MAX_NESTING);
    if (arguments.count > body->inputs.count)
        fail("%d inputs are given to a body that takes %d", arguments.count, body->inputs.count);
    for (int k = 0; k < body->inputs.count; k++)
        set_item(scope, body->inputs.at[k], k < arguments.count ? arguments.at[k] : (Item){ITEM_ABSENT});
    if (body->graph)
        import_initializers(scope, body->graph);

    const char *context = failure_context();
    const Origin *origin = cursor()->origin;
    EACH (node, body->nodes)
        import_node(scope, node);
    cursor()->origin = origin;
    set_failure_context(context);

    Items results = {0};
    EACH (name, body->outputs) {
        PUSH(results, get_item(scope, name));
        if (results.at[name_at].kind == ITEM_ABSENT)
            fail("the output '%s' is an input that was not given", printable(name));
    }
    return results;
}
