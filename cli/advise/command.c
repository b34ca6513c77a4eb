/* Single ideas come first, then the best of each kind together, and last -O3 on top of that, with whatever
 * time is left. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "cli/advise/advise.h"
#include "cli/commands.h"
#include "cli/data/sample.h"

#define DEFAULT_SECONDS 120.0
#define LEAST_TUNING_SECONDS 5.0
#define LARGE_SHARE 0.2

typedef struct {
    Study study;
    json_t *result;
    Trials trials;
    double deadline;
    double longest; /* of the builds with their races so far, in seconds */
} Search;

static bool try_idea(Search *search, Idea idea)
{
    double start = seconds_now();
    double runs = idea.batch ? (double)idea.batch * (ENOUGH_SAMPLES + 4) : 0;
    double racing = runs * number_at(search->study.profile, "kernel_ms") * 1e-3;
    if (start + racing + (*idea.flags ? search->longest : 0) > search->deadline) {
        say_untried(search->result, idea.title, "there was no time: give more with --time");
        return false;
    }
    PUSH(search->trials, run_trial(&search->study, idea));
    if (*idea.flags)
        search->longest = fmax(search->longest, seconds_now() - start);
    return true;
}

/* Of one kind, or of any if that is KINDS; or NULL. */
static const Trial *best_trial(Trials trials, Outcome outcome, IdeaKind kind)
{
    const Trial *best = NULL;
    for (const Trial *trial = trials.at; trial < trials.at + trials.count; trial++)
        if (trial->outcome == outcome && (kind == KINDS || trial->idea.kind == kind) &&
            (!best || trial->gain > best->gain))
            best = trial;
    return best;
}

/* With samples, a budget can return the worst layers of the best trial to float. */
static void try_budget(Search *search)
{
    const Study *study = &search->study;
    const Trial *best = best_trial(search->trials, TOO_INEXACT, NUMBERS),
                *exact = best_trial(search->trials, HELPS, NUMBERS);
    if (!best || !study->validation.members.count || study->options->compile.limits.count ||
        (exact && exact->gain >= best->gain))
        return;
    Idea idea = best->idea;
    idea.title = format("%s, but for the most sensitive layers", idea.title);
    idea.flags = format("%s --max-error %g", idea.flags, study->most_error);
    try_idea(search, idea);
}

static Idea combined(Idea first, Idea second)
{
    if (!first.title)
        return second;
    return (Idea){KINDS,
                  format("%s; %c%s", first.title, tolower((unsigned char)*second.title), second.title + 1),
                  joined_flags(first.flags, second.flags),
                  first.threads + second.threads,
                  first.batch + second.batch,
                  first.is_lossy || second.is_lossy};
}

static void try_together(Search *search)
{
    Idea all = {0};
    bool has_batch = best_trial(search->trials, HELPS, BATCH) != NULL; /* which pinned sizes would refuse */
    for (IdeaKind kind = 0; kind < KINDS; kind++) {
        const Trial *best = best_trial(search->trials, HELPS, kind);
        if (best && !(kind == SHAPES && has_batch))
            all = combined(all, best->idea);
    }
    if (all.kind == KINDS)
        try_idea(search, all);
}

/* The tuner needs a few builds besides the time that it is given. */
static void try_tuning(Search *search)
{
    const Options *options = search->study.options;
    if (options->goal == SIZE || options->goal == MEMORY || options->compile.pipeline.level >= 3)
        return;
    Idea tuning = {LEVEL, "Tune the kernels on this machine"};
    double seconds =
        floor(fmin((search->deadline - seconds_now() - 2 * search->longest) * 0.8, DEFAULT_SECONDS));
    if (seconds < LEAST_TUNING_SECONDS) {
        say_untried(search->result, tuning.title, "there was no time: give more with --time");
        return;
    }
    tuning.flags = format("-O3 --tune-time %.0f", seconds);
    const Trial *best = best_trial(search->trials, HELPS, KINDS);
    double to_beat = best && !best->idea.is_lossy && !best->idea.batch ? best->gain : 0;
    if (!try_idea(search, to_beat > 0 ? combined(best->idea, tuning) : tuning))
        return;
    Trial *trial = &search->trials.at[search->trials.count - 1];
    if (trial->outcome == HELPS && trial->speedup.low <= to_beat)
        trial->outcome = NO_GAIN;
}

static void describe_trial(const Search *search, const Trial *trial)
{
    static const char *const outcomes[] = {
        [HELPS] = "helps", [NO_GAIN] = "no gain", [TOO_INEXACT] = "too inexact", [FAILED] = "failed"};
    json_t *entry = add_entry(search->result, trial->outcome == HELPS ? "advice" : "tried");
    add_members(entry, "{s:s, s:s, s:s, s:b}", "title", valid_utf8(trial->idea.title), "command",
                valid_utf8(command_of(&search->study, trial->idea)), "outcome", outcomes[trial->outcome],
                "lossy", trial->idea.is_lossy);
    if (trial->failure) {
        add_members(entry, "{s:s}", "failure", valid_utf8(trial->failure));
        return;
    }
    add_members(entry, "{s:{s:o, s:o, s:o, s:o, s:f}}", "measured", "gain", number_or_null(trial->gain),
                "error", number_or_null(trial->error), "artifact_bytes", count_or_null(trial->artifact_bytes),
                "memory_bytes", count_or_null(trial->memory_bytes), "compile_s", trial->compile_seconds);
    describe_speedup(json_object_get(entry, "measured"), trial->speedup);
    describe_latency(json_object_get(entry, "measured"), trial->times);
}

static int by_falling_gain(const void *first, const void *second)
{
    const Trial *a = first, *b = second;
    return (a->gain < b->gain) - (a->gain > b->gain);
}

/* A layer may take several kernels. */
static void describe_hot_spots(json_t *result, const json_t *profile)
{
    Table shares = {0};
    EACH_ENTRY (kernel, profile, "kernels") {
        const char *node = text_at(kernel, "node");
        if (!table_get_name(&shares, node))
            table_put_name(&shares, node, NEW(double));
        *(double *)table_get_name(&shares, node) += *node ? number_at(kernel, "share") : 0;
    }
    EACH_ENTRY (kernel, profile, "kernels") {
        double *share = table_get_name(&shares, text_at(kernel, "node"));
        if (*share <= LARGE_SHARE || number_at(kernel, "share") < *share / 4)
            continue;
        json_t *entry = add_entry(result, "hot_spots");
        json_object_update(entry, kernel);
        add_members(entry, "{s:f}", "share", *share);
        *share = 0;
    }
}

static void describe_study(json_t *result, const Study *study)
{
    static const char *const goals[] = {"latency", "throughput", "size", "memory"};
    int samples = study->validation.members.count;
    describe_machine(result, study->base.model);
    describe_sample(result, study->inputs);
    add_members(result, "{s:i, s:s, s:o, s:s, s:[], s:[], s:[], s:[], s:O}", "threads", study->threads,
                "goal", goals[study->options->goal], "max_error", number_or_null(study->most_error),
                "error_on",
                samples                        ? counted(samples, "sample")
                : study->options->inputs.count ? "the given input"
                                               : "made-up inputs",
                "advice", "tried", "untried", "hot_spots", "base", study->profile);
    describe_hot_spots(result, study->profile);
}

static void perform(Options *options, json_t *result)
{
    double start = seconds_now();
    Search search = {open_study(options), result,
                     .deadline = start + (options->seconds > 0 ? options->seconds : DEFAULT_SECONDS)};
    search.longest = search.study.base.compile_seconds + 1;
    describe_study(result, &search.study);
    Ideas ideas = gather_ideas(&search.study, result);
    EACH (idea, ideas)
        try_idea(&search, idea);
    try_budget(&search);
    try_together(&search);
    try_tuning(&search);
    if (search.trials.count)
        qsort(search.trials.at, (size_t)search.trials.count, sizeof(Trial), by_falling_gain);
    EACH (trial, search.trials)
        describe_trial(&search, &trial);
    add_members(result, "{s:f}", "seconds", seconds_now() - start);
}

const Command advise_command = {
    "advise",     ADVISE,
    "model.onnx", "Try what could make it faster or smaller, and report what was measured",
    perform,      print_advice};
