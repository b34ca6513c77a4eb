/* Outputs. Their types are what the builders computed: of a declaration only the labels of axes are used. */
#include "frontend/ports.h"

#include <string.h>

#include "frontend/options.h"
#include "support/spelling.h"
#include "support/text.h"

/* Declared outputs come first, so that a pattern lists them in the order that the model does. */
static Strings value_names(const OnnxGraph *graph)
{
    Strings names = declared_names(graph->outputs, graph->n_outputs);
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t k = 0; k < graph->nodes[i]->n_outputs; k++)
            if (*graph->nodes[i]->outputs[k])
                PUSH(names, graph->nodes[i]->outputs[k]);
    for (size_t i = 0; i < graph->n_inputs; i++)
        PUSH(names, graph->inputs[i]->name);
    for (size_t i = 0; i < graph->n_initializers; i++)
        PUSH(names, graph->initializers[i]->name);
    return names;
}

Strings choose_outputs(const Model *model, Strings patterns)
{
    const OnnxGraph *graph = model->file->graph;
    if (!patterns.count && !graph->n_outputs)
        fail("the model has no outputs; choose some with --keep-output");
    if (!patterns.count)
        return declared_names(graph->outputs, graph->n_outputs);

    Strings names = value_names(graph), chosen = {0};
    Table known = {0}, taken = {0};
    EACH (name, names)
        table_put_name(&known, name, &known);
    EACH (pattern, patterns) {
        bool is_plain = !strchr(pattern, '*') && table_get_name(&known, pattern), matched = false;
        Strings candidates = is_plain ? (Strings){&pattern, 1} : names;
        EACH (name, candidates) {
            if (!matches_pattern(pattern, name))
                continue;
            if (!table_get_name(&taken, name))
                PUSH(chosen, name);
            table_put_name(&taken, name, &taken);
            matched = true;
        }
        if (!matched)
            fail("--keep-output %s matches no value of the model%s", printable(pattern),
                 suggestion(pattern, names));
    }
    return chosen;
}

static Value *packed(Value *x)
{
    int bits = dtype_info(x->dtype)->bits, per_byte = elements_per_byte(x->dtype);
    Expr *count = element_count(x->shape), *byte = ex_integer(U8, 0);
    Shape shape = TUPLE(ex_ceildiv(count, ex_index(per_byte)));
    for (int k = 0; k < per_byte; k++) {
        Expr *position = ex_plus(ex_times(index_over(shape).at[0], per_byte), k);
        Expr *element = ex_bitcast(U8, ex_load(x, unflatten(position, x->shape)));
        Expr *present = ex_guard(ex_lt(position, count), element, ex_integer(U8, 0));
        byte = ex_or(byte, ex_binary(SHL, present, ex_integer(U8, (int64_t)k * bits)));
    }
    return map(shape, byte);
}

static void label_axes(Port *port, const OnnxDeclaration *declared)
{
    const OnnxTensorType *type = declared && declared->type ? declared->type->tensor : NULL;
    if (!type || !type->shape || type->shape->n_axes != (size_t)port->shape.rank)
        return;
    for (int axis = 0; axis < port->shape.rank; axis++)
        if (!is_constant(port->shape.at[axis]))
            port->axis_names[axis] = axis_label(type->shape->axes[axis]);
}

Values import_outputs(Model *model, Strings names, Items items)
{
    const OnnxGraph *graph = model->file->graph;
    Table declarations = {0};
    for (size_t i = 0; i < graph->n_outputs; i++)
        table_put_name(&declarations, graph->outputs[i]->name, graph->outputs[i]);

    Values results = {0};
    for (int k = 0; k < names.count; k++) {
        if (items.at[k].kind != ITEM_TENSOR || items.at[k].present)
            fail("the output '%s' is not a tensor; choose others with --keep-output", printable(names.at[k]));
        Value *tensor = items.at[k].tensor;
        Port port = {names.at[k], tensor->dtype, tensor->shape};
        label_axes(&port, table_get_name(&declarations, port.name));
        PUSH(model->graph->outputs, port);
        PUSH(results, elements_per_byte(tensor->dtype) > 1 ? packed(tensor) : tensor);
    }
    return results;
}
