/* States that append. Where PRESENT is PAST with more joined on along one axis, both are stored with that
 * axis outermost. The present then begins with the very bytes of the past, so the runtime can give both the
 * same memory, and no capacity enters the code. Their readers get transposing views. */
#include "ir/build.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"

enum { MAX_DEPTH = 8, NO_AXIS = -1 };

typedef struct {
    int input, output;
    int axes[MAX_RANK]; /* for each axis of the concat: the state's, or NO_AXIS if its size is 1 */
    int moved;          /* the state's axis that grows */
    Value *stored;      /* the concat that takes its place */
} Append;

static Expr *behind_views(Expr *load)
{
    for (int depth = 0; depth < MAX_DEPTH && is_view(before_reshapes(load->tensor)->node); depth++)
        load = element_behind(load);
    while (load->tensor->node->op == OP_RESHAPE)
        load = look_through(load);
    return load;
}

/* Whether the load takes the whole of its tensor, with at most its axes in another order. */
static bool match_axes(Expr *load, Shape shape, int *axes)
{
    Index variables = index_over(shape);
    for (int k = 0; k < load->count; k++) {
        Expr *size = load->tensor->shape.at[k];
        axes[k] = NO_AXIS;
        if (is_number(size, 1))
            continue;
        for (int axis = 0; axis < shape.rank; axis++)
            if (load->args[k] == variables.at[axis] && size == shape.at[axis])
                axes[k] = axis;
        if (axes[k] == NO_AXIS)
            return false;
        variables.at[axes[k]] = NULL;
    }
    return element_count(load->tensor->shape) == element_count(shape);
}

/* The index into the concat, or a part of it, for an index into the state. */
static Index concat_index(const Append *append, const Node *node, Index state)
{
    Index index = {node->fields.at[RESULT].shape.rank};
    for (int k = 0; k < index.rank; k++)
        index.at[k] = append->axes[k] == NO_AXIS ? ex_index(0) : state.at[append->axes[k]];
    return index;
}

/* Before fusion each part is a whole tensor, whose sizes have been checked against the concat's. */
static bool starts_with(const Append *append, const Node *node, Value *past)
{
    Field first = node->fields.at[SOURCE];
    if (first.element->op != LOAD ||
        element_count(first.element->tensor->shape) != element_count(past->shape) ||
        first.shape.at[node->attributes.axis] != past->shape.at[append->moved])
        return false;
    return behind_views(field_at(first, concat_index(append, node, index_over(past->shape)))) ==
           field_of(past).element;
}

/* The concat that appends to the state, or NULL. */
static const Node *find_concat(const Graph *graph, Append *append)
{
    Value *past = graph->body->params.at[append->input], *present = graph->body->results.at[append->output];
    Expr *load = behind_views(field_of(present).element);
    const Node *node = load->tensor->node;
    if (node->op != OP_CONCAT || has_epilogue(node) || past->dtype != graph->inputs.at[append->input].dtype ||
        !match_axes(load, present->shape, append->axes))
        return NULL;
    append->moved = append->axes[node->attributes.axis];
    return append->moved != NO_AXIS && starts_with(append, node, past) ? node : NULL;
}

static Shape to_front(Shape shape, int axis)
{
    return shape_insert(shape_remove(shape, axis), 0, shape.at[axis]);
}

static Shape from_front(Shape shape, int axis)
{
    return shape_insert(shape_remove(shape, 0), axis, shape.at[0]);
}

static void store_port(Port *port, int moved)
{
    const char *name = port->axis_names[moved];
    for (int axis = moved; axis > 0; axis--)
        port->axis_names[axis] = port->axis_names[axis - 1];
    port->axis_names[0] = name;
    port->shape = to_front(port->shape, moved);
    port->role = PORT_APPENDING_STATE;
    port->moved_axis = moved;
}

static void store_past(Graph *graph, const Append *append)
{
    Values *params = &graph->body->params;
    Value *old = params->at[append->input];
    Value *stored = region_param(old->dtype, to_front(old->shape, append->moved));
    params->count--;
    params->at[append->input] = stored;
    old->replacement = move_axis(stored, 0, append->moved);
    place(old->replacement->node);
}

typedef struct {
    const Graph *graph;
    Table appends; /* by concat */
} Rewrite;

static Value *store_present(Node *node, void *context)
{
    const Rewrite *rewrite = context;
    Append *append = table_get(&rewrite->appends, node);
    if (!append)
        return NULL;
    Value *past = rewrite->graph->body->params.at[append->input];
    Shape shape = rewrite->graph->outputs.at[append->output].shape;
    Node *stored = node_new(OP_CONCAT);
    node_add_field(stored, shape, ex_acc(past->dtype));
    for (int i = SOURCE; i < node->fields.count; i++) {
        Field part = node->fields.at[i];
        Shape piece = shape_with(shape, 0, part.shape.at[node->attributes.axis]);
        Index index = concat_index(append, node, from_front(index_over(piece), append->moved));
        node_add_field(stored, piece, i == SOURCE ? ex_load(past, index_over(piece)) : field_at(part, index));
    }
    append->stored = node_finish(stored);

    Shape joined = node->fields.at[RESULT].shape;
    Index variables = index_over(joined), index = {shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        index.at[axis] = ex_index(0);
    for (int k = 0; k < joined.rank; k++)
        if (append->axes[k] != NO_AXIS)
            index.at[append->axes[k]] = variables.at[k];
    return map(joined, ex_load(append->stored, to_front(index, append->moved)));
}

void append_states(Graph *graph)
{
    Rewrite rewrite = {graph};
    LIST(Append *) appends = {0};
    for (int i = state_count(graph); i > 0; i--) {
        Append *append =
            duplicate(&(Append){graph->inputs.count - i, graph->outputs.count - i}, 1, sizeof(Append));
        const Node *concat = find_concat(graph, append);
        if (concat && graph->inputs.at[append->input].role == PORT_STATE) {
            table_put(&rewrite.appends, concat, append);
            PUSH(appends, append);
        }
    }
    if (!appends.count)
        return;

    /* The views of the pasts go before all other nodes. */
    Cursor saved = *cursor();
    Nodes nodes = graph->body->nodes;
    graph->body->nodes = (Nodes){0};
    *cursor() = (Cursor){graph->body};
    EACH (append, appends) {
        store_past(graph, append);
        store_port(&graph->inputs.at[append->input], append->moved);
        store_port(&graph->outputs.at[append->output], append->moved);
    }
    EACH (node, nodes)
        PUSH(graph->body->nodes, node);
    *cursor() = saved;

    rewrite_graph(graph, store_present, &rewrite);
    EACH (append, appends)
        graph->body->results.at[append->output] = append->stored;
    remove_dead_nodes(graph);
}
