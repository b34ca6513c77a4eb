/* The invariants of a graph:
 *
 *   1. Each value and each symbol is defined once, before its uses, in their region or one around it. The
 *      inputs define the symbols on their axes, and the graph its seed.
 *   2. A node is placed and knows its region, a value its node, and a region the one around it.
 *   3. A node's operands are exactly what its fields, arguments and regions use from outside it.
 *   4. A node has the fields, attributes, arguments, regions, results and symbols that its operation needs,
 *      with types and shapes that fit; a constant has the bytes of its type and shape. See verify_node.c.
 *   5. A size is an INDEX made of constants and symbols alone. No tensor is of type INDEX.
 *   6. The variables in a field are its own axes, with the very same extents.
 *   7. `acc` is only in a result, a score or a weight, never in a map's, and is of the node's acc_type.
 *   8. A load has the type of its tensor, and an INDEX for each axis. Nothing is of the kernel language.
 *   9. Each param and result of the body has a port, which describes it. An input's axes are constants or
 *      symbols. The states are the last inputs and outputs, in pairs.
 *
 * Sizes that a run-time check ties together stay different expressions, so two sizes fail to fit only if they
 * provably differ. */
#include "ir/verify.h"

#include "ir/text.h"
#include "support/table.h"
#include "support/text.h"

/* Of a value or a symbol. */
typedef struct {
    int number;
    bool visible;
    const Node *user; /* the last node that listed it as an operand */
} Definition;

typedef struct {
    const Graph *graph;
    Table definitions;
    LIST(Definition *) visible;
    int values;

    /* An expression is walked once in each field; one of symbols alone, once until a region ends. */
    Table walked;
    int64_t clock, region_time;

    /* For the message. */
    const Node *node;
    int number;
} Verifier;

/* What the expression in hand may mention. */
typedef struct {
    const Shape *shape; /* NULL in a size */
    DType acc;
    int64_t time;
} Setting;

static const uint64_t data_ops = OP_BIT(VARIABLE) | OP_BIT(ACC) | OP_BIT(LOAD) | OP_BIT(LOCAL) | OP_BIT(READ);

static void verify_region(Verifier *v, const Region *region);

static Definition *define(Verifier *v, const void *key, const char *what)
{
    if (table_get(&v->definitions, key))
        fail("%s is defined twice", what);
    Definition *definition = NEW(Definition);
    definition->visible = true;
    table_put(&v->definitions, key, definition);
    PUSH(v->visible, definition);
    return definition;
}

static void define_symbol(Verifier *v, Expr *symbol)
{
    if (symbol->op != SYMBOL)
        fail("%s is not a symbol", show_expr(symbol));
    define(v, symbol, show_expr(symbol));
}

static Definition *use_value(const Verifier *v, const Value *value)
{
    Definition *definition = table_get(&v->definitions, value);
    if (!definition)
        fail("a value of type %s%s is used before it is defined", dtype_name(value->dtype),
             show_shape(value->shape));
    if (!definition->visible)
        fail("%%%d is used outside its region", definition->number);
    return definition;
}

static void verify_load(const Verifier *v, const Expr *load)
{
    int number = use_value(v, load->tensor)->number;
    if (load->dtype != load->tensor->dtype || load->count != load->tensor->shape.rank)
        fail("a load from %%%d does not have its type and rank", number);
    for (int axis = 0; axis < load->count; axis++)
        if (load->args[axis]->dtype != INDEX)
            fail("a position in %%%d is not an index", number);
}

static void verify_leaf(const Verifier *v, const Setting *setting, Expr *e)
{
    if (e->op == SYMBOL) {
        const Definition *definition = table_get(&v->definitions, e);
        if (!definition || !definition->visible)
            fail("symbol %s is not defined here", show_expr(e));
    } else if (e->op == VARIABLE) {
        if (e->id < 0 || e->id >= setting->shape->rank || e->extent != setting->shape->at[e->id])
            fail("%s of extent %s is not an axis of %s", show_expr(e), show_expr(e->extent),
                 show_shape(*setting->shape));
    } else if (e->op == ACC && e->dtype != setting->acc) {
        fail(setting->acc ? "acc has the wrong type, %s" : "an acc of type %s has no meaning in this field",
             dtype_name(e->dtype));
    } else if (e->op == LOCAL || e->op == READ) {
        fail("%s belongs in a kernel", show_expr(e));
    }
}

static void verify_expr(Verifier *v, const Setting *setting, Expr *e)
{
    if (is_constant(e))
        return;
    int64_t now = e->uses & data_ops ? setting->time : v->region_time;
    int64_t *walked = table_get(&v->walked, e);
    if (!walked)
        table_put(&v->walked, e, walked = NEW(int64_t));
    else if (*walked == now)
        return;
    *walked = now;
    if (e->op == LOAD)
        verify_load(v, e);
    verify_leaf(v, setting, e);
    for (int i = 0; i < e->count; i++)
        verify_expr(v, setting, e->args[i]);
}

static void verify_shape(Verifier *v, Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        Expr *size = shape.at[axis];
        if (size->dtype != INDEX || size->uses & data_ops)
            fail("%s is not a size: an index of constants and symbols", show_expr(size));
        verify_expr(v, &(Setting){0}, size);
    }
}

static void verify_fields(Verifier *v, const Node *node)
{
    for (int i = 0; i < node->fields.count; i++) {
        const Field *field = &node->fields.at[i];
        bool has_acc = i == RESULT || (node->op == OP_ATTENTION && i >= SCORE);
        verify_shape(v, field->shape);
        verify_expr(v, &(Setting){&field->shape, has_acc ? acc_type(node) : NO_TYPE, ++v->clock},
                    field->element);
    }
}

static void verify_operands(const Verifier *v, const Node *node)
{
    Node fresh = *node;
    fresh.operands = (Values){0};
    node_update(&fresh);
    bool current = fresh.operands.count == node->operands.count;
    EACH (operand, node->operands)
        use_value(v, operand)->user = node;
    EACH (operand, fresh.operands)
        current &= use_value(v, operand)->user == node;
    if (!current)
        fail("the operands are out of date");
}

static void define_value(Verifier *v, const Value *value, int number)
{
    if (value->dtype == INDEX || dtype_info(value->dtype)->kind == KIND_NONE)
        fail("%%%d does not have the type of a tensor", number);
    verify_shape(v, value->shape);
    define(v, value, "a value")->number = number;
}

static void verify_inner_regions(Verifier *v, const Node *node)
{
    int number = v->number, outer = v->visible.count;
    EACH (region, node->regions) {
        if (region->parent != node->region)
            fail("a region does not know the one around it");
        verify_region(v, region);
        while (v->visible.count > outer)
            v->visible.at[--v->visible.count]->visible = false;
        v->region_time = ++v->clock;
        v->node = node;
        v->number = number;
    }
}

static void define_symbols(Verifier *v, const Node *node)
{
    EACH (symbol, node->symbols)
        define_symbol(v, symbol);
}

static void verify_placed(Verifier *v, const Node *node, const Region *region)
{
    v->node = node;
    v->number = v->values;
    v->values += node->results.count;
    if (!node->placed || node->region != region || node->op == OP_PARAM)
        fail("the node does not belong in this region");
    verify_node(node);
    verify_fields(v, node);
    if (node->op == OP_LOOP) /* whose body uses them */
        define_symbols(v, node);
    verify_inner_regions(v, node);
    if (node->op != OP_LOOP)
        define_symbols(v, node);
    verify_operands(v, node);
    for (int i = 0; i < node->results.count; i++) {
        if (node->results.at[i]->node != node)
            fail("a result belongs to another node");
        define_value(v, node->results.at[i], v->number + i);
    }
}

static void verify_region(Verifier *v, const Region *region)
{
    const Node *owner = v->node;
    int number = v->number;
    EACH (param, region->params) {
        if (param->node->op != OP_PARAM || param->node->region != region)
            fail("a param belongs to another node or region");
        define_value(v, param, v->values++);
    }
    EACH (node, region->nodes)
        verify_placed(v, node, region);
    v->node = owner;
    v->number = number;
    EACH (result, region->results)
        use_value(v, result);
}

static void verify_ports(Verifier *v, Ports ports, Values values)
{
    if (ports.count != values.count)
        fail("there are %d ports for %d values", ports.count, values.count);
    for (int i = 0; i < ports.count; i++) {
        const Port *port = &ports.at[i];
        const Value *value = values.at[i];
        verify_shape(v, port->shape);
        bool packed = dtype_info(port->dtype)->bits < 8;
        if (packed ? value->dtype != U8 || value->shape.rank != 1
                   : value->dtype != port->dtype || shapes_differ(value->shape, port->shape))
            fail("port %s does not describe its value", printable(port->name));
    }
}

static void verify_states(const Graph *graph)
{
    int states = state_count(graph);
    for (int i = 1; i <= states || i <= graph->outputs.count; i++) {
        const Port *past = i <= states ? &graph->inputs.at[graph->inputs.count - i] : &(Port){0};
        const Port *present =
            i <= graph->outputs.count ? &graph->outputs.at[graph->outputs.count - i] : &(Port){0};
        if ((i <= states && past->role == PORT_ORDINARY) || past->role != present->role ||
            past->moved_axis != present->moved_axis)
            fail("the states are not the last inputs and outputs, in pairs");
    }
}

static void verify_body(void *verifier)
{
    Verifier *v = verifier;
    const Graph *graph = v->graph;
    if (graph->seed)
        define_symbol(v, graph->seed);
    EACH (port, graph->inputs)
        for (int axis = 0; axis < port.shape.rank; axis++)
            if (!is_constant(port.shape.at[axis]) && !table_get(&v->definitions, port.shape.at[axis]))
                define_symbol(v, port.shape.at[axis]);
    verify_ports(v, graph->inputs, graph->body->params);
    verify_region(v, graph->body);
    verify_ports(v, graph->outputs, graph->body->results);
    verify_states(graph);
}

static const char *describe(const Node *node, int number)
{
    Text text = {0};
    if (node->results.count)
        text_print(&text, " at %%%d = %s", number, ops[node->op].name);
    else
        text_print(&text, " at the %s before %%%d", ops[node->op].name, number);
    Origins sources = origin_sources(node->origin);
    if (sources.count)
        text_print(&text, " (from %s %s)", printable(sources.at[0]->type), printable(sources.at[0]->name));
    return text_string(&text);
}

void verify_graph(const Graph *graph)
{
    Verifier v = {graph};
    const char *context = set_failure_context(NULL);
    const char *problem = attempt(verify_body, &v);
    set_failure_context(context);
    if (problem)
        fail("invalid graph%s: %s", v.node ? describe(v.node, v.number) : "", problem);
}
