/* The standard's attention, and rotary embeddings. */
#include <math.h>

#include "frontend/heads.h"
#include "frontend/integers.h"
#include "support/text.h"

/* Input k has its heads on an axis already, or as many as the attribute says. */
static Value *heads_input(const Import *in, int k, const char *count)
{
    Value *x = input(in, k);
    need_rank(x, 3, 4, format("input %d", k));
    return x->shape.rank == 4 ? x : split_heads(x, attr_heads(in, count));
}

/* In the layout of the first input. */
static Value *heads_output(const Import *in, Value *y)
{
    return input(in, 0)->shape.rank == 4 ? y : merge_heads(y);
}

enum { Q, K, V, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };

/* A mask tells which keys count, or is a bias already. Keys past its end do not count. */
static Value *mask_as_bias(Value *mask, Expr *keys, DType dtype)
{
    need_rank(mask, 1, 4, "the mask");
    Expr *length = shape_last(mask->shape), *hidden = ex_number(dtype, -INFINITY);
    require(ex_le(length, keys), "the mask is for {} keys, but there are only {}", length, keys);
    Shape shape = shape_with(mask->shape, mask->shape.rank - 1, keys);
    Index at = index_over(shape);
    Expr *given = ex_load(mask, at);
    Expr *bias = mask->dtype == BOOL ? ex_select(given, ex_number(dtype, 0), hidden) : ex_cast(dtype, given);
    return map(shape, ex_guard(ex_lt(shape_last(at), length), bias, hidden));
}

/* What all the masks add to the scores. */
static Value *bias_for(const Import *in, const Value *scores)
{
    Shape shape = shape_with(scores->shape, HEAD_AXIS, ex_index(1));
    Value *bias = map(shape, ex_number(scores->dtype, 0));
    if (attr_int(in, "is_causal", 0))
        bias = masked(bias, is_causal(shape, past_length(in, PAST_KEYS)));
    if (has_input(in, KEY_COUNTS)) {
        Value *counts = with_shape(input(in, KEY_COUNTS), TUPLE(shape.at[BATCH_AXIS]), "the numbers of keys");
        bias = masked(bias, ex_lt(index_over(shape).at[KEY_AXIS], to_index(field_of(counts).element)));
    }
    return has_input(in, MASK) ? add(bias, mask_as_bias(input(in, MASK), shape_last(shape), scores->dtype))
                               : bias;
}

/* A query that sees no key gets zeros, as in ONNX Runtime. NaN would spread from padding to the real
 * tokens. */
static Value *zero_if_blind(const Import *in, Value *rows, Value *bias)
{
    if (!has_input(in, MASK) && !has_input(in, KEY_COUNTS))
        return rows;
    Value *blind = binary(EQ, reduce(MAX, bias, 1U << KEY_AXIS, true), scalar_like(bias, -INFINITY));
    return where(blind, scalar_like(rows, 0), rows);
}

/* The softmax has at least single precision, whatever `softmax_precision` asks. */
static Value *attention(Import *in)
{
    if (has_input(in, PAST_KEYS) != has_input(in, PAST_VALUES))
        fail("past keys and past values must come together");
    Value *q = heads_input(in, Q, "q_num_heads");
    Value *k = after_past(in, PAST_KEYS, heads_input(in, K, "kv_num_heads"));
    Value *v = after_past(in, PAST_VALUES, heads_input(in, V, "kv_num_heads"));
    set_output_like(in, 1, k, K);
    set_output_like(in, 2, v, V);

    Value *scores = scores_of(in, q, k), *capped = soft_capped(in, scores);
    Value *bias = bias_for(in, scores), *biased = onto(ADD, capped, bias);
    DType precision = attr_int(in, "softmax_precision", 0) == F64 ? F64 : q->dtype;
    Value *weights = cast(q->dtype, softmax(cast(precision, biased), KEY_AXIS));
    Value *stages[] = {scores, capped, biased, zero_if_blind(in, weights, bias)};
    int64_t stage = attr_int(in, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage >= LENGTH(stages))
        fail("attribute 'qk_matmul_output_mode' must be from 0 to %d", LENGTH(stages) - 1);
    set_output_like(in, 3, stages[stage], Q);
    return heads_output(in, zero_if_blind(in, grouped_product(weights, cast(q->dtype, v)), bias));
}

/* The attribute says how much of a head turns, and the angles must agree. */
static void check_rotated_size(const Import *in, const Value *x, const Value *cosines)
{
    need_rank(cosines, 2, 3, "the cosines");
    const char *name = "rotary_embedding_dim";
    Expr *size = attr_int(in, name, 0) ? ex_index(attr_positive(in, name, 0)) : shape_last(x->shape);
    require_equal(size, ex_times(shape_last(cosines->shape), 2), "the rotated size and twice the angles");
}

static Value *rotary_embedding(Import *in)
{
    Value *x = heads_input(in, 0, "num_heads");
    bool interleaved = attr_int(in, "interleaved", 0);
    check_rotated_size(in, x, input(in, 1));
    return heads_output(in, has_input(in, 3) ? rotate_by_table(in, 1, x, input(in, 3), interleaved)
                                             : rotate(x, input(in, 1), input(in, 2), interleaved));
}

/* The positions come second, and may be just the first of them. The table may tell the size of a head. */
static Value *microsoft_rotary_embedding(Import *in)
{
    refuse_attr(in, "is_packed_batching");
    if (attr_float(in, "scale", 1) != 1)
        fail("attribute 'scale' is supported only as 1");
    Value *x = input(in, 0), *positions = input(in, 1), *cosines = input(in, 2);
    need_rank(cosines, 2, 2, "the cosines");
    if (x->shape.rank == 3 && !attr_int(in, "num_heads", 0))
        x = split_heads(x, ex_floordiv(shape_last(x->shape), ex_times(shape_last(cosines->shape), 2)));
    else
        x = heads_input(in, 0, "num_heads");
    check_rotated_size(in, x, cosines);
    if (positions->shape.rank < 2)
        positions = positions_from(to_index(input_scalar(in, 1)), ex_index(1), x->shape.at[POSITION_AXIS]);
    return heads_output(in, rotate_by_table(in, 2, x, positions, attr_int(in, "interleaved", 0)));
}

const Operator attention_operators[] = {
    {"Attention", attention, 7, WIDENED},
    {"RotaryEmbedding", rotary_embedding, 4, WIDENED},
    {"RotaryEmbedding", microsoft_rotary_embedding, 4, WIDENED | MICROSOFT,
     .attributes = "interleaved|is_packed_batching|num_heads|rotary_embedding_dim|scale"},
    {0},
};
