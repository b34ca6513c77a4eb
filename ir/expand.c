#include "ir/expand.h"

#include <assert.h>

#include "ir/build.h"

/* The node's result, given an expression for `acc`. */
static Value *finish(const Node *node, Expr *acc)
{
    Field result = node->fields.at[RESULT];
    return map(result.shape, ex_replace(result.element, ex_acc(acc_type(node)), acc));
}

/* A sum over `reduced` for each element of `result`, whose epilogue it takes. */
static Value *sum_into(Field result, Shape reduced, Expr *term)
{
    Node *sum = node_new(OP_REDUCE);
    sum->attributes.combine = ADD;
    node_add_field(sum, result.shape, result.element);
    node_add_field(sum, shape_join(result.shape, reduced), term);
    return node_finish(sum);
}

/* A search among the parts [begin, end), the first of which starts at position 0 of `index`. */
static Expr *choose_part(const Node *node, int begin, int end, Index index)
{
    if (end - begin == 1)
        return field_at(node->fields.at[begin], index);
    int middle = (begin + end) / 2, axis = node->attributes.axis;
    Expr *size = ex_index(0), *position = index.at[axis];
    for (int part = begin; part < middle; part++)
        size = ex_add(size, node->fields.at[part].shape.at[axis]);
    return ex_guard(ex_lt(position, size), choose_part(node, begin, middle, index),
                    choose_part(node, middle, end, shape_with(index, axis, ex_sub(position, size))));
}

Expr *concat_element(const Node *node, Index index)
{
    return choose_part(node, SOURCE, node->fields.count, index);
}

static Value *product(Field result, Field a, Field b)
{
    int rank = result.shape.rank;
    Expr *depth = shape_last(a.shape), *k = ex_variable(rank, depth);
    Index index = index_over(result.shape);
    Expr *term =
        ex_mul(field_at(a, shape_with(index, rank - 1, k)), field_at(b, shape_with(index, rank - 2, k)));
    return sum_into(result, TUPLE(depth), term);
}

Expr *conv_input(const Node *node, Index index, Index tap)
{
    const Attributes *how = &node->attributes;
    Shape weights = node->fields.at[RIGHT].shape;
    int space = index.rank - 2;
    for (int k = 0; k < space; k++)
        index.at[k + 1] =
            ex_add(ex_times(index.at[k + 1], how->strides[k]), ex_times(tap.at[k], how->dilations[k]));
    Expr *filters = ex_floordiv(shape_last(weights), ex_index(how->groups));
    Expr *group = how->groups == 1 ? ex_index(0) : ex_floordiv(shape_last(index), filters);
    index.at[space + 1] = ex_add(ex_mul(group, weights.at[space]), shape_last(tap));
    return field_at(node->fields.at[LEFT], index);
}

Expr *conv_weight(const Node *node, Index index, Index tap)
{
    return field_at(node->fields.at[RIGHT], shape_append(tap, shape_last(index)));
}

static Value *expand_conv(const Node *node)
{
    Field result = node->fields.at[RESULT];
    int rank = result.shape.rank;
    Shape taps = shape_range(node->fields.at[RIGHT].shape, 0, rank - 1);
    Index all = index_over(shape_join(result.shape, taps));
    Index index = shape_range(all, 0, rank), tap = shape_range(all, rank, all.rank);
    return sum_into(result, taps, ex_mul(conv_input(node, index, tap), conv_weight(node, index, tap)));
}

/* Combines each row of an expression over `shape`, and returns the result at that expression's index. */
static Expr *across_row(ScalarOp combine, Shape shape, Expr *element)
{
    Shape rows = shape_range(shape, 0, shape.rank - 1);
    return field_of(reduce_terms(combine, rows, TUPLE(shape_last(shape)), element)).element;
}

static Expr *softmax_of(Field x)
{
    Expr *shifted = ex_sub(x.element, across_row(MAX, x.shape, x.element));
    Expr *power = field_of(map(x.shape, ex_unary(EXP, shifted))).element;
    return ex_div(power, across_row(ADD, x.shape, power));
}

static Expr *row_mean(Shape shape, Expr *element)
{
    return ex_div(across_row(ADD, shape, element), ex_cast(element->dtype, shape_last(shape)));
}

static Expr *norm_of(Field x, const Attributes *how)
{
    Expr *centred = how->centred ? ex_sub(x.element, row_mean(x.shape, x.element)) : x.element;
    Expr *variance = row_mean(x.shape, ex_mul(centred, centred));
    return ex_div(centred, ex_unary(SQRT, ex_add(variance, ex_number(centred->dtype, how->epsilon))));
}

static Value *expand_attention(const Node *node)
{
    const Field *fields = node->fields.at;
    Value *scores = product(fields[SCORE], fields[QUERY], fields[KEY]);
    Expr *weight = ex_replace(fields[WEIGHT].element, ex_acc(acc_type(node)), softmax_of(field_of(scores)));
    return product(fields[RESULT], field_of(map(scores->shape, weight)), fields[VALUES]);
}

Value *expand(const Node *node)
{
    const Field *fields = node->fields.at;
    switch (node->op) {
    case OP_CONCAT: return finish(node, concat_element(node, index_over(fields[RESULT].shape)));
    case OP_MATMUL: return product(fields[RESULT], fields[LEFT], fields[RIGHT]);
    case OP_CONV: return expand_conv(node);
    case OP_SOFTMAX: return finish(node, softmax_of(fields[SOURCE]));
    case OP_NORM: return finish(node, norm_of(fields[SOURCE], &node->attributes));
    default: assert(node->op == OP_ATTENTION); return expand_attention(node);
    }
}
