/* The weights of a column share their steps, so each gets an error in proportion to the largest, and passes
 * it on in proportion to its input. Two things help where a few rows are unlike the others:
 *
 *   - A row is multiplied by a factor that is divided out of its input. If row k has the size w[k] and its
 *     input a[k], the squared error goes as sum((w * factor)^2) * sum((a / factor)^2), which is least for
 *     factor = sqrt(a / w). It is then the square of sum(a * w).
 *   - A row that is almost constant loses its mean, whose product with the input the epilogue adds to every
 *     column. The huge channels of a language model's last state meet such rows. */
#include "transforms/lossy/weights/balance.h"

#include <math.h>

#include "ir/build.h"
#include "transforms/views.h"

/* An offset costs as much time as a row of the weights, or a few. */
enum { MOST_OFFSETS = 16, ROWS_AN_OFFSET = 16 };

/* Either step must leave at most this share of the expected squared error. */
static const double WORTHWHILE = 0.9;

/* The inputs may be estimates, so no row is trusted to matter much less than the others. */
static const double LEAST_FACTOR = 0.25, GREATEST_FACTOR = 256;

typedef struct {
    double mean, deviation; /* of the weights */
    double input;           /* its deviation */
    double factor;
} Row;

static double size_of(Row row)
{
    return hypot(row.mean, row.deviation);
}

static Row *describe_rows(Matrix weights, Inputs inputs)
{
    Row *rows = NEW_ARRAY(Row, weights.rows);
    for (int64_t k = 0; k < weights.rows; k++) {
        const float *row = weights.at + k * weights.columns;
        double sum = 0, squares = 0;
        for (int64_t n = 0; n < weights.columns; n++) {
            sum += row[n];
            squares += (double)row[n] * row[n];
        }
        double mean = sum / (double)weights.columns;
        rows[k] = (Row){mean, sqrt(fmax(squares / (double)weights.columns - mean * mean, 0)),
                        sqrt(inputs.variance[k])};
    }
    return rows;
}

/* Offsets. */

static double gain_from_offset(Row row)
{
    return fabs(row.mean) > row.deviation ? row.input * (size_of(row) - row.deviation) : 0;
}

static Integers rows_to_offset(const Row *rows, int64_t count)
{
    double *gains = NEW_ARRAY(double, count), whole = 0, gained = 0;
    for (int64_t k = 0; k < count; k++) {
        gains[k] = gain_from_offset(rows[k]);
        whole += rows[k].input * size_of(rows[k]);
    }
    Integers chosen = {0};
    while (chosen.count < MOST_OFFSETS && chosen.count < count / ROWS_AN_OFFSET) {
        int64_t best = 0;
        for (int64_t k = 1; k < count; k++)
            best = gains[k] > gains[best] ? k : best;
        if (gains[best] == 0)
            break;
        PUSH(chosen, best);
        gained += gains[best];
        gains[best] = 0;
    }
    return whole - gained < sqrt(WORTHWHILE) * whole ? chosen : (Integers){0};
}

static Value *take_out_means(Matrix weights, Row *rows, Integers chosen)
{
    Value *offsets = blank_constant(F32, TUPLE(ex_index(weights.rows)));
    float *offset = constant_data(offsets);
    EACH (k, chosen) {
        offset[k] = (float)rows[k].mean;
        rows[k].mean = 0;
        for (int64_t n = 0; n < weights.columns; n++)
            weights.at[k * weights.columns + n] -= offset[k];
    }
    return offsets;
}

static double element_of(const Value *vector, int64_t k)
{
    return ((const float *)constant_data(vector))[k];
}

static void add_offsets(Node *layer, Balance balance, Integers chosen)
{
    Field *result = &layer->fields.at[RESULT];
    Index index = index_over(result->shape);
    Expr *sum = NULL;
    EACH (k, chosen) {
        Expr *input = field_at(layer->fields.at[LEFT], shape_with(index, index.rank - 1, ex_index(k)));
        double inverse = balance.inverses ? element_of(balance.inverses, k) : 1;
        Expr *term = ex_mul(input, ex_number(F32, element_of(balance.offsets, k) / inverse));
        sum = sum ? ex_add(sum, term) : term;
    }
    result->element = ex_replace(result->element, ex_acc(F32), ex_add(ex_acc(F32), sum));
}

/* Factors. */

/* Returns whether they are worthwhile. */
static bool choose_factors(Row *rows, int64_t count)
{
    double sizes = 0, inputs = 0, before[2] = {0}, after[2] = {0};
    for (int64_t k = 0; k < count; k++) {
        sizes += size_of(rows[k]);
        inputs += rows[k].input;
    }
    for (Row *row = rows; row < rows + count; row++) {
        double ratio = (row->input / inputs) / (size_of(*row) / sizes);
        row->factor = (float)fmin(fmax(sqrt(ratio), LEAST_FACTOR), GREATEST_FACTOR);
        before[0] += pow(size_of(*row), 2);
        before[1] += pow(row->input, 2);
        after[0] += pow(size_of(*row) * row->factor, 2);
        after[1] += pow(row->input / row->factor, 2);
    }
    return after[0] * after[1] < WORTHWHILE * before[0] * before[1];
}

/* The producer of the layer's input, if only the layer reads it and its channels are the layer's. */
static const Node *own_producer(const Node *layer)
{
    if (layer->op != OP_MATMUL)
        return NULL;
    Field left = layer->fields.at[LEFT];
    if (left.element->op != LOAD || !reads_in_order(left.element, left.shape))
        return NULL;
    const Value *x = left.element->tensor;
    if (loads_of(layer->fields.at[RESULT].element, x).count)
        return NULL;
    while (x->uses == 1 && x->node->op == OP_RESHAPE)
        x = x->node->arguments.at[0];
    Op op = x->node->op;
    bool fits = (op == OP_MAP || op == OP_NORM || op == OP_MATMUL || op == OP_CONV) && x->shape.rank &&
                shape_last(x->shape) == shape_last(left.shape);
    return fits && x->uses == 1 && x->node->region == layer->region ? x->node : NULL;
}

Node *copy_own_producer(Node *layer)
{
    const Node *producer = own_producer(layer);
    if (!producer)
        return NULL;
    Node *copy = node_copy(producer);
    copy->origin = producer->origin;
    layer->fields.at[LEFT] = field_of(reshape(node_finish(copy), layer->fields.at[LEFT].shape));
    return copy;
}

static void scale_input(Node *layer, Value *inverses)
{
    Node *producer = copy_own_producer(layer);
    Field *result = &producer->fields.at[RESULT];
    Expr *inverse = ex_load(inverses, TUPLE(shape_last(index_over(result->shape))));
    result->element = ex_mul(result->element, inverse);
    node_update(producer);
}

static Value *apply_factors(Matrix weights, Inputs inputs, const Row *rows)
{
    Value *inverses = blank_constant(F32, TUPLE(ex_index(weights.rows)));
    float *inverse = constant_data(inverses);
    for (int64_t k = 0; k < weights.rows; k++) {
        float factor = (float)rows[k].factor;
        for (int64_t n = 0; n < weights.columns; n++)
            weights.at[k * weights.columns + n] *= factor;
        inverse[k] = 1 / factor;
        inputs.mean[k] /= factor;
        inputs.variance[k] /= (double)factor * factor;
    }
    return inverses;
}

Balance balance_layer(Node *layer, Matrix weights, Inputs inputs)
{
    Balance balance = {0};
    if (layer->op != OP_MATMUL)
        return balance;
    Row *rows = describe_rows(weights, inputs);
    Integers chosen = rows_to_offset(rows, weights.rows);
    if (chosen.count)
        balance.offsets = take_out_means(weights, rows, chosen);
    if (own_producer(layer) && choose_factors(rows, weights.rows)) {
        balance.inverses = apply_factors(weights, inputs, rows);
        scale_input(layer, balance.inverses);
    }
    if (chosen.count)
        add_offsets(layer, balance, chosen);
    return balance;
}

Expr *unbalanced(Balance balance, Field weights)
{
    Index row = TUPLE(index_over(weights.shape).at[0]);
    Expr *element = weights.element;
    if (balance.inverses)
        element = ex_mul(element, ex_load(balance.inverses, row));
    return balance.offsets ? ex_add(element, ex_load(balance.offsets, row)) : element;
}
