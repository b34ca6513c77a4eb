/* Draws a graph in Graphviz's language: a box for each node, a cluster for each region, and an arrow for each
 * operand. Values have the numbers that the text form gives them. */
#include "ir/text.h"
#include "ir/text/writer.h"

enum { LONGEST_LINE = 72 };

typedef struct {
    Text dot;
    Writer label;
    Table boxes; /* for each value, the name of the box that defines it */
    int count;
} Drawing;

static void draw_region(Drawing *d, const Region *region);

/* Moves what was written into the label, as one line. Names from the model stay text. */
static void end_line(Drawing *d)
{
    Text *line = &d->label.text;
    const char *more = line->size > LONGEST_LINE ? "..." : "";
    for (const char *c = printable(format("%.*s%s", LONGEST_LINE, text_string(line), more)); *c; c++) {
        if (*c == '&')
            text_print(&d->dot, "&amp;");
        else
            text_print(&d->dot, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    }
    text_print(&d->dot, "\\l");
    *line = (Text){0};
}

static char *open_box(Drawing *d, const char *shape, const char *title)
{
    char *box = format("n%d", d->count++);
    text_print(&d->dot, "  %s [shape=%s, label=\"", box, shape);
    write_text(&d->label, title);
    end_line(d);
    return box;
}

static void define(Drawing *d, char *box, const Value *value)
{
    table_put(&d->boxes, value, box);
    text_print(&d->label.text, "%s: ", value_name(&d->label, value));
    write_type(&d->label, value->dtype, value->shape);
    end_line(d);
}

static void close_box(Drawing *d, const char *box, Values operands)
{
    text_print(&d->dot, "\"];\n");
    EACH (operand, operands)
        text_print(&d->dot, "  %s -> %s;\n", (char *)table_get(&d->boxes, operand), box);
}

static void draw_param(Drawing *d, const char *title, const Value *param)
{
    char *box = open_box(d, "oval", title);
    define(d, box, param);
    close_box(d, box, (Values){0});
}

static void draw_cluster(Drawing *d, const char *owner, const Region *region)
{
    text_print(&d->dot, "  subgraph cluster_%d {\n", d->count++);
    EACH (param, region->params)
        draw_param(d, "param", param);
    draw_region(d, region);
    const char *box = open_box(d, "oval", "yield");
    close_box(d, box, region->results);
    text_print(&d->dot, "  }\n  %s -> %s [style=dashed];\n", box, owner);
}

static void draw_node(Drawing *d, const Node *node)
{
    char *box = open_box(d, node->op == OP_CONST ? "plaintext" : "box", ops[node->op].name);
    EACH (result, node->results)
        define(d, box, result);
    if (has_epilogue(node)) {
        write_expr(&d->label, node->fields.at[RESULT].element, NO_TYPE);
        end_line(d);
    }
    Origins sources = node->origin ? origin_sources(node->origin) : (Origins){0};
    EACH (source, sources) {
        text_print(&d->label.text, "%s %s", source->type, source->name);
        end_line(d);
    }
    close_box(d, box, node->operands);
    EACH (region, node->regions)
        draw_cluster(d, box, region);
}

static void draw_region(Drawing *d, const Region *region)
{
    EACH (node, region->nodes)
        draw_node(d, node);
}

const char *print_dot(const Graph *graph)
{
    Drawing d = {.label.plain_names = true};
    text_print(&d.dot, "digraph model {\n  node [fontname=monospace, fontsize=10];\n");
    for (int i = 0; i < graph->inputs.count; i++)
        draw_param(&d, format("input %s", graph->inputs.at[i].name), graph->body->params.at[i]);
    draw_region(&d, graph->body);
    for (int i = 0; i < graph->outputs.count; i++) {
        const char *box = open_box(&d, "oval", format("output %s", graph->outputs.at[i].name));
        close_box(&d, box, VALUES_OF(graph->body->results.at[i]));
    }
    text_print(&d.dot, "}\n");
    return text_string(&d.dot);
}
