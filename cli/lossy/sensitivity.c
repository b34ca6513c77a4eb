/* Every layer gets a twin that stays float, and a number that is given at run time says which one layer is
 * used in place of its twin. So the lossy passes treat this graph as any other, and one build serves all
 * layers. The number is a state: that is 0 unless it is given, so calibration sees the float model. */
#include "cli/lossy/sensitivity.h"

#include <stdlib.h>
#include <string.h>

#include "cli/lossy/copies.h"
#include "cli/model.h"
#include "cli/progress.h"
#include "ir/build.h"
#include "ir/clone.h"
#include "ir/rewrite.h"
#include "support/text.h"
#include "transforms/lossy/layers.h"
#include "transforms/lossy/weights/balance.h"
#include "transforms/views.h"
#include "transforms/walk.h"

#define TWIN "(float twin)"
#define CHOICE "(chosen layer)"

typedef struct {
    Value *choice;
    Table numbers; /* by node, from 1 */
} Twinning;

static Value *add_choice(Graph *graph)
{
    Cursor saved = *cursor();
    *cursor() = (Cursor){graph->body};
    Value *choice = region_param(I32, NO_AXES);
    *cursor() = saved;
    Port port = {CHOICE, I32, .role = PORT_STATE};
    PUSH(graph->inputs, port);
    PUSH(graph->outputs, port);
    PUSH(graph->body->results, choice);
    return choice;
}

/* A table stays float if a twin reads it, or a plain copy of its rows. So this one is its own, and scaled. */
static Expr *read_own_table(Expr *load, void *chosen)
{
    if (!is_lookup(load) || load->dtype != F32)
        return load;
    return ex_mul(ex_load(view_of_constant(load->tensor), load_index(load)), ex_cast(F32, chosen));
}

static Value *add_twin(Node *node, void *context)
{
    const Twinning *twinning = context;
    const int *number = table_get(&twinning->numbers, node);
    if (!number)
        return NULL;
    Expr *chosen = ex_eq(field_of(twinning->choice).element, ex_integer(I32, *number));
    Node *copy = node_copy(node);
    rewrite_loads(copy, read_own_table, chosen);
    copy_own_producer(copy); /* or the twin would keep the layer from being balanced */
    Value *layer = node_finish(copy), *twin = node_finish(node_copy(node));
    twin->node->origin = cursor()->origin = origin_new(TWIN, "");
    return map(layer->shape, ex_select(chosen, field_of(layer).element, field_of(twin).element));
}

/* Returns the names of the layers, in the order of their numbers. */
static Strings add_twins(Graph *graph, const Lossy *how)
{
    Twinning twinning = {add_choice(graph)};
    Strings names = {0};
    Layers layers = find_layers_and_lookups(graph, how);
    EACH (layer, layers) {
        if (layer.kept)
            continue;
        PUSH(names, layer.name);
        table_put(&twinning.numbers, layer.node, duplicate(&names.count, 1, sizeof(int)));
    }
    rewrite_graph(graph, add_twin, &twinning);
    remove_dead_nodes(graph);
    return names;
}

typedef struct {
    Runner *runner;
    LIST(Tally *) tallies;
    Strings names;
    Progress progress;
    int samples;
} Survey;

static void try_each_layer(const Sample *sample, void *context)
{
    const Survey *survey = context;
    int32_t choice = 0;
    Arrays inputs = {0};
    EACH (input, sample->inputs)
        PUSH(inputs, input);
    PUSH(inputs, (Array){CHOICE, I32, .count = 1, .data = &choice});
    Arrays reference = outputs_for(survey->runner, sample->name, inputs);
    EACH (tally, survey->tallies) {
        double done = sample->number + (double)tally_at / survey->tallies.count;
        progress_show(survey->progress, done / survey->samples, printable(survey->names.at[tally_at]));
        choice = tally_at + 1;
        Arrays actual = outputs_for(survey->runner, sample->name, inputs);
        tally_sample(tally, actual, reference);
        release_arrays(actual);
    }
    release_arrays(reference);
}

static nnc_model *build_with_twins(const Job *job, const Graph *twinned, Lossy how)
{
    how.keep_float = (Strings){0};
    EACH (pattern, job->how.keep_float)
        PUSH(how.keep_float, pattern);
    PUSH(how.keep_float, TWIN);
    Graph *rounded = rounded_copy(job, twinned, how);
    nnc_model *model = build_for_host(rounded);
    discard_copy(rounded);
    return model;
}

static int by_falling_error(const void *first, const void *second)
{
    const Sensitivity *a = first, *b = second;
    return a->error != b->error ? (a->error < b->error ? 1 : -1) : strcmp(a->layer, b->layer);
}

void sort_worst_first(Sensitivities layers)
{
    if (layers.count)
        qsort(layers.at, (size_t)layers.count, sizeof(Sensitivity), by_falling_error);
}

Metric ranking_metric(const Job *job)
{
    return is_limited(job, CHANNEL_L2) ? CHANNEL_L2 : L2;
}

void rank_layers(Job *job, int runs)
{
    job->ranked = true;
    Graph *twinned = clone_graph(job->pruned);
    Survey survey = {.names = add_twins(twinned, &job->how), .progress = progress_begin("ranking layers")};
    if (!survey.names.count)
        return;
    nnc_model *model = build_with_twins(job, twinned, job->how);
    survey.runner = runner_open(model, job->pool);
    while (survey.tallies.count < survey.names.count)
        PUSH(survey.tallies, tally_new(model));

    /* What is chosen on the samples that then judge it would look better than it is. */
    Dataset pool = job->calibration.members.count ? job->calibration : job->validation;
    Dataset samples = take_samples(&pool, (runs + survey.names.count - 1) / survey.names.count);
    survey.samples = samples.members.count;
    visit_samples(&samples, NULL, try_each_layer, &survey);
    progress_end(survey.progress);
    runner_close(survey.runner);
    clean_up_now(model);

    EACH (tally, survey.tallies) {
        double error = tally_errors(tally).at[ranking_metric(job)];
        if (error > 0)
            PUSH(job->sensitivities, (Sensitivity){survey.names.at[tally_at], error});
    }
    sort_worst_first(job->sensitivities);
}
