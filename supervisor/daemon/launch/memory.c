/* Whether a launch has outgrown `max_memory`. */
#include "daemon/alarm.h"
#include "daemon/launch/launch.h"
#include "daemon/task.h"

enum { WEIGH_EVERY_MS = 1000 };

struct weighing {
    uint64_t launch, limit, bytes;
};

/* Weighing a large family takes long, so a task does it. That owns the lists while it runs. */
struct scales {
    struct launcher *launcher;
    struct alarm *next;
    pid_list mains;
    VEC(struct weighing) weighings; /* one for each of `mains` */
    struct task *task;
};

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

static void weigh_all(void *context)
{
    struct scales *scales = context;
    launcher_list_processes(scales->launcher, &scales->mains, weigh, scales);
}

static void begin_weighing(void *context)
{
    struct scales *scales = context;
    LIST_EACH (entry, &scales->launcher->weighed) {
        const struct launched *launch = CONTAINER_OF(entry, struct launched, in_list);
        VEC_PUSH(&scales->mains, child_pid(launch->child));
        VEC_PUSH(&scales->weighings,
                 (struct weighing){launch->number, launch->section->health->max_memory, 0});
    }
    if (scales->mains.count)
        task_start(scales->task);
}

static void judge(struct launcher *launcher, const struct weighing *weighing)
{
    /* Meanwhile it may have ended, or a reload may have changed its limit. */
    const struct launched *launch = launch_find(launcher, weighing->launch);
    if (weighing->bytes <= weighing->limit || !launch || launch->stage == LAUNCH_ENDING ||
        launch->section->health->max_memory != weighing->limit)
        return;
    char *text =
        xasprintf("it used %.1fMB, and may use %.1fMB", (double)weighing->bytes / (1 << 20),
                  (double)weighing->limit / (1 << 20));
    daemon_post(launcher->daemon, &(struct event){EVENT_OVERGROWN, launch->number, .text = text});
    free(text);
}

static void on_weighed(void *context)
{
    struct scales *scales = context;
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
    *scales = (struct scales){launcher, .next = alarm_new(loop, begin_weighing, scales),
                              .task = task_new(loop, weigh_all, on_weighed, scales)};
    return scales;
}

void memory_watch_update(struct launched *launch)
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
    list_append_once(&launcher->weighed, &launch->in_list);
}

void memory_watch_close(struct launcher *launcher)
{
    struct scales *scales = launcher->scales;
    if (!scales)
        return;
    task_free(scales->task);
    alarm_free(&scales->next);
    VEC_FREE(&scales->mains);
    VEC_FREE(&scales->weighings);
    free(scales);
}
