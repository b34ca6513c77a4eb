/* NumPy's files: .npy for one array, and .npz, a zip archive of them. Failures do not name the file. */
#ifndef NNC_CLI_NPY_H
#define NNC_CLI_NPY_H

#include "cli/data/array.h"
#include "support/text.h"

bool is_npy(const Blob *file);
bool is_npz(const Blob *file);

Array npy_parse(const char *name, const Blob *file);
Arrays npz_parse(const Blob *file);

/* The same, but elements that need no decoding stay where they are, perhaps unaligned, with the file as their
 * storage. */
Array npy_map(const char *name, Blob *file);
Arrays npz_map(Blob *file);

/* Types that NumPy lacks are written as raw bytes, as it writes those of ml_dtypes. */
Blob *npy_encode(const Array *array);
Blob *npz_encode(Arrays arrays);

#endif
