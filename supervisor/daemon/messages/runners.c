/* Keeps a runner for each launch of a member, in step with the launcher and the core. */
#include "core/history.h"
#include "daemon/messages/internal.h"

static bool on_open(void *context, const struct node *node, uint64_t launch,
                    struct channel_ends *ends, struct buf *error)
{
    return runner_open(member_sync(context, node), launch, ends, error);
}

/* A reload that a crash cut short may have left it with another protocol than its node has. */
static bool on_adopt(void *context, const struct node *node, uint64_t launch)
{
    struct messaging *messaging = context;
    if (tree_launch(daemon_tree(messaging->daemon), launch).section->protocol !=
        node->section->protocol)
        return false;
    runner_adopt(member_sync(messaging, node), launch);
    return true;
}

static void on_exited(void *context, uint64_t launch)
{
    struct runner *runner = runner_of(context, launch);
    if (!runner)
        return;
    messaging_stir(context);
    runner_catch_up(runner);
    port_shut(runner->port);
    /* The core is about to hear of the exit, which will not wait for our next turn. */
    if (!runner->has_answered)
        return;
    struct daemon *daemon = runner->member->messaging->daemon;
    bool is_interrupted = runner_awaited(runner) > 0;
    daemon_post(daemon, &(struct event){.kind = EVENT_ANSWERED, .launch = launch});
    if (is_interrupted)
        daemon_post(daemon, &(struct event){.kind = EVENT_INTERRUPTED, .launch = launch});
}

static const char *state_file_of(const struct runner *runner)
{
    const struct section *section = runner->member->node->section;
    return runner->protocol == PROTOCOL_LIBRARY && section->messages ? section->messages->state
                                                                     : NULL;
}

/* Tells those who share its state file that it has ended. */
static void tell_sharers(const struct runner *ended)
{
    const char *file = state_file_of(ended);
    if (!file)
        return;
    size_t cursor = 0;
    for (struct runner *sharer;
         (sharer = table_next(&ended->member->messaging->runners, &cursor));) {
        const char *other = state_file_of(sharer);
        if (sharer != ended && sharer->stage == RUNNER_OPEN && sharer->channel && other &&
            !strcmp(file, other))
            frames_send(sharer->channel, &(struct wire_message){.type = MESSAGE_INHERIT});
    }
}

static void on_gone(void *context, uint64_t launch)
{
    struct runner *runner = runner_of(context, launch);
    if (!runner)
        return;
    tell_sharers(runner);
    runner_close(runner, "its routee ended");
}

struct channel_provider runners_provider(struct messaging *messaging)
{
    return (struct channel_provider){.context = messaging,
                                     .open = on_open,
                                     .adopt = on_adopt,
                                     .exited = on_exited,
                                     .close = on_gone};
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
        if (logs_last_line(runner->member->messaging->logs, name, runner->launch, &last_line))
            buf_printf(&how, "; its last log line: %s", buf_text(&last_line));
    }
    member_refresh(runner->member);
    tell_sharers(runner);
    runner_close(runner, buf_text(&how));
    buf_free(&how);
    buf_free(&last_line);
}

void runner_on_drained(void *owner)
{
    struct runner *runner = owner;
    messaging_post(runner->member->messaging,
                   (struct event){.kind = EVENT_DRAINED, .launch = runner->launch});
}

void runner_on_proven(void *owner)
{
    struct runner *runner = owner;
    runner->has_answered = true;
    messaging_post(runner->member->messaging,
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
    port_shut_at(runner->port, timeout == NEVER ? NEVER : now_us() + timeout);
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

void runners_hear(struct messaging *messaging, const struct effect *effect)
{
    struct runner *runner =
        runner_of(messaging, effect->kind == EFFECT_ENDED ? effect->end->launch : effect->launch);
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

void runners_close(struct messaging *messaging)
{
    while (messaging->runners.count > 0)
        runner_close(table_next(&messaging->runners, &(size_t){0}), "Coppice stopped");
    table_free(&messaging->runners);
}
