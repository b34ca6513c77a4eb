/* A parsed file, and the files of external data beside it. */
#ifndef NNC_FRONTEND_SOURCE_H
#define NNC_FRONTEND_SOURCE_H

#include "frontend/wire.h"

enum { LOCATION_EXTERNAL = 1 };

typedef struct {
    const char *path;
    Table blobs;   /* see wire_parse */
    Table files;   /* external data: location to mapping */
    bool decoding; /* after a failure: whether a stored tensor was at fault */
} Source;

/* Each reads the file at the source's path, and makes that path the context of failures. */
const OnnxModel *read_model_file(Source *source);
const OnnxTensor *read_tensor_file(Source *source);

/* An array of the parsed message, without a copy. */
Blob *embedded_data(const Source *source, const void *data, size_t size);

/* The file that holds a tensor's data, or NULL if the tensor does. */
const char *external_path(const Source *source, const OnnxTensor *tensor);

/* The bytes of an external tensor that should have `size` of them, mapped and read-only. */
Blob *external_data(Source *source, const OnnxTensor *tensor, size_t size);

#endif
