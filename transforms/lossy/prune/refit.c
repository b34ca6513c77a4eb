#include "transforms/lossy/prune/refit.h"

#include <math.h>

#include "support/text.h"
#include "transforms/lossy/parameters.h"
#include "transforms/lossy/prune/fit.h"

enum { FEWEST_ROWS = 1024, MOST_ROWS = 8192, ROWS_PER_UNKNOWN = 16 };

/* Rows of all the layers are held at once, in up to this many floats. */
enum { MOST_ELEMENTS = 1 << 28 };

RowRequests request_targets(RowRequests *requests, Nodes layers)
{
    int64_t width = 0;
    EACH (layer, layers)
        width += input_width(layer) + output_width(layer);
    RowRequests targets = {0};
    EACH (layer, layers) {
        int64_t rows = FEWEST_ROWS + ROWS_PER_UNKNOWN * tap_count(layer) * input_width(layer);
        rows = rows < MOST_ROWS ? rows : MOST_ROWS;
        rows = rows < MOST_ELEMENTS / width ? rows : MOST_ELEMENTS / width;
        PUSH(targets, request_rows(requests, layer, SUMS, rows > FEWEST_ROWS ? rows : FEWEST_ROWS));
    }
    return targets;
}

void zero_by_magnitude(Node *layer, double sparsity)
{
    Reals weights = load_weights(layer);
    zero_smallest(weights, sparsity);
    store_weights(layer, weights);
    blob_release(weights.storage);
}

static double wanted_sum(Matrix target, const Integers *columns, int64_t row, int64_t column)
{
    return target.at[row * target.columns + (columns ? columns->at[column] : column)];
}

static Reals errors_of(Matrix sums, Matrix target, const Integers *columns)
{
    Reals errors = reals_new(sums.rows, sums.columns);
    for (int64_t i = 0; i < sums.rows; i++)
        for (int64_t j = 0; j < sums.columns; j++)
            row_of(errors, i)[j] = wanted_sum(target, columns, i, j) - sums.at[i * sums.columns + j];
    return errors;
}

static double relative_size(Reals errors, Matrix target, const Integers *columns)
{
    double squares = 0;
    for (int64_t i = 0; i < errors.rows; i++)
        for (int64_t j = 0; j < errors.columns; j++)
            squares += pow(wanted_sum(target, columns, i, j), 2);
    return sqrt(sum_of_squares(errors) / (squares > 0 ? squares : 1));
}

/* Returns the error that is left, if it could be measured. */
static double *refit_layer(const Rows *inputs, const Rows *sums, const Rows *target, const Integers *columns,
                           double sparsity)
{
    Node *layer = target->layer;
    double *left = NULL;
    /* Where sizes depend on data, pruning may have changed which rows there are. */
    if (sums->sizes == target->sizes && sums->drawn.rows > 1) {
        Reals weights = load_weights(layer), errors = errors_of(sums->drawn, target->drawn, columns);
        add_to_sum(layer, fit_weights(weights, inputs->drawn, errors, sparsity));
        store_weights(layer, weights);
        left = NEW(double);
        *left = relative_size(errors, target->drawn, columns);
        blob_release(weights.storage);
        blob_release(errors.storage);
    } else if (sparsity > 0) {
        zero_by_magnitude(layer, sparsity);
    }
    blob_release(inputs->drawn.storage);
    blob_release(sums->drawn.storage);
    blob_release(target->drawn.storage);
    return left;
}

typedef LIST(RowRequests) Stages;

/* A stage has layers that do not depend on each other, which one run of the samples can serve. */
static Stages stages_of(const Graph *graph, RowRequests targets)
{
    Table target_of = {0}, stages_before = {0};
    EACH (target, targets)
        table_put(&target_of, target->layer, target);
    Stages stages = {0};
    EACH (node, graph->body->nodes) {
        int *count = NEW(int);
        EACH (operand, node->operands) {
            const int *earlier = table_get(&stages_before, operand->node);
            *count = earlier && *earlier > *count ? *earlier : *count;
        }
        Rows *target = table_get(&target_of, node);
        if (target) {
            if (*count == stages.count)
                PUSH(stages, (RowRequests){0});
            PUSH(stages.at[*count], target);
            ++*count;
        }
        table_put(&stages_before, node, count);
    }
    return stages;
}

Table refit_layers(Graph *graph, const Probe *probe, RowRequests targets, const Table *columns,
                   double sparsity)
{
    Table errors = {0};
    Stages stages = stages_of(graph, targets);
    for (int i = 0; i < stages.count; i++) {
        RowRequests stage = stages.at[i], now = {0};
        EACH (target, stage) {
            request_rows(&now, target->layer, WINDOWS, target->wanted);
            request_rows(&now, target->layer, SUMS, target->wanted);
        }
        draw_rows(graph, probe, now, format("Refitting %d of %d", i + 1, stages.count));
        EACH (target, stage) {
            Rows *const *drawn = &now.at[2 * target_at];
            table_put(&errors, target->layer,
                      refit_layer(drawn[0], drawn[1], target, table_get(columns, target->layer), sparsity));
        }
        place_new_operands(graph);
    }
    return errors;
}
