/* States through the C API. tests/test_state.py compares real graphs with ONNX Runtime. */
#include "tests/unit/runtime/fixture.h"

static nnc_context *new_recorder(int64_t most)
{
    return open_context(load_model(compile_recorder(most)), (nnc_context_options){.threads = 1});
}

TEST(states_are_listed_apart_and_in_the_models_layout)
{
    const nnc_model *model = load_model(compile_recorder(0));
    CU_ASSERT(nnc_model_input_count(model) == 1 && nnc_model_output_count(model) == 1);
    CU_ASSERT(!nnc_model_input(model, 1) && !nnc_model_output(model, 1) && !nnc_model_state(model, 2));
    CU_ASSERT_EQUAL_FATAL(nnc_model_state_count(model), 2);
    const nnc_port *log = nnc_model_state(model, LOG_STATE);
    CU_ASSERT_STRING_EQUAL(log->name, "log");
    CU_ASSERT(log->axes[0].size == 2 && strcmp(log->axes[1].name, "length") == 0);
    CU_ASSERT_EQUAL(nnc_model_state_count(NULL), 0);
}

TEST(states_grow_and_outlast_failures)
{
    nnc_context *context = new_recorder(0);
    uint64_t seed = 1;
    for (int64_t length = 0; length < 3000;) {
        int64_t count = random_between(&seed, 0, 60);
        ASSERT_FAILS(record(context, -1, count + 1), NNC_ERROR_ARGUMENT, "negative");
        CU_ASSERT(has_recorded(context, length));
        CU_ASSERT_EQUAL(record(context, length, count), NNC_OK);
        length += count;
    }
    CU_ASSERT(nnc_context_reset(context) == NNC_OK && has_recorded(context, 0));
    CU_ASSERT(record(context, 0, 3) == NNC_OK && has_recorded(context, 3));
}

TEST(a_short_output_buffer_does_not_advance_the_states)
{
    nnc_context *context = new_recorder(0);
    CU_ASSERT_EQUAL(record(context, 0, 2), NNC_OK);
    int32_t data[2] = {0};
    nnc_tensor input = {NNC_INT32, 2, {2, 1}, data}, output = {.data = &(int32_t){0}, .capacity = 1};
    ASSERT_FAILS(nnc_run(context, &input, 1, &output, 1, NULL), NNC_ERROR_CAPACITY, "needs");
    CU_ASSERT(has_recorded(context, 2));
}

TEST(a_context_forks_through_get_and_set)
{
    nnc_context *first = new_recorder(0), *second = new_recorder(0);
    CU_ASSERT_EQUAL(record(first, 0, 40), NNC_OK);
    for (size_t i = 0; i < 2; i++) {
        nnc_tensor state = {0};
        CU_ASSERT_EQUAL(nnc_state_get(first, i, &state), NNC_OK);
        CU_ASSERT_EQUAL(nnc_state_set(second, i, &state), NNC_OK);
        CU_ASSERT_EQUAL(nnc_state_set(first, i, &state), NNC_OK);
    }
    CU_ASSERT(record(second, 40, 100) == NNC_OK && has_recorded(second, 140));
    CU_ASSERT(has_recorded(first, 40));
}

TEST(a_state_is_copied_to_a_buffer_that_is_large_enough)
{
    nnc_context *context = new_recorder(0);
    CU_ASSERT_EQUAL(record(context, 0, 3), NNC_OK);
    int32_t data[6] = {0};
    nnc_tensor log = {.data = data, .capacity = sizeof data - 1};
    ASSERT_FAILS(nnc_state_get(context, LOG_STATE, &log), NNC_ERROR_CAPACITY, "needs 24 bytes");
    CU_ASSERT(log.rank == 2 && log.shape[1] == 3 && data[1] == 0);
    log.capacity++;
    CU_ASSERT_EQUAL(nnc_state_get(context, LOG_STATE, &log), NNC_OK);
    CU_ASSERT(memcmp(data, (int32_t[]){0, 1, 2, 0, 2, 4}, sizeof data) == 0);
}

TEST(wrong_arguments_change_nothing)
{
    nnc_context *context = new_recorder(0);
    CU_ASSERT_EQUAL(record(context, 0, 3), NNC_OK);
    int32_t data[3] = {0};
    const struct {
        nnc_tensor tensor;
        const char *message;
    } cases[] = {
        {{NNC_FLOAT32, 2, {2, 1}, data}, "is float32"},
        {{NNC_INT32, 99, {2, 1}, data}, "rank 99"},
        {{NNC_INT32, 2, {1, 2}, data}, "takes [2, length]"},
        {{NNC_INT32, 2, {2, -1}, data}, "shape [2, -1]"},
        {{NNC_INT32, 2, {2, INT64_MAX}, data}, "was given shape"},
        {{NNC_INT32, 2, {2, 1}}, "no data"},
        {{NNC_INT32, 2, {2, 1}, (char *)data + 1}, "not aligned"},
        {{NNC_INT32, 2, {2, 1}, data, .device = 1}, "device 1"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        ASSERT_FAILS(nnc_state_set(context, LOG_STATE, &cases[i].tensor), NNC_ERROR_ARGUMENT,
                     cases[i].message);
    ASSERT_FAILS(nnc_state_get(context, 2, &(nnc_tensor){0}), NNC_ERROR_ARGUMENT, "no state 2");
    ASSERT_FAILS(nnc_state_get(context, LOG_STATE, &(nnc_tensor){.capacity = 99}), NNC_ERROR_ARGUMENT,
                 "no data");
    ASSERT_FAILS(nnc_state_set(context, LOG_STATE, NULL), NNC_ERROR_ARGUMENT, "a tensor");
    ASSERT_FAILS(nnc_state_get(NULL, LOG_STATE, &(nnc_tensor){0}), NNC_ERROR_ARGUMENT, "a context");
    ASSERT_FAILS(nnc_context_reset(NULL), NNC_ERROR_ARGUMENT, "a context");
    CU_ASSERT(has_recorded(context, 3));
}
