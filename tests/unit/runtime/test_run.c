/* Running: the checks of inputs, and who owns outputs. */
#include "tests/unit/runtime/fixture.h"

static nnc_context *layers(int64_t most_rows)
{
    return open_context(load_model(compile_layers(most_rows, 1)), (nnc_context_options){.threads = 1});
}

static void give_buffer(nnc_tensor *output, int64_t floats)
{
    *output =
        (nnc_tensor){.data = NEW_ARRAY(float, floats + 1) + 1, .capacity = (size_t)floats * sizeof(float)};
}

TEST(one_context_serves_every_size)
{
    nnc_context *context = layers(0);
    static const int64_t sizes[] = {3, 0, 1, 200, 7, 201};
    for (int i = 0; i < LENGTH(sizes); i++) {
        Call call = layers_call(sizes[i], (uint64_t)i);
        CU_ASSERT(run_layers(context, &call) == NNC_OK && layers_are_right(&call, 1));
        CU_ASSERT_PTR_NOT_NULL(call.outputs[0].data);
    }
    Call empty = layers_call(0, 0);
    empty.inputs[0].data = empty.inputs[1].data = NULL;
    CU_ASSERT_EQUAL(run_layers(context, &empty), NNC_OK);
}

TEST(wrong_inputs_are_explained_and_leave_the_context_usable)
{
    static const char *const messages[] = {
        "input 'z' is int32, but the model takes float32",
        "input 'z' is of no known type",
        "input 'z' has rank 99, but the model takes rank 2: [rows, 48]",
        "input 'z' has shape [3, 47], but the model takes [rows, 48]",
        "input 'z' has shape [-3, 48]",
        "axis 0 of input 'x' is 3 and axis 0 of input 'z' is 2, but the model calls both 'rows'",
        "axis 0 of input 'x' is 10, but the model was compiled for 'rows' of at most 9",
        "input 'z' has no data",
        "the data of input 'z' is not aligned to 4 bytes",
        "input 'z' has device 1",
    };
    nnc_context *context = layers(9);
    for (int fault = 0; fault < LENGTH(messages); fault++) {
        Call good = layers_call(3, 1), bad = good;
        nnc_tensor *z = &bad.inputs[1];
        switch (fault) {
        case 0: z->dtype = NNC_INT32; break;
        case 1: z->dtype = -5; break;
        case 2: z->rank = 99; break;
        case 3: z->shape[1]--; break;
        case 4: z->shape[0] = -3; break;
        case 5: z->shape[0]--; break;
        case 6: bad = layers_call(10, 1); break;
        case 7: z->data = NULL; break;
        case 8: z->data = (char *)z->data + 1; break;
        case 9: z->device = 1; break;
        }
        ASSERT_FAILS(run_layers(context, &bad), NNC_ERROR_ARGUMENT, messages[fault]);
        CU_ASSERT(run_layers(context, &good) == NNC_OK && layers_are_right(&good, 1));
    }
}

TEST(wrong_arguments_are_errors)
{
    nnc_context *context = layers(0);
    Call call = layers_call(1, 1);
    ASSERT_FAILS(run_layers(NULL, &call), NNC_ERROR_ARGUMENT, "needs a context");
    ASSERT_FAILS(nnc_run(context, call.inputs, 1, call.outputs, 2, NULL), NNC_ERROR_ARGUMENT, "has 2 inputs");
    ASSERT_FAILS(nnc_run(context, call.inputs, 2, call.outputs, 3, NULL), NNC_ERROR_ARGUMENT,
                 "has 2 outputs");
    ASSERT_FAILS(nnc_run(context, call.inputs, 2, NULL, 2, NULL), NNC_ERROR_ARGUMENT, "NULL");
    ASSERT_FAILS(nnc_context_create(NULL, NULL, &context), NNC_ERROR_ARGUMENT, "needs a model");
    CU_ASSERT_PTR_NULL(context);
}

TEST(options_may_be_older_or_newer)
{
    const nnc_model *model = load_model(compile_layers(0, 1));
    nnc_context *context;
    struct {
        nnc_context_options known;
        int64_t later;
    } options = {.known.threads = -1};
    ASSERT_FAILS(nnc_context_create(model, &options.known, &context), NNC_ERROR_ARGUMENT, "size is 0");
    options.known.size = sizeof options;
    ASSERT_FAILS(nnc_context_create(model, &options.known, &context), NNC_ERROR_ARGUMENT,
                 "number of threads");
    options.later = 1;
    ASSERT_FAILS(nnc_context_create(model, &options.known, &context), NNC_ERROR_ARGUMENT, "does not have");
    options.known.size = offsetof(nnc_context_options, threads);
    CU_ASSERT_EQUAL(nnc_context_create(model, &options.known, &context), NNC_OK);
    nnc_context_free(context);
}

TEST(sizes_of_tensors)
{
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){NNC_FLOAT64, 0}), 8);
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){NNC_INT4, 2, {3, 3}}), 5);
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){NNC_UINT2, 1, {5}}), 2);
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){NNC_BOOL, 2, {0, 7}}), 0);
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){NNC_INT8, 2, {INT64_C(1) << 32, INT64_C(1) << 32}}), -1);
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){NNC_INT8, 1, {-1}}), -1);
    CU_ASSERT_EQUAL(nnc_tensor_bytes(&(nnc_tensor){8, 0}), -1);
}

TEST(an_index_out_of_range_is_an_error)
{
    nnc_context *context = open_context(load_model(compile_lookup()), (nnc_context_options){0});
    int64_t ids[] = {9, INT64_C(1) << 40, -1};
    nnc_tensor input = {NNC_INT64, 1, {3}, ids}, output = {0};
    ASSERT_FAILS(nnc_run(context, &input, 1, &output, 1, NULL), NNC_ERROR_ARGUMENT,
                 "index 1099511627776 is not in {0 .. 9}");
    input.shape[0] = 1;
    CU_ASSERT_FATAL(nnc_run(context, &input, 1, &output, 1, NULL) == NNC_OK);
    CU_ASSERT_EQUAL(*(float *)output.data, 90);
}

TEST(an_output_may_be_the_next_input)
{
    nnc_context *context = layers(0);
    Call call = layers_call(5, 1);
    CU_ASSERT_FATAL(run_layers(context, &call) == NNC_OK);
    nnc_tensor first = call.outputs[0];
    for (int step = 0; step < 4; step++) {
        void *saved = duplicate(call.outputs[0].data, 1, sizeof(float[5][WIDTH]));
        call.inputs[0] = call.outputs[0];
        CU_ASSERT_FATAL(run_layers(context, &call) == NNC_OK);
        call.inputs[0].data = saved;
        CU_ASSERT(layers_are_right(&call, 1));
    }
    CU_ASSERT_FATAL(run_layers(context, &call) == NNC_OK);
    call.inputs[0] = first;
    ASSERT_FAILS(run_layers(context, &call), NNC_ERROR_ARGUMENT, "no longer valid");
}

TEST(a_short_buffer_gives_every_shape)
{
    nnc_context *context = layers(0);
    Call call = layers_call(6, 1);
    give_buffer(&call.outputs[0], 6 * WIDTH - 1);
    give_buffer(&call.outputs[1], 1);
    ASSERT_FAILS(run_layers(context, &call), NNC_ERROR_CAPACITY,
                 "output 'y' has shape [6, 48] and needs 1152");
    for (int i = 0; i < 2; i++)
        give_buffer(&call.outputs[i], nnc_tensor_bytes(&call.outputs[i]) / 4);
    void *given = call.outputs[0].data;
    CU_ASSERT(run_layers(context, &call) == NNC_OK && layers_are_right(&call, 1));
    CU_ASSERT_PTR_EQUAL(call.outputs[0].data, given);
}

TEST(buffers_must_not_overlap)
{
    nnc_context *context = layers(0);
    Call call = layers_call(2, 1), untouched = layers_call(2, 1);
    call.outputs[1] = (nnc_tensor){.data = (float *)call.inputs[1].data + 9, .capacity = 8};
    ASSERT_FAILS(run_layers(context, &call), NNC_ERROR_ARGUMENT, "output 'sums' overlaps input 'z'");
    CU_ASSERT(memcmp(call.inputs[1].data, untouched.inputs[1].data, sizeof(float[2][WIDTH])) == 0);
    give_buffer(&call.outputs[0], 2 * WIDTH);
    call.outputs[1] = call.outputs[0];
    ASSERT_FAILS(run_layers(context, &call), NNC_ERROR_ARGUMENT, "overlaps output");
    call.outputs[1].data = NULL;
    ASSERT_FAILS(run_layers(context, &call), NNC_ERROR_ARGUMENT, "output 'sums' has no data");
}

static void *supply(void *given, size_t index, const nnc_tensor *output)
{
    return given ? ((void **)given)[index] = allocate((size_t)nnc_tensor_bytes(output), 1) : NULL;
}

TEST(the_caller_can_allocate_outputs)
{
    nnc_context *context = layers(0);
    Call call = layers_call(4, 1);
    void *given[2];
    nnc_run_options options = {sizeof options, supply, NULL};
    ASSERT_FAILS(nnc_run(context, call.inputs, 2, call.outputs, 2, &options), NNC_ERROR_MEMORY,
                 "out of memory");
    options.user = (void *)given;
    CU_ASSERT(nnc_run(context, call.inputs, 2, call.outputs, 2, &options) == NNC_OK &&
              layers_are_right(&call, 1));
    CU_ASSERT(call.outputs[0].data == given[0] && call.outputs[1].data == given[1]);
}
