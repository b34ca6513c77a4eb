/* Each function is visited once, however often it is called, so a small file that would expand to billions of
 * nodes is refused at once. */
#include "frontend/survey.h"

#include <inttypes.h>

#include "support/text.h"

typedef struct {
    Model *model;
    Table extents; /* of functions */
    Counts unsupported;
} Survey;

/* Of a body with its functions inlined. */
typedef struct {
    int64_t nodes;
    int depth; /* 0 while it is being surveyed */
} Extent;

static void survey_operator(Survey *state, const OnnxFunction *owner, const OnnxNode *node)
{
    const Operator *row = find_operator(state->model, node);
    int64_t opset = find_opset(state->model, owner, node);
    if (!row)
        add_count(&state->unsupported, qualified_type(node), 1);
    else if (opset > newest_opset(row))
        add_count(&state->unsupported,
                  format("%s of opset %" PRId64 ", newer than the %d that nnc knows", qualified_type(node),
                         opset, newest_opset(row)),
                  1);
    else if (opset == 0)
        fail("the model imports no opset for %s; the file may be truncated", row->type);
}

static void check_limits(int64_t nodes, int depth)
{
    if (nodes > MAX_NODES)
        fail("with its functions inlined the model has more than %d nodes, which is the limit", MAX_NODES);
    if (depth > MAX_NESTING)
        fail("subgraphs and functions are nested more than %d deep, which is the limit", MAX_NESTING);
}

static Extent survey_body(Survey *state, const OnnxFunction *owner, const Body *body, int level);

static Extent survey_function(Survey *state, const OnnxFunction *function, int level)
{
    Extent *extent = table_get(&state->extents, function);
    if (!extent) {
        extent = NEW(Extent);
        table_put(&state->extents, function, extent);
        *extent = survey_body(state, function, function_body(state->model, function), level);
    } else if (extent->depth == 0) {
        fail("the function '%s' calls itself", printable(function->name));
    }
    return *extent;
}

static Extent enclose(Extent outer, Extent inner)
{
    return (Extent){outer.nodes + inner.nodes, inner.depth >= outer.depth ? inner.depth + 1 : outer.depth};
}

static Extent survey_body(Survey *state, const OnnxFunction *owner, const Body *body, int level)
{
    check_limits(0, level);
    Extent extent = {body->nodes.count, 1};
    EACH (node, body->nodes) {
        const OnnxFunction *function = find_function(state->model, node);
        if (function)
            extent = enclose(extent, survey_function(state, function, level + 1));
        else
            survey_operator(state, owner, node);
        for (size_t i = 0; i < node->n_attributes; i++) {
            const OnnxGraph *graph = node->attributes[i]->graph;
            if (graph)
                extent =
                    enclose(extent, survey_body(state, owner, subgraph_body(state->model, graph), level + 1));
        }
        check_limits(extent.nodes, level + extent.depth - 1);
    }
    return extent;
}

Counts survey(Model *model, const Body *body)
{
    Survey state = {model};
    survey_body(&state, NULL, body, 0);
    return state.unsupported;
}

void refuse_unsupported(Counts unsupported)
{
    if (!unsupported.list.count)
        return;
    Text list = {0};
    EACH (entry, unsupported.list)
        text_print(&list, "\n  %s (%" PRId64 " node%s)", printable(entry->name), entry->count,
                   entry->count == 1 ? "" : "s");
    fail("unsupported operators:%s\nExport the model without them or for an older opset, or choose outputs "
         "that come before them with --keep-output",
         text_string(&list));
}
