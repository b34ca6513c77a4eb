#include "transforms/lossy/int8/treatment.h"

#include <math.h>

#include "ir/quantized.h"
#include "transforms/lossy/int8/grid.h"
#include "transforms/lossy/parameters.h"
#include "transforms/lossy/weights/inputs.h"
#include "transforms/views.h"

/* Costs are in float multiply-adds: of scaling a sum, and of rounding an element of the input. */
static const double SCALING_COST = 2, ROUNDING_COSTS[] = {[DYNAMIC] = 6, [STATIC] = 2};

enum { WORD_BYTES = 4 };

/* So few weights in each column save little space, and their errors have no chance to cancel. */
enum { SHALLOW = 16 };

/* A layer with one row only streams its weights. Beside one with this many, its time hardly shows. */
enum { MANY_ROWS = 16 };

/* A channel this much louder than the average would leave the others in its row too few steps. */
enum { OUTLIER = 8 };

typedef struct {
    double taps, channels, columns; /* of one group */
    double rows;
    bool is_depthwise;
} Sizes;

static Sizes sizes_of(const Node *layer)
{
    Shape result = layer->fields.at[RESULT].shape;
    int groups = groups_of(layer);
    return (Sizes){(double)tap_count(layer), (double)input_width(layer), (double)output_width(layer) / groups,
                   likely_count(shape_range(result, 0, result.rank - 1)),
                   groups > 1 && input_width(layer) == 1};
}

/* Compares the costs of one element of the result. Bytes are multiplied a word at a time, so three channels
 * cost as much as four. */
static bool integers_pay(Sizes layer, int method, const Lossy *how)
{
    double depth = layer.taps * layer.channels, words = layer.taps * ceil(layer.channels / WORD_BYTES);
    double rounding = ROUNDING_COSTS[method] * layer.channels / layer.columns;
    return depth <= MAX_INTEGER_DEPTH && words * how->word_cost + SCALING_COST + rounding < depth;
}

/* A depthwise convolution multiplies floats either way. It gains by moving bytes, if its neighbours do. */
static bool rounding_pays(Sizes layer, int method, const Lossy *how)
{
    if (layer.is_depthwise)
        return method == STATIC && how->word_cost < WORD_BYTES;
    return integers_pay(layer, method, how);
}

static bool has_roundable_weights(const Node *layer)
{
    Field field = layer_weights(layer);
    const Expr *stored = narrow_load(field.element);
    if (stored && dtype_bytes(stored->dtype) == 1)
        return false;
    Matrix weights = matrix_of(field);
    bool is_sound = can_be_rounded(weights);
    blob_release(weights.storage);
    return is_sound;
}

/* As far as the gains of a norm before it tell. */
static bool has_outliers(const Node *layer)
{
    const double *variance = layer_inputs(&(Table){0}, layer).variance;
    double loudest = 0, total = 0;
    for (int64_t c = 0; c < input_width(layer); c++) {
        loudest = fmax(loudest, sqrt(variance[c]));
        total += sqrt(variance[c]);
    }
    return loudest > OUTLIER * total / (double)input_width(layer);
}

static Treatment treatment_for(const Node *layer, const Statistics *input, const Lossy *how)
{
    if (input && !has_usable_range(input))
        return (Treatment){WEIGHTS_ONLY};
    int method = input ? STATIC : DYNAMIC;
    bool rounds = rounding_pays(sizes_of(layer), method, how) && (input || !has_outliers(layer));
    return (Treatment){rounds ? method : WEIGHTS_ONLY, input};
}

Table choose_treatments(Layers layers, const Table *statistics, const Lossy *how)
{
    bool some_have_many_rows = false;
    EACH (layer, layers)
        some_have_many_rows |= sizes_of(layer.node).rows >= MANY_ROWS;
    Table treatments = {0};
    EACH (layer, layers) {
        Sizes sizes = sizes_of(layer.node);
        Treatment chosen = treatment_for(layer.node, table_get(statistics, layer.node), how);
        if (some_have_many_rows && sizes.rows == 1)
            chosen.method = WEIGHTS_ONLY;
        bool is_slight = sizes.is_depthwise || sizes.taps * sizes.channels < SHALLOW;
        if (!layer.kept && !(chosen.method == WEIGHTS_ONLY && is_slight) && has_roundable_weights(layer.node))
            table_put(&treatments, layer.node, duplicate(&chosen, 1, sizeof chosen));
    }
    return treatments;
}
