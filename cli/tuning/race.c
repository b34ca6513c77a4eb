/* The machine's speed drifts, so the two take turns in short bursts, and only ratios within a round count. */
#include "cli/tuning/race.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "cli/measure/timing.h"
#include "codegen/tunable.h"
#include "ir/clone.h"
#include "runtime/observer.h"
#include "support/file.h"
#include "support/text.h"

/* A candidate that is no faster wins 16 of 21 rounds, as its lower quartile needs, once in 75 races. */
enum { ROUNDS = 21 };

static const Budget burst = {.seconds = 0.1, .runs = 8};

/* Whatever a node is rewritten to keeps its origin, so a mark in that also finds the copies made for it. */
static void mark_origin(Node *node, Table *marks, const int64_t *kind)
{
    const Origin *mark = origin_new("tuned", ops[node->op].name);
    table_put(marks, mark, (void *)kind);
    node->origin = origin_merge(node->origin, mark);
}

static int64_t marked_kind(const Origin *origin, const Table *marks)
{
    Origins sources = origin_sources(origin);
    EACH (source, sources) {
        const int64_t *kind = table_get(marks, source);
        if (kind)
            return *kind;
    }
    return -1;
}

Entrant build_entrant(const Course *course, const int *choices)
{
    Graph *graph = clone_graph(course->graph);
    CodegenOptions codegen = codegen_options(course->options);
    Tunables tunables = find_tunables(graph, &codegen);
    assert(tunables.count == course->kind_of.count);
    Table marks = {0};
    for (int i = 0; i < tunables.count; i++) {
        tunables.at[i].node->attributes.candidate = choices[course->kind_of.at[i]];
        mark_origin(tunables.at[i].node, &marks, &course->kind_of.at[i]);
    }
    const char *artifact = temporary_file(NULL);
    Sites sites = generate_code(graph, &codegen, artifact).sites;

    Entrant entrant = {course, load_build(artifact, course->options),
                       .fingerprints = NEW_ARRAY(uint64_t, course->kinds)};
    EACH (site, sites) {
        int64_t kind = marked_kind(site.node->origin, &marks);
        PUSH(entrant.kind_at, kind);
        if (kind >= 0)
            entrant.fingerprints[kind] =
                hash_combine(entrant.fingerprints[kind], kernel_fingerprint(site.kernel));
    }
    return entrant;
}

typedef struct {
    const Entrant *entrant;
    double *spent; /* by site, in this run */
    double
        *least; /* by site, in any run of the burst: some are interrupted, and the first finds cold caches */
    double *totals; /* of those, by kind */
} Stopwatch;

static Stopwatch stopwatch_for(const Entrant *entrant)
{
    int sites = entrant->kind_at.count;
    return (Stopwatch){entrant, NEW_ARRAY(double, sites), NEW_ARRAY(double, sites),
                       NEW_ARRAY(double, entrant->course->kinds)};
}

static void charge(void *data, int64_t site, int64_t start_ns, int64_t end_ns)
{
    const Stopwatch *watch = data;
    assert(site < watch->entrant->kind_at.count);
    watch->spent[site] += (double)(end_ns - start_ns);
}

static void time_kinds(Stopwatch *watch)
{
    Runner *runner = watch->entrant->runner;
    Integers kind_at = watch->entrant->kind_at;
    double end = seconds_now() + burst.seconds;
    nnc_context_observe(runner->context, (Observer){charge, watch});
    for (int run = 0; run == 0 || (run < burst.runs && seconds_now() < end); run++) {
        memset(watch->spent, 0, sizeof(double) * (size_t)kind_at.count);
        runner_run(runner);
        for (int site = 0; site < kind_at.count; site++)
            watch->least[site] = run ? fmin(watch->least[site], watch->spent[site]) : watch->spent[site];
    }
    nnc_context_observe(runner->context, (Observer){0});
    memset(watch->totals, 0, sizeof(double) * (size_t)watch->entrant->course->kinds);
    for (int site = 0; site < kind_at.count; site++)
        if (kind_at.at[site] >= 0)
            watch->totals[kind_at.at[site]] += watch->least[site];
}

static bool differs(const Entrant *standard, const Entrant *challenger, int kind)
{
    return standard->fingerprints[kind] != challenger->fingerprints[kind];
}

/* A kind whose kernels came out the same, or that these inputs do not reach, is a draw whatever the clock
 * says. */
bool race_kinds(const Entrant *standard, const Entrant *challenger, double deadline, Trial *trials)
{
    int kinds = standard->course->kinds;
    bool contested = false;
    for (int kind = 0; kind < kinds; kind++)
        contested |= differs(standard, challenger, kind);
    Stopwatch watches[] = {stopwatch_for(standard), stopwatch_for(challenger)};
    double(*ratios)[ROUNDS] = allocate((size_t)kinds, sizeof *ratios);
    for (int round = 0; round < ROUNDS; round++) {
        if (contested && seconds_now() > deadline)
            return false;
        for (int turn = 0; contested && turn < 2; turn++)
            time_kinds(&watches[(round + turn) % 2]);
        for (int kind = 0; kind < kinds; kind++) {
            double before = watches[0].totals[kind], after = watches[1].totals[kind];
            ratios[kind][round] =
                differs(standard, challenger, kind) && before > 0 && after > 0 ? before / after : 1;
        }
    }
    for (int kind = 0; kind < kinds; kind++)
        trials[kind] = trial_from(ratios[kind], ROUNDS);
    return true;
}

Trial race_whole(const Entrant *standard, const Entrant *challenger)
{
    Runner *runners[] = {standard->runner, challenger->runner};
    double ratios[ROUNDS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        Samples times[2] = {0};
        for (int turn = round; turn < round + 2; turn++)
            time_runs(runners[turn % 2], burst, &times[turn % 2]);
        ratios[round] = median(times[0].at, times[0].count) / median(times[1].at, times[1].count);
    }
    return trial_from(ratios, ROUNDS);
}
