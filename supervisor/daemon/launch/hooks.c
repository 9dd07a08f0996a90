#include "daemon/launch/hooks.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/signals.h"
#include "base/text.h"
#include "core/history.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"
#include "daemon/launch/environment.h"
#include "daemon/launch/helper.h"
#include "daemon/log/logs.h"

enum {
    MAX_RUNNING = 4,
    MAX_WAITING = 64, /* past it the oldest is dropped, a crash before any other */
    TURN_MS = 1000,   /* hooks run in order, unless one takes longer than this */
    TIMEOUT_MS = 30000,
    FINISH_MS = 5000,
};

#define COUNTER_NAME "unfinished events"

enum occasion { ON_CRASH, ON_FLAPPING, ON_GAVE_UP };

struct hook {
    struct hooks *hooks;
    environment variables;
    enum occasion occasion;
    struct helper *helper;
    uint64_t started_at;
};

typedef VEC(struct hook *) hook_list;

struct hooks {
    struct daemon *daemon;
    struct children *children;
    struct logs *logs;
    const char *socket_path;
    struct alarm *alarm;
    hook_list waiting, running; /* oldest first */
    uint64_t dropped;           /* since the last hook started */
    uint64_t lost;              /* likewise, with the last supervisor */
    int counter;                /* kept while there are events; its offset says how many */
    uint64_t finish_by;         /* NO_DEADLINE until the tree has ended */
};

static struct hook *take(hook_list *list, size_t index)
{
    struct hook *hook = list->items[index];
    list->count--;
    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof hook);
    return hook;
}

static void free_hook(struct hook *hook)
{
    if (hook->helper)
        helper_cancel(hook->helper);
    environment_free(&hook->variables);
    free(hook);
}

static void free_all(hook_list *list)
{
    VEC_EACH (hook, list)
        free_hook(*hook);
    VEC_FREE(list);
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
    hook->helper = NULL;
    alarm_set(hook->hooks->alarm, 0);
    hook_list *running = &hook->hooks->running;
    size_t index = 0;
    while (running->items[index] != hook)
        index++;
    free_hook(take(running, index));
}

static void run_hook(struct hook *hook, const struct spec *spec)
{
    struct buf error = {0};
    struct plan *plan =
        plan_make(spec->sections.items[0], 0, environment_entries(&hook->variables), &error);
    if (plan) {
        struct spawn_request request = {
            .argv = plan->argv, .envp = plan->envp, .directory = plan->directory};
        hook->helper = helper_start(hook->hooks->children, request, on_hook_done, hook, &error);
        plan_free(plan);
    }
    if (!hook->helper)
        notice("on_event failed: %s", buf_text(&error));
    buf_free(&error);
}

static void start_next(struct hooks *hooks)
{
    const struct spec *spec = tree_spec(daemon_tree(hooks->daemon));
    struct hook *hook = take(&hooks->waiting, 0);
    if (hooks->dropped)
        notice("on_event is too slow: it missed %" PRIu64 " events", hooks->dropped);
    environment_add(&hook->variables, "COPPICE_EVENT_DROPPED=%" PRIu64,
                    hooks->dropped + hooks->lost);
    hooks->dropped = hooks->lost = 0;
    if (hooks->socket_path)
        environment_add(&hook->variables, "COPPICE_SOCKET=%s", hooks->socket_path);
    if (spec->on_event)
        run_hook(hook, spec);
    if (!hook->helper) {
        free_hook(hook);
        return;
    }
    hook->started_at = daemon_now(hooks->daemon);
    VEC_PUSH(&hooks->running, hook);
}

/* When the next waiting hook may start. */
static uint64_t next_turn(const struct hooks *hooks)
{
    if (!hooks->waiting.count || hooks->running.count >= MAX_RUNNING)
        return NO_DEADLINE;
    size_t count = hooks->running.count;
    return count ? hooks->running.items[count - 1]->started_at + TURN_MS : 0;
}

static uint64_t next_timeout(const struct hooks *hooks)
{
    return hooks->running.count ? hooks->running.items[0]->started_at + TIMEOUT_MS : NO_DEADLINE;
}

static bool is_busy(const struct hooks *hooks)
{
    return hooks->waiting.count || hooks->running.count;
}

/* So that after a crash the next supervisor can say what was lost. */
static void keep_count(struct hooks *hooks)
{
    if (is_busy(hooks) && hooks->counter < 0 &&
        (hooks->counter = memfd_create("coppice-events", MFD_CLOEXEC)) >= 0)
        kept_hold(hooks->counter, 0, COUNTER_NAME);
    lseek(hooks->counter, (off_t)(hooks->waiting.count + hooks->running.count), SEEK_SET);
    if (!is_busy(hooks))
        kept_close(&hooks->counter);
}

static void tell_unfinished(size_t count, const char *when)
{
    if (count > 0)
        notice("on_event had not finished with %zu event%s %s", count, plural(count), when);
}

static void attend(void *context)
{
    struct hooks *hooks = context;
    uint64_t now = daemon_now(hooks->daemon);
    uint64_t lost = alarm_time_lost(hooks->alarm);
    VEC_EACH (hook, &hooks->running)
        (*hook)->started_at += lost;
    /* If the next is overdue too, the alarm rings again at once. */
    if (next_timeout(hooks) <= now) {
        notice("on_event was killed after %s", duration_exact(TIMEOUT_MS).text);
        free_hook(take(&hooks->running, 0));
    }
    while (next_turn(hooks) <= now)
        start_next(hooks);
    keep_count(hooks);

    if (hooks->finish_by != NO_DEADLINE && (!is_busy(hooks) || hooks->finish_by <= now)) {
        uv_stop(daemon_loop(hooks->daemon));
        return;
    }
    uint64_t due = next_turn(hooks) < next_timeout(hooks) ? next_turn(hooks) : next_timeout(hooks);
    due = hooks->finish_by < due ? hooks->finish_by : due;
    if (due != NO_DEADLINE)
        alarm_set(hooks->alarm, alarm_stride(due > now ? due - now : 0));
}

static void describe(struct hook *hook, const struct node *node, const struct end *end)
{
    static const char *const names[] = {
        [ON_CRASH] = "crash", [ON_FLAPPING] = "flapping", [ON_GAVE_UP] = "gave_up"};
    environment *variables = &hook->variables;
    struct buf line = {0};
    environment_add(variables, "COPPICE_EVENT=%s", names[hook->occasion]);
    environment_add(variables, "COPPICE_EVENT_NAME=%s",
                    *node->name ? node->name : node->section->spec->name);
    if (hook->occasion == ON_GAVE_UP && node->kind == NODE_WORKER) {
        explain_limit(node, &line);
        environment_add(variables, "COPPICE_EVENT_REASON=%s gave up: %s", node->name, line.data);
        buf_clear(&line);
    } else {
        environment_add(variables, "COPPICE_EVENT_REASON=%s", end->cause ? end->cause->text : "");
    }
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
    size_t victim = 0;
    while (victim < hooks->waiting.count && hooks->waiting.items[victim]->occasion != ON_CRASH)
        victim++;
    free_hook(take(&hooks->waiting, victim < hooks->waiting.count ? victim : 0));
    hooks->dropped++;
}

static void add_hook(struct hooks *hooks, enum occasion occasion, const struct effect *effect)
{
    struct hook *hook = xmalloc(sizeof *hook);
    *hook = (struct hook){.hooks = hooks, .occasion = occasion};
    describe(hook, effect->node, effect->end ? effect->end : node_end(effect->node, 0));
    VEC_PUSH(&hooks->waiting, hook);
    if (hooks->waiting.count > MAX_WAITING)
        drop_one(hooks);
    keep_count(hooks);
    /* Not now: the restart comes first. */
    alarm_set(hooks->alarm, 0);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct hooks *hooks = context;
    if (!tree_spec(daemon_tree(hooks->daemon))->on_event)
        return;
    if (effect->kind == EFFECT_STATE && effect->node->state == STATE_FAILED &&
        node_has_given_up(effect->node))
        add_hook(hooks, ON_GAVE_UP, effect);
    if (effect->kind != EFFECT_ENDED)
        return;
    if (effect->node->kind != NODE_WORKER)
        add_hook(hooks, ON_GAVE_UP, effect);
    else if (effect->end->abnormal)
        add_hook(hooks, ON_CRASH, effect);
    if (effect->end->began_flapping && node_is_flapping(effect->node, effect->end->ended_at))
        add_hook(hooks, ON_FLAPPING, effect);
}

static const char *settle(void *context)
{
    return is_busy(context) ? "on_event is still running" : NULL;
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
    hooks->counter = kept_take(NULL, COUNTER_NAME);
    hooks->lost = hooks->counter < 0 ? 0 : (uint64_t)lseek(hooks->counter, 0, SEEK_CUR);
    tell_unfinished(hooks->lost, "when the supervisor died; see `coppicectl why`");
    keep_count(hooks);
    daemon_subscribe(daemon, on_effect, hooks);
    daemon_add_party(daemon, (struct party){.context = hooks, .settle = settle});
    return hooks;
}

void hooks_finish(struct hooks *hooks)
{
    if (!is_busy(hooks))
        return;
    /* The last event is why the tree ended, so no backlog may use up its time. */
    if (hooks->waiting.count > MAX_RUNNING - hooks->running.count) {
        struct hook **first = hooks->waiting.items, *last = first[hooks->waiting.count - 1];
        memmove(first + 1, first, (hooks->waiting.count - 1) * sizeof *first);
        *first = last;
        if (hooks->running.count == MAX_RUNNING)
            free_hook(take(&hooks->running, 0));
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
    tell_unfinished(hooks->waiting.count + hooks->running.count, "when Coppice exited");
    kept_close(&hooks->counter);
    free_all(&hooks->waiting);
    free_all(&hooks->running);
    alarm_free(&hooks->alarm);
    free(hooks);
}
