/* A session is one job of the compiler on one thread. It owns all memory, and it is where errors land.
 *
 * Nothing allocated here is freed before the session ends, and bad input calls `fail`, which does not
 * return. So calls nest freely and need no checks. Never call `fail` from inside a foreign library's
 * callback or from another thread. Broken invariants are not bad input: they assert. */
#ifndef NNC_SUPPORT_SESSION_H
#define NNC_SUPPORT_SESSION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef void Action(void *argument);

/* Runs `body` in a new session. Returns NULL, or the message of its failure, which the caller frees. */
char *session_run(Action *body, void *argument);

/* Runs `body` inside the current session. Returns NULL, or the message of its failure. Either way the context
 * of failures is then what it was. */
const char *attempt(Action *body, void *argument);

/* The same in a session of its own, whose memory is given back at once. `body` may read this session's data
 * and write numbers into it, but must leave no pointer there, and use none of its expressions. */
const char *attempt_apart(Action *body, void *argument);

/* The same again, but a failure is passed on. */
void run_apart(Action *body, void *argument);

/* Leaves the innermost `attempt` or session with "CONTEXT: MESSAGE". */
_Noreturn void fail(const char *message, ...) PRINTF_LIKE(1, 2);

/* Passes on the message of an `attempt` as it is. */
_Noreturn void fail_again(const char *failure);

/* Sets what failures are about, such as a file or a node, or NULL for nothing. Returns the previous one. */
const char *set_failure_context(const char *context);
const char *failure_context(void);

/* Calls `cleanup` when the session ends, however it ends; last registered, first called. */
void defer(Action *cleanup, void *argument);

/* Calls the latest cleanup that has this argument now, rather than then. */
void clean_up_now(const void *argument);

/* Zeroed memory for `count` elements, aligned for any of them. */
void *allocate(size_t count, size_t size);
void *duplicate(const void *source, size_t count, size_t size);

#define NEW(Type) ((Type *)allocate(1, sizeof(Type)))
#define NEW_ARRAY(Type, count) ((Type *)allocate((size_t)(count), sizeof(Type)))

#endif
