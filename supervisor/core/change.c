#include "core/change.h"

static bool is_held_back(const struct unit *unit)
{
    for (; unit; unit = unit_parent(unit))
        if (unit->leaving || unit->goal == GOAL_STOPPED || unit->goal == GOAL_UNSTARTED ||
            unit->goal == GOAL_IDLE)
            return true;
    return false;
}

static bool is_concerned(const struct unit *unit, uint64_t at)
{
    if (!unit_is_worker(unit) || is_held_back(unit))
        return false;
    if (unit->launch)
        return unit->launch->ordered_at <= at;
    return unit->ends && unit->ends->end.started_at <= at;
}

bool node_predates(const struct node *node, uint64_t at)
{
    UNIT_EACH (unit, unit_of(node))
        if (is_concerned(unit, at))
            return true;
    return false;
}

static bool is_about_to_run(const struct unit *unit)
{
    return unit_is_coming(unit) && !unit_is_ready(unit) && !unit_is_paused(unit);
}

/* The same save may have set off a build that it comes after. */
static bool has_to_wait(const struct unit *worker)
{
    const struct unit *parent = unit_parent(worker);
    VEC_EACH (earlier, &worker->after)
        if (is_about_to_run(*earlier))
            return true;
    for (size_t i = 0; unit_start_order(parent) == START_SEQUENTIAL && i < worker->position; i++)
        if (unit_is_one_shot(unit_member(parent, i)) && is_about_to_run(unit_member(parent, i)))
            return true;
    return false;
}

static void restart(struct tree *tree, const unit_list *workers, const char *file)
{
    struct cause *cause = cause_new(tree, CAUSE_WATCH, workers->items[0], NULL, "%s changed", file);
    goal_rerun(tree, workers, cause);
    cause_release(cause);
    VEC_EACH (it, workers) {
        struct unit *worker = *it;
        if (!has_to_wait(worker))
            worker->occasion = OCCASION_LONE_START;
        VEC_EACH (follower, &worker->followers)
            if ((*follower)->going_down && (*follower)->cause->kind == CAUSE_WATCH)
                (*follower)->occasion = OCCASION_START;
    }
}

void change_take_up(struct tree *tree, struct unit *top, const char *file, uint64_t at,
                    struct roll *roll)
{
    *roll = (struct roll){.purpose = ROLL_FOR_CHANGE,
                          .file = xstrdup(file),
                          .skips_canary = true,
                          .launches_before = tree->last_launch};
    unit_list at_once = {0};
    UNIT_EACH (unit, top) {
        if (!is_concerned(unit, at))
            continue;
        /* Its setbacks were those of other code. */
        memset(unit->setbacks, 0, sizeof unit->setbacks);
        unit->failed_starts = 0;
        step_note_change(tree, unit);
        if (unit_can_overlap(unit) && unit_is_ready(unit))
            VEC_PUSH(&roll->workers, xstrdup(unit->node.name));
        else
            VEC_PUSH(&at_once, unit);
    }
    if (at_once.count)
        restart(tree, &at_once, file);
    VEC_FREE(&at_once);
}
