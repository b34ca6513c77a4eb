/* What the processor and the operating system offer: instruction sets, cores, and the floating-point mode. */
#ifndef NNC_RUNTIME_MACHINE_H
#define NNC_RUNTIME_MACHINE_H

#include <elf.h>
#include <stdint.h>
#include <time.h>

/* The NNC_ABI_X86_64_* or NNC_ABI_ARM_* features that this machine supports. */
uint64_t nnc_machine_features(void);

/* The whole cores (at least one) that the cgroup's CPU quota allows, or INT_MAX if there is no quota. `root`
 * is put before /proc and /sys. */
int nnc_quota_cores(const char *root);

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* KERNEL_FLOAT_MODE flushes denormals, rounds to nearest and traps nothing. Every thread runs kernels in it,
 * whatever the application has set, so results do not depend on which thread ran a task. */
#if defined(__x86_64__)

#include <xmmintrin.h>

enum { HOST_MACHINE = EM_X86_64, KERNEL_FLOAT_MODE = 0x9fc0 };

static inline uint64_t swap_float_mode(uint64_t mode)
{
    uint64_t earlier = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
    return earlier;
}

static inline void pause_briefly(void)
{
    _mm_pause();
}

#elif defined(__aarch64__)

enum { HOST_MACHINE = EM_AARCH64, KERNEL_FLOAT_MODE = 1 << 24 };

static inline uint64_t swap_float_mode(uint64_t mode)
{
    uint64_t earlier;
    __asm__ volatile("mrs %0, fpcr" : "=r"(earlier));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
    return earlier;
}

static inline void pause_briefly(void)
{
    __asm__ volatile("isb"); /* `yield` takes no time on most cores */
}

#else
#error "the runtime supports x86-64 and AArch64"
#endif

static inline int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

#endif
