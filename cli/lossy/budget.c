/* Pruning comes first, and is settled first: it changes which layers exist, so nothing that is known of them
 * would outlast a change to it. Its fraction is lowered by bisection. Then the most sensitive layers return
 * to float. Their errors add up roughly as squares, which predicts how many must; only trials decide. */
#include "cli/lossy/budget.h"

#include <math.h>

#include "cli/lossy/sensitivity.h"
#include "cli/report.h"

enum { PRUNING_TRIALS = 4, PREDICTED_TRIALS = 3, RANKING_RUNS = 160 };

/* Half of the budget's square, where rounding needs the other half. */
#define PRUNING_SHARE 0.7

/* A cap on a sensitivity, which is infinite if the layer changes a shape. */
#define HOPELESS 1e6

typedef struct {
    Graph *graph;
    Errors errors;
    PruneReport pruning;
    double excess; /* the factor by which the worst error is above its limit */
} Attempt;

/* The cosine's error is a square, and the others are not. */
static double excess_of(Limit limit, Errors errors)
{
    double error = errors.at[limit.metric], ratio = error > 0 ? error / limit.most : 0;
    return limit.metric == COSINE ? sqrt(ratio) : ratio;
}

static Attempt judge(Job *job, Graph *graph, const char *description)
{
    Attempt trial = {graph, measure_graph(job, graph), *job->how.prune_report};
    Text errors = {0};
    EACH (limit, job->options->limits) {
        trial.excess = fmax(trial.excess, excess_of(limit, trial.errors));
        text_print(&errors, ", %s %.3g", metric_names[limit.metric], trial.errors.at[limit.metric]);
    }
    note("trial %d: %s%s", ++job->trials, description, text_string(&errors));
    job->errors = trial.errors;
    return trial;
}

/* Keeps a trial that holds in place of the one before it. */
static void sift(Attempt *best, Attempt trial, bool holds)
{
    Graph *loser = holds ? best->graph : trial.graph;
    if (loser)
        discard_copy(loser);
    if (holds)
        *best = trial;
}

void enforce_budget(const Job *job, const char *circumstances)
{
    EACH (limit, job->options->limits) {
        double error = job->errors.at[limit.metric];
        if (excess_of(limit, job->errors) <= 1)
            continue;
        check_failed("--max-error %s=%g cannot be met, so nothing was written: %s, %s",
                     metric_names[limit.metric], limit.most, circumstances,
                     isinf(error) ? "an output changes its shape, or has a new NaN or infinity"
                                  : format("the error is %.3g", error));
    }
}

/* The result has no graph if no fraction holds, or only one so small that it removes nothing. */
static Attempt prune_within(Job *job, const Graph *graph, double share)
{
    Attempt best = {0}, mildest_failure = {0};
    double asked = job->how.prune, holds = 0, fails = asked;
    for (int i = 0; i < PRUNING_TRIALS && holds < asked; i++) {
        double fraction = job->how.prune = i ? (holds + fails) / 2 : asked;
        Attempt trial = judge(job, pruned_copy(job, graph), format("pruned by %g", fraction));
        *(trial.excess <= share ? &holds : &fails) = fraction;
        mildest_failure = trial.excess <= share ? mildest_failure : trial;
        sift(&best, trial, trial.excess <= share);
    }
    if (holds < asked && best.pruning.weights_after == best.pruning.weights_before)
        sift(&best, (Attempt){0}, true);
    job->errors = mildest_failure.errors;
    if (!best.graph && !rounds_numbers(job))
        enforce_budget(job, format("with --prune lowered to %g", fails));
    job->how.prune = best.graph ? holds : 0;
    *job->how.prune_report = best.pruning;
    return best;
}

static Strings most_sensitive(const Job *job, int count)
{
    Strings names = {0};
    for (int i = 0; i < count; i++)
        PUSH(names, job->sensitivities.at[i].layer);
    return names;
}

static const char *layers_text(int kept)
{
    return kept ? format("%d layer%s returned to float", kept, kept == 1 ? "" : "s")
                : "no layer returned to float";
}

static Attempt try_keeping(Job *job, int kept)
{
    Lossy how = job->how;
    how.kept_layers = most_sensitive(job, kept);
    return judge(job, rounded_copy(job, job->pruned, how), layers_text(kept));
}

/* How many layers to keep, given the excess with `kept` of them. */
static int predict(Sensitivities layers, int kept, double excess)
{
    double *left = NEW_ARRAY(double, layers.count + 1);
    for (int i = layers.count - 1; i >= 0; i--)
        left[i] = hypot(left[i + 1], fmin(layers.at[i].error, HOPELESS));
    int count = 0;
    while (count < layers.count && left[count] * excess > left[kept])
        count++;
    return count;
}

/* With every layer in float there would be nothing left of what was asked, so that is not tried. */
static Attempt round_within(Job *job)
{
    Attempt best = {0}, trial = try_keeping(job, 0);
    sift(&best, trial, trial.excess <= 1);
    if (best.graph)
        return best;
    rank_layers(job, RANKING_RUNS);
    int kept = 0, fails = 0, holds = job->sensitivities.count;
    for (int i = 0; holds - fails > 1 + (best.graph ? holds / 8 : 0); i++) {
        bool telling = i < PREDICTED_TRIALS && isnormal(trial.excess);
        kept = telling ? predict(job->sensitivities, kept, trial.excess) : (fails + holds) / 2;
        kept = kept <= fails ? fails + 1 : kept >= holds ? holds - 1 : kept;
        trial = try_keeping(job, kept);
        *(trial.excess <= 1 ? &holds : &fails) = kept;
        sift(&best, trial, trial.excess <= 1);
    }
    if (!best.graph)
        enforce_budget(job, fails ? format("with all but one of %d layers returned to float", fails + 1)
                                  : "with no layer that could return to float and leave another");
    job->how.kept_layers = most_sensitive(job, holds);
    return best;
}

Graph *meet_budget(Job *job, const Graph *graph)
{
    if (is_limited(job, TOP1) && !has_scores(job->reference))
        fail("--max-error top1 needs scores: the first output of floats must end in a fixed axis of classes");
    Attempt best = {0};
    if (job->how.prune > 0)
        best = prune_within(job, graph, rounds_numbers(job) ? PRUNING_SHARE : 1);
    job->pruned = best.graph ? best.graph : graph;
    if (rounds_numbers(job))
        best = round_within(job);
    job->errors = best.errors;
    job->measured = true;
    return best.graph;
}
