/* Inputs. Their axes are first read as dimensions, which inputs share by name. The options narrow those, and
 * only then does each become a constant or a symbol. */
#include "frontend/ports.h"

#include <inttypes.h>
#include <string.h>

#include "frontend/integers.h"
#include "frontend/options.h"
#include "ir/text.h"
#include "support/text.h"

enum { UNKNOWN_RANK = -1, LIKELY_IMAGE_SIDE = 224, LIKELY_LENGTH = 128, MOST_VIEWS_TRACED = 16 };

typedef struct {
    const char *name; /* NULL if the size is fixed */
    int64_t low, high;
    Expr *size;
} Dimension;

typedef struct {
    const OnnxDeclaration *declared;
    bool has_initializer;
    bool used; /* its type has been read: it is a port, or an option names it */
    DType dtype;
    int rank;
    Dimension *axes[MAX_RANK];
    Value *fixed; /* by --const */
} Input;

typedef struct {
    Model *model;
    const char *file; /* the context of failures */
    LIST(Input *) list;
    Directory inputs, dimensions;
} Inputs;

const char *axis_label(const OnnxAxis *axis)
{
    static const char *const placeholders[] = {"", "?", "*", "None"};
    for (int i = 0; i < LENGTH(placeholders); i++)
        if (strcmp(axis->name, placeholders[i]) == 0)
            return NULL;
    return axis->name;
}

static Dimension *new_dimension(const char *name, int64_t low, int64_t high)
{
    Dimension dimension = {name, low, high};
    return duplicate(&dimension, 1, sizeof dimension);
}

static Dimension *dynamic_dimension(const char *name)
{
    return new_dimension(name, 0, INT32_MAX);
}

static Dimension *declared_dimension(const Model *model, const OnnxAxis *axis)
{
    int64_t smallest = strcasestr(model->file->producer, "paddle") ? 1 : 0; /* its 0 means unknown */
    if (axis->has_size && axis->size >= smallest)
        return new_dimension(NULL, axis->size, axis->size);
    return dynamic_dimension(axis_label(axis));
}

static void enter_input(const Inputs *all, const Input *source)
{
    set_failure_context(format("%s: input '%s'", all->file, printable(source->declared->name)));
}

static void read_declaration(const Inputs *all, Input *source)
{
    if (source->used)
        return;
    enter_input(all, source);
    const OnnxType *type = source->declared->type;
    if (!type || !type->tensor)
        fail("it is not a tensor; sequences, maps and optionals cannot be inputs");
    const OnnxShape *shape = type->tensor->shape;
    source->used = true;
    source->dtype = checked_dtype(type->tensor->dtype);
    source->rank = shape ? checked_rank(shape->n_axes) : UNKNOWN_RANK;
    for (int axis = 0; shape && axis < source->rank; axis++)
        source->axes[axis] = declared_dimension(all->model, shape->axes[axis]);
}

static void list_inputs(Inputs *all)
{
    const OnnxGraph *graph = all->model->file->graph;
    Table initializers = {0};
    for (size_t i = 0; i < graph->n_initializers; i++)
        table_put_name(&initializers, graph->initializers[i]->name, all);
    for (size_t i = 0; i < graph->n_sparse_initializers; i++)
        if (graph->sparse_initializers[i]->values)
            table_put_name(&initializers, graph->sparse_initializers[i]->values->name, all);
    for (size_t i = 0; i < graph->n_inputs; i++) {
        Input *source = NEW(Input);
        source->declared = graph->inputs[i];
        source->has_initializer = table_get_name(&initializers, source->declared->name);
        if (!source->has_initializer)
            read_declaration(all, source);
        PUSH(all->list, source);
        directory_add(&all->inputs, source->declared->name, source);
    }
}

static void *open_option(const Inputs *all, const Directory *directory, const char *flag, const char *option,
                         const char **value)
{
    set_failure_context(format("%s: %s %s", all->file, flag, printable(option)));
    return split_option(directory, option, value);
}

static int64_t parse_size(const char *text)
{
    int64_t size;
    if (!parse_integer(text, &size) || size < 0 || size >= MAX_EXTENT)
        fail("'%s' is not a size", printable(text));
    return size;
}

static Dimension *parse_dimension(const char *text)
{
    if (text[strspn(text, "+-.0123456789")] == '\0')
        return new_dimension(NULL, parse_size(text), parse_size(text));
    return dynamic_dimension(axis_label(&(OnnxAxis){.name = (char *)text}));
}

static void apply_shape(Inputs *all, const char *option)
{
    const char *value;
    Input *source = open_option(all, &all->inputs, "--shape", option, &value);
    if (source->has_initializer)
        fail("the input has an initializer, so it is a constant; --const can give it another value");
    Strings sizes = split_commas(value);
    if (source->rank != UNKNOWN_RANK && source->rank != sizes.count)
        fail("the input has rank %d, not %d", source->rank, sizes.count);
    source->rank = checked_rank((size_t)sizes.count);
    for (int axis = 0; axis < source->rank; axis++)
        source->axes[axis] = parse_dimension(sizes.at[axis]);
}

/* Makes axes with one name one dimension. Then names the other dynamic ones, so that options can too. */
static void share_dimensions(Inputs *all)
{
    Directory *known = &all->dimensions;
    EACH (source, all->list) {
        for (int axis = 0; axis < source->rank; axis++) {
            const char *name = source->axes[axis]->name;
            if (name && !table_get_name(&known->things, name))
                directory_add(known, name, source->axes[axis]);
            else if (name)
                source->axes[axis] = table_get_name(&known->things, name);
        }
    }
    EACH (source, all->list) {
        for (int axis = 0; axis < source->rank; axis++) {
            Dimension *dimension = source->axes[axis];
            if (dimension->name || dimension->low == dimension->high)
                continue;
            dimension->name = format("%s_dim%d", source->declared->name, axis);
            while (table_get_name(&known->things, dimension->name))
                dimension->name = format("%s_", dimension->name);
            directory_add(known, dimension->name, dimension);
        }
    }
}

static void apply_dim(Inputs *all, const char *option)
{
    const char *value;
    Dimension *dimension = open_option(all, &all->dimensions, "--dim", option, &value);
    const char *dots = strstr(value, "..");
    dimension->low = parse_size(dots ? format("%.*s", (int)(dots - value), value) : value);
    dimension->high = parse_size(dots ? dots + 2 : value);
    if (dimension->low > dimension->high)
        fail("the lower bound is above the upper one");
}

/* A list fills the input's shape, of which one axis may be open. A single value fills any fixed shape. */
static Value *shape_list(const Input *source, Value *list)
{
    if (source->rank == UNKNOWN_RANK)
        return list;
    Exprs sizes = {0};
    int open = -1;
    for (int axis = 0; axis < source->rank; axis++) {
        const Dimension *dimension = source->axes[axis];
        if (dimension->low != dimension->high && open >= 0)
            fail("a list cannot tell the sizes of two dynamic axes; set them with --shape, or give @FILE");
        open = dimension->low != dimension->high ? axis : open;
        PUSH(sizes, ex_index(open == axis ? 1 : dimension->low));
    }
    Shape shape = checked_sizes(sizes);
    int64_t given = static_count(list->shape), fixed = static_count(shape);
    if (open >= 0 && fixed && given % fixed == 0)
        return reshape(list, shape_with(shape, open, ex_index(given / fixed)));
    if (open < 0 && given == 1)
        return broadcast_to(reshape(list, NO_AXES), shape);
    if (given != fixed)
        fail("%" PRId64 " values do not fill the input's shape", given);
    return reshape(list, shape);
}

static void apply_constant(Inputs *all, const char *option, TensorReader *read_tensor)
{
    const char *value;
    Input *source = open_option(all, &all->inputs, "--const", option, &value);
    const char *context = failure_context();
    read_declaration(all, source);
    set_failure_context(context);
    source->fixed = *value == '@' ? converted_constant(source->dtype, read_tensor(value + 1))
                                  : shape_list(source, parse_values(source->dtype, value));
    if (source->rank != UNKNOWN_RANK)
        need_rank(source->fixed, source->rank, source->rank, "the value");
    for (int axis = 0; axis < source->rank; axis++) {
        Dimension *dimension = source->axes[axis];
        int64_t size = source->fixed->shape.at[axis]->constant.i;
        if (size < dimension->low || size > dimension->high)
            fail("the value has the shape %s, and its axis %d does not fit the input's",
                 show_shape(source->fixed->shape), axis);
        dimension->low = dimension->high = size;
    }
}

static Expr *size_of(const Input *source, int axis)
{
    Dimension *dimension = source->axes[axis];
    if (dimension->low == dimension->high)
        return ex_index(dimension->low);
    if (!dimension->size) {
        bool image = source->rank == 4 && is_float(source->dtype);
        int64_t likely = axis == 0 ? 1 : image ? LIKELY_IMAGE_SIDE : LIKELY_LENGTH;
        dimension->size = ex_symbol(dimension->name, dimension->low, dimension->high, likely);
    }
    return dimension->size;
}

static Value *packed_param(DType dtype, Shape shape)
{
    int bits = dtype_info(dtype)->bits;
    Expr *per_byte = ex_index(elements_per_byte(dtype)), *position = flatten(index_over(shape), shape);
    Value *bytes = region_param(U8, TUPLE(ex_ceildiv(element_count(shape), per_byte)));
    Expr *byte = ex_load(bytes, TUPLE(ex_floordiv(position, per_byte)));
    Expr *shifted = ex_binary(SHR, byte, ex_cast(U8, ex_times(ex_mod(position, per_byte), bits)));
    return map(shape, ex_bitcast(dtype, ex_and(shifted, ex_integer(U8, (1 << bits) - 1))));
}

static Value *add_port(const Inputs *all, const Input *source)
{
    enter_input(all, source);
    const char *name = source->declared->name;
    if (source->rank == UNKNOWN_RANK)
        fail("its rank is not declared; give it with --shape, as in --shape '%s=1,3,?,?'", printable(name));
    Exprs sizes = {0};
    for (int axis = 0; axis < source->rank; axis++) {
        PUSH(sizes, size_of(source, axis));
        if (source->axes[axis]->name)
            table_put_name(&all->model->named_sizes, source->axes[axis]->name, sizes.at[axis]);
    }
    Port port = {name, source->dtype, checked_sizes(sizes)};
    PUSH(all->model->graph->inputs, port);
    return elements_per_byte(port.dtype) > 1 ? packed_param(port.dtype, port.shape)
                                             : region_param(port.dtype, port.shape);
}

Items import_inputs(Model *model, const ImportOptions *options)
{
    Inputs all = {model, failure_context(), .inputs = {"input"}, .dimensions = {"dimension"}};
    list_inputs(&all);
    EACH (option, options->shapes)
        apply_shape(&all, option);
    share_dimensions(&all);
    EACH (option, options->dims)
        apply_dim(&all, option);
    EACH (option, options->constants)
        apply_constant(&all, option, options->read_tensor);

    Items arguments = {0};
    EACH (source, all.list) {
        if (source->fixed || source->has_initializer) {
            PUSH(model->graph->constants, source->declared->name);
            PUSH(arguments, source->fixed ? tensor_item(source->fixed) : (Item){ITEM_ABSENT});
        } else {
            PUSH(arguments, tensor_item(add_port(&all, source)));
        }
    }
    set_failure_context(all.file);
    return arguments;
}

/* The tensor whose elements a value only rearranges or casts, or NULL. */
static Value *viewed_tensor(const Value *value)
{
    const Node *node = value->node;
    if (node->op == OP_RESHAPE)
        return node->arguments.at[0];
    const Expr *element = node->op == OP_MAP ? node->fields.at[RESULT].element : NULL;
    while (element && element->op == CAST && is_integer(element->args[0]->dtype))
        element = element->args[0];
    return element && element->op == LOAD ? element->tensor : NULL;
}

void limit_indices(const Import *in, Value *indices, Expr *size)
{
    for (int i = 0; i < MOST_VIEWS_TRACED && viewed_tensor(indices); i++)
        indices = viewed_tensor(indices);
    Graph *graph = in->scope->model->graph;
    int64_t limit = size->low > 1 ? size->low : 1; /* holds whatever a dynamic size turns out to be */
    for (int k = 0; indices->node->op == OP_PARAM && k < graph->inputs.count; k++) {
        Port *port = &graph->inputs.at[k];
        if (graph->body->params.at[k] == indices && (!port->index_limit || limit < port->index_limit))
            port->index_limit = limit;
    }
}
