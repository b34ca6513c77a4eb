/* nnc compile: an ONNX file in, an artifact or one of the compiler's texts out. */
#include <stdio.h>
#include <string.h>

#include "cli/atlas/atlas.h"
#include "cli/cache/builds.h"
#include "cli/commands.h"
#include "cli/compile/header.h"
#include "cli/lossy/summary.h"
#include "cli/measure/timing.h"
#include "cli/tuning/tune.h"
#include "support/file.h"

static bool is_native(const CompileOptions *options)
{
    bool by_default = !options->cpu && !is_arm(fleet_of(options).at);
    return !options->cuda && (by_default || (options->cpu && strcmp(options->cpu, "native") == 0));
}

static void describe_code(json_t *result, const Options *options, CodeStatistics code)
{
    if (options->html)
        describe_program(result, read_atlas(code.atlas, INT64_MAX));
    if (code.architectures)
        add_members(result, "{s:s}", "arch", code.architectures);
    if (options->compile.compress)
        add_members(result, "{s:I}", "compressed_weight_bytes", (json_int_t)code.stored_weight_bytes);
    add_members(result, "{s:s, s:b, s:i, s:i, s:I, s:I, s:I, s:I, s:I}", "cpu", code.cpu, "native",
                is_native(&options->compile), "kernels", code.launches, "distinct_kernels",
                code.distinct_kernels, "flops", (json_int_t)code.flops, "weight_bytes",
                (json_int_t)code.weight_bytes, "workspace_bytes", (json_int_t)code.workspace_bytes,
                "live_bytes", (json_int_t)code.live_bytes, "artifact_bytes",
                (json_int_t)file_bytes(options->output));
}

static void describe_compilation(json_t *result, const Options *options, Compilation compiled)
{
    add_members(result, "{s:s, s:s, s:b}", "output", valid_utf8(options->output), "flags",
                valid_utf8(options->compile.flags), "cached", compiled.is_cached);
    if (compiled.tuning)
        add_members(result, "{s:O}", "tuning", compiled.tuning);
    if (options->compile.preset)
        add_members(result, "{s:{s:s, s:s}}", "preset", "name", options->compile.preset, "flags",
                    options->compile.preset_flags);
    if (compiled.loss)
        add_members(result, "{s:O}", "lossy", compiled.loss);
    if (compiled.passes)
        json_object_update(result, compiled.passes);
    if (compiled.code.atlas)
        describe_code(result, options, compiled.code);
}

static Compilation compile_object(const Options *options, json_t *result)
{
    Header header = header_for(options->output, options->prefix);
    const char *artifact = temporary_file(options->output);
    CompileOptions as_artifact = options->compile;
    as_artifact.emit = EMIT_SO;
    Compilation compiled = compile_or_reuse(options->model, artifact, &as_artifact);
    write_object(artifact, header.symbol, options->output);
    write_header(header);
    add_members(result, "{s:s, s:s}", "header", valid_utf8(header.path), "prefix", header.prefix);
    return compiled;
}

static void perform(Options *options, json_t *result)
{
    bool object = options->compile.emit == EMIT_OBJ, binary = object || options->compile.emit == EMIT_SO;
    if (options->prefix && !object)
        usage_error("--prefix needs --emit obj");
    if (!options->output) /* in the working folder, as a C compiler would */
        options->output =
            binary ? format("%s.%s", without_suffix(basename(options->model)), object ? "o" : "so") : "-";
    check_output(options, binary);
    check_side_file(options, "--html", options->html);
    refuse_artifact(options->model);
    options->compile.reports = (result_is_wanted(options) || options->html) && !options->no_report;
    options->compile.logs_passes = result_is_wanted(options) || options->html;
    double start = seconds_now();
    Compilation compiled = object ? compile_object(options, result)
                                  : compile_or_reuse(options->model, options->output, &options->compile);
    add_members(result, "{s:f}", "compile_s", seconds_now() - start);
    describe_compilation(result, options, compiled);
}

static const char *compression_text(const json_t *result)
{
    if (!json_object_get(result, "compressed_weight_bytes"))
        return "";
    double stored = number_at(result, "compressed_weight_bytes");
    return stored < number_at(result, "weight_bytes") ? format(", compressed to %s", bytes_text(stored))
                                                      : ", which compression would not shrink";
}

static void add_changes(Grid *grid, const json_t *result)
{
    const json_t *before = json_object_get(result, "before"), *after = json_object_get(result, "after");
    grid_row(grid, "  graph\t%.0f operations, from %.0f; %s", number_at(after, "nodes"),
             number_at(before, "nodes"), quantity_text(number_at(after, "flops"), "FLOP"));
    grid_row(grid, "  traffic\t%s, from %s", bytes_text(number_at(after, "traffic_bytes")),
             bytes_text(number_at(before, "traffic_bytes")));
}

static void print(const json_t *result)
{
    const char *header = text_at(result, "header");
    printf("Wrote %s%s%s in %.2f s%s\n", text_at(result, "output"), *header ? " and " : "", header,
           number_at(result, "compile_s"),
           json_is_true(json_object_get(result, "cached")) ? ", from the cache" : "");
    if (!json_object_get(result, "cpu"))
        return;
    bool native = json_is_true(json_object_get(result, "native"));
    Grid grid = {.alignment = "ll"};
    if (json_object_get(result, "arch"))
        grid_row(&grid, "  device\tCUDA for %s, and PTX for later GPUs", text_at(result, "arch"));
    else
        grid_row(&grid, "  processor\t%s%s", text_at(result, "cpu"),
                 native ? " (native: for other machines, use --cpu portable)" : "");
    add_changes(&grid, result);
    grid_row(&grid, "  kernels\t%.0f in a run, %.0f in the file", number_at(result, "kernels"),
             number_at(result, "distinct_kernels"));
    grid_row(&grid, "  size\t%s (%s of weights%s)", bytes_text(number_at(result, "artifact_bytes")),
             bytes_text(number_at(result, "weight_bytes")), compression_text(result));
    grid_row(&grid, "  workspace\t%s", bytes_text(number_at(result, "workspace_bytes")));
    if (json_object_get(result, "tuning"))
        grid_row(&grid, "  tuning\t%s", tuning_text(json_object_get(result, "tuning")));
    const json_t *preset = json_object_get(result, "preset");
    if (*text_at(preset, "flags"))
        grid_row(&grid, "  preset\t%s: %s", text_at(preset, "name"), text_at(preset, "flags"));
    grid_print(&grid);
    if (json_object_get(result, "lossy"))
        print_loss(json_object_get(result, "lossy"));
}

const Command compile_command = {"compile", COMPILE, "model.onnx", "Compile an ONNX model to an artifact",
                                 perform,   print};
