/* The report of a lossy compile as text, which is a view of its JSON. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/data/sample.h"
#include "cli/lossy/summary.h"
#include "cli/measure/timing.h"
#include "cli/report.h"

/* Returns the member, or else says why there is none. */
static const json_t *measured(Grid *grid, const json_t *summary, const char *key, const char *label)
{
    const json_t *member = json_object_get(summary, key);
    if (!json_is_null(member))
        return member;
    grid_row(grid, "  %s\tnot measured: %s", label, text_at(json_object_get(summary, "unmeasured"), key));
    return NULL;
}

static void show_size(Grid *grid, const json_t *bytes)
{
    double before = number_at(bytes, "before"), after = number_at(bytes, "after");
    grid_row(grid, "  size\t%s -> %s (%.2f of it)", bytes_text(before), bytes_text(after), after / before);
}

static const char *median_text(const json_t *latency, const char *which)
{
    return significant(number_at(json_object_get(json_object_get(latency, which), "latency_ms"), "p50"));
}

static void show_latency(Grid *grid, const json_t *latency)
{
    bool on_gpu = json_object_get(json_object_get(latency, "machine"), "gpu") != NULL;
    grid_row(grid, "  latency\t%s ms -> %s ms (%.2fx the speed)", median_text(latency, "before"),
             median_text(latency, "after"), number_at(latency, "speedup"));
    grid_row(grid, "\ton %s%s%s; %s %s", machine_text(latency), on_gpu ? "" : ", ",
             on_gpu ? "" : counted(number_at(latency, "threads"), "thread"),
             json_is_true(json_object_get(latency, "seeded_inputs")) ? "made-up inputs" : "inputs",
             short_sample_text(latency, 2));
    if (json_is_string(json_object_get(latency, "built_for")))
        grid_row(grid, "\tthe code is for --cpu %s, where the times may differ",
                 text_at(latency, "built_for"));
}

static void show_errors(Grid *grid, const json_t *error)
{
    double top1 = number_at(error, "top1_agreement");
    if (isnan(number_at(error, "l2")))
        grid_row(grid, "  error\tan output changes its shape, or has a new NaN or infinity");
    else
        grid_row(grid, "  error\tl2 %.3g, channel-l2 %.3g, cosine similarity %.5f%s", number_at(error, "l2"),
                 number_at(error, "channel_l2"), number_at(error, "cosine_similarity"),
                 isnan(top1) ? "" : format(", top-1 agreement %.1f%%", 100 * top1));
    const char *source = text_at(error, "source");
    grid_row(grid, "\ton %s %s%s", counted(number_at(error, "samples"), "sample"),
             strcmp(source, "validate") == 0 ? "of --validate"
             : strcmp(source, "calibrate") == 0
                 ? "of --calibrate, too few to keep any apart, so it may be too low"
                 : "kept apart from calibration",
             json_is_true(json_object_get(error, "on_target")) ? "" : "; on this processor, not the target");
}

static void show_budget(Grid *grid, const json_t *budget)
{
    Text text = {0};
    json_t *limits = json_object_get(budget, "limits");
    for (void *at = json_object_iter(limits); at; at = json_object_iter_next(limits, at))
        text_print(&text, "%s%s=%g", text.size ? ", " : "", json_object_iter_key(at),
                   json_number_value(json_object_iter_value(at)));
    text_print(&text, " held, after %s", counted(number_at(budget, "trials"), "trial"));
    double prune = number_at(budget, "prune");
    if (!isnan(prune))
        text_print(&text, "; %s", prune > 0 ? format("pruned by %g", prune) : "not pruned at all");
    size_t kept = json_array_size(json_object_get(budget, "kept_layers"));
    if (kept)
        text_print(&text, "; %s returned to float", counted((double)kept, "layer"));
    grid_row(grid, "  budget\t%s", text.bytes);
}

static void show_pruning(Grid *grid, const json_t *pruning)
{
    const json_t *weights = json_object_get(pruning, "weights");
    double before = number_at(weights, "before"), removed = before - number_at(weights, "after");
    grid_row(grid, "  pruning\tremoved %.1f%% of the weights of %s", before > 0 ? 100 * removed / before : 0,
             counted(number_at(pruning, "layers"), "layer"));
    json_t *reasons = json_object_get(pruning, "unpruned");
    for (void *at = json_object_iter(reasons); at; at = json_object_iter_next(reasons, at)) {
        const json_t *layers = json_object_iter_value(at);
        size_t others = json_array_size(layers) - 1;
        grid_row(grid, "\tleft alone: %s%s (%s)", printable(json_string_value(json_array_get(layers, 0))),
                 others ? format(" and %zu more", others) : "", json_object_iter_key(at));
    }
}

static const char *heading_for(const json_t *layer)
{
    if (strcmp(text_at(layer, "cause"), "pruning") == 0)
        return "by the l2 error of their own sums, once pruned";
    return format("by the outputs' %s error, with no other layer rounded", text_at(layer, "metric"));
}

static void show_layers(Grid *grid, const json_t *layers)
{
    if (!json_array_size(layers))
        grid_row(grid, "  worst layers\tnone makes any difference");
    const char *heading = "";
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        if (strcmp(heading, heading_for(layer)) != 0)
            grid_row(grid, "  %s\t%s", i ? "" : "worst layers", heading = heading_for(layer));
        double error = number_at(layer, "error");
        grid_row(grid, "\t%-8s  %s%s", isnan(error) ? "differs" : format("%.2g", error),
                 text_at(layer, "name"),
                 json_is_true(json_object_get(layer, "kept")) ? " (returned to float)" : "");
    }
}

void print_loss(const json_t *summary)
{
    Grid grid = {.alignment = "ll"};
    show_size(&grid, json_object_get(summary, "artifact_bytes"));
    const json_t *part = measured(&grid, summary, "latency", "latency");
    if (part)
        show_latency(&grid, part);
    if ((part = measured(&grid, summary, "error", "error")))
        show_errors(&grid, part);
    if ((part = json_object_get(summary, "pruning")))
        show_pruning(&grid, part);
    if ((part = json_object_get(summary, "budget")))
        show_budget(&grid, part);
    if ((part = measured(&grid, summary, "worst_layers", "worst layers")))
        show_layers(&grid, part);
    printf("Against the float build\n");
    grid_print(&grid);
    const json_t *warnings = json_object_get(summary, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        printf("Warning: %s\n", json_string_value(json_array_get(warnings, i)));
}
