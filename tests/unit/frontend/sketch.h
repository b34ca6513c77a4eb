/* Small ONNX models, written in a line or two for each part. Lists are words with spaces between them. */
#ifndef NNC_TESTS_UNIT_FRONTEND_SKETCH_H
#define NNC_TESTS_UNIT_FRONTEND_SKETCH_H

#include "frontend/frontend.h"
#include "frontend/onnx.pb-c.h"

typedef struct {
    LIST(OnnxNode *) nodes;
    LIST(OnnxTensor *) initializers;
    LIST(OnnxDeclaration *) inputs, outputs;
} Sketch;

void sketch_input(Sketch *sketch, const char *name, DType dtype, const char *axes); /* sizes or names */
void sketch_output(Sketch *sketch, const char *name);
void sketch_integers(Sketch *sketch, const char *name, const char *sizes, const char *values);
void sketch_zeros(Sketch *sketch, const char *name, const char *sizes); /* of floats, as raw data */
OnnxNode *sketch_node(Sketch *sketch, const char *output, const char *type, const char *inputs);

/* Makes this the node's one attribute. */
void sketch_attribute(OnnxNode *node, const char *name, int64_t value);

OnnxGraph *sketch_graph(const Sketch *sketch);
Blob *sketch_bytes(const Sketch *sketch);

const char *saved(const Blob *bytes); /* the path of a temporary file */
Graph *import_bytes(const Blob *bytes, ImportOptions options);

#endif
