#include "daemon/log/narrate.h"

#include "base/duration.h"
#include "core/history.h"
#include "daemon/log/notice.h"

static void narrate_end(const struct node *node, const struct end *end)
{
    const struct cause *cause = end->cause;
    struct buf text = {0};
    if (cause && cause->kind == CAUSE_GAVE_UP && !end->launch) {
        buf_puts(&text, cause->text);
    } else {
        buf_printf(&text, "%s: ", node->name);
        explain_end(end, &text);
        if (end->pid)
            buf_printf(&text, " after %s", duration_rough(end->ended_at - end->started_at).text);
        if (cause && cause->kind != CAUSE_EXIT)
            buf_printf(&text, "; %s", cause->text);
    }
    notice("%s", buf_text(&text));
    buf_free(&text);
}

static void narrate_with(const struct node *node, uint64_t now, const char *lead,
                         void (*explain)(const struct node *, uint64_t, struct buf *))
{
    struct buf text = {0};
    explain(node, now, &text);
    if (text.length && *node->name)
        notice("%s: %s%s", node->name, lead, buf_text(&text));
    buf_free(&text);
}

static bool has_readiness(const struct node *node)
{
    enum readiness ready = node->section->worker.ready;
    return ready != READY_SPAWN && ready != READY_EXIT;
}

static void narrate_state(const struct node *node, enum state old_state, uint64_t now)
{
    switch (node->state) {
    case STATE_STARTING:
        if (node->kind == NODE_WORKER && node->section->worker.ready != READY_SPAWN)
            notice("%s: starting", node->name);
        break;
    case STATE_WAITING:
        /* At boot nearly everything waits for its turn. */
        if (old_state == STATE_STOPPING && node->kind == NODE_WORKER)
            narrate_with(node, now, "waiting: ", explain_state);
        break;
    case STATE_BACKOFF:
    case STATE_FAILED:
        narrate_with(node, now, "", explain_next);
        break;
    case STATE_RUNNING:
    case STATE_STOPPING:
    case STATE_STOPPED:
    case STATE_DONE:
    case STATE_IDLE:
        break;
    }
}

static void narrate_serving(const struct node *node, uint64_t now)
{
    struct launch_view launch = node_launch(node);
    if (!launch.pid)
        return;
    if (has_readiness(node))
        notice("%s: ready after %s, pid %d", node->name,
               duration_rough(now - launch.started_at).text, launch.pid);
    else
        notice("%s: started, pid %d", node->name, launch.pid);
}

void narrate(const struct effect *effect, uint64_t now)
{
    if (effect->kind == EFFECT_STATE)
        narrate_state(effect->node, effect->old_state, now);
    else if (effect->kind == EFFECT_SERVING)
        narrate_serving(effect->node, now);
    else if (effect->kind == EFFECT_ENDED)
        narrate_end(effect->node, effect->end);
    else if (effect->kind == EFFECT_EXIT && effect->text)
        notice("%s", effect->text);
}
