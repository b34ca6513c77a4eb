/* One walk from the outputs back, so that all readers of a tensor are known when it is reached. */
#include "transforms/lossy/int8/plan.h"

#include <math.h>

#include "ir/quantized.h"
#include "transforms/lossy/layers.h"
#include "transforms/views.h"

static TensorPlan *plan_of(Plan *plan, const Value *value)
{
    TensorPlan *found = table_get(&plan->tensors, value);
    if (!found)
        table_put(&plan->tensors, value, found = NEW(TensorPlan));
    return found;
}

/* Nodes that only move. */

int first_moved(const Node *node)
{
    return node->op == OP_MAP ? RESULT : SOURCE;
}

Expr *moved_load(const Node *node, int field)
{
    Expr *element = node->fields.at[field].element;
    bool is_padded =
        element->op == GUARD && is_number(element->args[2], node->op == OP_REDUCE ? -INFINITY : 0);
    element = is_padded ? element->args[1] : element;
    return is_plain_load(element) ? element : NULL;
}

bool only_moves(const Node *node)
{
    if (node->op == OP_MAP)
        return moved_load(node, RESULT);
    bool is_pool = node->op == OP_REDUCE && node->attributes.combine == MAX && moved_load(node, SOURCE);
    return (is_pool || node->op == OP_CONCAT) && !has_epilogue(node);
}

Placing moved_placing(const Node *node, int field, Placing result)
{
    if (node->op != OP_CONCAT)
        return result;
    int axis = node->attributes.axis;
    Index index = index_over(node->fields.at[field].shape);
    for (int part = SOURCE; part < field; part++)
        index.at[axis] = ex_add(index.at[axis], node->fields.at[part].shape.at[axis]);
    return (Placing){result.grid, ex_at(result.channel, index)};
}

/* Following a channel into the tensor that a field loads. */

/* Whether `position` is the variable and an offset, and meets all of 0 .. extent. */
static bool sweeps(Expr *position, Expr *variable, Expr *extent)
{
    Expr *offset = ex_sub(position, variable);
    return variable->op == VARIABLE && !offset->variables && !ex_uses(offset, LOAD) &&
           is_true(ex_le(offset, ex_index(0))) && is_true(ex_le(extent, ex_add(offset, variable->extent)));
}

/* The channel as an expression of the tensor's own index, or NULL. With `whole`, the field must also have
 * every element of the tensor. */
static Expr *channel_behind(Shape shape, const Expr *load, Expr *channel, bool whole)
{
    Shape extents = load->tensor->shape;
    Index outer = index_over(shape), inner = index_over(extents), inverse = outer;
    uint64_t followed = 0;
    for (int axis = 0; axis < extents.rank; axis++) {
        int k = 0;
        while (k < outer.rank && (followed & outer.at[k]->variables ||
                                  !sweeps(load->args[axis], outer.at[k], extents.at[axis])))
            k++;
        if (k < outer.rank) {
            followed |= outer.at[k]->variables;
            inverse.at[k] = ex_sub(inner.at[axis], ex_sub(load->args[axis], outer.at[k]));
        } else if (whole && !is_number(extents.at[axis], 1)) {
            return NULL;
        }
    }
    return channel->variables & ~followed ? NULL : ex_at(channel, inverse);
}

static bool can_take_grid(Plan *plan, const Value *value)
{
    const Node *node = value->node;
    return !plan_of(plan, value)->placing.grid && (has_property(node, COMPUTES) || node->op == OP_RESHAPE);
}

/* The grid need not hold what the node leaves out, so then nothing else may read the operand. */
static void hand_back(Plan *plan, const Node *node, Placing result)
{
    for (int field = first_moved(node); field < node->fields.count; field++) {
        const Expr *load = moved_load(node, field);
        if (!load || !can_take_grid(plan, load->tensor))
            continue;
        Shape shape = node->fields.at[field].shape;
        Expr *own = moved_placing(node, field, result).channel;
        Expr *channel = channel_behind(shape, load, own, false);
        bool is_partial =
            result.is_partial || node->op == OP_REDUCE || !channel_behind(shape, load, own, true);
        if (channel && (!is_partial || load->tensor->uses == 1))
            plan_of(plan, load->tensor)->placing = (Placing){result.grid, channel, is_partial};
    }
}

/* A pool or a copy of a tensor that has a grid already. */
static Placing inherited_placing(Plan *plan, const Node *node)
{
    if (node->op == OP_CONCAT || !only_moves(node))
        return (Placing){0};
    const Expr *load = moved_load(node, first_moved(node));
    Placing source = plan_of(plan, load->tensor)->placing;
    Expr *channel = source.grid ? ex_at(source.channel, load_index(load)) : NULL;
    bool fits = channel && !(channel->variables >> node->results.at[0]->shape.rank) && channel->low >= 0 &&
                channel->high < source.grid->channels;
    return fits ? (Placing){source.grid, channel} : (Placing){0};
}

/* Layers. */

static Expr *input_load(const Node *layer)
{
    Expr *element = layer->fields.at[LEFT].element;
    element = layer->op == OP_CONV ? inside_padding(element) : element;
    return is_plain_load(element) && element->tensor->node->op != OP_CONST ? element : NULL;
}

static Expr *own_channel(const Node *layer)
{
    return shape_last(index_over(layer->fields.at[LEFT].shape));
}

static Placing placing_for_layers(Plan *plan, Nodes layers, RangeMethod method)
{
    Expr *chosen = NULL;
    Nodes alike = {0};
    const LayerPlan *first = NULL;
    EACH (layer, layers) {
        const LayerPlan *own = table_get(&plan->layers, layer);
        Expr *channel =
            channel_behind(layer->fields.at[LEFT].shape, input_load(layer), own_channel(layer), true);
        if (channel && (!first || (channel == chosen && own->input->channels == first->input->channels))) {
            chosen = channel;
            first = first ? first : own;
            PUSH(alike, layer);
        }
    }
    return first ? (Placing){choose_grid(first->input, alike, method), chosen} : (Placing){0};
}

static void give_copy(Node *layer, LayerPlan *own, RangeMethod method)
{
    own->grid = choose_grid(own->input, (Nodes){&layer, 1}, method);
    own->has_copy = true;
}

/* Returns whether the layer's channels are a run of the grid's. */
static bool read_in_place(const Node *layer, LayerPlan *own, Placing placing)
{
    if (!placing.grid)
        return false;
    Expr *first = ex_sub(ex_at(placing.channel, load_index(input_load(layer))), own_channel(layer));
    if (!is_constant(first) || first->low < 0 || first->low + own->input->channels > placing.grid->channels)
        return false;
    own->grid = placing.grid;
    own->first_channel = (int)first->low;
    return true;
}

static void settle(Plan *plan, const Value *value, RangeMethod method)
{
    TensorPlan *tensor = plan_of(plan, value);
    if (!tensor->placing.grid && tensor->layers.count)
        tensor->placing = inherited_placing(plan, value->node);
    if (!tensor->placing.grid)
        tensor->placing = placing_for_layers(plan, tensor->layers, method);
    EACH (layer, tensor->layers) {
        LayerPlan *own = table_get(&plan->layers, layer);
        if (!read_in_place(layer, own, tensor->placing)) {
            give_copy(layer, own, method);
            tensor->needs_float = true;
        }
    }
    /* A scatter works in place, in the type that it computes in. */
    Op op = value->node->op;
    tensor->needs_float |= op != OP_RESHAPE && (!has_property(value->node, COMPUTES) || op == OP_SCATTER);
}

/* Other readers. */

static void need_floats(Plan *plan, Expr *e)
{
    Exprs loads = ex_find(e, LOAD);
    EACH (load, loads)
        plan_of(plan, load->tensor)->needs_float = true;
}

static bool passes_error_on(const Expr *e, int operand)
{
    switch (e->op) {
    case ADD:
    case SUB:
    case MUL:
    case MIN:
    case MAX:
    case NEG: return true;
    case DIV: return operand == 0;
    case SELECT:
    case GUARD: return operand > 0;
    default: return false;
    }
}

/* Marks what `e` might magnify the errors of, and returns whether that includes `acc`. */
static bool protect_operands(Plan *plan, Expr *e, Table *seen)
{
    if (table_get(seen, e))
        return false;
    table_put(seen, e, e);
    bool magnifies = false;
    for (int i = 0; i < e->count; i++) {
        if (passes_error_on(e, i)) {
            magnifies |= protect_operands(plan, e->args[i], seen);
        } else {
            need_floats(plan, e->args[i]);
            magnifies |= ex_uses(e->args[i], ACC);
        }
    }
    return magnifies;
}

static void plan_fields(Plan *plan, Node *node, bool takes_bytes, RangeMethod method)
{
    LayerPlan *layer = table_get(&plan->layers, node);
    Table seen = {0};
    EACH (field, node->fields) {
        if (layer && field_at == LEFT && input_load(node))
            PUSH(plan_of(plan, input_load(node)->tensor)->layers, node);
        else if (takes_bytes)
            takes_bytes = !protect_operands(plan, field.element, &seen) &&
                          (node->op == OP_CONCAT || node->op == OP_REDUCE);
        else
            need_floats(plan, field.element);
    }
    if (layer && !input_load(node))
        give_copy(node, layer, method);
}

static void plan_reshape(Plan *plan, const Node *node)
{
    const Value *operand = node->arguments.at[0], *result = node->results.at[0];
    TensorPlan *before = plan_of(plan, operand), *after = plan_of(plan, result);
    if (after->placing.grid && !after->needs_float && can_take_grid(plan, operand) &&
        (!after->placing.is_partial || operand->uses == 1)) {
        Index index = reshape_index(index_over(operand->shape), operand->shape, result->shape);
        before->placing =
            (Placing){after->placing.grid, ex_at(after->placing.channel, index), after->placing.is_partial};
    } else {
        before->needs_float = after->needs_float = true;
    }
}

static void plan_node(Plan *plan, Node *node, const Lossy *how)
{
    EACH (result, node->results)
        settle(plan, result, how->ranges);
    if (node->op == OP_RESHAPE) {
        plan_reshape(plan, node);
    } else if (has_property(node, COMPUTES)) {
        const TensorPlan *result = plan_of(plan, node->results.at[0]);
        bool takes_bytes = result->placing.grid && !result->needs_float && !stems_from(node, how->keep_float);
        if (takes_bytes && only_moves(node))
            hand_back(plan, node, result->placing);
        plan_fields(plan, node, takes_bytes, how->ranges);
    } else {
        EACH (operand, node->operands)
            plan_of(plan, operand)->needs_float = true;
    }
}

void plan_activations(Plan *plan, const Graph *graph, const Lossy *how)
{
    const Region *body = graph->body;
    EACH (output, body->results)
        plan_of(plan, output)->needs_float = true;
    for (int i = body->nodes.count - 1; i >= 0; i--)
        plan_node(plan, body->nodes.at[i], how);
    EACH (input, body->params)
        settle(plan, input, how->ranges);
}
