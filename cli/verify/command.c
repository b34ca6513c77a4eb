/* nnc verify: runs the subject on each case, and judges the worst. */
#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "cli/commands.h"
#include "cli/data/sample.h"
#include "cli/measure/timing.h"
#include "cli/verify/verify.h"
#include "runtime/model.h"

/* An artifact does not record where its samples lie, and a flag that is given replaces its whole group. */
static const char *recorded_flags(const nnc_model *artifact, const char *given)
{
    const char *record = build_property(artifact, "flags"), *flags = flags_of(given, SAMPLES);
    static const int groups[] = {READING, METHOD};
    for (int i = 0; i < LENGTH(groups); i++)
        flags = joined_flags(flags, flags_of(*flags_of(given, groups[i]) ? given : record, groups[i]));
    return flags;
}

static Inquiry open_inquiry(const Options *options)
{
    Inquiry inquiry = {options, .is_artifact = is_artifact(options->model), .source = options->model,
                       .flags = options->compile.flags, .pool = open_pool(chosen_threads(options))};
    if (!inquiry.is_artifact && options->reference)
        usage_error("--reference is for an artifact: an ONNX file is its own reference");
    if (inquiry.is_artifact && !options->reference && !options->expected.count)
        usage_error(
            "an artifact needs something to be checked against: --reference model.onnx, or --expect DATA");
    if (options->reference) {
        refuse_artifact(options->reference);
        inquiry.subject = load_artifact(options->model, options->compile.device);
        check_device(options, is_on_gpu(inquiry.subject));
        inquiry.flags = recorded_flags(inquiry.subject, options->compile.flags);
    } else {
        inquiry.subject = chosen_model(options);
    }
    inquiry.source = inquiry.is_artifact ? options->reference : options->model;
    return inquiry;
}

static void check_ports(const Inquiry *inquiry, const nnc_model *reference)
{
    const nnc_port *port;
    for (size_t i = 0; (port = nnc_model_output(inquiry->subject, i)); i++) {
        bool is_shared = false;
        for (size_t k = 0; k < nnc_model_output_count(reference); k++)
            is_shared |= strcmp(nnc_model_output(reference, k)->name, port->name) == 0;
        if (!is_shared)
            fail("%s has no output '%s', so %s was not compiled from it", printable(inquiry->source),
                 printable(port->name), printable(inquiry->options->model));
    }
}

static Cases reference_case(const Inquiry *inquiry, json_t *result)
{
    CompileOptions options = reference_options(inquiry);
    note("compiling the reference, at -O0");
    const nnc_model *models[] = {inquiry->subject, build_model(inquiry->source, &options).model};
    check_ports(inquiry, models[1]);
    if (inquiry->is_artifact)
        add_members(
            result, "{s:b}", "same_source",
            strcmp(build_property(models[0], "source_hash"), build_property(models[1], "source_hash")) == 0);
    Case only = {inquiry->source, chosen_inputs((Models){models, LENGTH(models)}, inquiry->options)};
    Runner *runner = runner_new(only.name, models[1], inquiry->pool, only.inputs);
    runner_run(runner);
    only.expected = runner_outputs(runner);
    runner_close(runner);
    Cases cases = {0};
    PUSH(cases, only);
    return cases;
}

static Case worst_case(const Inquiry *inquiry, Cases cases)
{
    Runner *runner = runner_open(inquiry->subject, inquiry->pool);
    Case worst = {0};
    double most = -1;
    EACH (each, cases) {
        each.actual = outputs_for(runner, inquiry->options->model, each.inputs);
        double error = worst_error(each.actual, each.expected);
        if (!(error <= most)) {
            worst = each;
            most = error;
        }
    }
    runner_close(runner);
    return worst;
}

static void describe_outputs(json_t *result, const Inquiry *inquiry)
{
    const Case *worst = &inquiry->worst;
    add_members(result, "{s:[], s:[]}", "outputs", "unchecked");
    EACH (output, worst->actual) {
        const Array *expected = array_named(worst->expected, output.name);
        if (!expected) {
            json_array_append_new(json_object_get(result, "unchecked"), json_string(valid_utf8(output.name)));
            continue;
        }
        json_t *entry = add_entry(result, "outputs");
        add_members(entry, "{s:s, s:b, s:o, s:o, s:o, s:I}", "name", valid_utf8(output.name), "passed",
                    !diverges(inquiry, output.name, worst->actual, worst->expected), "shape",
                    array_shape(&output), "expected_shape", array_shape(expected), "largest_difference",
                    number_or_null(largest_difference(&output, expected)), "not_finite",
                    (json_int_t)count_nans(&output) + count_infinities(&output));
        describe_difference(entry, &output, expected);
    }
}

/* A run may read few of them, and loading checks only compressed ones. */
static bool has_intact_weights(const nnc_model *model)
{
    const nnc_abi_descriptor *descriptor = model->descriptor;
    return is_compressed(descriptor) ||
           XXH3_64bits(model->weights, (size_t)descriptor->weights_bytes) == descriptor->weights_hash;
}

static void perform(Options *options, json_t *result)
{
    Inquiry inquiry = open_inquiry(options);
    bool intact = has_intact_weights(inquiry.subject);
    Cases cases = options->expected.count ? read_cases(options, inquiry.subject, inquiry.source != NULL)
                                          : reference_case(&inquiry, result);
    inquiry.worst = worst_case(&inquiry, cases);
    bool passed = intact && !any_diverges(&inquiry, inquiry.worst.actual, inquiry.worst.expected);
    add_members(
        result, "{s:b, s:b, s:f, s:s, s:i, s:b, s:i}", "passed", passed, "intact", intact, "tolerance",
        options->tolerance, "against",
        valid_utf8(options->expected.count ? inquiry.worst.name : format("%s at -O0", inquiry.source)),
        "cases", cases.count, "seeded_inputs", !options->expected.count && !options->inputs.count, "threads",
        chosen_threads(options));
    describe_machine(result, inquiry.subject);
    describe_sample(result, inquiry.worst.inputs);
    describe_outputs(result, &inquiry);
    diagnose(result, &inquiry);
}

static const char *verdict(const json_t *result)
{
    if (json_is_true(json_object_get(result, "passed")))
        return NULL;
    if (json_is_false(json_object_get(result, "intact")))
        return format("%s is damaged: compile or copy it again", text_at(result, "model"));
    return format("%s does not match %s within --tolerance %g", text_at(result, "model"),
                  text_at(result, "against"), number_at(result, "tolerance"));
}

const Command verify_command = {
    "verify",           VERIFY, "MODEL", "Check the outputs, and find the node where they go wrong", perform,
    print_verification, verdict};
