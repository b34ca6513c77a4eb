/* RNN, GRU and LSTM. Each direction is one product that projects the inputs of all steps, then a loop. */
#include <math.h>
#include <strings.h>

#include "frontend/integers.h"
#include "frontend/repeat.h"
#include "support/text.h"

enum { DATA, WEIGHTS, RECURRENCE, BIAS, LENGTHS, INITIAL_STATES, PEEPHOLES = INITIAL_STATES + 2 };

/* If quantized: the scale and zero point of the weights, then of the recurrence. */
enum { GRIDS = PEEPHOLES + 1 };

enum { MOST_ACTIVATIONS = 3 };

typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } Directions;

typedef enum {
    RELU,
    TANGENT,
    SIGMOID,
    AFFINE,
    LEAKY_RELU,
    THRESHOLDED_RELU,
    SCALED_TANH,
    HARD_SIGMOID,
    ELU,
    SOFTSIGN,
    SOFTPLUS,
} Function;

typedef struct {
    Function function;
    double alpha, beta;
} Activation;

static const struct {
    const char *name;
    int parameters;
    double alpha, beta;
} functions[] = {
    [RELU] = {"Relu"},
    [TANGENT] = {"Tanh"},
    [SIGMOID] = {"Sigmoid"},
    [AFFINE] = {"Affine", 2, 1, 0},
    [LEAKY_RELU] = {"LeakyRelu", 1, 0.01},
    [THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [HARD_SIGMOID] = {"HardSigmoid", 2, 0.2, 0.5},
    [ELU] = {"Elu", 1, 1},
    [SOFTSIGN] = {"Softsign"},
    [SOFTPLUS] = {"Softplus"},
};

typedef struct Direction Direction;

typedef struct {
    /* The next states, from the projected input [batch, gates * hidden] and the states [batch, hidden]. */
    Values (*advance)(const Direction *d, Value *projected, Values states);
    int gates, states, activations;
    Function defaults[MOST_ACTIVATIONS];
    bool quantized;
} Cell;

/* [features, gates * hidden]. If it is quantized, it has a scale and a zero point: one, or one a column. */
typedef struct {
    Value *values, *scale, *zero;
} Matrix;

struct Direction {
    const Import *in;
    const Cell *cell;
    const Activation *activations;
    bool backwards;
    Expr *hidden;
    Value *projected; /* [time, batch, gates * hidden], with the inputs' bias */
    Matrix recurrence;
    Value *bias;      /* of the recurrence, [gates * hidden] */
    Value *peepholes; /* [3 * hidden], or NULL */
};

static Expr *activation_of(Activation how, Expr *x)
{
    Expr *zero = ex_number(x->dtype, 0), *one = ex_number(x->dtype, 1);
    Expr *alpha = ex_number(x->dtype, how.alpha), *beta = ex_number(x->dtype, how.beta);
    switch (how.function) {
    case RELU: return ex_max(x, zero);
    case TANGENT: return ex_unary(TANH, x);
    case SIGMOID: return ex_div(one, ex_add(one, ex_unary(EXP, ex_unary(NEG, x))));
    case AFFINE: return ex_add(ex_mul(alpha, x), beta);
    case LEAKY_RELU: return ex_select(ex_lt(x, zero), ex_mul(alpha, x), x);
    case THRESHOLDED_RELU: return ex_select(ex_lt(alpha, x), x, zero);
    case SCALED_TANH: return ex_mul(alpha, ex_unary(TANH, ex_mul(beta, x)));
    case HARD_SIGMOID: return ex_clamp(ex_add(ex_mul(alpha, x), beta), zero, one);
    case ELU: return ex_select(ex_lt(x, zero), ex_mul(alpha, ex_unary(EXPM1, x)), x);
    case SOFTSIGN: return ex_div(x, ex_add(one, ex_unary(ABS, x)));
    default: return ex_add(ex_max(x, zero), ex_unary(LOG1P, ex_unary(EXP, ex_unary(NEG, ex_unary(ABS, x)))));
    }
}

static Function function_named(const char *name)
{
    for (int i = 0; i < LENGTH(functions); i++)
        if (strcasecmp(name, functions[i].name) == 0)
            return (Function)i;
    fail("the activation '%s' is unknown", printable(name));
}

static double next_parameter(const Import *in, const char *name, size_t *used, double fallback)
{
    const OnnxAttribute *values = attribute(in, name, ATTR_FLOATS);
    return values && *used < values->n_reals ? values->reals[(*used)++] : (float)fallback;
}

/* Only the functions that have an alpha or a beta take one from its list. */
static const Activation *read_activations(const Import *in, const Cell *cell, int directions)
{
    const OnnxAttribute *names = attribute(in, "activations", ATTR_STRINGS);
    int count = directions * cell->activations, given = names ? (int)names->n_texts : 0;
    if (given && given < count)
        fail("attribute 'activations' has %d names, but %d are needed", given, count);
    Activation *all = NEW_ARRAY(Activation, count);
    size_t alphas = 0, betas = 0;
    for (int i = 0; i < count; i++) {
        Function f =
            given ? function_named(wire_text(names->texts[i])) : cell->defaults[i % cell->activations];
        all[i].function = f;
        if (functions[f].parameters >= 1)
            all[i].alpha = next_parameter(in, "activation_alpha", &alphas, functions[f].alpha);
        if (functions[f].parameters >= 2)
            all[i].beta = next_parameter(in, "activation_beta", &betas, functions[f].beta);
    }
    return all;
}

/* The cells. */

static Value *activate(const Direction *d, int k, Value *x)
{
    double clip = attr_float(d->in, "clip", INFINITY);
    Expr *clipped = ex_clamp(field_of(x).element, ex_number(x->dtype, -clip), ex_number(x->dtype, clip));
    return map(x->shape, activation_of(d->activations[k], clipped));
}

/* Some of the gates that lie side by side on the last axis. */
static Value *gates_of(const Direction *d, Value *x, int first, int count)
{
    return slice(x, x->shape.rank - 1, ex_times(d->hidden, first), ex_times(d->hidden, count), ex_index(1));
}

static Value *gate_of(const Direction *d, Value *x, int gate)
{
    return gates_of(d, x, gate, 1);
}

/* Against quantized weights, x is quantized too, over its own range. */
static Value *product(const Import *in, Value *x, Matrix w)
{
    return w.scale ? apply_microsoft_operator(in, "DynamicQuantizeMatMul",
                                              VALUES_OF(x, w.values, w.scale, w.zero))
                   : matmul(x, w.values);
}

static Value *recur(const Direction *d, Value *state, int first, int count)
{
    Matrix part = d->recurrence;
    part.values = gates_of(d, part.values, first, count);
    return add(product(d->in, state, part), gates_of(d, d->bias, first, count));
}

static Values advance_rnn(const Direction *d, Value *projected, Values states)
{
    return VALUES_OF(activate(d, 0, add(projected, recur(d, states.at[0], 0, 1))));
}

static Values advance_gru(const Direction *d, Value *projected, Values states)
{
    bool resets_last = attr_int(d->in, "linear_before_reset", 0);
    Value *h = states.at[0], *recurred = recur(d, h, 0, resets_last ? 3 : 2);
    Value *update = activate(d, 0, add(gate_of(d, projected, 0), gate_of(d, recurred, 0)));
    Value *reset = activate(d, 0, add(gate_of(d, projected, 1), gate_of(d, recurred, 1)));
    Value *kept = resets_last ? mul(reset, gate_of(d, recurred, 2)) : recur(d, mul(reset, h), 2, 1);
    Value *candidate = activate(d, 1, add(gate_of(d, projected, 2), kept));
    return VALUES_OF(add(mul(sub(scalar_like(h, 1), update), candidate), mul(update, h)));
}

static Value *lstm_gate(const Direction *d, Value *sums, int gate, Value *memory)
{
    Value *sum = gate_of(d, sums, gate);
    return activate(d, 0, d->peepholes ? add(sum, mul(gate_of(d, d->peepholes, gate), memory)) : sum);
}

static Values advance_lstm(const Direction *d, Value *projected, Values states)
{
    enum { ADMIT, EMIT, RETAIN, CANDIDATE };
    Value *sums = add(projected, recur(d, states.at[0], 0, 4)), *memory = states.at[1];
    Value *admit = lstm_gate(d, sums, ADMIT, memory);
    Value *retain = attr_int(d->in, "input_forget", 0) ? sub(scalar_like(admit, 1), admit)
                                                       : lstm_gate(d, sums, RETAIN, memory);
    memory = add(mul(retain, memory), mul(admit, activate(d, 1, gate_of(d, sums, CANDIDATE))));
    Value *shown = map(memory->shape, activation_of(d->activations[2], field_of(memory).element));
    return VALUES_OF(mul(lstm_gate(d, sums, EMIT, memory), shown), memory);
}

/* The loop. */

/* `x` for the samples that are longer than `time`, and `otherwise` for the rest. */
static Value *until_length(const Import *in, Expr *time, Value *x, Value *otherwise)
{
    if (!has_input(in, LENGTHS))
        return x;
    Expr *length = ex_cast(INDEX, ex_load(input(in, LENGTHS), TUPLE(index_over(x->shape).at[0])));
    return map(x->shape,
               ex_select(ex_lt(time, length), field_of(x).element, load_broadcast(otherwise, x->shape)));
}

static Progress recurrent_step(const Import *in, void *context, Expr *iteration, Items carried)
{
    const Direction *d = context;
    Expr *time = d->backwards ? ex_sub(ex_plus(d->projected->shape.at[0], -1), iteration) : iteration;
    Values states = {0};
    EACH (item, carried)
        PUSH(states, item.tensor);
    Values next = d->cell->advance(d, layer_at(d->projected, 0, time), states);
    Progress progress = {0};
    EACH (state, next)
        PUSH(progress.carried, tensor_item(until_length(in, time, state, states.at[state_at])));
    if (wants_output(in, 0))
        PUSH(progress.stacked, until_length(in, time, next.at[0], scalar_like(next.at[0], 0)));
    return progress;
}

/* One direction's part of input k, which must have this shape. An absent input is zeros. */
static Value *direction_of(const Import *in, int k, int direction, int directions, Shape shape)
{
    if (!has_input(in, k))
        return map(shape, ex_integer(input(in, DATA)->dtype, 0));
    int axis = k >= INITIAL_STATES && k < PEEPHOLES && attr_int(in, "layout", 0);
    Shape whole = shape_insert(shape, axis, ex_index(directions));
    return layer_at(with_shape(input(in, k), whole, format("input %d", k)), axis, ex_index(direction));
}

/* One direction's weights or recurrence. Quantized ones are stored transposed. */
static Matrix matrix_of(const Direction *d, int k, int direction, int directions, Expr *features)
{
    const Import *in = d->in;
    Expr *width = ex_times(d->hidden, d->cell->gates);
    if (!d->cell->quantized)
        return (Matrix){move_axis(direction_of(in, k, direction, directions, TUPLE(width, features)), 0, 1)};
    int scale = GRIDS + 2 * (k - WEIGHTS);
    need_input(in, scale + 1);
    Shape grid = input(in, scale)->shape.rank == 1 ? NO_AXES : TUPLE(width);
    Matrix w = {direction_of(in, k, direction, directions, TUPLE(features, width))};
    w.scale = direction_of(in, scale, direction, directions, grid);
    w.zero = direction_of(in, scale + 1, direction, directions, grid);
    return w;
}

static Expr *hidden_size(const Import *in, const Cell *cell)
{
    need_rank(input(in, RECURRENCE), 3, 3, "the recurrence");
    return has_attr(in, "hidden_size") ? ex_index(attr_positive(in, "hidden_size", 0))
                                       : input(in, RECURRENCE)->shape.at[cell->quantized ? 1 : 2];
}

/* Runs direction k over x [time, batch, features]. Returns its part of each output, or NULL if unwanted. */
static Values run_direction(Direction d, Value *x, int k, int directions)
{
    const Import *in = d.in;
    int gates = d.cell->gates;
    Expr *width = ex_times(d.hidden, gates);
    Matrix weights = matrix_of(&d, WEIGHTS, k, directions, shape_last(x->shape));
    Value *biases = direction_of(in, BIAS, k, directions, TUPLE(ex_times(width, 2)));
    Value *rows = add(product(in, as_matrix(x, 2), weights), gates_of(&d, biases, 0, gates));
    d.projected = reshape(rows, shape_with(x->shape, 2, width));
    d.recurrence = matrix_of(&d, RECURRENCE, k, directions, d.hidden);
    d.bias = gates_of(&d, biases, gates, gates);
    if (has_input(in, PEEPHOLES))
        d.peepholes = direction_of(in, PEEPHOLES, k, directions, TUPLE(ex_times(d.hidden, 3)));

    Progress start = {0};
    Shape state = TUPLE(x->shape.at[1], d.hidden);
    for (int i = 0; i < d.cell->states; i++)
        PUSH(start.carried, tensor_item(direction_of(in, INITIAL_STATES + i, k, directions, state)));
    Progress end = repeat(in, x->shape.at[0], start, recurrent_step, &d);

    Value *y = end.stacked.count ? end.stacked.at[0] : NULL;
    Values outputs = VALUES_OF(y && d.backwards ? reversed(y, 0) : y);
    EACH (last, end.carried)
        PUSH(outputs, until_length(in, ex_index(0), last.tensor, scalar_like(x, 0)));
    return outputs;
}

/* Joins the directions' parts of output k along a new axis before the batch, then applies the layout. */
static Value *joined_output(const Import *in, int k, const Values *outputs, int directions)
{
    int axis = k == 0;
    Values parts = {0};
    for (int direction = 0; direction < directions; direction++) {
        Value *part = outputs[direction].at[k];
        PUSH(parts, reshape(part, shape_insert(part->shape, axis, ex_index(1))));
    }
    Value *joined = concat(parts, axis);
    return attr_int(in, "layout", 0) ? move_axis(joined, axis + 1, 0) : joined;
}

static Value *recurrent(Import *in, Cell cell)
{
    Value *x = input(in, DATA);
    need_input(in, WEIGHTS);
    need_rank(x, 3, 3, "the input");
    x = attr_int(in, "layout", 0) ? move_axis(x, 1, 0) : x;
    if (has_input(in, LENGTHS))
        require_lengths(input(in, LENGTHS), x->shape.at[1], x->shape.at[0]);
    Directions which = attr_choice(in, "direction", "forward|reverse|bidirectional");
    int directions = which == BIDIRECTIONAL ? 2 : 1;
    const Activation *activations = read_activations(in, &cell, directions);

    Values outputs[2];
    for (int k = 0; k < directions; k++, activations += cell.activations) {
        Direction d = {in, &cell, activations, which == REVERSE || k == 1, hidden_size(in, &cell)};
        outputs[k] = run_direction(d, x, k, directions);
    }
    for (int k = 0; k <= cell.states; k++)
        if (wants_output(in, k))
            set_output_like(in, k, joined_output(in, k, outputs, directions), DATA);
    return NULL;
}

static Value *rnn(Import *in)
{
    return recurrent(in, (Cell){advance_rnn, .gates = 1, .states = 1, .activations = 1, {TANGENT}});
}

static Value *gru(Import *in)
{
    return recurrent(in, (Cell){advance_gru, .gates = 3, .states = 1, .activations = 2, {SIGMOID, TANGENT}});
}

static Value *lstm(Import *in)
{
    Cell cell = {advance_lstm, .gates = 4, .states = 2, .activations = 3, {SIGMOID, TANGENT, TANGENT}};
    cell.quantized = in->row->flags & MICROSOFT;
    return recurrent(in, cell);
}

const Operator recurrent_operators[] = {
    {"GRU", gru, 6, WIDENED},
    {"LSTM", lstm, 8, WIDENED},
    {"RNN", rnn, 6, WIDENED},
    {"DynamicQuantizeLSTM", lstm, 12, MICROSOFT,
     .attributes = "activation_alpha|activation_beta|activations|clip|direction|hidden_size|input_forget"},
    {0},
};
