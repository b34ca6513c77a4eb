/* nnc compare: builds variants of a model and races them. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/data/sample.h"
#include "cli/lossy/request.h"
#include "cli/measure/timing.h"
#include "runtime/model.h"

#define REFERENCE "-O0"

typedef struct {
    const char *flags;
    const char *pass; /* that it lacks, for --ablate; else NULL */
    bool is_same;     /* as the build that has the pass, and so not raced */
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

/* One for each pass that the whole has. Those that change numbers run only when asked for. */
static void add_ablations(const Options *options, Variants *variants)
{
    const Variant *whole = variants->at[0];
    for (int i = 0; i < pass_count; i++) {
        const Pass *pass = &passes[i];
        if (!pass->summary || pass->change || !pass_is_on(&whole->options.pipeline, pass->name))
            continue;
        Variant *variant =
            variant_new(options, joined_flags(whole->flags, format("--disable %s", pass->name)));
        variant->pass = pass->name;
        PUSH(*variants, variant);
    }
}

static Variants chosen_variants(const Options *options)
{
    static const char *levels[] = {"-O0", "-O1", "-O2"};
    const char *own_level = format("-O%d", options->compile.pipeline.level);
    Strings flags = options->variants.count ? options->variants
                    : options->ablate       ? (Strings){&own_level, 1}
                                            : (Strings){levels, LENGTH(levels)};
    Variants variants = {0};
    EACH (text, flags)
        PUSH(variants, variant_new(options, text));
    if (options->ablate)
        add_ablations(options, &variants);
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

static bool has_same_program(const nnc_model *a, const nnc_model *b)
{
    const nnc_abi_descriptor *first = a->descriptor, *second = b->descriptor;
    int64_t bytes = first->code_end - first->code;
    return first->weights_hash == second->weights_hash && bytes == second->code_end - second->code &&
           !first->cuda_version &&
           memcmp(a->mapping.origin + first->code, b->mapping.origin + second->code, (size_t)bytes) == 0;
}

/* Returns the models that differ. */
static Models build_all(const Options *options, Variants all, const Variant *whole)
{
    Models models = {0};
    EACH (variant, all) {
        note("compiling %s", printable(variant->flags));
        variant->build = build_model(options->model, &variant->options);
        variant->is_same = variant->pass && has_same_program(variant->build.model, whole->build.model);
        if (variant->is_same)
            clean_up_now(variant->build.model);
        else
            PUSH(models, variant->build.model);
    }
    return models;
}

/* Runs each once, all on the same inputs and the same threads. */
static void prepare(const Options *options, Variants all, Models models, json_t *result)
{
    const nnc_model *on_gpu = NULL;
    EACH (model, models)
        on_gpu = is_on_gpu(model) ? model : on_gpu;
    check_device(options, on_gpu != NULL);
    describe_machine(result, on_gpu ? on_gpu : models.at[0]);
    Arrays inputs = chosen_inputs(models, options);
    describe_sample(result, inputs);
    nnc_pool *pool = open_pool(chosen_threads(options));
    EACH (variant, all) {
        if (variant->is_same)
            continue;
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
        if (variant->is_same)
            continue;
        warm_up(variant->racer.runner, options);
        PUSH(racers, &variant->racer);
    }
    take_turns(racers, chosen_budget(options));
}

static void describe(json_t *entry, const Variant *variant, const Variant *baseline, const Variant *reference)
{
    const Build *build = &variant->build;
    add_members(entry, "{s:s, s:s}", "name", valid_utf8(variant->flags), "target",
                is_on_gpu(build->model) ? "cuda" : "cpu");
    if (variant->pass)
        add_members(entry, "{s:s}", "without", variant->pass);
    describe_latency(entry, variant->racer.times);
    describe_speedup(entry, speedup_over(&variant->racer, &baseline->racer));
    add_members(entry, "{s:o, s:i, s:I, s:I, s:I, s:f}", "error",
                number_or_null(worst_error(variant->outputs, reference->outputs)), "kernels", build->launches,
                "flops", (json_int_t)build->flops, "artifact_bytes", (json_int_t)build->artifact_bytes,
                "workspace_bytes", (json_int_t)nnc_context_workspace_bytes(variant->racer.runner->context),
                "compile_s", build->compile_seconds);
    describe_histogram(entry, variant->racer.times);
}

static void perform(Options *options, json_t *result)
{
    Variants variants = chosen_variants(options), all = with_reference(options, variants);
    refuse_artifact(options->model);
    add_members(result, "{s:i}", "threads", chosen_threads(options));
    prepare(options, all, build_all(options, all, variants.at[0]), result);
    race(options, variants);
    if (options->ablate)
        add_members(result, "{s:[]}", "idle_passes");
    EACH (variant, variants) {
        if (variant->is_same)
            json_array_append_new(json_object_get(result, "idle_passes"), json_string(variant->pass));
        else
            describe(add_entry(result, "variants"), variant, variants.at[0], all.at[0]);
    }
}

static void print(const json_t *result)
{
    Grid grid = {.alignment = "lrlrrrrr"};
    grid_row(&grid, "variant\tlatency ms\tspeed-up\terror\tkernels\tworkspace\tsize\tcompile s");
    EACH_ENTRY (entry, result, "variants")
        grid_row(&grid, "%s\t%s\t%s\t%s\t%.0f\t%s\t%s\t%.2f", text_at(entry, "name"),
                 significant(number_at(json_object_get(entry, "latency_ms"), "p50")),
                 entry_at ? speedup_text(entry) : "1.00x", error_text(number_at(entry, "error")),
                 number_at(entry, "kernels"), bytes_text(number_at(entry, "workspace_bytes")),
                 bytes_text(number_at(entry, "artifact_bytes")), number_at(entry, "compile_s"));
    print_setting(result);
    grid_print(&grid);
    printf("\nLatency is the median. The speed-up is over the first row, with its 95%% confidence interval.\n"
           "The error is against " REFERENCE ".\n");
    if (count_at(result, "idle_passes"))
        printf("These passes make no difference to the code: %s.\n", list_text(result, "idle_passes"));
    print_timing_note(result);
}

const Command compare_command = {
    "compare", COMPARE, "model.onnx", "Build and race -O0, -O1 and -O2, or each --variant", perform, print};
