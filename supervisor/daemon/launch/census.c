/* Which processes make up each launch, and whether they have outgrown `max_memory`. */
#include <inttypes.h>

#include "daemon/launch/launch.h"
#include "os/fd.h"
#include "os/mark.h"
#include "os/thread.h"

enum { WEIGH_EVERY_MS = 1000 };

struct orphan {
    int owner, pid;
};

typedef VEC(struct orphan) orphan_list;

struct weighing {
    uint64_t launch, limit, bytes;
};

/* Weighing a large family takes long, so a thread does it. It owns the lists until it is joined. */
struct scales {
    struct launcher *launcher;
    struct alarm *next;
    pid_list mains;
    VEC(struct weighing) weighings; /* one for each of `mains` */
    pthread_t thread;
    bool has_thread;
    uv_async_t done;
};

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
static void weigh(void *context, size_t index, const process_list *processes)
{
    struct scales *scales = context;
    struct weighing *weighing = &scales->weighings.items[index];
    VEC_EACH (process, processes)
        weighing->bytes += process->resident_bytes;
    if (weighing->bytes > weighing->limit)
        weighing->bytes = proc_family_bytes(processes->items, processes->count);
}

static void *weigh_all(void *context)
{
    struct scales *scales = context;
    launcher_census(scales->launcher, &scales->mains, weigh, scales);
    uv_async_send(&scales->done);
    return NULL;
}

static void begin_weighing(void *context)
{
    struct scales *scales = context;
    LIST_EACH (entry, &scales->launcher->weighed) {
        const struct launch *launch = CONTAINER_OF(entry, struct launch, in_list);
        VEC_PUSH(&scales->mains, child_pid(launch->child));
        VEC_PUSH(&scales->weighings,
                 (struct weighing){launch->number, launch->section->health->max_memory, 0});
    }
    if (!scales->mains.count)
        return;
    scales->has_thread = thread_start(&scales->thread, weigh_all, scales);
    if (!scales->has_thread)
        weigh_all(scales);
}

static void join(struct scales *scales)
{
    if (scales->has_thread)
        pthread_join(scales->thread, NULL);
    scales->has_thread = false;
}

static void judge(struct launcher *launcher, const struct weighing *weighing)
{
    /* Meanwhile it may have ended, or a reload may have changed its limit. */
    const struct launch *launch = launch_find(launcher, weighing->launch);
    if (weighing->bytes <= weighing->limit || !launch || launch->stage == LAUNCH_ENDING ||
        launch->section->health->max_memory != weighing->limit)
        return;
    char *text =
        xasprintf("it used %.1fMB, over its max_memory of %.1fMB",
                  (double)weighing->bytes / (1 << 20), (double)weighing->limit / (1 << 20));
    daemon_post(launcher->daemon, &(struct event){EVENT_OVERGROWN, launch->number, .text = text});
    free(text);
}

static void on_weighed(uv_async_t *done)
{
    struct scales *scales = CONTAINER_OF(done, struct scales, done);
    join(scales);
    VEC_EACH (weighing, &scales->weighings)
        judge(scales->launcher, weighing);
    scales->mains.count = scales->weighings.count = 0;
    if (!list_is_empty(&scales->launcher->weighed))
        alarm_set(scales->next, WEIGH_EVERY_MS);
}

static struct scales *scales_open(struct launcher *launcher)
{
    uv_loop_t *loop = daemon_loop(launcher->daemon);
    struct scales *scales = xmalloc(sizeof *scales);
    *scales = (struct scales){launcher, .next = alarm_new(loop, begin_weighing, scales)};
    uv_async_init(loop, &scales->done, on_weighed);
    return scales;
}

void memory_watch_update(struct launch *launch)
{
    struct launcher *launcher = launch->launcher;
    if (launch->stage == LAUNCH_ENDING || launch->section->health->max_memory == UNLIMITED) {
        list_remove(&launch->in_list);
        return;
    }
    if (!launcher->scales)
        launcher->scales = scales_open(launcher);
    /* A weighing that is under way sets the alarm when it ends. */
    if (list_is_empty(&launcher->weighed) && !launcher->scales->mains.count)
        alarm_set(launcher->scales->next, WEIGH_EVERY_MS);
    if (list_is_empty(&launch->in_list))
        list_append(&launcher->weighed, &launch->in_list);
}

static void free_scales(uv_handle_t *done)
{
    struct scales *scales = CONTAINER_OF(done, struct scales, done);
    VEC_FREE(&scales->mains);
    VEC_FREE(&scales->weighings);
    free(scales);
}

void memory_watch_close(struct launcher *launcher)
{
    struct scales *scales = launcher->scales;
    if (!scales)
        return;
    join(scales);
    alarm_free(&scales->next);
    uv_close((uv_handle_t *)&scales->done, free_scales);
}
