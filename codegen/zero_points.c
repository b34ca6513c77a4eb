#include "codegen/zero_points.h"

#include "ir/build.h"
#include "ir/expand.h"
#include "ir/rewrite.h"

Node *with_factors_inlined(const Node *node)
{
    Node *copy = node_copy(node);
    for (int factor = LEFT; factor <= RIGHT; factor++) {
        Expr **e = &copy->fields.at[factor].element;
        for (Expr *before = NULL; before != *e && inside_padding(*e)->op == LOAD;) {
            before = *e;
            *e = in_padding_of(*e, look_through(inside_padding(*e)), ex_integer(I32, 0));
        }
    }
    return copy;
}

static ByteFactor as_stored(Field factor, Quantized x)
{
    DType dtype = dtype_info(x.stored->dtype)->arithmetic;
    factor.element = in_padding_of(factor.element, ex_cast(dtype, x.stored), ex_cast(dtype, x.zero));
    return (ByteFactor){factor, x.zero};
}

bool has_byte_factors(const Node *node, ByteFactor *a, ByteFactor *b)
{
    Field right = node->fields.at[RIGHT];
    Quantized x;
    if (!is_centred_factor(node, LEFT, &x))
        return false;
    *a = as_stored(node->fields.at[LEFT], x);
    bool is_plain = is_centred_factor(node, RIGHT, &x);
    bool fits = is_plain && is_number(x.zero, 0) && dtype_max(x.stored->dtype) <= INT8_MAX;
    if (fits || is_constant_within(right, INT8_MIN, INT8_MAX)) {
        *b = (ByteFactor){{right.shape, ex_cast(I8, right.element)}, ex_integer(I32, 0)};
        return true;
    }
    if (is_plain)
        *b = as_stored(right, x);
    return is_plain;
}

/* The corrections, as expressions of the result's index. */

static Expr *column_sums(const Node *node, Field b)
{
    int batch = batch_rank_of(node);
    Shape kept = shape_append(own_batch(b, batch), shape_last(b.shape)), depth = depth_of(node);
    Index at = index_over(shape_join(kept, depth)), result = index_over(node->fields.at[RESULT].shape);
    Index source = shape_join(shape_range(at, 0, batch), shape_range(at, kept.rank, at.rank));
    Expr *term = ex_cast(I32, field_at(b, shape_append(source, at.at[batch])));
    return ex_load(precompute(reduce_terms(ADD, kept, depth, term)),
                   shape_append(shape_range(result, 0, batch), shape_last(result)));
}

static Expr *row_sums(const Node *node)
{
    Shape shape = node->fields.at[RESULT].shape, depth = depth_of(node);
    int last = shape.rank - 1;
    Expr *per_group = ex_floordiv(shape.at[last], ex_index(groups_of(node)));
    Shape kept = shape_with(shape, last, ex_index(groups_of(node)));
    Index at = index_over(shape_join(kept, depth)), row = shape_range(at, 0, last),
          result = index_over(shape);
    Index tap = shape_range(at, kept.rank, at.rank);
    Expr *term = node->op == OP_CONV
                     ? conv_input(node, shape_append(row, ex_mul(at.at[last], per_group)), tap)
                     : field_at(node->fields.at[LEFT], shape_join(row, tap));
    Expr *group = groups_of(node) > 1 ? ex_floordiv(result.at[last], per_group) : ex_index(0);
    return ex_load(precompute(reduce_terms(ADD, kept, depth, term)), shape_with(result, last, group));
}

static Expr *times_zero_point(Expr *sums, Expr *zero)
{
    if (!is_constant(zero) || sums->tensor->node->op != OP_CONST)
        return ex_mul(sums, zero);
    Value *scaled = precompute(map(sums->tensor->shape, ex_mul(field_of(sums->tensor).element, zero)));
    return ex_load(scaled, load_index(sums));
}

Expr *corrected_result(const Node *node, Expr *a_zero, ByteFactor b)
{
    Expr *sum = ex_acc(I32);
    if (!is_number(a_zero, 0))
        sum = ex_sub(sum, times_zero_point(column_sums(node, b.bytes), a_zero));
    if (!is_number(b.zero, 0))
        sum = ex_sub(sum, ex_mul(row_sums(node), b.zero));
    return ex_replace(node->fields.at[RESULT].element, ex_acc(I32), sum);
}
