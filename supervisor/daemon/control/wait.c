/* `wait`: until each of the named nodes has been ready, or in a given state. */
#include <strings.h>

#include "daemon/control/describe.h"

enum goal {
    GOAL_READY,
    GOAL_SETTLED, /* for `all`: ready, or not meant to run */
    GOAL_STATE,
};

struct waiter {
    struct watch watch;
    enum goal goal;
    enum state state;
    struct table pending; /* the selection's names that are not there yet */
};

static bool has_arrived(const struct waiter *waiter, const struct node *node)
{
    switch (waiter->goal) {
    case GOAL_READY:
        return node_is_ready(node);
    case GOAL_SETTLED:
        return node_is_ready(node) || node->state == STATE_STOPPED || node->state == STATE_DONE ||
               node->state == STATE_IDLE;
    case GOAL_STATE:
        return node->state == waiter->state;
    }
    return false;
}

/* False if that has failed the request, because the node will not get ready unaided. */
static bool is_still_hopeful(struct waiter *waiter, const struct node *node)
{
    bool has_ended = node->state == STATE_FAILED || node->state == STATE_DONE;
    bool is_stuck = node_is_stuck(node);
    if (waiter->goal == GOAL_STATE || (!is_stuck && (!has_ended || node_is_wanted(node))))
        return true;
    struct control *control = waiter->watch.control;
    struct buf note = {0};
    if (is_stuck) {
        explain_next(node, daemon_now(control->daemon), &note);
        request_fail(waiter->watch.request, OUTCOME_FAILED, "%s will not get ready: %s", node->name,
                     buf_text(&note));
    } else {
        describe_note(control, node, daemon_now(control->daemon), &note);
        request_fail(waiter->watch.request, OUTCOME_FAILED, "%s will not get ready: it %s%s%s",
                     node->name, node->state == STATE_DONE ? "is done" : "has failed",
                     note.length ? ", " : "", buf_text(&note));
    }
    buf_free(&note);
    return false;
}

/* What waits gets stuck with no news of its own, when something else is down for good. */
static void look_behind(struct waiter *waiter, const struct node *changed)
{
    if (node_is_ready(changed) || (node_is_wanted(changed) && !node_is_stuck(changed)))
        return;
    const struct tree *tree = control_tree(waiter->watch.control);
    size_t cursor = 0;
    for (const char *name; (name = table_next(&waiter->pending, &cursor));) {
        const struct node *node = tree_find(tree, name);
        if (node && node_is_stuck(node)) {
            is_still_hopeful(waiter, node);
            return;
        }
    }
}

static void on_effect(struct watch *watch, const struct effect *effect)
{
    struct waiter *waiter = CONTAINER_OF(watch, struct waiter, watch);
    const struct node *node = effect->node;
    bool is_news = effect->kind == EFFECT_STATE || effect->kind == EFFECT_SERVING ||
                   effect->kind == EFFECT_REMOVED;
    if (!is_news)
        return;
    if (!table_get_name(&waiter->pending, node->name)) {
        if (effect->kind == EFFECT_STATE && waiter->goal != GOAL_STATE)
            look_behind(waiter, node);
        return;
    }
    bool is_removed = effect->kind == EFFECT_REMOVED;
    bool passed_through = waiter->goal == GOAL_STATE && effect->kind == EFFECT_STATE &&
                          effect->old_state == waiter->state;
    if (has_arrived(waiter, node) || passed_through ||
        (is_removed && waiter->goal == GOAL_SETTLED)) {
        table_remove_name(&waiter->pending, node->name);
        if (!waiter->pending.count)
            request_finish(watch->request, NULL);
        else if (effect->kind == EFFECT_STATE && waiter->goal == GOAL_SETTLED &&
                 node->state == STATE_DONE)
            look_behind(waiter, node);
    } else if (is_removed) {
        request_fail(watch->request, OUTCOME_FAILED, "%s was removed from the tree", node->name);
    } else {
        is_still_hopeful(waiter, node);
    }
}

static void on_release(struct watch *watch)
{
    table_free(&CONTAINER_OF(watch, struct waiter, watch)->pending);
}

static bool choose_goal(struct waiter *waiter, const char *wanted)
{
    bool is_everything = selection_has(&waiter->watch.selection, "");
    waiter->goal = is_everything ? GOAL_SETTLED : GOAL_READY;
    if (!wanted || strcasecmp(wanted, "ready") == 0)
        return true;
    struct buf known = {0};
    for (enum state state = STATE_WAITING; state <= STATE_IDLE; state++) {
        buf_printf(&known, ", %s", state_name(state));
        if (strcasecmp(wanted, state_name(state)) == 0) {
            waiter->goal = GOAL_STATE;
            waiter->state = state;
        }
    }
    bool is_known = waiter->goal == GOAL_STATE;
    if (!is_known)
        request_fail(waiter->watch.request, OUTCOME_USAGE,
                     "\"%.32s\" is no state; the states are ready%s", wanted, buf_text(&known));
    buf_free(&known);
    return is_known;
}

void serve_wait(void *context, struct request *request)
{
    const struct tree *tree = control_tree(context);
    struct waiter *waiter = watch_names(context, request, sizeof *waiter, SELECT_NODES);
    if (!waiter || !choose_goal(waiter, request_text(request, "state")))
        return;
    waiter->watch.on_effect = on_effect;
    waiter->watch.on_release = on_release;
    /* The root stays ready while a member is down, which is not what `all` asks. */
    if (selection_has(&waiter->watch.selection, ""))
        selection_expand(&waiter->watch.selection, tree, SELECT_WORKERS_BELOW);
    VEC_EACH (name, &waiter->watch.selection.names) {
        const struct node *node = tree_find(tree, *name);
        if (has_arrived(waiter, node))
            continue;
        if (!is_still_hopeful(waiter, node))
            return;
        table_put_name(&waiter->pending, *name, *name);
    }
    if (waiter->pending.count)
        request_may_linger(request);
    else
        request_finish(request, NULL);
}
