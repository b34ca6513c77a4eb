/* Operators that move the elements of images and of batched sequences about. */
#include "frontend/integers.h"

static Expr *exact_quotient(Expr *size, Expr *block)
{
    require(ex_eq(ex_mod(size, block), ex_index(0)), "a size of {} does not make blocks of {}", size, block);
    return ex_floordiv(size, block);
}

static Value *depth_to_space(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 4, 4, "the input");
    Expr *block = ex_index(attr_positive(in, "blocksize", 0));
    Expr *n = x->shape.at[0], *h = x->shape.at[2], *w = x->shape.at[3];
    Expr *c = exact_quotient(x->shape.at[1], ex_mul(block, block));
    Value *y = attr_choice(in, "mode", "DCR|CRD")
                   ? transpose(reshape(x, TUPLE(n, c, block, block, h, w)), (int[]){0, 1, 4, 2, 5, 3})
                   : transpose(reshape(x, TUPLE(n, block, block, c, h, w)), (int[]){0, 3, 4, 1, 5, 2});
    return reshape(y, TUPLE(n, c, ex_mul(h, block), ex_mul(w, block)));
}

static Value *space_to_depth(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 4, 4, "the input");
    Expr *block = ex_index(attr_positive(in, "blocksize", 0)), *n = x->shape.at[0], *c = x->shape.at[1];
    Expr *h = exact_quotient(x->shape.at[2], block);
    Expr *w = exact_quotient(x->shape.at[3], block);
    Value *y = transpose(reshape(x, TUPLE(n, c, h, block, w, block)), (int[]){0, 3, 5, 1, 2, 4});
    return reshape(y, TUPLE(n, ex_mul(c, ex_mul(block, block)), h, w));
}

/* An odd element is cropped from the end, or added there. */
static Value *center_crop_pad(Import *in)
{
    Value *x = input(in, 0);
    Integers axes = attr_axes(in, x->shape.rank);
    Shape sizes = checked_sizes(input_integers(in, 1)), before = {0};
    require_equal(ex_index(sizes.rank), ex_index(axes.count), "the numbers of sizes and of axes");
    while (before.rank < x->shape.rank)
        before = shape_append(before, ex_index(0));
    Shape after = before;
    for (int k = 0; k < axes.count; k++) {
        Expr *growth = ex_sub(sizes.at[k], x->shape.at[axes.at[k]]);
        before.at[axes.at[k]] = ex_select(ex_lt(growth, ex_index(0)), ex_ceildiv(growth, ex_index(2)),
                                          ex_floordiv(growth, ex_index(2)));
        after.at[axes.at[k]] = ex_sub(growth, before.at[axes.at[k]]);
    }
    return pad(x, before, after, ex_number(x->dtype, 0));
}

static Value *reverse_sequence(Import *in)
{
    Value *x = input(in, 0);
    need_rank(x, 2, MAX_RANK, "the input");
    int batch = attr_axis(in, "batch_axis", 1, 2), time = attr_axis(in, "time_axis", 0, 2);
    if (batch == time)
        fail("batch_axis and time_axis must differ");
    Value *lengths = with_shape(input(in, 1), TUPLE(x->shape.at[batch]), "the lengths");
    Expr *steps = x->shape.at[time], *given = to_index(field_of(lengths).element);
    require_everywhere(lengths->shape, ex_within(given, ex_plus(steps, 1)),
                       "a length of {} is out of range for {} steps", given, steps);
    Index at = index_over(x->shape);
    Expr *length = ex_min(ex_at(given, TUPLE(at.at[batch])), steps), *now = at.at[time];
    at.at[time] = ex_select(ex_lt(now, length), ex_sub(ex_plus(length, -1), now), now);
    return map(x->shape, ex_load(x, at));
}

const Operator rearrange_operators[] = {
    {"CenterCropPad", center_crop_pad, 2},
    {"DepthToSpace", depth_to_space, 1},
    {"ReverseSequence", reverse_sequence, 2},
    {"SpaceToDepth", space_to_depth, 1},
    {0},
};
