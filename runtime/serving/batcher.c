/* The queue of a batcher. Whoever finds nobody leading leads: waits for company, runs one batch for its
 * owners, and then wakes the oldest caller that still waits, to lead the next. */
#include <pthread.h>
#include <stdlib.h>

#include "runtime/machine.h"
#include "runtime/serving/result_cache.h"
#include "runtime/serving/stack.h"

enum { DEFAULT_BATCH = 32, DEFAULT_DELAY_US = 1000, DEFAULT_QUEUE = 1024, BILLION = 1000000000 };

/* On its caller's stack. */
typedef struct {
    Ticket ticket; /* first, so that the queue is a list of these */
    pthread_cond_t wake;
    int64_t deadline_ns;
    bool is_done;
} Caller;

struct nnc_batcher {
    const nnc_model *model;
    nnc_batcher_options options;
    nnc_context *context;
    Stack *stack;

    pthread_mutex_t lock; /* for the rest */
    Ticket *queue, **end;
    Caller *leader;
    int64_t waiting, waiting_rows;
    int64_t requests, batches, refused;
    bool rows_interact;
};

static nnc_status settle_options(const nnc_model *model, nnc_batcher_options *options)
{
    if (options->max_batch < 0 || options->max_queue < 0 || options->max_delay_us > INT64_MAX / BILLION)
        return FAILURE(ARGUMENT,
                       "a batcher's max_batch and max_queue must be positive, and its delay under two hours");
    if (options->cache && nnc_result_cache_model(options->cache) != model)
        return FAILURE(ARGUMENT, "the result cache is for another model than the batcher");
    options->max_batch = options->max_batch ? options->max_batch : DEFAULT_BATCH;
    options->max_queue = options->max_queue ? options->max_queue : DEFAULT_QUEUE;
    options->max_delay_us = options->max_delay_us < 0 ? 0
                            : options->max_delay_us   ? options->max_delay_us
                                                      : DEFAULT_DELAY_US;
    return NNC_OK;
}

static nnc_status set_up(nnc_batcher *batcher, const nnc_batcher_options *options)
{
    TRY(nnc_read_options(options, &batcher->options, sizeof batcher->options));
    TRY(settle_options(batcher->model, &batcher->options));
    TRY(nnc_context_create(batcher->model, batcher->options.context, &batcher->context));
    TRY(nnc_stack_create(batcher->model, batcher->context, &batcher->stack));
    if (batcher->options.max_batch > nnc_most_rows(batcher->model))
        batcher->options.max_batch = nnc_most_rows(batcher->model);
    return NNC_OK;
}

nnc_status nnc_batcher_create(const nnc_model *model, const nnc_batcher_options *options,
                              nnc_batcher **batcher)
{
    if (batcher)
        *batcher = NULL;
    if (!model || !batcher)
        return FAILURE(ARGUMENT, "nnc_batcher_create needs a model and a place for the batcher");
    nnc_batcher *made = malloc(sizeof *made);
    if (!made)
        return OUT_OF_MEMORY();
    *made = (nnc_batcher){model, .lock = PTHREAD_MUTEX_INITIALIZER, .end = &made->queue};
    nnc_status status = set_up(made, options);
    if (status == NNC_OK)
        *batcher = made;
    else
        nnc_batcher_free(made);
    return status;
}

void nnc_batcher_free(nnc_batcher *batcher)
{
    if (!batcher)
        return;
    nnc_stack_free(batcher->stack);
    nnc_context_free(batcher->context);
    pthread_mutex_destroy(&batcher->lock);
    free(batcher);
}

static bool is_worth_waiting(const nnc_batcher *batcher)
{
    return batcher->waiting_rows < batcher->options.max_batch &&
           batcher->waiting < batcher->options.max_queue && !batcher->rows_interact;
}

static void await_company(nnc_batcher *batcher, Caller *leader)
{
    int64_t deadline = ((Caller *)batcher->queue)->deadline_ns;
    struct timespec until = {deadline / BILLION, deadline % BILLION};
    while (is_worth_waiting(batcher) && now_ns() < deadline)
        pthread_cond_timedwait(&leader->wake, &batcher->lock, &until);
}

/* The oldest request, and those that go with it. */
static Ticket *take_batch(nnc_batcher *batcher)
{
    Ticket *batch = NULL, **last = &batch, **link = &batcher->queue;
    int64_t rows = 0;
    while (*link) {
        Ticket *ticket = *link;
        int64_t own = nnc_rows_of(&ticket->request);
        if (batch &&
            (own > batcher->options.max_batch - rows || !nnc_can_stack(&batch->request, &ticket->request))) {
            link = &ticket->next;
            continue;
        }
        *link = ticket->next;
        ticket->next = NULL;
        *last = ticket;
        last = &ticket->next;
        rows += own;
        batcher->waiting--;
    }
    batcher->end = link;
    batcher->waiting_rows -= rows;
    return batch;
}

static void lead(nnc_batcher *batcher, Caller *leader)
{
    batcher->leader = leader;
    await_company(batcher, leader);
    Ticket *batch = take_batch(batcher);
    pthread_mutex_unlock(&batcher->lock);
    int batches = nnc_stack_run(batcher->stack, batch);
    pthread_mutex_lock(&batcher->lock);
    batcher->batches += batches;
    batcher->rows_interact = nnc_rows_interact(batcher->stack);
    for (; batch; batch = batch->next) {
        batcher->requests++;
        ((Caller *)batch)->is_done = true;
        pthread_cond_signal(&((Caller *)batch)->wake);
    }
    batcher->leader = NULL;
    if (batcher->queue)
        pthread_cond_signal(&((Caller *)batcher->queue)->wake);
}

/* With the lock held. */
static nnc_status queue_and_wait(nnc_batcher *batcher, Caller *caller)
{
    if (batcher->waiting == batcher->options.max_queue) {
        batcher->refused++;
        return FAILURE(BUSY, "the batcher's queue is full: try again later, or raise max_queue");
    }
    *batcher->end = &caller->ticket;
    batcher->end = &caller->ticket.next;
    batcher->waiting++;
    batcher->waiting_rows += nnc_rows_of(&caller->ticket.request);
    if (batcher->leader && !is_worth_waiting(batcher))
        pthread_cond_signal(&batcher->leader->wake);
    while (!caller->is_done) {
        if (batcher->leader)
            pthread_cond_wait(&caller->wake, &batcher->lock);
        else
            lead(batcher, caller);
    }
    if (caller->ticket.status != NNC_OK)
        nnc_set_error("%s", caller->ticket.message);
    return caller->ticket.status;
}

static nnc_status serve(void *argument, const Request *request)
{
    nnc_batcher *batcher = argument;
    Caller caller = {{*request}, .deadline_ns = now_ns() + batcher->options.max_delay_us * 1000};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&caller.wake, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_lock(&batcher->lock);
    nnc_status status = queue_and_wait(batcher, &caller);
    pthread_mutex_unlock(&batcher->lock);
    pthread_cond_destroy(&caller.wake);
    return status;
}

nnc_status nnc_batcher_run(nnc_batcher *batcher, const nnc_tensor *inputs, size_t input_count,
                           nnc_tensor *outputs, size_t output_count, const nnc_run_options *options)
{
    if (!batcher)
        return FAILURE(ARGUMENT, "nnc_batcher_run needs a batcher");
    Request request = {batcher->model};
    TRY(nnc_request_open(&request, inputs, input_count, outputs, output_count, options));
    nnc_result_cache *cache = batcher->options.cache;
    return cache ? nnc_result_cache_serve(cache, &request, serve, batcher) : serve(batcher, &request);
}

int64_t nnc_batcher_count(nnc_batcher *batcher, const char *name)
{
    if (!batcher)
        return NNC_UNKNOWN;
    pthread_mutex_lock(&batcher->lock);
    const NamedCount counts[] = {{"requests", batcher->requests},
                                 {"batches", batcher->batches},
                                 {"refused", batcher->refused},
                                 {"waiting", batcher->waiting},
                                 {"rows_interact", batcher->rows_interact},
                                 {0}};
    pthread_mutex_unlock(&batcher->lock);
    return nnc_count_named(counts, name);
}
