/* The limits of control groups, read from folders laid out as the kernel does. */
#include <limits.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "tests/support/support.h"

#define MOUNT "sys/fs/cgroup/"

static void put(const char *path, const char *text) {
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0700);
    }
    write_text(path, text);
}

static void assert_limits(unsigned cores, size_t bytes) {
    assert_int_equal(gem_cgroup_cores(".", 64), cores);
    assert_int_equal(gem_cgroup_memory(".", 1000000), bytes);
}

static void cgroups_of_version_2_bind_from_above(void **state) {
    assert_limits(64, 1000000);
    put("proc/self/cgroup", "0::/slurm/job:7/step\n");
    put(MOUNT "slurm/job:7/step/cpu.max", "max 100000\n");
    put(MOUNT "slurm/job:7/step/memory.max", "max\n");
    put(MOUNT "slurm/other/memory.max", "10\n");
    assert_limits(64, 1000000);

    put(MOUNT "slurm/cpu.max", "250000 100000\n");
    put(MOUNT "slurm/job:7/memory.max", "9000\n");
    put(MOUNT "slurm/job:7/memory.stat", "anon_thp 7\nanon 1000\nfile 7500\nshmem 500\n");
    assert_limits(3, 7500);

    put(MOUNT "slurm/job:7/step/cpu.max", "1000 100000\n");
    put(MOUNT "slurm/memory.max", "50000\n");
    put(MOUNT "slurm/memory.stat", "anon 50001\n");
    assert_limits(1, 0);
}

static void cgroups_of_version_1_have_a_tree_each(void **state) {
    put("proc/self/cgroup",
        "5:cpuset:/set\n4:memory:/a/b\n3:cpuacct,cpu:/c\n1:name=systemd:/\n0::/\n");
    put(MOUNT "cpu/set/cpu.cfs_quota_us", "100000\n");
    put(MOUNT "cpu/set/cpu.cfs_period_us", "100000\n");
    put(MOUNT "cpu/c/cpu.cfs_quota_us", "-1\n");
    put(MOUNT "cpu/c/cpu.cfs_period_us", "50000\n");
    put(MOUNT "memory/a/b/memory.limit_in_bytes", "9223372036854771712\n");
    assert_limits(64, 1000000);

    put(MOUNT "cpu/c/cpu.cfs_quota_us", "200000\n");
    put(MOUNT "memory/a/memory.limit_in_bytes", "9000\n");
    put(MOUNT "memory/a/memory.stat", "rss 1\ntotal_cache 6000\ntotal_rss 2000\ntotal_shmem 30\n");
    assert_limits(4, 6970);
}

static void cgroups_of_a_container_lie_at_the_top(void **state) {
    put("proc/self/cgroup", "4:memory:/docker/f00d\n0::/\n");
    put(MOUNT "memory/memory.limit_in_bytes", "4096\n");
    put(MOUNT "cpu.max", "200000 100000\n");
    assert_limits(2, 4096);
    put(MOUNT "cpu.max", "12800000 100000\n");
    assert_limits(64, 4096);
}

TEST_GROUP(test_cgroup, ORDINARY) {
    const struct CMUnitTest tests[] = {scratch_test(cgroups_of_version_2_bind_from_above),
                                       scratch_test(cgroups_of_version_1_have_a_tree_each),
                                       scratch_test(cgroups_of_a_container_lie_at_the_top)};
    return run_tests_of(tests);
}
