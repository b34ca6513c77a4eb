/* One idea: built, checked against the model as it was given, and raced with it. */
#include <math.h>
#include <string.h>

#include "cli/advise/advise.h"
#include "cli/data/sample.h"
#include "cli/report.h"

/* A smaller gain would not outlast a change of machine or of load. */
#define LEAST_GAIN 1.02

static const Budget race_budget = {.seconds = 0.5, .runs = 1000000, .rounds = ENOUGH_SAMPLES + 2};

typedef struct {
    const Study *study;
    Trial trial;
    Build build;
    Racer base, own;
} Work;

static const char *flags_for(const Study *study, Idea idea)
{
    return joined_flags(joined_flags(study->flags, idea.flags), idea.is_lossy ? study->samples : "");
}

static const char *with_values(const char *flags, const char *option, Strings values)
{
    EACH (value, values)
        flags = joined_flags(flags, format("%s %s", option, shell_word(value)));
    return flags;
}

const char *command_of(const Study *study, Idea idea)
{
    const Options *options = study->options;
    bool is_setting = idea.threads || idea.batch;
    const char *flags = flags_for(study, idea);
    if (idea.threads || options->threads.count)
        flags = joined_flags(flags, format("--threads %d", idea.threads ? idea.threads : study->threads));
    if (is_setting && (idea.batch || options->batches.count))
        flags = joined_flags(
            flags, format("--batch %lld", (long long)(idea.batch ? idea.batch : options->batches.at[0])));
    if (is_setting && !idea.batch)
        flags = with_values(flags, "--input", options->inputs);
    if (is_setting && !strstr(idea.flags, "--dim"))
        flags = with_values(flags, "--size", options->sizes);
    return joined_flags(format("nnc %s %s", is_setting ? "bench" : "compile", shell_word(options->model)),
                        flags);
}

double memory_of(const Runner *runner)
{
    return (double)(nnc_model_info(runner->model)->weights_bytes +
                    nnc_context_workspace_bytes(runner->context));
}

/* So that a batch holds the same work many times. */
static Arrays repeated(const Study *study, int64_t batch)
{
    const nnc_dimension *dimension = nnc_model_input(study->base.model, 0)->axes[0].dimension;
    Arrays arrays = {0};
    EACH (input, study->inputs) {
        const nnc_port *port = input_named(study->base.model, input.name);
        const nnc_dimension *own = port->rank ? port->axes[0].dimension : NULL;
        Array array = input;
        if (own == dimension || (own && input.shape[0] == study->inputs.at[0].shape[0])) {
            array.shape[0] = batch;
            array = array_allocate(array);
            size_t size = (size_t)element_bytes(&array);
            for (int64_t i = 0; input.count && i < array.count; i++)
                memcpy((char *)array.data + (size_t)i * size,
                       (char *)input.data + (size_t)(i % input.count) * size, size);
        }
        PUSH(arrays, array);
    }
    return arrays;
}

typedef struct {
    Runner *own, *base;
    double sum;
} Comparison;

static double error_on(Comparison *comparison, const char *label, Arrays inputs)
{
    Arrays actual = outputs_for(comparison->own, label, inputs),
           reference = outputs_for(comparison->base, label, inputs);
    double error = worst_error(actual, reference);
    release_arrays(actual);
    release_arrays(reference);
    return error;
}

static void add_error(const Sample *sample, void *context)
{
    Comparison *comparison = context;
    comparison->sum += error_on(comparison, sample->name, sample->inputs);
}

static double measure_error(const Work *work, Arrays inputs)
{
    const Dataset *samples = &work->study->validation;
    Comparison comparison = {work->own.runner, work->base.runner};
    if (!work->trial.idea.is_lossy || !samples->members.count || work->trial.idea.batch)
        return error_on(&comparison, work->study->options->model, inputs);
    visit_samples(samples, "validating", add_error, &comparison);
    return comparison.sum / samples->members.count;
}

static void race(Work *work, Arrays inputs)
{
    const Study *study = work->study;
    Racers racers = {0};
    PUSH(racers, &work->base);
    PUSH(racers, &work->own);
    EACH (racer, racers) {
        runner_close(racer->runner); /* samples may have made its workspace grow */
        runner_feed(racer->runner, study->options->model, racer_at ? inputs : study->inputs);
        warm_up(racer->runner, study->options);
    }
    take_turns(racers, race_budget);
    Estimate speedup = speedup_over(&work->own, &work->base);
    double rows = work->trial.idea.batch
                      ? (double)work->trial.idea.batch / fmax((double)study->inputs.at[0].shape[0], 1)
                      : 1;
    work->trial.speedup =
        (Estimate){speedup.value * rows, speedup.low * rows, speedup.high * rows, speedup.confidence};
    work->trial.times = work->own.times;
}

static void measure(void *argument)
{
    Work *work = argument;
    const Study *study = work->study;
    Trial *trial = &work->trial;
    int threads = trial->idea.threads ? trial->idea.threads : study->threads;
    if (*trial->idea.flags) {
        CompileOptions options = parse_flags(&study->options->compile, flags_for(study, trial->idea));
        options.tuning.threads = threads;
        work->build = build_model(study->options->model, &options);
        trial->compile_seconds = work->build.compile_seconds;
    }
    work->base.runner = runner_open(study->base.model, study->pool);
    work->own.runner =
        runner_open(work->build.model, threads == study->threads ? study->pool : open_pool(threads));
    Arrays inputs = trial->idea.batch ? repeated(study, trial->idea.batch) : study->inputs;
    trial->error = measure_error(work, inputs);
    race(work, inputs);
    trial->artifact_bytes = (double)work->build.artifact_bytes;
    trial->memory_bytes = memory_of(work->own.runner);
}

static void judge(Work *work)
{
    Trial *trial = &work->trial;
    Goal goal = work->study->options->goal;
    trial->gain = goal == SIZE     ? (double)work->study->base.artifact_bytes / trial->artifact_bytes
                  : goal == MEMORY ? fmax(memory_of(work->base.runner), 1) / fmax(trial->memory_bytes, 1)
                                   : trial->speedup.value;
    double sure_gain = goal == SIZE || goal == MEMORY ? trial->gain : trial->speedup.low;
    trial->outcome = sure_gain <= LEAST_GAIN                   ? NO_GAIN
                     : trial->error <= work->study->most_error ? HELPS
                                                               : TOO_INEXACT;
}

static void tidy(const Work *work)
{
    if (work->base.runner)
        clean_up_now(work->base.runner);
    if (work->own.runner) {
        clean_up_now(work->own.runner);
        if (work->own.runner->pool != work->study->pool)
            clean_up_now(work->own.runner->pool);
    }
    if (work->build.model != work->study->base.model)
        clean_up_now(work->build.model);
}

Trial run_trial(const Study *study, Idea idea)
{
    note("trying: %s", printable(idea.title));
    Work work = {study, {idea, .outcome = FAILED}, study->base};
    bool was_silent = notes_are_silent();
    silence_notes(true);
    work.trial.failure = attempt(measure, &work);
    silence_notes(was_silent);
    if (!work.trial.failure)
        judge(&work);
    tidy(&work);
    return work.trial;
}
