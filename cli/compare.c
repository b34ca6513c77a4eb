/* nnc compare: builds variants of a model and races them. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/data.h"
#include "cli/lossy/request.h"
#include "cli/sample.h"
#include "cli/timing.h"

#define REFERENCE "-O0"

typedef struct {
    const char *flags;
    CompileOptions options;
    Build build;
    Racer racer;
    Arrays outputs;
} Variant;

typedef LIST(Variant *) Variants;

static Variant *variant_new(const Options *options, const char *flags)
{
    Variant *variant = NEW(Variant);
    *variant = (Variant){.flags = flags, .options = parse_variant(&options->compile, flags)};
    return variant;
}

static Variants chosen_variants(const Options *options)
{
    static const char *levels[] = {"-O0", "-O1", "-O2"};
    Strings flags = options->variants.count ? options->variants : (Strings){levels, LENGTH(levels)};
    Variants variants = {0};
    EACH (text, flags)
        PUSH(variants, variant_new(options, text));
    return variants;
}

/* The variants, led by the reference, which is built even if it is not raced. */
static Variants with_reference(const Options *options, Variants variants)
{
    Variant *reference = variant_new(options, REFERENCE);
    reference->options = without_loss(&reference->options);
    EACH (variant, variants)
        if (strcmp(variant->flags, REFERENCE) == 0 && !is_lossy(&variant->options))
            reference = variant;
    Variants all = {0};
    PUSH(all, reference);
    EACH (variant, variants)
        if (variant != reference)
            PUSH(all, variant);
    return all;
}

/* Builds each and runs it once, all on the same inputs and the same threads. */
static void prepare(const Options *options, Variants all, json_t *result)
{
    Models models = {0};
    EACH (variant, all) {
        note("compiling %s", printable(variant->flags));
        variant->build = build_model(options->model, &variant->options);
        PUSH(models, variant->build.model);
    }
    const nnc_model *on_gpu = NULL;
    EACH (model, models)
        on_gpu = is_on_gpu(model) ? model : on_gpu;
    check_device(options, on_gpu != NULL);
    describe_machine(result, on_gpu ? on_gpu : models.at[0]);
    Arrays inputs = sample_inputs(models, read_inputs(models.at[0], options->inputs), options->sizes,
                                  options->batches.count ? options->batches.at[0] : 0);
    describe_sample(result, inputs);
    nnc_pool *pool = open_pool(chosen_threads(options));
    EACH (variant, all) {
        const char *label = format("%s at %s, with %s", options->model, variant->flags, sample_text(result));
        variant->racer.runner = runner_new(label, variant->build.model, pool, inputs);
        runner_run(variant->racer.runner);
        variant->outputs = runner_outputs(variant->racer.runner);
    }
}

static void race(const Options *options, Variants variants)
{
    note("measuring");
    Racers racers = {0};
    EACH (variant, variants) {
        warm_up(variant->racer.runner, options);
        PUSH(racers, &variant->racer);
    }
    take_turns(racers, chosen_budget(options));
}

/* Of the worst output that both have, or NaN if they share none. */
static double error_of(const Variant *variant, const Variant *reference)
{
    double worst = NAN;
    EACH (output, variant->outputs) {
        const Array *expected = array_named(reference->outputs, output.name);
        if (expected)
            worst = fmax(worst, array_error(&output, expected));
    }
    return worst;
}

static void describe(json_t *entry, const Variant *variant, const Variant *baseline, const Variant *reference)
{
    const Build *build = &variant->build;
    double ratio = speedup_over(&variant->racer, &baseline->racer), error = error_of(variant, reference);
    add_members(entry, "{s:s, s:s}", "name", valid_utf8(variant->flags), "target",
                is_on_gpu(build->model) ? "cuda" : "cpu");
    describe_latency(entry, variant->racer.times);
    add_members(entry, "{s:o, s:o, s:i, s:I, s:I, s:I, s:f}", "speedup", number_or_null(ratio), "error",
                number_or_null(error), "kernels", build->statistics.launches, "flops",
                (json_int_t)build->statistics.flops, "artifact_bytes", (json_int_t)build->artifact_bytes,
                "workspace_bytes", (json_int_t)nnc_context_workspace_bytes(variant->racer.runner->context),
                "compile_s", build->compile_seconds);
}

static void perform(Options *options, json_t *result)
{
    Variants variants = chosen_variants(options), all = with_reference(options, variants);
    if (is_artifact(options->model))
        fail("%s is already compiled: give the ONNX file, from which each variant is built",
             printable(options->model));
    add_members(result, "{s:i}", "threads", chosen_threads(options));
    prepare(options, all, result);
    race(options, variants);
    EACH (variant, variants)
        describe(add_entry(result, "variants"), variant, variants.at[0], all.at[0]);
}

static void print(const json_t *result)
{
    const json_t *variants = json_object_get(result, "variants");
    Grid grid = {.alignment = "lrrrrrrr"};
    grid_row(&grid, "variant\tlatency ms\tspeed-up\terror\tkernels\tworkspace\tsize\tcompile s");
    for (size_t i = 0; i < json_array_size(variants); i++) {
        const json_t *entry = json_array_get(variants, i);
        double error = number_at(entry, "error");
        grid_row(&grid, "%s\t%s\t%.2fx\t%s\t%.0f\t%s\t%s\t%.2f", text_at(entry, "name"),
                 significant(number_at(json_object_get(entry, "latency_ms"), "p50")),
                 number_at(entry, "speedup"), isnan(error) ? "differs" : format("%.2g", error),
                 number_at(entry, "kernels"), bytes_text(number_at(entry, "workspace_bytes")),
                 bytes_text(number_at(entry, "artifact_bytes")), number_at(entry, "compile_s"));
    }
    double threads = number_at(result, "threads");
    printf("%s on %s, %.0f thread%s; inputs: %s\n\n", text_at(result, "model"), machine_text(result), threads,
           threads == 1 ? "" : "s", sample_text(result));
    grid_print(&grid);
    printf("\nLatency is the median. The speed-up is over the first row, and the error is against " REFERENCE
           ".\n");
    print_timing_note(result);
}

const Command compare_command = {
    "compare", COMPARE, "model.onnx", "Build and race -O0, -O1 and -O2, or each --variant", perform, print};
