/* Nodes keep the file's order where that can run. The search has a stack of its own, since a chain of nodes
 * may be millions long. */
#include "frontend/body.h"

#include "support/text.h"

typedef struct {
    const OnnxNode *node;
    Strings uses; /* its inputs, and what its subgraphs capture */
    int searched; /* so many of them */
    enum { UNSEEN, OPEN, ORDERED } state;
    bool needed;
} Vertex;

typedef LIST(Vertex *) Vertices;

typedef struct {
    Vertex *producer; /* NULL for an input, an initializer or a capture */
    bool needed;
} Definition;

static Definition *definition_of(const Body *body, const char *name)
{
    return table_get_name(&body->definitions, name);
}

static Definition *define(Body *body, const char *name, Vertex *producer)
{
    if (definition_of(body, name))
        fail("the name '%s' is defined twice", printable(name));
    Definition *definition = NEW(Definition);
    definition->producer = producer;
    if (*name)
        table_put_name(&body->definitions, name, definition);
    return definition;
}

/* An initializer may be listed as an input too, once. */
static void define_leaves(Body *body)
{
    const OnnxGraph *graph = body->graph;
    for (size_t i = 0; graph && i < graph->n_initializers; i++)
        define(body, graph->initializers[i]->name, NULL);
    for (size_t i = 0; graph && i < graph->n_sparse_initializers; i++)
        if (graph->sparse_initializers[i]->values)
            define(body, graph->sparse_initializers[i]->values->name, NULL);
    Table listed = {0};
    EACH (name, body->inputs) {
        if (!definition_of(body, name) || table_get_name(&listed, name))
            define(body, name, NULL);
        table_put_name(&listed, name, body);
    }
}

Strings names_used(Model *model, const OnnxNode *node)
{
    Strings uses = {0};
    for (size_t i = 0; i < node->n_inputs; i++)
        if (*node->inputs[i])
            PUSH(uses, node->inputs[i]);
    for (size_t i = 0; i < node->n_attributes; i++) {
        const OnnxGraph *graph = node->attributes[i]->graph;
        Strings captures = graph ? subgraph_body(model, graph)->captures : (Strings){0};
        EACH (name, captures)
            PUSH(uses, name);
    }
    return uses;
}

static const char *describe(const OnnxNode *node)
{
    return printable(format("node '%s' (%s)", node_name(node), qualified_type(node)));
}

/* Appends what `root` depends on, and then itself. Only a subgraph may use names that it does not define. */
static void search(const Body *body, bool may_capture, Vertex *root, Vertices *stack, Vertices *order)
{
    root->state = OPEN;
    PUSH(*stack, root);
    while (stack->count) {
        Vertex *top = stack->at[stack->count - 1];
        if (top->searched == top->uses.count) {
            top->state = ORDERED;
            stack->count--;
            PUSH(*order, top);
            continue;
        }
        const char *name = top->uses.at[top->searched++];
        const Definition *definition = definition_of(body, name);
        if (!definition && !may_capture)
            fail("%s uses '%s', which is never defined", describe(top->node), printable(name));
        Vertex *producer = definition ? definition->producer : NULL;
        if (producer && producer->state == OPEN)
            fail("the graph has a cycle: %s depends on its own output '%s'", describe(producer->node),
                 printable(name));
        if (producer && producer->state == UNSEEN) {
            producer->state = OPEN;
            PUSH(*stack, producer);
        }
    }
}

static void mark_needed(Body *body, Strings names)
{
    EACH (name, names) {
        Definition *definition = definition_of(body, name);
        if (!definition) {
            definition = define(body, name, NULL);
            PUSH(body->captures, name);
        }
        definition->needed = true;
        if (definition->producer)
            definition->producer->needed = true;
    }
}

static Body *arrange(Model *model, Body start, OnnxNode *const *nodes, size_t count, bool may_capture)
{
    Body *body = duplicate(&start, 1, sizeof start);
    define_leaves(body);
    Vertex *vertices = NEW_ARRAY(Vertex, count);
    for (size_t i = 0; i < count; i++) {
        vertices[i] = (Vertex){nodes[i], names_used(model, nodes[i])};
        for (size_t k = 0; k < nodes[i]->n_outputs; k++)
            define(body, nodes[i]->outputs[k], &vertices[i]);
    }
    EACH (name, body->outputs)
        if (!definition_of(body, name) && (!may_capture || !*name))
            fail("the output '%s' is never defined", printable(name));

    Vertices stack = {0}, order = {0};
    for (size_t i = 0; i < count; i++)
        if (vertices[i].state == UNSEEN)
            search(body, may_capture, &vertices[i], &stack, &order);
    mark_needed(body, body->outputs);
    for (int i = order.count - 1; i >= 0; i--)
        if (order.at[i]->needed)
            mark_needed(body, order.at[i]->uses);
    EACH (vertex, order)
        if (vertex->needed)
            PUSH(body->nodes, vertex->node);
    return body;
}

Strings declared_names(OnnxDeclaration *const *declarations, size_t count)
{
    Strings names = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(names, declarations[i]->name);
    return names;
}

const Body *main_body(Model *model, Strings outputs)
{
    const OnnxGraph *graph = model->file->graph;
    Body start = {graph, declared_names(graph->inputs, graph->n_inputs), outputs};
    return arrange(model, start, graph->nodes, graph->n_nodes, false);
}

const Body *subgraph_body(Model *model, const OnnxGraph *graph)
{
    if (!table_get(&model->bodies, graph)) {
        Body start = {graph, declared_names(graph->inputs, graph->n_inputs),
                      declared_names(graph->outputs, graph->n_outputs)};
        table_put(&model->bodies, graph, arrange(model, start, graph->nodes, graph->n_nodes, true));
    }
    return table_get(&model->bodies, graph);
}

static Strings strings_of(char **names, size_t count)
{
    return (Strings){(const char **)names, (int)count, (int)count};
}

const Body *function_body(Model *model, const OnnxFunction *function)
{
    if (!table_get(&model->bodies, function)) {
        Body start = {NULL, strings_of(function->inputs, function->n_inputs),
                      strings_of(function->outputs, function->n_outputs)};
        table_put(&model->bodies, function, arrange(model, start, function->nodes, function->n_nodes, false));
    }
    return table_get(&model->bodies, function);
}

bool is_needed(const Body *body, const char *name)
{
    const Definition *definition = definition_of(body, name);
    return definition && definition->needed;
}
