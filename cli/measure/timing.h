/* Timing runs. */
#ifndef NNC_CLI_TIMING_H
#define NNC_CLI_TIMING_H

#include "cli/measure/statistics.h"
#include "cli/model.h"

double seconds_now(void);

/* What --time and --iterations allow for one result. Timing ends at whichever comes first. */
typedef struct {
    double seconds;
    int64_t runs;
    int rounds; /* that racers take even if the seconds are up */
} Budget;

Budget chosen_budget(const Options *options);

/* Runs as --warmup says. */
void warm_up(Runner *runner, const Options *options);

/* Runs at least once and then within the budget, and appends each run's milliseconds. */
void time_runs(Runner *runner, Budget budget, Samples *times);

typedef struct {
    Runner *runner;
    Samples times;
    Samples bursts; /* the median time of each */
} Racer;

typedef LIST(Racer *) Racers;

/* A machine's speed drifts from one second to the next, so racers take turns in short bursts, and a speed-up
 * is the median of the ratios within each round. The budget is for each racer. */
void take_turns(Racers racers, Budget budget);
Estimate speedup_over(const Racer *racer, const Racer *baseline);

const char *processor_name(void);

/* Adds `machine`: the processor's name, the cores available, and the model's GPU if it has one. */
void describe_machine(json_t *object, const nnc_model *model);

/* For a result that has `machine`: what it ran on, and a line on what was timed if that needs saying. */
const char *machine_text(const json_t *result);
void print_timing_note(const json_t *result);

/* A heading, for a result that also has `model`, `threads` and `shapes`. */
void print_setting(const json_t *result);

#endif
