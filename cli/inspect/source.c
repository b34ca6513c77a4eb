/* What an ONNX file's outline says. */
#include <stdlib.h>
#include <string.h>

#include "cli/inspect/inspect.h"
#include "support/file.h"

/* A layer is large if it has much of either. */
typedef struct {
    const LayerOutline *layer;
    double share;
    int position;
} Ranked;

static int by_falling_share(const void *first, const void *second)
{
    const Ranked *a = first, *b = second;
    return a->share != b->share ? (a->share < b->share ? 1 : -1) : a->position - b->position;
}

static void describe_layers(json_t *result, const Outline *outline)
{
    double parameters = number_at(result, "parameters");
    Ranked *ranked = NEW_ARRAY(Ranked, outline->layers.count + 1);
    EACH (layer, outline->layers)
        ranked[layer_at] = (Ranked){
            layer, layer->flops / (outline->flops + 1) + layer->parameters / (parameters + 1), layer_at};
    qsort(ranked, (size_t)outline->layers.count, sizeof *ranked, by_falling_share);
    add_members(result, "{s:[]}", "layers");
    for (int i = 0; i < outline->layers.count; i++) {
        const LayerOutline *layer = ranked[i].layer;
        add_members(add_entry(result, "layers"), "{s:s, s:s, s:o, s:o}", "name", valid_utf8(layer->name),
                    "type", valid_utf8(layer->type), "parameters", count_or_null(layer->parameters), "flops",
                    count_or_null(layer->flops));
    }
}

/* The report names the file once. */
static const char *without_file(const char *failure, const char *path)
{
    const char *prefix = format("%s: ", printable(path));
    return strncmp(failure, prefix, strlen(prefix)) == 0 ? failure + strlen(prefix) : failure;
}

static void describe_obstacles(json_t *result, const Outline *outline, const char *path)
{
    json_t *unsupported = json_object_get(result, "unsupported");
    EACH (entry, outline->unsupported.list)
        json_array_append_new(unsupported, json_string(valid_utf8(entry->name)));
    EACH (problem, outline->problems)
        json_array_append_new(unsupported, json_string(valid_utf8(without_file(problem, path))));
    describe_counts(result, "unsupported_operators", outline->unsupported);
}

void inspect_source(const Options *options, json_t *result)
{
    Outline outline = outline_onnx(options->model, &options->compile.import);
    EACH (property, outline.provenance)
        describe_property(result, property);
    EACH (property, outline.metadata)
        describe_metadata(result, property);
    json_int_t external = 0;
    EACH (path, outline.external_files)
        external += file_bytes(path);
    add_members(result, "{s:I}", "external_bytes", external);
    describe_counts(result, "opsets", outline.opsets);
    add_members(result, "{s:b, s:o}", "compiles", outline.compiles, "flops", count_or_null(outline.flops));
    EACH (port, outline.inputs)
        describe_port(result, "inputs", port);
    EACH (port, outline.outputs)
        describe_port(result, "outputs", port);
    EACH (size, outline.sizes)
        describe_size(result,
                      (nnc_dimension){size->symbol->name, size->low, size->high, size->symbol->likely});
    describe_counts(result, "operators", outline.operators);
    describe_obstacles(result, &outline, options->model);
    describe_layers(result, &outline);
}
