#include "spec/cpu_quota.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

static FILE *open_in(const char *directory, const char *name)
{
    char *path = xasprintf("%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

/* A word that is no number, such as "max", gives 0. */
static long long read_number(const char *directory, const char *name, bool wants_second)
{
    char line[64] = "";
    FILE *file = open_in(directory, name);
    if (!file)
        return 0;
    const char *word = fgets(line, sizeof line, file);
    fclose(file);
    word = word && wants_second ? strchr(word, ' ') : word;
    return word ? strtoll(word, NULL, 10) : 0;
}

static uint64_t quota_of(const char *cgroup, bool is_v2)
{
    long long quota = read_number(cgroup, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    long long period = read_number(cgroup, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    return quota > 0 && period > 0 ? (uint64_t)((quota - 1) / period + 1) : UINT64_MAX;
}

/* A container may be told the host's path, and have only its own cgroup mounted, at the top. */
static uint64_t tightest_above(const char *root, char *path, bool is_v2)
{
    uint64_t least = UINT64_MAX;
    for (char *end = strchrnul(path, '\n'); end; end = strrchr(path, '/')) {
        *end = '\0';
        char *cgroup = xasprintf("%s/sys/fs/cgroup%s%s", root, is_v2 ? "" : "/cpu", path);
        uint64_t quota = quota_of(cgroup, is_v2);
        least = quota < least ? quota : least;
        free(cgroup);
    }
    return least;
}

static bool names_cpu(char *controllers)
{
    while (controllers)
        if (!strcmp(strsep(&controllers, ","), "cpu"))
            return true;
    return false;
}

uint64_t cpu_quota(const char *root)
{
    uint64_t least = UINT64_MAX;
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return least;
    char *line = NULL;
    /* Each is NUMBER:CONTROLLERS:PATH, and version 2 names no controllers. */
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        bool is_v2 = path && !*controllers;
        if (!path || (!is_v2 && !names_cpu(controllers)))
            continue;
        uint64_t quota = tightest_above(root, path, is_v2);
        least = quota < least ? quota : least;
    }
    free(line);
    fclose(file);
    return least;
}
