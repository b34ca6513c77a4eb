/* The steps of an import, in order. The cheap refusals come before any weight is decoded. */
#include "frontend/frontend.h"

#include "frontend/ports.h"
#include "frontend/survey.h"

Graph *import_onnx(const char *path, const ImportOptions *options)
{
    const char *context = set_failure_context(NULL);
    Model *model = open_model(path);
    Scope scope = {model, main_body(model, choose_outputs(model, options->outputs))};
    survey(model, scope.body);

    /* An import that failed may have left the cursor anywhere. */
    Cursor outer = *cursor();
    *cursor() = (Cursor){0};
    Graph *graph = model->graph;
    graph->body = region_open();
    Items outputs = import_body(&scope, import_inputs(model, options));
    region_close(import_outputs(model, scope.body->outputs, outputs));
    *cursor() = outer;

    for (size_t i = 0; i < model->file->n_metadata; i++) {
        const OnnxEntry *entry = model->file->metadata[i];
        PUSH(graph->metadata, (Property){entry->key, wire_text(entry->value)});
    }
    set_failure_context(context);
    return graph;
}
