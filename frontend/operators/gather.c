/* Operators that read at positions which another tensor gives. */
#include "frontend/integers.h"
#include "frontend/ports.h"

static Value *gather(Import *in)
{
    Value *data = input(in, 0), *indices = input(in, 1);
    int rank = data->shape.rank, axis = attr_axis(in, "axis", 0, rank), end = axis + indices->shape.rank;
    Shape front = shape_join(shape_range(data->shape, 0, axis), indices->shape);
    Shape shape = shape_join(front, shape_range(data->shape, axis + 1, rank));
    Index at = index_over(shape);
    /* The indices are checked once each, rather than once for each element that they fetch. */
    Expr *position = checked_position(indices->shape, field_of(indices).element, data->shape.at[axis]);
    position = ex_at(position, shape_range(at, axis, end));
    limit_indices(in, indices, data->shape.at[axis]);
    Index from = shape_join(shape_append(shape_range(at, 0, axis), position), shape_range(at, end, at.rank));
    return map(shape, ex_load(data, from));
}

static Value *gather_elements(Import *in)
{
    Value *data = input(in, 0), *indices = input(in, 1);
    int axis = attr_axis(in, "axis", 0, data->shape.rank);
    Index from = checked_elements(indices, data->shape, axis);
    limit_indices(in, indices, data->shape.at[axis]);
    return map(indices->shape, ex_load(data, from));
}

/* The last axis of the indices holds the coordinates of a slice, after the `batch_dims` shared axes. */
static Value *gather_nd(Import *in)
{
    Value *data = input(in, 0), *indices = input(in, 1);
    need_rank(indices, 1, MAX_RANK, "the indices");
    Shape tuples = shape_range(indices->shape, 0, indices->shape.rank - 1);
    int64_t batch = attr_int(in, "batch_dims", 0), depth = static_count(TUPLE(shape_last(indices->shape)));
    if (depth < 0)
        fail("the last size of the indices must be fixed; pin it with --dim or --shape");
    if (batch < 0 || batch > tuples.rank || depth > data->shape.rank - batch)
        fail("batch_dims and the last size of the indices do not fit the ranks");

    Shape shape = shape_join(tuples, shape_range(data->shape, (int)(batch + depth), data->shape.rank));
    Index at = index_over(shape), from = shape_range(at, 0, (int)batch);
    for (int axis = 0; axis < batch; axis++)
        require_equal(tuples.at[axis], data->shape.at[axis], "the batch sizes of the indices and the data");
    for (int k = 0; k < depth; k++) {
        Expr *coordinate = ex_load(indices, shape_append(index_over(tuples), ex_index(k)));
        from = shape_append(from, checked_position(tuples, coordinate, data->shape.at[batch + k]));
    }
    return map(shape, ex_load(data, shape_join(from, shape_range(at, tuples.rank, at.rank))));
}

const Operator gather_operators[] = {
    {"Gather", gather, 2},
    {"GatherElements", gather_elements, 2},
    {"GatherND", gather_nd, 2},
    {0},
};
