#include "daemon/schedules.h"

#include <sys/timerfd.h>
#include <unistd.h>

#include "base/record.h"
#include "core/history.h"
#include "daemon/alarm.h"
#include "daemon/log/notice.h"
#include "daemon/task.h"
#include "daemon/watch.h"
#include "os/replace.h"
#include "spec/files.h"

#define FILE_NAME "schedules"

enum { FORMAT_VERSION = 1 };

static const struct field turns_fields[] = {
    NUMBER_FIELD("counted_to", struct turns, counted_to),
    NUMBER_FIELD("last_at", struct turns, last_at),
    NUMBER_FIELD("succeeded_at", struct turns, succeeded_at),
    {0},
};

struct schedules {
    struct daemon *daemon;
    struct watch clock;
    struct alarm *alarm;
    bool is_stale, has_complained;
    struct task *writing;
    struct buf jobs, error; /* the task's, while it runs */
};

/* ---- The clock ---- */

static void on_clock_set(struct watch *watch)
{
    uint64_t count;
    (void)!read(watch->fd, &count, sizeof count);
    daemon_post(CONTAINER_OF(watch, struct schedules, clock)->daemon,
                &(struct event){.kind = EVENT_TICK});
}

/* The timer is never due. Linux cancels it when the clock is set, or the machine wakes. */
static void watch_clock(struct schedules *schedules)
{
    struct itimerspec never = {.it_value.tv_sec =
                                   sizeof(time_t) > 4 ? INT64_C(1) << 33 : INT32_MAX};
    int fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    if (fd < 0)
        return;
    timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
    watch_open(daemon_loop(schedules->daemon), &schedules->clock, fd, UV_READABLE, on_clock_set);
}

/* ---- The file ---- */

static void recall_jobs(const struct tree *tree, struct bytes rest)
{
    struct record record;
    if (!record_find(&rest, FILE_NAME, &record) ||
        record_number(&record, "version") != FORMAT_VERSION) {
        notice("the file of past runs is damaged or of a later version; no missed run is made up");
        return;
    }
    while (record_find(&rest, "job", &record)) {
        char *name = record_text(&record, "name");
        struct node *node = name ? tree_find(tree, name) : NULL;
        struct turns turns = {0};
        if (node && node->section->schedule && record_get_fields(&record, turns_fields, &turns))
            node_recall_turns(node, turns);
        free(name);
    }
}

static bool has_schedule(const struct spec *spec)
{
    VEC_EACH (section, &spec->sections)
        if ((*section)->schedule)
            return true;
    return false;
}

static void recall(struct daemon *daemon)
{
    struct state_dir *dir = daemon_state_dir(daemon);
    if (!has_schedule(tree_spec(daemon_tree(daemon))) || !state_dir_has(dir, FILE_NAME))
        return;
    struct buf text = {0};
    char *path = state_dir_file(dir, FILE_NAME, &text);
    if (path && file_read_bytes(path, &text))
        recall_jobs(daemon_tree(daemon), bytes_in(&text));
    else
        notice("cannot read when jobs last ran, so no missed run is made up: %s", buf_text(&text));
    free(path);
    buf_free(&text);
}

static void list_jobs(const struct node *root, struct buf *out)
{
    for (const struct node *node = root; node; node = node_next(node, root)) {
        const struct turns *turns = node_turns(node);
        if (node->kind != NODE_WORKER || !node->section->schedule ||
            !(node->section->catch_up || turns->last_at || turns->succeeded_at))
            continue;
        record_begin(out, "job");
        record_put_text(out, "name", node->name);
        record_put_fields(out, turns_fields, turns);
        record_end(out);
    }
}

static void write_jobs(void *context)
{
    struct schedules *schedules = context;
    struct state_dir *dir = daemon_state_dir(schedules->daemon);
    char *path = state_dir_file(dir, FILE_NAME, &schedules->error);
    char *text = xasprintf(FILE_NAME " version=%d\n%s", FORMAT_VERSION, buf_text(&schedules->jobs));
    int error = path ? replace_file(path, bytes_of(text), true) : 0;
    if (error)
        buf_printf(&schedules->error, "%s: %s", path, strerror(error));
    else if (path)
        state_dir_sync(dir);
    free(text);
    free(path);
}

/* Returns whether there is anything new to write. */
static bool refresh(struct schedules *schedules)
{
    if (!schedules->is_stale)
        return false;
    struct buf jobs = {0};
    list_jobs(tree_root(daemon_tree(schedules->daemon)), &jobs);
    bool is_new = strcmp(buf_text(&jobs), buf_text(&schedules->jobs)) != 0;
    buf_free(&schedules->jobs);
    schedules->jobs = jobs;
    schedules->is_stale = false;
    return is_new;
}

static void save(void *context)
{
    struct schedules *schedules = context;
    if (!task_is_running(schedules->writing) && refresh(schedules))
        task_start(schedules->writing);
}

static void on_written(void *context)
{
    struct schedules *schedules = context;
    bool has_failed = schedules->error.length;
    if (has_failed && !schedules->has_complained)
        notice("cannot record when jobs ran, so the next start of Coppice will not know: %s",
               buf_text(&schedules->error));
    if (has_failed)
        buf_clear(&schedules->jobs);
    schedules->has_complained = has_failed;
    buf_free(&schedules->error);
    save(schedules);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct schedules *schedules = context;
    if (!effect->node || !effect->node->section->schedule || schedules->is_stale)
        return;
    if (schedules->clock.fd < 0)
        watch_clock(schedules);
    schedules->is_stale = true;
    alarm_set(schedules->alarm, 0);
}

static const char *settle(void *context)
{
    const struct schedules *schedules = context;
    return task_is_running(schedules->writing) ? "the jobs' last runs are still being recorded"
                                               : NULL;
}

struct schedules *schedules_open(struct daemon *daemon, bool is_first)
{
    struct schedules *schedules = xmalloc(sizeof *schedules);
    *schedules = (struct schedules){
        .daemon = daemon,
        .clock = NO_WATCH,
        .alarm = alarm_new(daemon_loop(daemon), save, schedules),
        .writing = task_new(daemon_loop(daemon), write_jobs, on_written, schedules)};
    if (is_first)
        recall(daemon);
    daemon_subscribe(daemon, on_effect, schedules);
    daemon_add_party(daemon, (struct party){.context = schedules, .settle = settle});
    return schedules;
}

void schedules_close(struct schedules *schedules)
{
    watch_close(&schedules->clock);
    alarm_free(&schedules->alarm);
    task_free(schedules->writing);
    if (refresh(schedules))
        write_jobs(schedules);
    buf_free(&schedules->jobs);
    buf_free(&schedules->error);
    free(schedules);
}
