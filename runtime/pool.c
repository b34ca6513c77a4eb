/* A launch is cut into chunks, and each thread has a share of them that depends only on the launch's size, so
 * the same rows stay in the same core's cache from layer to layer. A thread eats its share from the front,
 * and then steals from the back of the others'.
 *
 * Threads neither join nor leave a launch. One word announces it, which is all that a worker needs to claim
 * chunks, and the caller waits for chunks, not for workers: the share of one that is asleep or has lost its
 * core is simply stolen. A claim names its launch, so a worker that comes late claims nothing, and one whose
 * claim succeeds knows that the job stays put until it has reported those chunks.
 *
 * The shares form a tree, as in a heap, so that no cache line has more than a few users. Whoever first claims
 * from a share announces the launch to the threads of its children, and finished chunks are summed upwards.
 * Threads without a share hear nothing. */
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
    FAN_OUT = 4,
    SERIAL_SHIFT = 16, /* announcements and claims hold the launch's serial number above this bit */
    TAKEN_BITS = 8,
    TAKEN_MASK = (1 << TAKEN_BITS) - 1,
};

_Static_assert(CHUNKS_PER_SHARE <= TAKEN_MASK && NNC_MAX_THREADS <= (1 << SERIAL_SHIFT) / CHUNKS_PER_SHARE,
               "counts of chunks fit below the serial number");

/* One thread's place. Seat 0 is the caller's. */
typedef struct {
    /* The serial number and the count of chunks. A launch of no chunks tells the worker to end. */
    _Alignas(LINE_BYTES) Counter announcement;
    Job job;

    /* The latest launch to take from this share, and how many chunks are gone from its back and its front.
     * For any later launch the share is whole, so nobody has to reset it. */
    _Alignas(LINE_BYTES) _Atomic uint64_t claims;

    /* How much of `owed_to` this seat has come in. It is 0 between launches. */
    _Alignas(LINE_BYTES) _Atomic int tally;
    nnc_pool *pool;
    pthread_t thread;
} Seat;

struct nnc_pool {
    _Alignas(LINE_BYTES) Counter finished; /* the root's tally: what workers have reported, ever */

    /* Only for the run that has the pool. */
    _Alignas(LINE_BYTES) _Atomic unsigned held_in; /* a generation, or 0 if the pool is free */
    unsigned started_in;
    int workers;
    uint64_t launches;
    uint64_t delegated; /* what `finished` reaches when the workers have nothing left */

    _Alignas(LINE_BYTES) int threads;
    bool crowded; /* there are more threads than cores */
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

static Launch launch_of(const nnc_pool *pool, uint64_t serial, int chunks)
{
    return (Launch){serial, chunks, chunks < pool->threads ? chunks : pool->threads};
}

static void announce(Seat *seat, Launch launch)
{
    nnc_counter_set(&seat->announcement, launch.serial << SERIAL_SHIFT | (uint64_t)launch.chunks);
}

/* The children of a share run from this one up to the next share's first. */
static int first_child(Launch launch, int share)
{
    int child = share * FAN_OUT + 1;
    return child < launch.shares ? child : launch.shares;
}

static int parent_of(int share)
{
    return share ? (share - 1) / FAN_OUT : 0;
}

static int first_chunk(Launch launch, int share)
{
    return share * launch.chunks / launch.shares;
}

/* The chunks of a share's children, and one for each child's own tally. */
static int owed_to(Launch launch, int share)
{
    int begin = first_child(launch, share), end = first_child(launch, share + 1);
    int owed = first_chunk(launch, end) - first_chunk(launch, begin);
    for (int child = begin; child < end; child++)
        owed += first_child(launch, child) < launch.shares;
    return owed;
}

/* Passes finished chunks of a share up the tree. Returns how much that adds to the root's tally. */
static uint64_t report(nnc_pool *pool, Launch launch, int share, int done)
{
    for (int above = parent_of(share); above && done; above = parent_of(above)) {
        _Atomic int *tally = &pool->seats[above].tally;
        done = atomic_fetch_add(tally, done) + done == owed_to(launch, above);
        if (done)
            atomic_store_explicit(tally, 0, memory_order_relaxed);
    }
    return (uint64_t)done;
}

/* Where part `index` starts when `total` is cut into `parts` that differ by at most one. */
static int64_t boundary(int64_t total, int parts, int index)
{
    return total / parts * index + total % parts * index / parts;
}

typedef struct {
    int first, count; /* of chunks */
    bool opens;       /* it is the launch's first claim on the share */
} Claim;

/* Claims a third of what is left of a share: few claims, and small ones last, when balance matters. */
static Claim claim(nnc_pool *pool, Launch launch, int share, bool from_front)
{
    int begin = first_chunk(launch, share), end = first_chunk(launch, share + 1);
    _Atomic uint64_t *claims = &pool->seats[share].claims;
    uint64_t seen = atomic_load_explicit(claims, memory_order_relaxed);
    while (seen >> SERIAL_SHIFT <= launch.serial) {
        bool opens = seen >> SERIAL_SHIFT < launch.serial;
        uint64_t current = opens ? launch.serial << SERIAL_SHIFT : seen;
        int front = begin + (int)(current & TAKEN_MASK);
        int back = end - (int)(current >> TAKEN_BITS & TAKEN_MASK);
        int count = (back - front + 2) / 3;
        if (count == 0)
            break;
        if (atomic_compare_exchange_weak(claims, &seen,
                                         current + ((uint64_t)count << (from_front ? 0 : TAKEN_BITS))))
            return (Claim){from_front ? front : back - count, count, opens};
    }
    return (Claim){0};
}

static void call_children(nnc_pool *pool, Launch launch, int share, const Job *job)
{
    for (int child = first_child(launch, share); child < first_child(launch, share + 1); child++) {
        pool->seats[child].job = *job;
        announce(&pool->seats[child], launch);
    }
}

/* Runs what is left of a share on the thread in seat `self`. Returns what it owes the root's tally. */
static uint64_t drain(nnc_pool *pool, Launch launch, int share, int self)
{
    const Job *job = &pool->seats[self].job;
    int done = 0;
    for (Claim taken; (taken = claim(pool, launch, share, share == self)).count; done += taken.count) {
        if (taken.opens && share)
            call_children(pool, launch, share, job);
        job->kernel(job->call, job->arguments, boundary(job->tasks, launch.chunks, taken.first),
                    boundary(job->tasks, launch.chunks, taken.first + taken.count),
                    job->scratch + self * job->scratch_stride);
    }
    return report(pool, launch, share, done);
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
        seen = nnc_counter_await(&seat->announcement, seen + 1, pool->crowded);
        Launch launch = launch_of(pool, seen >> SERIAL_SHIFT, (int)(seen % (1 << SERIAL_SHIFT)));
        if (launch.chunks == 0)
            return NULL;
        help(pool, launch, self);
    }
}

/* The caller tries every share until all is done, since it may be the only thread that is running. */
void nnc_pool_run(nnc_pool *pool, const Job *job, int64_t grain)
{
    int most = pool->threads * CHUNKS_PER_SHARE;
    int chunks = job->tasks / grain < most ? (int)(job->tasks / grain) : most;
    Launch launch = launch_of(pool, ++pool->launches, chunks);
    call_children(pool, launch, 0, job);
    pool->seats[0].job = *job;
    pool->delegated += (uint64_t)(first_chunk(launch, 1) + owed_to(launch, 0)) - drain(pool, launch, 0, 0);
    for (int share = 1; share < launch.shares && atomic_load(&pool->finished.value) < pool->delegated;
         share++)
        pool->delegated -= drain(pool, launch, share, 0);
    nnc_counter_await(&pool->finished, pool->delegated, pool->crowded);
}

/* A worker that cannot be started is no error: its share gets stolen. Signals are left to the application's
 * threads, except those that a thread raises itself. */
static void start_workers(nnc_pool *pool)
{
    /* After a fork these may show a launch of the parent's that was under way. */
    pool->finished = (Counter){0};
    pool->delegated = 0;
    pool->crowded = pool->threads > nnc_default_threads();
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
        for (int i = 1; i <= pool->workers; i++)
            announce(&pool->seats[i], launch_of(pool, pool->launches + 1, 0));
        for (int i = 1; i <= pool->workers; i++)
            pthread_join(pool->seats[i].thread, NULL);
    }
    free(pool);
}
