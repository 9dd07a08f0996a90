#include "daemon/control/tally.h"

#include <stdlib.h>

static int by_pid(const void *left, const void *right)
{
    return ((const struct cpu_reading *)left)->pid - ((const struct cpu_reading *)right)->pid;
}

static uint64_t excess(uint64_t value, uint64_t base)
{
    return value > base ? value - base : 0;
}

static uint64_t sum(const struct tally *tally)
{
    uint64_t total = 0;
    for (size_t i = 0; i < tally->count; i++)
        total += tally->last[i].own_us + tally->last[i].children_us;
    return total;
}

static const struct cpu_reading *find(const struct tally *tally, int pid)
{
    struct cpu_reading key = {.pid = pid};
    return tally->count ? bsearch(&key, tally->last, tally->count, sizeof key, by_pid) : NULL;
}

/* A process that changes parents in mid-measurement may be listed twice. */
static size_t sort_uniquely(struct cpu_reading *readings, size_t count)
{
    size_t kept = 0;
    if (count)
        qsort(readings, count, sizeof *readings, by_pid);
    for (size_t i = 0; i < count; i++) {
        if (!kept || readings[i].pid != readings[kept - 1].pid)
            readings[kept++] = readings[i];
    }
    return kept;
}

uint64_t tally_update(struct tally *tally, struct cpu_reading *readings, size_t count)
{
    uint64_t own = 0, inherited = 0, vanished = sum(tally);
    count = sort_uniquely(readings, count);
    for (size_t i = 0; i < count; i++) {
        const struct cpu_reading *before = find(tally, readings[i].pid), unseen = {0};
        if (!before || before->started != readings[i].started)
            before = &unseen;
        own += excess(readings[i].own_us, before->own_us);
        inherited += excess(readings[i].children_us, before->children_us);
        vanished -= before->own_us + before->children_us;
    }
    /* A parent that was read just before its wait shows the child's time a measurement late. */
    inherited = excess(inherited, tally->unclaimed_us);
    free(tally->last);
    *tally = (struct tally){readings, count, excess(vanished, inherited)};
    return own + excess(inherited, vanished);
}

uint64_t tally_close(struct tally *tally, uint64_t total_us)
{
    uint64_t rest = excess(total_us, sum(tally) + tally->unclaimed_us);
    free(tally->last);
    *tally = (struct tally){0};
    return rest;
}
