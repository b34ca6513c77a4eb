/* The layers of linear-time language models, which carry a state of fixed size from one call to the next. */
#include <limits.h>

#include "frontend/heads.h"
#include "ir/control.h"

/* Input k, or zeros. */
static Value *initial_state(const Import *in, int k, Shape shape)
{
    DType dtype = input(in, 0)->dtype;
    return has_input(in, k) ? cast(dtype, with_shape(input(in, k), shape, "the past state"))
                            : map(shape, ex_number(dtype, 0));
}

/* A depthwise convolution that looks only back. The state is the end of the input so far. */
static Value *causal_conv_with_state(Import *in)
{
    Value *x = input(in, 0), *w = input(in, 1);
    need_rank(x, 3, 3, "the input");
    need_rank(w, 3, 3, "the weights");
    int64_t channels = static_count(TUPLE(w->shape.at[0]));
    if (channels < 1 || channels > INT_MAX)
        fail("the weights must have a fixed number of channels");
    Expr *remembered = ex_plus(shape_last(w->shape), -1);
    require(ex_le(ex_index(0), remembered), "the window is empty", NULL, NULL);
    Value *padded = concat(VALUES_OF(initial_state(in, 3, shape_with(x->shape, 2, remembered)), x), 2);
    set_output_like(in, 1, slice(padded, 2, shape_last(x->shape), remembered, ex_index(1)), 0);

    Convolution depthwise = {(int)channels, {1}, {1}};
    Value *y = conv(move_axis(padded, 1, 2), transpose(w, (const int[]){2, 1, 0}), depthwise);
    y = move_axis(has_input(in, 2) ? onto(ADD, y, input(in, 2)) : y, 2, 1);
    return attr_choice(in, "activation", "none|silu|swish") ? apply_operator(in, "Swish", VALUES_OF(y)) : y;
}

enum { Q, K, V, PAST_STATE, DECAY, RATE };
typedef enum { GATED_DELTA, GATED, DELTA, LINEAR } UpdateRule;

/* Each is [batch, heads, positions, size]. The last two are NULL where the rule has no use for them. */
typedef struct {
    Value *q, *k, *v, *decay, *rate;
} Tokens;

static Value *rule_input(const Import *in, int k, bool used, const Value *keys)
{
    if (!used && has_input(in, k))
        fail("the update rule takes no input %d", k);
    if (!used)
        return NULL;
    Value *x = input(in, k);
    need_rank(x, 3, 3, "a decay or an update rate");
    x = split_heads(x, k == RATE ? shape_last(x->shape) : keys->shape.at[HEAD_AXIS]);
    return broadcast_to(x, k == RATE ? shape_with(keys->shape, SIZE_AXIS, ex_index(1)) : keys->shape);
}

static Tokens read_tokens(const Import *in)
{
    UpdateRule rule = attr_choice(in, "update_rule", "gated_delta|gated|delta|linear");
    Value *q = split_heads(input(in, Q), attr_heads(in, "q_num_heads"));
    Value *k = split_heads(input(in, K), attr_heads(in, "kv_num_heads"));
    Value *v = split_heads(input(in, V), attr_heads(in, "kv_num_heads"));
    require_equal(q->shape.at[POSITION_AXIS], k->shape.at[POSITION_AXIS], "the numbers of queries and keys");
    v = with_shape(v, shape_with(k->shape, SIZE_AXIS, shape_last(v->shape)), "the values");
    Value *decay = rule_input(in, DECAY, rule == GATED || rule == GATED_DELTA, k);
    return (Tokens){q, k, v, decay, rule_input(in, RATE, rule == DELTA || rule == GATED_DELTA, k)};
}

static Value *row_at(Value *x, Expr *position)
{
    return slice(x, POSITION_AXIS, position, ex_index(1), ex_index(1));
}

static Value *column_at(Value *x, Expr *position)
{
    return move_axis(row_at(x, position), POSITION_AXIS, SIZE_AXIS);
}

/* The state maps keys to values. It fades, and then learns the new value, or a share of its error. */
static Value *next_state(Tokens tokens, Value *state, Expr *position)
{
    Value *news = row_at(tokens.v, position);
    if (tokens.decay)
        state = mul(state, unary(EXP, column_at(tokens.decay, position)));
    if (tokens.rate)
        news = mul(row_at(tokens.rate, position), sub(news, matmul(row_at(tokens.k, position), state)));
    return add(state, mul(column_at(tokens.k, position), news));
}

static Value *linear_attention(Import *in)
{
    Tokens tokens = read_tokens(in);
    Expr *key_size = shape_last(tokens.k->shape), *count = tokens.k->shape.at[POSITION_AXIS];
    Value *first = initial_state(in, PAST_STATE, shape_with(tokens.v->shape, POSITION_AXIS, key_size));
    Expr *position = ex_symbol("position", 0, MAX_EXTENT, likely_value(count));

    Region *body = region_open();
    Value *state = next_state(tokens, region_param(first->dtype, first->shape), position);
    Value *answer = scaled_for(in, grouped_product(row_at(tokens.q, position), state), key_size);
    region_close(VALUES_OF(state, as_matrix(answer, 1)));
    Values results = build_loop((Loop){count, position, .initial = VALUES_OF(first), .body = body});

    set_output_like(in, 1, results.at[0], has_input(in, PAST_STATE) ? PAST_STATE : Q);
    return move_axis(results.at[1], 0, 1);
}

const Operator stateful_operators[] = {
    {"CausalConvWithState", causal_conv_with_state, 4, WIDENED},
    {"LinearAttention", linear_attention, 6, WIDENED},
    {0},
};
