/* A container's CPU quota, read from mock files. */
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "spec/cpu_quota.h"

static int make_root(void **state)
{
    *state = mkdtemp(xstrdup("/tmp/coppice-quota-XXXXXX"));
    return !*state;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_root(void **state)
{
    int result = nftw(*state, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

static void put(const char *root, const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    free(path);
}

static void version_2_gives_the_tightest_quota_rounded_up(void **state)
{
    const char *root = *state;
    assert_true(cpu_quota(root) == UINT64_MAX);
    put(root, "proc/self/cgroup", "0::/\n");
    put(root, "sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_true(cpu_quota(root) == UINT64_MAX);
    put(root, "sys/fs/cgroup/cpu.max", "400000 100000\n");
    assert_int_equal(cpu_quota(root), 4);

    put(root, "proc/self/cgroup", "0::/pod/a:b/coppice\n");
    put(root, "sys/fs/cgroup/pod/a:b/cpu.max", "300000 100000\n");
    assert_int_equal(cpu_quota(root), 3);
    put(root, "sys/fs/cgroup/pod/cpu.max", "75000 50000\n");
    assert_int_equal(cpu_quota(root), 2);
    put(root, "sys/fs/cgroup/pod/a:b/coppice/cpu.max", "1000 100000\n");
    assert_int_equal(cpu_quota(root), 1);
}

static void version_1_is_found_under_the_path_of_the_host(void **state)
{
    const char *root = *state;
    put(root, "proc/self/cgroup", "junk\n5:cpuset:/other\n4:cpuacct,cpu:/docker/f00\n0::/\n");
    put(root, "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "1000\n");
    put(root, "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_true(cpu_quota(root) == UINT64_MAX);
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n");
    assert_int_equal(cpu_quota(root), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_2_gives_the_tightest_quota_rounded_up, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(version_1_is_found_under_the_path_of_the_host, make_root,
                                        remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
