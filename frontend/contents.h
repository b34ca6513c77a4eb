/* What a model's file holds, read without importing it. */
#ifndef NNC_FRONTEND_CONTENTS_H
#define NNC_FRONTEND_CONTENTS_H

#include "frontend/model.h"

typedef LIST(const OnnxNode *) OnnxNodes;

/* A tensor that the file stores. A sparse one has the count of its values. */
typedef struct {
    const char *name;
    const OnnxTensor *tensor;
    double parameters; /* its elements, or 0 for the sizes and scalars that Constant nodes hold */
} Stored;

typedef struct {
    OnnxNodes nodes; /* in the file's order, with those of subgraphs and functions */
    LIST(Stored) tensors;
    double parameters;
} Contents;

Contents contents_of(const Model *model);

/* Those that exist, each once. */
Strings external_files(const Model *model, const Contents *contents);

/* XXH3-128 of the file and then of each of those, in hexadecimal. */
const char *source_hash(const Model *model, const Contents *contents);

/* `source_hash`, `producer`, `opset` and `parameters`; and the names and descriptions that the file has. */
Properties provenance_of(const Model *model);

Properties metadata_of(const Model *model);

#endif
