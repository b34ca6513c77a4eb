#include "runtime/serving/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/ports.h"

static bool is_sound(const nnc_port *port, const nnc_tensor *input)
{
    int64_t bytes = nnc_tensor_bytes(input);
    bool sound =
        input->dtype == port->dtype && input->rank == port->rank && bytes >= 0 && (input->data || !bytes);
    for (int axis = 0; sound && axis < port->rank; axis++) {
        const nnc_dimension *dimension = port->axes[axis].dimension;
        int64_t size = input->shape[axis];
        sound = dimension ? dimension->min <= size && size <= dimension->max : size == port->axes[axis].size;
    }
    return sound;
}

static nnc_status check_tensors(const char *role, const nnc_tensor *tensors, size_t given, size_t expected)
{
    if (given != expected || (given && !tensors))
        return FAILURE(ARGUMENT, "the model has %zu %s%s, but the request has %zu", expected, role,
                       expected == 1 ? "" : "s", tensors ? given : 0);
    for (size_t i = 0; i < given; i++)
        if (tensors[i].device != NNC_DEVICE_CPU)
            return FAILURE(ARGUMENT, "a batcher or a result cache takes only %ss in host memory", role);
    return NNC_OK;
}

nnc_status nnc_request_open(Request *request, const nnc_tensor *inputs, size_t input_count,
                            nnc_tensor *outputs, size_t output_count, const nnc_run_options *options)
{
    const nnc_model *model = request->model;
    *request = (Request){model, inputs, outputs, .is_sound = true};
    TRY(check_tensors("input", inputs, input_count, model->input_count));
    TRY(check_tensors("output", outputs, output_count, model->output_count));
    TRY(nnc_read_options(options, &request->options, sizeof request->options));
    if (request->options.stream)
        return FAILURE(ARGUMENT, "a batcher or a result cache takes no stream");
    for (size_t i = 0; i < output_count; i++)
        if (outputs[i].capacity && !outputs[i].data)
            return FAILURE(ARGUMENT, "output '%s' has no data", model->outputs[i].name);
    for (size_t i = 0; i < input_count; i++)
        request->is_sound &= is_sound(&model->inputs[i], &inputs[i]);
    return NNC_OK;
}

static nnc_status give_shapes(const Request *request, const nnc_tensor *results)
{
    nnc_status status = NNC_OK;
    for (size_t i = 0; i < request->model->output_count; i++) {
        nnc_tensor *output = &request->outputs[i];
        output->dtype = results[i].dtype;
        output->rank = results[i].rank;
        memcpy(output->shape, results[i].shape, sizeof output->shape);
        int64_t bytes = nnc_tensor_bytes(output);
        if (status == NNC_OK && output->capacity && output->capacity < (size_t)bytes)
            status = FAILURE(
                CAPACITY, "output '%s' has shape %s and needs %" PRId64 " bytes, but its buffer has %zu",
                request->model->outputs[i].name, nnc_tensor_text(output).text, bytes, output->capacity);
    }
    return status;
}

static nnc_status give_up(const Request *request, size_t failed)
{
    for (size_t i = 0; i < failed && !request->options.allocate; i++) {
        if (!request->outputs[i].capacity) {
            free(request->outputs[i].data);
            request->outputs[i].data = NULL;
        }
    }
    return FAILURE(MEMORY, "out of memory: output '%s' needs %" PRId64 " bytes",
                   request->model->outputs[failed].name, nnc_tensor_bytes(&request->outputs[failed]));
}

nnc_status nnc_request_answer(const Request *request, const nnc_tensor *results)
{
    const nnc_run_options *options = &request->options;
    TRY(give_shapes(request, results));
    for (size_t i = 0; i < request->model->output_count; i++) {
        nnc_tensor *output = &request->outputs[i];
        size_t bytes = (size_t)nnc_tensor_bytes(output);
        if (!output->capacity)
            output->data =
                options->allocate ? options->allocate(options->user, i, output) : malloc(bytes ? bytes : 1);
        if (!output->data)
            return give_up(request, i);
        if (bytes)
            memcpy(output->data, results[i].data, bytes);
    }
    return NNC_OK;
}

int64_t nnc_count_named(const NamedCount *counts, const char *name)
{
    for (; name && counts->name; counts++)
        if (strcmp(counts->name, name) == 0)
            return counts->value;
    return NNC_UNKNOWN;
}
