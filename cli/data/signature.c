#include "cli/data/signature.h"

#include <string.h>

#include "cli/model.h"
#include "runtime/ports.h"
#include "support/text.h"

const Signature *model_signature(const nnc_model *model)
{
    Signature *signature = NEW(Signature);
    signature->inputs = (int)nnc_model_input_count(model);
    const nnc_port *port;
    for (size_t i = 0; (port = input_at(model, i)); i++)
        PUSH(signature->ports, *port);
    const nnc_info *info = nnc_model_info(model);
    for (size_t i = 0; i < info->constant_count; i++)
        PUSH(signature->constants, info->constants[i]);
    return signature;
}

static nnc_axis axis_of(const Expr *size, Table *dimensions)
{
    if (is_constant(size))
        return (nnc_axis){size->constant.i, ""};
    nnc_dimension *dimension = table_get(dimensions, size);
    if (!dimension) {
        table_put(dimensions, size, dimension = NEW(nnc_dimension));
        *dimension = (nnc_dimension){size->symbol->name, size->low, size->high, size->symbol->likely};
    }
    return (nnc_axis){NNC_UNKNOWN, dimension->name, dimension};
}

const Signature *graph_signature(const Graph *graph)
{
    Signature *signature = NEW(Signature);
    signature->inputs = graph->inputs.count - state_count(graph);
    signature->constants = graph->constants;
    Table dimensions = {0};
    EACH (input, graph->inputs) {
        nnc_port port = {input.name, input.dtype, input.shape.rank};
        for (int axis = 0; axis < port.rank; axis++)
            port.axes[axis] = axis_of(input.shape.at[axis], &dimensions);
        PUSH(signature->ports, port);
    }
    return signature;
}

const nnc_port *port_named(const Signature *signature, const char *name)
{
    for (int i = 0; i < signature->ports.count; i++)
        if (strcmp(signature->ports.at[i].name, name) == 0)
            return &signature->ports.at[i];
    return NULL;
}

const char *missing_inputs(const Signature *signature, Arrays given)
{
    Text names = {0};
    for (int i = 0; i < signature->inputs; i++)
        if (!array_named(given, signature->ports.at[i].name))
            text_print(&names, "%s'%s'", names.size ? ", " : "", printable(signature->ports.at[i].name));
    return text_string(&names);
}

static _Noreturn void wrong_shape(const nnc_port *port, const Array *array, const char *detail)
{
    nnc_tensor tensor = {.rank = array->rank};
    memcpy(tensor.shape, array->shape, sizeof tensor.shape);
    ShapeText given = nnc_tensor_text(&tensor), wanted = nnc_port_text(port);
    fail("input '%s' has shape %s, but the model takes %s%s", printable(port->name), given.text,
         printable(wanted.text), detail);
}

/* `sizes` holds what the axes before this one have made of each dimension. */
static void check_axis(const nnc_port *port, const Array *array, int axis, Table *sizes)
{
    const nnc_dimension *dimension = port->axes[axis].dimension;
    const int64_t *size = &array->shape[axis];
    if (!dimension) {
        if (*size != port->axes[axis].size)
            wrong_shape(port, array, "");
        return;
    }
    const int64_t *earlier = table_get(sizes, dimension);
    int64_t least = earlier ? *earlier : dimension->min, most = earlier ? *earlier : dimension->max;
    if (*size < least || *size > most)
        wrong_shape(port, array,
                    format(", where '%s' is %s%lld", printable(dimension->name),
                           earlier         ? ""
                           : *size < least ? "at least "
                                           : "at most ",
                           (long long)(*size < least ? least : most)));
    table_put(sizes, dimension, (void *)size);
}

void check_shapes(const Signature *signature, Arrays given)
{
    Table sizes = {0};
    for (int i = 0; i < given.count; i++) {
        const Array *array = &given.at[i];
        const nnc_port *port = port_named(signature, array->name);
        if (array->rank != port->rank)
            wrong_shape(port, array, "");
        for (int axis = 0; axis < port->rank; axis++)
            check_axis(port, array, axis, &sizes);
    }
}
