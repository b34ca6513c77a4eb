/* Further builds of the source, and how their results are compared. */
#include <math.h>

#include "cli/verify/verify.h"

CompileOptions reference_options(const Inquiry *inquiry)
{
    return parse_flags(&inquiry->options->compile, joined_flags(flags_of(inquiry->flags, READING), "-O0"));
}

CompileOptions twin_options(const Inquiry *inquiry)
{
    const char *flags = joined_flags(inquiry->flags, build_property(inquiry->subject, "budget_flags"));
    CompileOptions options = parse_flags(&inquiry->options->compile, flags);
    options.pipeline.level = options.pipeline.level < 2 ? options.pipeline.level : 2;
    options.pipeline.print_after = (Strings){0};
    options.limits = (Limits){0};
    options.preset = NULL;
    options.compress = false;
    return options;
}

Arrays run_keeping(const Inquiry *inquiry, CompileOptions options, NamedValues kept)
{
    Strings outputs = {0};
    for (size_t i = 0; i < nnc_model_output_count(inquiry->subject); i++)
        PUSH(outputs, nnc_model_output(inquiry->subject, i)->name);
    EACH (value, kept)
        PUSH(outputs, value.name);
    options.import.outputs = outputs;
    nnc_model *model = build_model(inquiry->source, &options).model;
    Runner *runner = runner_open(model, inquiry->pool);
    Arrays arrays = outputs_for(runner, inquiry->worst.name, inquiry->worst.inputs);
    for (int i = 0; i < arrays.count; i++) /* the names are the model's */
        arrays.at[i].name = format("%s", arrays.at[i].name);
    clean_up_now(runner);
    clean_up_now(model);
    return arrays;
}

bool diverges(const Inquiry *inquiry, const char *name, Arrays actual, Arrays reference)
{
    const Array *ours = array_named(actual, name), *theirs = array_named(reference, name);
    return ours && theirs && array_error(ours, theirs) > inquiry->options->tolerance;
}

bool any_diverges(const Inquiry *inquiry, Arrays actual, Arrays reference)
{
    return worst_error(actual, reference) > inquiry->options->tolerance;
}

void describe_difference(json_t *entry, const Array *actual, const Array *reference)
{
    double error = array_error(actual, reference);
    const char *kind = isfinite(error)                                ? "value"
                       : isnan(largest_difference(actual, reference)) ? "shape"
                       : count_nans(actual) || count_nans(reference)  ? "nan"
                                                                      : "infinity";
    add_members(entry, "{s:s, s:o}", "kind", kind, "error", number_or_null(error));
}
