#include "transforms/views.h"

#include "ir/quantized.h"
#include "ir/rewrite.h"

/* Limits on composing views, which keep the work for each node constant. */
enum { MAX_DEPTH = 8, MAX_LOAD_SIZE = 200 };

/* Arithmetic on indices is free, so this allows for a few conditions but not for a logarithm. */
enum { MAX_LOAD_COST = 3 };

bool is_plain_load(Expr *e)
{
    bool plain = e->op == LOAD;
    for (int axis = 0; plain && axis < e->count; axis++)
        plain = !ex_uses(e->args[axis], LOAD);
    return plain && ex_cost(e) <= MAX_LOAD_COST;
}

bool is_view(const Node *node)
{
    return node->op == OP_MAP && is_plain_load(node->fields.at[RESULT].element);
}

bool is_lookup(const Expr *load)
{
    enum { LEAST_EMBEDDING_WIDTH = 16 };
    return load->tensor->node->op == OP_CONST && load->count == 2 && ex_uses(load->args[0], LOAD) &&
           !ex_uses(load->args[1], LOAD) && load->tensor->shape.at[1]->low >= LEAST_EMBEDDING_WIDTH;
}

bool is_widened_load(const Expr *e)
{
    return e->op == CAST && e->args[0]->op == LOAD && is_half(e->args[0]->dtype);
}

static bool is_parameter_of(Expr *parameter, const Expr *load)
{
    while (parameter && parameter->op == CAST)
        parameter = parameter->args[0];
    return !parameter || is_constant(parameter) ||
           (is_plain_load(parameter) &&
            2 * likely_count(parameter->tensor->shape) <= likely_count(load->tensor->shape));
}

Expr *load_behind_widening(Expr *e)
{
    if (is_widened_load(e))
        return e->args[0];
    Quantized x;
    bool widens =
        is_dequantization(e, &x) && is_parameter_of(x.zero, x.stored) && is_parameter_of(x.scale, x.stored);
    return widens ? x.stored : NULL;
}

Expr *see_through_views(Expr *load, const Origin **origin)
{
    Expr *best = load;
    const Origin *crossed = *origin;
    bool reshaped = false;
    for (int depth = 0; depth < MAX_DEPTH && is_view(before_reshapes(load->tensor)->node); depth++) {
        const Node *node = load->tensor->node;
        load = look_through(load);
        if (load->size > MAX_LOAD_SIZE)
            break;
        crossed = origin_merge(node->origin, crossed);
        reshaped |= node->op == OP_RESHAPE;
        if (node->op == OP_MAP && (!reshaped || is_strided_load(load))) {
            best = load;
            *origin = crossed;
        }
    }
    return best;
}

bool reads_in_order(Expr *load, Shape shape)
{
    return element_count(load->tensor->shape) == element_count(shape) &&
           flatten(load_index(load), load->tensor->shape) == flatten(index_over(shape), shape);
}

Value *before_reshapes(Value *value)
{
    for (int depth = 0; depth < MAX_DEPTH && value->node->op == OP_RESHAPE; depth++)
        value = value->node->arguments.at[0];
    return value;
}

bool leaves_its_region(const Node *node)
{
    EACH (result, node->region->results)
        if (result->node == node)
            return true;
    return false;
}

Expr *element_behind(Expr *load)
{
    while (load->tensor->node->op == OP_RESHAPE)
        load = look_through(load);
    return look_through(load);
}

Exprs loads_of(Expr *e, const Value *tensor)
{
    Exprs all = ex_find(e, LOAD), found = {0};
    EACH (load, all)
        if (load->tensor == tensor)
            PUSH(found, load);
    return found;
}

double likely_count(Shape shape)
{
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = likely_value(shape.at[axis]);
        count *= size > 1 ? (double)size : 1;
    }
    return count;
}

bool is_fixed(Expr *e, int first)
{
    Exprs loads = ex_find(e, LOAD);
    EACH (load, loads)
        if (load->tensor->node->op != OP_CONST)
            return false;
    return !ex_uses(e, SYMBOL) && !(e->variables & ((UINT64_C(1) << first) - 1));
}
