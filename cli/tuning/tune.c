/* The model is built once for each candidate, with that candidate on every node that has no trial of it yet,
 * and raced against the default build. The winners are then combined, and kept if the whole is faster.
 *
 * Every build has a session apart, so that its memory is given back. Those sessions write only numbers into
 * the Tuner. The choices follow from the trials alone, so the cache gives the same artifact again. */
#include "cli/tuning/tune.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/cache/store.h"
#include "cli/data/sample.h"
#include "cli/measure/timing.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/tuning/race.h"
#include "codegen/tunable.h"

/* The relative error by which the tuned build's outputs may differ. Another order of a sum can tip a rounding
 * to a narrow type. */
#define TOLERANCE 1e-4
#define NARROW_TOLERANCE 1e-2

/* The nodes that have one key. */
typedef struct {
    Record record;
    uint32_t candidates;
    int nodes;
    bool timed; /* in this compile */
} Kind;

typedef struct {
    Course course;
    LIST(Kind) kinds;
    Conditions conditions;
    double tolerance;
    bool uses_cache;
    Progress progress;
    double start, deadline;

    int *choices;      /* by kind, for the next build */
    Record verdict;    /* on the combination of the winners */
    char unsaved[256]; /* why the cache could not be written, or empty */

    /* These belong to the session of the default build. */
    Entrant standard;
    Arrays inputs, outputs;
    nnc_pool *pool;
} Tuner;

static Record recall(const Tuner *tuner, uint64_t work, const char *subject)
{
    Record record = record_new(work, subject, tuner->conditions);
    if (tuner->uses_cache)
        record_load(&record);
    return record;
}

static void remember(Tuner *tuner, const Record *record)
{
    const char *problem = tuner->uses_cache ? record_save(record) : NULL;
    if (problem)
        snprintf(tuner->unsaved, sizeof tuner->unsaved, "%s", problem);
}

static void sort_into_kinds(Tuner *tuner, Tunables tunables)
{
    Table numbers = {0};
    EACH (tunable, tunables) {
        const char *name = format("%llx %x", (unsigned long long)tunable.key, tunable.candidates);
        int *number = table_get_name(&numbers, name);
        if (!number) {
            table_put_name(&numbers, name, number = duplicate(&tuner->kinds.count, 1, sizeof(int)));
            PUSH(tuner->kinds,
                 (Kind){recall(tuner, tunable.key, describe_tunable(tunable)), tunable.candidates});
        }
        tuner->kinds.at[*number].nodes++;
        if (is_storage(tunable.node->results.at[0]->dtype))
            tuner->tolerance = NARROW_TOLERANCE;
        PUSH(tuner->course.kind_of, *number);
    }
    tuner->course.kinds = tuner->kinds.count;
    tuner->choices = NEW_ARRAY(int, tuner->kinds.count);
}

/* Choosing what to build. */

/* A bit for each candidate that applies and has had no trial. */
static uint32_t untried(const Kind *kind)
{
    uint32_t candidates = kind->candidates;
    for (int i = 0; i < MAX_CANDIDATES; i++)
        candidates &= ~((uint32_t)(kind->record.trials[i].speedup > 0) << i);
    return candidates;
}

static uint32_t untried_anywhere(const Tuner *tuner)
{
    uint32_t candidates = 0;
    for (int k = 0; k < tuner->kinds.count; k++)
        candidates |= untried(&tuner->kinds.at[k]);
    return candidates;
}

static int winner_of(const Kind *kind)
{
    Trial trials[MAX_CANDIDATES] = {0};
    for (int i = 0; i < candidate_count; i++)
        if (kind->candidates >> i & 1)
            trials[i] = kind->record.trials[i];
    return best_candidate(trials);
}

/* Chooses the winners. Returns whether there are any, on which the cache has no verdict. */
static bool combine_winners(Tuner *tuner)
{
    uint64_t combination = 0;
    bool any = false;
    for (int k = 0; k < tuner->kinds.count; k++)
        any |= (tuner->choices[k] = winner_of(&tuner->kinds.at[k])) != 0;
    EACH (k, tuner->course.kind_of) {
        const char *name = candidate_name(tuner->choices[k]);
        combination = hash_combine(hash_combine(combination, tuner->kinds.at[k].record.key),
                                   hash_bytes(name, strlen(name)));
    }
    tuner->verdict = recall(tuner, combination, basename(tuner->course.path));
    return any && tuner->verdict.trials[COMBINED].speedup == 0;
}

/* Measuring. */

static Entrant enter(const Tuner *tuner)
{
    Entrant entrant = build_entrant(&tuner->course, tuner->choices);
    entrant.runner = runner_new(tuner->standard.runner->label, entrant.model, tuner->pool, tuner->inputs);
    runner_run(entrant.runner);
    return entrant;
}

static void enter_standard(Tuner *tuner)
{
    tuner->standard = build_entrant(&tuner->course, NEW_ARRAY(int, tuner->kinds.count));
    const nnc_model *model = tuner->standard.model;
    tuner->inputs = sample_inputs((Models){&model, 1}, (Arrays){0}, (Strings){0}, 0);
    tuner->pool = open_pool(tuner->conditions.threads);
    tuner->standard.runner = runner_new("it does not run on made-up inputs, which --dim and --const can pin",
                                        model, tuner->pool, tuner->inputs);
    runner_run(tuner->standard.runner);
    tuner->outputs = runner_outputs(tuner->standard.runner);
}

static void race_choices(void *argument)
{
    Tuner *tuner = argument;
    Entrant challenger = enter(tuner);
    Trial *trials = NEW_ARRAY(Trial, tuner->kinds.count);
    if (!race_kinds(&tuner->standard, &challenger, tuner->deadline, trials))
        return;
    for (int k = 0; k < tuner->kinds.count; k++) {
        Kind *kind = &tuner->kinds.at[k];
        if (tuner->choices[k]) {
            kind->record.trials[tuner->choices[k]] = trials[k];
            kind->timed = true;
            remember(tuner, &kind->record);
        }
    }
}

static void race_combination(void *argument)
{
    Tuner *tuner = argument;
    Entrant challenger = enter(tuner);
    Arrays outputs = runner_outputs(challenger.runner);
    for (int i = 0; i < outputs.count; i++) {
        double error = array_error(&outputs.at[i], &tuner->outputs.at[i]);
        if (error > tuner->tolerance)
            fail("with the fastest kernels, output '%s' differs by %.2g", printable(outputs.at[i].name),
                 error);
    }
    tuner->verdict.trials[COMBINED] = race_whole(&tuner->standard, &challenger);
    remember(tuner, &tuner->verdict);
}

/* Tuning ends with the candidates or with the time, so the bar shows whichever is further on. */
static void show_step(const Tuner *tuner, int step, int steps, const char *activity)
{
    double time_used = (seconds_now() - tuner->start) / (tuner->deadline - tuner->start);
    progress_show(tuner->progress, fmax((double)step / steps, time_used * (steps - 1) / steps), activity);
}

static void measure(void *argument)
{
    Tuner *tuner = argument;
    uint32_t waiting = untried_anywhere(tuner);
    int step = 0, steps = __builtin_popcount(waiting) + 2;
    show_step(tuner, step++, steps, "building as at -O2");
    double began = seconds_now();
    enter_standard(tuner);
    double build_seconds = seconds_now() - began;
    for (int i = 1; i < candidate_count && seconds_now() + build_seconds < tuner->deadline; i++) {
        if (!(waiting >> i & 1))
            continue;
        show_step(tuner, step++, steps, candidate_name(i));
        for (int k = 0; k < tuner->kinds.count; k++)
            tuner->choices[k] = untried(&tuner->kinds.at[k]) >> i & 1 ? i : 0;
        run_apart(race_choices, tuner);
    }
    if (combine_winners(tuner)) {
        progress_show(tuner->progress, (double)(steps - 1) / steps, "racing the winners together");
        run_apart(race_combination, tuner);
    }
}

static Conditions conditions_for(const CompileOptions *options)
{
    const char *gpu = options->cuda ? present_gpu(options->device).name : NULL;
    if (options->cuda)
        return (Conditions){gpu ? gpu : "", 1};
    return (Conditions){format("%s (%s)", processor_name(), cpu_named(NULL).name), compile_threads(options)};
}

/* Finds out what the cache does not know. Returns NULL, or why that cannot be done. */
static const char *settle(Tuner *tuner)
{
    const char *obstacle = obstacle_to_running(tuner->course.options);
    if (obstacle)
        return obstacle;
    if (!tuner->course.options->cuda && fleet_of(tuner->course.options).count > 1)
        return "timings on one processor say little about the others that --cpu names";
    if (!combine_winners(tuner) && (!untried_anywhere(tuner) || seconds_now() > tuner->deadline))
        return NULL;
    tuner->progress = progress_begin("tuning");
    const char *failure = attempt_apart(measure, tuner);
    progress_end(tuner->progress);
    return failure;
}

/* Reporting. */

static json_t *report_on(const Tuner *tuner, const char *problem, bool kept)
{
    json_t *report = owned_json(json_object());
    int timed = 0, cached = 0, unfinished = 0;
    add_members(report, "{s:[]}", "choices");
    for (int k = 0; k < tuner->kinds.count; k++) {
        const Kind *kind = &tuner->kinds.at[k];
        ++*(untried(kind) ? &unfinished : kind->timed ? &timed : &cached);
        int choice = tuner->choices[k];
        if (kept && choice)
            add_members(add_entry(report, "choices"), "{s:s, s:i, s:s, s:f}", "kernel", kind->record.subject,
                        "nodes", kind->nodes, "candidate", candidate_name(choice), "speedup",
                        kind->record.trials[choice].speedup);
    }
    double speedup = problem ? 0 : tuner->verdict.trials[COMBINED].speedup;
    add_members(report, "{s:i, s:i, s:i, s:i, s:o, s:s?}", "threads", tuner->conditions.threads, "timed",
                timed, "cached", cached, "unfinished", unfinished, "speedup",
                number_or_null(speedup > 0 ? speedup : NAN), "problem", problem ? valid_utf8(problem) : NULL);
    if (problem)
        note("not tuned, so this is the -O2 build: %s", problem);
    else if (unfinished)
        note("tuning ran out of time: %sraise --tune-time",
             tuner->uses_cache && !*tuner->unsaved ? "compile again to go on, or " : "");
    if (*tuner->unsaved)
        note("what tuning measured is not kept: %s", tuner->unsaved);
    return report;
}

const char *tuning_text(const json_t *report)
{
    if (*text_at(report, "problem"))
        return "none: as at -O2";
    Text text = {0};
    double threads = number_at(report, "threads"), speedup = number_at(report, "speedup");
    text_print(&text, "for %.0f thread%s: %.0f kernels timed, %.0f from the cache", threads,
               threads == 1 ? "" : "s", number_at(report, "timed"), number_at(report, "cached"));
    if (number_at(report, "unfinished") > 0)
        text_print(&text, ", %.0f unfinished", number_at(report, "unfinished"));
    size_t changed = json_array_size(json_object_get(report, "choices"));
    if (changed)
        text_print(&text, "; %zu changed, measured at %.2fx the speed of -O2", changed, speedup);
    else
        text_print(&text, "; nothing beat -O2");
    return text.bytes;
}

json_t *tune_graph(Graph *graph, const char *model, const CompileOptions *options)
{
    CompileOptions trial_options = *options;
    trial_options.emit = EMIT_SO;
    Tuner tuner = {
        .course = {model, graph, &trial_options},
        .conditions = conditions_for(options),
        .tolerance = options->tf32 || options->pipeline.lossy.mode ? NARROW_TOLERANCE : TOLERANCE,
        .uses_cache = !options->no_cache,
        .start = seconds_now(),
    };
    tuner.deadline = tuner.start + options->tuning.seconds;
    CodegenOptions codegen = codegen_options(options);
    Tunables tunables = find_tunables(graph, &codegen);
    sort_into_kinds(&tuner, tunables);

    const char *problem = settle(&tuner);
    if (!options->no_cache)
        cache_trim(CACHE_TUNING, MOST_TUNING_BYTES);
    bool kept = !problem && tuner.verdict.trials[COMBINED].speedup > 1;
    for (int i = 0; kept && i < tunables.count; i++)
        tunables.at[i].node->attributes.candidate = tuner.choices[tuner.course.kind_of.at[i]];
    return report_on(&tuner, problem, kept);
}
