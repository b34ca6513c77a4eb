#include "cli/lossy/job.h"

#include "cli/lossy/calibration_file.h"
#include "cli/lossy/copies.h"
#include "cli/lossy/probe.h"
#include "cli/lossy/request.h"
#include "cli/model.h"
#include "cli/report.h"
#include "ir/clone.h"
#include "support/file.h"
#include "transforms/walk.h"

static void choose_validation(Job *job)
{
    int samples = job->calibration.members.count;
    if (job->validation.members.count) {
        job->evidence = GIVEN_SAMPLES;
    } else if (samples >= ONE_KEPT_APART_IN) {
        job->validation = take_samples(&job->calibration, samples / ONE_KEPT_APART_IN);
        job->evidence = SAMPLES_KEPT_APART;
    } else if (samples) {
        job->validation = job->calibration;
        job->evidence = CALIBRATION_SAMPLES;
        if (job->options->limits.count)
            note("fewer than %d samples leave none to keep apart, so --max-error is held only on those that "
                 "calibrate: give more, or --validate",
                 ONE_KEPT_APART_IN);
    }
}

Job *job_new(const Graph *graph, const CompileOptions *options)
{
    Job *job = NEW(Job);
    *job = (Job){options, options->pipeline.lossy, .pool = open_pool(compile_threads(options))};
    job->how.prune_report = NEW(PruneReport);
    const Signature *signature = graph_signature(graph);
    job->how.calibration =
        options->load_calibration ? load_calibration(options->load_calibration) : calibration_new();
    if (options->calibrate.count)
        job->calibration = open_dataset(signature, options->calibrate, "--calibrate");
    if (options->validate.count)
        job->validation = open_dataset(signature, options->validate, "--validate");
    choose_validation(job);
    job->how.memos = job->evidence ? NEW(Table) : NULL;
    EACH (limit, options->limits)
        if ((limit.metric == COSINE || limit.metric == TOP1) && limit.most > 0.5 && limit.most < 1)
            note("--max-error %s=%g limits an error, which is 1 minus the agreement: did you mean %g?",
                 metric_names[limit.metric], limit.most, 1 - limit.most);
    if (options->calibrate.count)
        job->how.probe = probe_new(&job->calibration, job->pool);
    return job;
}

typedef struct {
    const char *path;
    const CompileOptions *options;
    const nnc_model *model;
} Loading;

static void load(void *argument)
{
    Loading *loading = argument;
    loading->model = load_build(loading->path, loading->options);
}

const nnc_model *try_loading(Job *job, const char *path)
{
    Loading loading = {path, job->options};
    if (!job->obstacle)
        job->obstacle = attempt(load, &loading);
    return loading.model;
}

void build_reference(Job *job, const Graph *graph)
{
    CompileOptions plain = without_loss(job->options);
    job->obstacle = obstacle_to_running(&plain);
    if (plain.emit == EMIT_SO || !job->obstacle) {
        const char *path = compile_copy(graph, &plain);
        job->reference_bytes = file_bytes(path);
        job->reference = try_loading(job, path);
        discard_temporary(path);
    }
    if (job->obstacle && job->evidence)
        job->reference = build_for_host(graph);
}

bool is_limited(const Job *job, Metric metric)
{
    EACH (limit, job->options->limits)
        if (limit.metric == metric)
            return true;
    return false;
}

bool rounds_numbers(const Job *job)
{
    return job->how.mode || job->how.shared_bits;
}

static Graph *changed_copy(const Job *job, const Graph *graph, Lossy how)
{
    PipelineOptions pipeline = job->options->pipeline;
    pipeline.lossy = how;
    Graph *copy = clone_graph(graph);
    run_lossy_passes(copy, &pipeline);
    return copy;
}

Graph *pruned_copy(const Job *job, const Graph *graph)
{
    Lossy how = job->how;
    how.mode = NOT_QUANTIZED;
    how.shared_bits = 0;
    return changed_copy(job, graph, how);
}

Graph *rounded_copy(const Job *job, const Graph *graph, Lossy how)
{
    how.prune = 0;
    return changed_copy(job, graph, how);
}

static void release_constant(Node *node, void *unused)
{
    (void)unused;
    if (node->op == OP_CONST)
        blob_release(node->attributes.data);
}

void discard_copy(Graph *copy)
{
    walk_forwards(copy->body, release_constant, NULL);
}

typedef struct {
    Runner *actual, *reference;
    Tally *tally;
} Comparison;

static void compare_on(const Sample *sample, void *context)
{
    const Comparison *comparison = context;
    Arrays reference = outputs_for(comparison->reference, sample->name, sample->inputs);
    Arrays actual = outputs_for(comparison->actual, sample->name, sample->inputs);
    tally_sample(comparison->tally, actual, reference);
    release_arrays(actual);
    release_arrays(reference);
}

Errors measure_model(const Job *job, const nnc_model *model)
{
    Comparison comparison = {runner_open(model, job->pool), runner_open(job->reference, job->pool),
                             tally_new(job->reference)};
    visit_samples(&job->validation, "validating", compare_on, &comparison);
    runner_close(comparison.actual);
    runner_close(comparison.reference);
    return tally_errors(comparison.tally);
}

Errors measure_graph(const Job *job, const Graph *graph)
{
    nnc_model *model =
        job->obstacle ? build_for_host(graph) : load_copy(compile_copy(graph, job->options), job->options);
    Errors errors = measure_model(job, model);
    clean_up_now(model);
    return errors;
}
