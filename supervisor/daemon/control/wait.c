/* `wait`: until each of the named nodes has been ready, or in a given state. */
#include <strings.h>

#include "daemon/alarm.h"
#include "daemon/control/describe.h"

enum { TRIAL_CHECK_MS = 50 };

struct waiter {
    struct responder responder;
    bool is_for_state; /* and not for readiness */
    enum state state;
    struct selection members; /* for readiness: the workers within the selected groups */
    struct table pending;     /* the names of both selections that are not there yet */
    struct alarm *trials;     /* exists while one of those is on trial, whose end is no event */
};

static bool is_on_trial(const struct waiter *waiter, const struct node *node)
{
    return !waiter->is_for_state &&
           node_is_on_trial(node, daemon_now(waiter->responder.control->daemon));
}

static bool has_arrived(const struct waiter *waiter, const struct node *node)
{
    if (waiter->is_for_state)
        return node->state == waiter->state;
    if (node_is_ready(node) && !is_on_trial(waiter, node) && !node_is_down(node))
        return true;
    bool is_meant_to_rest =
        node->state == STATE_STOPPED || node->state == STATE_DONE || node->state == STATE_IDLE ||
        (node->kind == NODE_WORKER && node->section->schedule && !node_is_down(node));
    return is_meant_to_rest && !selection_has(&waiter->responder.selection, node->name) &&
           !tree_is_stopping(control_tree(waiter->responder.control));
}

static void check_trials(void *context);

static void mind_trial(struct waiter *waiter, const struct node *node)
{
    if (waiter->trials || !is_on_trial(waiter, node))
        return;
    waiter->trials =
        alarm_new(daemon_loop(waiter->responder.control->daemon), check_trials, waiter);
    alarm_set(waiter->trials, TRIAL_CHECK_MS);
}

static void check_trials(void *context)
{
    struct waiter *waiter = context;
    VEC(const char *) arrived = {0};
    size_t cursor = 0;
    alarm_free(&waiter->trials);
    for (const char *name; (name = table_next(&waiter->pending, &cursor));) {
        const struct node *node = tree_find(control_tree(waiter->responder.control), name);
        if (node)
            mind_trial(waiter, node);
        if (node && has_arrived(waiter, node))
            VEC_PUSH(&arrived, name);
    }
    VEC_EACH (name, &arrived)
        table_remove_name(&waiter->pending, *name);
    VEC_FREE(&arrived);
    if (!waiter->pending.count)
        request_finish(waiter->responder.request, NULL);
}

/* False if that has failed the request, because the node will not get ready unaided. */
static bool is_still_hopeful(struct waiter *waiter, const struct node *node)
{
    bool has_ended = node->state == STATE_FAILED || node->state == STATE_DONE;
    bool will_retry = node_is_wanted(node) && !node->section->schedule;
    bool is_stuck = node_is_stuck(node);
    struct control *control = waiter->responder.control;
    const struct cause *stop = tree_stop_cause(control_tree(control));
    mind_trial(waiter, node);
    if (waiter->is_for_state || (!stop && !is_stuck && (!has_ended || will_retry)))
        return true;
    struct buf note = {0};
    if (stop) {
        request_fail(waiter->responder.request, OUTCOME_FAILED, "the tree is stopping: %s",
                     stop->text);
    } else if (is_stuck) {
        explain_next(node, daemon_now(control->daemon), &note);
        request_fail(waiter->responder.request, OUTCOME_FAILED, "%s will not get ready: %s",
                     node->name, buf_text(&note));
    } else {
        describe_note(control, node, daemon_now(control->daemon), &note);
        request_fail(waiter->responder.request, OUTCOME_FAILED, "%s will not get ready: it %s%s%s",
                     node->name, node->state == STATE_DONE ? "is done" : "has failed",
                     note.length ? ", " : "", buf_text(&note));
    }
    buf_free(&note);
    return false;
}

/* A group's workers must be ready at once, so one that goes down is waited for again. */
static void take_back(struct waiter *waiter, const struct node *node)
{
    char *name = table_get_name(&waiter->members.index, node->name);
    if (name && !has_arrived(waiter, node) && is_still_hopeful(waiter, node))
        table_put_name(&waiter->pending, name, name);
}

static void on_effect(struct responder *responder, const struct effect *effect)
{
    struct waiter *waiter = CONTAINER_OF(responder, struct waiter, responder);
    const struct node *node = effect->node;
    bool is_removed = effect->kind == EFFECT_REMOVED;
    if (effect->kind != EFFECT_STATE && effect->kind != EFFECT_SERVING &&
        effect->kind != EFFECT_OUTLOOK && !is_removed)
        return;
    if (!table_get_name(&waiter->pending, node->name)) {
        if (effect->kind == EFFECT_STATE)
            take_back(waiter, node);
        return;
    }
    bool passed_through =
        waiter->is_for_state && effect->kind == EFFECT_STATE && effect->old_state == waiter->state;
    if (has_arrived(waiter, node) || passed_through ||
        (is_removed && !selection_has(&responder->selection, node->name))) {
        table_remove_name(&waiter->pending, node->name);
        if (!waiter->pending.count)
            request_finish(responder->request, NULL);
    } else if (is_removed) {
        request_fail(responder->request, OUTCOME_FAILED, "%s was removed from the tree",
                     node->name);
    } else {
        is_still_hopeful(waiter, node);
    }
}

static void on_release(struct responder *responder)
{
    struct waiter *waiter = CONTAINER_OF(responder, struct waiter, responder);
    alarm_free(&waiter->trials);
    table_free(&waiter->pending);
    selection_free(&waiter->members);
}

static bool choose_goal(struct waiter *waiter, const char *wanted)
{
    if (!wanted || strcasecmp(wanted, "ready") == 0)
        return true;
    struct buf known = {0};
    for (enum state state = STATE_WAITING; state <= STATE_IDLE; state++) {
        buf_printf(&known, ", %s", state_name(state));
        if (strcasecmp(wanted, state_name(state)) == 0) {
            waiter->is_for_state = true;
            waiter->state = state;
        }
    }
    bool is_known = waiter->is_for_state;
    if (!is_known)
        request_fail(waiter->responder.request, OUTCOME_USAGE,
                     "\"%.32s\" is no state; the states are ready%s", wanted, buf_text(&known));
    buf_free(&known);
    return is_known;
}

/* False if that has failed the request. */
static bool await_all(struct waiter *waiter, const struct selection *selection)
{
    VEC_EACH (name, &selection->names) {
        const struct node *node = tree_find(control_tree(waiter->responder.control), *name);
        /* The root has no readiness to add to that of its workers. */
        if (has_arrived(waiter, node) || (!node->parent && !waiter->is_for_state))
            continue;
        if (!is_still_hopeful(waiter, node))
            return false;
        table_put_name(&waiter->pending, *name, *name);
    }
    return true;
}

void serve_wait(void *context, struct request *request)
{
    const struct tree *tree = control_tree(context);
    struct waiter *waiter = responder_names(context, request, sizeof *waiter, SELECT_NODES);
    if (!waiter || !choose_goal(waiter, request_text(request, "state")))
        return;
    waiter->responder.on_effect = on_effect;
    waiter->responder.on_release = on_release;
    struct selection *named = &waiter->responder.selection;
    if (waiter->is_for_state && selection_has(named, ""))
        selection_expand(named, tree, SELECT_WORKERS_BELOW);
    /* A group stays ready while its members are down, which is not what a script waits for. */
    VEC_EACH (name, &named->names)
        if (!waiter->is_for_state && tree_find(tree, *name)->kind != NODE_WORKER)
            selection_add(&waiter->members, *name);
    selection_expand(&waiter->members, tree, SELECT_WORKERS_BELOW);

    if (!await_all(waiter, &waiter->members) || !await_all(waiter, named))
        return;
    if (waiter->pending.count)
        request_may_linger(request);
    else
        request_finish(request, NULL);
}
