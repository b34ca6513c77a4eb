/* Layout. Convolutions are channels-last, so each arrives wrapped in transposes. A node whose main input is
 * transposed is rebuilt with its axes in the order of that input's memory, and followed by the transpose. So
 * transposes sink through the graph until they meet their inverse, and the two cancel. */
#include <math.h>

#include "ir/build.h"
#include "ir/index.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

typedef struct {
    int at[MAX_RANK]; /* new axis k is old axis at[k] */
    bool moves;
} Order;

/* Where a variable moves through a tensor: the first axis that depends on it, and how fast. */
typedef struct {
    int axis;
    double stride;
} Motion;

static Motion motion_of(Expr *load, Expr *variable)
{
    for (int axis = 0; axis < load->count; axis++) {
        if (depends_on(load->args[axis], variable)) {
            Expr *stride = index_stride(load->args[axis], variable);
            return (Motion){axis, stride ? fabs((double)likely_value(stride)) : 0};
        }
    }
    return (Motion){-1, 0};
}

static bool is_outside(Motion a, Motion b)
{
    return a.axis != b.axis ? a.axis < b.axis : b.stride > 0 && a.stride > b.stride;
}

static Order identity_order(void)
{
    Order order = {0};
    for (int axis = 0; axis < MAX_RANK; axis++)
        order.at[axis] = axis;
    return order;
}

/* Sorts the first `rank` axes of a field as the load meets them. Axes that it ignores keep their place. */
static Order memory_order(Expr *load, Shape shape, int rank)
{
    Order order = identity_order();
    Index variables = index_over(shape);
    Motion motions[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        motions[axis] = motion_of(load, variables.at[axis]);
    for (int first = 0; first < rank; first++) {
        for (int later = first + 1; later < rank; later++) {
            int a = order.at[first], b = order.at[later];
            if (motions[a].axis >= 0 && motions[b].axis >= 0 && is_outside(motions[b], motions[a])) {
                order.at[first] = b;
                order.at[later] = a;
                order.moves = true;
            }
        }
    }
    return order;
}

/* About how many elements a load reads. A size that is likely to be 1 still counts for something. */
static double footprint(Expr *load)
{
    Exprs variables = ex_find(load, VARIABLE);
    double count = 1;
    EACH (variable, variables)
        count *= likely_count(TUPLE(variable->extent));
    return fmin(count, likely_count(load->tensor->shape)) + (double)variables.count / MAX_RANK;
}

/* The order of the node's largest input. Of equals, one that is transposed decides. */
static Order preferred_order(const Node *node)
{
    Order best = identity_order();
    double largest = 0;
    EACH (field, node->fields) {
        Exprs loads = ex_find(field.element, LOAD);
        EACH (load, loads) {
            Expr *direct = see_through_views(load, &(const Origin *){NULL});
            double size = footprint(direct);
            if (direct->tensor->node->op == OP_CONST || size < largest || (size == largest && best.moves))
                continue;
            largest = size;
            best = direct == load ? identity_order()
                                  : memory_order(direct, field.shape, node->results.at[0]->shape.rank);
        }
    }
    return best;
}

static Expr *load_directly(Expr *load, void *node)
{
    return see_through_views(load, &((Node *)node)->origin);
}

static Value *reorder(const Node *node, Order order)
{
    int inverse[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        inverse[order.at[axis]] = axis;
    Node *reordered = node_copy(node);
    rewrite_loads(reordered, load_directly, reordered);
    for (int i = 0; i < node->fields.count; i++) {
        Field *field = &reordered->fields.at[i];
        Shape shape = shape_permute(field->shape, order.at);
        *field = (Field){shape, field_at(*field, shape_permute(index_over(shape), inverse))};
    }
    if (node->op == OP_CONCAT)
        reordered->attributes.axis = inverse[node->attributes.axis];
    return transpose(node_finish(reordered), inverse);
}

static Value *compose_view(const Node *node)
{
    Field view = node->fields.at[RESULT];
    Expr *direct = see_through_views(view.element, &cursor()->origin);
    if (reads_in_order(direct, view.shape))
        return reshape(direct->tensor, view.shape);
    return direct == view.element ? NULL : map(view.shape, direct);
}

/* A reshape that regroups the axes of a transposed tensor, as a shuffle of channels or pixels does, becomes a
 * view of that tensor. Its readers can then take it in the order of memory. */
static Value *compose_regrouping(const Node *node)
{
    Value *result = node->results.at[0];
    const Node *view = before_reshapes(result)->node;
    if (!is_view(view) || is_number(element_count(result->shape), 0))
        return NULL;
    Expr *load = element_behind(field_of(result).element);
    if (!is_plain_load(load) || is_strided_load(load) || load->count != result->shape.rank)
        return NULL;
    Order order = memory_order(load, result->shape, load->count);
    Field viewed = view->fields.at[RESULT];
    if (order.at[load->count - 1] == load->count - 1 ||
        motion_of(viewed.element, shape_last(index_over(viewed.shape))).axis == load->count - 1)
        return NULL;
    cursor()->origin = origin_merge(view->origin, node->origin);
    return map(result->shape, load);
}

static bool leaves_its_region(const Node *node)
{
    EACH (result, node->region->results)
        if (result->node == node)
            return true;
    return false;
}

static Value *sink(Node *node, void *unused)
{
    (void)unused;
    if (is_view(node))
        return compose_view(node);
    if (node->op == OP_RESHAPE)
        return compose_regrouping(node);
    if (node->op != OP_MAP && node->op != OP_REDUCE && node->op != OP_CONCAT)
        return NULL;
    Order order = preferred_order(node);
    /* A concat copies anyway, so at the end it may as well be the one to transpose. */
    if (!order.moves || (node->op == OP_CONCAT && leaves_its_region(node)))
        return NULL;
    return reorder(node, order);
}

void sink_transposes(Graph *graph)
{
    rewrite_graph(graph, sink, NULL);
    remove_dead_nodes(graph);
}
