#include "ir/graph.h"

#include <assert.h>

#define OP_INFO(enumerator, name, fields, properties) {#name, fields, properties},
const OpInfo ops[OP_COUNT] = {OPS(OP_INFO)};

typedef struct {
    Cursor cursor;
    int values;
    bool open;
} Builder;

static _Thread_local Builder builder;

static void close_builder(void *unused)
{
    (void)unused;
    builder = (Builder){0};
}

Cursor *cursor(void)
{
    if (!builder.open) {
        defer(close_builder, NULL);
        builder.open = true;
    }
    return &builder.cursor;
}

int state_count(const Graph *graph)
{
    int count = 0;
    EACH (port, graph->inputs)
        count += port.role != PORT_ORDINARY;
    return count;
}

Region *region_open(void)
{
    Region *region = NEW(Region);
    region->parent = cursor()->region;
    cursor()->region = region;
    return region;
}

Value *region_param(DType dtype, Shape shape)
{
    Node *node = node_new(OP_PARAM);
    node->placed = true;
    PUSH(node->region->params, node_add_result(node, dtype, shape));
    return node->results.at[0];
}

void region_close(Values results)
{
    Region *region = cursor()->region;
    EACH (result, results) {
        place(result->node);
        result->uses++;
        PUSH(region->results, result);
    }
    cursor()->region = region->parent;
}

Node *node_new(Op op)
{
    Node *node = NEW(Node);
    node->op = op;
    node->region = cursor()->region;
    node->origin = cursor()->origin;
    assert(node->region);
    return node;
}

void node_add_field(Node *node, Shape shape, Expr *element)
{
    int fields = ops[node->op].fields;
    if (!node->fields.capacity && fields > 0) { /* fields are large, so leave no slack */
        node->fields.at = NEW_ARRAY(Field, fields);
        node->fields.capacity = fields;
    }
    PUSH(node->fields, (Field){shape, element});
}

Value *node_add_result(Node *node, DType dtype, Shape shape)
{
    assert(dtype != INDEX);
    Value *value = NEW(Value);
    *value = (Value){.dtype = dtype, .shape = shape, .node = node, .number = builder.values++};
    PUSH(node->results, value);
    return value;
}

Node *node_copy(const Node *node)
{
    assert(node->regions.count == 0);
    Node *copy = node_new(node->op);
    copy->attributes = node->attributes;
    copy->origin = origin_merge(node->origin, copy->origin);
    EACH (field, node->fields)
        node_add_field(copy, field.shape, field.element);
    EACH (argument, node->arguments)
        PUSH(copy->arguments, argument);
    return copy;
}

Value *node_finish(Node *node)
{
    node_update(node);
    if (has_property(node, COMPUTES))
        node_add_result(node, node->fields.at[RESULT].element->dtype, node->fields.at[RESULT].shape);
    if (has_property(node, HAS_EFFECT))
        place(node);
    return node->results.count ? node->results.at[0] : NULL;
}

/* A value remembers where it was last put, so that a node with thousands of operands needs no search. */
static void add_operand(Node *node, Value *value)
{
    if (value->slot < node->operands.count && node->operands.at[value->slot] == value)
        return;
    value->slot = node->operands.count;
    PUSH(node->operands, value);
}

static void add_captures(Node *node, const Region *region)
{
    EACH (inner, region->nodes)
        EACH (operand, inner->operands)
            if (operand->node->region != region)
                add_operand(node, operand);
    EACH (result, region->results)
        if (result->node->region != region)
            add_operand(node, result);
}

void node_update(Node *node)
{
    node->operands.count = 0;
    EACH (argument, node->arguments)
        add_operand(node, argument);
    /* The result's field goes last, so that a walk meets a node's main inputs before those of its
     * epilogue. */
    for (int i = 1; i <= node->fields.count; i++) {
        Exprs loads = ex_find(node->fields.at[i % node->fields.count].element, LOAD);
        EACH (load, loads)
            add_operand(node, load->tensor);
    }
    EACH (region, node->regions)
        add_captures(node, region);
}

static Node *first_floating_operand(const Node *node)
{
    EACH (operand, node->operands)
        if (!operand->node->placed)
            return operand->node;
    return NULL;
}

void place(Node *node)
{
    Nodes waiting = {0}; /* rather than recursion: chains can be as long as the graph */
    while (!node->placed) {
        Node *needed = first_floating_operand(node);
        if (needed) {
            PUSH(waiting, node);
            node = needed;
            continue;
        }
        EACH (operand, node->operands)
            operand->uses++;
        node->placed = true;
        PUSH(node->region->nodes, node);
        if (waiting.count)
            node = waiting.at[--waiting.count];
    }
}

void *constant_data(const Value *constant)
{
    assert(constant->node->op == OP_CONST);
    return constant->node->attributes.data->data;
}

int result_position(const Value *value)
{
    int position = 0;
    while (value->node->results.at[position] != value)
        position++;
    return position;
}

bool has_property(const Node *node, int property)
{
    return (ops[node->op].properties & property) != 0;
}

bool has_epilogue(const Node *node)
{
    return has_property(node, COMPUTES) && node->fields.at[RESULT].element->op != ACC;
}

DType acc_type(const Node *node)
{
    if (node->op == OP_MAP || !has_property(node, COMPUTES))
        return NO_TYPE;
    return node->op == OP_SORT ? I64 : node->fields.at[SOURCE].element->dtype;
}

Field field_of(Value *value)
{
    return (Field){value->shape, ex_load(value, index_over(value->shape))};
}

Expr *field_at(Field field, Index index)
{
    assert(index.rank == field.shape.rank);
    return ex_at(field.element, index);
}

const Origin *origin_new(const char *name, const char *type)
{
    return duplicate(&(Origin){.name = name, .type = type}, 1, sizeof(Origin));
}

const Origin *origin_merge(const Origin *first, const Origin *second)
{
    if (!first || !second || first == second)
        return first ? first : second;
    if (first->incidental || second->incidental)
        return second->incidental ? first : second;
    return duplicate(&(Origin){.first = first, .second = second}, 1, sizeof(Origin));
}

Value *incidental(Value *view)
{
    const Origin *origin = view->node->origin;
    if (origin && !view->node->placed && view->node->op == OP_MAP &&
        view->node->fields.at[RESULT].element->op == LOAD)
        view->node->origin = duplicate(&(Origin){NULL, NULL, origin, origin, true}, 1, sizeof(Origin));
    return view;
}

Origins origin_sources(const Origin *origin)
{
    Origins sources = {0}, pending = {0};
    Table seen = {0};
    if (origin)
        PUSH(pending, origin);
    while (pending.count) {
        origin = pending.at[--pending.count];
        if (table_get(&seen, origin))
            continue;
        table_put(&seen, origin, &seen);
        if (origin->first) {
            PUSH(pending, origin->second);
            PUSH(pending, origin->first);
        } else {
            PUSH(sources, origin);
        }
    }
    return sources;
}

Values values_from(Value *const *items, int count)
{
    return (Values){duplicate(items, (size_t)count, sizeof(Value *)), count, count};
}
