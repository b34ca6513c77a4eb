#include "ir/clone.h"

#include <assert.h>

#include "ir/rewrite.h"
#include "support/text.h"

/* `copies` is by original: expression, value or blob. The usual traversals are of no use here, since they
 * write their memos into the expressions that they visit. */
static Expr *clone_expr(Table *copies, const Expr *e);
static void clone_node(Table *copies, const Node *node);

static Value *clone_value(Table *copies, const Value *value)
{
    if (!table_get(copies, value)) {
        assert(!value->node->placed);
        clone_node(copies, value->node);
    }
    return table_get(copies, value);
}

static Expr *clone_symbol(Table *copies, const Expr *e)
{
    Expr *copy = ex_symbol(e->symbol->name, e->low, e->high, e->symbol->likely);
    table_put(copies, e, copy);
    if (e->symbol->usual)
        copy->symbol->usual = clone_expr(copies, e->symbol->usual);
    return copy;
}

static Expr *build_copy(Table *copies, const Expr *e)
{
    Index args = {e->count};
    for (int i = 0; i < e->count; i++)
        args.at[i] = clone_expr(copies, e->args[i]);
    switch (e->op) {
    case CONSTANT: return ex_constant(e->dtype, e->constant);
    case SYMBOL: return clone_symbol(copies, e);
    case VARIABLE: return ex_variable((int)e->id, clone_expr(copies, e->extent));
    case ACC: return ex_acc(e->dtype);
    case LOAD: return ex_load(clone_value(copies, e->tensor), args);
    default: return ex_rebuild((Expr *)e, args.at);
    }
}

static Expr *clone_expr(Table *copies, const Expr *e)
{
    Expr *copy = table_get(copies, e);
    if (!copy)
        table_put(copies, e, copy = build_copy(copies, e));
    return copy;
}

static Shape clone_shape(Table *copies, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = clone_expr(copies, shape.at[axis]);
    return shape;
}

static Values clone_values(Table *copies, Values values)
{
    Values cloned = {0};
    EACH (value, values)
        PUSH(cloned, clone_value(copies, value));
    return cloned;
}

static Blob *clone_data(Table *copies, const Blob *data)
{
    Blob *view = table_get(copies, data);
    if (!view)
        table_put(copies, data, view = blob_view(data->data, data->size));
    return view;
}

static Region *clone_region(Table *copies, const Region *region)
{
    Region *copy = region_open();
    EACH (param, region->params)
        table_put(copies, param, region_param(param->dtype, clone_shape(copies, param->shape)));
    EACH (node, region->nodes)
        clone_node(copies, node);
    region_close(clone_values(copies, region->results));
    return copy;
}

static void clone_node(Table *copies, const Node *node)
{
    Node *copy = node_new(node->op);
    copy->origin = node->origin;
    copy->attributes = node->attributes;
    if (node->op == OP_CONST)
        copy->attributes.data = clone_data(copies, node->attributes.data);
    EACH (symbol, node->symbols)
        PUSH(copy->symbols, clone_expr(copies, symbol));
    EACH (field, node->fields)
        node_add_field(copy, clone_shape(copies, field.shape), clone_expr(copies, field.element));
    copy->arguments = clone_values(copies, node->arguments);
    EACH (region, node->regions)
        PUSH(copy->regions, clone_region(copies, region));
    node_update(copy);
    EACH (result, node->results)
        table_put(copies, result, node_add_result(copy, result->dtype, clone_shape(copies, result->shape)));
    place(copy);
}

static Ports clone_ports(Table *copies, Ports ports)
{
    Ports cloned = {0};
    EACH (port, ports) {
        port.shape = clone_shape(copies, port.shape);
        PUSH(cloned, port);
    }
    return cloned;
}

Graph *clone_graph(const Graph *graph)
{
    Table copies = {0};
    Cursor saved = *cursor();
    *cursor() = (Cursor){0};
    Graph *copy = duplicate(graph, 1, sizeof *graph);
    copy->inputs = clone_ports(&copies, graph->inputs);
    copy->body = clone_region(&copies, graph->body);
    copy->outputs = clone_ports(&copies, graph->outputs);
    copy->seed = graph->seed ? clone_expr(&copies, graph->seed) : NULL;
    *cursor() = saved;
    return copy;
}

/* How many of the body's nodes the values may depend on. Loops and checks after those would never die. */
static int nodes_up_to(const Region *body, Values values)
{
    Table wanted = {0};
    EACH (value, values) {
        if (!value->node->placed)
            return body->nodes.count;
        table_put(&wanted, value->node, value);
    }
    int count = body->nodes.count;
    while (count > 0 && !table_get(&wanted, body->nodes.at[count - 1]))
        count--;
    return count;
}

Graph *clone_with_outputs(const Graph *graph, Values outputs)
{
    Region body = *graph->body;
    Graph part = *graph;
    part.body = &body;
    part.outputs = (Ports){0};
    body.results = (Values){0};
    EACH (value, outputs) {
        assert(value->dtype == BOOL || dtype_info(value->dtype)->bits >= 8);
        PUSH(part.outputs, (Port){format("value %d", value_at), value->dtype, value->shape});
        PUSH(body.results, value);
    }
    int states = state_count(graph);
    for (int i = graph->outputs.count - states; i < graph->outputs.count; i++) {
        PUSH(part.outputs, graph->outputs.at[i]);
        PUSH(body.results, graph->body->results.at[i]);
    }
    if (!states) /* whose first sizes any check may tell */
        body.nodes.count = nodes_up_to(&body, outputs);
    Graph *copy = clone_graph(&part);
    remove_dead_nodes(copy);
    return copy;
}
