/* Builders of leaves, elementwise operations and rearrangements. Nearly all are maps. */
#include <assert.h>

#include "ir/build.h"
#include "ir/text.h"

/* The most parts of one concat node, which keeps kernels small. */
enum { MAX_PARTS = 32 };

enum { LARGEST_SIZE_SEARCHED = 256 };

Value *constant(DType dtype, Shape shape, Blob *data)
{
    assert(static_count(shape) >= 0 && data->size == (size_t)(static_count(shape) * dtype_bytes(dtype)));
    Node *node = node_new(OP_CONST);
    node->attributes.data = data;
    return node_add_result(node, dtype, shape);
}

Value *blank_constant(DType dtype, Shape shape)
{
    return constant(dtype, shape, blob_new((size_t)(static_count(shape) * dtype_bytes(dtype))));
}

Value *view_of_constant(const Value *value)
{
    const Blob *data = value->node->attributes.data;
    return constant(value->dtype, value->shape, blob_view(data->data, data->size));
}

Value *map(Shape shape, Expr *element)
{
    Node *node = node_new(OP_MAP);
    node_add_field(node, shape, element);
    return node_finish(node);
}

Value *scalar(Expr *element)
{
    return map(NO_AXES, element);
}

Value *scalar_like(Value *x, double value)
{
    return scalar(ex_number(x->dtype, value));
}

static Expr *choose_element(DType dtype, Exprs elements, int begin, int end, Expr *position)
{
    if (end - begin <= 1)
        return end > begin ? ex_cast(dtype, elements.at[begin]) : ex_integer(dtype, 0);
    int middle = (begin + end) / 2;
    return ex_select(ex_lt(position, ex_index(middle)),
                     choose_element(dtype, elements, begin, middle, position),
                     choose_element(dtype, elements, middle, end, position));
}

Value *vector_of(DType dtype, Exprs elements)
{
    Shape shape = TUPLE(ex_index(elements.count));
    return map(shape, choose_element(dtype, elements, 0, elements.count, index_over(shape).at[0]));
}

/* Elementwise. */

/* Slicing a table to a length gives min(length, limit), which is 1 only when the length is. */
static Expr *without_limit(Expr *size)
{
    bool limited = size->op == MIN && is_constant(size->args[1]) && size->args[1]->low > 1;
    return limited ? size->args[0] : size;
}

/* Whether `size` may be 1 while `other` is not. */
static bool may_stretch(Expr *size, Expr *other)
{
    return without_limit(size) != without_limit(other) && !is_false(ex_eq(size, ex_index(1)));
}

static void require_broadcast(Expr *condition, Expr *a, Expr *b)
{
    require(condition, "sizes {} and {} cannot be broadcast together", a, b);
}

/* Whether `whole` came of broadcasting `part` with other sizes, so that it is 1 only if the part is. */
static bool absorbs(Expr *whole, Expr *part)
{
    if (whole->op != SELECT || whole->size > LARGEST_SIZE_SEARCHED ||
        whole->args[0] != ex_eq(whole->args[2], ex_index(1)))
        return whole == part;
    return whole == part || absorbs(whole->args[1], part) || absorbs(whole->args[2], part);
}

static Expr *broadcast_sizes(Expr *a, Expr *b)
{
    if (a == b || is_number(a, 1) || is_number(b, 1))
        return is_number(a, 1) ? b : a;
    Expr *a_stretches = may_stretch(a, b) ? ex_eq(a, ex_index(1)) : ex_bool(false);
    Expr *b_stretches = may_stretch(b, a) ? ex_eq(b, ex_index(1)) : ex_bool(false);
    require_broadcast(ex_or(ex_eq(a, b), ex_or(a_stretches, b_stretches)), a, b);
    if (is_false(a_stretches) && is_false(b_stretches))
        return a->size <= b->size ? a : b;
    if (absorbs(a, b))
        return a;
    return is_false(b_stretches) || absorbs(b, a) ? b : ex_select(a_stretches, b, a);
}

Shape broadcast_shapes(Shape a, Shape b)
{
    if (a.rank < b.rank)
        a = shape_join(shape_range(b, 0, b.rank - a.rank), a);
    for (int axis = a.rank - b.rank, k = 0; k < b.rank; axis++, k++)
        a.at[axis] = broadcast_sizes(a.at[axis], b.at[k]);
    return a;
}

Expr *load_broadcast(Value *x, Shape shape)
{
    int skipped = shape.rank - x->shape.rank;
    Index index = shape_range(index_over(shape), skipped, shape.rank);
    for (int axis = 0; axis < index.rank; axis++) {
        Expr *size = x->shape.at[axis];
        /* A stride of 0 or 1 rather than a clamp, so that the load stays strided. */
        if (may_stretch(size, shape.at[skipped + axis]))
            index.at[axis] = ex_mul(index.at[axis], ex_cast(INDEX, ex_lt(ex_index(1), size)));
    }
    return ex_load(x, index);
}

Value *unary(ScalarOp op, Value *x)
{
    return map(x->shape, ex_unary(op, field_of(x).element));
}

Value *binary(ScalarOp op, Value *a, Value *b)
{
    Shape shape = broadcast_shapes(a->shape, b->shape);
    return map(shape, ex_binary(op, load_broadcast(a, shape), load_broadcast(b, shape)));
}

Value *where(Value *condition, Value *then, Value *otherwise)
{
    Shape shape = broadcast_shapes(broadcast_shapes(condition->shape, then->shape), otherwise->shape);
    return map(shape, ex_select(load_broadcast(condition, shape), load_broadcast(then, shape),
                                load_broadcast(otherwise, shape)));
}

Value *cast(DType dtype, Value *x)
{
    return x->dtype == dtype ? x : map(x->shape, ex_cast(dtype, field_of(x).element));
}

Value *add(Value *a, Value *b)
{
    return binary(ADD, a, b);
}

Value *sub(Value *a, Value *b)
{
    return binary(SUB, a, b);
}

Value *mul(Value *a, Value *b)
{
    return binary(MUL, a, b);
}

Value *divide(Value *a, Value *b)
{
    return binary(DIV, a, b);
}

Value *minimum(Value *a, Value *b)
{
    return binary(MIN, a, b);
}

Value *maximum(Value *a, Value *b)
{
    return binary(MAX, a, b);
}

Value *clamp(Value *x, Value *low, Value *high)
{
    return minimum(maximum(x, low), high);
}

/* Rearranging. */

Value *reshape(Value *x, Shape shape)
{
    if (same_shape(x->shape, shape))
        return x;
    require_equal(element_count(x->shape), element_count(shape),
                  "the numbers of elements before and after the reshape");
    Node *node = node_new(OP_RESHAPE);
    PUSH(node->arguments, x);
    node_add_result(node, x->dtype, shape);
    return node_finish(node);
}

Value *transpose(Value *x, const int *order)
{
    Shape shape = shape_permute(x->shape, order);
    Index index = {shape.rank}, variables = index_over(shape);
    bool moves = false;
    for (int axis = 0; axis < shape.rank; axis++) {
        index.at[order[axis]] = variables.at[axis];
        moves |= order[axis] != axis;
    }
    return moves ? map(shape, ex_load(x, index)) : x;
}

Value *move_axis(Value *x, int from, int to)
{
    int order[MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < x->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return transpose(x, order);
}

Value *broadcast_to(Value *x, Shape shape)
{
    if (x->shape.rank > shape.rank)
        fail("shape %s cannot be broadcast to %s", show_shape(x->shape), show_shape(shape));
    for (int axis = shape.rank - x->shape.rank, k = 0; axis < shape.rank; axis++, k++) {
        Expr *size = x->shape.at[k], *wanted = shape.at[axis];
        require_broadcast(ex_or(ex_eq(size, wanted), ex_eq(size, ex_index(1))), size, wanted);
    }
    return same_shape(x->shape, shape) ? x : map(shape, load_broadcast(x, shape));
}

Value *slice(Value *x, int axis, Expr *start, Expr *count, Expr *step)
{
    Shape shape = shape_with(x->shape, axis, count);
    Index index = index_over(shape);
    index.at[axis] = ex_add(start, ex_mul(index.at[axis], step));
    return map(shape, ex_load(x, index));
}

Value *pad(Value *x, Shape before, Shape after, Expr *fill)
{
    Shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = ex_add(shape.at[axis], ex_add(before.at[axis], after.at[axis]));
        require(ex_le(ex_index(0), shape.at[axis]), "on axis {}, the padded size {} is negative",
                ex_index(axis), shape.at[axis]);
    }
    Index index = index_over(shape);
    Expr *inside = ex_bool(true);
    for (int axis = 0; axis < shape.rank; axis++) {
        index.at[axis] = ex_sub(index.at[axis], before.at[axis]);
        inside = ex_and(inside, ex_within(index.at[axis], x->shape.at[axis]));
    }
    Expr *element = ex_guard(inside, ex_load(x, index), fill);
    return same_shape(shape, x->shape) && element == field_of(x).element ? x : map(shape, element);
}

static Shape joined_shape(Values parts, int axis)
{
    Value *first = parts.at[0];
    if (axis >= first->shape.rank)
        fail("a tensor of shape %s cannot be joined along axis %d", show_shape(first->shape), axis);
    Shape shape = shape_with(first->shape, axis, ex_index(0));
    EACH (part, parts) {
        if (part->dtype != first->dtype || part->shape.rank != shape.rank)
            fail("%s%s and %s%s cannot be joined", dtype_name(first->dtype), show_shape(first->shape),
                 dtype_name(part->dtype), show_shape(part->shape));
        for (int k = 0; k < shape.rank; k++)
            shape.at[k] = k == axis ? ex_add(shape.at[k], part->shape.at[k])
                                    : require_equal(shape.at[k], part->shape.at[k], "the sizes of the parts");
    }
    return shape;
}

static Values concat_in_groups(Values parts, int axis)
{
    Values groups = {0};
    for (int i = 0; i < parts.count; i += MAX_PARTS)
        PUSH(groups,
             concat((Values){parts.at + i, parts.count - i < MAX_PARTS ? parts.count - i : MAX_PARTS}, axis));
    return groups;
}

Value *concat(Values parts, int axis)
{
    assert(parts.count > 0);
    if (parts.count == 1)
        return parts.at[0];
    if (parts.count > MAX_PARTS)
        return concat(concat_in_groups(parts, axis), axis);
    Shape shape = joined_shape(parts, axis);
    Node *node = node_new(OP_CONCAT);
    node->attributes.axis = axis;
    node_add_field(node, shape, ex_acc(parts.at[0]->dtype));
    EACH (part, parts) {
        Shape piece = shape_with(shape, axis, part->shape.at[axis]);
        node_add_field(node, piece, ex_load(part, index_over(piece)));
    }
    return node_finish(node);
}
