/* A library to preload. It makes allocation number FAIL_AT fail, or without that prints their count at exit.
 * With FAIL_LLVM it counts those of LLVM and the C++ library, and otherwise all the others. */
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t unit, size_t size);

static struct {
    uintptr_t start, end;
} foreign[16];

static int foreign_count;
static bool is_armed, wants_foreign;
static long doomed;
static atomic_long count;

static int note_library(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    bool is_foreign = strstr(library->dlpi_name, "libLLVM") || strstr(library->dlpi_name, "libstdc++");
    for (const Elf64_Phdr *segment = library->dlpi_phdr;
         is_foreign && segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            foreign[foreign_count].start = library->dlpi_addr + segment->p_vaddr;
            foreign[foreign_count++].end = library->dlpi_addr + segment->p_vaddr + segment->p_memsz;
        }
    }
    return 0;
}

/* A preloaded library starts after the others, and just before the program. */
__attribute__((constructor)) static void arm(void)
{
    const char *number = getenv("FAIL_AT");
    doomed = number ? strtol(number, NULL, 10) : 0;
    wants_foreign = getenv("FAIL_LLVM") != NULL;
    dl_iterate_phdr(note_library, NULL);
    unsetenv("LD_PRELOAD"); /* which spares the linker */
    is_armed = true;
}

__attribute__((destructor)) static void report(void)
{
    if (!doomed)
        fprintf(stderr, "%ld\n", (long)count);
}

static bool fails(const void *caller)
{
    bool is_foreign = false;
    for (int i = 0; i < foreign_count; i++)
        is_foreign |= foreign[i].start <= (uintptr_t)caller && (uintptr_t)caller < foreign[i].end;
    if (!is_armed || is_foreign != wants_foreign || ++count != doomed)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t number, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(number, size);
}

void *realloc(void *old, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(old, size);
}

void *aligned_alloc(size_t unit, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_memalign(unit, size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
