/* The order in which a tensor lies in memory, and nodes rebuilt to follow it. */
#include <math.h>

#include "ir/build.h"
#include "ir/index.h"
#include "transforms/layout.h"
#include "transforms/views.h"
#include "transforms/walk.h"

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

/* Sorts the axes from `begin` to `rank` among themselves. */
static Order sort_axes(Order order, Expr *load, Shape shape, int begin, int rank)
{
    Index variables = index_over(shape);
    Motion motions[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        motions[axis] = motion_of(load, variables.at[axis]);
    for (int first = begin; first < rank; first++) {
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

Order memory_order(Expr *load, Shape shape, int rank)
{
    return sort_axes(identity_order(), load, shape, 0, rank);
}

/* The axes that a node reduces follow those of its result. */
static Order node_order(const Node *node, Expr *load, Shape shape)
{
    int kept = node->results.at[0]->shape.rank;
    return sort_axes(memory_order(load, shape, kept), load, shape, kept, shape.rank);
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

Order preferred_order(const Node *node)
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
            best = direct == load ? identity_order() : node_order(node, direct, field.shape);
        }
    }
    return best;
}

static Expr *load_directly(Expr *load, void *node)
{
    return see_through_views(load, &((Node *)node)->origin);
}

Value *reorder(const Node *node, Order order)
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
    Value *result = node_finish(reordered), *view = transpose(result, inverse);
    return view == result ? result : incidental(view);
}

Value *in_preferred_order(Value *value)
{
    Order order = preferred_order(value->node);
    return order.moves ? reorder(value->node, order) : value;
}

Value *transposed_source(Field field, Expr *load, int *innermost)
{
    if (load->op != LOAD || !reads_in_order(load, field.shape))
        return NULL;
    Value *x = before_reshapes(load->tensor);
    if (!is_view(x->node) || x->shape.rank == 0 || element_count(x->shape) != element_count(field.shape))
        return NULL;
    *innermost =
        memory_order(x->node->fields.at[RESULT].element, x->shape, x->shape.rank).at[x->shape.rank - 1];
    return *innermost < x->shape.rank - 1 ? x : NULL;
}
