/* nnc inspect, and the entries that both kinds of model have. */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/inspect/inspect.h"
#include "support/file.h"

static const char *type_name(int dtype)
{
    static const char *const others[] = {
        [0] = "not a tensor", [8] = "string", [14] = "complex64", [15] = "complex128"};
    if (nnc_dtype_name(dtype))
        return nnc_dtype_name(dtype);
    return dtype >= 0 && dtype < LENGTH(others) ? others[dtype] : format("type %d", dtype);
}

void describe_port(json_t *result, const char *key, PortOutline port)
{
    if (port.is_state && strcmp(key, "outputs") == 0)
        return;
    json_t *entry = add_entry(result, port.is_state ? "states" : key);
    add_members(entry, port.ranked ? "{s:s, s:s, s:[]}" : "{s:s, s:s, s:n}", "name", valid_utf8(port.name),
                "dtype", type_name(port.dtype), "shape");
    EACH (axis, port.axes)
        json_array_append_new(json_object_get(entry, "shape"),
                              axis.name ? json_string(valid_utf8(axis.name)) : json_integer(axis.count));
}

void describe_property(json_t *result, Property property)
{
    if (strcmp(property.key, "opset") == 0 || strcmp(property.key, "parameters") == 0)
        add_members(result, "{s:o}", property.key, count_or_null(strtod(property.value, NULL)));
    else if (!json_object_get(result, valid_utf8(property.key)))
        add_members(result, "{s:s}", valid_utf8(property.key), valid_utf8(property.value));
}

void describe_metadata(json_t *result, Property property)
{
    add_members(json_object_get(result, "metadata"), "{s:s}", valid_utf8(property.key),
                valid_utf8(property.value));
}

void describe_size(json_t *result, nnc_dimension size)
{
    add_members(add_entry(result, "sizes"), "{s:s, s:I, s:I, s:I}", "name", valid_utf8(size.name), "min",
                (json_int_t)size.min, "max", (json_int_t)size.max, "likely", (json_int_t)size.likely);
}

static int by_falling_count(const void *first, const void *second)
{
    const Count *a = *(Count *const *)first, *b = *(Count *const *)second;
    return a->count != b->count ? (a->count < b->count ? 1 : -1) : strcmp(a->name, b->name);
}

void describe_counts(json_t *result, const char *key, Counts counts)
{
    if (counts.list.count)
        qsort((void *)counts.list.at, (size_t)counts.list.count, sizeof(Count *), by_falling_count);
    add_members(result, "{s:{}}", key);
    EACH (entry, counts.list)
        add_members(json_object_get(result, key), "{s:I}", valid_utf8(entry->name), (json_int_t)entry->count);
}

static void perform(Options *options, json_t *result)
{
    bool artifact = is_artifact(options->model);
    add_members(result, "{s:s, s:I, s:[], s:[], s:[], s:[], s:[], s:{}}", "kind",
                artifact ? "artifact" : "onnx", "file_bytes", (json_int_t)file_bytes(options->model),
                "inputs", "outputs", "states", "sizes", "unsupported", "metadata");
    (artifact ? inspect_artifact : inspect_source)(options, result);
}

const Command inspect_command = {"inspect", INSPECT,
                                 "MODEL",   "Show what is in a model, and whether it will compile",
                                 perform,   print_inspection};
