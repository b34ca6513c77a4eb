#include "transforms/lossy/parameters.h"

#include "ir/build.h"
#include "transforms/lossy/matrix.h"
#include "transforms/views.h"

static void build_beside(const Node *layer)
{
    *cursor() = (Cursor){layer->region, layer->origin};
}

bool has_float_weights(const Node *layer)
{
    Field field = layer_weights(layer);
    if (field.element->op != LOAD && !is_widened_load(field.element))
        return false;
    build_beside(layer);
    Matrix weights = matrix_of(field);
    bool finite = can_be_rounded(weights);
    blob_release(weights.storage);
    return finite;
}

bool is_grouped(const Node *layer)
{
    return groups_of(layer) > 1;
}

int64_t tap_count(const Node *layer)
{
    Shape shape = layer->fields.at[RIGHT].shape;
    return layer->op == OP_CONV ? static_count(shape_range(shape, 0, shape.rank - 2)) : 1;
}

int64_t input_width(const Node *layer)
{
    Shape shape = layer->fields.at[RIGHT].shape;
    return shape.at[shape.rank - 2]->low;
}

int64_t output_width(const Node *layer)
{
    return shape_last(layer->fields.at[RIGHT].shape)->low;
}

int64_t nonzero_weights(const Node *layer)
{
    build_beside(layer);
    Matrix weights = matrix_of(layer_weights(layer));
    int64_t count = 0;
    for (int64_t i = 0; i < weights.rows * weights.columns; i++)
        count += weights.at[i] != 0;
    blob_release(weights.storage);
    return count;
}

/* In the graph it is a tap's channels that are next to each other. */
static double *row_for(Reals weights, int64_t taps, int64_t stored_row)
{
    int64_t channels = weights.rows / taps;
    return row_of(weights, stored_row % channels * taps + stored_row / channels);
}

Reals load_weights(const Node *layer)
{
    build_beside(layer);
    Matrix stored = matrix_of(layer_weights(layer));
    Reals weights = reals_new(stored.rows, stored.columns);
    for (int64_t i = 0, taps = tap_count(layer); i < stored.rows; i++) {
        double *row = row_for(weights, taps, i);
        for (int64_t j = 0; j < stored.columns; j++)
            row[j] = stored.at[i * stored.columns + j];
    }
    blob_release(stored.storage);
    return weights;
}

void store_weights(Node *layer, Reals weights)
{
    build_beside(layer);
    Field old = layer_weights(layer);
    Value *tensor = blank_constant(F32, old.shape);
    float *stored = constant_data(tensor);
    for (int64_t i = 0, taps = tap_count(layer); i < weights.rows; i++) {
        const double *row = row_for(weights, taps, i);
        for (int64_t j = 0; j < weights.columns; j++)
            stored[i * weights.columns + j] = (float)row[j];
    }
    if (is_widened_load(old.element)) {
        Blob *wide = tensor->node->attributes.data;
        tensor = evaluate_node(cast(old.element->args[0]->dtype, tensor)->node);
        blob_release(wide);
    }
    set_layer_weights(layer, ex_cast(F32, field_of(tensor).element));
}

Expr *layer_sum(const Node *layer)
{
    Expr *epilogue = layer->fields.at[RESULT].element, *sum = ex_acc(F32);
    Expr *unknown = ex_cast(F32, ex_symbol("sum", INT64_MIN, INT64_MAX, 0));
    Exprs additions = ex_find(epilogue, ADD); /* inner ones first */
    EACH (addition, additions) {
        bool sum_first = addition->args[0] == sum;
        if (addition->args[!sum_first] == sum && !ex_uses(addition->args[sum_first], ACC) &&
            !ex_uses(ex_replace(epilogue, addition, unknown), ACC))
            sum = addition;
    }
    return sum;
}

/* A load of the term plus the bias, where both depend on the column alone. */
static Expr *biased_term(Field term, Value *bias)
{
    Index index = index_over(term.shape);
    Expr *column = index_over(bias->shape).at[0];
    Expr *sum = ex_add(field_at(term, shape_with(index, index.rank - 1, column)), field_of(bias).element);
    return ex_load(evaluate_node(map(bias->shape, sum)->node), TUPLE(shape_last(index)));
}

/* The sum with the bias merged into one that it has; or NULL. */
static Expr *merge_bias(Field sum, Value *bias)
{
    Expr *e = sum.element;
    if (!ex_uses(e, ACC) && is_fixed(e, sum.shape.rank - 1))
        return biased_term(sum, bias);
    for (int i = 0; e->op == ADD && i < 2; i++) {
        Expr *merged = merge_bias((Field){sum.shape, e->args[i]}, bias);
        if (merged)
            return i ? ex_add(e->args[0], merged) : ex_add(merged, e->args[1]);
    }
    return NULL;
}

void add_to_sum(Node *layer, Reals bias)
{
    build_beside(layer);
    Field *result = &layer->fields.at[RESULT];
    Value *tensor = blank_constant(F32, TUPLE(ex_index(bias.columns)));
    float *stored = constant_data(tensor);
    for (int64_t j = 0; j < bias.columns; j++)
        stored[j] = (float)bias.at[j];
    Expr *sum = layer_sum(layer), *biased = merge_bias((Field){result->shape, sum}, tensor);
    if (!biased)
        biased = ex_add(sum, ex_load(tensor, TUPLE(shape_last(index_over(result->shape)))));
    result->element = ex_replace(result->element, sum, biased);
    node_update(layer);
}
