/* The attention operators that ONNX Runtime's optimiser writes. Their masks follow its CPU kernels: padding
 * adds `mask_filter_value` to a score, and only later positions are hidden entirely. */
#include "frontend/heads.h"
#include "frontend/integers.h"

static Value *part_of(Value *x, int axis, Expr *start, Expr *count)
{
    return slice(x, axis, start, count, ex_index(1));
}

typedef struct {
    Value *q, *k, *v;
} Projections;

/* Cuts an axis into parts of three sizes. */
static Projections cut(Value *x, int axis, Expr *q, Expr *k, Expr *v)
{
    require_equal(x->shape.at[axis], ex_add(ex_add(q, k), v),
                  "the sizes of a packed tensor and of its parts");
    return (Projections){part_of(x, axis, ex_index(0), q), part_of(x, axis, q, k),
                         part_of(x, axis, ex_add(q, k), v)};
}

/* A list has where each row's keys end, and then perhaps where they start. */
static Expr *within_bounds(Value *bounds, Shape scores)
{
    Expr *batch = scores.at[BATCH_AXIS], *length = bounds->shape.at[0];
    Expr *only_ends = ex_eq(length, batch);
    require(ex_or(only_ends, ex_eq(length, ex_times(batch, 2))),
            "a mask of {} bounds is not supported for a batch of {}", length, batch);
    Index at = index_over(scores);
    Expr *row = at.at[BATCH_AXIS], *key = at.at[KEY_AXIS];
    Expr *start = ex_guard(only_ends, ex_index(0), to_index(ex_load(bounds, TUPLE(ex_add(batch, row)))));
    return ex_and(ex_le(start, key), ex_lt(key, to_index(ex_load(bounds, TUPLE(row)))));
}

/* Any other mask is [batch, keys] or [batch, queries, keys], and positive for the keys that count. */
static Expr *is_unpadded(Value *mask, Shape scores)
{
    need_rank(mask, 1, 3, "the mask");
    if (mask->shape.rank == 1)
        return within_bounds(mask, scores);
    Shape shape = mask->shape;
    while (shape.rank < scores.rank)
        shape = shape_insert(shape, 1, ex_index(1));
    return ex_lt(ex_integer(mask->dtype, 0), field_of(broadcast_to(reshape(mask, shape), scores)).element);
}

static Value *with_bias(const Import *in, int k, Value *scores)
{
    return has_input(in, k) ? onto(ADD, scores, input(in, k)) : scores;
}

static Value *weighted_values(Value *scores, Value *v)
{
    return merge_heads(grouped_product(softmax(scores, KEY_AXIS), v));
}

/* The keys and values include the cache, of which `past` is the length. `mask` and `bias` number inputs. */
static Value *attend(const Import *in, Projections x, Expr *past, int mask, int bias)
{
    Value *scores = with_bias(in, bias, scores_of(in, x.q, x.k));
    Shape shape = scores->shape;
    if (has_input(in, mask)) {
        Expr *filter = ex_number(scores->dtype, attr_float(in, "mask_filter_value", -10000));
        Expr *penalty = ex_select(is_unpadded(input(in, mask), shape), ex_number(scores->dtype, 0), filter);
        scores = map(shape, ex_add(field_of(scores).element, penalty));
    }
    if (attr_int(in, "unidirectional", 0)) /* a single query sees every key */
        scores = masked(scores, ex_or(is_causal(shape, past), ex_eq(shape.at[QUERY_AXIS], ex_index(1))));
    return weighted_values(scores, x.v);
}

/* Attention. */

static Projections cut_by_hidden_sizes(const Import *in, Value *x)
{
    int last = x->shape.rank - 1;
    Expr *third = ex_floordiv(shape_last(x->shape), ex_index(3));
    if (!has_attr(in, "qkv_hidden_sizes"))
        return cut(x, last, third, third, third);
    Shape sizes = checked_sizes(attr_integers(in, "qkv_hidden_sizes"));
    if (sizes.rank != 3)
        fail("attribute 'qkv_hidden_sizes' must have 3 values");
    return cut(x, last, sizes.at[0], sizes.at[1], sizes.at[2]);
}

/* The cache stacks keys on values. */
static Value *after_half(Value *past, int half, Value *x)
{
    Value *part = part_of(past, 0, ex_index(half), ex_index(1));
    return concat(VALUES_OF(reshape(part, shape_remove(part->shape, 0)), x), POSITION_AXIS);
}

static Value *stacked(Value *k, Value *v)
{
    Expr *one = ex_index(1);
    return concat(
        VALUES_OF(reshape(k, shape_insert(k->shape, 0, one)), reshape(v, shape_insert(v->shape, 0, one))), 0);
}

/* Over the three projections side by side. The integers number inputs; the result's type is that of
 * `like`. */
static Value *self_attention(Import *in, Value *projected, int mask, int cache, int bias, int like)
{
    refuse_attr(in, "do_rotary");
    refuse_attr(in, "past_present_share_buffer");
    Projections x = cut_by_hidden_sizes(in, projected);
    Expr *heads = attr_heads(in, "num_heads"), *remembered = ex_index(0);
    x.q = split_heads(x.q, heads);
    x.k = split_heads(x.k, heads);
    x.v = split_heads(x.v, heads);
    if (has_input(in, cache)) {
        Value *past = input(in, cache);
        need_rank(past, 5, 5, "the cache");
        require_equal(past->shape.at[0], ex_index(2), "the first size of the cache and its two halves");
        remembered = past->shape.at[1 + POSITION_AXIS];
        x.k = after_half(past, 0, x.k);
        x.v = after_half(past, 1, x.v);
    }
    if (wants_output(in, 1))
        set_output_like(in, 1, stacked(x.k, x.v), like);
    set_output_like(in, 0, attend(in, x, remembered, mask, bias), like);
    return NULL;
}

static void need_projection(const Import *in)
{
    need_rank(input(in, 0), 3, 3, "the input");
    need_rank(input(in, 1), 2, 2, "the weights");
}

static Value *attention(Import *in)
{
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    need_projection(in);
    Value *projected = with_bias(in, BIAS, matmul(input(in, X), input(in, WEIGHTS)));
    return self_attention(in, projected, MASK, PAST, SCORE_BIAS, X);
}

/* Only the projection is in integers. */
static Value *qattention(Import *in)
{
    enum { X, WEIGHTS, BIAS, X_SCALE, SCALES, MASK, X_ZERO, ZEROS, PAST };
    need_projection(in);
    Values operands = VALUES_OF(input(in, X), input(in, WEIGHTS), input(in, X_SCALE), input(in, SCALES),
                                optional_input(in, X_ZERO), optional_input(in, ZEROS), input(in, BIAS));
    Value *projected = widen(apply_microsoft_operator(in, "MatMulIntegerToFloat", operands));
    return self_attention(in, projected, MASK, PAST, ANY_NUMBER, BIAS);
}

/* MultiHeadAttention. */

/* Keys and values that come split into heads are from a cache, and have had their bias. */
static Value *biased_heads(const Import *in, Value *x, Value *bias)
{
    return x->shape.rank == 4 ? x : split_heads(bias ? onto(ADD, x, bias) : x, attr_heads(in, "num_heads"));
}

static Value *multi_head_attention(Import *in)
{
    enum { Q, K, V, BIAS, MASK, SCORE_BIAS, PAST_KEYS, PAST_VALUES };
    need_rank(input(in, Q), 3, 3, "the queries");
    need_rank(input(in, K), 3, 4, "the keys");
    Projections x = {input(in, Q), input(in, K), input(in, V)}, bias = {0};
    if (has_input(in, BIAS)) {
        Value *all = input(in, BIAS);
        need_rank(all, 1, 1, "the bias");
        Expr *hidden = shape_last(x.q->shape), *rest = ex_sub(all->shape.at[0], ex_times(hidden, 2));
        bias = cut(all, 0, hidden, hidden, checked_size(rest));
    }
    x.q = biased_heads(in, x.q, bias.q);
    x.k = after_past(in, PAST_KEYS, biased_heads(in, x.k, bias.k));
    x.v = after_past(in, PAST_VALUES, biased_heads(in, x.v, bias.v));
    set_output_like(in, 1, x.k, K);
    set_output_like(in, 2, x.v, V);
    return attend(in, x, past_length(in, PAST_KEYS), MASK, SCORE_BIAS);
}

/* GroupQueryAttention. Its cache may have spare room, and each row of the batch fills its own amount. */

enum {
    QUERIES,
    KEYS,
    NEW_VALUES,
    KEY_CACHE,
    VALUE_CACHE,
    LAST_KEYS,
    TOTAL,
    COSINES,
    SINES,
    POSITIONS,
    ADDEND
};

/* Without keys, the first input holds all three. */
static Projections grouped_projections(const Import *in)
{
    Expr *heads = attr_heads(in, "num_heads"), *shared = attr_heads(in, "kv_num_heads");
    if (!has_input(in, KEYS) && !has_input(in, NEW_VALUES)) {
        Value *packed = split_heads(input(in, QUERIES), ex_add(heads, ex_times(shared, 2)));
        return cut(packed, HEAD_AXIS, heads, shared, shared);
    }
    Value *q = split_heads(input(in, QUERIES), heads);
    Value *k = split_heads(input(in, KEYS), shared);
    Value *v = split_heads(input(in, NEW_VALUES), shared);
    Shape shape = shape_with(q->shape, HEAD_AXIS, shared);
    k = with_shape(k, shape, "the keys");
    return (Projections){q, k, with_shape(v, shape, "the values")};
}

/* The element of a list for the row that is axis 0 of a field. */
static Expr *of_row(Value *list)
{
    return ex_cast(INDEX, field_of(list).element);
}

/* How many keys each row has after this step. */
static Value *key_counts(const Import *in, Expr *batch, Expr *total)
{
    Value *last = reshape(input(in, LAST_KEYS), TUPLE(batch));
    Expr *count = ex_plus(to_index(field_of(last).element), 1);
    require_all(last->shape, ex_and(ex_lt(ex_index(0), count), ex_le(count, total)),
                "a row has {} keys, but the total length is {}", count, total);
    return map(last->shape, ex_cast(I64, count));
}

/* How many it had before. In a first prompt none, and shorter rows end in padding. */
static Value *past_counts(const Import *in, Value *counts, Expr *added, Expr *total)
{
    Expr *room =
        require_equal(past_length(in, KEY_CACHE), past_length(in, VALUE_CACHE), "the lengths of the caches");
    Expr *past = ex_select(ex_eq(added, total), ex_index(0), ex_sub(of_row(counts), added));
    require_all(counts->shape, ex_within(past, ex_plus(room, 1)),
                "a row needs {} past keys, but the cache has room for {}", past, room);
    return map(counts->shape, ex_cast(I64, past));
}

/* Where positions are given, a first prompt takes only the first, and counts on from it. */
static Value *rotary_positions(const Import *in, Value *past, Expr *added, Expr *total)
{
    Shape shape = shape_append(past->shape, added);
    if (!has_input(in, POSITIONS))
        return positions_from(of_row(past), shape.at[0], added);
    Value *given = cast(I64, broadcast_to(input(in, POSITIONS), shape));
    Value *counted =
        positions_from(to_index(ex_load(given, TUPLE(ex_index(0), ex_index(0)))), shape.at[0], added);
    return where(scalar(ex_eq(added, total)), counted, given);
}

/* What the cache in input k has of each row, then x, then zeros. */
static Value *extended_cache(const Import *in, int k, Value *x, Value *past, Expr *total)
{
    Value *cache = has_input(in, k) ? input(in, k) : part_of(x, POSITION_AXIS, ex_index(0), ex_index(0));
    Expr *room = past_length(in, k), *added = x->shape.at[POSITION_AXIS];
    cache = with_shape(cache, shape_with(x->shape, POSITION_AXIS, room), "the cache");
    Shape shape = shape_with(x->shape, POSITION_AXIS, ex_max(room, total));
    Index at = index_over(shape);
    Expr *position = at.at[POSITION_AXIS], *offset = ex_sub(position, of_row(past));
    Expr *recent = ex_guard(ex_within(offset, added), ex_load(x, shape_with(at, POSITION_AXIS, offset)),
                            ex_number(x->dtype, 0));
    return map(shape, ex_guard(ex_lt(position, ex_min(of_row(past), room)), ex_load(cache, at), recent));
}

static Expr *is_in_view(const Import *in, Shape scores, Value *past, Value *counts)
{
    Expr *visible = ex_lt(index_over(scores).at[KEY_AXIS], of_row(counts));
    if (attr_int(in, "causal", 1))
        visible = ex_and(visible, is_causal(scores, of_row(past)));
    if (attr_int(in, "local_window_size", -1) != -1) {
        Expr *window = ex_index(attr_positive(in, "local_window_size", 0));
        visible = ex_and(visible, ex_not(is_causal(scores, ex_sub(of_row(past), window))));
    }
    return visible;
}

static Value *group_query_attention(Import *in)
{
    refuse_attr(in, "qk_output");
    refuse_attr(in, "sliding_window_cache");
    if (attr_int(in, "smooth_softmax", 0) > 0)
        refuse_attr(in, "smooth_softmax");
    Projections x = grouped_projections(in);
    Expr *batch = x.q->shape.at[BATCH_AXIS], *added = x.q->shape.at[POSITION_AXIS];
    Expr *total = checked_size(to_index(input_scalar(in, TOTAL)));
    Value *counts = key_counts(in, batch, total), *past = past_counts(in, counts, added, total);
    if (attr_int(in, "do_rotary", 0)) {
        Value *at = rotary_positions(in, past, added, total);
        x.q = rotate_by_table(in, COSINES, x.q, at, attr_int(in, "rotary_interleaved", 0));
        x.k = rotate_by_table(in, COSINES, x.k, at, attr_int(in, "rotary_interleaved", 0));
    }
    x.k = extended_cache(in, KEY_CACHE, x.k, past, total);
    x.v = extended_cache(in, VALUE_CACHE, x.v, past, total);
    set_output_like(in, 1, x.k, QUERIES);
    set_output_like(in, 2, x.v, QUERIES);

    Value *scores = soft_capped(in, scores_of(in, x.q, part_of(x.k, POSITION_AXIS, ex_index(0), total)));
    scores = with_bias(in, ADDEND, scores);
    scores = masked(scores, is_in_view(in, scores->shape, past, counts));
    return weighted_values(scores, part_of(x.v, POSITION_AXIS, ex_index(0), total));
}

const Operator fused_attention_operators[] = {
    {"Attention", attention, 6, WIDENED | MICROSOFT,
     .attributes = "do_rotary|mask_filter_value|num_heads|past_present_share_buffer|qkv_hidden_sizes|scale|"
                   "unidirectional"},
    {"GroupQueryAttention", group_query_attention, 11, WIDENED | MICROSOFT,
     .attributes = "causal|do_rotary|kv_num_heads|local_window_size|num_heads|qk_output|rotary_interleaved|"
                   "scale|sliding_window_cache|smooth_softmax|softcap"},
    {"MultiHeadAttention", multi_head_attention, 8, WIDENED | MICROSOFT,
     .attributes = "mask_filter_value|num_heads|scale|unidirectional"},
    {"QAttention", qattention, 9, WIDENED | MICROSOFT,
     .attributes = "do_rotary|mask_filter_value|num_heads|past_present_share_buffer|scale|unidirectional"},
    {0},
};
