/* The default number of threads, against made-up trees of /proc and /sys. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/machine.h"
#include "runtime/nnc.h"
#include "support/file.h"
#include "support/text.h"
#include "tests/unit/unit.h"

static void put(const char *root, const char *name, const char *contents)
{
    const char *path = format("%s/%s", root, name);
    for (const char *slash = path + strlen(root); slash; slash = strchr(slash + 1, '/'))
        mkdir(format("%.*s", (int)(slash - path), path), 0700);
    write_file(path, contents, strlen(contents));
}

TEST(the_tightest_quota_of_a_lineage_counts)
{
    const char *root = new_folder();
    CU_ASSERT_EQUAL(nnc_quota_cores(root), INT_MAX);
    put(root, "proc/self/cgroup", "0::/pod/job\n");
    put(root, "sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    CU_ASSERT_EQUAL(nnc_quota_cores(root), INT_MAX);
    put(root, "sys/fs/cgroup/cpu.max", "800000 100000\n");
    CU_ASSERT_EQUAL(nnc_quota_cores(root), 8);
    put(root, "sys/fs/cgroup/pod/cpu.max", "175000 50000\n");
    CU_ASSERT_EQUAL(nnc_quota_cores(root), 3);
    put(root, "sys/fs/cgroup/pod/job/cpu.max", "1000 100000\n");
    CU_ASSERT_EQUAL(nnc_quota_cores(root), 1);
}

TEST(the_older_hierarchy_counts_too)
{
    const char *root = new_folder();
    put(root, "proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/hidden/by/container\nnonsense\n");
    put(root, "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CU_ASSERT_EQUAL(nnc_quota_cores(root), INT_MAX);
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
    CU_ASSERT_EQUAL(nnc_quota_cores(root), 4);
}

TEST(the_affinity_mask_limits_the_default)
{
    cpu_set_t earlier, one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CU_ASSERT_FATAL(sched_getaffinity(0, sizeof earlier, &earlier) == 0 &&
                    sched_setaffinity(0, sizeof one, &one) == 0);
    CU_ASSERT_EQUAL(nnc_default_threads(), 1);
    sched_setaffinity(0, sizeof earlier, &earlier);
}
