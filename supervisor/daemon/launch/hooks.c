#include "daemon/launch/hooks.h"

#include <inttypes.h>

#include "base/duration.h"
#include "base/list.h"
#include "base/signals.h"
#include "core/history.h"
#include "daemon/launch/environment.h"
#include "daemon/launch/errand.h"
#include "daemon/log/logs.h"

enum {
    MAX_RUNNING = 4,
    MAX_WAITING = 64, /* past it the oldest is dropped, a crash before a give-up */
    TURN_MS = 1000,   /* hooks run in order, unless one takes longer than this */
    TIMEOUT_MS = 30000,
    FINISH_MS = 5000,
};

struct hook {
    struct list in_list;
    struct hooks *hooks;
    environment variables;
    bool is_give_up;
    struct errand *errand;
    uint64_t started_at;
};

struct hooks {
    struct daemon *daemon;
    struct children *children;
    struct logs *logs;
    const char *socket_path;
    struct alarm *alarm;
    struct list waiting, running; /* oldest first */
    size_t waiting_count, running_count;
    uint64_t dropped;   /* since the last hook started */
    uint64_t finish_by; /* NO_DEADLINE until the tree has ended */
};

static struct hook *hook_at(struct list *entry)
{
    return CONTAINER_OF(entry, struct hook, in_list);
}

static void free_hook(struct hook *hook, size_t *count)
{
    if (hook->errand)
        errand_cancel(hook->errand);
    list_remove(&hook->in_list);
    environment_free(&hook->variables);
    free(hook);
    --*count;
}

static void on_hook_done(void *context, const char *failure, const char *output)
{
    struct hook *hook = context;
    for (size_t length; *output; output += length + (output[length] == '\n')) {
        length = strcspn(output, "\n");
        notice("on_event: %.*s", (int)length, output);
    }
    if (failure)
        notice("on_event failed: %s", failure);
    hook->errand = NULL;
    alarm_set(hook->hooks->alarm, 0);
    free_hook(hook, &hook->hooks->running_count);
}

static void run_hook(struct hook *hook, const struct spec *spec)
{
    struct buf error = {0};
    struct plan *plan =
        plan_make(spec->sections.items[0], 0, environment_entries(&hook->variables), &error);
    if (plan) {
        struct spawn_request request = {
            .argv = plan->argv, .envp = plan->envp, .directory = plan->directory};
        hook->errand = errand_start(hook->hooks->children, request, on_hook_done, hook, &error);
        plan_free(plan);
    }
    if (!hook->errand)
        notice("on_event failed: %s", buf_text(&error));
    buf_free(&error);
}

static void start_next(struct hooks *hooks)
{
    const struct spec *spec = tree_spec(daemon_tree(hooks->daemon));
    struct hook *hook = hook_at(hooks->waiting.next);
    if (hooks->dropped)
        notice("on_event is too slow: it missed %" PRIu64 " events", hooks->dropped);
    environment_add(&hook->variables, "COPPICE_EVENT_DROPPED=%" PRIu64, hooks->dropped);
    hooks->dropped = 0;
    if (hooks->socket_path)
        environment_add(&hook->variables, "COPPICE_SOCKET=%s", hooks->socket_path);
    if (spec->on_event)
        run_hook(hook, spec);
    if (!hook->errand) {
        free_hook(hook, &hooks->waiting_count);
        return;
    }
    hook->started_at = daemon_now(hooks->daemon);
    list_remove(&hook->in_list);
    list_append(&hooks->running, &hook->in_list);
    hooks->waiting_count--;
    hooks->running_count++;
}

/* When the next waiting hook may start. */
static uint64_t next_turn(const struct hooks *hooks)
{
    if (!hooks->waiting_count || hooks->running_count >= MAX_RUNNING)
        return NO_DEADLINE;
    return hooks->running_count ? hook_at(hooks->running.prev)->started_at + TURN_MS : 0;
}

static uint64_t next_timeout(const struct hooks *hooks)
{
    return hooks->running_count ? hook_at(hooks->running.next)->started_at + TIMEOUT_MS
                                : NO_DEADLINE;
}

static bool is_busy(const struct hooks *hooks)
{
    return hooks->waiting_count || hooks->running_count;
}

static void attend(void *context)
{
    struct hooks *hooks = context;
    uint64_t now = daemon_now(hooks->daemon);
    while (next_timeout(hooks) <= now) {
        notice("on_event was killed after %s", duration_exact(TIMEOUT_MS).text);
        free_hook(hook_at(hooks->running.next), &hooks->running_count);
    }
    while (next_turn(hooks) <= now)
        start_next(hooks);

    if (hooks->finish_by != NO_DEADLINE && (!is_busy(hooks) || hooks->finish_by <= now)) {
        uv_stop(daemon_loop(hooks->daemon));
        return;
    }
    uint64_t due = next_turn(hooks) < next_timeout(hooks) ? next_turn(hooks) : next_timeout(hooks);
    due = hooks->finish_by < due ? hooks->finish_by : due;
    if (due != NO_DEADLINE)
        alarm_set(hooks->alarm, due - now);
}

static void describe(struct hook *hook, const struct node *node, const struct end *end)
{
    environment *variables = &hook->variables;
    struct buf line = {0};
    environment_add(variables, "COPPICE_EVENT=%s", hook->is_give_up ? "gave_up" : "crash");
    environment_add(variables, "COPPICE_EVENT_NAME=%s",
                    *node->name ? node->name : node->section->spec->name);
    environment_add(variables, "COPPICE_EVENT_REASON=%s", end->cause ? end->cause->text : "");
    environment_add(variables, "COPPICE_EVENT_RESTARTS=%" PRIu64, node->restarts);
    if (end->pid)
        environment_add(variables, "COPPICE_EVENT_PID=%d", end->pid);
    if (end->has_status && end->status.signal)
        environment_add(variables, "COPPICE_EVENT_SIGNAL=%s", signal_name(end->status.signal));
    else if (end->has_status)
        environment_add(variables, "COPPICE_EVENT_CODE=%d", end->status.code);
    if (end->launch && logs_last_line(hook->hooks->logs, node->name, end->launch, &line))
        environment_add(variables, "COPPICE_EVENT_LINE=%s", buf_text(&line));
    buf_free(&line);
}

static void drop_one(struct hooks *hooks)
{
    struct list *victim = hooks->waiting.next;
    while (victim != &hooks->waiting && hook_at(victim)->is_give_up)
        victim = victim->next;
    free_hook(hook_at(victim == &hooks->waiting ? victim->next : victim), &hooks->waiting_count);
    hooks->dropped++;
}

static void on_effect(void *context, const struct effect *effect)
{
    struct hooks *hooks = context;
    if (effect->kind != EFFECT_ENDED || !tree_spec(daemon_tree(hooks->daemon))->on_event)
        return;
    bool is_give_up = effect->node->kind != NODE_WORKER;
    if (!is_give_up && !effect->end->abnormal)
        return;
    struct hook *hook = xmalloc(sizeof *hook);
    *hook = (struct hook){.hooks = hooks, .is_give_up = is_give_up};
    describe(hook, effect->node, effect->end);
    list_append(&hooks->waiting, &hook->in_list);
    if (++hooks->waiting_count > MAX_WAITING)
        drop_one(hooks);
    /* Not now: the restart comes first. */
    alarm_set(hooks->alarm, 0);
}

struct hooks *hooks_open(struct daemon *daemon, struct children *children, struct logs *logs,
                         const char *socket_path)
{
    struct hooks *hooks = xmalloc(sizeof *hooks);
    *hooks = (struct hooks){.daemon = daemon,
                            .children = children,
                            .logs = logs,
                            .socket_path = socket_path,
                            .alarm = alarm_new(daemon_loop(daemon), attend, hooks),
                            .finish_by = NO_DEADLINE};
    list_init(&hooks->waiting);
    list_init(&hooks->running);
    daemon_subscribe(daemon, on_effect, hooks);
    return hooks;
}

void hooks_finish(struct hooks *hooks)
{
    if (!is_busy(hooks))
        return;
    /* The last event is why the tree ended, so no backlog may use up its time. */
    if (hooks->waiting_count > MAX_RUNNING - hooks->running_count) {
        struct list *last = hooks->waiting.prev;
        list_remove(last);
        list_append(hooks->waiting.next, last);
        if (hooks->running_count == MAX_RUNNING)
            free_hook(hook_at(hooks->running.next), &hooks->running_count);
    }
    hooks->finish_by = daemon_now(hooks->daemon) + FINISH_MS;
    alarm_set(hooks->alarm, 0);
    uv_run(daemon_loop(hooks->daemon), UV_RUN_DEFAULT);
}

void hooks_hurry(struct hooks *hooks)
{
    if (hooks->finish_by != NO_DEADLINE) {
        hooks->finish_by = 0;
        alarm_set(hooks->alarm, 0);
    }
}

void hooks_close(struct hooks *hooks)
{
    if (is_busy(hooks))
        notice("on_event had not finished with %zu events",
               hooks->waiting_count + hooks->running_count);
    LIST_EACH (entry, &hooks->waiting)
        free_hook(hook_at(entry), &hooks->waiting_count);
    LIST_EACH (entry, &hooks->running)
        free_hook(hook_at(entry), &hooks->running_count);
    alarm_free(&hooks->alarm);
    free(hooks);
}
