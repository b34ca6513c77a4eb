/* Kernels in which each element is written once, from an expression. */
#include "codegen/primitives.h"
#include "ir/index.h"

/* In elements: rows longer than a chunk are cut up, and short ones are gathered, into one task. */
enum { CHUNK = 4096, SHORT_ROW = 256 };

int contiguous_reads(Expr *e, Expr *variable)
{
    int count = 0;
    Exprs reads = ex_find(e, READ);
    EACH (read, reads)
        count += index_stride(read->args[0], variable) == ex_index(1);
    return count;
}

Expr *cost_of(Expr *e, Expr *count, int lanes)
{
    return ex_times(ex_ceildiv(count, ex_index(lanes)), ex_cost(e) + 2);
}

/* Narrower vectors for a short row, so that fewer lanes idle. */
static int lanes_for(Expr *extent, int lanes)
{
    while (lanes > 1 && extent->high <= lanes / 2)
        lanes /= 2;
    return lanes;
}

Kernel *elementwise_kernel(const char *name, Shape shape, Expr *place, Expr *value, int lanes)
{
    Kernel *k = kernel_new(name);
    value = lower(k, value);
    Exprs store = EXPRS_OF(lower(k, place), value);
    Index axes = merge_axes(k, index_over(shape), store);
    if (axes.rank == 0)
        axes = TUPLE(ex_index(0));
    shape = extents_of(axes);

    Expr *length = shape_last(shape);
    lanes = lanes_for(length, lanes);
    bool chunked = axes.rank == 1 || likely_value(length) > CHUNK;
    int task_axes = axes.rank - (axes.rank > 2 && likely_value(length) < SHORT_ROW ? 2 : 1);
    Shape grid = shape_range(shape, 0, task_axes), rows = shape_range(shape, task_axes, axes.rank - 1);
    Expr *chunks = chunked ? ex_ceildiv(length, ex_index(CHUNK)) : ex_index(1);
    Expr *work = ex_mul(element_count(rows), chunked ? ex_min(length, ex_index(CHUNK)) : length);
    Index task = kernel_tasks(k, shape_append(grid, chunks), cost_of(value, work, lanes));

    Expr *first = ex_times(shape_last(task), CHUNK);
    Expr *count = chunked ? ex_min(ex_sub(length, first), ex_index(CHUNK)) : length;
    Index row = shape_join(shape_range(task, 0, task_axes), begin_nest(k, rows));
    for (Strip s = strip(count, lanes); next_strip(k, &s);) {
        Index index = shape_append(row, ex_add(first, s.position));
        set(k, instantiate(store.at[0], axes, index), instantiate(store.at[1], axes, index));
    }
    end_nest(k, rows);
    return k;
}

Kernel *map_kernel(const Node *node, int lanes)
{
    Field result = node->fields.at[RESULT];
    return elementwise_kernel("map", result.shape, result_place(node, index_over(result.shape)),
                              result.element, lanes);
}

Kernels concat_kernels(const Node *node, int lanes)
{
    Kernels kernels = {0};
    int axis = node->attributes.axis;
    Expr *offset = ex_index(0);
    for (int i = SOURCE; i < node->fields.count; i++) {
        Field part = node->fields.at[i];
        Index index = index_over(part.shape);
        index.at[axis] = ex_add(index.at[axis], offset);
        PUSH(kernels, elementwise_kernel("concat", part.shape, result_place(node, index),
                                         result_value(node, index, part.element), lanes));
        offset = ex_add(offset, part.shape.at[axis]);
    }
    return kernels;
}
