/* What every trial is measured against: the model as it was given, its inputs, its samples and its
 * profile. */
#include <math.h>
#include <string.h>

#include "cli/advise/advise.h"
#include "cli/data/data.h"
#include "cli/data/sample.h"
#include "cli/lossy/job.h"
#include "cli/profile/profile.h"
#include "cli/report.h"

#define DEFAULT_ERROR 0.05

static const Budget profile_budget = {.seconds = 0.5, .runs = 1000000};

/* Without --input, the first sample is what is timed. */
static void adopt_sample(const Sample *sample, void *context)
{
    Arrays *given = context;
    if (given->count)
        return;
    EACH (input, sample->inputs) {
        Array copy = array_allocate(input);
        memcpy(copy.data, input.data, copy.storage->size);
        PUSH(*given, copy);
    }
}

static void note_variation(const Sample *sample, void *context)
{
    Study *study = context;
    EACH (input, sample->inputs) {
        const nnc_port *port = input_named(study->base.model, input.name);
        for (int axis = 0; axis < port->rank; axis++)
            if (input.shape[axis] != array_named(study->inputs, input.name)->shape[axis])
                table_put(&study->varying, port->axes[axis].dimension, study);
    }
}

static Dataset open_samples(const Study *study, Strings arguments, const char *option)
{
    return arguments.count ? open_dataset(model_signature(study->base.model), arguments, option)
                           : (Dataset){0};
}

static void choose_data(Study *study)
{
    const Options *options = study->options;
    Dataset calibration = open_samples(study, options->compile.calibrate, "--calibrate");
    study->validation = open_samples(study, options->compile.validate, "--validate");
    int kept_apart = calibration.members.count / ONE_KEPT_APART_IN;
    if (!study->validation.members.count)
        study->validation = kept_apart ? take_samples(&calibration, kept_apart) : calibration;

    const nnc_model *model = study->base.model;
    Arrays given = read_inputs(model, options->inputs);
    if (!options->sizes.count && !options->batches.count)
        visit_samples(&study->validation, NULL, adopt_sample, &given);
    study->inputs = sample_inputs((Models){&model, 1}, given, options->sizes,
                                  options->batches.count ? options->batches.at[0] : 0);
    visit_samples(&study->validation, NULL, note_variation, study);
    visit_samples(&calibration, NULL, note_variation, study);
}

static void profile_base(Study *study)
{
    note("profiling");
    Runner *runner = runner_new(study->options->model, study->base.model, study->pool, study->inputs);
    warm_up(runner, study->options);
    describe_profile(study->profile, runner, profile_budget);
    add_members(study->profile, "{s:I, s:o}", "artifact_bytes", (json_int_t)study->base.artifact_bytes,
                "memory_bytes", count_or_null(memory_of(runner)));
    runner_close(runner);
    describe_limits(study->profile, runner);
    json_object_del(study->profile, "timeline");
}

/* A budget without samples is only the limit on what is advised. */
static void split_flags(Study *study)
{
    const CompileOptions *given = &study->options->compile;
    const Lossy *how = &given->pipeline.lossy;
    bool has_samples = given->calibrate.count || given->validate.count || given->load_calibration;
    bool needs_samples = how->mode || how->prune > 0 || how->shared_bits || given->preset;
    study->flags = flags_of(given->flags, needs_samples ? BUILD : READING | METHOD);
    study->samples = has_samples && !needs_samples ? flags_of(given->flags, SAMPLES) : "";
    study->most_error = given->limits.count && has_samples ? INFINITY : DEFAULT_ERROR;
    EACH (limit, given->limits)
        if (limit.metric == L2)
            study->most_error = limit.most;
        else if (!has_samples)
            usage_error("--max-error %s needs samples to measure on: give --validate DATA",
                        metric_names[limit.metric]);
}

Study open_study(const Options *options)
{
    refuse_artifact(options->model);
    Study study = {options, .profile = owned_json(json_object())};
    split_flags(&study);
    CompileOptions base = parse_flags(&options->compile, study.flags);
    check_device(options, base.cuda);
    const char *obstacle = obstacle_to_running(&base);
    if (obstacle)
        fail("advice has to be measured, and %s", obstacle);
    note("compiling");
    study.base = build_model(options->model, &base);
    study.threads = base.cuda ? 1 : chosen_threads(options);
    study.pool = open_pool(study.threads);
    choose_data(&study);
    profile_base(&study);
    return study;
}
