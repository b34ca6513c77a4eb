/* Putting operands into the layouts that kernels read fastest. A layout is only another expression for the
 * same field, so the graph keeps its meaning, and the evaluator does the packing of weights. */
#include "codegen/cpu/kernels.h"
#include "codegen/fields.h"
#include "ir/build.h"
#include "ir/index.h"
#include "ir/rewrite.h"

/* From this many rows on, copying a right operand into panels pays even if it could be read where it is. */
enum { ROWS_WORTH_PACKING = 48 };

/* Whether the field is strided but for its last axis, whose positions come from a table. A tile broadcasts
 * each element along that axis, so it does not mind where they lie. */
static bool looks_up_channels(Field field)
{
    Expr *load = field.element;
    if (load->op != LOAD || !load->count || !field.shape.rank)
        return false;
    Index index = load_index(load);
    return ex_uses(shape_last(index), LOAD) &&
           shape_last(index)->variables == shape_last(index_over(field.shape))->variables &&
           is_strided_load(ex_load(load->tensor, shape_with(index, index.rank - 1, ex_index(0))));
}

Field as_strided(Field field)
{
    if (is_strided_load(field.element) || looks_up_channels(field))
        return field;
    int order[MAX_RANK] = {0};
    Field ordered = in_memory_order(field, order);
    Value *copy = precompute(map(ordered.shape, ordered.element));
    return (Field){field.shape, ex_load(copy, shape_permute(index_over(field.shape), order))};
}

static Field pack_panels(Field field, int batch_rank, int groups, int width, Expr *needed)
{
    int last = field.shape.rank - 1;
    Index index = index_over(field.shape);
    Shape batch = shape_range(field.shape, 0, batch_rank), depth = shape_range(field.shape, batch_rank, last);
    for (int axis = 0; axis < batch_rank; axis++)
        if (!depends_on(field.element, index.at[axis]))
            batch.at[axis] = ex_index(1);
    Expr *columns = ex_floordiv(shape_last(field.shape), ex_index(groups)), *across = ex_index(width);
    Expr *count = ex_select(needed, ex_ceildiv(columns, across), ex_index(0));
    Shape panels = shape_join(batch, TUPLE(ex_index(groups), count));
    Shape shape = shape_append(shape_join(panels, depth), across);

    Index at = index_over(shape);
    Expr *column = ex_add(ex_mul(at.at[batch_rank + 1], across), shape_last(at));
    Index source = shape_join(shape_range(at, 0, batch_rank), shape_range(at, panels.rank, at.rank - 1));
    Expr *element = field_at(field, shape_append(source, ex_add(ex_mul(at.at[batch_rank], columns), column)));
    Value *packed =
        precompute(map(shape, ex_guard(ex_lt(column, columns), element, ex_number(element->dtype, 0))));

    Expr *group = groups > 1 ? ex_floordiv(index.at[last], columns) : ex_index(0);
    column = groups > 1 ? ex_mod(index.at[last], columns) : index.at[last];
    at = shape_join(shape_range(index, 0, batch_rank), TUPLE(group, ex_floordiv(column, across)));
    at = shape_append(shape_join(at, shape_range(index, batch_rank, last)), ex_mod(column, across));
    return (Field){field.shape, ex_load(packed, at)};
}

Field as_panels(Field field, int batch_rank, int groups, int width)
{
    return pack_panels(field, batch_rank, groups, width, ex_bool(true));
}

static bool serves_as_it_is(Field field, const Cpu *cpu, Expr *rows)
{
    Expr *load = field.element, *columns = shape_last(field.shape);
    return is_strided_load(load) && load->tensor->node->op != OP_CONST &&
           likely_value(rows) < ROWS_WORTH_PACKING && is_constant(columns) &&
           columns->low % cpu->lanes == 0 &&
           index_stride(flatten(load_index(load), load->tensor->shape),
                        shape_last(index_over(field.shape))) == ex_index(1);
}

static bool varies(Field field)
{
    Exprs loads = ex_find(field.element, LOAD);
    EACH (load, loads)
        if (load->tensor->node->op != OP_CONST)
            return true;
    return false;
}

bool is_copied_at_run_time(Field field, const Cpu *cpu)
{
    return varies(field) && !serves_as_it_is(field, cpu, ex_index(1));
}

Field as_right_operand(Field field, const Cpu *cpu, Expr *rows, Expr *needed)
{
    if (serves_as_it_is(field, cpu, rows))
        return field;
    Expr *columns = shape_last(field.shape);
    int width = varies(field) ? choose_tile(cpu, columns).vectors * cpu->lanes : panel_width(cpu, columns);
    return pack_panels(field, field.shape.rank - 2, 1, width, needed);
}
