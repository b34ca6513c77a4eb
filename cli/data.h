/* DATA on the command line: [NAME=]FILE, an .npz, or an ONNX test_data_set folder. */
#ifndef NNC_CLI_DATA_H
#define NNC_CLI_DATA_H

#include "cli/array.h"

/* The arrays that the arguments give, each named after an input of the model and of its type. */
Arrays read_inputs(const nnc_model *model, Strings arguments);

/* The names of the model's inputs that are not among `given`, in quotes, or "" if there are none. */
const char *missing_inputs(const nnc_model *model, Arrays given);

/* The frontend's TensorReader. */
Tensor read_constant(const char *path);

#endif
