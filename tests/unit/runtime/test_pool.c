/* The pool by itself, with kernels written in C so that ThreadSanitizer sees into them. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/pool.h"
#include "tests/unit/unit.h"

enum { MOST_TASKS = 5000, MOST_THREADS = 64, LONGER_THAN_A_SPIN_US = 3000 };

static int visits[MOST_TASKS];
static int64_t tasks_of_thread[MOST_THREADS];
static atomic_int short_calls;

/* Its argument is the grain. */
static void visit(nnc_abi_call *call, const int64_t *arguments, int64_t begin, int64_t end, void *scratch)
{
    (void)call;
    short_calls += end - begin < arguments[0];
    *(int64_t *)scratch += end - begin;
    for (int64_t task = begin; task < end; task++)
        visits[task]++;
}

static void launch(nnc_pool *pool, nnc_abi_kernel *kernel, int64_t tasks, int64_t grain)
{
    nnc_pool_run(pool, &(Job){kernel, NULL, &grain, tasks, (char *)tasks_of_thread, sizeof(int64_t)}, grain);
}

static bool visits_each_once(nnc_pool *pool, int64_t tasks, int64_t grain)
{
    launch(pool, visit, tasks, grain);
    int64_t total = 0;
    bool right = short_calls == 0;
    for (int64_t task = 0; task < tasks; task++)
        right &= visits[task]-- == 1;
    for (int thread = 0; thread < nnc_pool_threads(pool); thread++) {
        total += tasks_of_thread[thread];
        tasks_of_thread[thread] = 0;
    }
    return right && total == tasks;
}

static nnc_pool *acquired_pool(int threads)
{
    nnc_pool *pool;
    if (nnc_pool_create(threads, &pool) != NNC_OK || !nnc_pool_acquire(pool))
        fail("no pool");
    return pool;
}

TEST(every_task_runs_exactly_once)
{
    static const int sizes[] = {1, 2, 3, 7, MOST_THREADS};
    uint64_t seed = 1;
    for (int i = 0; i < LENGTH(sizes); i++) {
        nnc_pool *pool = acquired_pool(sizes[i]);
        for (int trial = 0; trial < 2000; trial++) {
            int64_t tasks = random_between(&seed, 1, trial % 2 ? 20 : MOST_TASKS);
            CU_ASSERT(visits_each_once(pool, tasks, trial % 3 ? 1 : random_between(&seed, 1, tasks)));
            if (trial % 200 == 0)
                usleep(LONGER_THAN_A_SPIN_US);
        }
        nnc_pool_free(pool);
    }
}

static atomic_int arrivals;
static pthread_t runner_of[MOST_THREADS];

/* Ends only when there is a thread for each task. */
static void meet(nnc_abi_call *call, const int64_t *arguments, int64_t begin, int64_t end, void *scratch)
{
    (void)call, (void)arguments, (void)end, (void)scratch;
    runner_of[begin] = pthread_self();
    for (arrivals++; arrivals % 4;)
        usleep(100);
}

TEST(sleeping_workers_wake_and_keep_their_shares)
{
    nnc_pool *pool = acquired_pool(4);
    launch(pool, meet, 4, 1);
    pthread_t *earlier = duplicate(runner_of, 4, sizeof(pthread_t));
    usleep(LONGER_THAN_A_SPIN_US);
    launch(pool, meet, 4, 1);
    CU_ASSERT(pthread_equal(runner_of[0], pthread_self()));
    for (int task = 1; task < 4; task++)
        CU_ASSERT(pthread_equal(runner_of[task], earlier[task]));
    nnc_pool_free(pool);
}

static atomic_int detained, detaining;

static void detain(int number)
{
    (void)number;
    for (detained++; detaining;)
        usleep(100);
}

TEST(a_launch_does_not_wait_for_absent_workers)
{
    nnc_pool *pool = acquired_pool(4);
    launch(pool, meet, 4, 1);
    /* Workers leave this signal unblocked for profilers. */
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = detain}, NULL);
    detaining = true;
    for (int worker = 1; worker < 4; worker++)
        pthread_kill(runner_of[worker], SIGPROF);
    while (detained < 3)
        usleep(100);
    CU_ASSERT(visits_each_once(pool, 1000, 1));
    detaining = false;
    launch(pool, meet, 4, 1);
    nnc_pool_free(pool);
}

TEST(one_run_has_the_pool_at_a_time)
{
    nnc_pool *pool = acquired_pool(2);
    CU_ASSERT(!nnc_pool_acquire(pool));
    nnc_pool_release(pool);
    CU_ASSERT(nnc_pool_acquire(pool));
    nnc_pool_free(pool);
}

TEST(a_child_of_fork_gets_workers_of_its_own)
{
#ifdef __SANITIZE_THREAD__
    puts("skipped: ThreadSanitizer cannot follow threads that start after a fork");
    return;
#endif
    nnc_pool *pool = acquired_pool(4), *unused_in_child = acquired_pool(4);
    launch(pool, meet, 4, 1);
    launch(unused_in_child, meet, 4, 1);
    pid_t child = fork();
    if (child == 0) {
        nnc_pool_free(unused_in_child);
        if (!nnc_pool_acquire(pool))
            _exit(1);
        launch(pool, meet, 4, 1);
        bool right = visits_each_once(pool, 1000, 1);
        nnc_pool_free(pool);
        _exit(!right);
    }
    int status = -1;
    CU_ASSERT(waitpid(child, &status, 0) == child && status == 0);
    CU_ASSERT(visits_each_once(pool, 1000, 1));
    nnc_pool_free(pool);
    nnc_pool_free(unused_in_child);
}
