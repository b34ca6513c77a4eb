/* States that append. Where PRESENT is PAST with more joined on along one axis, both are stored with that
 * axis outermost. The present then begins with the very bytes of the past, so the runtime can give both the
 * same memory, and no capacity enters the code. Their readers get transposing views. If PRESENT comes from an
 * `if`, one branch that appends is enough. */
#include "ir/build.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"

enum { MAX_DEPTH = 8, NO_AXIS = -1 };

/* A concat that appends to a state. */
typedef struct {
    const Node *node;
    int input;
    Value **result;     /* of a region: the concat, in the state's layout */
    int axes[MAX_RANK]; /* for each axis of the concat: the state's, or NO_AXIS if its size is 1 */
    int moved;          /* the state's axis that grows */
    Shape shape;        /* of `result`, with that axis first */
    Value *stored;      /* the concat that takes its place */
} Append;

typedef LIST(Append *) Appends;

static Shape to_front(Shape shape, int axis)
{
    return shape_insert(shape_remove(shape, axis), 0, shape.at[axis]);
}

static Shape from_front(Shape shape, int axis)
{
    return shape_insert(shape_remove(shape, 0), axis, shape.at[0]);
}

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
static Index concat_index(const Append *append, Index state)
{
    Index index = {append->node->fields.at[RESULT].shape.rank};
    for (int k = 0; k < index.rank; k++)
        index.at[k] = append->axes[k] == NO_AXIS ? ex_index(0) : state.at[append->axes[k]];
    return index;
}

/* Before fusion each part is a whole tensor, whose sizes have been checked against the concat's. */
static bool starts_with(const Append *append, Value *past)
{
    const Node *node = append->node;
    Field first = node->fields.at[SOURCE];
    if (first.element->op != LOAD ||
        element_count(first.element->tensor->shape) != element_count(past->shape) ||
        first.shape.at[node->attributes.axis] != past->shape.at[append->moved])
        return false;
    return behind_views(field_at(first, concat_index(append, index_over(past->shape)))) ==
           field_of(past).element;
}

static Append *find_append(const Graph *graph, int input, const Region *region, Value **result)
{
    Expr *load = behind_views(field_of(*result).element);
    Append append = {load->tensor->node, input, result};
    if (append.node->op != OP_CONCAT || append.node->region != region || has_epilogue(append.node) ||
        !match_axes(load, (*result)->shape, append.axes))
        return NULL;
    append.moved = append.axes[append.node->attributes.axis];
    if (append.moved == NO_AXIS || !starts_with(&append, graph->body->params.at[input]))
        return NULL;
    append.shape = to_front((*result)->shape, append.moved);
    return duplicate(&append, 1, sizeof append);
}

/* The concats that append to a state, all along one axis: its present, or those in the branches of that. */
static Appends find_appends(const Graph *graph, int input, Value **present)
{
    Appends found = {0};
    Append *append = find_append(graph, input, graph->body, present);
    if (append)
        PUSH(found, append);
    if ((*present)->node->op != OP_IF)
        return found;
    EACH (branch, (*present)->node->regions) {
        append = find_append(graph, input, branch, &branch->results.at[result_position(*present)]);
        if (append && (!found.count || found.at[0]->moved == append->moved))
            PUSH(found, append);
    }
    return found;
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

/* Gives the readers of `old` a view of `stored` instead. */
static void stand_in(Value *old, Value *stored, int moved)
{
    old->replacement = move_axis(stored, 0, moved);
    place(old->replacement->node);
}

static void store_past(Graph *graph, int input, int moved)
{
    Values *params = &graph->body->params;
    Value *old = params->at[input], *stored = region_param(old->dtype, to_front(old->shape, moved));
    params->count--;
    params->at[input] = stored;
    stand_in(old, stored, moved);
}

/* Makes an `if` give its result as it is stored, and returns that. */
static Value *store_choice(Value *old, int moved)
{
    Node *node = old->node;
    int position = result_position(old);
    EACH (branch, node->regions) {
        *cursor() = (Cursor){branch, node->origin};
        branch->results.at[position] = move_axis(branch->results.at[position], moved, 0);
        place(branch->results.at[position]->node);
    }
    Value *stored = node_add_result(node, old->dtype, to_front(old->shape, moved));
    node->results.count--;
    node->results.at[position] = stored;
    *cursor() = (Cursor){node->region, node->origin};
    stand_in(old, stored, moved);
    return stored;
}

/* Reorders all but the concats, and puts each view straight after what it shows. */
static void store_states(Graph *graph, const int *moved)
{
    Region *body = graph->body;
    int states = state_count(graph), first_input = graph->inputs.count - states;
    Value **presents = body->results.at + body->results.count - states;
    Nodes nodes = body->nodes;
    body->nodes = (Nodes){0};
    *cursor() = (Cursor){body};
    for (int i = 0; i < states; i++) {
        if (moved[i] == NO_AXIS)
            continue;
        store_past(graph, first_input + i, moved[i]);
        store_port(&graph->inputs.at[first_input + i], moved[i]);
        store_port(&graph->outputs.at[graph->outputs.count - states + i], moved[i]);
    }
    EACH (node, nodes) {
        PUSH(body->nodes, node);
        for (int i = 0; node->op == OP_IF && i < states; i++)
            if (moved[i] != NO_AXIS && presents[i]->node == node)
                presents[i] = store_choice(presents[i], moved[i]);
    }
}

typedef struct {
    const Graph *graph;
    Table appends; /* by concat */
} Rewrite;

static Value *store_concat(Node *node, void *context)
{
    const Rewrite *rewrite = context;
    Append *append = table_get(&rewrite->appends, node);
    if (!append)
        return NULL;
    Field past = field_of(rewrite->graph->body->params.at[append->input]);
    Node *stored = node_new(OP_CONCAT);
    node_add_field(stored, append->shape, node->fields.at[RESULT].element);
    node_add_field(stored, past.shape, past.element);
    for (int i = SOURCE + 1; i < node->fields.count; i++) {
        Field part = node->fields.at[i];
        Shape piece = shape_with(append->shape, 0, part.shape.at[node->attributes.axis]);
        Index index = concat_index(append, from_front(index_over(piece), append->moved));
        node_add_field(stored, piece, field_at(part, index));
    }
    append->stored = node_finish(stored);

    Shape joined = node->fields.at[RESULT].shape;
    Index variables = index_over(joined), index = {append->shape.rank};
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = ex_index(0);
    for (int k = 0; k < joined.rank; k++)
        if (append->axes[k] != NO_AXIS)
            index.at[append->axes[k]] = variables.at[k];
    return map(joined, ex_load(append->stored, to_front(index, append->moved)));
}

void append_states(Graph *graph)
{
    int states = state_count(graph), *moved = NEW_ARRAY(int, states);
    Rewrite rewrite = {graph};
    Appends all = {0};
    Table taken = {0}; /* the presents, since two states may have the same */
    for (int i = 0; i < states; i++) {
        int input = graph->inputs.count - states + i;
        Value **present = &graph->body->results.at[graph->outputs.count - states + i];
        bool is_plain = graph->inputs.at[input].role == PORT_STATE &&
                        graph->inputs.at[input].dtype == (*present)->dtype && !table_get(&taken, *present);
        Appends found = is_plain ? find_appends(graph, input, present) : (Appends){0};
        moved[i] = found.count ? found.at[0]->moved : NO_AXIS;
        EACH (append, found) {
            table_put(&taken, *present, append);
            table_put(&rewrite.appends, append->node, append);
            PUSH(all, append);
        }
    }
    if (!all.count)
        return;
    Cursor saved = *cursor();
    store_states(graph, moved);
    *cursor() = saved;
    rewrite_graph(graph, store_concat, &rewrite);
    EACH (append, all)
        *append->result = append->stored;
    remove_dead_nodes(graph);
}
