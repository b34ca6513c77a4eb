/* Files that get mistaken for ONNX models. */
#ifndef NNC_FRONTEND_FOREIGN_H
#define NNC_FRONTEND_FOREIGN_H

#include "support/blob.h"

/* For a file that is not a model: what it is and what to do about it, or NULL if it is nothing familiar. */
const char *describe_foreign_file(const char *path, const Blob *bytes);

/* Whether the bytes are what Git LFS leaves in place of a file that was not fetched. */
bool is_lfs_pointer(const Blob *bytes);

#endif
