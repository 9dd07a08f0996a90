/* Keeps a runner for each launch of a member, in step with the launcher and the core. */
#include "core/history.h"
#include "daemon/pump/heirs.h"
#include "daemon/pump/internal.h"

static bool on_open(void *context, const struct node *node, uint64_t launch,
                    struct channel_ends *ends, struct buf *error)
{
    return runner_open(member_sync(context, node), launch, ends, error);
}

/* A reload that a crash cut short may have left it with another protocol than its node has. */
static bool on_adopt(void *context, const struct node *node, uint64_t launch)
{
    struct pump *pump = context;
    if (tree_launch(daemon_tree(pump->daemon), launch).section->protocol != node->section->protocol)
        return false;
    runner_adopt(member_sync(pump, node), launch);
    return true;
}

static void on_exited(void *context, uint64_t launch)
{
    struct runner *runner = runner_of(context, launch);
    if (!runner)
        return;
    pump_stir(context);
    runner_catch_up(runner);
    port_shut(runner->port);
    /* The core is about to hear of the exit, which will not wait for the pump's next turn. */
    if (runner->has_answered)
        daemon_post(runner->member->pump->daemon,
                    &(struct event){.kind = EVENT_ANSWERED, .launch = launch});
}

static void on_gone(void *context, uint64_t launch)
{
    struct runner *runner = runner_of(context, launch);
    if (!runner)
        return;
    heirs_tell(runner);
    runner_close(runner, "its routee ended");
}

struct channel_provider runners_provider(struct pump *pump)
{
    return (struct channel_provider){
        .context = pump, .open = on_open, .adopt = on_adopt, .exited = on_exited, .close = on_gone};
}

static void on_ended(struct runner *runner, const struct end *end)
{
    const char *name = runner->member->node->name;
    struct buf how = {0}, last_line = {0};
    if (port_held(runner->port) > 0) {
        buf_printf(&how, "%s ended before it replied: ", name);
        if (end->cause && end->cause->kind != CAUSE_EXIT)
            buf_puts(&how, end->cause->text);
        else
            explain_end(end, &how);
        if (logs_last_line(runner->member->pump->logs, name, runner->launch, &last_line))
            buf_printf(&how, "; its last log line: %s", buf_text(&last_line));
    }
    member_refresh(runner->member);
    heirs_tell(runner);
    runner_close(runner, buf_text(&how));
    buf_free(&how);
    buf_free(&last_line);
}

void runner_on_drained(void *owner)
{
    struct runner *runner = owner;
    pump_post(runner->member->pump,
              (struct event){.kind = EVENT_DRAINED, .launch = runner->launch});
}

void runner_on_proven(void *owner)
{
    struct runner *runner = owner;
    runner->has_answered = true;
    pump_post(runner->member->pump,
              (struct event){.kind = EVENT_ANSWERED, .launch = runner->launch});
}

static void on_drain(struct runner *runner)
{
    const struct node *node = runner->member->node;
    member_refresh(runner->member);
    bool is_stopping = !node_is_leaving(node) && !node_is_wanted(node);
    /* A pool that a reload removes has no other routee to pass its queue to. */
    bool is_last = node_is_leaving(node) && (!node->instance || node_is_leaving(node->parent));
    port_drain(runner->port, is_stopping || is_last ? DRAIN_QUEUE : DRAIN_HELD);
    uint64_t timeout = microseconds(node->section->worker.stop_timeout_ms);
    port_shut_at(runner->port, timeout == NEVER ? NEVER : pump_clock() + timeout);
}

/* Closing its stdin too ends those that ignore the signal, or look for it only between lines.
 * But a line that was cut short must not pass for a last one. */
static void on_signalled(struct runner *runner)
{
    member_refresh(runner->member);
    port_shut(runner->port);
    if (runner->stage != RUNNER_CONDEMNED)
        runner->stage = RUNNER_FINISHED;
    if (runner->entry->standing != STANDING_TORN)
        runner_close_input(runner);
}

void runners_hear(struct pump *pump, const struct effect *effect)
{
    struct runner *runner =
        runner_of(pump, effect->kind == EFFECT_ENDED ? effect->end->launch : effect->launch);
    if (!runner)
        return;
    if (effect->kind == EFFECT_SERVING) {
        runner->pid = node_launch(effect->node).pid;
        port_serve(runner->port);
    } else if (effect->kind == EFFECT_DRAIN) {
        on_drain(runner);
    } else if (effect->kind == EFFECT_TERMINATE || effect->kind == EFFECT_KILL) {
        on_signalled(runner);
    } else if (effect->kind == EFFECT_ENDED) {
        on_ended(runner, effect->end);
    } else if (effect->kind == EFFECT_TELL_EXIT && runner->channel) {
        frames_tell_exit(runner, effect->text);
    }
}

void runners_close(struct pump *pump)
{
    while (pump->runners.count > 0)
        runner_close(table_next(&pump->runners, &(size_t){0}), "Coppice stopped");
    table_free(&pump->runners);
}
