/* Models on many threads. */
#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdio.h>

#include "tests/unit/runtime/fixture.h"

enum { ROWS = 1501, CALLERS = 8 };

static void *result_with(const nnc_model *model, int threads, Call *call)
{
    if (run_layers(open_context(model, (nnc_context_options){.threads = threads}), call) != NNC_OK)
        fail("%s", nnc_last_error());
    return call->outputs[1].data;
}

TEST(every_number_of_threads_gives_the_same_bits)
{
    const nnc_model *model = load_model(compile_layers(0, 1.1F));
    Call call = layers_call(ROWS, 1);
    const void *expected = result_with(model, 1, &call);
    CU_ASSERT(layers_are_right(&call, 1.1F));
    for (int threads = 2; threads <= 64; threads += threads / 2)
        CU_ASSERT(memcmp(result_with(model, threads, &call), expected, sizeof(float[ROWS])) == 0);
}

TEST(the_callers_floating_point_mode_is_ignored_and_kept)
{
    const nnc_model *model = load_model(compile_layers(0, 1.1F));
    Call call = layers_call(ROWS, 1);
    const void *expected = result_with(model, 1, &call);
    fesetround(FE_UPWARD);
    const void *actual = result_with(model, 3, &call);
    volatile float smallest = FLT_MIN, one = 1;
    CU_ASSERT(smallest / 2 > 0 && one + smallest > one);
    fesetround(FE_TONEAREST);
    CU_ASSERT(memcmp(actual, expected, sizeof(float[ROWS])) == 0);
}

TEST(denormals_are_flushed_on_every_thread)
{
    Call call = layers_call(ROWS, 1);
    for (int i = 0; i < ROWS * WIDTH; i++)
        ((float *)call.inputs[0].data)[i] = ((float *)call.inputs[1].data)[i] = FLT_MIN / 4;
    const float *sums = result_with(load_model(compile_layers(0, 1)), 3, &call);
    for (int row = 0; row < ROWS; row++)
        CU_ASSERT_EQUAL(sums[row], 0);
}

typedef struct {
    pthread_t thread;
    nnc_context *context;
    Call call;
    int wrong;
} Caller;

/* Mixes in a failure of its own, to show that messages do not cross between threads. */
static void *call_repeatedly(void *argument)
{
    Caller *caller = argument;
    Call bad = caller->call;
    bad.inputs[0].rank = (int32_t)bad.inputs[0].shape[0];
    char message[32];
    snprintf(message, sizeof message, "has rank %d,", bad.inputs[0].rank);
    for (int i = 0; i < 20; i++) {
        nnc_status status = run_layers(caller->context, &bad);
        caller->wrong +=
            run_layers(caller->context, &caller->call) != NNC_OK || !layers_are_right(&caller->call, 1);
        caller->wrong += !failed_with(status, NNC_ERROR_ARGUMENT, message);
    }
    return NULL;
}

static void run_from_many_threads(nnc_context_options options)
{
    const nnc_model *model = load_model(compile_layers(0, 1));
    Caller *callers = NEW_ARRAY(Caller, CALLERS);
    for (int i = 0; i < CALLERS; i++)
        callers[i] =
            (Caller){.context = open_context(model, options), .call = layers_call(ROWS + i, (uint64_t)i)};
    for (int i = 0; i < CALLERS; i++)
        CU_ASSERT_FATAL(pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]) == 0);
    for (int i = 0; i < CALLERS; i++) {
        pthread_join(callers[i].thread, NULL);
        CU_ASSERT_EQUAL(callers[i].wrong, 0);
    }
}

TEST(eight_threads_run_one_model)
{
    run_from_many_threads((nnc_context_options){.threads = 2});
}

static void free_pool(void *pool)
{
    nnc_pool_free(pool);
}

TEST(eight_threads_share_one_pool)
{
    nnc_pool *pool;
    CU_ASSERT_FATAL(nnc_pool_create(3, &pool) == NNC_OK);
    defer(free_pool, pool);
    run_from_many_threads((nnc_context_options){.pool = pool});
}
