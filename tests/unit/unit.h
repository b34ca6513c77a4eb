/* What every unit test file needs. TEST(name) { ... } registers a CUnit test in the suite of its file, and
 * runs it in a session of its own. */
#ifndef NNC_TESTS_UNIT_H
#define NNC_TESTS_UNIT_H

#include <CUnit/CUnit.h>

#include "support/session.h"

void unit_register(const char *file, const char *name, CU_TestFunc function);
void unit_run(Action *body);

/* The next number of a seeded sequence, and one in [low, high]. */
uint64_t random_bits(uint64_t *state);
int64_t random_between(uint64_t *state, int64_t low, int64_t high);

#define TEST(name)                                                                                           \
    static void name(void *unused);                                                                          \
    static void run_##name(void)                                                                             \
    {                                                                                                        \
        unit_run(name);                                                                                      \
    }                                                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                           \
    {                                                                                                        \
        unit_register(__FILE__, #name, run_##name);                                                          \
    }                                                                                                        \
    static void name(__attribute__((unused)) void *unused)

/* An empty one, which is removed with its contents when the test ends. */
char *new_folder(void);

#endif
