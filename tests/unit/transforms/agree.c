#include "tests/unit/transforms/agree.h"

#include <math.h>
#include <stdlib.h>

#include "ir/clone.h"
#include "ir/evaluate.h"
#include "ir/text.h"
#include "tests/unit/unit.h"
#include "transforms/pipeline.h"

enum { DYNAMIC_SIZE = 3, ROUNDS = 4 };

static Tensor seeded_input(const Value *param, uint64_t *state)
{
    Tensor input = {param->dtype, param->shape};
    for (int axis = 0; axis < input.shape.rank; axis++)
        if (!is_constant(input.shape.at[axis]))
            input.shape.at[axis] = ex_index(DYNAMIC_SIZE);
    int64_t count = static_count(input.shape);
    input.data = blob_new((size_t)(count * dtype_bytes(input.dtype)));
    for (int64_t i = 0; i < count; i++) {
        double value = is_float(input.dtype) ? (double)random_between(state, -2000, 2000) / 1000
                                             : (double)random_between(state, 0, 1);
        scalar_write(input.dtype, input.data->data, i, ex_number(input.dtype, value)->constant);
    }
    return input;
}

static double number_at(Tensor tensor, int64_t position)
{
    return constant_value(ex_constant(tensor.dtype, scalar_read(tensor.dtype, tensor.data->data, position)));
}

static bool tensors_agree(Tensor a, Tensor b, double tolerance)
{
    if (a.dtype != b.dtype || !same_shape(a.shape, b.shape))
        return false;
    for (int64_t i = 0; i < static_count(a.shape); i++) {
        double x = number_at(a, i), y = number_at(b, i);
        bool close = isfinite(x) && fabs(x - y) <= tolerance * (1 + fabs(x));
        if (!close && x != y && !(isnan(x) && isnan(y)))
            return false;
    }
    return true;
}

bool graphs_agree_within(const Graph *a, const Graph *b, double tolerance)
{
    uint64_t state = 1;
    for (int round = 0; round < ROUNDS; round++) {
        Tensors inputs = {0};
        EACH (param, a->body->params)
            PUSH(inputs, seeded_input(param, &state));
        Tensors wanted = evaluate_graph(a, inputs), actual = evaluate_graph(b, inputs);
        for (int i = 0; i < wanted.count; i++)
            if (actual.count != wanted.count || !tensors_agree(wanted.at[i], actual.at[i], tolerance))
                return false;
    }
    return true;
}

bool graphs_agree(const Graph *a, const Graph *b)
{
    return graphs_agree_within(a, b, 1e-4);
}

static void run_on_extremes(const Probe *probe, const Graph *graph, Values values, const char *title,
                            SampleViewer *view, void *context)
{
    (void)title;
    const Graph *copy = clone_with_outputs(graph, values);
    for (int sample = 0; sample < probe->samples; sample++) {
        Tensors inputs = {0};
        EACH (param, copy->body->params) {
            Tensor input = seeded_input(param, &(uint64_t){1});
            for (int64_t i = 0; i < static_count(input.shape); i++)
                scalar_write(input.dtype, input.data->data, i,
                             ex_number(input.dtype, sample ? 2 : -2)->constant);
            PUSH(inputs, input);
        }
        view(context, evaluate_graph(copy, inputs));
    }
}

const Probe extremes = {run_on_extremes, 2};

Graph *optimised(const char *text, int level)
{
    Graph *graph = parse_graph(text);
    setenv("NNC_VERIFY", "1", 1);
    run_pipeline(graph, &(PipelineOptions){.level = level});
    return graph;
}
