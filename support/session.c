#include "support/session.h"

#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef NNC_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

enum { CHUNK_BYTES = 1 << 20, ALIGNMENT = 16, MESSAGE_BYTES = 1 << 14 };

typedef struct Chunk {
    struct Chunk *previous;
    _Alignas(ALIGNMENT) char bytes[];
} Chunk;

typedef struct Cleanup {
    struct Cleanup *previous;
    Action *action;
    void *argument;
} Cleanup;

typedef struct {
    Chunk *chunks;
    char *free;
    size_t room;
    Cleanup *cleanups;
    jmp_buf *handler;
    const char *context;
    char message[MESSAGE_BYTES]; /* fixed, so that running out of memory can be reported */
} Session;

static _Thread_local Session *session;

static bool succeeds(Action *body, void *argument)
{
    jmp_buf here;
    jmp_buf *const outer = session->handler;
    const char *const context = session->context;
    volatile bool succeeded = false;
    if (!setjmp(here)) {
        session->handler = &here;
        body(argument);
        succeeded = true;
    }
    session->handler = outer;
    session->context = context;
    return succeeded;
}

char *session_run(Action *body, void *argument)
{
    assert(!session && "sessions do not nest");
    Session state = {0};
    session = &state;
    bool succeeded = succeeds(body, argument);
    for (Cleanup *cleanup = state.cleanups; cleanup; cleanup = cleanup->previous)
        cleanup->action(cleanup->argument);
    while (state.chunks) {
        Chunk *chunk = state.chunks;
        state.chunks = chunk->previous;
        free(chunk);
    }
    session = NULL;
    if (succeeded)
        return NULL;
    char *message = strdup(state.message);
    if (!message)
        abort(); /* NULL would claim success */
    return message;
}

const char *attempt(Action *body, void *argument)
{
    return succeeds(body, argument) ? NULL : duplicate(session->message, strlen(session->message) + 1, 1);
}

typedef struct {
    Action *body;
    void *argument;
} Call;

static void *run_call(void *argument)
{
    const Call *call = argument;
    return session_run(call->body, call->argument);
}

/* What a session keeps is local to its thread, so another session needs another thread. */
const char *attempt_apart(Action *body, void *argument)
{
    enum { STACK_BYTES = 64 << 20 }; /* the default may be less than the first thread has */
    Call call = {body, argument};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread, &attributes, run_call, &call);
    pthread_attr_destroy(&attributes);
    if (error)
        return "cannot start a thread";
    void *failure = NULL;
    pthread_join(thread, &failure);
    defer(free, failure);
    return failure;
}

void run_apart(Action *body, void *argument)
{
    const char *failure = attempt_apart(body, argument);
    if (failure)
        fail_again(failure);
}

void fail(const char *message, ...)
{
    int used = 0;
    if (session->context)
        used = snprintf(session->message, MESSAGE_BYTES, "%.*s: ", MESSAGE_BYTES / 2, session->context);
    va_list arguments;
    va_start(arguments, message);
    vsnprintf(session->message + used, (size_t)(MESSAGE_BYTES - used), message, arguments);
    va_end(arguments);
    longjmp(*session->handler, 1);
}

void fail_again(const char *failure)
{
    set_failure_context(NULL);
    fail("%s", failure);
}

const char *failure_context(void)
{
    return session->context;
}

const char *set_failure_context(const char *context)
{
    const char *previous = session->context;
    session->context = context;
    return previous;
}

void defer(Action *cleanup, void *argument)
{
    Cleanup *entry = NEW(Cleanup);
    *entry = (Cleanup){session->cleanups, cleanup, argument};
    session->cleanups = entry;
}

void clean_up_now(const void *argument)
{
    Cleanup **link = &session->cleanups;
    while ((*link)->argument != argument)
        link = &(*link)->previous;
    const Cleanup *cleanup = *link;
    *link = cleanup->previous;
    cleanup->action(cleanup->argument);
}

static char *new_chunk(size_t bytes)
{
    Chunk *chunk = calloc(1, sizeof(Chunk) + bytes);
    if (!chunk)
        fail("out of memory");
    chunk->previous = session->chunks;
    session->chunks = chunk;
    ASAN_POISON_MEMORY_REGION(chunk->bytes, bytes);
    return chunk->bytes;
}

void *allocate(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        fail("out of memory");
    /* Always leaves a gap, in which AddressSanitizer sees an overrun. */
    size_t padded = (bytes / ALIGNMENT + 1) * ALIGNMENT;
    char *memory;
    if (padded > CHUNK_BYTES / 8) {
        memory = new_chunk(padded);
    } else {
        if (padded > session->room) {
            session->free = new_chunk(CHUNK_BYTES);
            session->room = CHUNK_BYTES;
        }
        memory = session->free;
        session->free += padded;
        session->room -= padded;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *duplicate(const void *source, size_t count, size_t size)
{
    void *copy = allocate(count, size);
    return count ? memcpy(copy, source, count * size) : copy;
}
