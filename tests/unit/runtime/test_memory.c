/* When a context allocates, and what happens when it cannot. */
#include <malloc.h>
#include <stdlib.h>

#include "runtime/buffer.h"
#include "tests/unit/runtime/fixture.h"

static _Atomic int allocations, doomed; /* LLVM's threads allocate too */

/* Takes the place of the C library's, which is where all of a run's memory comes from. */
void *aligned_alloc(size_t alignment, size_t size)
{
    void *memory;
    alignment = alignment < sizeof memory ? sizeof memory : alignment; /* as posix_memalign needs */
    return ++allocations == doomed || posix_memalign(&memory, alignment, size) ? NULL : memory;
}

static bool runs_without_allocating(nnc_context *context, int64_t rows)
{
    Call call = layers_call(rows, 1);
    int earlier = allocations;
    size_t in_use = mallinfo2().uordblks;
    return run_layers(context, &call) == NNC_OK && allocations == earlier && mallinfo2().uordblks == in_use &&
           layers_are_right(&call, 1);
}

static nnc_context *one_thread(const nnc_model *model)
{
    return open_context(model, (nnc_context_options){.threads = 1});
}

TEST(shapes_no_larger_than_before_need_no_allocation)
{
    nnc_context *context = one_thread(load_model(compile_layers(0, 1)));
    CU_ASSERT_EQUAL(nnc_context_workspace_bytes(context), 0);
    CU_ASSERT(!runs_without_allocating(context, 100));
    CU_ASSERT(nnc_context_workspace_bytes(context) >= (int64_t)sizeof(float[100][WIDTH]));
    CU_ASSERT(runs_without_allocating(context, 100));
    CU_ASSERT(runs_without_allocating(context, 7));
    CU_ASSERT(runs_without_allocating(context, 100));
}

TEST(a_prepared_context_never_allocates)
{
    const nnc_model *model = load_model(compile_layers(50, 1));
    nnc_context *context = one_thread(model);
    CU_ASSERT_EQUAL(nnc_context_prepare(context), NNC_OK);
    for (int rows = 0; rows <= 50; rows++)
        CU_ASSERT(runs_without_allocating(context, rows));
    CU_ASSERT_EQUAL(nnc_context_workspace_bytes(context), nnc_model_workspace_bytes(model, 1));
}

TEST(a_model_without_bounds_cannot_be_prepared)
{
    const nnc_model *model = load_model(compile_layers(INT64_MAX, 1));
    CU_ASSERT_EQUAL(nnc_model_workspace_bytes(model, 1), NNC_UNKNOWN);
    ASSERT_FAILS(nnc_context_prepare(one_thread(model)), NNC_ERROR_ARGUMENT, "--dim");
    Call huge = layers_call(1, 1);
    huge.inputs[0].shape[0] = huge.inputs[1].shape[0] = INT64_MAX / 4;
    ASSERT_FAILS(run_layers(one_thread(model), &huge), NNC_ERROR_ARGUMENT, "overflows");
}

TEST(the_caller_can_supply_the_workspace)
{
    const nnc_model *model = load_model(compile_layers(50, 1));
    size_t bytes = (size_t)nnc_model_workspace_bytes(model, 2);
    char *memory = aligned_alloc(NNC_WORKSPACE_ALIGNMENT, bytes);
    defer(free, memory);
    nnc_context_options options = {sizeof options, .workspace = memory, .workspace_bytes = bytes - 1,
                                   .threads = 2};
    nnc_context *context;
    ASSERT_FAILS(nnc_context_create(model, &options, &context), NNC_ERROR_ARGUMENT, "the workspace has");
    options.workspace_bytes = bytes;
    options.workspace = memory + 8;
    ASSERT_FAILS(nnc_context_create(model, &options, &context), NNC_ERROR_ARGUMENT, "not aligned");
    options.workspace = memory;
    context = open_context(model, options);
    Call call = layers_call(50, 1);
    for (int i = 0; i < 2; i++)
        call.outputs[i] =
            (nnc_tensor){.data = NEW_ARRAY(float, 50 * WIDTH), .capacity = sizeof(float[50][WIDTH])};
    int earlier = allocations;
    CU_ASSERT(run_layers(context, &call) == NNC_OK && layers_are_right(&call, 1));
    CU_ASSERT_EQUAL(allocations, earlier);
}

TEST(each_allocation_may_fail)
{
    const nnc_model *model = load_model(compile_layers(0, 1));
    int failures = 0;
    for (int nth = 1; nth < 10; nth++) {
        nnc_context *context = one_thread(model);
        Call call = layers_call(20, 1);
        doomed = allocations + nth;
        nnc_status status = run_layers(context, &call);
        doomed = 0;
        failures += status != NNC_OK;
        CU_ASSERT(status == NNC_OK ? layers_are_right(&call, 1) : status == NNC_ERROR_MEMORY);
        CU_ASSERT(run_layers(context, &call) == NNC_OK && layers_are_right(&call, 1));
    }
    CU_ASSERT(failures >= 3);
}

static int allocations_to_record(nnc_context *context, int64_t first, int64_t end)
{
    int earlier = allocations;
    for (int64_t i = first; i < end; i++)
        CU_ASSERT_EQUAL(record(context, i, 1), NNC_OK);
    return allocations - earlier;
}

TEST(a_state_that_appends_moves_rarely_and_after_a_reset_never)
{
    nnc_context *context = one_thread(load_model(compile_recorder(0)));
    CU_ASSERT(allocations_to_record(context, 0, 2) > 0);
    CU_ASSERT(allocations_to_record(context, 2, 4000) <= 10);
    CU_ASSERT_EQUAL(nnc_context_reset(context), NNC_OK);
    CU_ASSERT_EQUAL(allocations_to_record(context, 0, 4000), 0);
    CU_ASSERT(has_recorded(context, 4000));
    ASSERT_FAILS(nnc_context_prepare(context), NNC_ERROR_ARGUMENT, "--dim");
}

TEST(preparing_keeps_bounded_states_and_gives_them_all_their_room)
{
    nnc_context *context = one_thread(load_model(compile_recorder(500)));
    CU_ASSERT_EQUAL(record(context, 0, 5), NNC_OK);
    CU_ASSERT_EQUAL(nnc_context_prepare(context), NNC_OK);
    int earlier = allocations;
    CU_ASSERT_EQUAL(allocations_to_record(context, 5, 500), 0);
    CU_ASSERT(record(context, 500, 500) == NNC_OK && allocations == earlier);
    ASSERT_FAILS(record(context, 1000, 1), NNC_ERROR_ARGUMENT, "has reached 1000");
    CU_ASSERT(has_recorded(context, 1000));
}

TEST(no_failed_allocation_loses_a_state)
{
    const nnc_model *model = load_model(compile_recorder(0));
    int failures = 0;
    for (int nth = 1; nth < 10; nth++) {
        nnc_context *context = one_thread(model);
        int64_t length = 0;
        doomed = allocations + nth;
        for (int64_t count = 1; count < 1000; count *= 5) {
            nnc_status status = record(context, length, count);
            CU_ASSERT(status == NNC_OK || status == NNC_ERROR_MEMORY);
            length += status == NNC_OK ? count : 0;
            failures += status != NNC_OK;
        }
        nnc_tensor large = {NNC_INT32, 2, {2, 1 << 14}, NEW_ARRAY(int32_t, 2 << 14)};
        doomed = allocations + 1;
        CU_ASSERT_EQUAL(nnc_state_set(context, LOG_STATE, &large), NNC_ERROR_MEMORY);
        CU_ASSERT(has_recorded(context, length));
    }
    CU_ASSERT(failures >= 4);
}

TEST(a_buffer_keeps_what_it_is_asked_to_and_moves_rarely)
{
    Buffer buffer = {0};
    CU_ASSERT_PTR_NOT_NULL(nnc_buffer_reserve(&buffer, 0, 0));
    int earlier = allocations;
    enum { STEP = 4096, STEPS = 1000 };
    for (int i = 0; i < STEPS; i++) {
        char *data = nnc_buffer_reserve(&buffer, (i + 1) * STEP, i * STEP);
        CU_ASSERT_FATAL(data && (uintptr_t)data % NNC_WORKSPACE_ALIGNMENT == 0);
        data[i * STEP] = (char)i;
    }
    CU_ASSERT(allocations - earlier < 40);
    CU_ASSERT(!nnc_buffer_reserve(&buffer, -1, 0) && !nnc_buffer_reserve(&buffer, INT64_MAX, STEP));
    for (int i = 0; i < STEPS; i++)
        CU_ASSERT_EQUAL(buffer.data[i * STEP], (char)i);
    nnc_buffer_free(&buffer);
}
