/* Prints a graph. Symbols are declared first, but only met on the way, so their lines are written last. */
#include <inttypes.h>
#include <stdlib.h>

#include "ir/text.h"
#include "ir/text/syntax.h"
#include "ir/text/writer.h"

enum { INDENT = 4, MOST_ELEMENTS_SHOWN = 64, ELEMENTS_PER_LINE = 16 };

typedef struct {
    Writer writer;
    PrintOptions options;
    int depth;
    Table twins;
    Node owner; /* of the twins */
} Printer;

static void print_region(Printer *p, const Region *region);

static void start_line(Printer *p, int extra_depth)
{
    text_print(&p->writer.text, "%*s", INDENT * (p->depth + extra_depth), "");
}

/* Canonical indices order loads by the age of their tensors, which the text does not tell. So each value is
 * printed as a twin, made in the order in which the parser will make it. */
static Value *twin_of(Printer *p, const Value *value)
{
    Value *twin = table_get(&p->twins, value);
    if (!twin)
        table_put(&p->twins, value, twin = node_add_result(&p->owner, value->dtype, value->shape));
    return twin;
}

static Expr *load_twin(Expr *e, void *printer)
{
    return e->op == LOAD ? ex_load(twin_of(printer, e->tensor), load_index(e)) : e;
}

static void print_element(Printer *p, Expr *element, DType implied)
{
    write_expr(&p->writer, ex_rewrite(element, OP_BIT(LOAD), load_twin, p), implied);
}

static const char *name_of(Printer *p, const Value *value)
{
    return value_name(&p->writer, twin_of(p, value));
}

static void print_values(Printer *p, const char *before, Values values)
{
    for (int i = 0; i < values.count; i++)
        text_print(&p->writer.text, "%s%s", i ? ", " : before, name_of(p, values.at[i]));
}

static const char *spell_window(const int *sizes)
{
    int rank = MAX_WINDOW_RANK;
    while (rank > 0 && sizes[rank - 1] == 0)
        rank--;
    Text text = {0};
    for (int i = 0; i < rank; i++)
        text_print(&text, "%s%d", i ? ", " : "", sizes[i]);
    return rank ? format("=[%s]", text_string(&text)) : NULL;
}

/* What follows the attribute's name, or NULL if it is zero. */
static const char *spell_attribute(const AttributeInfo *info, const Attributes *attributes)
{
    const void *at = (const char *)attributes + info->offset;
    switch (info->form) {
    case AS_FLAG: return *(const bool *)at ? "" : NULL;
    case AS_INTEGER: return *(const int *)at ? format("=%d", *(const int *)at) : NULL;
    case AS_WINDOW: return spell_window(at);
    case AS_REAL: {
        Scalar real = {.f = *(const double *)at};
        return real.i ? format("=%s", spell_literal(F64, real)) : NULL;
    }
    case AS_OPERATION: {
        ScalarOp op = *(const ScalarOp *)at;
        return op ? format("=%s", scalar_ops[op].name) : NULL;
    }
    default: return *(const char *const *)at ? format("=%s", quote(*(const char *const *)at)) : NULL;
    }
}

static void print_attributes(Writer *w, const Attributes *attributes)
{
    int count = 0;
    for (const AttributeInfo *info = attribute_infos; info->name; info++) {
        const char *value = spell_attribute(info, attributes);
        if (value)
            text_print(&w->text, "%s%s%s", count++ ? ", " : "(", info->name, value);
    }
    write_text(w, count ? ")" : "");
}

static void print_data(Printer *p, DType dtype, const Blob *data)
{
    Writer *w = &p->writer;
    int64_t count = (int64_t)data->size / dtype_bytes(dtype);
    if (!data->data) {
        write_text(w, " released");
    } else if (count > MOST_ELEMENTS_SHOWN && !p->options.whole_constants) {
        text_print(&w->text, " hash 0x%016" PRIx64, hash_bytes(data->data, data->size));
    } else {
        write_text(w, " {");
        for (int64_t i = 0; i < count; i++) {
            if (i > 0 && i % ELEMENTS_PER_LINE == 0) {
                write_text(w, ",\n");
                start_line(p, 1);
            } else if (i > 0) {
                write_text(w, ", ");
            }
            write_text(w, spell_literal(dtype, scalar_read(dtype, data->data, i)));
        }
        write_text(w, "}");
    }
}

static bool is_whole_value(Field field)
{
    const Expr *e = field.element;
    return e->op == LOAD && same_shape(field.shape, e->tensor->shape) && e == field_of(e->tensor).element;
}

static void print_field(Printer *p, Field field)
{
    Writer *w = &p->writer;
    if (is_whole_value(field)) {
        write_text(w, name_of(p, field.element->tensor));
        return;
    }
    write_shape(w, field.shape);
    write_text(w, " ");
    print_element(p, field.element, NO_TYPE);
}

static void print_first_field(Printer *p, const Node *node)
{
    Writer *w = &p->writer;
    Field field = node->fields.at[0];
    bool computes = has_property(node, COMPUTES);
    if (computes && field.element->op == ACC)
        return;
    write_text(w, " ");
    if (computes || field.shape.rank == 0)
        print_element(p, field.element, computes ? field.element->dtype : NO_TYPE);
    else
        print_field(p, field);
}

static void print_definitions(Printer *p, const Node *node)
{
    Writer *w = &p->writer;
    print_values(p, "", node->results);
    for (int i = 0; i < node->symbols.count; i++)
        text_print(&w->text, "%s%s", i || node->results.count ? ", " : "",
                   symbol_name(w, node->symbols.at[i]));
    write_text(w, node->results.count || node->symbols.count ? " = " : "");
}

static void print_origin(Writer *w, const Origin *origin)
{
    Origins sources = origin_sources(origin);
    for (int i = 0; i < sources.count; i++)
        text_print(&w->text, "%s%s %s", i ? ", " : " @ ", spell_name(sources.at[i]->type),
                   quote(sources.at[i]->name));
}

static void print_node(Printer *p, const Node *node)
{
    Writer *w = &p->writer;
    start_line(p, 0);
    print_definitions(p, node);
    write_text(w, ops[node->op].name);
    print_attributes(w, &node->attributes);
    for (int i = 0; i < node->results.count; i++) {
        write_text(w, i ? ", " : " ");
        write_type(w, node->results.at[i]->dtype, node->results.at[i]->shape);
    }
    if (node->op == OP_CONST)
        print_data(p, node->results.at[0]->dtype, node->attributes.data);
    if (node->fields.count)
        print_first_field(p, node);
    print_values(p, node->fields.count ? " with " : " ", node->arguments);
    if (p->options.origins && node->origin)
        print_origin(w, node->origin);
    EACH (region, node->regions)
        print_region(p, region);
    write_text(w, "\n");
    for (int i = 1; i < node->fields.count; i++) {
        start_line(p, 1);
        print_field(p, node->fields.at[i]);
        write_text(w, "\n");
    }
}

static void print_region(Printer *p, const Region *region)
{
    Writer *w = &p->writer;
    write_text(w, " {\n");
    p->depth++;
    EACH (param, region->params) {
        start_line(p, 0);
        text_print(&w->text, "param %s: ", name_of(p, param));
        write_type(w, param->dtype, param->shape);
        write_text(w, "\n");
    }
    EACH (node, region->nodes)
        print_node(p, node);
    start_line(p, 0);
    write_text(w, "yield");
    print_values(p, " ", region->results);
    write_text(w, "\n");
    p->depth--;
    start_line(p, 0);
    write_text(w, "}");
}

/* Ends a port's line with whatever its value does not tell. */
static void print_port(Writer *w, const Port *port, const Value *value)
{
    if (port->dtype != value->dtype || !same_shape(port->shape, value->shape)) {
        write_text(w, " as ");
        write_type(w, port->dtype, port->shape);
    }
    if (port->index_limit)
        text_print(&w->text, " limit %" PRId64, port->index_limit);
    if (port->role == PORT_STATE)
        write_text(w, " state");
    else if (port->role == PORT_APPENDING_STATE)
        text_print(&w->text, " appends %d", port->moved_axis);
    int named = port->shape.rank;
    while (named > 0 && !port->axis_names[named - 1])
        named--;
    for (int axis = 0; axis < named; axis++) {
        const char *name = port->axis_names[axis];
        text_print(&w->text, "%s%s", axis ? ", " : " axes [", name ? quote(name) : "_");
    }
    write_text(w, named ? "]\n" : "\n");
}

static void print_body(Printer *p, const Graph *graph)
{
    Writer *w = &p->writer;
    if (graph->seed)
        text_print(&w->text, "seed %s\n", symbol_name(w, graph->seed));
    EACH (name, graph->constants)
        text_print(&w->text, "compiled %s\n", quote(name));
    EACH (property, graph->metadata)
        text_print(&w->text, "metadata %s %s\n", quote(property.key), quote(property.value));
    for (int i = 0; i < graph->inputs.count; i++) {
        const Value *param = graph->body->params.at[i];
        text_print(&w->text, "input %s %s: ", name_of(p, param), quote(graph->inputs.at[i].name));
        write_type(w, param->dtype, param->shape);
        print_port(w, &graph->inputs.at[i], param);
    }
    EACH (node, graph->body->nodes)
        print_node(p, node);
    for (int i = 0; i < graph->outputs.count; i++) {
        const Value *result = graph->body->results.at[i];
        text_print(&w->text, "output %s %s", quote(graph->outputs.at[i].name), name_of(p, result));
        print_port(w, &graph->outputs.at[i], result);
    }
}

static int by_age(const void *a, const void *b)
{
    return (*(Expr *const *)a)->symbol->number - (*(Expr *const *)b)->symbol->number;
}

const char *print_graph(const Graph *graph, PrintOptions options)
{
    Printer p = {.options = options};
    print_body(&p, graph);

    /* Canonical sums order symbols by age, so the parser must create them in the same order. */
    Exprs symbols = p.writer.symbols;
    if (symbols.count)
        qsort((void *)symbols.at, (size_t)symbols.count, sizeof(Expr *), by_age);
    Text text = {0};
    EACH (e, symbols)
        text_print(&text, "symbol %s %" PRId64 "..%" PRId64 " likely %" PRId64 "\n",
                   symbol_name(&p.writer, e), e->low, e->high, e->symbol->likely);
    text_append(&text, p.writer.text.bytes, p.writer.text.size);
    return text_string(&text);
}
