/* --quantize int8-weights and int4-weights, and --share-weights: weights become codes, and activations stay
 * as they are. */
#include "transforms/lossy/weights/narrow.h"

#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "transforms/lossy/parameters.h"
#include "transforms/lossy/weights/balance.h"
#include "transforms/lossy/weights/memo.h"
#include "transforms/passes.h"

enum { FEWEST_WEIGHTS = 1 << 10, FEWEST_ROWS = 16 };

/* An embedding table does not follow its output matrix below this. */
enum { FEWEST_TABLE_BITS = 4 };

typedef struct {
    const Lossy *how;
    Table names, drawn; /* by node */
    Tables tables;
} Narrowing;

static bool is_worth_narrowing(const Node *layer)
{
    const Expr *stored = narrow_load(layer_weights(layer).element);
    int64_t rows = tap_count(layer) * input_width(layer);
    bool depthwise = is_grouped(layer) && input_width(layer) == 1;
    return !depthwise && rows >= FEWEST_ROWS && rows * output_width(layer) >= FEWEST_WEIGHTS &&
           !(stored && dtype_bytes(stored->dtype) == 1);
}

/* A layer with few channels, such as the first on an image, is small and sensitive. */
static int bits_for(const Node *layer, const Lossy *how)
{
    if (how->shared_bits)
        return how->shared_bits;
    return how->mode == INT4_WEIGHTS && input_width(layer) >= GROUP_CHANNELS ? 4 : 8;
}

static Encoded encode(const Node *layer, Matrix weights, Inputs inputs, const Lossy *how)
{
    Shape shape = layer_weights(layer).shape;
    if (how->shared_bits)
        return encode_with_codebook(weights, shape, inputs, how->shared_bits);
    return bits_for(layer, how) == 4 ? encode_as_nibbles(weights, shape, inputs)
                                     : encode_as_bytes(weights, shape, inputs);
}

/* The mean input meets the same errors in every run, so their sum is known and can be made up. */
static void correct_bias(Node *layer, double *lost)
{
    int64_t columns = output_width(layer), first = 0;
    while (first < columns && lost[first] == 0)
        first++;
    if (first < columns)
        add_to_sum(layer, (Reals){lost, 1, columns, columns, 1});
}

static Node *encode_layer(Node *layer, Matrix weights, Inputs inputs, Tables *tables, const Lossy *how,
                          Memo *memo)
{
    if (memo && !is_filled(memo))
        memo->inputs = copy_of_inputs(inputs, weights.rows);
    Balance balance = how->shared_bits ? (Balance){0} : balance_layer(layer, weights, inputs);
    bool is_scaled = balance.inverses != NULL;
    if (memo && !is_filled(memo))
        *memo = (Memo){memo->inputs, is_scaled, encode(layer, weights, inputs, how)};
    Encoded encoded =
        memo && memo->is_scaled == is_scaled ? recall_codes(memo) : encode(layer, weights, inputs, how);
    Field old = layer_weights(layer);
    if (bits_for(layer, how) >= FEWEST_TABLE_BITS)
        tie_table(tables, old, unbalanced(balance, (Field){old.shape, encoded.element}));
    set_layer_weights(layer, encoded.element);
    correct_bias(layer, encoded.lost);
    return layer;
}

void narrow_without_samples(Node *layer, Tables *tables, const Lossy *how)
{
    Matrix weights = matrix_of(layer_weights(layer));
    encode_layer(layer, weights, layer_inputs(&(Table){0}, layer), tables, how, NULL);
    blob_release(weights.storage);
}

static Value *narrow_layer(Node *node, void *context)
{
    Narrowing *narrowing = context;
    const char *name = table_get(&narrowing->names, node);
    if (!name)
        return NULL;
    Memo *memo = memo_for(narrowing->how, name);
    Matrix weights = matrix_of(layer_weights(node));
    Inputs inputs =
        is_filled(memo) ? copy_of_inputs(memo->inputs, weights.rows) : layer_inputs(&narrowing->drawn, node);
    Value *result = NULL;
    if (can_be_rounded(weights))
        result = node_finish(
            encode_layer(node_copy(node), weights, inputs, &narrowing->tables, narrowing->how, memo));
    release_inputs(inputs);
    blob_release(weights.storage);
    return result;
}

bool narrow_weights(Graph *graph, const Lossy *how)
{
    if (how->mode != INT8_WEIGHTS && how->mode != INT4_WEIGHTS && !how->shared_bits)
        return false;
    remove_dead_nodes(graph);
    Narrowing narrowing = {how, .tables = find_tables(graph, how)};
    Layers all = find_layers(graph, how), unmeasured = {0};
    EACH (layer, all) {
        if (layer.kept || !is_worth_narrowing(layer.node))
            continue;
        table_put(&narrowing.names, layer.node, (void *)layer.name);
        if (!is_filled(memo_for(how, layer.name)))
            PUSH(unmeasured, layer);
    }
    narrowing.drawn = draw_inputs(graph, unmeasured, how->probe);
    rewrite_weights(graph, narrow_layer, &narrowing);
    encode_tables(graph, &narrowing.tables);
    return true;
}
