#include "core/roll.h"

struct unit *roll_current(const struct tree *tree, const struct roll *roll)
{
    return roll->done < roll->workers.count ? unit_find(tree, roll->workers.items[roll->done])
                                            : NULL;
}

bool roll_is_trying(const struct tree *tree, const struct roll *roll, const struct launch *launch)
{
    return roll->has_begun && launch->number > roll->old_launches &&
           launch->unit == roll_current(tree, roll);
}

bool roll_has_put_in(const struct roll *roll, const struct launch *launch)
{
    if (launch->number <= roll->launches_before || unit_is_one_shot(launch->unit))
        return false;
    for (size_t i = 0; i < roll->done; i++)
        if (!strcmp(roll->workers.items[i], launch->unit->node.name))
            return true;
    return false;
}

void roll_abandon(struct tree *tree, const struct roll *roll)
{
    struct unit *worker = roll_current(tree, roll);
    struct launch *newcomer = worker ? worker->spare : NULL;
    /* A later one is another roll's. */
    if (!newcomer || newcomer->cause || !roll->has_begun ||
        newcomer->number != roll->old_launches + 1)
        return;
    newcomer->cause = cause_new(tree, roll->is_for_reload ? CAUSE_RELOAD : CAUSE_OPERATOR, worker,
                                NULL, "the rolling restart that started it failed");
    launch_stop(tree, newcomer);
}

static struct cause *replacement_cause(struct tree *tree, const struct roll *roll,
                                       const struct unit *worker)
{
    if (roll->is_for_reload)
        return cause_new(tree, CAUSE_RELOAD, worker, NULL, "a reload replaced %s",
                         worker->node.name);
    struct cause *cause = cause_new(tree, CAUSE_OPERATOR, worker, NULL,
                                    "a rolling restart replaced %s", worker->node.name);
    cause->is_housekeeping = true;
    return cause;
}

static bool has_what_it_requires(const struct unit *unit)
{
    for (; unit; unit = unit_parent(unit))
        VEC_EACH (required, &unit->required)
            if (!unit_is_available(*required))
                return false;
    return true;
}

static void begin(struct tree *tree, struct roll *roll, struct unit *worker)
{
    roll->has_begun = true;
    roll->old_launches = tree->last_launch;
    if (unit_can_overlap(worker) && unit_is_ready(worker) && has_what_it_requires(worker)) {
        worker->spare = launch_start(tree, worker);
        return;
    }
    struct cause *cause = replacement_cause(tree, roll, worker);
    goal_recycle(tree, worker, cause);
    cause_release(cause);
}

static bool has_stayed_up(struct tree *tree, struct roll *roll, const struct launch *launch)
{
    if (launch->stage != STAGE_READY || launch->cause)
        return false;
    uint64_t proven_at = launch->ready_at + ROLL_PROBATION_MS;
    if (proven_at < verdict_proven_at(launch))
        proven_at = verdict_proven_at(launch);
    if (tree->now >= proven_at)
        return true;
    roll->probation.owner = TIMER_OF_OPERATION;
    timer_arm(&tree->timers, &roll->probation, proven_at);
    return false;
}

static bool needs_rolling(const struct roll *roll, const struct unit *worker)
{
    if (!worker || !unit_is_worker(worker) || !unit_is_coming(worker) || unit_is_one_shot(worker))
        return false;
    return roll->has_begun || !roll->is_for_reload ||
           (worker->launch && worker->launch->section != worker->node.section);
}

static enum roll_status advance_worker(struct tree *tree, struct roll *roll, struct unit *worker)
{
    if (!needs_rolling(roll, worker))
        return ROLL_DONE;
    if (worker->spare) {
        if (!roll_is_trying(tree, roll, worker->spare) || !has_stayed_up(tree, roll, worker->spare))
            return ROLL_WAITING;
        worker->launch->cause = replacement_cause(tree, roll, worker);
        launch_promote(tree, worker);
        return ROLL_ACTED;
    }
    if (!roll->has_begun) {
        begin(tree, roll, worker);
        return ROLL_ACTED;
    }
    if (worker->hope != HOPE_COMING)
        return ROLL_STUCK;
    if (!worker->launch || worker->going_down)
        return ROLL_WAITING;
    if (worker->launch->number <= roll->old_launches)
        return ROLL_OVERTAKEN;
    return has_stayed_up(tree, roll, worker->launch) ? ROLL_DONE : ROLL_WAITING;
}

enum roll_status roll_advance(struct tree *tree, struct roll *roll)
{
    for (; roll->done < roll->workers.count; roll->done++, roll->has_begun = false) {
        enum roll_status status = advance_worker(tree, roll, roll_current(tree, roll));
        if (status != ROLL_DONE)
            return status;
    }
    return ROLL_DONE;
}
