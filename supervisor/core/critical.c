/* When a critical worker takes the whole tree with it. */
#include "core/internal.h"

enum { SIGNAL_EXIT_BASE = 128 };

int critical_exit_code(const struct unit *worker, const struct cause *cause)
{
    const struct end *end = node_end(&worker->node, 0);
    if (!end || end->cause->kind != CAUSE_EXIT || end->cause->incident != cause->incident)
        return 1;
    if (end->status.signal)
        return SIGNAL_EXIT_BASE + end->status.signal;
    return end->abnormal && !end->status.code ? 1 : end->status.code;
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
