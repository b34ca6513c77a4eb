/* Kernels in which the order of the elements matters. */
#include "codegen/primitives.h"

static Index row_tasks(Kernel *k, Field source, int passes)
{
    Expr *cost = ex_times(cost_of(source.element, shape_last(source.shape), 1), passes);
    return kernel_tasks(k, shape_range(source.shape, 0, source.shape.rank - 1), cost);
}

Kernel *scan_kernel(const Node *node)
{
    Kernel *k = kernel_new("scan");
    Field source = node->fields.at[SOURCE];
    Index row = row_tasks(k, source, 1);
    Expr *total = let(k, ex_identity(node->attributes.combine, acc_type(node)));
    Index index = shape_append(row, begin_for(k, shape_last(source.shape)));
    set(k, total, ex_binary(node->attributes.combine, total, field_at(source, index)));
    store_result(k, node, index, total);
    end(k);
    return k;
}

static Expr *is_less(Expr *a, Expr *b)
{
    return is_float(a->dtype) ? ex_and(ex_eq(a, a), ex_not(ex_le(b, a))) : ex_lt(a, b);
}

/* A bottom-up merge sort, which moves keys and their positions between the two rows of scratch tensors. */
typedef struct {
    Kernel *k;
    Value *keys, *positions;
    Expr *from; /* the row that holds the sorted runs */
    bool descending;
} Sort;

static Expr *sorted(const Sort *sort, Value *tensor, Expr *at)
{
    return ex_load(tensor, TUPLE(sort->from, at));
}

static void merge_runs(const Sort *sort, Expr *start, Expr *middle, Expr *stop)
{
    Kernel *k = sort->k;
    Expr *left = let(k, start), *right = let(k, middle);
    Index to = TUPLE(ex_sub(ex_index(1), sort->from), ex_add(start, begin_for(k, ex_sub(stop, start))));
    Expr *a = sorted(sort, sort->keys, left), *b = sorted(sort, sort->keys, right);
    Expr *overtakes = sort->descending ? is_less(a, b) : is_less(b, a);
    Expr *from_right =
        let(k, ex_guard(ex_and(ex_lt(left, middle), ex_lt(right, stop)), overtakes, ex_le(middle, left)));
    Expr *next = ex_select(from_right, right, left);
    set(k, ex_load(sort->keys, to), sorted(sort, sort->keys, next));
    set(k, ex_load(sort->positions, to), sorted(sort, sort->positions, next));
    set(k, right, ex_add(right, ex_cast(INDEX, from_right)));
    set(k, left, ex_add(left, ex_cast(INDEX, ex_not(from_right))));
    end(k);
}

static void merge_pass(const Sort *sort, Expr *run, Expr *length)
{
    Kernel *k = sort->k;
    Expr *start = let(k, ex_index(0));
    begin_while(k, ex_lt(start, length));
    Expr *middle = let(k, ex_min(ex_add(start, run), length));
    Expr *stop = let(k, ex_min(ex_add(middle, run), length));
    merge_runs(sort, start, middle, stop);
    set(k, start, stop);
    end(k);
    set(k, sort->from, ex_sub(ex_index(1), sort->from));
}

Kernel *sort_kernel(const Node *node)
{
    Kernel *k = kernel_new("sort");
    Field source = node->fields.at[SOURCE];
    Expr *length = shape_last(source.shape);
    Index row = row_tasks(k, source, 32);
    Sort sort = {k, .from = let(k, ex_index(0)), .descending = node->attributes.descending};
    sort.keys = new_scratch(k, source.element->dtype, TUPLE(ex_index(2), length));
    sort.positions = new_scratch(k, I64, sort.keys->shape);

    Expr *i = begin_for(k, length);
    set(k, sorted(&sort, sort.keys, i), field_at(source, shape_append(row, i)));
    set(k, sorted(&sort, sort.positions, i), ex_cast(I64, i));
    end(k);

    Expr *run = let(k, ex_index(1));
    begin_while(k, ex_lt(run, length));
    merge_pass(&sort, run, length);
    set(k, run, ex_times(run, 2));
    end(k);

    i = begin_for(k, length);
    store_result(k, node, shape_append(row, i), sorted(&sort, sort.positions, i));
    end(k);
    return k;
}

static Kernel *update_kernel(const Node *node)
{
    Kernel *k = kernel_new("scatter");
    Field updates = node->fields.at[SCATTER_UPDATE];
    Value *result = node->results.at[0];
    Expr *first = lower(k, result_place(node, unflatten(ex_index(0), result->shape)));
    Index index = begin_nest(k, updates.shape);
    Expr *position = let(k, field_at(node->fields.at[SCATTER_POSITION], index));
    if (begin_if(k, ex_within(position, element_count(result->shape)))) {
        Expr *place = ex_read(result->dtype, (int)first->id, position), *update = field_at(updates, index);
        ScalarOp combine = node->attributes.combine;
        set(k, place, combine == CONSTANT ? update : ex_binary(combine, place, update));
        end(k);
    }
    end_nest(k, updates.shape);
    return k;
}

Kernels scatter_kernels(const Node *node, int lanes)
{
    Field base = node->fields.at[SCATTER_BASE];
    Kernels kernels = {0};
    PUSH(kernels, elementwise_kernel("scatter_base", base.shape, result_place(node, index_over(base.shape)),
                                     base.element, lanes));
    PUSH(kernels, update_kernel(node));
    return kernels;
}

Kernel *check_kernel(const Node *node, Expr *message)
{
    Kernel *k = kernel_new("check");
    const Field *fields = node->fields.at;
    Index index = begin_nest(k, fields[0].shape);
    if (begin_if(k, ex_not(field_at(fields[0], index)))) {
        report_failure(k, message, field_at(fields[1], index), field_at(fields[2], index));
        end(k);
    }
    end_nest(k, fields[0].shape);
    return k;
}
