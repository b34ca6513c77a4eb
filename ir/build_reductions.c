/* Builders of the operations in which a result depends on many elements. */
#include <assert.h>

#include "ir/build.h"
#include "ir/text.h"

static DType arithmetic_type(DType dtype)
{
    return dtype_info(dtype)->arithmetic;
}

/* Starts a node that computes in the arithmetic type of `dtype`, and rounds in its epilogue. */
static Node *computing(Op op, DType dtype, Shape shape)
{
    Node *node = node_new(op);
    node_add_field(node, shape, ex_cast(dtype, ex_acc(arithmetic_type(dtype))));
    return node;
}

static void add_input(Node *node, Shape shape, Expr *element)
{
    node_add_field(node, shape, ex_cast(arithmetic_type(element->dtype), element));
}

/* Under a shape that is, or has been required to be, equal to the value's. */
static void add_whole_input(Node *node, Shape shape, Value *value)
{
    add_input(node, shape, ex_load(value, index_over(shape)));
}

/* Fails unless the operation is defined for these types. */
static void check_types(ScalarOp op, DType a, DType b)
{
    ex_binary(op, ex_acc(a), ex_acc(b));
}

Value *reduce_terms(ScalarOp combine, Shape shape, Shape reduced, Expr *term)
{
    check_types(combine, term->dtype, term->dtype);
    Node *node = computing(OP_REDUCE, term->dtype, shape);
    node->attributes.combine = combine;
    add_input(node, shape_join(shape, reduced), term);
    return node_finish(node);
}

Value *reduce(ScalarOp combine, Value *x, Axes axes, bool keep_axes)
{
    Shape kept = {0}, reduced = {0}, with_ones = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (axes >> axis & 1) {
            reduced = shape_append(reduced, x->shape.at[axis]);
            with_ones.at[axis] = ex_index(1);
        } else {
            kept = shape_append(kept, x->shape.at[axis]);
        }
    }
    Index variables = index_over(shape_join(kept, reduced)), index = {x->shape.rank};
    for (int axis = 0, next_kept = 0, next_reduced = kept.rank; axis < index.rank; axis++)
        index.at[axis] = variables.at[axes >> axis & 1 ? next_reduced++ : next_kept++];
    Value *result = reduce_terms(combine, kept, reduced, ex_load(x, index));
    return keep_axes ? reshape(result, with_ones) : result;
}

Value *mean(Value *x, Axes axes, bool keep_axes)
{
    Expr *count = ex_index(1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            count = ex_mul(count, x->shape.at[axis]);
    Value *sum = reduce(ADD, cast(arithmetic_type(x->dtype), x), axes, keep_axes);
    return cast(x->dtype, map(sum->shape, ex_div(field_of(sum).element, ex_cast(sum->dtype, count))));
}

Value *scan(ScalarOp combine, Value *x, int axis)
{
    check_types(combine, x->dtype, x->dtype);
    int last = x->shape.rank - 1;
    x = move_axis(x, axis, last);
    Node *node = computing(OP_SCAN, x->dtype, x->shape);
    node->attributes.combine = combine;
    add_whole_input(node, x->shape, x);
    return move_axis(node_finish(node), last, axis);
}

Value *sort_order(Value *keys, int axis, bool descending)
{
    return first_in_order(keys, axis, descending, keys->shape.at[axis]);
}

Value *first_in_order(Value *keys, int axis, bool descending, Expr *count)
{
    int last = keys->shape.rank - 1;
    keys = move_axis(keys->dtype == BOOL ? cast(U8, keys) : keys, axis, last);
    Node *node = computing(OP_SORT, I64, shape_with(keys->shape, last, count));
    node->attributes.descending = descending;
    add_whole_input(node, keys->shape, keys);
    return move_axis(node_finish(node), last, axis);
}

Value *scatter(ScalarOp combine, Value *base, Value *updates, Expr *position)
{
    assert(position->dtype == INDEX);
    check_types(combine == CONSTANT ? EQ : combine, base->dtype, updates->dtype);
    Node *node = computing(OP_SCATTER, base->dtype, base->shape);
    node->attributes.combine = combine;
    add_whole_input(node, base->shape, base);
    add_whole_input(node, updates->shape, updates);
    node_add_field(node, updates->shape, position);
    return node_finish(node);
}

Value *matmul(Value *a, Value *b)
{
    int a_rank = a->shape.rank, b_rank = b->shape.rank;
    assert(a_rank >= 2 && b_rank >= 2);
    check_types(MUL, a->dtype, b->dtype);
    Expr *rows = a->shape.at[a_rank - 2], *columns = shape_last(b->shape);
    Expr *depth =
        require_equal(shape_last(a->shape), b->shape.at[b_rank - 2], "the inner sizes of the product");
    Shape batch =
        broadcast_shapes(shape_range(a->shape, 0, a_rank - 2), shape_range(b->shape, 0, b_rank - 2));
    Node *node = computing(OP_MATMUL, a->dtype, shape_join(batch, TUPLE(rows, columns)));
    Shape left = shape_join(batch, TUPLE(rows, depth)), right = shape_join(batch, TUPLE(depth, columns));
    /* Only the batch axes broadcast. */
    Expr *x = load_broadcast(a, shape_with(left, left.rank - 1, shape_last(a->shape)));
    Expr *y = load_broadcast(b, shape_with(right, right.rank - 2, b->shape.at[b_rank - 2]));
    add_input(node, left, ex_at(x, index_over(left)));
    add_input(node, right, ex_at(y, index_over(right)));
    return node_finish(node);
}

static Expr *window_positions(Expr *size, Expr *window, int stride, int dilation)
{
    if (stride < 1 || dilation < 1)
        fail("strides and dilations must be at least 1");
    require(ex_lt(ex_index(0), window), "the window is empty", NULL, NULL);
    Expr *reach = ex_plus(ex_times(ex_plus(window, -1), dilation), 1);
    require(ex_le(reach, size), "the window spans {} elements, but the padded input has only {}", reach,
            size);
    return ex_plus(ex_floordiv(ex_sub(size, reach), ex_index(stride)), 1);
}

Value *conv(Value *x, Value *w, Convolution how)
{
    int space = x->shape.rank - 2;
    check_types(MUL, x->dtype, w->dtype);
    if (w->shape.rank != x->shape.rank || space < 1 || space > MAX_WINDOW_RANK || how.groups < 1)
        fail("the input, the weights and the groups do not make a convolution over 1 to %d axes",
             MAX_WINDOW_RANK);
    Expr *filters = shape_last(w->shape), *channels = ex_times(w->shape.at[space], how.groups);
    require_equal(shape_last(x->shape), channels, "the channels of the input and of the weights");
    require(ex_eq(ex_mod(filters, ex_index(how.groups)), ex_index(0)), "{} filters do not make {} groups",
            filters, ex_index(how.groups));
    Shape shape = shape_with(x->shape, space + 1, filters);
    for (int k = 0; k < space; k++)
        shape.at[k + 1] = window_positions(shape.at[k + 1], w->shape.at[k], how.strides[k], how.dilations[k]);
    Node *node = computing(OP_CONV, x->dtype, shape);
    node->attributes.groups = how.groups;
    for (int k = 0; k < space; k++) {
        node->attributes.strides[k] = how.strides[k];
        node->attributes.dilations[k] = how.dilations[k];
    }
    add_whole_input(node, shape_with(x->shape, space + 1, channels), x);
    add_whole_input(node, w->shape, w);
    return node_finish(node);
}

Value *softmax(Value *x, int axis)
{
    check_types(POW, x->dtype, x->dtype);
    int last = x->shape.rank - 1;
    x = move_axis(x, axis, last);
    Node *node = computing(OP_SOFTMAX, x->dtype, x->shape);
    add_whole_input(node, x->shape, x);
    return move_axis(node_finish(node), last, axis);
}

Value *normalize(Value *x, int first_axis, bool centred, double epsilon)
{
    check_types(POW, x->dtype, x->dtype);
    Expr *length = element_count(shape_range(x->shape, first_axis, x->shape.rank));
    Value *rows = reshape(x, shape_append(shape_range(x->shape, 0, first_axis), length));
    Node *node = computing(OP_NORM, x->dtype, rows->shape);
    node->attributes.centred = centred;
    node->attributes.epsilon = epsilon;
    add_whole_input(node, rows->shape, rows);
    return reshape(node_finish(node), x->shape);
}
