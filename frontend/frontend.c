/* The steps of an import, in order. The cheap refusals come before any weight is decoded. */
#include "frontend/frontend.h"

#include "frontend/contents.h"
#include "frontend/job.h"
#include "frontend/likely_sizes.h"
#include "frontend/ports.h"
#include "frontend/survey.h"

ImportJob *begin_import(const char *path, const ImportOptions *options)
{
    ImportJob *job = NEW(ImportJob);
    Model *model = open_model(path);
    Strings outputs = choose_outputs(model, options->outputs);
    *job = (ImportJob){model, options, pair_states(model, options->states, &outputs)};
    job->scope.body = main_body(model, outputs);
    job->unsupported = survey(model, job->scope.body);
    return job;
}

void restart_graph(ImportJob *job)
{
    Model *model = job->model;
    job->scope = (Scope){model, job->scope.body};
    *model->graph = (Graph){0};
    model->iterations.count = 0;
    *cursor() = (Cursor){.facts = NEW(Table)};
    model->graph->body = region_open();
}

static void build_graph(void *argument)
{
    ImportJob *job = argument;
    restart_graph(job);
    Items outputs = import_body(&job->scope, import_inputs(job->model, job->options));
    region_close(import_outputs(job->model, job->scope.body->outputs, outputs));
}

/* If no guesses work, the failure under the first ones is the one to report. */
static void build_by_guessing(ImportJob *job)
{
    Cursor outer = *cursor();
    const char *first = NULL, *failure;
    do {
        failure = attempt(build_graph, job);
        first = first ? first : failure;
    } while (failure && !job->model->source.decoding && revise_guesses(&job->model->guesses));
    *cursor() = outer;
    if (failure)
        fail_again(first);
}

Graph *finish_import(ImportJob *job)
{
    Model *model = job->model;
    refuse_unsupported(job->unsupported);
    build_by_guessing(job);

    Graph *graph = model->graph;
    revise_likely_sizes(model);
    mark_states(graph, job->states);
    graph->metadata = metadata_of(model);
    return graph;
}

Graph *import_onnx(const char *path, const ImportOptions *options)
{
    const char *context = set_failure_context(NULL);
    ImportJob *job = begin_import(path, options);
    Graph *graph = finish_import(job);
    graph->provenance = provenance_of(job->model);
    set_failure_context(context);
    return graph;
}

const char *onnx_source_hash(const char *path)
{
    const Model *model = open_model(path);
    Contents contents = contents_of(model);
    return source_hash(model, &contents);
}

/* `varying` has the nodes that do, of those that come earlier. */
static bool depends_on_inputs(const Table *varying, const Node *node)
{
    EACH (operand, node->operands)
        if (operand->node->op == OP_PARAM || table_get(varying, operand->node))
            return true;
    return false;
}

NamedValues computed_values(const char *path, const ImportOptions *options)
{
    const char *context = set_failure_context(NULL);
    ImportJob *job = begin_import(path, options);
    const Graph *graph = finish_import(job);
    Table varying = {0};
    EACH (node, graph->body->nodes) {
        if (depends_on_inputs(&varying, node))
            table_put(&varying, node, node);
        if (node->op == OP_CONST)
            blob_release(node->attributes.data);
    }
    NamedValues values = {0};
    EACH (node, job->scope.body->nodes) {
        for (size_t k = 0; k < node->n_outputs; k++) {
            Item item = get_item(&job->scope, node->outputs[k]);
            if (item.kind == ITEM_TENSOR && !item.present)
                PUSH(values, (NamedValue){node->outputs[k], node_name(node), qualified_type(node),
                                          table_get(&varying, item.tensor->node) != NULL});
        }
    }
    set_failure_context(context);
    return values;
}
