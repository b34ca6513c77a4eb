#include "ir/rewrite.h"

#include <assert.h>
#include <string.h>

#include "ir/index.h"
#include "ir/products.h"
#include "support/table.h"

static Value *current(Value *value)
{
    while (value->replacement)
        value = value->replacement;
    return value;
}

static Expr *redirect_load(Expr *e, void *unused)
{
    (void)unused;
    return e->op == LOAD && e->tensor->replacement ? ex_load(current(e->tensor), load_index(e)) : e;
}

static void redirect_values(Values values)
{
    for (int i = 0; i < values.count; i++)
        values.at[i] = current(values.at[i]);
}

static void redirect_operands(Node *node)
{
    bool stale = node->regions.count > 0;
    EACH (operand, node->operands)
        stale |= operand->replacement != NULL;
    if (!stale)
        return;
    for (Field *field = node->fields.at; field && field < node->fields.at + node->fields.count; field++)
        field->element = ex_rewrite(field->element, OP_BIT(LOAD), redirect_load, NULL);
    redirect_values(node->arguments);
    node_update(node);
}

static void replace(Node *node, Value *better)
{
    Value *old = node->results.at[0];
    assert(node->results.count == 1 && better->dtype == old->dtype && better->shape.rank == old->shape.rank);
    place(better->node);
    EACH (operand, node->operands)
        operand->uses--;
    better->uses += old->uses;
    old->replacement = better;
}

static void rewrite_region(Region *region, NodeRule *rule, void *context)
{
    Nodes nodes = region->nodes;
    region->nodes = (Nodes){0};
    EACH (node, nodes) {
        EACH (inner, node->regions)
            rewrite_region(inner, rule, context);
        redirect_operands(node);
        *cursor() = (Cursor){region, node->origin};
        Value *better = rule(node, context);
        if (better && better->node != node)
            replace(node, better);
        else
            PUSH(region->nodes, node);
    }
    redirect_values(region->results);
}

void rewrite_graph(Graph *graph, NodeRule *rule, void *context)
{
    Cursor saved = *cursor();
    rewrite_region(graph->body, rule, context);
    *cursor() = saved;
}

typedef struct {
    NodeRule *rule;
    void *context;
    Table readers; /* by blob, since constants share their bytes */
    Table made;    /* the rule's blobs, by content */
} WeightRule;

static void add_readers(Table *readers, const Value *value, int change)
{
    if (value->node->op != OP_CONST)
        return;
    Blob *data = value->node->attributes.data;
    int *count = table_get(readers, data);
    if (!count)
        table_put(readers, data, count = NEW(int));
    *count += change;
    if (*count == 0)
        blob_release(data);
}

static void count_readers(Table *readers, const Region *region)
{
    EACH (node, region->nodes) {
        if (node->op == OP_CONST)
            add_readers(readers, node->results.at[0], node->results.at[0]->uses);
        EACH (inner, node->regions)
            count_readers(readers, inner);
    }
}

/* What the rule makes of one weight for each of its readers is kept once. */
static void share_new_constants(WeightRule *weights, Nodes placed)
{
    LIST(Blob *) spare = {0};
    EACH (node, placed) {
        Blob *data = node->op == OP_CONST ? node->attributes.data : NULL;
        if (!data || !data->size || table_get(&weights->readers, data))
            continue;
        uint64_t hash = hash_bytes(data->data, data->size);
        Blob *earlier = table_find(&weights->made, hash, data, same_bytes);
        if (!earlier) {
            table_store(&weights->made, hash, data, same_bytes, data);
        } else if (earlier != data) {
            node->attributes.data = earlier;
            PUSH(spare, data);
        }
    }
    EACH (data, spare)
        blob_release(data);
}

/* The last product among the new nodes, or else the first reduction. */
static void pass_on_flops(const Node *old, Nodes placed)
{
    Node *heir = NULL;
    EACH (node, placed)
        if (is_product(node) || node->op == OP_ATTENTION || (node->op == OP_REDUCE && !heir))
            heir = node;
    if (heir && old->flops)
        heir->flops = heir->flops ? ex_add(heir->flops, old->flops) : old->flops;
}

static Value *apply_and_release(Node *node, void *context)
{
    WeightRule *weights = context;
    const Nodes *placed = &cursor()->region->nodes;
    int first_new = placed->count;
    Value *better = weights->rule(node, weights->context);
    if (!better || better->node == node)
        return NULL;
    place(better->node);
    if (placed->count > first_new) {
        Nodes added = {placed->at + first_new, placed->count - first_new};
        share_new_constants(weights, added);
        pass_on_flops(node, added);
    }
    for (int i = first_new; i < placed->count; i++)
        EACH (operand, placed->at[i]->operands)
            add_readers(&weights->readers, operand, 1);
    add_readers(&weights->readers, better, node->results.at[0]->uses);
    EACH (operand, node->operands)
        add_readers(&weights->readers, operand, -1);
    return better;
}

void rewrite_weights(Graph *graph, NodeRule *rule, void *context)
{
    WeightRule weights = {rule, context};
    remove_dead_nodes(graph);
    count_readers(&weights.readers, graph->body);
    rewrite_graph(graph, apply_and_release, &weights);
    remove_dead_nodes(graph);
}

typedef struct {
    Table live_data;
    LIST(Blob *) dead_data;
} Sweep;

static void clear_uses(Region *region)
{
    EACH (param, region->params)
        param->uses = 0;
    EACH (node, region->nodes) {
        EACH (result, node->results)
            result->uses = 0;
        EACH (inner, node->regions)
            clear_uses(inner);
    }
}

static void sweep_region(Region *region, Sweep *sweep)
{
    EACH (result, region->results)
        result->uses++;
    if (!region->nodes.count)
        return;
    Node **end = region->nodes.at + region->nodes.count, **first = end;
    for (int i = region->nodes.count - 1; i >= 0; i--) {
        Node *node = region->nodes.at[i];
        bool live = has_property(node, HAS_EFFECT) || node->results.at[0]->uses > 0;
        if (node->op == OP_CONST && live)
            table_put(&sweep->live_data, node->attributes.data, node);
        else if (node->op == OP_CONST)
            PUSH(sweep->dead_data, node->attributes.data);
        if (!live)
            continue;
        EACH (inner, node->regions)
            sweep_region(inner, sweep);
        if (node->regions.count)
            node_update(node);
        EACH (operand, node->operands)
            operand->uses++;
        *--first = node;
    }
    region->nodes = (Nodes){first, (int)(end - first), (int)(end - first)};
}

void remove_dead_nodes(Graph *graph)
{
    Sweep sweep = {0};
    clear_uses(graph->body);
    sweep_region(graph->body, &sweep);
    EACH (data, sweep.dead_data)
        if (!table_get(&sweep.live_data, data))
            blob_release(data);
}

static void move_to_start(Region *region, Node *node)
{
    Nodes *old = &node->region->nodes;
    int position = 0;
    while (old->at[position] != node)
        position++;
    memmove(old->at + position, old->at + position + 1, (size_t)(--old->count - position) * sizeof(Node *));
    PUSH(region->nodes, node);
    memmove(region->nodes.at + 1, region->nodes.at, (size_t)(region->nodes.count - 1) * sizeof(Node *));
    region->nodes.at[0] = node;
    node->region = region;
}

void hoist_constants(Graph *graph, Expr *e)
{
    Exprs loads = ex_find(e, LOAD);
    EACH (load, loads) {
        place(load->tensor->node);
        move_to_start(graph->body, load->tensor->node);
    }
}

Expr *look_through(Expr *load)
{
    if (load->op != LOAD)
        return load;
    const Node *node = load->tensor->node;
    if (node->op == OP_MAP)
        return field_at(node->fields.at[RESULT], load_index(load));
    if (node->op != OP_RESHAPE)
        return load;
    Value *source = node->arguments.at[0];
    return ex_load(source, reshape_index(load_index(load), load->tensor->shape, source->shape));
}

bool is_strided_load(Expr *e)
{
    if (e->op != LOAD)
        return false;
    Expr *position = flatten(load_index(e), e->tensor->shape);
    Exprs variables = ex_find(position, VARIABLE);
    EACH (variable, variables) {
        Expr *stride = index_stride(position, variable);
        if (!stride || stride->variables)
            return false;
    }
    return !ex_uses(position, LOAD);
}
