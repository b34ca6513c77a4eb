/* The pool by itself, with kernels written in C so that ThreadSanitizer sees into them. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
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

static bool visits_each_once(nnc_pool *pool, int64_t tasks, int64_t grain)
{
    nnc_pool_run(pool, &(Job){visit, NULL, &grain, tasks, (char *)tasks_of_thread, sizeof(int64_t)}, grain);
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
    static const int sizes[] = {1, 2, 3, 7, 22, MOST_THREADS};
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

/* Its arguments are a range of tasks, which end only when there is a thread for each. */
static void meet(nnc_abi_call *call, const int64_t *arguments, int64_t begin, int64_t end, void *scratch)
{
    (void)call, (void)end, (void)scratch;
    if (begin < arguments[0])
        return;
    runner_of[begin] = pthread_self();
    for (arrivals++; arrivals < arguments[1] - arguments[0];)
        usleep(100);
}

static void hold_meeting(nnc_pool *pool, int64_t first)
{
    int64_t range[] = {first, nnc_pool_threads(pool)};
    arrivals = 0;
    nnc_pool_run(pool, &(Job){meet, NULL, range, range[1], (char *)tasks_of_thread, 0}, 1);
}

TEST(sleeping_workers_wake_and_keep_their_shares)
{
    for (int threads = 2; threads <= MOST_THREADS; threads *= 2) {
        nnc_pool *pool = acquired_pool(threads);
        hold_meeting(pool, 0);
        pthread_t *earlier = duplicate(runner_of, (size_t)threads, sizeof(pthread_t));
        usleep(LONGER_THAN_A_SPIN_US);
        hold_meeting(pool, 0);
        CU_ASSERT(pthread_equal(runner_of[0], pthread_self()));
        for (int task = 1; task < threads; task++)
            CU_ASSERT(pthread_equal(runner_of[task], earlier[task]));
        nnc_pool_free(pool);
    }
}

static int64_t processor_ns_from(int first_worker)
{
    int64_t total = 0;
    for (int worker = first_worker; worker < MOST_THREADS; worker++) {
        clockid_t clock = 0;
        struct timespec used = {0};
        CU_ASSERT(pthread_getcpuclockid(runner_of[worker], &clock) == 0 && clock_gettime(clock, &used) == 0);
        total += used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
    }
    return total;
}

TEST(a_small_launch_leaves_the_other_workers_asleep)
{
    enum { SHARES = 7, GRAIN = 100 };
    nnc_pool *pool = acquired_pool(MOST_THREADS);
    hold_meeting(pool, 0);
    bool undisturbed = false;
    for (int attempts = 0; attempts < 200 && !undisturbed; attempts++) { /* until they have fallen asleep */
        int64_t before = processor_ns_from(SHARES);
        CU_ASSERT(visits_each_once(pool, (int64_t)SHARES * GRAIN, GRAIN));
        usleep(LONGER_THAN_A_SPIN_US);
        undisturbed = processor_ns_from(SHARES) == before;
    }
    CU_ASSERT(undisturbed);
    nnc_pool_free(pool);
}

static atomic_int detained, detaining;

static void detain(int number)
{
    (void)number;
    for (detained++; detaining;)
        usleep(100);
}

/* A pool whose first workers are held up until `detaining` is cleared. */
static nnc_pool *pool_without(int workers)
{
    nnc_pool *pool = acquired_pool(MOST_THREADS);
    hold_meeting(pool, 0);
    /* Workers leave this signal unblocked for profilers. */
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = detain}, NULL);
    detained = 0;
    detaining = true;
    for (int worker = 1; worker <= workers; worker++)
        pthread_kill(runner_of[worker], SIGPROF);
    while (detained < workers)
        usleep(100);
    return pool;
}

TEST(a_launch_does_not_wait_for_absent_workers)
{
    nnc_pool *pool = pool_without(MOST_THREADS - 1);
    CU_ASSERT(visits_each_once(pool, 1000, 1));
    detaining = false;
    hold_meeting(pool, 0);
    nnc_pool_free(pool);
}

TEST(an_absent_worker_does_not_keep_a_launch_from_others)
{
    nnc_pool *pool = pool_without(1);
    hold_meeting(pool, 2);
    CU_ASSERT_EQUAL(arrivals, MOST_THREADS - 2);
    detaining = false;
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
    hold_meeting(pool, 0);
    hold_meeting(unused_in_child, 0);
    pid_t child = fork();
    if (child == 0) {
        nnc_pool_free(unused_in_child);
        if (!nnc_pool_acquire(pool))
            _exit(1);
        hold_meeting(pool, 0);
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
