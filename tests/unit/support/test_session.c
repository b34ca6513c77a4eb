/* Memory, failures and cleanups. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/unit.h"

static void succeed(void *count)
{
    ++*(int *)count;
}

static void fail_in(void *context)
{
    if (context)
        set_failure_context(context);
    fail("axis %d is wrong", 3);
}

TEST(memory_is_zeroed_aligned_and_separate)
{
    enum { BLOCKS = 300 };
    unsigned char *blocks[BLOCKS];
    size_t sizes[BLOCKS], wrong = 0;
    uint64_t seed = 1;
    for (int i = 0; i < BLOCKS; i++) {
        sizes[i] = (size_t)random_between(&seed, 0, 1 << i % 22);
        blocks[i] = allocate(sizes[i], 1);
        CU_ASSERT_EQUAL((uintptr_t)blocks[i] % _Alignof(max_align_t), 0);
        for (size_t j = 0; j < sizes[i]; j++)
            wrong += blocks[i][j] != 0;
        memset(blocks[i], i % 255 + 1, sizes[i]);
    }
    for (int i = 0; i < BLOCKS; i++)
        for (size_t j = 0; j < sizes[i]; j++)
            wrong += blocks[i][j] != i % 255 + 1;
    CU_ASSERT_EQUAL(wrong, 0);
}

TEST(duplicate_copies)
{
    char original[] = "abc";
    const char *copy = duplicate(original, sizeof original, 1);
    original[0] = 'x';
    CU_ASSERT_STRING_EQUAL(copy, "abc");
    CU_ASSERT_PTR_NOT_NULL(duplicate(NULL, 0, 8));
}

static void allocate_words(void *count)
{
    allocate(*(size_t *)count, 8);
}

TEST(impossible_sizes_fail)
{
    size_t counts[] = {SIZE_MAX, SIZE_MAX / 8 + 2, SIZE_MAX / 8};
    for (int i = 0; i < LENGTH(counts); i++)
        CU_ASSERT_STRING_EQUAL(attempt(allocate_words, &counts[i]), "out of memory");
}

TEST(attempt_returns_the_failure)
{
    int calls = 0;
    CU_ASSERT_PTR_NULL(attempt(succeed, &calls));
    CU_ASSERT_EQUAL(calls, 1);
    const char *first = attempt(fail_in, NULL);
    CU_ASSERT_STRING_EQUAL(attempt(fail_in, "node"), "node: axis 3 is wrong");
    CU_ASSERT_STRING_EQUAL(first, "axis 3 is wrong");
}

TEST(a_failure_restores_the_context)
{
    CU_ASSERT_PTR_NULL(set_failure_context("file"));
    attempt(fail_in, "node");
    CU_ASSERT_STRING_EQUAL(attempt(fail_in, NULL), "file: axis 3 is wrong");
}

TEST(a_huge_context_leaves_room_for_the_cause)
{
    enum { SIZE = 100000 };
    char *context = memset(allocate(SIZE + 1, 1), 'n', SIZE);
    CU_ASSERT_PTR_NOT_NULL(strstr(attempt(fail_in, context), "n: axis 3 is wrong"));
}

static void fail_in_turn(void *context)
{
    fail("inner said: %s", attempt(fail_in, context));
}

TEST(attempts_nest)
{
    CU_ASSERT_STRING_EQUAL(attempt(fail_in_turn, "node"), "inner said: node: axis 3 is wrong");
}

typedef struct {
    bool fails;
    char cleanups[3];
} Job;

static void log_a(void *job)
{
    char *log = ((Job *)job)->cleanups;
    log[strlen(log)] = 'a';
}

static void log_b(void *job)
{
    char *log = ((Job *)job)->cleanups;
    log[strlen(log)] = 'b';
}

static void work(void *job)
{
    defer(log_a, job);
    defer(log_b, job);
    if (((Job *)job)->fails)
        fail_in("job");
}

static void *run_job(void *job)
{
    return session_run(work, job);
}

/* On a thread of its own, since the test is itself in a session. */
TEST(cleanups_run_last_first_however_a_session_ends)
{
    for (int fails = 0; fails < 2; fails++) {
        Job job = {.fails = fails};
        pthread_t thread;
        void *message = NULL;
        CU_ASSERT(pthread_create(&thread, NULL, run_job, &job) == 0 && pthread_join(thread, &message) == 0);
        CU_ASSERT_STRING_EQUAL(message ? message : "", fails ? "job: axis 3 is wrong" : "");
        CU_ASSERT_STRING_EQUAL(job.cleanups, "ba");
        free(message);
    }
}
