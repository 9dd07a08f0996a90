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
    bool is_ready = node_is_ready(node) && !node_is_on_trial(node);
    bool is_excused =
        node->state == STATE_STOPPED || node->state == STATE_DONE || node->state == STATE_IDLE;
    switch (waiter->goal) {
    case GOAL_READY:
        return is_ready;
    case GOAL_SETTLED:
        return is_ready || (is_excused && !tree_is_stopping(control_tree(waiter->watch.control)));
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
    struct control *control = waiter->watch.control;
    const struct cause *stop = tree_stop_cause(control_tree(control));
    if (waiter->goal == GOAL_STATE || (!stop && !is_stuck && (!has_ended || node_is_wanted(node))))
        return true;
    struct buf note = {0};
    if (stop) {
        request_fail(waiter->watch.request, OUTCOME_FAILED, "the tree is stopping: %s", stop->text);
    } else if (is_stuck) {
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

/* `all` asks about one moment, so what has gone down again is waited for again. */
static void take_back(struct waiter *waiter, const struct node *node)
{
    char *name = table_get_name(&waiter->watch.selection.index, node->name);
    if (name && !has_arrived(waiter, node) && is_still_hopeful(waiter, node))
        table_put_name(&waiter->pending, name, name);
}

static void on_effect(struct watch *watch, const struct effect *effect)
{
    struct waiter *waiter = CONTAINER_OF(watch, struct waiter, watch);
    const struct node *node = effect->node;
    bool is_removed = effect->kind == EFFECT_REMOVED;
    if (effect->kind != EFFECT_STATE && effect->kind != EFFECT_SERVING &&
        effect->kind != EFFECT_OUTLOOK && !is_removed)
        return;
    if (!table_get_name(&waiter->pending, node->name)) {
        if (effect->kind == EFFECT_STATE && waiter->goal == GOAL_SETTLED)
            take_back(waiter, node);
        return;
    }
    bool passed_through = waiter->goal == GOAL_STATE && effect->kind == EFFECT_STATE &&
                          effect->old_state == waiter->state;
    if (has_arrived(waiter, node) || passed_through ||
        (is_removed && waiter->goal == GOAL_SETTLED)) {
        table_remove_name(&waiter->pending, node->name);
        if (!waiter->pending.count)
            request_finish(watch->request, NULL);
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
