#include "cli/measure/timing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "cli/data/sample.h"
#include "cli/report.h"

#define DEFAULT_SECONDS 1.0
#define WARMUP_SECONDS 0.1
#define LONGEST_BURST_SECONDS 0.1

enum { ROUNDS = 20, FEWEST_ROUNDS = 3 };

/* Bounds the memory that the times of a tiny model take. */
enum { MAX_DEFAULT_RUNS = 10000000 };

/* The memory grows, the launches are seen, and they become a graph. */
enum { GPU_WARMUP_RUNS = 3 };

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

Budget chosen_budget(const Options *options)
{
    bool counted = options->iterations > 0;
    double unless_given = counted ? INFINITY : DEFAULT_SECONDS;
    return (Budget){options->seconds > 0 ? options->seconds : unless_given,
                    counted ? options->iterations : MAX_DEFAULT_RUNS};
}

void warm_up(Runner *runner, const Options *options)
{
    double end = seconds_now() + WARMUP_SECONDS;
    int64_t fewest = is_on_gpu(runner->model) ? GPU_WARMUP_RUNS : 1;
    for (int64_t runs = 0;
         options->warmup < 0 ? runs < fewest || seconds_now() < end : runs < options->warmup; runs++)
        runner_run(runner);
}

void time_runs(Runner *runner, Budget budget, Samples *times)
{
    double end = seconds_now() + budget.seconds, after;
    do {
        double before = seconds_now();
        runner_run(runner);
        after = seconds_now();
        PUSH(*times, (after - before) * 1e3);
    } while (--budget.runs > 0 && after < end);
}

static void run_burst(Racer *racer, Budget burst)
{
    int earlier = racer->times.count;
    time_runs(racer->runner, burst, &racer->times);
    PUSH(racer->bursts, median(racer->times.at + earlier, racer->times.count - earlier));
}

void take_turns(Racers racers, Budget budget)
{
    Budget burst = {fmin(budget.seconds / ROUNDS, LONGEST_BURST_SECONDS),
                    (budget.runs + ROUNDS - 1) / ROUNDS};
    double end = seconds_now() + budget.seconds * racers.count;
    bool more = true;
    for (int round = 1; more; round++) {
        more = false;
        EACH (racer, racers) {
            int64_t left = budget.runs - racer->times.count;
            if (left > 0)
                run_burst(racer, (Budget){burst.seconds, left < burst.runs ? left : burst.runs});
            more |= racer->times.count < budget.runs;
        }
        more &= round < FEWEST_ROUNDS || round < budget.rounds || seconds_now() < end;
    }
}

Estimate speedup_over(const Racer *racer, const Racer *baseline)
{
    Samples ratios = {0};
    for (int round = 0; round < racer->bursts.count && round < baseline->bursts.count; round++)
        PUSH(ratios, baseline->bursts.at[round] / racer->bursts.at[round]);
    return estimate_median(ratios);
}

/* Where the kernel gives no name, as on Arm, the architecture stands in. */
const char *processor_name(void)
{
    char line[256], name[sizeof line];
    bool found = false;
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && !found && fgets(line, sizeof line, file))
        found = sscanf(line, "model name : %255[^\n]", name) == 1;
    if (file)
        fclose(file);
    struct utsname system;
    return format("%s", found ? name : uname(&system) == 0 ? system.machine : "unknown");
}

void describe_machine(json_t *object, const nnc_model *model)
{
    add_members(object, "{s:{s:s, s:i}}", "machine", "cpu", valid_utf8(processor_name()), "cores",
                nnc_default_threads());
    const nnc_info *info = nnc_model_info(model);
    if (is_on_gpu(model))
        add_members(json_object_get(object, "machine"), "{s:s, s:i, s:s}", "gpu", valid_utf8(info->gpu),
                    "device", info->gpu_number, "gpu_code", info->gpu_code);
}

const char *machine_text(const json_t *result)
{
    const json_t *machine = json_object_get(result, "machine");
    if (!json_object_get(machine, "gpu"))
        return text_at(machine, "cpu");
    return format("%s (GPU %.0f, code for %s)", text_at(machine, "gpu"), number_at(machine, "device"),
                  text_at(machine, "gpu_code"));
}

void print_setting(const json_t *result)
{
    printf("%s on %s, %s; inputs: %s\n\n", text_at(result, "model"), machine_text(result),
           counted(number_at(result, "threads"), "thread"), short_sample_text(result, SHOWN_INPUTS));
}

void print_timing_note(const json_t *result)
{
    if (json_object_get(json_object_get(result, "machine"), "gpu"))
        printf("\nOn the GPU a time is the host's, from the call until the last kernel has ended. Inputs and "
               "outputs stay there.\n");
}
