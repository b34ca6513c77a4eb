/* A launch is cut into chunks, and each thread has a share of them that depends only on the launch's size, so
 * the same rows stay in the same core's cache from layer to layer. A thread eats its share from the front,
 * and then steals from the back of the others'.
 *
 * Threads neither join nor leave a launch. The caller announces it in one word, which is all that a worker
 * needs to claim chunks, and then waits for chunks, not for workers: the share of one that is asleep or has
 * lost its core is simply stolen. A claim names its launch, so a worker that comes late claims nothing, and
 * one whose claim succeeds knows that the job stays put until it has reported those chunks. */
#include "runtime/pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/counter.h"
#include "runtime/error.h"
#include "runtime/machine.h"

enum {
    LINE_BYTES = 128, /* processors fetch cache lines in pairs */
    CHUNKS_PER_SHARE = 48,
    SERIAL_SHIFT = 16, /* announcements and claims hold the launch's serial number above this bit */
    TAKEN_BITS = 8,
    TAKEN_MASK = (1 << TAKEN_BITS) - 1,
};

_Static_assert(CHUNKS_PER_SHARE <= TAKEN_MASK && NNC_MAX_THREADS <= (1 << SERIAL_SHIFT) / CHUNKS_PER_SHARE,
               "counts of chunks fit below the serial number");

/* One thread's place. Seat 0 is the caller's. */
typedef struct {
    /* The latest launch to take from this share, and how many chunks are gone from its back and its front.
     * For any later launch the share is whole, so nobody has to reset it. */
    _Alignas(LINE_BYTES) _Atomic uint64_t claims;
    nnc_pool *pool;
    pthread_t thread;
} Seat;

struct nnc_pool {
    /* The serial number and the count of chunks. A launch of no chunks tells the workers to end. */
    _Alignas(LINE_BYTES) Counter announcement;
    Job job;

    _Alignas(LINE_BYTES) Counter finished; /* chunks that workers have run, ever */

    /* Only for the run that has the pool. */
    _Alignas(LINE_BYTES) _Atomic unsigned held_in; /* a generation, or 0 if the pool is free */
    unsigned started_in;
    int workers;
    uint64_t delegated; /* what `finished` reaches when the workers have nothing left */

    _Alignas(LINE_BYTES) int threads;
    Seat seats[];
};

/* What a thread knows of a launch before it has claimed anything. */
typedef struct {
    uint64_t serial;
    int chunks, shares;
} Launch;

/* Counts forks. Workers and holders of an earlier generation do not exist in this process. */
static unsigned generation = 1;

static void count_fork(void)
{
    generation++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

static Launch decode(const nnc_pool *pool, uint64_t announcement)
{
    int chunks = (int)(announcement % (1 << SERIAL_SHIFT));
    return (Launch){announcement >> SERIAL_SHIFT, chunks, chunks < pool->threads ? chunks : pool->threads};
}

static Launch announce(nnc_pool *pool, int chunks)
{
    uint64_t last = atomic_load_explicit(&pool->announcement.value, memory_order_relaxed);
    uint64_t next = ((last >> SERIAL_SHIFT) + 1) << SERIAL_SHIFT | (uint64_t)chunks;
    nnc_counter_add(&pool->announcement, next - last);
    return decode(pool, next);
}

/* Where part `index` starts when `total` is cut into `parts` that differ by at most one. */
static int64_t boundary(int64_t total, int parts, int index)
{
    return total / parts * index + total % parts * index / parts;
}

/* Claims a third of what is left of a share: few claims, and small ones last, when balance matters. Returns
 * how many chunks, and the first of them. */
static int claim(nnc_pool *pool, Launch launch, int share, bool from_front, int *first)
{
    int begin = share * launch.chunks / launch.shares;
    int end = (share + 1) * launch.chunks / launch.shares;
    _Atomic uint64_t *claims = &pool->seats[share].claims;
    uint64_t seen = atomic_load_explicit(claims, memory_order_relaxed);
    while (seen >> SERIAL_SHIFT <= launch.serial) {
        uint64_t current = seen >> SERIAL_SHIFT == launch.serial ? seen : launch.serial << SERIAL_SHIFT;
        int front = begin + (int)(current & TAKEN_MASK);
        int back = end - (int)(current >> TAKEN_BITS & TAKEN_MASK);
        int count = (back - front + 2) / 3;
        if (count == 0)
            break;
        if (atomic_compare_exchange_weak(claims, &seen,
                                         current + ((uint64_t)count << (from_front ? 0 : TAKEN_BITS)))) {
            *first = from_front ? front : back - count;
            return count;
        }
    }
    return 0;
}

/* Runs what is left of a share on the thread in seat `self`. Returns how many chunks that was. */
static uint64_t drain(nnc_pool *pool, Launch launch, int share, int self)
{
    const Job *job = &pool->job;
    uint64_t total = 0;
    for (int first, count; (count = claim(pool, launch, share, share == self, &first));
         total += (uint64_t)count)
        job->kernel(job->call, job->arguments, boundary(job->tasks, launch.chunks, first),
                    boundary(job->tasks, launch.chunks, first + count),
                    job->scratch + self * job->scratch_stride);
    return total;
}

/* A worker visits only the shares at a distance of 0, 1, 2, 4, ..., so that many cores do not all read each
 * other's lines. It reports after each, to keep its search out of the caller's wait. */
static void help(nnc_pool *pool, Launch launch, int self)
{
    for (int distance = 0; distance < launch.shares; distance += distance ? distance : 1) {
        uint64_t done = drain(pool, launch, (self + distance) % launch.shares, self);
        if (done)
            nnc_counter_add(&pool->finished, done);
    }
}

static void *work(void *argument)
{
    Seat *seat = argument;
    nnc_pool *pool = seat->pool;
    int self = (int)(seat - pool->seats);
    swap_float_mode(KERNEL_FLOAT_MODE);
    for (uint64_t seen = 0;;) {
        seen = nnc_counter_await(&pool->announcement, seen + 1);
        Launch launch = decode(pool, seen);
        if (launch.chunks == 0)
            return NULL;
        if (self < launch.shares)
            help(pool, launch, self);
    }
}

void nnc_pool_run(nnc_pool *pool, const Job *job, int64_t grain)
{
    int most = pool->threads * CHUNKS_PER_SHARE;
    int chunks = job->tasks / grain < most ? (int)(job->tasks / grain) : most;
    pool->job = *job;
    Launch launch = announce(pool, chunks);
    pool->delegated += (uint64_t)chunks - drain(pool, launch, 0, 0);
    for (int share = 1; share < launch.shares && atomic_load(&pool->finished.value) < pool->delegated;
         share++)
        pool->delegated -= drain(pool, launch, share, 0);
    nnc_counter_await(&pool->finished, pool->delegated);
}

/* A worker that cannot be started is no error: its share gets stolen. Signals are left to the application's
 * threads, except those that a thread raises itself. */
static void start_workers(nnc_pool *pool)
{
    /* After a fork these may show a launch of the parent's that was under way. */
    pool->announcement = pool->finished = (Counter){0};
    pool->delegated = 0;
    for (int i = 0; i < pool->threads; i++)
        pool->seats[i] = (Seat){.pool = pool};

    sigset_t blocked, earlier;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &blocked, &earlier);
    for (pool->workers = 0; pool->workers + 1 < pool->threads; pool->workers++) {
        Seat *seat = &pool->seats[pool->workers + 1];
        if (pthread_create(&seat->thread, NULL, work, seat) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
    pool->started_in = generation;
}

bool nnc_pool_acquire(nnc_pool *pool)
{
    unsigned holder = atomic_load_explicit(&pool->held_in, memory_order_relaxed);
    if (holder == generation || !atomic_compare_exchange_strong(&pool->held_in, &holder, generation))
        return false;
    if (pool->started_in != generation)
        start_workers(pool);
    return true;
}

void nnc_pool_release(nnc_pool *pool)
{
    atomic_store_explicit(&pool->held_in, 0, memory_order_release);
}

int nnc_pool_threads(const nnc_pool *pool)
{
    return pool->threads;
}

nnc_status nnc_pool_create(int threads, nnc_pool **pool)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!pool)
        return FAILURE(ARGUMENT, "nnc_pool_create needs a place for the pool");
    *pool = NULL;
    if (threads < 0 || threads > NNC_MAX_THREADS)
        return FAILURE(ARGUMENT, "the number of threads must be 1 to %d, or 0 for the default",
                       NNC_MAX_THREADS);
    pthread_once(&once, watch_forks);
    if (threads == 0)
        threads = nnc_default_threads();
    size_t bytes = sizeof(nnc_pool) + (size_t)threads * sizeof(Seat);
    *pool = aligned_alloc(LINE_BYTES, bytes);
    if (!*pool)
        return OUT_OF_MEMORY();
    memset(*pool, 0, bytes);
    (*pool)->threads = threads;
    return NNC_OK;
}

void nnc_pool_free(nnc_pool *pool)
{
    if (pool && pool->started_in == generation) {
        announce(pool, 0);
        for (int i = 1; i <= pool->workers; i++)
            pthread_join(pool->seats[i].thread, NULL);
    }
    free(pool);
}
