/* --quantize int8-weights and int4-weights. */
#include "ir/quantized.h"
#include "ir/rewrite.h"
#include "transforms/lossy/layers.h"
#include "transforms/lossy/weights/codes.h"
#include "transforms/passes.h"

enum { FEWEST_WEIGHTS = 1 << 10, FEWEST_ROWS = 16 };

/* In order of preference. */
static const int GROUPS[] = {32, 40, 48, 24, 56, 16};

typedef struct {
    const Lossy *how;
    Table layers;
} Narrowing;

static bool is_worth_narrowing(const Node *layer)
{
    Field weights = layer_weights(layer);
    const Expr *stored = narrow_load(weights.element);
    int64_t count = static_count(weights.shape);
    bool depthwise = layer->op == OP_CONV && layer->attributes.groups > 1 &&
                     is_number(weights.shape.at[weights.shape.rank - 2], 1);
    return !depthwise && count >= FEWEST_WEIGHTS && count / shape_last(weights.shape)->low >= FEWEST_ROWS &&
           !(stored && dtype_bytes(stored->dtype) == 1);
}

static int group_for(Shape shape)
{
    for (int i = 0; i < LENGTH(GROUPS); i++)
        if (shape.at[shape.rank - 2]->low % GROUPS[i] == 0)
            return GROUPS[i];
    return 0;
}

static Expr *round_weights(Matrix weights, Shape shape, QuantizeMode mode)
{
    int group = mode == INT4_WEIGHTS ? group_for(shape) : 0;
    if (!group)
        return round_by_column(weights, shape);
    float *importance = NEW_ARRAY(float, weights.rows);
    for (int64_t row = 0; row < weights.rows; row++)
        importance[row] = 1;
    return round_in_groups(weights, shape, group, importance);
}

static Value *narrow_layer(Node *node, void *context)
{
    const Narrowing *narrowing = context;
    if (!table_get(&narrowing->layers, node))
        return NULL;
    Field field = layer_weights(node);
    Matrix weights = matrix_of(field);
    Expr *element =
        can_be_rounded(weights) ? round_weights(weights, field.shape, narrowing->how->mode) : NULL;
    blob_release(weights.storage);
    if (!element)
        return NULL;
    Node *narrow = node_copy(node);
    set_layer_weights(narrow, element);
    return node_finish(narrow);
}

bool narrow_weights(Graph *graph, const Lossy *how)
{
    if (how->mode != INT8_WEIGHTS && how->mode != INT4_WEIGHTS)
        return false;
    shrink_tables(graph, how);
    Narrowing narrowing = {how};
    Layers layers = find_layers(graph, how);
    EACH (layer, layers)
        if (!layer.kept && is_worth_narrowing(layer.node))
            table_put(&narrowing.layers, layer.node, layer.node);
    rewrite_weights(graph, narrow_layer, &narrowing);
    return true;
}
