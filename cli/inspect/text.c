/* An inspection for the terminal. */
#include <stdio.h>
#include <string.h>

#include "cli/inspect/inspect.h"

enum { MOST_PORTS = 8, MOST_LAYERS = 8, MOST_PROBLEMS = 20, LINE_WIDTH = 100 };

static bool is_of_artifact(const json_t *result)
{
    return strcmp(text_at(result, "kind"), "artifact") == 0;
}

/* Such as "Conv 53, Relu 49". */
static Strings count_texts(const json_t *result, const char *key)
{
    Strings texts = {0};
    const char *name = NULL;
    json_t *count = NULL;
    json_object_foreach(json_object_get(result, key), name, count)
    {
        PUSH(texts, format("%s %.0f", printable(name), json_number_value(count)));
    }
    return texts;
}

static void add_wrapped(Grid *grid, const char *label, Strings items)
{
    Text line = {0};
    EACH (item, items) {
        bool is_last = item_at + 1 == items.count;
        text_print(&line, "%s%s%s", line.size ? " " : "", item, is_last ? "" : ",");
        if (is_last || line.size + strlen(items.at[item_at + 1]) > LINE_WIDTH - 20) {
            grid_row(grid, "  %s\t%s", label, line.bytes);
            line = (Text){0};
            label = "";
        }
    }
}

static void add_text(Grid *grid, const char *label, const char *text)
{
    if (*text)
        grid_row(grid, "  %s\t%s", label, text);
}

static const char *sizes_text(const json_t *result)
{
    Text text = {0};
    EACH_ENTRY (size, result, "sizes")
        text_print(&text, "%s%s=%.0f", size_at ? ", " : " at ", text_at(size, "name"),
                   number_at(size, "likely"));
    return text_string(&text);
}

static void add_build(Grid *grid, const json_t *result)
{
    grid_row(grid, "  target\t%s: %s", text_at(result, "target"), list_text(result, "code"));
    grid_row(grid, "  compiled by\t%s, with %s", text_at(result, "compiler"),
             *text_at(result, "flags") ? text_at(result, "flags") : "no flags");
    add_text(grid, "budget chose", text_at(result, "budget_flags"));
    grid_row(grid, "  kernels\t%.0f in a run, %.0f in the file", number_at(result, "kernels"),
             number_at(result, "distinct_kernels"));
    double stored = number_at(result, "compressed_weight_bytes");
    grid_row(grid, "  weights\t%s%s", bytes_text(number_at(result, "weight_bytes")),
             stored > 0 ? format(", compressed to %s", bytes_text(stored)) : "");
    grid_row(grid, "  workspace\t%s%s", bytes_text(number_at(result, "workspace_bytes")), sizes_text(result));
}

static void print_facts(const json_t *result)
{
    Grid grid = {.alignment = "ll"};
    if (is_of_artifact(result))
        add_build(&grid, result);
    add_text(&grid, "producer", text_at(result, "producer"));
    if (json_object_size(json_object_get(result, "opsets")) > 1)
        add_wrapped(&grid, "opsets", count_texts(result, "opsets"));
    else
        grid_row(&grid, "  opset\t%.0f", number_at(result, "opset"));
    add_text(&grid, "source hash", text_at(result, "source_hash"));
    double parameters = number_at(result, "parameters");
    grid_row(&grid, "  parameters\t%.0f%s", parameters,
             parameters < 1e4 ? "" : format(" (%s)", quantity_text(parameters, "")));
    grid_row(&grid, "  work\t%s%s%s", json_is_false(json_object_get(result, "compiles")) ? "at least " : "",
             quantity_text(number_at(result, "flops"), "FLOP"), sizes_text(result));
    add_wrapped(&grid, "operators", count_texts(result, "operators"));
    grid_print(&grid);
}

static void add_ports(Grid *grid, const json_t *result, const char *key)
{
    EACH_ENTRY (port, result, key) {
        const json_t *shape = json_object_get(port, "shape");
        if (port_at == MOST_PORTS && count_at(result, key) > MOST_PORTS + 1) {
            grid_row(grid, "\tand %zu more", count_at(result, key) - MOST_PORTS);
            break;
        }
        grid_row(grid, "  %s\t%s\t%s\t%s", port_at ? "" : key, text_at(port, "name"), text_at(port, "dtype"),
                 json_is_array(shape) ? shape_text(shape) : "of unknown rank");
    }
}

static const char *share_text(const json_t *layer, const json_t *result, const char *key)
{
    double amount = number_at(layer, key);
    return amount > 0 ? format("%s\t%.1f%%", quantity_text(amount, ""), 100 * amount / number_at(result, key))
                      : "-\t";
}

static void print_layers(const json_t *result)
{
    Grid grid = {.alignment = "rrrrl"};
    grid_row(&grid, "  parameters\t\tFLOPs\t\tlargest layers");
    EACH_ENTRY (layer, result, "layers")
        if (layer_at < MOST_LAYERS)
            grid_row(&grid, "%s\t%s\t%s (%s)", share_text(layer, result, "parameters"),
                     share_text(layer, result, "flops"), text_at(layer, "name"), text_at(layer, "type"));
    putchar('\n');
    grid_print(&grid);
}

static void print_obstacles(const json_t *result)
{
    printf("\nIt will not compile:\n");
    const json_t *operators = json_object_get(result, "unsupported_operators");
    size_t shown = json_object_size(operators) + MOST_PROBLEMS;
    EACH_ENTRY (obstacle, result, "unsupported") {
        const char *text = json_string_value(obstacle);
        double nodes = number_at(operators, text);
        if (nodes > 0)
            printf("  the operator %s is unsupported (%s)\n", printable(text), counted(nodes, "node"));
        else if (obstacle_at < shown)
            printf("  %s\n", printable(text));
    }
    if (count_at(result, "unsupported") > shown)
        printf("  and %zu more, which --json lists\n", count_at(result, "unsupported") - shown);
}

void print_inspection(const json_t *result)
{
    double external = number_at(result, "external_bytes");
    printf("%s: %s, %s%s\n", text_at(result, "model"),
           is_of_artifact(result) ? "an artifact" : "an ONNX model",
           bytes_text(number_at(result, "file_bytes")),
           external > 0 ? format(" and %s of external data", bytes_text(external)) : "");
    print_facts(result);
    Grid ports = {.alignment = "llll"};
    add_ports(&ports, result, "inputs");
    add_ports(&ports, result, "outputs");
    add_ports(&ports, result, "states");
    putchar('\n');
    grid_print(&ports);
    if (count_at(result, "layers"))
        print_layers(result);
    if (count_at(result, "unsupported"))
        print_obstacles(result);
    else if (!is_of_artifact(result))
        printf("\nEverything in it is supported.\n");
}
