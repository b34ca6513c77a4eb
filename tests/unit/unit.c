/* The main program of every unit test file. An argument runs only the tests whose names contain it. */
#include "tests/unit/unit.h"
#include "support/text.h"

#include <CUnit/Basic.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static CU_pSuite suite;

void unit_register(const char *file, const char *name, CU_TestFunc function)
{
    if (!suite && CU_initialize_registry() == CUE_SUCCESS)
        suite = CU_add_suite(strrchr(file, '/') + 1, NULL, NULL);
    if (!suite || !CU_add_test(suite, name, function))
        abort();
}

void unit_run(Action *body)
{
    char *failure = session_run(body, NULL);
    if (failure)
        CU_assertImplementation(CU_FALSE, __LINE__, failure, __FILE__, "", CU_FALSE);
    free(failure);
}

uint64_t random_bits(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

int64_t random_between(uint64_t *state, int64_t low, int64_t high)
{
    return low + (int64_t)(random_bits(state) % (uint64_t)(high - low + 1));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

char *new_folder(void)
{
    const char *parent = getenv("TMPDIR");
    char *folder = format("%s/nnc-test-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder))
        fail("cannot create %s", folder);
    defer(remove_folder, folder);
    return folder;
}

int main(int argc, char **argv)
{
    for (CU_pTest test = suite->pTest; argc > 1 && test; test = test->pNext)
        CU_set_test_active(test, strstr(test->pName, argv[1]) != NULL);
    CU_set_fail_on_inactive(CU_FALSE);
    CU_basic_set_mode(CU_BRM_NORMAL);
    bool passed = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
