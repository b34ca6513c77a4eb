#include "codegen/fields.h"

#include "ir/index.h"

/* How far apart in memory the field's neighbours along each axis are, judging by its largest operand. */
static void likely_strides(Field field, int64_t *strides)
{
    Expr *position = flatten(index_over(field.shape), field.shape);
    int64_t largest = -1;
    Exprs loads = ex_find(field.element, LOAD);
    EACH (load, loads) {
        if (likely_value(element_count(load->tensor->shape)) > largest) {
            largest = likely_value(element_count(load->tensor->shape));
            position = flatten(load_index(load), load->tensor->shape);
        }
    }
    Index index = index_over(field.shape);
    for (int axis = 0; axis < index.rank; axis++) {
        Expr *stride = index_stride(position, index.at[axis]);
        strides[axis] = stride ? likely_value(stride) : 0;
    }
}

static void sort_axes(Field field, int *order)
{
    int64_t strides[MAX_RANK] = {0};
    likely_strides(field, strides);
    for (int axis = 0; axis < field.shape.rank; axis++) {
        if (strides[axis] <= 0)
            strides[axis] = axis > 0 ? strides[axis - 1] : INT64_MAX;
        int at = axis;
        for (; at > 0 && strides[order[at - 1]] < strides[axis]; at--)
            order[at] = order[at - 1];
        order[at] = axis;
    }
}

Field in_memory_order(Field field, int *order)
{
    sort_axes(field, order);
    Shape shape = shape_permute(field.shape, order);
    Index variables = index_over(shape), source = variables;
    for (int axis = 0; axis < shape.rank; axis++)
        source.at[order[axis]] = variables.at[axis];
    return (Field){shape, field_at(field, source)};
}

/* A load does not say where an axis of size 1 lies, so the condition must. Returns the only position that it
 * allows; or the variable itself, which is no constant, if there are others. */
static Expr *only_position(Expr *inside, Expr *variable)
{
    enum { MOST_POSITIONS = 64 };
    if (is_constant(variable) || !is_constant(variable->extent) || variable->extent->low > MOST_POSITIONS)
        return variable;
    Expr *found = variable;
    int count = 0;
    for (int64_t i = 0; i < variable->extent->low; i++) {
        bool allowed = !is_false(ex_replace(inside, variable, ex_index(i)));
        found = allowed ? ex_index(i) : found;
        count += allowed;
    }
    return count == 1 ? found : variable;
}

Value *bordered_tensor(Field field, Index *start)
{
    Expr *load = field.element, *inside = ex_bool(true);
    if (load->op == GUARD && is_constant(load->args[2])) {
        inside = load->args[0];
        load = load->args[1];
    }
    if (load->op != LOAD || load->count != field.shape.rank || !load->count ||
        shape_last(load->tensor->shape) != shape_last(field.shape))
        return NULL;
    Index index = index_over(load->tensor->shape);
    *start = index_over(field.shape);
    for (int axis = 0; axis < index.rank; axis++) {
        start->at[axis] = is_number(load->tensor->shape.at[axis], 1)
                              ? only_position(inside, start->at[axis])
                              : ex_sub(start->at[axis], load->args[axis]);
        index.at[axis] = ex_add(index.at[axis], start->at[axis]);
        if (!is_constant(start->at[axis]) || !is_true(ex_within(index.at[axis], field.shape.at[axis])))
            return NULL;
    }
    return is_true(ex_at(inside, index)) ? load->tensor : NULL;
}

Value *zero_padded_tensor(Field field, Index *start)
{
    Value *tensor = bordered_tensor(field, start);
    bool zeros = field.element->op != GUARD || is_number(field.element->args[2], 0);
    return tensor && zeros && tensor->shape.at[0] == field.shape.at[0] ? tensor : NULL;
}
