#include "daemon/log/narrate.h"

#include <string.h>

#include "base/duration.h"
#include "base/text.h"
#include "core/history.h"
#include "daemon/log/notice.h"

static void narrate_how(const struct node *node, const struct end *end, const struct cause *stop)
{
    const struct cause *cause = end->cause;
    if (!end->pid) {
        notice("%s", cause->text);
        return;
    }
    struct duration_text life = duration_rough(end->ended_at - end->started_at);
    struct buf how = {0};
    explain_end(end, &how);
    if (cause->kind == CAUSE_EXIT)
        notice("%s (pid %d, after %s)", cause->text, end->pid, life.text);
    else if (cause->kind == CAUSE_FAILURE)
        notice("%s (%s, after %s)", cause->text, buf_text(&how), life.text);
    else if (cause == stop)
        notice("%s stopped (%s)", node->name, buf_text(&how));
    else
        notice("%s stopped (%s): %s", node->name, buf_text(&how), cause->text);
    buf_free(&how);
}

static void narrate_end(const struct node *node, const struct end *end, const struct cause *stop)
{
    narrate_how(node, end, stop);
    if (end->began_flapping && node_is_flapping(node, end->ended_at))
        notice("%s is flapping: it has ended badly or too soon %d times within %s", node->name,
               FLAP_COUNT, duration_exact(FLAP_PERIOD_MS).text);
}

static void narrate_left(const struct node *node, const struct end *end)
{
    struct buf left = {0};
    explain_left(end, &left);
    notice("%s %s", node->name, buf_text(&left));
    buf_free(&left);
}

static void narrate_next(const struct node *node, uint64_t now)
{
    static const char pronoun[] = "It ";
    struct buf next = {0};
    explain_next(node, now, &next);
    if (text_starts_with(buf_text(&next), pronoun))
        notice("%s %s", node->name, next.data + strlen(pronoun));
    else
        notice("%s: %s", node->name, next.data);
    buf_free(&next);
}

static bool has_readiness(const struct node *node)
{
    enum readiness ready = node->section->worker.ready;
    return ready != READY_SPAWN && ready != READY_EXIT;
}

static void narrate_state(const struct node *node, uint64_t now)
{
    if ((node->state == STATE_STARTING ||
         (node->state == STATE_RUNNING && node->section->schedule)) &&
        node->kind == NODE_WORKER && node->section->worker.ready != READY_SPAWN)
        notice("%s is starting", node->name);
    else if ((node->state == STATE_BACKOFF || node->state == STATE_FAILED) && node->parent &&
             node->parent->state != STATE_FAILED)
        narrate_next(node, now);
}

static void narrate_serving(const struct node *node, uint64_t now)
{
    struct launch_view launch = node_launch(node);
    if (!launch.pid)
        return;
    if (has_readiness(node))
        notice("%s is ready (pid %d, after %s)", node->name, launch.pid,
               duration_rough(now - launch.started_at).text);
    else
        notice("%s started (pid %d)", node->name, launch.pid);
}

static void narrate_exit(const struct cause *cause, int code)
{
    if (cause->kind == CAUSE_SHUTDOWN)
        notice("the tree has stopped");
    else
        notice("the tree has stopped, with exit status %d: %s", code, cause->text);
}

void narrate(struct narrator *narrator, const struct effect *effect, uint64_t now)
{
    /* supervisord's main log tells the same, in the words that its readers know. */
    if (effect->is_reminder || tree_spec(narrator->tree)->dialect.is_stand_in)
        return;
    const struct cause *stop = tree_stop_cause(narrator->tree);
    /* The end that set the stop off is told first. */
    if (stop && effect->kind != EFFECT_ENDED && !narrator->has_announced_stop) {
        narrator->has_announced_stop = true;
        notice("stopping the tree: %s", stop->text);
    }
    if (effect->kind == EFFECT_STATE && !stop)
        narrate_state(effect->node, now);
    else if (effect->kind == EFFECT_SERVING)
        narrate_serving(effect->node, now);
    else if (effect->kind == EFFECT_ENDED && effect->node->parent)
        narrate_end(effect->node, effect->end, stop);
    else if (effect->kind == EFFECT_ERRAND)
        notice("%s: %s", effect->node->name, effect->text);
    else if (effect->kind == EFFECT_LEFT)
        narrate_left(effect->node, effect->end);
    else if ((effect->kind == EFFECT_KILL || effect->kind == EFFECT_AWAITED ||
              effect->kind == EFFECT_SKIPPED) &&
             effect->text)
        notice("%s", effect->text);
    else if (effect->kind == EFFECT_EXIT && stop)
        narrate_exit(stop, effect->exit_code);
}
