#include "frontend/outline.h"

#include <string.h>

#include "frontend/contents.h"
#include "frontend/partial.h"
#include "frontend/ports.h"
#include "ir/cost.h"

typedef struct {
    Outline outline;
    Table layers; /* by name */
} Draft;

static LayerOutline *layer_named(Draft *draft, const char *name, const char *type)
{
    LayerOutline *layer = table_get_name(&draft->layers, name);
    if (!layer) {
        layer = duplicate(&(LayerOutline){name, type}, 1, sizeof *layer);
        table_put_name(&draft->layers, name, layer);
        PUSH(draft->outline.layers, layer);
    }
    return layer;
}

/* Parameters pass through the nodes that read only constants, and belong to the first that reads more. */
static void count_parameters(Draft *draft, const Contents *contents)
{
    Table constants = {0};
    EACH (stored, contents->tensors)
        table_put_name(&constants, stored.name, duplicate(&stored.parameters, 1, sizeof(double)));
    EACH (node, contents->nodes) {
        double *sum = NEW(double);
        bool is_constant = true;
        for (size_t k = 0; k < node->n_inputs; k++) {
            const double *count = *node->inputs[k] ? table_get_name(&constants, node->inputs[k]) : NULL;
            *sum += count ? *count : 0;
            is_constant &= count || !*node->inputs[k];
        }
        for (size_t k = 0; is_constant && k < node->n_outputs; k++)
            if (!table_get_name(&constants, node->outputs[k]))
                table_put_name(&constants, node->outputs[k], sum);
        if (!is_constant && *sum > 0)
            layer_named(draft, node_name(node), qualified_type(node))->parameters += *sum;
    }
}

static void count_flops(Draft *draft, const Region *region, double repeats)
{
    EACH (node, region->nodes) {
        double flops = repeats * likely_cost(node_flops(node));
        Origins origins = flops > 0 ? origin_sources(node->origin) : (Origins){0};
        if (origins.count)
            layer_named(draft, origins.at[0]->name, origins.at[0]->type)->flops += flops;
        draft->outline.flops += flops;
        EACH (inner, node->regions)
            count_flops(draft, inner, repeats * likely_repeats(node));
    }
}

static PortOutlines imported_ports(Ports ports)
{
    PortOutlines outlines = {0};
    EACH (port, ports) {
        PortOutline outline = {port.name, port.dtype, true, .is_state = port.role != PORT_ORDINARY};
        for (int axis = 0; axis < port.shape.rank; axis++) {
            const Expr *size = port.shape.at[axis];
            const char *label = port.axis_names[axis] ? port.axis_names[axis]
                                : size->op == SYMBOL  ? size->symbol->name
                                                      : "?";
            PUSH(outline.axes, is_constant(size) ? (Count){NULL, size->constant.i} : (Count){label});
        }
        PUSH(outlines, outline);
    }
    return outlines;
}

static PortOutline declared_port(const OnnxDeclaration *declared)
{
    const OnnxTensorType *type = declared->type ? declared->type->tensor : NULL;
    PortOutline outline = {declared->name, type ? type->dtype : 0, type && type->shape};
    for (size_t k = 0; outline.ranked && k < type->shape->n_axes; k++) {
        const OnnxAxis *axis = type->shape->axes[k];
        bool is_fixed = axis->has_size && axis->size >= 0;
        PUSH(outline.axes, (Count){is_fixed ? NULL : axis_label(axis) ? axis->name : "?", axis->size});
    }
    return outline;
}

static void list_declared_ports(Outline *outline, const OnnxGraph *graph, const Contents *contents)
{
    Table stored = {0};
    EACH (tensor, contents->tensors)
        table_put_name(&stored, tensor.name, &stored);
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!table_get_name(&stored, graph->inputs[i]->name))
            PUSH(outline->inputs, declared_port(graph->inputs[i]));
    for (size_t i = 0; i < graph->n_outputs; i++)
        PUSH(outline->outputs, declared_port(graph->outputs[i]));
}

static void read_header(Outline *outline, const Model *model, const Contents *contents)
{
    const OnnxModel *file = model->file;
    outline->provenance = provenance_of(model);
    outline->external_files = external_files(model, contents);
    outline->metadata = metadata_of(model);
    for (size_t i = 0; i < file->n_opsets; i++) {
        const char *domain = *file->opsets[i]->domain ? file->opsets[i]->domain : "ai.onnx";
        if (!table_get_name(&outline->opsets.by_name, domain))
            add_count(&outline->opsets, domain,
                      find_opset(model, NULL, &(OnnxNode){.domain = (char *)domain}));
    }
    EACH (node, contents->nodes)
        add_count(&outline->operators, qualified_type(node), 1);
}

static void finish(void *job)
{
    finish_import(job);
}

/* Some faults show only once all nodes are in, as that of an output which is no tensor. */
static void import_anyhow(Outline *outline, ImportJob *job)
{
    const char *failure = attempt(finish, job);
    outline->unsupported = job->unsupported;
    outline->compiles = !failure;
    if (failure)
        outline->problems = import_partly(job);
    if (failure && !outline->problems.count && !job->unsupported.list.count)
        PUSH(outline->problems, failure);
}

Outline outline_onnx(const char *path, const ImportOptions *options)
{
    const char *context = set_failure_context(NULL);
    ImportJob *job = begin_import(path, options);
    Contents contents = contents_of(job->model);
    Draft draft = {0};
    Outline *outline = &draft.outline;
    read_header(outline, job->model, &contents);
    import_anyhow(outline, job);

    const Graph *graph = job->model->graph;
    if (outline->compiles) {
        outline->inputs = imported_ports(graph->inputs);
        outline->outputs = imported_ports(graph->outputs);
    } else {
        list_declared_ports(outline, job->model->file->graph, &contents);
    }
    EACH (port, graph->inputs)
        for (int axis = 0; axis < port.shape.rank; axis++)
            ex_collect(port.shape.at[axis], SYMBOL, &outline->sizes);
    count_flops(&draft, graph->body, 1);
    count_parameters(&draft, &contents);
    set_failure_context(context);
    return draft.outline;
}
