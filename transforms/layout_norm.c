/* Instance and group normalisation run across the memory of a channels-last tensor. Written out as sums for
 * each channel, they run along it. */
#include <math.h>

#include "ir/build.h"
#include "transforms/layout.h"

/* The mean of `term`, which has x's shape, over the later axes and over groups of `members` on `axis`.
 * Returns it for each index of the axes up to that one. */
static Value *group_means(Shape shape, Expr *term, int axis, Expr *members)
{
    Shape kept = shape_range(shape, 0, axis + 1), reduced = shape_range(shape, axis + 1, shape.rank);
    Value *sums = in_preferred_order(reduce_terms(ADD, kept, reduced, term));
    Index at = index_over(shape_append(kept, members));
    Expr *first = ex_mul(ex_floordiv(at.at[axis], members), members);
    Expr *member = ex_load(sums, shape_append(shape_range(at, 0, axis), ex_add(first, shape_last(at))));
    Expr *total =
        is_number(members, 1) ? member : field_of(reduce_terms(ADD, kept, TUPLE(members), member)).element;
    return map(kept, ex_div(total, ex_cast(term->dtype, ex_mul(element_count(reduced), members))));
}

Value *normalize_by_channel(const Node *node)
{
    enum { LEAST_CHANNELS = 8 };
    Field source = node->fields.at[SOURCE];
    int axis;
    Value *x = has_epilogue(node) ? NULL : transposed_source(source, source.element, &axis);
    if (!x || !is_constant(x->shape.at[axis]) || x->shape.at[axis]->low < LEAST_CHANNELS)
        return NULL;
    Expr *pixels = element_count(shape_range(x->shape, axis + 1, x->shape.rank));
    int64_t members = likely_value(shape_last(source.shape)) / (int64_t)fmax((double)likely_value(pixels), 1);
    members = pixels == shape_last(source.shape) ? 1 : members;
    if (members < 1 || x->shape.at[axis]->low % members ||
        ex_times(pixels, members) != shape_last(source.shape))
        return NULL;
    Expr *centred = field_of(x).element;
    if (node->attributes.centred)
        centred = ex_sub(centred, field_of(group_means(x->shape, centred, axis, ex_index(members))).element);
    Value *variance = group_means(x->shape, ex_mul(centred, centred), axis, ex_index(members));
    Expr *deviation =
        ex_unary(SQRT, ex_add(field_of(variance).element, ex_number(x->dtype, node->attributes.epsilon)));
    Value *scale = map(variance->shape, ex_div(ex_number(x->dtype, 1), deviation));
    return reshape(in_preferred_order(map(x->shape, ex_mul(centred, field_of(scale).element))), source.shape);
}
