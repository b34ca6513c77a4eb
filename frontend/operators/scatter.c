/* Operators that write at positions which another tensor gives. Where two updates meet, the later wins. */
#include "frontend/integers.h"

static ScalarOp reduction(const Import *in, DType dtype)
{
    static const ScalarOp on_numbers[] = {CONSTANT, ADD, MUL, MAX, MIN},
                          on_bools[] = {CONSTANT, OR, AND, OR, AND};
    return (dtype == BOOL ? on_bools : on_numbers)[attr_choice(in, "reduction", "none|add|mul|max|min")];
}

static Value *scatter_elements(Import *in)
{
    Value *data = input(in, 0), *indices = input(in, 1);
    Index to = checked_elements(indices, data->shape, attr_axis(in, "axis", 0, data->shape.rank));
    Value *updates = with_shape(input(in, 2), indices->shape, "the updates");
    return scatter(reduction(in, data->dtype), data, updates, flatten(to, data->shape));
}

/* The last axis of the indices holds the coordinates of a slice. */
static Value *scatter_nd(Import *in)
{
    Value *data = input(in, 0), *indices = input(in, 1);
    need_rank(indices, 1, MAX_RANK, "the indices");
    Shape tuples = shape_range(indices->shape, 0, indices->shape.rank - 1);
    /* The ranks tell how many coordinates there are, even if that size is dynamic. */
    int depth = tuples.rank + data->shape.rank - input(in, 2)->shape.rank;
    if (depth < 0 || depth > data->shape.rank)
        fail("the rank of the updates does not fit those of the data and the indices");
    require_equal(shape_last(indices->shape), ex_index(depth), "the numbers of coordinates given and needed");
    Shape shape = shape_join(tuples, shape_range(data->shape, depth, data->shape.rank));
    Value *updates = with_shape(input(in, 2), shape, "the updates");
    Index to = {0};
    for (int k = 0; k < depth; k++) {
        Expr *coordinate = ex_load(indices, shape_append(index_over(tuples), ex_index(k)));
        to = shape_append(to, checked_position(tuples, coordinate, data->shape.at[k]));
    }
    to = shape_join(to, shape_range(index_over(shape), tuples.rank, shape.rank));
    return scatter(reduction(in, data->dtype), data, updates, flatten(to, data->shape));
}

/* Writes a run of each sample's cache, from that sample's own start. */
static Value *tensor_scatter(Import *in)
{
    Value *cache = input(in, 0), *update = input(in, 1);
    int rank = cache->shape.rank, axis = attr_axis(in, "axis", -2, rank);
    if (axis == 0)
        fail("the axis cannot be that of the batch");
    need_rank(update, rank, rank, "the update");
    Expr *length = update->shape.at[axis], *room = cache->shape.at[axis], *start = ex_index(0);
    Shape shape = shape_with(cache->shape, axis, length), batch = TUPLE(shape.at[0]);
    update = with_shape(update, shape, "the update");
    require(ex_le(length, room), "an update of {} does not fit a cache of {}", length, room);
    if (has_input(in, 2))
        start = to_index(field_of(with_shape(input(in, 2), batch, "the write indices")).element);
    bool circular = attr_choice(in, "mode", "linear|circular");
    if (!circular)
        require_everywhere(batch, ex_within(start, ex_plus(ex_sub(room, length), 1)),
                           "an update at {} does not fit a cache of {}", start, room);
    Index at = index_over(shape);
    at.at[axis] = circular ? ex_mod(ex_add(start, at.at[axis]), room)
                           : ex_add(ex_clamp(start, ex_index(0), ex_sub(room, length)), at.at[axis]);
    return scatter(CONSTANT, cache, update, flatten(at, cache->shape));
}

const Operator scatter_operators[] = {
    {"Scatter", scatter_elements, 3},
    {"ScatterElements", scatter_elements, 3},
    {"ScatterND", scatter_nd, 3},
    {"TensorScatter", tensor_scatter, 3},
    {0},
};
