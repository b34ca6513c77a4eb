/* nnc bench: latency, throughput and the cost of starting, for each batch size and number of threads. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/data/data.h"
#include "cli/data/sample.h"
#include "cli/measure/baseline.h"
#include "cli/measure/startup.h"
#include "cli/measure/timing.h"

typedef struct {
    Arrays inputs;
    int threads;
    json_t *entry;
} Case;

typedef LIST(Case) Cases;

/* All inputs come first, so that a size that cannot be is refused before any time is spent. */
static Cases plan_cases(Options *options, const nnc_model *model, json_t *result)
{
    Arrays given = read_inputs(model, options->inputs);
    if (!options->batches.count)
        PUSH(options->batches, 0);
    if (is_on_gpu(model) && options->threads.count > 1)
        usage_error("%s runs on a GPU, so numbers of threads make no difference", printable(options->model));
    if (!options->threads.count)
        PUSH(options->threads, is_on_gpu(model) ? 1 : chosen_threads(options));
    Cases cases = {0};
    EACH (batch, options->batches) {
        Arrays inputs = sample_inputs((Models){&model, 1}, given, options->sizes, batch);
        EACH (threads, options->threads) {
            json_t *entry = add_entry(result, "results");
            describe_sample(entry, inputs);
            add_members(entry, "{s:i}", "threads", (int)threads);
            PUSH(cases, (Case){inputs, (int)threads, entry});
        }
    }
    return cases;
}

static void check_overlap(const Options *options, const json_t *baseline, Cases cases)
{
    EACH (each, cases)
        if (counterpart(baseline, each.entry))
            return;
    const json_t *first = json_array_get(json_object_get(baseline, "results"), 0);
    fail("%s has no result with these inputs and threads; its first is for %s, on %s",
         printable(options->baseline), short_sample_text(first, SHOWN_INPUTS),
         counted(number_at(first, "threads"), "thread"));
}

static void measure(const Options *options, const char *artifact, Case which, json_t *result)
{
    json_t *entry = which.entry;
    /* Sizes that were made up may be why a run fails. */
    const char *label = format("%s, with %s", options->model, sample_text(entry));
    Startup startup = start_model(label, artifact, options->compile.device, which.threads, which.inputs);
    Samples times = {0};
    warm_up(startup.runner, options);
    time_runs(startup.runner, chosen_budget(options), &times);
    describe_latency(entry, times);
    double mean_ms = number_at(json_object_get(entry, "latency_ms"), "mean");
    add_members(entry, "{s:o, s:o, s:f, s:f, s:o, s:I}", "noise", number_or_null(median_noise(times)),
                "throughput", number_or_null(number_at(entry, "batch") * 1e3 / mean_ms), "load_ms",
                startup.load_ms, "first_run_ms", startup.first_run_ms, "peak_memory_bytes",
                count_or_null(startup.peak_bytes), "workspace_bytes",
                (json_int_t)nnc_context_workspace_bytes(startup.runner->context));
    describe_histogram(entry, times);
    describe_machine(result, startup.runner->model);
    stop_model(&startup);
}

static void compare_with(const json_t *baseline, const Options *options, json_t *result)
{
    add_members(result, "{s:s}", "baseline", valid_utf8(options->baseline));
    if (options->max_slowdown >= 0)
        add_members(result, "{s:f}", "max_slowdown", options->max_slowdown);
    EACH_ENTRY (entry, result, "results")
        describe_change(entry, counterpart(baseline, entry));
    if (json_object_get(baseline, "machine") && strcmp(machine_text(baseline), machine_text(result)) != 0)
        note("%s was measured on another machine: %s", printable(options->baseline), machine_text(baseline));
}

static void perform(Options *options, json_t *result)
{
    if (options->max_slowdown >= 0 && !options->baseline)
        usage_error("--max-slowdown needs --baseline");
    const json_t *baseline = options->baseline ? read_baseline(options->baseline) : NULL;
    const char *artifact = chosen_artifact(options);
    const nnc_model *model = open_description(artifact);
    check_device(options, is_on_gpu(model));
    Cases cases = plan_cases(options, model, result);
    if (baseline)
        check_overlap(options, baseline, cases);
    EACH (each, cases)
        measure(options, artifact, each, result);
    if (baseline)
        compare_with(baseline, options, result);
}

static void print_times(const json_t *result)
{
    static const char *const columns[] = {"mean", "std", "min", "p50", "p95", "p99"};
    bool has_baseline = json_object_get(result, "baseline") != NULL;
    Grid grid = {.alignment = "rrrrrrrrrl"};
    grid_row(&grid, "batch\tthreads\tmean ms\tstd\tmin\tp50\tp95\tp99\tsamples/s%s",
             has_baseline ? "\tp50 against the baseline" : "");
    EACH_ENTRY (entry, result, "results") {
        Text times = {0};
        for (int column = 0; column < LENGTH(columns); column++)
            text_print(&times, "%s\t",
                       significant(number_at(json_object_get(entry, "latency_ms"), columns[column])));
        grid_row(&grid, "%.0f\t%.0f\t%s%s%s", number_at(entry, "batch"), number_at(entry, "threads"),
                 times.bytes, significant(number_at(entry, "throughput")),
                 has_baseline ? format("\t%s", change_text(entry)) : "");
    }
    grid_print(&grid);
}

static void print_startups(const json_t *result)
{
    Grid grid = {.alignment = "rrrrrrl"};
    grid_row(&grid, "batch\tthreads\tload ms\tfirst run ms\tpeak memory\tworkspace\tinputs");
    EACH_ENTRY (entry, result, "results")
        grid_row(&grid, "%.0f\t%.0f\t%s\t%s\t%s\t%s\t%s", number_at(entry, "batch"),
                 number_at(entry, "threads"), significant(number_at(entry, "load_ms")),
                 significant(number_at(entry, "first_run_ms")),
                 bytes_text(number_at(entry, "peak_memory_bytes")),
                 bytes_text(number_at(entry, "workspace_bytes")), short_sample_text(entry, SHOWN_INPUTS));
    grid_print(&grid);
}

static void print(const json_t *result)
{
    printf("%s on %s\n\n", text_at(result, "model"), machine_text(result));
    print_times(result);
    putchar('\n');
    print_startups(result);
    print_timing_note(result);
}

static const char *verdict(const json_t *result)
{
    double limit = number_at(result, "max_slowdown");
    EACH_ENTRY (entry, result, "results") {
        const json_t *baseline = json_object_get(entry, "baseline");
        if (strcmp(text_at(baseline, "verdict"), "slower") == 0 && number_at(baseline, "change") > limit)
            return format("batch %.0f on %s takes %.1f%% longer than in %s, and --max-slowdown allows %g%%",
                          number_at(entry, "batch"), counted(number_at(entry, "threads"), "thread"),
                          100 * number_at(baseline, "change"), text_at(result, "baseline"), 100 * limit);
    }
    return NULL;
}

const Command bench_command = {
    "bench", BENCH, "MODEL", "Measure latency, throughput, start-up time and memory",
    perform, print, verdict};
