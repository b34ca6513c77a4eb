/* What the queue asks of the driver: a mock that only writes down the launches, in the order that they
 * run. */
#include <stdlib.h>

#include "runtime/cuda/graphs.h"
#include "runtime/cuda/queue.h"
#include "support/list.h"
#include "tests/unit/runtime/fixture.h"

enum { KERNELS = 3, WIDE_KERNEL = 2, MOST_BLOCKS = 1000 };

typedef struct {
    int64_t kernel, blocks, argument;
} Step;

typedef LIST(Step) Steps;

static struct {
    Steps done;
    int launches, replays, builds, patches, live_graphs, longest_graph;
    int failing_launch;
    int done_before_copy;
} seen;

static Step step_of(CudaFunction function, unsigned blocks, void **parameters)
{
    return (Step){*(const int64_t *)function, blocks, ((const int64_t *)parameters[0])[2]};
}

static CudaResult launch_kernel(CudaFunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                CudaStream stream, void **parameters, void **extra)
{
    (void)grid_y, (void)grid_z, (void)block_x, (void)block_y, (void)block_z, (void)shared_bytes, (void)stream,
        (void)extra;
    if (++seen.launches == seen.failing_launch)
        return CUDA_INVALID_VALUE;
    PUSH(seen.done, step_of(function, grid_x, parameters));
    return CUDA_OK;
}

/* A graph is its steps, and is its own executable. A node is a position in it. */
static CudaResult create_graph(CudaGraph *graph, unsigned flags)
{
    (void)flags;
    *graph = (CudaGraph)NEW(Steps);
    seen.live_graphs++;
    return CUDA_OK;
}

static CudaResult add_node(CudaNode *node, CudaGraph graph, const CudaNode *earlier, size_t earlier_count,
                           const CudaLaunch *launch)
{
    Steps *steps = (Steps *)graph;
    CU_ASSERT(steps->count ? earlier_count == 1 && *(int *)earlier[0] == steps->count - 1 : !earlier_count);
    *node = duplicate(&steps->count, 1, sizeof steps->count);
    PUSH(*steps, step_of(launch->function, launch->grid[0], launch->parameters));
    seen.longest_graph = steps->count > seen.longest_graph ? steps->count : seen.longest_graph;
    return CUDA_OK;
}

static CudaResult instantiate(CudaExecutable *executable, CudaGraph graph, unsigned long long flags)
{
    (void)flags;
    *executable = (CudaExecutable)graph;
    seen.builds++;
    return CUDA_OK;
}

static CudaResult patch_node(CudaExecutable executable, CudaNode node, const CudaLaunch *launch)
{
    ((Steps *)executable)->at[*(int *)node] = step_of(launch->function, launch->grid[0], launch->parameters);
    seen.patches++;
    return CUDA_OK;
}

static CudaResult launch_graph(CudaExecutable executable, CudaStream stream)
{
    (void)stream;
    EACH (step, *(Steps *)executable)
        PUSH(seen.done, step);
    seen.replays++;
    return CUDA_OK;
}

static CudaResult destroy_graph(CudaGraph graph)
{
    (void)graph;
    seen.live_graphs--;
    return CUDA_OK;
}

/* The rest of the driver does as little as it can. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define IDLE_CALL(name, parameters)                                                                          \
    static CudaResult idle_##name parameters                                                                 \
    {                                                                                                        \
        return CUDA_OK;                                                                                      \
    }
CUDA_CALLS(IDLE_CALL)
#define IDLE_MEMBER(name, parameters) .name = idle_##name,

static CudaResult allocate_pinned(void **data, size_t bytes)
{
    *data = aligned_alloc(NNC_ABI_ALIGNMENT, bytes);
    return CUDA_OK;
}

static CudaResult free_pinned(void *data)
{
    free(data);
    return CUDA_OK;
}

static CudaResult allocate_on_device(CudaAddress *address, size_t bytes)
{
    *address = address_of_pointer(allocate(bytes, 1));
    return CUDA_OK;
}

static CudaResult copy_on_device(CudaAddress to, CudaAddress from, size_t bytes, CudaStream stream)
{
    seen.done_before_copy = seen.done.count;
    return CUDA_OK;
}

static Gpu *mock_gpu(void)
{
    static const nnc_abi_cuda_kernel kernels[KERNELS] = {
        {.arguments = 1}, {.arguments = 1}, {.arguments = NNC_ABI_CUDA_ARGUMENTS}};
    static const int64_t numbers[KERNELS] = {0, 1, 2};
    static const struct Named {
        nnc_abi_descriptor descriptor;
        nnc_abi_path path;
        nnc_abi_string site;
        char name[8];
    } named = {{.paths = {offsetof(struct Named, path), 1}},
               {.sites = {offsetof(struct Named, site), 1}},
               offsetof(struct Named, name),
               "layer"};
    Gpu *gpu = NEW(Gpu);
    *gpu = (Gpu){{CUDA_CALLS(IDLE_MEMBER)},
                 .max_blocks = MOST_BLOCKS,
                 .descriptor = &named.descriptor,
                 .kernels = kernels,
                 .functions = NEW_ARRAY(CudaFunction, KERNELS)};
    for (int i = 0; i < KERNELS; i++)
        gpu->functions[i] = (CudaFunction)&numbers[i];
    Driver *driver = &gpu->driver;
    driver->cuLaunchKernel = launch_kernel;
    driver->cuGraphCreate = create_graph;
    driver->cuGraphAddKernelNode_v2 = add_node;
    driver->cuGraphInstantiateWithFlags = instantiate;
    driver->cuGraphExecKernelNodeSetParams_v2 = patch_node;
    driver->cuGraphLaunch = launch_graph;
    driver->cuGraphDestroy = destroy_graph;
    driver->cuMemAlloc_v2 = allocate_on_device;
    driver->cuMemcpyDtoDAsync_v2 = copy_on_device;
    driver->cuMemAllocHost_v2 = allocate_pinned;
    driver->cuMemFreeHost = free_pinned;
    return gpu;
}

static Queue *open_queue(void)
{
    static const Observer nobody = {0};
    memset(&seen, 0, sizeof seen);
    Queue *queue;
    CU_ASSERT_EQUAL(nnc_queue_create(mock_gpu(), &nobody, &queue), NNC_OK);
    nnc_queue_open(queue, NULL);
    return queue;
}

static void free_queue(Queue *queue)
{
    nnc_queue_free(queue);
    CU_ASSERT_EQUAL(seen.live_graphs, 0);
}

static nnc_status enqueue(Queue *queue, Step step)
{
    static int64_t arguments[NNC_ABI_CUDA_ARGUMENTS];
    arguments[0] = step.argument;
    return nnc_queue_launch(queue, 0, step.kernel, arguments, step.blocks, NULL);
}

/* However they were launched, exactly these must have run. */
static void run_steps(Queue *queue, Steps steps)
{
    seen.done.count = 0;
    bool accepted = true;
    EACH (step, steps)
        accepted &= enqueue(queue, step) == NNC_OK;
    CU_ASSERT(accepted && nnc_queue_wait(queue, NNC_OK) == NNC_OK);
    CU_ASSERT(seen.done.count == steps.count &&
              memcmp(seen.done.at, steps.at, sizeof(Step) * (size_t)steps.count) == 0);
}

static Steps steps_for(int count, int64_t blocks)
{
    Steps steps = {0};
    for (int i = 0; i < count; i++)
        PUSH(steps, (Step){i % 2, blocks, i});
    return steps;
}

TEST(a_record_is_launched_then_built_then_replayed_then_patched)
{
    Queue *queue = open_queue();
    Steps steps = steps_for(8, 1);
    run_steps(queue, steps);
    CU_ASSERT(seen.launches == 8 && seen.builds == 0);
    run_steps(queue, steps);
    run_steps(queue, steps);
    CU_ASSERT(seen.builds == 1 && seen.replays == 2 && seen.patches == 0);
    steps.at[2].blocks++;
    steps.at[7].argument++;
    run_steps(queue, steps);
    run_steps(queue, steps);
    CU_ASSERT(seen.launches == 8 && seen.builds == 1 && seen.replays == 4 && seen.patches == 2);
    steps.at[0].kernel = 1;
    run_steps(queue, steps);
    CU_ASSERT(seen.launches == 16 && seen.patches == 2);
    free_queue(queue);
}

TEST(shapes_that_take_turns_each_have_a_graph_and_the_least_recent_goes)
{
    Queue *queue = open_queue();
    for (int round = 0; round < 4; round++)
        for (int blocks = 1; blocks <= MAX_GRAPHS; blocks++)
            run_steps(queue, steps_for(4, blocks));
    CU_ASSERT(seen.builds == MAX_GRAPHS && seen.replays == 3 * MAX_GRAPHS && seen.patches == 0);
    for (int blocks = 100; blocks < 200; blocks++) {
        run_steps(queue, steps_for(4, 1));
        run_steps(queue, steps_for(4, blocks));
    }
    CU_ASSERT(seen.builds == MAX_GRAPHS && seen.replays == 3 * MAX_GRAPHS + 100 && seen.live_graphs == 1);
    free_queue(queue);
}

TEST(records_that_are_alike_and_take_turns_stop_patching)
{
    Queue *queue = open_queue();
    Steps steps = steps_for(8, 1);
    for (int run = 0; run < 30; run++) {
        seen.patches = run == 9 ? 0 : seen.patches;
        steps.at[7].argument = run % 3;
        run_steps(queue, steps);
    }
    CU_ASSERT(seen.launches == 8 && seen.builds == 3 && seen.patches == 0);
    free_queue(queue);
}

TEST(random_records_run_as_they_were_given)
{
    Queue *queue = open_queue();
    uint64_t seed = 1;
    for (int run = 0; run < 3000; run++) {
        Steps steps = steps_for((int)random_between(&seed, 1, 7), random_between(&seed, 1, 3));
        for (int64_t changes = random_between(&seed, 0, 2); changes > 0; changes--) {
            Step *step = &steps.at[random_between(&seed, 0, steps.count - 1)];
            step->argument = random_between(&seed, 0, 9);
            step->kernel = random_between(&seed, 0, 9) ? step->kernel : random_between(&seed, 0, KERNELS - 1);
        }
        run_steps(queue, steps);
        CU_ASSERT(seen.live_graphs <= MAX_GRAPHS);
    }
    CU_ASSERT(seen.builds > MAX_GRAPHS && seen.patches > 100 && seen.launches > 100);
    free_queue(queue);
}

TEST(a_long_record_is_flushed_in_parts)
{
    Queue *queue = open_queue();
    Steps many = steps_for(5 * MAX_LAUNCHES + 3, 1), wide = steps_for(MAX_LAUNCHES, 1);
    for (int i = 0; i < wide.count; i++)
        wide.at[i].kernel = WIDE_KERNEL;
    for (int run = 0; run < 2; run++)
        run_steps(queue, wide);
    CU_ASSERT(seen.longest_graph > 1 &&
              seen.longest_graph <= MAX_RECORD_BYTES / (8 * NNC_ABI_CUDA_ARGUMENTS));
    for (int run = 0; run < 2; run++)
        run_steps(queue, many);
    CU_ASSERT_EQUAL(seen.longest_graph, MAX_LAUNCHES);
    free_queue(queue);
}

TEST(a_buffer_moves_only_after_what_writes_it)
{
    Queue *queue = open_queue();
    Buffer buffer = {.queue = queue};
    CU_ASSERT(nnc_buffer_reserve(&buffer, 64, 0) && enqueue(queue, (Step){0, 1}) == NNC_OK);
    CU_ASSERT(nnc_buffer_reserve(&buffer, 1000, 64) && seen.done_before_copy == 1);
    nnc_buffer_free(&buffer);
    free_queue(queue);
}

TEST(too_many_blocks_and_a_refused_launch_are_errors_that_pass)
{
    Queue *queue = open_queue();
    ASSERT_FAILS(enqueue(queue, (Step){0, MOST_BLOCKS + 1}), NNC_ERROR_ARGUMENT, "'layer' needs 1001 blocks");
    ASSERT_FAILS(enqueue(queue, (Step){0, INT64_C(1) << 32}), NNC_ERROR_ARGUMENT, "at most 1000");
    seen.failing_launch = 2;
    Steps steps = steps_for(4, MOST_BLOCKS);
    EACH (step, steps)
        CU_ASSERT_EQUAL(enqueue(queue, step), NNC_OK);
    ASSERT_FAILS(nnc_queue_submit(queue), NNC_ERROR_DEVICE, "cuLaunchKernel");
    CU_ASSERT_EQUAL(seen.done.count, 1);
    run_steps(queue, steps);
    free_queue(queue);
}
