/* The scan follows protobuf-c's own description of the schema, so the two cannot disagree about a field. */
#include "frontend/wire.h"

#include <limits.h>
#include <string.h>

#include "support/text.h"

enum {
    MAX_MESSAGE_DEPTH = 4 * MAX_NESTING + 16, /* a subgraph is three messages deep; types nest too */
    MAX_KEY_BYTES = 5,
    MAX_VARINT_BYTES = 10,
    LARGE_BYTES = 4096,
};

typedef struct {
    const uint8_t *start, *end, *at;
    int depth, graphs, nodes;
} Scan;

static const char *damaged(const Scan *scan, const char *reason)
{
    return format("it is damaged near byte %td: %s", scan->at - scan->start, reason);
}

/* Only at the top level does a field that is too long mean that the file is too short. */
static const char *overrun(const Scan *scan)
{
    if (scan->depth > 1)
        return damaged(scan, "a field is longer than the message that holds it");
    return format("it is truncated: it ends after %td bytes, inside a field", scan->end - scan->start);
}

static const char *scan_varint(Scan *scan, const uint8_t *end, int most_bytes, uint64_t *value)
{
    *value = 0;
    for (int i = 0; i < most_bytes; i++) {
        if (scan->at == end)
            return overrun(scan);
        uint8_t byte = *scan->at++;
        *value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80)
            return NULL;
    }
    return damaged(scan, "a number is too long");
}

static ProtobufCWireType wire_type_of(const ProtobufCFieldDescriptor *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_FLOAT: return PROTOBUF_C_WIRE_TYPE_32BIT;
    case PROTOBUF_C_TYPE_DOUBLE: return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    default: return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

/* Moves to the contents of a field, and sets their size. */
static const char *scan_size(Scan *scan, const uint8_t *end, uint64_t wire_type, uint64_t *size)
{
    uint64_t number;
    *size = 0;
    switch (wire_type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT: return scan_varint(scan, end, MAX_VARINT_BYTES, &number);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED: return scan_varint(scan, end, MAX_KEY_BYTES, size);
    case PROTOBUF_C_WIRE_TYPE_32BIT: *size = 4; return NULL;
    case PROTOBUF_C_WIRE_TYPE_64BIT: *size = 8; return NULL;
    default: return damaged(scan, "a field has no valid wire type");
    }
}

static const char *scan_packed(Scan *scan, const uint8_t *end, ProtobufCWireType wire_type)
{
    if (wire_type != PROTOBUF_C_WIRE_TYPE_VARINT) {
        int width = wire_type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
        return (end - scan->at) % width ? damaged(scan, "an array ends inside a number") : NULL;
    }
    const char *problem = NULL;
    for (uint64_t number; !problem && scan->at < end;)
        problem = scan_varint(scan, end, MAX_VARINT_BYTES, &number);
    return problem;
}

static const char *scan_message(Scan *scan, const uint8_t *end, const ProtobufCMessageDescriptor *schema);

static const char *scan_contents(Scan *scan, const uint8_t *end, const ProtobufCFieldDescriptor *field,
                                 uint64_t wire_type)
{
    if (wire_type != wire_type_of(field)) {
        if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && field->label == PROTOBUF_C_LABEL_REPEATED)
            return scan_packed(scan, end, wire_type_of(field));
        return damaged(scan, "a field has the wrong wire type");
    }
    if (field->type == PROTOBUF_C_TYPE_STRING && memchr(scan->at, 0, (size_t)(end - scan->at)))
        return damaged(scan, "a name holds a NUL character");
    return field->type == PROTOBUF_C_TYPE_MESSAGE ? scan_message(scan, end, field->descriptor) : NULL;
}

static const char *scan_field(Scan *scan, const uint8_t *end, const ProtobufCMessageDescriptor *schema)
{
    uint64_t key, size;
    const char *problem = scan_varint(scan, end, MAX_KEY_BYTES, &key);
    if (problem)
        return problem;
    if (key >> 3 == 0 || key > UINT32_MAX)
        return damaged(scan, "a field has no valid number");
    problem = scan_size(scan, end, key & 7, &size);
    if (problem)
        return problem;
    if (size > (uint64_t)(end - scan->at))
        return overrun(scan);
    if (size > INT_MAX)
        return "it passes protobuf's limit of 2 GB; save the weights as external data";

    const uint8_t *next = scan->at + size;
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(schema, key >> 3);
    problem = field ? scan_contents(scan, next, field, key & 7) : NULL;
    scan->at = next;
    return problem;
}

static const char *scan_message(Scan *scan, const uint8_t *end, const ProtobufCMessageDescriptor *schema)
{
    bool is_graph = schema == &onnx_graph__descriptor;
    scan->depth++;
    scan->graphs += is_graph;
    scan->nodes += schema == &onnx_node__descriptor;
    if (scan->graphs > MAX_NESTING + 1 || scan->depth > MAX_MESSAGE_DEPTH)
        fail("subgraphs or types are nested more than %d deep, which is the limit", MAX_NESTING);
    if (scan->nodes > MAX_NODES)
        fail("the model has more than %d nodes, which is the limit", MAX_NODES);

    const char *problem = NULL;
    while (!problem && scan->at < end)
        problem = scan_field(scan, end, schema);
    scan->depth--;
    scan->graphs -= is_graph;
    return problem;
}

const char *wire_problem(const ProtobufCMessageDescriptor *schema, const Blob *bytes)
{
    if (bytes->size == 0)
        return "the file is empty";
    const uint8_t *start = bytes->data;
    Scan scan = {start, start + bytes->size, start};
    return scan_message(&scan, scan.end, schema);
}

typedef struct {
    Table *blobs;
    size_t size;
    void *memory;
} Request;

static void serve(void *argument)
{
    Request *request = argument;
    if (request->size < LARGE_BYTES) {
        request->memory = allocate(request->size, 1);
        return;
    }
    Blob *blob = blob_new(request->size);
    table_put(request->blobs, blob->data, blob);
    request->memory = blob->data;
}

/* A failure ends at this `attempt`, and never jumps through protobuf-c. */
static void *obtain(void *blobs, size_t size)
{
    Request request = {blobs, size, NULL};
    return attempt(serve, &request) ? NULL : request.memory;
}

static void give_back(void *blobs, void *memory)
{
    Blob *blob = table_get(blobs, memory);
    if (blob)
        blob_release(blob);
}

void *wire_parse(const ProtobufCMessageDescriptor *schema, const Blob *bytes, Table *blobs)
{
    ProtobufCAllocator allocator = {obtain, give_back, blobs};
    void *message = protobuf_c_message_unpack(schema, &allocator, bytes->size, bytes->data);
    if (!message)
        fail("out of memory while parsing the file");
    return message;
}

const char *wire_text(ProtobufCBinaryData bytes)
{
    Text text = {0};
    for (size_t i = 0; i < bytes.len; i++) {
        if (bytes.data[i])
            text_append(&text, &bytes.data[i], 1);
        else
            text_print(&text, "\\x00");
    }
    return text_string(&text);
}
