#include "transforms/lossy/weights/inputs.h"

#include <math.h>

#include "ir/build.h"
#include "transforms/lossy/parameters.h"
#include "transforms/lossy/rows.h"
#include "transforms/views.h"

enum { MOST_ROWS = 4096, ROWS_AN_INPUT = 16, FEWEST_ROWS = 8 };

/* An input that seems dead may not be. This is the least share of the typical variance that it is given. */
static const double LEAST_VARIANCE = 0.02;

/* Neighbouring pixels are alike, and most activation functions give all channels a positive mean. If that is
 * wrong, little is lost. */
static const double WITHIN_WINDOW = 0.8, OVERALL = 0.2;

static int64_t input_count(const Node *layer)
{
    return tap_count(layer) * input_width(layer);
}

Table draw_inputs(const Graph *graph, Layers layers, const Probe *probe)
{
    Table drawn = {0};
    RowRequests requests = {0};
    EACH (layer, layers) {
        int64_t wanted = ROWS_AN_INPUT * input_count(layer.node);
        if (probe && layer.node->region == graph->body && !is_grouped(layer.node))
            table_put(&drawn, layer.node,
                      request_rows(&requests, layer.node, WINDOWS, wanted < MOST_ROWS ? wanted : MOST_ROWS));
    }
    Cursor saved = *cursor();
    draw_rows(graph, probe, requests, "Measuring inputs");
    *cursor() = saved;
    return drawn;
}

Inputs unknown_inputs(int64_t count)
{
    Inputs inputs = {count, NEW_ARRAY(double, count), NEW_ARRAY(double, count), .taps = 1};
    for (int64_t k = 0; k < count; k++)
        inputs.variance[k] = 1;
    return inputs;
}

float *importance_of(Inputs inputs)
{
    float *importance = NEW_ARRAY(float, inputs.count);
    double total = 0;
    for (int64_t k = 0; k < inputs.count; k++)
        total += inputs.variance[k];
    for (int64_t k = 0; k < inputs.count; k++)
        importance[k] = (float)(inputs.variance[k] / total);
    return importance;
}

int64_t row_for_column(Inputs inputs, int64_t column)
{
    return column % inputs.taps * (inputs.count / inputs.taps) + column / inputs.taps;
}

void release_inputs(Inputs inputs)
{
    if (inputs.drawn.storage)
        blob_release(inputs.drawn.storage);
}

/* Of each column. Returns false if they tell nothing. */
static bool find_moments(Matrix x, double *mean, double *variance)
{
    for (int64_t row = 0; row < x.rows; row++)
        for (int64_t k = 0; k < x.columns; k++)
            mean[k] += x.at[row * x.columns + k] / (double)x.rows;
    for (int64_t row = 0; row < x.rows; row++) {
        for (int64_t k = 0; k < x.columns; k++) {
            double deviation = x.at[row * x.columns + k] - mean[k];
            variance[k] += deviation * deviation / (double)x.rows;
        }
    }
    double typical = 0; /* a mean of deviations, which a few huge ones hardly move */
    for (int64_t k = 0; k < x.columns; k++)
        typical += sqrt(variance[k]) / (double)x.columns;
    for (int64_t k = 0; k < x.columns; k++)
        variance[k] = fmax(variance[k], LEAST_VARIANCE * typical * typical);
    return isfinite(typical) && typical > 0;
}

/* Takes over the matrix. */
static Inputs inputs_like(Matrix x, int64_t taps)
{
    Inputs inputs = unknown_inputs(x.columns);
    double *mean = NEW_ARRAY(double, x.columns), *variance = NEW_ARRAY(double, x.columns);
    if (!find_moments(x, mean, variance)) {
        blob_release(x.storage);
        return inputs;
    }
    inputs.drawn = x;
    inputs.taps = taps;
    for (int64_t k = 0; k < x.columns; k++) {
        inputs.mean[row_for_column(inputs, k)] = mean[k];
        inputs.variance[row_for_column(inputs, k)] = variance[k];
    }
    for (int64_t row = 0; row < x.rows; row++)
        for (int64_t k = 0; k < x.columns; k++)
            x.at[row * x.columns + k] = (float)((x.at[row * x.columns + k] - mean[k]) / sqrt(variance[k]));
    return inputs;
}

/* The norm whose last axis is the depth of a matmul, if its epilogue treats all rows alike; or NULL. */
static const Node *norm_before(const Node *layer)
{
    Field left = layer->fields.at[LEFT];
    if (layer->op != OP_MATMUL || left.element->op != LOAD || !reads_in_order(left.element, left.shape))
        return NULL;
    const Value *x = before_reshapes(left.element->tensor);
    bool fits = x->node->op == OP_NORM && acc_type(x->node) == F32 &&
                shape_last(x->shape) == shape_last(left.shape) &&
                is_fixed(ex_replace(x->node->fields.at[RESULT].element, ex_acc(F32), ex_number(F32, 1)),
                         x->shape.rank - 1);
    return fits ? x->node : NULL;
}

/* What a norm computes has about mean 0 and variance 1, so its epilogue is tried at -1 and 1. */
static Inputs estimate_after(const Node *norm)
{
    Field result = norm->fields.at[RESULT];
    Shape trials = TUPLE(ex_index(2), shape_last(result.shape));
    Index trial = index_over(trials);
    Expr *epilogue = field_at(result, shape_with(result.shape, result.shape.rank - 1, trial.at[1]));
    Expr *sign = ex_cast(F32, ex_plus(ex_times(trial.at[0], 2), -1));
    Inputs inputs = inputs_like(matrix_of((Field){trials, ex_replace(epilogue, ex_acc(F32), sign)}), 1);
    release_inputs(inputs);
    inputs.drawn = (Matrix){0};
    for (int64_t k = 0; k < inputs.count; k++) { /* the means are too rough to correct a bias with */
        inputs.variance[k] += inputs.mean[k] * inputs.mean[k];
        inputs.mean[k] = 0;
    }
    return inputs;
}

Inputs layer_inputs(const Table *drawn, const Node *layer)
{
    const Rows *rows = table_get(drawn, layer);
    if (rows && rows->drawn.rows >= FEWEST_ROWS)
        return inputs_like(rows->drawn, tap_count(layer));
    if (rows)
        blob_release(rows->drawn.storage);
    const Node *norm = norm_before(layer);
    if (norm)
        return estimate_after(norm);
    Inputs inputs = unknown_inputs(input_count(layer));
    inputs.taps = tap_count(layer);
    inputs.within_window = WITHIN_WINDOW;
    inputs.overall = OVERALL;
    return inputs;
}
