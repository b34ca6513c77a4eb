#include "tests/unit/runtime/fixture.h"

#include <math.h>
#include <stdio.h>

#include "codegen/codegen.h"
#include "ir/build.h"
#include "ir/text.h"
#include "support/file.h"
#include "support/text.h"

static Value *add_input(Graph *graph, Port port)
{
    PUSH(graph->inputs, port);
    return region_param(port.dtype, port.shape);
}

static const char *compile(Graph *graph, Values results, const char *const *names)
{
    region_close(results);
    for (int i = 0; i < results.count; i++)
        PUSH(graph->outputs, (Port){names[i], results.at[i]->dtype, results.at[i]->shape});
    const char *path = temporary_file(NULL);
    CodegenOptions options = {.tuned_kernels = true, .reuse_memory = true};
    PUSH(options.build, (Property){"made by", "a test"});
    generate_code(graph, &options, path);
    return path;
}

const char *compile_layers(int64_t most_rows, float scale)
{
    Graph *graph = NEW(Graph);
    graph->body = region_open();
    Shape shape = TUPLE(ex_symbol("rows", 0, most_rows ? most_rows : INT32_MAX, 4), ex_index(WIDTH));
    Value *x = add_input(graph, (Port){"x", F32, shape});
    Value *z = add_input(graph, (Port){"z", F32, shape});
    Blob *rotation = blob_new(sizeof(float[WIDTH][WIDTH]));
    for (int i = 0; i < WIDTH; i++)
        ((float *)rotation->data)[i * WIDTH + (i + 1) % WIDTH] = scale;
    Value *w = constant(F32, TUPLE(ex_index(WIDTH), ex_index(WIDTH)), rotation);
    Value *y = add(matmul(matmul(x, w), w), z);
    PUSH(graph->metadata, (Property){"author", "nobody"});
    PUSH(graph->constants, "w");
    return compile(graph, VALUES_OF(y, reduce(ADD, y, 1 << 1, false)), (const char *[]){"y", "sums"});
}

const char *compile_lookup(void)
{
    Graph *graph = NEW(Graph);
    graph->body = region_open();
    Shape shape = TUPLE(ex_symbol("count", 0, INT32_MAX, 4));
    Value *ids = add_input(graph, (Port){"ids", I64, shape, .index_limit = TABLE_ROWS});
    Blob *entries = blob_new(sizeof(float[TABLE_ROWS]));
    for (int i = 0; i < TABLE_ROWS; i++)
        ((float *)entries->data)[i] = 10.0F * (float)i;
    Expr *rows = ex_index(TABLE_ROWS), *id = ex_cast(INDEX, ex_load(ids, index_over(shape)));
    require_all(shape, ex_within(id, rows), "index {} is not in {{0 .. {}}", id, ex_plus(rows, -1));
    Value *table = constant(F32, TUPLE(rows), entries);
    Value *found = map(shape, ex_load(table, TUPLE(ex_clamp(id, ex_index(0), ex_plus(rows, -1)))));
    return compile(graph, VALUES_OF(found), (const char *[]){"found"});
}

const char *compile_recorder(int64_t most)
{
    Graph *graph = parse_graph(format("symbol count 0..%1$d\n"
                                      "symbol length 0..%1$d\n"
                                      "input %%x \"x\": i32[2, count]\n"
                                      "input %%log \"log\": i32[length, 2] appends 1\n"
                                      "input %%total \"total\": i32[2] state\n"
                                      "%%longer = concat i32[length + count, 2]\n"
                                      "    %%log\n"
                                      "    [count, 2] %%x[i1, i0]\n"
                                      "%%larger = reduce(combine=add) i32[2] acc + %%total[i0]\n"
                                      "    %%x\n"
                                      "check(message=\"negative\") [2, count] 0 <= %%x[i0, i1]\n"
                                      "    [2, count] 0\n"
                                      "    [2, count] 0\n"
                                      "%%sums = reduce(combine=add) i32[2]\n"
                                      "    [2, length + count] %%longer[i1, i0]\n"
                                      "output \"sums\" %%sums\n"
                                      "output \"longer\" %%longer appends 1\n"
                                      "output \"larger\" %%larger state\n",
                                      most ? (int)most : INT32_MAX));
    const char *path = temporary_file(NULL);
    generate_code(graph, &(CodegenOptions){.tuned_kernels = true, .reuse_memory = true}, path);
    return path;
}

nnc_status record(nnc_context *context, int64_t first, int64_t count)
{
    int32_t *data = NEW_ARRAY(int32_t, 2 * count);
    for (int64_t i = 0; i < count; i++) {
        data[i] = (int32_t)(first + i);
        data[count + i] = 2 * data[i];
    }
    nnc_tensor x = {NNC_INT32, 2, {2, count}, data}, sums = {0};
    nnc_status status = nnc_run(context, &x, 1, &sums, 1, NULL);
    CU_ASSERT(status != NNC_OK || ((int32_t *)sums.data)[1] == (first + count) * (first + count - 1));
    return status;
}

bool has_recorded(nnc_context *context, int64_t length)
{
    nnc_tensor state = {0};
    bool right = nnc_state_get(context, LOG_STATE, &state) == NNC_OK && state.shape[1] == length;
    for (int64_t i = 0; right && i < length; i++)
        right = ((int32_t *)state.data)[i] == i && ((int32_t *)state.data)[length + i] == 2 * i;
    return right && nnc_state_get(context, TOTAL_STATE, &state) == NNC_OK &&
           ((int32_t *)state.data)[1] == length * (length - 1);
}

static void free_model(void *model)
{
    nnc_model_free(model);
}

static void free_context(void *context)
{
    nnc_context_free(context);
}

nnc_model *load_model(const char *path)
{
    nnc_model *model;
    if (nnc_model_load(path, NULL, &model) != NNC_OK)
        fail("%s", nnc_last_error());
    defer(free_model, model);
    return model;
}

nnc_context *open_context(const nnc_model *model, nnc_context_options options)
{
    nnc_context *context;
    options.size = sizeof options;
    if (nnc_context_create(model, &options, &context) != NNC_OK)
        fail("%s", nnc_last_error());
    defer(free_context, context);
    return context;
}

Call layers_call(int64_t rows, uint64_t seed)
{
    Call call = {0};
    for (int input = 0; input < 2; input++) {
        /* One element in, since tensors need no more than their element's alignment. */
        float *data = NEW_ARRAY(float, rows *WIDTH + 1) + 1;
        for (int64_t i = 0; i < rows * WIDTH; i++)
            data[i] = (float)random_between(&seed, -1000, 1000) / 999;
        call.inputs[input] = (nnc_tensor){NNC_FLOAT32, 2, {rows, WIDTH}, data};
    }
    return call;
}

nnc_status run_layers(nnc_context *context, Call *call)
{
    return nnc_run(context, call->inputs, 2, call->outputs, 2, NULL);
}

bool layers_are_right(const Call *call, float scale)
{
    const nnc_tensor *y = &call->outputs[0], *sums = &call->outputs[1];
    int64_t rows = call->inputs[0].shape[0];
    bool right = y->dtype == NNC_FLOAT32 && y->rank == 2 && y->shape[0] == rows && y->shape[1] == WIDTH &&
                 sums->rank == 1 && sums->shape[0] == rows;
    for (int64_t row = 0; right && row < rows; row++) {
        const float *x = (float *)call->inputs[0].data + row * WIDTH;
        const float *z = (float *)call->inputs[1].data + row * WIDTH;
        double sum = 0;
        for (int i = 0; i < WIDTH; i++) {
            float expected = x[(i + WIDTH - 2) % WIDTH] * scale * scale + z[i];
            right &= fabsf(((float *)y->data)[row * WIDTH + i] - expected) < 1e-5F;
            sum += expected;
        }
        right &= fabs(((float *)sums->data)[row] - sum) < 1e-3;
    }
    return right;
}

bool failed_with(nnc_status actual, nnc_status expected, const char *text)
{
    bool matches = actual == expected && strstr(nnc_last_error(), text);
    if (!matches)
        fprintf(stderr, "status %d: %s\n", actual, actual == NNC_OK ? "" : nnc_last_error());
    return matches;
}
