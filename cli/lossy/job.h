/* What a lossy compile works with besides its graph: the samples, and the float model to measure against. */
#ifndef NNC_CLI_LOSSY_JOB_H
#define NNC_CLI_LOSSY_JOB_H

#include "cli/compile/driver.h"
#include "cli/data/dataset.h"

typedef struct {
    const char *layer;
    double error; /* of the outputs, when no other layer is changed */
} Sensitivity;

typedef LIST(Sensitivity) Sensitivities;

enum { ONE_KEPT_APART_IN = 5 }; /* of the calibration samples, unless others validate */

/* Which samples the error is measured on. */
typedef enum { NO_SAMPLES, GIVEN_SAMPLES, SAMPLES_KEPT_APART, CALIBRATION_SAMPLES } Evidence;

typedef struct {
    const CompileOptions *options;
    Lossy how; /* with the probe, and what a budget has changed */
    Dataset calibration, validation;
    Evidence evidence;
    nnc_pool *pool;

    /* Set by build_reference. */
    const nnc_model *reference; /* NULL if there is an obstacle, and no samples */
    int64_t reference_bytes;
    const char *obstacle; /* why the target's code cannot run here, so that the host's stands in; or NULL */

    const Graph *pruned;         /* before the other lossy passes; NULL without samples */
    Sensitivities sensitivities; /* the largest first */
    Errors errors;
    bool ranked, measured; /* whether those two are known */
    int trials;
} Job;

/* Opens and checks the samples for a graph that has just been imported. */
Job *job_new(const Graph *graph, const CompileOptions *options);

void build_reference(Job *job, const Graph *graph);

/* Loads an artifact for the target. If there is an obstacle, or that shows one, returns NULL. */
const nnc_model *try_loading(Job *job, const char *path);

/* Whether --max-error names the metric. */
bool is_limited(const Job *job, Metric metric);

/* Whether the job has more to do than pruning. */
bool rounds_numbers(const Job *job);

/* Copies of a graph, after pruning and after the other lossy passes. */
Graph *pruned_copy(const Job *job, const Graph *graph);
Graph *rounded_copy(const Job *job, const Graph *graph, Lossy how);

/* Gives back the weights that are a copy's own. */
void discard_copy(Graph *copy);

/* Against the reference, on the validation samples. */
Errors measure_model(const Job *job, const nnc_model *model);
Errors measure_graph(const Job *job, const Graph *graph);

#endif
