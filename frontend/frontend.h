/* The frontend: ONNX files in, a graph out. No ONNX operator exists past it. */
#ifndef NNC_FRONTEND_FRONTEND_H
#define NNC_FRONTEND_FRONTEND_H

#include "ir/evaluate.h"

/* Reads the data file behind `--const NAME=@FILE`. */
typedef Tensor TensorReader(const char *path);

/* The options as the user wrote them: only the model tells where NAME=VALUE splits. */
typedef struct {
    Strings shapes;    /* NAME=1,3,height,? */
    Strings dims;      /* batch=1 or seq=1..512 */
    Strings constants; /* NAME=1,2 or NAME=@FILE */
    Strings outputs;   /* names or patterns of the values to keep */
    Strings states;    /* PAST=PRESENT, which may be patterns */
    TensorReader *read_tensor;
} ImportOptions;

/* Failures name the file and, where there is one, the node. */
Graph *import_onnx(const char *path, const ImportOptions *options);

/* The `source_hash` that its graph's provenance would have. */
enum { SOURCE_HASH_BYTES = 33 };
const char *onnx_source_hash(const char *path);

typedef struct {
    const char *name;
    const char *node, *type; /* that computes it */
    bool varies;             /* with the elements of the inputs */
} NamedValue;

typedef LIST(NamedValue) NamedValues;

/* The tensors of the main graph that the outputs need, in the order that they are computed. */
NamedValues computed_values(const char *path, const ImportOptions *options);

/* Reads a serialised TensorProto, with narrow types unpacked. Sets `name`, which may be empty. */
Tensor read_onnx_tensor(const char *path, const char **name);

#endif
