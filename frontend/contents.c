#include "frontend/contents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "support/text.h"

enum { CHUNK_BYTES = 1 << 18 };

static double elements_of(const OnnxTensor *tensor)
{
    double count = 1;
    for (size_t axis = 0; axis < tensor->n_sizes; axis++)
        count *= tensor->sizes[axis] > 0 ? (double)tensor->sizes[axis] : 0;
    return count;
}

static void add_tensor(Contents *contents, const char *name, const OnnxTensor *tensor, bool counts)
{
    if (!tensor)
        return;
    Stored stored = {name ? name : tensor->name, tensor, counts ? elements_of(tensor) : 0};
    PUSH(contents->tensors, stored);
    contents->parameters += stored.parameters;
}

static void add_sparse(Contents *contents, const char *name, const OnnxSparse *sparse)
{
    add_tensor(contents, name, sparse->values, true);
    add_tensor(contents, "", sparse->indices, false);
}

static void add_graph(Contents *contents, const OnnxGraph *graph);

static void add_attribute(Contents *contents, const char *name, const OnnxAttribute *attribute)
{
    const OnnxTensor *tensor = attribute->tensor;
    add_tensor(contents, name, tensor, tensor && tensor->dtype != I64 && elements_of(tensor) > 1);
    if (attribute->sparse)
        add_sparse(contents, name, attribute->sparse);
    if (attribute->graph)
        add_graph(contents, attribute->graph);
}

static void add_nodes(Contents *contents, OnnxNode *const *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        PUSH(contents->nodes, nodes[i]);
        for (size_t k = 0; k < nodes[i]->n_attributes; k++)
            add_attribute(contents, nodes[i]->n_outputs ? nodes[i]->outputs[0] : "", nodes[i]->attributes[k]);
    }
}

static void add_graph(Contents *contents, const OnnxGraph *graph)
{
    for (size_t i = 0; i < graph->n_initializers; i++)
        add_tensor(contents, NULL, graph->initializers[i], true);
    for (size_t i = 0; i < graph->n_sparse_initializers; i++)
        add_sparse(contents, NULL, graph->sparse_initializers[i]);
    add_nodes(contents, graph->nodes, graph->n_nodes);
}

Contents contents_of(const Model *model)
{
    Contents contents = {0};
    add_graph(&contents, model->file->graph);
    for (size_t i = 0; i < model->file->n_functions; i++) {
        const OnnxFunction *function = model->file->functions[i];
        add_nodes(&contents, function->nodes, function->n_nodes);
        for (size_t k = 0; k < function->n_defaults; k++)
            add_attribute(&contents, "", function->defaults[k]);
    }
    return contents;
}

static int64_t default_opset(const Model *model)
{
    return find_opset(model, NULL, &(OnnxNode){.domain = ""});
}

/* Mapping a file would make all of it resident. */
static void hash_file(XXH3_state_t *state, const char *path, char *chunk)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    struct stat status;
    bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    for (ssize_t size; regular && (size = read(file, chunk, CHUNK_BYTES)) > 0;)
        XXH3_128bits_update(state, chunk, (size_t)size);
    close(file);
}

typedef struct {
    const Source *source;
    const OnnxTensor *tensor;
    const char *path;
} Place;

static void find_place(void *argument)
{
    Place *place = argument;
    place->path = external_path(place->source, place->tensor);
}

Strings external_files(const Model *model, const Contents *contents)
{
    Strings paths = {0};
    Table seen = {0};
    EACH (stored, contents->tensors) {
        Place place = {&model->source, stored.tensor};
        if (attempt(find_place, &place) || !place.path || table_get_name(&seen, place.path))
            continue;
        table_put_name(&seen, place.path, &seen);
        PUSH(paths, place.path);
    }
    return paths;
}

static void free_state(void *state)
{
    XXH3_freeState(state);
}

const char *source_hash(const Model *model, const Contents *contents)
{
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        fail("out of memory");
    defer(free_state, state);
    XXH3_128bits_reset(state);
    char *chunk = allocate(CHUNK_BYTES, 1);
    hash_file(state, model->source.path, chunk);
    Strings external = external_files(model, contents);
    EACH (path, external)
        hash_file(state, path, chunk);
    XXH128_hash_t hash = XXH3_128bits_digest(state);
    return format("%016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64, (uint64_t)hash.low64);
}

Properties metadata_of(const Model *model)
{
    Properties metadata = {0};
    for (size_t i = 0; i < model->file->n_metadata; i++) {
        const OnnxEntry *entry = model->file->metadata[i];
        PUSH(metadata, (Property){entry->key, wire_text(entry->value)});
    }
    return metadata;
}

Properties provenance_of(const Model *model)
{
    const OnnxModel *file = model->file;
    Contents contents = contents_of(model);
    Properties provenance = {0};
    PUSH(provenance, (Property){"source_hash", source_hash(model, &contents)});
    PUSH(provenance, (Property){"producer", format("%s%s%s", file->producer,
                                                   *file->producer && *file->producer_version ? " " : "",
                                                   file->producer_version)});
    PUSH(provenance, (Property){"opset", format("%" PRId64, default_opset(model))});
    PUSH(provenance, (Property){"parameters", format("%.0f", contents.parameters)});
    const Property optional[] = {{"producer_name", file->producer},
                                 {"domain", file->domain},
                                 {"model_version", file->version ? format("%" PRId64, file->version) : ""},
                                 {"description", wire_text(file->description)},
                                 {"graph_name", wire_text(file->graph->name)},
                                 {"graph_description", wire_text(file->graph->description)}};
    for (int i = 0; i < LENGTH(optional); i++)
        if (*optional[i].value)
            PUSH(provenance, optional[i]);
    return provenance;
}
