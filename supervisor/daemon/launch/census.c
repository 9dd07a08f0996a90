/* Which processes make up each launch, and whether they have outgrown `max_memory`. */
#include <inttypes.h>

#include "daemon/launch/launch.h"
#include "os/fd.h"
#include "os/mark.h"

enum { WEIGH_EVERY_MS = 1000 };

struct orphan {
    int owner, pid;
};

typedef VEC(struct orphan) orphan_list;

static int by_owner(const void *left, const void *right)
{
    return ((const struct orphan *)left)->owner - ((const struct orphan *)right)->owner;
}

static const struct keeper *keeper_of(const struct launcher *launcher)
{
    return launcher->children->link->keeper;
}

static orphan_list list_orphans(const struct keeper *keeper, int children_fd)
{
    orphan_list orphans = {0};
    pid_list pids = {0};
    proc_read_children(children_fd, &pids);
    VEC_EACH (pid, &pids) {
        struct process process;
        if (*pid != keeper->supervisor_pid && proc_read(*pid, &process))
            VEC_PUSH(&orphans, (struct orphan){mark_owner(keeper->tree, &process), *pid});
    }
    VEC_FREE(&pids);
    if (orphans.count)
        qsort(orphans.items, orphans.count, sizeof *orphans.items, by_owner);
    return orphans;
}

static void list_processes(int main_pid, const orphan_list *orphans, process_list *processes)
{
    struct orphan key = {.owner = main_pid};
    processes->count = 0;
    proc_list_family(key.owner, processes);
    if (processes->count == 1 && proc_is_dead(&processes->items[0]))
        processes->count = 0;

    const struct orphan *orphan =
        orphans->count ? bsearch(&key, orphans->items, orphans->count, sizeof key, by_owner) : NULL;
    if (!orphan)
        return;
    while (orphan > orphans->items && orphan[-1].owner == key.owner)
        orphan--;
    for (; orphan < orphans->items + orphans->count && orphan->owner == key.owner; orphan++)
        proc_list_family(orphan->pid, processes);
}

void launcher_census(const struct launcher *launcher, const pid_list *mains,
                     census_handler *handler, void *context)
{
    /* The keeper's own descriptor has one read position, which belongs to the loop. */
    const struct keeper *keeper = keeper_of(launcher);
    int children_fd = proc_open_children(keeper->pid, keeper->pid);
    orphan_list orphans = list_orphans(keeper, children_fd);
    fd_close(&children_fd);
    process_list processes = {0};
    for (size_t i = 0; i < mains->count; i++) {
        list_processes(mains->items[i], &orphans, &processes);
        handler(context, i, &processes);
    }
    VEC_FREE(&processes);
    VEC_FREE(&orphans);
}

/* Resident sizes count a forked page once per process, so an excess is checked the slow way. */
static uint64_t weigh(const process_list *processes, uint64_t limit)
{
    uint64_t total = 0;
    VEC_EACH (process, processes)
        total += process->resident_bytes;
    return total <= limit ? total : proc_family_bytes(processes->items, processes->count);
}

static void weigh_all(void *context)
{
    struct launcher *launcher = context;
    orphan_list orphans = list_orphans(keeper_of(launcher), keeper_of(launcher)->children_fd);
    process_list processes = {0};
    VEC(struct event) verdicts = {0};
    LIST_EACH (entry, &launcher->weighed) {
        const struct launch *launch = CONTAINER_OF(entry, struct launch, in_list);
        uint64_t limit = launch->section->health->max_memory;
        list_processes(child_pid(launch->child), &orphans, &processes);
        uint64_t bytes = weigh(&processes, limit);
        if (bytes <= limit)
            continue;
        char *text = xasprintf("it used %.1fMB, over its max_memory of %.1fMB",
                               (double)bytes / (1 << 20), (double)limit / (1 << 20));
        VEC_PUSH(&verdicts, (struct event){EVENT_OVERGROWN, launch->number, .text = text});
    }
    if (!list_is_empty(&launcher->weighed))
        alarm_set(launcher->scales, WEIGH_EVERY_MS);
    VEC_EACH (verdict, &verdicts) {
        daemon_post(launcher->daemon, verdict);
        free((void *)verdict->text);
    }
    VEC_FREE(&verdicts);
    VEC_FREE(&processes);
    VEC_FREE(&orphans);
}

void memory_watch_update(struct launch *launch)
{
    struct launcher *launcher = launch->launcher;
    if (launch->stage == LAUNCH_ENDING || launch->section->health->max_memory == UNLIMITED) {
        list_remove(&launch->in_list);
        return;
    }
    if (!launcher->scales)
        launcher->scales = alarm_new(daemon_loop(launcher->daemon), weigh_all, launcher);
    if (list_is_empty(&launcher->weighed))
        alarm_set(launcher->scales, WEIGH_EVERY_MS);
    if (list_is_empty(&launch->in_list))
        list_append(&launcher->weighed, &launch->in_list);
}
