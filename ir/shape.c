#include "ir/shape.h"

#include <assert.h>

#include "ir/index.h"

Shape static_shape(int rank, const int64_t *sizes)
{
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++)
        shape = shape_append(shape, ex_index(sizes[axis]));
    return shape;
}

Shape shape_append(Shape shape, Expr *extent)
{
    return shape_insert(shape, shape.rank, extent);
}

Shape shape_insert(Shape shape, int axis, Expr *extent)
{
    assert(axis >= 0 && axis <= shape.rank);
    if (shape.rank == MAX_RANK)
        fail("a tensor would have more than %d axes, which is the limit", MAX_RANK);
    for (int k = shape.rank++; k > axis; k--)
        shape.at[k] = shape.at[k - 1];
    shape.at[axis] = extent;
    return shape;
}

Shape shape_remove(Shape shape, int axis)
{
    return shape_join(shape_range(shape, 0, axis), shape_range(shape, axis + 1, shape.rank));
}

Shape shape_with(Shape shape, int axis, Expr *extent)
{
    assert(axis >= 0 && axis < shape.rank);
    shape.at[axis] = extent;
    return shape;
}

Shape shape_range(Shape shape, int begin, int end)
{
    assert(begin >= 0 && begin <= end && end <= shape.rank);
    Shape range = {end - begin};
    for (int axis = begin; axis < end; axis++)
        range.at[axis - begin] = shape.at[axis];
    return range;
}

Shape shape_join(Shape front, Shape back)
{
    for (int axis = 0; axis < back.rank; axis++)
        front = shape_append(front, back.at[axis]);
    return front;
}

Shape shape_permute(Shape shape, const int *order)
{
    Shape permuted = {shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        permuted.at[axis] = shape.at[order[axis]];
    return permuted;
}

Expr *shape_last(Shape shape)
{
    assert(shape.rank > 0);
    return shape.at[shape.rank - 1];
}

bool same_shape(Shape a, Shape b)
{
    for (int axis = 0; axis < a.rank && a.rank == b.rank; axis++)
        if (a.at[axis] != b.at[axis])
            return false;
    return a.rank == b.rank;
}

Expr *element_count(Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (is_number(shape.at[axis], 0))
            return shape.at[axis];
    Expr *count = ex_index(1);
    double least = 1; /* in floating point, which does not wrap */
    for (int axis = 0; axis < shape.rank; axis++) {
        least *= is_constant(shape.at[axis]) ? constant_value(shape.at[axis]) : 1;
        if (least > 0x1p56)
            fail("a tensor would have more elements than can be addressed");
        count = ex_mul(count, shape.at[axis]);
    }
    return count;
}

int64_t static_count(Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (!is_constant(shape.at[axis]))
            return -1;
    return element_count(shape)->constant.i;
}

Index index_over(Shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = ex_variable(axis, shape.at[axis]);
    return shape;
}

Expr *flatten(Index index, Shape shape)
{
    assert(index.rank == shape.rank);
    Expr *position = ex_index(0);
    for (int axis = 0; axis < shape.rank; axis++)
        position = ex_add(ex_mul(position, shape.at[axis]), index.at[axis]);
    return index_recombine(position);
}

Index unflatten(Expr *position, Shape shape)
{
    Index index = {shape.rank};
    int first = 0; /* the first axis that varies needs no mod, since the position is in range */
    while (first < shape.rank && is_number(shape.at[first], 1))
        index.at[first++] = ex_index(0);
    for (int axis = shape.rank - 1; axis >= first; axis--) {
        index.at[axis] = axis == first ? position : ex_mod(position, shape.at[axis]);
        position = ex_floordiv(position, shape.at[axis]);
    }
    return index;
}

/* Finds the shortest runs at the fronts of two shapes that have as many elements, or else takes all. */
static void matching_runs(Shape a, Shape b, int *a_end, int *b_end)
{
    for (*a_end = 1; *a_end <= a.rank; ++*a_end) {
        Expr *count = element_count(shape_range(a, 0, *a_end));
        for (*b_end = 0; *b_end <= b.rank; ++*b_end)
            if (count == element_count(shape_range(b, 0, *b_end)))
                return;
    }
    *a_end = a.rank;
    *b_end = b.rank;
}

Index reshape_index(Index index, Shape to, Shape from)
{
    /* Run by run, so that axes which the reshape leaves alone keep their index whatever is known about it. */
    Index result = {0};
    for (int done = 0; result.rank < from.rank;) {
        Shape to_rest = shape_range(to, done, to.rank), from_rest = shape_range(from, result.rank, from.rank);
        int taken, given;
        matching_runs(from_rest, to_rest, &given, &taken);
        Expr *position = flatten(shape_range(index, done, done + taken), shape_range(to_rest, 0, taken));
        result = shape_join(result, unflatten(position, shape_range(from_rest, 0, given)));
        done += taken;
    }
    return result;
}

Index load_index(const Expr *load)
{
    assert(load->op == LOAD);
    Index index = {load->count};
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = load->args[axis];
    return index;
}
