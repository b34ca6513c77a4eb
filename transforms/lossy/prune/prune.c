/* --prune. Structured pruning finds what is coupled (channels.h), chooses (choose.h) and removes it
 * (shrink.h). Unstructured pruning only makes zeros, which a back end may exploit. With samples, either ends
 * in a refit (refit.h). */
#include "ir/rewrite.h"
#include "support/text.h"
#include "transforms/lossy/parameters.h"
#include "transforms/lossy/prune/choose.h"
#include "transforms/lossy/prune/refit.h"
#include "transforms/lossy/prune/shrink.h"
#include "transforms/passes.h"

/* Samples show only the graph's body. */
static bool can_measure(const Graph *graph, const Lossy *how, const Node *layer)
{
    return how->probe && layer->region == graph->body;
}

static Integers *kept_columns(const Coupling *coupling, const Node *layer, const bool *kept)
{
    Channels output = field_channels(coupling, layer, RESULT);
    Integers *columns = output.count ? NEW(Integers) : NULL;
    for (int i = 0; i < output.count; i++)
        if (kept[output.units[i]])
            PUSH(*columns, i);
    return columns;
}

/* Why the layer keeps all its columns, or NULL. */
static const char *reason_to_stay(const Coupling *coupling, const Node *layer, double fraction)
{
    const char *obstacle = table_get(&coupling->obstacles, layer);
    if (obstacle)
        return format("channels %s", obstacle);
    return loses_any(coupling, field_channels(coupling, layer, RESULT), fraction)
               ? NULL
               : "too few channels to lose so small a share";
}

/* This and the next return what refit_layers does. */
static Table remove_channels(Graph *graph, const Lossy *how, Nodes layers, Table *reasons)
{
    Coupling coupling = find_coupling(graph, layers);
    if (!coupling.groups.count)
        fail("--prune can remove no channel: each is tied to an input, an output or an operation that needs "
             "them all. Try --prune-style unstructured");
    EACH (layer, layers)
        table_put(reasons, layer, (void *)reason_to_stay(&coupling, layer, how->prune));
    Nodes measured = {0};
    EACH (layer, layers)
        if (can_measure(graph, how, layer) && loses_inputs(&coupling, layer, how->prune))
            PUSH(measured, layer);
    RowRequests requests = {0}, targets = request_targets(&requests, measured);
    Table inputs = {0}, columns = {0};
    EACH (target, targets)
        table_put(&inputs, target->layer, request_rows(&requests, target->layer, CHANNELS, target->wanted));
    draw_rows(graph, how->probe, requests, "Ranking channels");
    const bool *kept = choose_units(&coupling, layers, &inputs, how->prune);
    EACH (layer, measured) {
        blob_release(((Rows *)table_get(&inputs, layer))->drawn.storage);
        table_put(&columns, layer, kept_columns(&coupling, layer, kept));
    }
    remove_units(graph, &coupling, kept);
    return refit_layers(graph, how->probe, targets, &columns, 0);
}

static Table zero_weights(Graph *graph, const Lossy *how, Nodes layers)
{
    Nodes measured = {0}, unmeasured = {0};
    EACH (layer, layers)
        PUSH(*(can_measure(graph, how, layer) ? &measured : &unmeasured), layer);
    RowRequests requests = {0}, targets = request_targets(&requests, measured);
    draw_rows(graph, how->probe, requests, "Measuring layers");
    EACH (layer, unmeasured)
        zero_by_magnitude(layer, how->prune);
    place_new_operands(graph);
    return refit_layers(graph, how->probe, targets, &(Table){0}, how->prune);
}

static int64_t count_weights(Layers layers)
{
    int64_t count = 0;
    EACH (layer, layers)
        count += nonzero_weights(layer.node);
    return count;
}

/* Why a layer cannot take part, or NULL. A grouped conv has few weights, and no sparse kernel. */
static const char *exemption_of(Layer layer, const Lossy *how)
{
    if (layer.kept)
        return "kept as asked";
    if (!has_float_weights(layer.node))
        return "weights quantized or not finite";
    return how->unstructured && is_grouped(layer.node) ? "grouped convolution" : NULL;
}

static PruneReport prune(Graph *graph, const Lossy *how)
{
    Layers all = find_layers(graph, how);
    PruneReport report = {all.count, count_weights(all)};
    Nodes layers = {0};
    Table reasons = {0};
    EACH (layer, all) {
        const char *exemption = exemption_of(layer, how);
        if (exemption)
            table_put(&reasons, layer.node, (void *)exemption);
        else
            PUSH(layers, layer.node);
    }
    if (!layers.count)
        fail("--prune finds no layer to prune: it needs a MatMul, Gemm or ungrouped Conv whose weights are "
             "constant floats, and that --keep-float does not name");
    Table errors =
        how->unstructured ? zero_weights(graph, how, layers) : remove_channels(graph, how, layers, &reasons);
    EACH (layer, all) {
        const char *reason = table_get(&reasons, layer.node);
        const double *error = table_get(&errors, layer.node);
        if (reason)
            PUSH(report.unpruned, (Unpruned){layer.name, reason});
        if (error)
            PUSH(report.refitted, (Refitted){layer.name, *error});
    }
    report.weights_after = count_weights(all);
    return report;
}

bool prune_layers(Graph *graph, const Lossy *how)
{
    if (how->prune == 0)
        return false;
    fold_constants(graph); /* at -O0, weights are still behind views */
    remove_dead_nodes(graph);
    Cursor saved = *cursor();
    PruneReport report = prune(graph, how);
    *cursor() = saved;
    if (how->prune_report)
        *how->prune_report = report;
    return true;
}
