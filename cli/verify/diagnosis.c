/* Three builds tell whose fault a mismatch is: the subject, the reference at -O0, and a twin that is built
 * now with the subject's flags.
 *
 *   The reference is wrong too   "model"     It does not compute what was expected.
 *   Else the twin is wrong too   "pass"      Or "target", if it is wrong without any pass.
 *   Else only the subject is     "tuning"    At -O3, from the same source.
 *                                "artifact"  It is stale or damaged. */
#include <string.h>

#include "cli/verify/verify.h"

typedef struct {
    json_t *result, *found;
    Inquiry *inquiry;
} Diagnosis;

static void blame(const Diagnosis *diagnosis, const char *cause)
{
    add_members(diagnosis->found, "{s:s}", "cause", cause);
}

static bool has_new(const Inquiry *inquiry, int64_t (*count)(const Array *array))
{
    EACH (output, inquiry->worst.actual) {
        const Array *expected = array_named(inquiry->worst.expected, output.name);
        if (expected && count(&output) > count(expected))
            return true;
    }
    return false;
}

static bool is_reference_wrong(const Diagnosis *diagnosis)
{
    const Inquiry *inquiry = diagnosis->inquiry;
    if (!inquiry->options->expected.count || !find_unexpected(diagnosis->found, inquiry))
        return false;
    blame(diagnosis, "model");
    bool is_finite = strcmp(text_at(diagnosis->found, "kind"), "value") == 0;
    if (!is_finite && (has_new(inquiry, count_nans) || has_new(inquiry, count_infinities)))
        find_first_nan(diagnosis->found, inquiry);
    return true;
}

static const nnc_model *build_twin(const Inquiry *inquiry)
{
    CompileOptions options = twin_options(inquiry);
    if (!inquiry->is_artifact && inquiry->options->compile.pipeline.level < 3)
        return inquiry->subject;
    note("compiling %s afresh", printable(inquiry->source));
    return build_model(inquiry->source, &options).model;
}

static bool is_twin_wrong(const Inquiry *inquiry, const nnc_model *twin)
{
    Runner *runner = runner_open(twin, inquiry->pool);
    Arrays outputs = outputs_for(runner, inquiry->worst.name, inquiry->worst.inputs);
    clean_up_now(runner);
    return any_diverges(inquiry, outputs, inquiry->worst.expected);
}

static bool is_as_built(const json_t *result)
{
    return !json_is_false(json_object_get(result, "same_source")) &&
           !json_is_false(json_object_get(result, "intact"));
}

static void trace_mismatch(void *argument)
{
    const Diagnosis *diagnosis = argument;
    Inquiry *inquiry = diagnosis->inquiry;
    if (is_reference_wrong(diagnosis))
        return;
    const nnc_model *twin = build_twin(inquiry);
    if (twin == inquiry->subject || is_twin_wrong(inquiry, twin)) {
        describe_layers(diagnosis->result, inquiry, twin);
        if (find_divergence(diagnosis->found, inquiry, diagnosis->result))
            blame(diagnosis, json_is_null(json_object_get(diagnosis->found, "pass")) ? "target" : "pass");
        return;
    }
    bool is_tuned = parse_flags(&inquiry->options->compile, inquiry->flags).pipeline.level >= 3;
    blame(diagnosis, is_tuned && is_as_built(diagnosis->result) ? "tuning" : "artifact");
    find_differing_kernel(diagnosis->found, inquiry, twin);
}

/* A NaN that the reference shares is no mismatch, but it is hardly what the user wants. */
static void trace_nan(void *argument)
{
    const Diagnosis *diagnosis = argument;
    json_t *found = owned_json(json_object());
    if (find_first_nan(found, diagnosis->inquiry))
        add_members(diagnosis->result, "{s:O}", "first_nan", found);
}

static void survey_layers(void *argument)
{
    const Diagnosis *diagnosis = argument;
    describe_layers(diagnosis->result, diagnosis->inquiry, build_twin(diagnosis->inquiry));
}

static void list_values(void *argument)
{
    Inquiry *inquiry = ((Diagnosis *)argument)->inquiry;
    CompileOptions options = reference_options(inquiry);
    inquiry->values = computed_values(inquiry->source, &options.import);
}

/* The verdict stands whatever becomes of these. */
static void try_step(Action *step, Diagnosis *diagnosis)
{
    Inquiry *inquiry = diagnosis->inquiry;
    const char *failure = "without --reference, the artifact's nodes cannot be compared";
    if (inquiry->source)
        failure = inquiry->values.count ? NULL : attempt(list_values, diagnosis);
    failure = failure ? failure : attempt(step, diagnosis);
    if (failure)
        add_members(diagnosis->result, "{s:s}", "undiagnosed", valid_utf8(failure));
}

void diagnose(json_t *result, Inquiry *inquiry)
{
    Diagnosis diagnosis = {result, owned_json(json_pack("{s:n, s:n}", "cause", "pass")), inquiry};
    if (any_diverges(inquiry, inquiry->worst.actual, inquiry->worst.expected)) {
        try_step(trace_mismatch, &diagnosis);
        if (!json_object_get(diagnosis.found, "node"))
            find_failed_output(diagnosis.found, inquiry);
        add_members(result, "{s:O}", "first_divergence", diagnosis.found);
        return;
    }
    add_members(result, "{s:n}", "first_divergence");
    int64_t nans = 0;
    EACH (output, inquiry->worst.actual)
        nans += count_nans(&output);
    if (nans && inquiry->source)
        try_step(trace_nan, &diagnosis);
    if (inquiry->options->html && inquiry->source)
        try_step(survey_layers, &diagnosis);
}
