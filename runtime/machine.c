#include "runtime/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/abi.h"
#include "runtime/nnc.h"

#if defined(__x86_64__)

#include <cpuid.h>

/* The registers of CPUID that the psABI's levels refer to, and the state that the operating system saves. */
typedef struct {
    unsigned basic, structured, extended, saved;
} Capabilities;

enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe0 };

/* What each level adds to the one before. */
static const struct {
    uint64_t feature;
    Capabilities needs;
} levels[] = {
    {NNC_ABI_X86_64_V2,
     {bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B, 0, bit_LAHF_LM, 0}},
    {NNC_ABI_X86_64_V3,
     {bit_AVX | bit_FMA | bit_F16C | bit_MOVBE, bit_AVX2 | bit_BMI | bit_BMI2, bit_LZCNT, SAVES_YMM}},
    {NNC_ABI_X86_64_V4,
     {0, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL, 0, SAVES_ZMM}},
};

static Capabilities read_capabilities(void)
{
    Capabilities has = {0};
    unsigned unused;
    __get_cpuid(1, &unused, &unused, &has.basic, &unused);
    __get_cpuid_count(7, 0, &unused, &has.structured, &unused, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &has.extended, &unused);
    if (has.basic & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(has.saved) : "c"(0) : "edx");
    return has;
}

static uint64_t extensions_of(uint64_t levels_present)
{
    enum { AVX512_VNNI = 1 << 11, AVX_VNNI = 1 << 4 };
    unsigned last_subleaf = 0, first = 0, second = 0, unused;
    __get_cpuid_count(7, 0, &last_subleaf, &unused, &first, &unused);
    if (last_subleaf >= 1)
        __get_cpuid_count(7, 1, &second, &unused, &unused, &unused);
    return (levels_present & NNC_ABI_X86_64_V4 && first & AVX512_VNNI ? NNC_ABI_X86_64_AVX512_VNNI : 0) |
           (levels_present & NNC_ABI_X86_64_V3 && second & AVX_VNNI ? NNC_ABI_X86_64_AVX_VNNI : 0);
}

uint64_t nnc_machine_features(void)
{
    Capabilities has = read_capabilities();
    uint64_t features = 0;
    for (size_t i = 0; i < sizeof levels / sizeof levels[0]; i++) {
        Capabilities needs = levels[i].needs;
        if ((needs.basic & ~has.basic) || (needs.structured & ~has.structured) ||
            (needs.extended & ~has.extended) || (needs.saved & ~has.saved))
            break;
        features |= levels[i].feature;
    }
    return features | extensions_of(features);
}

#else

#include <sys/auxv.h>

uint64_t nnc_machine_features(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? NNC_ABI_ARM_DOTPROD : 0;
}

#endif

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The first or second number in a file, or 0 if there is none. */
static long read_number(const char *folder, const char *name, bool second)
{
    char line[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char *next = fgets(line, sizeof line, file);
    fclose(file);
    long number = next ? strtol(next, &next, 10) : 0;
    return number && second ? strtol(next, NULL, 10) : number;
}

/* Rounds down, because threads that spin would use up a fraction and be throttled. */
static int cores_of_group(const char *folder, bool unified)
{
    long quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", false);
    long period = quota > 0 ? read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified) : 0;
    if (period <= 0 || quota / period > INT_MAX)
        return INT_MAX;
    return quota < period ? 1 : (int)(quota / period);
}

static int fewer(int a, int b)
{
    return a < b ? a : b;
}

/* A quota may be set on any ancestor, and in a container only the top of the tree may be visible. */
static int cores_of_lineage(const char *root, const char *group, bool unified)
{
    char folder[PATH_MAX];
    int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, unified ? "" : "/cpu");
    if ((size_t)top + strlen(group) >= sizeof folder)
        return INT_MAX;
    memcpy(folder + top, group, strlen(group) + 1);
    int cores = cores_of_group(folder, unified);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        cores = fewer(cores, cores_of_group(folder, unified));
    }
    return cores;
}

static bool controls_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

int nnc_quota_cores(const char *root)
{
    int cores = INT_MAX;
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return cores;
    /* Each line is NUMBER:CONTROLLERS:GROUP. The unified hierarchy lists no controllers. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && (!*controllers || controls_cpu(controllers)))
            cores = fewer(cores, cores_of_lineage(root, group, !*controllers));
    }
    fclose(file);
    return cores;
}

int nnc_default_threads(void)
{
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    int cores = known ? CPU_COUNT(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN);
    return cores < 1 ? 1 : fewer(fewer(cores, NNC_MAX_THREADS), nnc_quota_cores(""));
}
