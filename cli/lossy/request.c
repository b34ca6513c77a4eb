#include "cli/lossy/request.h"

#include <string.h>

#include "cli/report.h"

#define WINOGRAD "fast-convolution"

typedef enum { BLIND, VALIDATED, CALIBRATED, ON_GPU, SITUATIONS } Situation;

typedef struct {
    const char *name;
    const char *modes[SITUATIONS]; /* for --quantize */
    const char *max_error;         /* where there are samples */
    bool without_winograd, compress;
} Preset;

/* Winograd rounds more than a direct convolution, and its weights take up to four times the space. No preset
 * prunes: without training, the same error buys more size and speed from quantizing. */
static const Preset presets[] = {
    {"accuracy", .without_winograd = true},
    {"balanced", {"fp16", "int8-dynamic", "int8", "fp16"}, "0.05"},
    {"speed", {"int8-dynamic", "int8-dynamic", "int8", "fp16"}, "0.15"},
    {"size",
     {"int8-weights", "int8-weights", "int8-weights", "int8-weights"},
     "0.1",
     .without_winograd = true,
     .compress = true},
};

static const Preset *preset_named(const char *name)
{
    const Preset *preset = &presets[LENGTH(presets) - 1];
    while (preset > presets && strcmp(preset->name, name) != 0)
        preset--;
    return preset;
}

static bool has_samples(const CompileOptions *options)
{
    return options->calibrate.count || options->validate.count;
}

static bool is_calibrated(const CompileOptions *options)
{
    return options->calibrate.count || options->load_calibration;
}

static Situation situation_of(const CompileOptions *options)
{
    return options->cuda            ? ON_GPU
           : is_calibrated(options) ? CALIBRATED
           : has_samples(options)   ? VALIDATED
                                    : BLIND;
}

static bool uses_winograd_by_default(const CompileOptions *options)
{
    EACH (name, options->pipeline.enabled)
        if (strcmp(name, WINOGRAD) == 0)
            return false;
    return !options->cuda && pass_is_on(&options->pipeline, WINOGRAD);
}

const char *preset_flags(const CompileOptions *options)
{
    const Preset *preset = preset_named(options->preset);
    const Lossy *how = &options->pipeline.lossy;
    const char *mode = preset->modes[situation_of(options)];
    Text flags = {0};
    if (mode && !how->mode && !how->shared_bits)
        text_print(&flags, " --quantize %s", mode);
    if (preset->max_error && has_samples(options) && !options->limits.count)
        text_print(&flags, " --max-error %s", preset->max_error);
    if (preset->without_winograd && uses_winograd_by_default(options))
        text_print(&flags, " --disable " WINOGRAD);
    if (preset->compress && !options->compress)
        text_print(&flags, " --compress");
    return flags.size ? flags.bytes + 1 : "";
}

bool is_lossy(const CompileOptions *options)
{
    const Lossy *how = &options->pipeline.lossy;
    return how->mode || how->prune > 0 || how->shared_bits;
}

CompileOptions without_loss(const CompileOptions *options)
{
    CompileOptions plain = *options;
    plain.preset = NULL;
    plain.pipeline.lossy = (Lossy){0};
    plain.pipeline.disabled = (Strings){0};
    EACH (name, options->pipeline.disabled)
        if (!options->preset || !strstr(options->preset_flags, format("--disable %s", name)))
            PUSH(plain.pipeline.disabled, name);
    return plain;
}

/* One that is given, of the options that only serve a lossy compile; or NULL. A preset may be given samples
 * that it has no use for, so that one command serves all presets. */
static const char *idle_option(const CompileOptions *options)
{
    if (options->pipeline.lossy.keep_float.count)
        return "--keep-float";
    if (options->limits.count)
        return "--max-error";
    if (options->preset || !has_samples(options))
        return NULL;
    return options->calibrate.count ? "--calibrate" : "--validate";
}

/* Likewise, of those that only serve int8. */
static const char *calibration_option(const CompileOptions *options)
{
    if (options->save_calibration)
        return "--save-calibration";
    if (options->preset)
        return NULL;
    if (options->load_calibration)
        return "--load-calibration";
    return options->pipeline.lossy.ranges != LEAST_ERROR ? "--ranges" : NULL;
}

void check_lossy_options(const CompileOptions *options, bool shared)
{
    const Lossy *how = &options->pipeline.lossy;
    if (!shared && how->unstructured && how->prune == 0)
        usage_error("--prune-style needs --prune");
    if (!shared && how->mode != INT8 && calibration_option(options))
        usage_error("%s needs --quantize int8", calibration_option(options));
    if (!is_lossy(options)) {
        if (!shared && idle_option(options))
            usage_error("%s needs --quantize, --prune or --share-weights", idle_option(options));
        return;
    }
    if (how->mode == INT8 && !is_calibrated(options))
        usage_error("--quantize int8 needs typical inputs: give --calibrate DATA or --load-calibration FILE, "
                    "or use --quantize int8-dynamic, which needs none");
    if (how->shared_bits && how->mode && how->mode != FP16 && how->mode != BFLOAT16)
        usage_error("--share-weights and --quantize with integers would both encode the weights: choose one");
    if (options->limits.count && !has_samples(options))
        usage_error("--max-error needs samples to measure on: give --validate DATA");
}
