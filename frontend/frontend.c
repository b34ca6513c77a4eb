/* The steps of an import, in order. The cheap refusals come before any weight is decoded. */
#include "frontend/frontend.h"

#include "frontend/likely_sizes.h"
#include "frontend/ports.h"
#include "frontend/states.h"
#include "frontend/survey.h"

typedef struct {
    Model *model;
    const Body *body;
    const ImportOptions *options;
} Job;

static void build_graph(void *argument)
{
    const Job *job = argument;
    Model *model = job->model;
    Scope scope = {model, job->body};
    *model->graph = (Graph){0};
    model->iterations.count = 0;
    *cursor() = (Cursor){.facts = NEW(Table)};
    model->graph->body = region_open();
    Items outputs = import_body(&scope, import_inputs(model, job->options));
    region_close(import_outputs(model, job->body->outputs, outputs));
}

/* If no guesses work, the failure under the first ones is the one to report. */
static void build_by_guessing(Job *job)
{
    Cursor outer = *cursor();
    const char *file = set_failure_context(NULL), *first = NULL, *failure;
    do {
        set_failure_context(file);
        failure = attempt(build_graph, job);
        first = first ? first : failure;
    } while (failure && !job->model->source.decoding && revise_guesses(&job->model->guesses));
    *cursor() = outer;
    if (failure)
        fail_again(first);
}

Graph *import_onnx(const char *path, const ImportOptions *options)
{
    const char *context = set_failure_context(NULL);
    Model *model = open_model(path);
    Strings outputs = choose_outputs(model, options->outputs);
    StateNames states = pair_states(model, options->states, &outputs);
    Job job = {model, main_body(model, outputs), options};
    survey(model, job.body);
    build_by_guessing(&job);

    Graph *graph = model->graph;
    revise_likely_sizes(model);
    mark_states(graph, states);
    for (size_t i = 0; i < model->file->n_metadata; i++) {
        const OnnxEntry *entry = model->file->metadata[i];
        PUSH(graph->metadata, (Property){entry->key, wire_text(entry->value)});
    }
    set_failure_context(context);
    return graph;
}
