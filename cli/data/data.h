/* DATA on the command line: [NAME=]FILE, an .npz, or an ONNX test_data_set folder. */
#ifndef NNC_CLI_DATA_H
#define NNC_CLI_DATA_H

#include "cli/data/signature.h"

/* The arrays that the arguments give, each named after an input of the model and of its type. */
Arrays read_inputs(const nnc_model *model, Strings arguments);

/* The same, but of the types that the files have, and as `npy_map` leaves them. */
Arrays map_inputs(const Signature *signature, Strings arguments);

/* All that one file holds, under the names that it has there. */
Arrays read_arrays(const char *path);

/* The NAME of an argument that is NAME=FILE, or NULL. */
const char *assigned_input(const Signature *signature, const char *argument);

bool has_data_suffix(const char *path);
bool is_test_data_set(const char *path);

/* The frontend's TensorReader. */
Tensor read_constant(const char *path);

#endif
