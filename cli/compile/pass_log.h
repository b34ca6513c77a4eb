/* What each pass did to the graph. */
#ifndef NNC_CLI_PASS_LOG_H
#define NNC_CLI_PASS_LOG_H

#include <jansson.h>

#include "ir/cost.h"
#include "transforms/pipeline.h"

/* Its `result` has `before` and `after`, each with nodes, kernels, flops, traffic_bytes and peak_bytes, and
 * `passes`: for each its `name`, `ms`, the nodes of each operation that it `removed` and `added`, and the
 * cost `after` it. */
typedef struct {
    json_t *result;
    GraphCost latest;
    double seconds; /* when that was counted */
} PassLog;

/* The options, with a new log watching. */
PipelineOptions with_log(PipelineOptions options);

#endif
