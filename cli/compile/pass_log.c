#include "cli/compile/pass_log.h"

#include <stdlib.h>

#include "cli/measure/timing.h"
#include "cli/report.h"

static void set_cost(json_t *object, const char *key, GraphCost cost)
{
    add_members(object, "{s:{s:i, s:i, s:o, s:o, s:o}}", key, "nodes", cost.nodes, "kernels", cost.kernels,
                "flops", count_or_null(cost.flops), "traffic_bytes", count_or_null(cost.traffic_bytes),
                "peak_bytes", count_or_null(cost.peak_bytes));
}

static void describe_pass(json_t *entry, GraphCost before, GraphCost after)
{
    add_members(entry, "{s:{}, s:{}}", "removed", "added");
    for (Op op = 0; op < OP_COUNT; op++) {
        int change = after.by_op[op] - before.by_op[op];
        if (change)
            add_members(json_object_get(entry, change < 0 ? "removed" : "added"), "{s:i}", ops[op].name,
                        abs(change));
    }
    set_cost(entry, "after", after);
}

static void log_stage(void *log, const char *stage, const Graph *graph)
{
    PassLog *own = log;
    double seconds = seconds_now() - own->seconds;
    GraphCost cost = graph_cost(graph);
    if (json_object_get(own->result, "before")) {
        json_t *entry = add_entry(own->result, "passes");
        add_members(entry, "{s:s, s:f}", "name", stage, "ms", seconds * 1e3);
        describe_pass(entry, own->latest, cost);
    } else {
        set_cost(own->result, "before", cost);
        add_members(own->result, "{s:[]}", "passes");
    }
    set_cost(own->result, "after", cost);
    own->latest = cost;
    own->seconds = seconds_now();
}

PipelineOptions with_log(PipelineOptions options)
{
    options.watch = log_stage;
    options.watcher = duplicate(&(PassLog){owned_json(json_object())}, 1, sizeof(PassLog));
    return options;
}
