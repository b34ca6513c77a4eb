/* Simplification. Building an expression already applies the algebra that holds for every value, so this pass
 * gives it the chance: it writes known elements into the expressions that load them. It also composes views,
 * and removes nodes that move no data. */
#include <string.h>

#include "ir/build.h"
#include "ir/rewrite.h"
#include "transforms/passes.h"
#include "transforms/views.h"
#include "transforms/walk.h"

enum { MAX_UNIFORM_ELEMENTS = 4096 };

/* Limits on a map that loads nothing, for it to be computed wherever it is read. */
enum { MAX_FORMULA_COST = 4, MAX_FORMULA_SIZE = 48 };

static bool is_uniform(const Value *constant)
{
    const Blob *data = constant->node->attributes.data;
    size_t step = (size_t)dtype_bytes(constant->dtype);
    return static_count(constant->shape) <= MAX_UNIFORM_ELEMENTS &&
           memcmp(data->data, (const char *)data->data + step, data->size - step) == 0;
}

static Expr *constant_element(Expr *load, const Value *constant)
{
    int64_t count = static_count(constant->shape);
    if (count == 0)
        return load;
    Expr *position = is_uniform(constant) ? ex_index(0) : flatten(load_index(load), load->tensor->shape);
    if (!is_constant(position) || position->low < 0 || position->low >= count)
        return load;
    return ex_constant(load->dtype, scalar_read(load->dtype, constant_data(constant), position->low));
}

static bool is_cheap_formula(Expr *e)
{
    return !ex_uses(e, LOAD) && e->size <= MAX_FORMULA_SIZE && ex_cost(e) <= MAX_FORMULA_COST;
}

static Expr *known_element(Expr *load, void *unused)
{
    (void)unused;
    const Value *source = before_reshapes(load->tensor);
    if (source->node->op == OP_CONST)
        return constant_element(load, source);
    bool is_formula = source->node->op == OP_MAP && is_cheap_formula(source->node->fields.at[RESULT].element);
    return is_formula ? element_behind(load) : load;
}

static void simplify_fields(Node *node, void *unused)
{
    (void)unused;
    rewrite_loads(node, known_element, NULL);
    if (is_view(node))
        node->fields.at[RESULT].element = see_through_views(node->fields.at[RESULT].element, &node->origin);
    node_update(node);
}

/* Joins `next` to a part that is a load, if it only reads on from there, as the halves of a split do. */
static bool extend_part(Field *part, Field next, int axis)
{
    Shape joined = shape_with(part->shape, axis, ex_add(part->shape.at[axis], next.shape.at[axis]));
    if (part->element->op != LOAD || next.element->op != LOAD ||
        part->element->tensor != next.element->tensor || !is_strided_load(part->element))
        return false;
    Field whole = {joined, field_at(*part, index_over(joined))};
    Index index = index_over(next.shape);
    if (field_at(whole, shape_with(index, axis, ex_add(index.at[axis], part->shape.at[axis]))) !=
            next.element ||
        field_at(whole, index_over(part->shape)) != part->element)
        return false;
    *part = whole;
    return true;
}

static Value *simplify_concat(const Node *node)
{
    Field result = node->fields.at[RESULT];
    int axis = node->attributes.axis;
    LIST(Field) parts = {0};
    for (int i = SOURCE; i < node->fields.count; i++) {
        Field part = node->fields.at[i];
        if (!is_number(part.shape.at[axis], 0) &&
            !(parts.count && extend_part(&parts.at[parts.count - 1], part, axis)))
            PUSH(parts, part);
    }
    if (parts.count == 1) {
        Expr *part = field_at(parts.at[0], index_over(result.shape));
        Expr *element = ex_replace(result.element, ex_acc(acc_type(node)), part);
        bool copies = element->op == LOAD && reads_in_order(element, result.shape);
        return copies ? reshape(element->tensor, result.shape) : map(result.shape, element);
    }
    if (parts.count == 0 || parts.count == node->fields.count - SOURCE)
        return NULL;
    Node *shorter = node_copy(node);
    shorter->fields.count = SOURCE;
    EACH (part, parts)
        node_add_field(shorter, part.shape, part.element);
    return node_finish(shorter);
}

/* A reshape of the first tensor that is sure to have as many elements. */
static Value *reshape_once(Value *x, Shape shape)
{
    Value *source = before_reshapes(x);
    return reshape(element_count(source->shape) == element_count(shape) ? source : x, shape);
}

static Value *simplify_node(Node *node, void *unused)
{
    (void)unused;
    if (node->op == OP_CONCAT)
        return simplify_concat(node);
    if (node->op == OP_RESHAPE) {
        Value *x = node->arguments.at[0];
        Shape shape = node->results.at[0]->shape;
        bool shortens = x->node->op == OP_RESHAPE || same_shape(x->shape, shape);
        return shortens && element_count(x->shape) == element_count(shape) ? reshape_once(x, shape) : NULL;
    }
    if (!is_view(node))
        return NULL;
    Field view = node->fields.at[RESULT];
    return reads_in_order(view.element, view.shape) ? reshape_once(view.element->tensor, view.shape) : NULL;
}

void simplify_graph(Graph *graph)
{
    walk_forwards(graph->body, simplify_fields, NULL);
    rewrite_graph(graph, simplify_node, NULL);
    remove_dead_nodes(graph);
}
