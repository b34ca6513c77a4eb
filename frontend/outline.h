/* What is in an ONNX file, whether or not it will compile. */
#ifndef NNC_FRONTEND_OUTLINE_H
#define NNC_FRONTEND_OUTLINE_H

#include "frontend/counts.h"
#include "frontend/frontend.h"

typedef struct {
    const char *name;
    int dtype;        /* ONNX's number; 0 if it is not a tensor */
    bool ranked;      /* whether the axes are known */
    LIST(Count) axes; /* each has a name if it is dynamic, and else a size */
    bool is_state;
} PortOutline;

typedef LIST(PortOutline) PortOutlines;

/* A node with what it costs. Its parameters may reach it through other nodes, as quantized ones do. */
typedef struct {
    const char *name, *type;
    double parameters, flops;
} LayerOutline;

typedef struct {
    Properties provenance; /* see frontend/contents.h */
    Properties metadata;
    Strings external_files;
    Counts opsets, operators, unsupported;
    Strings problems; /* the other reasons why it will not compile */
    bool compiles;    /* if not, FLOPs are only those of the nodes that could be imported */
    PortOutlines inputs, outputs;
    Exprs sizes; /* the inputs' dynamic ones. FLOPs are at their likely values */
    double flops;
    LIST(LayerOutline *) layers;
} Outline;

/* Fails only if the file is no well-formed model, or an option is wrong. */
Outline outline_onnx(const char *path, const ImportOptions *options);

#endif
