#include "transforms/lossy/layers.h"

#include <string.h>

#include "ir/products.h"
#include "ir/rewrite.h"
#include "support/text.h"
#include "transforms/views.h"
#include "transforms/walk.h"

Field layer_weights(const Node *layer)
{
    Field right = layer->fields.at[RIGHT];
    Shape own = shape_range(right.shape, batch_rank_of(layer), right.shape.rank);
    Shape batch = shape_range(right.shape, 0, batch_rank_of(layer)); /* on which nothing depends */
    return (Field){own, field_at(right, shape_join(batch, index_over(own)))};
}

void set_layer_weights(Node *layer, Expr *element)
{
    Field *right = &layer->fields.at[RIGHT];
    right->element =
        ex_at(element, shape_range(index_over(right->shape), batch_rank_of(layer), right->shape.rank));
    node_update(layer);
}

static bool is_layer(const Node *node)
{
    if (!is_product(node) || acc_type(node) != F32)
        return false;
    Expr *weights = node->fields.at[RIGHT].element;
    return ex_uses(weights, LOAD) && is_fixed(weights, batch_rank_of(node)) &&
           static_count(layer_weights(node).shape) > 0;
}

static Expr *note_lookup(Expr *load, void *found)
{
    *(bool *)found |= is_lookup(load) && load->dtype == F32;
    return load;
}

static bool reads_table(const Node *node)
{
    bool found = false;
    if (!is_layer(node) && !has_property(node, HAS_EFFECT))
        rewrite_loads((Node *)node, note_lookup, &found); /* which changes nothing */
    return found;
}

static bool is_principal(const Node *layer, const char *type)
{
    if (!is_layer(layer))
        return strstr(type, "Gather");
    return strstr(type, "Conv") || strstr(type, "MatMul") || strstr(type, "Gemm");
}

/* Fusion merges many source nodes into one, which people know by its product or its lookup. */
static const char *source_name(const Node *layer)
{
    Origins sources = origin_sources(layer->origin);
    EACH (source, sources)
        if (*source->name && is_principal(layer, source->type))
            return source->name;
    return sources.count && *sources.at[0]->name ? sources.at[0]->name : ops[layer->op].name;
}

typedef struct {
    const Lossy *how;
    bool (*wants)(const Node *node);
    Layers layers;
    Table names;
} Search;

static void note_layer(Node *node, void *context)
{
    Search *search = context;
    if (!search->wants(node))
        return;
    Layer layer = {node, source_name(node), stems_from(node, search->how->keep_float)};
    /* Namesakes are numbered among themselves, so that other layers can come and go. */
    for (int *namesakes; (namesakes = table_get_name(&search->names, layer.name));)
        layer.name = format("%s#%d", layer.name, ++*namesakes);
    table_put_name(&search->names, layer.name, NEW(int));
    EACH (name, search->how->kept_layers)
        layer.kept |= strcmp(name, layer.name) == 0;
    PUSH(search->layers, layer);
}

Layers find_layers(const Graph *graph, const Lossy *how)
{
    Search search = {how, is_layer};
    walk_forwards(graph->body, note_layer, &search);
    return search.layers;
}

Layers find_layers_and_lookups(const Graph *graph, const Lossy *how)
{
    Search search = {how, is_layer};
    walk_forwards(graph->body, note_layer, &search);
    search.wants = reads_table;
    walk_forwards(graph->body, note_layer, &search);
    return search.layers;
}

static Value *place_operands(Node *node, void *unused)
{
    (void)unused;
    EACH (operand, node->operands)
        place(operand->node);
    return NULL;
}

void place_new_operands(Graph *graph)
{
    rewrite_graph(graph, place_operands, NULL);
    remove_dead_nodes(graph);
}

bool stems_from(const Node *node, Strings patterns)
{
    Origins sources = patterns.count ? origin_sources(node->origin) : (Origins){0};
    EACH (source, sources)
        EACH (pattern, patterns)
            if (matches_pattern(pattern, source->name))
                return true;
    return false;
}

/* Empties the list of one pattern if the node matches it. */
static void strike_if_matched(Node *node, void *pattern)
{
    if (stems_from(node, *(Strings *)pattern))
        ((Strings *)pattern)->count = 0;
}

void check_kept_names(const Graph *graph, Strings keep_float)
{
    EACH (pattern, keep_float) {
        Strings unmatched = {&pattern, 1};
        walk_forwards(graph->body, strike_if_matched, &unmatched);
        if (unmatched.count)
            fail("--keep-float '%s' matches no node that computes anything; --print-after import shows their "
                 "names",
                 printable(pattern));
    }
}
