/* pipe_model ARTIFACT: runs a model of fixed shapes, from the bytes of its inputs on standard input to those
 * of its outputs on standard output. Tests build it for processors that they can only emulate. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/nnc.h"

enum { MOST_PORTS = 16 };

static void require(int condition, const char *problem)
{
    if (!condition) {
        fprintf(stderr, "%s\n", problem ? problem : nnc_last_error());
        exit(EXIT_FAILURE);
    }
}

static nnc_tensor read_input(const nnc_port *port)
{
    nnc_tensor tensor = {port->dtype, port->rank};
    for (int axis = 0; axis < port->rank; axis++)
        tensor.shape[axis] = port->axes[axis].size;
    size_t bytes = (size_t)nnc_tensor_bytes(&tensor);
    tensor.data = malloc(bytes);
    require(tensor.data && fread(tensor.data, 1, bytes, stdin) == bytes, "an input is missing");
    return tensor;
}

int main(int argc, char **argv)
{
    static nnc_tensor inputs[MOST_PORTS], outputs[MOST_PORTS];
    nnc_model *model = NULL;
    nnc_context *context = NULL;
    require(argc == 2, "usage: pipe_model ARTIFACT");
    require(nnc_model_load(argv[1], NULL, &model) == NNC_OK, NULL);
    require(nnc_context_create(model, NULL, &context) == NNC_OK, NULL);
    size_t input_count = nnc_model_input_count(model), output_count = nnc_model_output_count(model);
    require(input_count <= MOST_PORTS && output_count <= MOST_PORTS, "there are too many ports");
    for (size_t i = 0; i < input_count; i++)
        inputs[i] = read_input(nnc_model_input(model, i));
    require(nnc_run(context, inputs, input_count, outputs, output_count, NULL) == NNC_OK, NULL);
    for (size_t i = 0; i < output_count; i++)
        fwrite(outputs[i].data, 1, (size_t)nnc_tensor_bytes(&outputs[i]), stdout);
    nnc_context_free(context);
    nnc_model_free(model);
    return EXIT_SUCCESS;
}
