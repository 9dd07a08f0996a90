/* Which processes make up each launch. */
#include "daemon/launch/launch.h"
#include "os/mark.h"
#include "os/orphans.h"

struct orphan {
    int owner, pid;
};

typedef VEC(struct orphan) orphan_list;

static int by_owner(const void *left, const void *right)
{
    return ((const struct orphan *)left)->owner - ((const struct orphan *)right)->owner;
}

static orphan_list list_orphans(const struct spawner *spawner)
{
    orphan_list orphans = {0};
    pid_list pids = {0};
    orphans_list(spawner->parent, spawner->tree, &pids);
    VEC_EACH (pid, &pids) {
        int owner = mark_owner(spawner->tree, *pid);
        /* A worker is its own. The table of children would say so too, but belongs to the loop. */
        if (owner && owner != *pid)
            VEC_PUSH(&orphans, (struct orphan){owner, *pid});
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

void launcher_list_launches(const struct launcher *launcher, launch_numbers *numbers,
                            pid_list *mains)
{
    size_t cursor = 0;
    for (const struct launched *launch; (launch = table_next(&launcher->launches, &cursor));) {
        if (launch->child) {
            VEC_PUSH(numbers, launch->number);
            VEC_PUSH(mains, child_pid(launch->child));
        }
    }
}

void launcher_list_processes(const struct launcher *launcher, const pid_list *mains,
                             processes_handler *handler, void *context)
{
    orphan_list orphans = list_orphans(launcher->children->spawner);
    process_list processes = {0};
    for (size_t i = 0; i < mains->count; i++) {
        list_processes(mains->items[i], &orphans, &processes);
        handler(context, i, &processes);
    }
    VEC_FREE(&processes);
    VEC_FREE(&orphans);
}
