/* When the tree stops by itself: with a critical worker, or with nothing left to run. */
#include "core/internal.h"

enum { SIGNAL_EXIT_BASE = 128 };

static int exit_code_of(const struct unit *unit, const struct end *end)
{
    if (end->cause->kind != CAUSE_EXIT)
        return 1;
    if (end->status.signal)
        return SIGNAL_EXIT_BASE + end->status.signal;
    return (end->abnormal || unit->has_given_up) && !end->status.code ? 1 : end->status.code;
}

int critical_exit_code(const struct unit *worker, const struct cause *cause)
{
    const struct end *end = node_end(&worker->node, 0);
    return end && end->cause->incident == cause->incident ? exit_code_of(worker, end) : 1;
}

static bool has_ended_for_good(const struct unit *worker)
{
    const struct unit *ruler = unit_ruler(worker);
    if (ruler->goal == GOAL_DONE && worker->node.section->worker.critical == CRITICAL_ON_FAILURE)
        return false;
    return goal_is_end(ruler->goal) && !unit_is_periodic(ruler);
}

static void stop_for(struct tree *tree, struct unit *worker, bool has_ended)
{
    struct buf text = {0};
    struct cause *because = NULL;
    if (has_ended) {
        because = unit_ruler(worker)->cause;
        buf_puts(&text, because->text);
    } else {
        explain_stuck(worker, &text);
    }
    struct cause *cause =
        cause_new(tree, CAUSE_CRITICAL, worker, because, "%s is critical, and is down for good: %s",
                  worker->node.name, buf_text(&text));
    tree_stop(tree, critical_exit_code(worker, cause), cause);
    cause_release(cause);
    buf_free(&text);
}

void critical_judge(struct tree *tree, bool settled)
{
    /* That may bring a suspect back, in this same step. */
    if (tree->suspects.count && tree->fallback_count && operations_owe_rollback(tree))
        return;
    for (size_t i = 0; i < tree->suspects.count && !tree_is_stopping(tree); i++) {
        struct unit *worker = tree->suspects.items[i];
        if (worker->leaving || !unit_is_critical(worker))
            continue;
        if (has_ended_for_good(worker))
            stop_for(tree, worker, true);
        else if (settled && worker->hope == HOPE_LOST)
            stop_for(tree, worker, false);
    }
    if (settled)
        tree->suspects.count = 0;
}

static bool will_anything_run(struct unit *root)
{
    for (struct unit *unit = root; unit;) {
        bool is_wanted = node_is_wanted(&unit->node) && unit->hope == HOPE_COMING;
        if (unit_is_worker(unit) && !unit_is_front(unit) &&
            (is_wanted || (unit_is_periodic(unit) && timer_is_armed(&unit->timer))))
            return true;
        /* A group that waits for a member may have others that are to run. */
        bool is_open = is_wanted || unit->phase != PHASE_DOWN;
        unit = is_open ? unit_next(unit, root) : unit_skip(unit, root);
    }
    return false;
}

/* Within one incident, what set it off comes first. */
static bool ended_before(const struct end *a, const struct end *b)
{
    if (a->cause->incident != b->cause->incident)
        return a->cause->incident < b->cause->incident;
    return a->cause->launch && !b->cause->launch;
}

static struct unit *first_failure(struct unit *root)
{
    struct unit *first = NULL;
    UNIT_EACH (unit, root)
        if (unit_state(unit) == STATE_FAILED && unit->ends &&
            (!first || ended_before(&unit->ends->end, &first->ends->end)))
            first = unit;
    return first;
}

static bool run_only_fronts(const struct tree *tree)
{
    size_t fronts = 0;
    VEC_EACH (member, &tree->root->node.members) {
        if (!unit_is_front(unit_of(*member)))
            break;
        fronts += unit_of(*member)->launch != NULL;
    }
    return tree->launches.count == fronts;
}

bool critical_stop_if_done(struct tree *tree)
{
    if (!tree->spec->exit_when_done || tree->life != LIFE_RUNNING || !run_only_fronts(tree) ||
        tree->operation_count || will_anything_run(tree->root))
        return false;
    const struct unit *failed = first_failure(tree->root);
    const struct end *end = failed ? &failed->ends->end : NULL;
    struct cause *cause =
        cause_new(tree, CAUSE_SHUTDOWN, tree->root, NULL, "nothing is left to run%s%s",
                  end ? "; the first failure: " : "", end ? end->cause->text : "");
    tree_stop(tree, end ? exit_code_of(failed, end) : 0, cause);
    cause_release(cause);
    return true;
}
