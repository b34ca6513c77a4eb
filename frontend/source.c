/* A model's file is mapped only while it is parsed. External data stays mapped and is never copied. */
#include "frontend/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "frontend/foreign.h"
#include "support/text.h"

static Blob *open_source(const Source *source)
{
    Blob *bytes = blob_map(source->path);
    set_failure_context(printable(source->path));
    return bytes;
}

const OnnxModel *read_model_file(Source *source)
{
    Blob *bytes = open_source(source);
    const char *problem = wire_problem(&onnx_model__descriptor, bytes);
    const OnnxModel *model = problem ? NULL : wire_parse(&onnx_model__descriptor, bytes, &source->blobs);
    if (!model || !model->graph) {
        const char *foreign = describe_foreign_file(source->path, bytes);
        if (foreign)
            fail("%s", foreign);
        fail("not a usable ONNX model: %s; download or export it again",
             problem ? problem : "it has no graph, so it is truncated or another kind of file");
    }
    blob_release(bytes);
    return model;
}

const OnnxTensor *read_tensor_file(Source *source)
{
    Blob *bytes = open_source(source);
    const char *problem = wire_problem(&onnx_tensor__descriptor, bytes);
    if (problem)
        fail("not an ONNX tensor: %s", is_lfs_pointer(bytes) ? "it is a Git LFS pointer" : problem);
    const OnnxTensor *tensor = wire_parse(&onnx_tensor__descriptor, bytes, &source->blobs);
    blob_release(bytes);
    return tensor;
}

Blob *embedded_data(const Source *source, const void *data, size_t size)
{
    Blob *blob = table_get(&source->blobs, data);
    if (blob && blob->data == data && blob->size == size)
        return blob;
    return blob_view(size ? data : "", size);
}

static const char *external_entry(const OnnxTensor *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(tensor->external[i]->key, key) == 0)
            return wire_text(tensor->external[i]->value);
    return NULL;
}

static size_t external_number(const OnnxTensor *tensor, const char *key, size_t fallback)
{
    const char *text = external_entry(tensor, key);
    if (!text)
        return fallback;
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || end == text || *end || number < 0)
        fail("the %s of its external data is '%s', which is not a number of bytes", key, printable(text));
    return (size_t)number;
}

/* Judged by the text alone: symbolic links may lead anywhere, as they do in a Hugging Face cache. A ".."
 * after such a link would climb from its target, so none reaches the file system. */
static const char *path_beside(const char *model, const char *location)
{
    if (location[0] == '/' || location[0] == '\\' || (location[0] && strncmp(location + 1, ":\\", 2) == 0))
        fail("its external data is at the absolute path %s; it must be relative to the model's folder",
             printable(location));
    const char *slash = strrchr(model, '/');
    size_t folder = slash ? (size_t)(slash - model) + 1 : 0;
    char *path = allocate(folder + strlen(location) + 2, 1);
    memcpy(path, model, folder);
    size_t size = folder;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0) {
            if (size == folder)
                fail("its external data is at %s, outside the model's folder", printable(location));
            for (size--; size > folder && path[size - 1] != '/';)
                size--;
        } else if (length != 1 || part[0] != '.') {
            memcpy(path + size, part, length);
            size += length;
            path[size++] = '/';
        }
        part += length;
    }
    if (size == folder)
        fail("its external data has no file name");
    path[size - 1] = '\0';
    return path;
}

const char *external_path(const Source *source, const OnnxTensor *tensor)
{
    const char *location = external_entry(tensor, "location");
    return tensor->location == LOCATION_EXTERNAL && location ? path_beside(source->path, location) : NULL;
}

typedef struct {
    const char *path;
    Blob *bytes;
} DataFile;

static void map_data_file(void *argument)
{
    DataFile *file = argument;
    file->bytes = blob_map(file->path);
}

static const DataFile *data_file(Source *source, const char *location)
{
    DataFile *file = table_get_name(&source->files, location);
    if (file)
        return file;
    file = NEW(DataFile);
    file->path = path_beside(source->path, location);
    const char *context = set_failure_context(NULL);
    const char *problem = attempt(map_data_file, file);
    set_failure_context(context);
    if (problem)
        fail("its external data is missing (%s); keep that file beside the model", problem);
    if (is_lfs_pointer(file->bytes))
        fail("its external data %s is a Git LFS pointer; fetch it with `git lfs pull`",
             printable(file->path));
    table_put_name(&source->files, location, file);
    return file;
}

Blob *external_data(Source *source, const OnnxTensor *tensor, size_t size)
{
    const char *location = external_entry(tensor, "location");
    const DataFile *file = data_file(source, location ? location : "");
    size_t offset = external_number(tensor, "offset", 0);
    size_t length = external_number(tensor, "length", size);
    if (length != size && length != 0) /* some writers put 0 for no length */
        fail("its external data has %zu bytes, but its shape and type need %zu", length, size);
    if (offset > file->bytes->size || size > file->bytes->size - offset)
        fail("its external data %s is too short: it has %zu bytes, and %zu are needed from offset %zu",
             printable(file->path), file->bytes->size, size, offset);
    return blob_slice(file->bytes, offset, size);
}
