/* The protobuf wire format. protobuf-c recurses without limit, gives no reason for a failure and cuts text at
 * a NUL, so bytes are scanned before it sees them. */
#ifndef NNC_FRONTEND_WIRE_H
#define NNC_FRONTEND_WIRE_H

#include "frontend/onnx.pb-c.h"
#include "support/blob.h"
#include "support/table.h"

enum { MAX_NESTING = 64, MAX_NODES = 5000000 };

/* Returns NULL if the bytes are a well-formed message, else what is wrong with them. Fails if they pass one
 * of the limits above. */
const char *wire_problem(const ProtobufCMessageDescriptor *schema, const Blob *bytes);

/* Parses bytes that have no problem into a message that does not refer to them. Each large array in it is a
 * blob of its own, which `blobs` maps its address to. */
void *wire_parse(const ProtobufCMessageDescriptor *schema, const Blob *bytes, Table *blobs);

/* A field of bytes as text, with any NUL written as \x00. */
const char *wire_text(ProtobufCBinaryData bytes);

#endif
