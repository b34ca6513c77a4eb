/* Attention, for many queries and for few. */
#include <float.h>

#include "tests/unit/codegen/trial.h"

/* The keys are given as [batch..., N, D]. */
static Value *attention(Value *q, Value *k, Value *v, Shape scores, Expr *score, Expr *weight)
{
    int last = q->shape.rank - 1;
    Index index = index_over(
        shape_with(shape_with(k->shape, last, k->shape.at[last - 1]), last - 1, shape_last(k->shape)));
    Node *node = node_new(OP_ATTENTION);
    node_add_field(node, shape_with(q->shape, last, shape_last(v->shape)), ex_acc(F32));
    node_add_field(node, q->shape, element_of(q));
    node_add_field(
        node, shape_with(scores, last - 1, shape_last(k->shape)),
        ex_load(k, shape_with(shape_with(index, last, index.at[last - 1]), last - 1, index.at[last])));
    node_add_field(node, v->shape, element_of(v));
    node_add_field(node, scores, score);
    node_add_field(node, scores, weight);
    return node_finish(node);
}

static void add_attentions(Expr *queries, Expr *keys, int64_t depth, int64_t width)
{
    Expr *batch = extent(2), *heads = ex_index(3), *acc = ex_acc(F32), *closed = ex_number(F32, -INFINITY);
    Value *q = input(F32, TUPLE(batch, heads, queries, ex_index(depth)));
    Value *k = input(F32, TUPLE(batch, heads, keys, ex_index(depth)));
    Value *v = input(F32, TUPLE(batch, heads, keys, ex_index(width)));
    Shape scores = TUPLE(batch, heads, queries, keys);
    Index at = index_over(scores);

    Expr *causal = ex_select(ex_le(at.at[3], at.at[2]), ex_mul(acc, ex_number(F32, 0.3)), closed);
    expect("causal", attention(q, k, v, scores, causal, acc), SUMMED);

    /* Some rows are wholly masked. Their weights are NaN, and are replaced with 0. */
    Value *open = input(BOOL, TUPLE(batch, ex_index(1), queries, ex_index(1)));
    Expr *masked = ex_select(load_broadcast(open, scores), acc, closed);
    expect("masked rows",
           attention(q, k, v, scores, masked, ex_select(ex_eq(acc, acc), acc, ex_number(F32, 0))), SUMMED);

    Value *bias = input_between(F32, TUPLE(batch, ex_index(1), ex_index(1), keys), -30, 30);
    Value *probabilities = softmax(add(matmul(q, move_axis(k, 2, 3)), bias), 3);
    expect("spelled out", move_axis(matmul(probabilities, v), 1, 2), SUMMED);
}

static void attentions(void)
{
    Expr *queries = extent(29), *keys = extent(75);
    add_attentions(queries, keys, 16, 21);
    add_attentions(ex_index(1), extent(300), 13, 32);
}

TEST(attention_with_masks)
{
    CU_ASSERT_EQUAL(run_trials(attentions, EVERY_SETTING | FOREIGN_TILES), 0);
}

/* An input with this number at one key, if it has so many. */
static Value *spoiled(Shape shape, int64_t key, double number)
{
    Index at = index_over(shape);
    Expr *is_there = ex_and(ex_eq(at.at[1], ex_index(key)), ex_eq(at.at[2], ex_index(2)));
    return map(shape, ex_select(is_there, ex_number(F32, number), element_of(input(F32, shape))));
}

static void hidden_keys(void)
{
    Expr *heads = ex_index(4), *queries = extent(40), *keys = extent(61), *acc = ex_acc(F32);
    Shape scores = TUPLE(heads, queries, keys), cache = TUPLE(heads, keys, ex_index(8));
    Index at = index_over(scores);
    Value *q = input(F32, TUPLE(heads, queries, ex_index(8))), *k = input(F32, cache), *v = input(F32, cache);

    /* A row of lowest scores has equal weights, for the hidden keys too. */
    Expr *length =
        ex_cast(INDEX, ex_load(input_between(I64, TUPLE(heads, queries), 0, 20), shape_range(at, 0, 2)));
    Expr *mask = ex_select(ex_lt(at.at[2], length), ex_number(F32, 0), ex_number(F32, -FLT_MAX));
    expect("padding", attention(q, k, v, scores, ex_add(acc, mask), acc), SUMMED);

    Expr *closed = ex_select(ex_le(at.at[2], at.at[1]), ex_number(F32, 0), ex_number(F32, -INFINITY));
    Expr *causal = ex_add(acc, closed);
    expect("hidden infinite value", attention(q, k, spoiled(cache, 60, INFINITY), scores, causal, acc),
           SUMMED);
    expect("hidden NaN key", attention(q, spoiled(cache, 45, NAN), v, scores, causal, acc), SUMMED);
    expect("weights that do not vanish", attention(q, k, v, scores, causal, ex_plus(acc, 1)), SUMMED);
}

TEST(attention_skips_only_what_adds_nothing)
{
    CU_ASSERT_EQUAL(run_trials(hidden_keys, NATIVE | DYNAMIC_NATIVE | DYNAMIC_BASELINE), 0);
}

static void long_attention(void)
{
    Expr *queries = extent(45), *keys = ex_index(1100);
    Value *q = input(F32, TUPLE(queries, ex_index(24))), *k = input(F32, TUPLE(keys, ex_index(24)));
    expect("long", attention(q, k, input(F32, k->shape), TUPLE(queries, keys), ex_acc(F32), ex_acc(F32)),
           SUMMED);
}

TEST(attention_to_more_keys_than_the_cache_holds)
{
    CU_ASSERT_EQUAL(run_trials(long_attention, BASELINE | DYNAMIC_BASELINE), 0);
    CU_ASSERT_EQUAL(launches_of("attention"), 1);
    CU_ASSERT_EQUAL(launches_of("attention_row"), 1);
}
