#include "tests/unit/ir/helpers.h"

#include <float.h>

#include "ir/storage.h"
#include "ir/verify.h"

void expect_text(const char *actual, const char *wanted, bool whole, const char *file, unsigned line)
{
    bool holds = actual && (whole ? strcmp(actual, wanted) == 0 : strstr(actual, wanted) != NULL);
    CU_assertImplementation(holds, line, format("wanted:\n%s\ngot:\n%s", wanted, actual ? actual : "nothing"),
                            file, "", CU_FALSE);
}

static Tensor zeros(DType dtype, Shape shape)
{
    return (Tensor){dtype, shape, blob_new((size_t)(static_count(shape) * dtype_bytes(dtype)))};
}

Tensor tensor_of(DType dtype, Shape shape, const double *elements)
{
    Tensor tensor = zeros(dtype, shape);
    for (int64_t i = 0; i < static_count(shape); i++)
        scalar_write(dtype, tensor.data->data, i, ex_number(dtype, elements[i])->constant);
    return tensor;
}

Tensor random_tensor(uint64_t *state, Shape shape)
{
    Tensor tensor = zeros(F32, shape);
    for (int64_t i = 0, count = static_count(shape); i < count; i++)
        ((float *)tensor.data->data)[i] = (float)random_between(state, -100000, 100000) / 100000;
    return tensor;
}

double element(Tensor tensor, int64_t position)
{
    Scalar x = scalar_read(tensor.dtype, tensor.data->data, position);
    return tensor.dtype == F32 ? x.f : constant_value(ex_constant(tensor.dtype, x));
}

const char *show_tensor(Tensor tensor)
{
    Text text = {0};
    text_print(&text, "%s%s", dtype_name(tensor.dtype), show_shape(tensor.shape));
    for (int64_t i = 0; i < static_count(tensor.shape); i++)
        text_print(&text, isnan(element(tensor, i)) ? " nan" : " %g", element(tensor, i));
    return text_string(&text);
}

Graph *graph_open(void)
{
    *cursor() = (Cursor){0};
    Graph *graph = NEW(Graph);
    graph->body = region_open();
    return graph;
}

Value *graph_input(Graph *graph, DType dtype, Shape shape)
{
    PUSH(graph->inputs, (Port){format("in%d", graph->inputs.count), dtype, shape});
    return region_param(dtype, shape);
}

Graph *graph_close(Graph *graph, Values results)
{
    region_close(results);
    EACH (result, results)
        PUSH(graph->outputs, (Port){format("out%d", graph->outputs.count), result->dtype, result->shape});
    verify_graph(graph);
    return graph;
}

Value *constant_of(Tensor tensor)
{
    return constant(tensor.dtype, tensor.shape, tensor.data);
}

typedef struct {
    const Graph *graph;
    Tensors inputs;
} Call;

static void make_call(void *call)
{
    evaluate_graph(((Call *)call)->graph, ((Call *)call)->inputs);
}

const char *evaluation_failure(const Graph *graph, Tensors inputs)
{
    return attempt(make_call, &(Call){graph, inputs});
}

static void parse(void *text)
{
    parse_graph(text);
}

const char *parse_failure(const char *text)
{
    return attempt(parse, (void *)text);
}

bool round_trips(const Graph *graph)
{
    PrintOptions options = {.whole_constants = true, .origins = true};
    const char *text = print_graph(graph, options), *again = print_graph(parse_graph(text), options);
    EXPECT_TEXT(again, text);
    return strcmp(text, again) == 0;
}

Scalar awkward_scalar(uint64_t *state, DType dtype)
{
    static const double floats[] = {0,   -0.0, 1,      -1,      2,     3,        4,         0.5, -0.5,   2.5,
                                    0.1, 255,  0x1p31, -0x1p63, 1e-40, INFINITY, -INFINITY, NAN, FLT_MAX};
    if (is_storage(dtype))
        return ex_cast(dtype, ex_constant(dtype_info(dtype)->arithmetic,
                                          awkward_scalar(state, dtype_info(dtype)->arithmetic)))
            ->constant;
    if (is_float(dtype)) {
        int pick = (int)random_between(state, 0, LENGTH(floats) + 3);
        Scalar x = {.f = pick < LENGTH(floats) ? floats[pick]
                                               : (double)random_between(state, -9999, 9999) / 777};
        return scalar_apply(CAST, F64, dtype, &x);
    }
    int64_t bits = (int64_t)random_bits(state), small = random_between(state, -70, 70);
    const int64_t integers[] = {0, 0, 1, -1, 2, dtype_min(dtype), dtype_max(dtype), bits, small};
    return (Scalar){.i = scalar_wrap(dtype, integers[random_between(state, 0, LENGTH(integers) - 1)])};
}

bool same_scalar(DType dtype, Scalar a, Scalar b)
{
    if (is_storage(dtype))
        return same_scalar(dtype_info(dtype)->arithmetic, storage_decode(ex_constant(dtype, a))->constant,
                           storage_decode(ex_constant(dtype, b))->constant);
    return a.i == b.i || (is_float(dtype) && isnan(a.f) && isnan(b.f));
}

Scalar evaluate_directly(Expr *e, Exprs leaves, const Scalar *values)
{
    if (is_constant(e))
        return e->constant;
    if (e->op < CAST)
        return values[exprs_position(leaves, e)];
    Scalar operands[3] = {0};
    for (int i = 0; i < e->count; i++)
        operands[i] = evaluate_directly(e->args[i], leaves, values);
    DType from = e->args[e->count - 1]->dtype;
    if (e->op == CAST && (is_storage(from) || is_storage(e->dtype)))
        return ex_cast(e->dtype, ex_constant(from, operands[0]))->constant;
    return scalar_apply(e->op, from, e->dtype, operands);
}
