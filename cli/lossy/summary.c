#include "cli/lossy/summary.h"

#include <math.h>

#include "cli/data/sample.h"
#include "cli/lossy/sensitivity.h"
#include "cli/measure/timing.h"
#include "cli/report.h"

enum { WORST_LAYERS = 5, WARMUP_RUNS = 3 };

/* What counts as a gain or a loss: ratios of after to before, and errors. */
#define SMALLER 0.9
#define FASTER 1.05
#define SLOWER 0.9
#define LARGE_L2 0.25
#define LARGE_TOP1 0.1

/* A median this far above the fastest run shows that something else was running. */
#define DISTURBED 1.25

static void say_unmeasured(json_t *summary, const char *key, const char *reason)
{
    add_members(summary, "{s:n}", key);
    add_members(json_object_get(summary, "unmeasured"), "{s:s}", key, valid_utf8(reason));
}

typedef struct {
    const Job *job;
    const nnc_model *models[2]; /* before and after */
    json_t *latency;
} Timing;

static void race_on(const Sample *sample, void *context)
{
    const Timing *timing = context;
    Racers racers = {0};
    for (int i = 0; i < LENGTH(timing->models); i++) {
        PUSH(racers, NEW(Racer));
        racers.at[i]->runner = runner_new(sample->name, timing->models[i], timing->job->pool, sample->inputs);
        warm_up(racers.at[i]->runner, &(Options){.warmup = is_on_gpu(timing->models[i]) ? WARMUP_RUNS : 1});
    }
    take_turns(racers, (Budget){.seconds = 0.4, .runs = 200});
    json_t *latency = timing->latency;
    describe_machine(latency, timing->models[1]);
    describe_sample(latency, sample->inputs);
    add_members(latency, "{s:i, s:{}, s:{}, s:o}", "threads", compile_threads(timing->job->options), "before",
                "after", "speedup", number_or_null(speedup_over(racers.at[1], racers.at[0]).value));
    EACH (racer, racers) {
        describe_latency(json_object_get(latency, racer_at ? "after" : "before"), racer->times);
        runner_close(racer->runner);
    }
}

static void race_on_seeded_inputs(void *argument)
{
    Timing *timing = argument;
    Arrays inputs =
        sample_inputs((Models){timing->models, LENGTH(timing->models)}, (Arrays){0}, (Strings){0}, 0);
    race_on(&(Sample){"it does not run on made-up inputs", .inputs = inputs}, timing);
}

static void describe_speed(json_t *summary, const Job *job, const nnc_model *model)
{
    Timing timing = {job, {job->reference, model}, owned_json(json_object())};
    const char *problem = job->obstacle;
    if (!problem && job->evidence) {
        Dataset all = job->validation, one = take_samples(&all, 1);
        visit_samples(&one, NULL, race_on, &timing);
    } else if (!problem) {
        problem = attempt(race_on_seeded_inputs, &timing);
    }
    if (problem) {
        say_unmeasured(summary, "latency", problem);
        return;
    }
    add_members(timing.latency, "{s:b, s:s?}", "seeded_inputs", !job->evidence, "built_for",
                job->options->cuda ? NULL : job->options->cpu);
    add_members(summary, "{s:O}", "latency", timing.latency);
}

static bool shows_top1(const Job *job)
{
    return is_limited(job, TOP1) || is_classifier(job->reference);
}

static void describe_errors(json_t *summary, const Job *job)
{
    static const char *const sources[] = {[GIVEN_SAMPLES] = "validate",
                                          [SAMPLES_KEPT_APART] = "kept-apart",
                                          [CALIBRATION_SAMPLES] = "calibrate"};
    if (!job->measured) {
        say_unmeasured(summary, "error", job->evidence ? job->obstacle : "give samples with --validate");
        return;
    }
    const double *errors = job->errors.at;
    add_members(summary, "{s:{s:i, s:s, s:b, s:o, s:o, s:o, s:o}}", "error", "samples",
                job->validation.members.count, "source", sources[job->evidence], "on_target", !job->obstacle,
                "l2", number_or_null(errors[L2]), "channel_l2", number_or_null(errors[CHANNEL_L2]),
                "cosine_similarity", number_or_null(1 - errors[COSINE]), "top1_agreement",
                number_or_null(shows_top1(job) ? 1 - errors[TOP1] : NAN));
}

static void describe_worst(json_t *summary, Sensitivities layers, const char *cause, Metric metric, int kept)
{
    for (int i = 0; i < layers.count && i < WORST_LAYERS; i++)
        add_members(add_entry(summary, "worst_layers"), "{s:s, s:s, s:s, s:o, s:b}", "name",
                    valid_utf8(layers.at[i].layer), "cause", cause, "metric", metric_names[metric], "error",
                    number_or_null(layers.at[i].error), "kept", i < kept);
}

static void describe_layers(json_t *summary, const Job *job)
{
    Sensitivities refitted = {0};
    EACH (each, job->how.prune_report->refitted)
        PUSH(refitted, (Sensitivity){each.layer, each.error});
    if (!job->ranked && !refitted.count) {
        say_unmeasured(summary, "worst_layers",
                       rounds_numbers(job)              ? "give samples with --validate"
                       : job->calibration.members.count ? "no layer was refitted"
                                                        : "give samples with --calibrate");
        return;
    }
    sort_worst_first(refitted);
    add_members(summary, "{s:[]}", "worst_layers");
    describe_worst(summary, job->sensitivities, "rounding", ranking_metric(job), job->how.kept_layers.count);
    describe_worst(summary, refitted, "pruning", L2, 0);
}

static void describe_budget(json_t *summary, const Job *job)
{
    add_members(summary, "{s:{s:{}, s:i, s:[], s:o}}", "budget", "limits", "trials", job->trials,
                "kept_layers", "prune",
                number_or_null(job->options->pipeline.lossy.prune > 0 ? job->how.prune : NAN));
    json_t *budget = json_object_get(summary, "budget");
    EACH (limit, job->options->limits)
        add_members(json_object_get(budget, "limits"), "{s:f}", metric_names[limit.metric], limit.most);
    EACH (name, job->how.kept_layers)
        json_array_append_new(json_object_get(budget, "kept_layers"), json_string(valid_utf8(name)));
}

static void describe_pruning(json_t *summary, const PruneReport *report)
{
    add_members(summary, "{s:{s:i, s:{s:I, s:I}, s:{}}}", "pruning", "layers", report->layers, "weights",
                "before", (json_int_t)report->weights_before, "after", (json_int_t)report->weights_after,
                "unpruned");
    json_t *reasons = json_object_get(json_object_get(summary, "pruning"), "unpruned");
    EACH (each, report->unpruned) {
        if (!json_object_get(reasons, each.reason))
            add_members(reasons, "{s:[]}", each.reason);
        json_array_append_new(json_object_get(reasons, each.reason), json_string(valid_utf8(each.layer)));
    }
}

static void warn(json_t *summary, const char *warning)
{
    json_array_append_new(json_object_get(summary, "warnings"), json_string(warning));
}

static bool was_disturbed(const json_t *latency, const char *which)
{
    const json_t *times = json_object_get(json_object_get(latency, which), "latency_ms");
    return number_at(times, "p50") > DISTURBED * number_at(times, "min");
}

static void weigh_gains(json_t *summary, const Job *job, int64_t artifact_bytes)
{
    const json_t *latency = json_object_get(summary, "latency");
    bool smaller = (double)artifact_bytes <= SMALLER * (double)job->reference_bytes;
    double speedup = number_at(latency, "speedup");
    if (!smaller && isnan(speedup))
        warn(summary, "it is hardly smaller, so it is worth it only if it proves faster on its target");
    else if (!smaller && speedup < FASTER)
        warn(summary, "it was not worth it: the model is hardly smaller, and no faster");
    else if (speedup < SLOWER)
        warn(summary, "it is slower, so it is worth it only where size matters more");
    if (!smaller && job->how.unstructured && !job->options->cuda &&
        !codegen_options(job->options).sparse_storage)
        warn(summary,
             "zeros are stored where that is faster: --enable sparse-storage or --compress saves the room");
    if (was_disturbed(latency, "before") || was_disturbed(latency, "after"))
        warn(summary, "the times varied widely, as on a busy machine: nnc compare measures for longer");
}

static void weigh_errors(json_t *summary, const Job *job)
{
    const double *errors = job->errors.at;
    if (!job->options->limits.count && errors[L2] > LARGE_L2)
        warn(summary, "the error is large: --max-error holds it to a budget");
    else if (!is_limited(job, TOP1) && shows_top1(job) && errors[TOP1] > LARGE_TOP1)
        warn(summary, "another class often wins: --max-error top1=E holds that to a budget");
    if (job->how.prune < job->options->pipeline.lossy.prune)
        warn(summary, "the budget allowed less pruning than --prune asked for");
    if (job->how.mode == INT4_WEIGHTS && job->how.kept_layers.count * 4 > job->sensitivities.count)
        warn(summary, "so many layers returned to float that int8-weights may well be smaller");
}

json_t *summarise_loss(const Job *job, const nnc_model *model, int64_t artifact_bytes)
{
    json_t *summary = owned_json(json_object());
    add_members(summary, "{s:{s:I, s:I}, s:{}, s:[]}", "artifact_bytes", "before",
                (json_int_t)job->reference_bytes, "after", (json_int_t)artifact_bytes, "unmeasured",
                "warnings");
    describe_speed(summary, job, model);
    describe_errors(summary, job);
    describe_layers(summary, job);
    if (job->how.prune_report->layers)
        describe_pruning(summary, job->how.prune_report);
    if (job->options->limits.count)
        describe_budget(summary, job);
    weigh_gains(summary, job, artifact_bytes);
    if (job->measured)
        weigh_errors(summary, job);
    return summary;
}
