/* A tensor that cannot be imported is replaced by a parameter, if the file declares its type and shape.
 * Otherwise it stays absent, and the nodes that need it are only checked for their attributes. */
#include "frontend/partial.h"

#include <string.h>

#include "frontend/integers.h"
#include "frontend/likely_sizes.h"
#include "frontend/ports.h"

typedef struct {
    ImportJob *job;
    Table declarations;
    Strings problems;
    /* What the current step is about. */
    const ImportOptions *options;
    const OnnxTensor *tensor;
    const OnnxNode *node;
    const char *name;
} Partial;

static const char *try_step(Action *step, Partial *partial)
{
    Cursor saved = *cursor();
    const char *failure = attempt(step, partial);
    *cursor() = saved;
    return failure;
}

static void take_inputs(void *argument)
{
    Partial *partial = argument;
    Scope *scope = &partial->job->scope;
    Items arguments = import_inputs(scope->model, partial->options);
    EACH (item, arguments)
        set_item(scope, scope->body->inputs.at[item_at], item);
}

static void take_tensor(void *argument)
{
    Partial *partial = argument;
    Tensor tensor = decode_tensor(&partial->job->model->source, partial->tensor);
    set_item(&partial->job->scope, partial->tensor->name, tensor_item(constant_of(tensor)));
}

static void replace_tensor(void *argument)
{
    Partial *partial = argument;
    const OnnxTensor *stored = partial->tensor;
    Value *param = region_param(checked_dtype(stored->dtype), checked_shape(stored->n_sizes, stored->sizes));
    set_item(&partial->job->scope, stored->name, tensor_item(param));
}

static void take_node(void *argument)
{
    Partial *partial = argument;
    import_node(&partial->job->scope, partial->node);
}

static void check_node(void *argument)
{
    Partial *partial = argument;
    const Model *model = partial->job->model;
    enter_node(&partial->job->scope, partial->node);
    if (!find_function(model, partial->node))
        check_attributes(find_operator(model, partial->node), partial->node);
}

static void replace_value(void *argument)
{
    Partial *partial = argument;
    const OnnxDeclaration *declared = table_get_name(&partial->declarations, partial->name);
    const OnnxTensorType *type = declared && declared->type ? declared->type->tensor : NULL;
    if (!type || !type->shape)
        return;
    Exprs sizes = {0};
    for (int k = 0; k < checked_rank(type->shape->n_axes); k++) {
        const OnnxAxis *axis = type->shape->axes[k];
        PUSH(sizes, axis->has_size ? ex_index(axis->size)
                                   : table_get_name(&partial->job->model->named_sizes, axis->name));
        if (!sizes.at[k])
            return;
    }
    set_item(&partial->job->scope, partial->name,
             tensor_item(region_param(checked_dtype(type->dtype), checked_sizes(sizes))));
}

static bool is_absent(const Partial *partial, const char *name)
{
    return *name && get_item(&partial->job->scope, name).kind == ITEM_ABSENT;
}

static void salvage_inputs(Partial *partial)
{
    partial->options = partial->job->options;
    const char *failure = try_step(take_inputs, partial);
    if (!failure)
        return;
    partial->options = NEW(ImportOptions);
    if (!try_step(take_inputs, partial))
        fail_again(failure);
    PUSH(partial->problems, failure);
}

static void salvage_tensors(Partial *partial, const OnnxGraph *graph)
{
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const char *name = (partial->tensor = graph->initializers[i])->name;
        bool wanted = is_needed(partial->job->scope.body, name) && is_absent(partial, name);
        const char *failure = wanted ? try_step(take_tensor, partial) : NULL;
        if (failure) {
            PUSH(partial->problems, failure);
            try_step(replace_tensor, partial);
        }
    }
}

static bool lacks_inputs(const Partial *partial, const OnnxNode *node)
{
    Strings uses = names_used(partial->job->model, node);
    EACH (name, uses)
        if (is_absent(partial, name))
            return true;
    return false;
}

static void salvage_node(Partial *partial, const OnnxNode *node)
{
    const Model *model = partial->job->model;
    partial->node = node;
    const Operator *row = find_operator(model, node);
    if (find_function(model, node) || (row && find_opset(model, NULL, node) <= newest_opset(row))) {
        const char *failure = try_step(lacks_inputs(partial, node) ? check_node : take_node, partial);
        if (failure)
            PUSH(partial->problems, failure);
    }
    for (size_t k = 0; k < node->n_outputs; k++)
        if (is_absent(partial, partial->name = node->outputs[k]))
            try_step(replace_value, partial);
}

static void index_declarations(Partial *partial, OnnxDeclaration *const *declarations, size_t count)
{
    for (size_t i = 0; i < count; i++)
        table_put_name(&partial->declarations, declarations[i]->name, declarations[i]);
}

Strings import_partly(ImportJob *job)
{
    const OnnxGraph *graph = job->model->file->graph;
    Partial partial = {job};
    index_declarations(&partial, graph->values, graph->n_values);
    index_declarations(&partial, graph->outputs, graph->n_outputs);
    Cursor outer = *cursor();
    job->model->guesses = (Guesses){0};
    restart_graph(job);
    salvage_inputs(&partial);
    salvage_tensors(&partial, graph);
    EACH (node, job->scope.body->nodes)
        salvage_node(&partial, node);
    *cursor() = outer;
    revise_likely_sizes(job->model);
    return partial.problems;
}
