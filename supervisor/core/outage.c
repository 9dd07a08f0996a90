/* Marking what must go down, and holding it there until everything that went with it is down. */
#include "core/internal.h"

struct outage *outage_join(struct outage *outage, struct unit *unit)
{
    if (!outage) {
        outage = xcalloc(1, sizeof *outage);
        list_init(&outage->units);
    }
    list_remove(&unit->in_outage);
    list_append(&outage->units, &unit->in_outage);
    unit->outage = outage;
    outage->size++;
    outage->going_down += unit->going_down;
    return outage;
}

/* Outages that share a unit become one. */
static void gather(struct tree *tree, struct unit *unit)
{
    step_note_change(tree, unit);
    struct outage *kept = tree->gathering, *other = unit->outage;
    if (!kept && other) {
        tree->gathering = other;
    } else if (!other) {
        tree->gathering = outage_join(kept, unit);
    } else if (other != kept) {
        if (other->size > kept->size) {
            other = kept;
            kept = tree->gathering = unit->outage;
        }
        LIST_EACH (entry, &other->units) {
            step_note_change(tree, CONTAINER_OF(entry, struct unit, in_outage));
            outage_join(kept, CONTAINER_OF(entry, struct unit, in_outage));
        }
        if (tree->reload_outage == other)
            tree->reload_outage = kept;
        free(other);
    }
}

static void count_on_dependencies(struct tree *tree, const unit_list *dependencies, bool going_down)
{
    VEC_EACH (it, dependencies) {
        if (going_down)
            (*it)->dependents_going_down++;
        else if (!--(*it)->dependents_going_down)
            order_wake_waiters(tree, *it);
    }
}

static void count_going_down(struct tree *tree, struct unit *unit)
{
    for (; unit; unit = unit_parent(unit)) {
        if (unit->going_down_within++)
            continue;
        count_on_dependencies(tree, &unit->after, true);
        count_on_dependencies(tree, &unit->required, true);
        struct unit *parent = unit_parent(unit);
        if (parent && parent->going_down_end <= unit->position)
            parent->going_down_end = (uint32_t)unit->position + 1;
    }
}

static void count_arrived(struct tree *tree, struct unit *unit)
{
    for (; unit; unit = unit_parent(unit)) {
        unit->going_down_within--;
        if (unit->going_down_within == unit->going_down)
            order_wake_waiters(tree, unit);
        if (!unit->going_down_within) {
            count_on_dependencies(tree, &unit->after, false);
            count_on_dependencies(tree, &unit->required, false);
        }
    }
}

static void count_urgent_on(struct tree *tree, const unit_list *dependencies, int change)
{
    VEC_EACH (it, dependencies)
        if (!((*it)->urgent_dependents += (uint32_t)change))
            order_wake_waiters(tree, *it);
}

static void count_urgent(struct tree *tree, struct unit *unit, int change)
{
    for (; unit; unit = unit_parent(unit)) {
        unit->urgent_within += (uint32_t)change;
        if (unit->urgent_within != (change > 0))
            continue;
        order_wake_waiters(tree, unit);
        count_urgent_on(tree, &unit->after, change);
        count_urgent_on(tree, &unit->required, change);
    }
}

void outage_recount(struct tree *tree)
{
    UNIT_EACH (unit, tree->root)
        unit->going_down_within = unit->dependents_going_down = unit->going_down_end =
            unit->urgent_within = unit->urgent_dependents = 0;
    UNIT_EACH (unit, tree->root) {
        if (unit->going_down)
            count_going_down(tree, unit);
        if (unit_is_urgent(unit))
            count_urgent(tree, unit, 1);
    }
}

void outage_lose_readiness(struct tree *tree, struct unit *unit, struct cause *cause)
{
    if (unit->phase == PHASE_UP && !unit->going_down) {
        if (tree->now - unit->ready_at >= unit->node.section->backoff_reset_ms)
            unit->streak = 0;
        unit->phase = PHASE_STARTING;
    }
    if (!unit->going_down)
        cause_hold(&unit->cause, cause);
    VEC_PUSH(&tree->fallen, unit);
    order_touch(tree, unit);
}

static void take_down(struct tree *tree, struct unit *unit, struct cause *cause)
{
    if (!cause->is_housekeeping && !unit_is_urgent(unit)) {
        launch_hurry(tree, unit->launch);
        launch_hurry(tree, unit->spare);
        cause_hold(&unit->cause, cause);
        count_urgent(tree, unit, 1);
    }
    if (unit_is_critical(unit) && (unit->launch || unit->goal == GOAL_RUN))
        VEC_PUSH(&tree->suspects, unit);
    outage_lose_readiness(tree, unit, cause);
    gather(tree, unit);
    if (unit->occasion == OCCASION_LONE_START)
        unit->occasion = OCCASION_START;
    if (unit->occasion == OCCASION_LONE_RESTART)
        unit->occasion = OCCASION_RESTART;
    if (unit->going_down)
        return;

    /* However its run ends, only `restart` gives a scheduled job another before its next turn. */
    if (unit_is_scheduled(unit) && unit->launch && unit->goal == GOAL_RUN &&
        unit_restart(unit) == RESTART_TEMPORARY)
        unit->goal = GOAL_IDLE;
    unit->going_down = true;
    tree->gathering->going_down++;
    count_going_down(tree, unit);
    if (unit->launch && !unit->launch->cause)
        cause_hold(&unit->launch->cause, cause);
    if (unit->spare && !unit->spare->cause)
        cause_hold(&unit->spare->cause, cause);
}

void outage_take_down(struct tree *tree, struct unit *top, struct cause *cause)
{
    UNIT_EACH (unit, top)
        take_down(tree, unit, cause);
}

bool outage_still_requires(const struct spec *spec, const struct unit *unit,
                           const struct unit *required)
{
    const struct section *section = spec_find(spec, unit->node.name);
    if (section)
        VEC_EACH (it, &section->required)
            if (!strcmp((*it)->name, required->node.name))
                return true;
    return false;
}

static void stop_requirers(struct tree *tree, struct unit *fallen, const struct spec *incoming)
{
    VEC_EACH (it, &fallen->requirers) {
        struct unit *unit = *it;
        if (unit->going_down && (unit_is_urgent(unit) || fallen->cause->is_housekeeping)) {
            gather(tree, unit);
        } else if ((unit->going_down || unit->phase != PHASE_DOWN) &&
                   (!incoming || outage_still_requires(incoming, unit, fallen))) {
            struct cause *cause = cause_new(tree, CAUSE_REQUIRES, unit, fallen->cause,
                                            "%s requires %s", unit->node.name, fallen->node.name);
            outage_take_down(tree, unit, cause);
            cause_release(cause);
        }
    }
}

struct outage *outage_close(struct tree *tree, const struct spec *incoming)
{
    const struct unit *examined = NULL;
    for (size_t i = 0; i < tree->fallen.count; i++) {
        struct unit *fallen = tree->fallen.items[i], *group = unit_parent(fallen);
        if (!unit_is_available(fallen))
            stop_requirers(tree, fallen, incoming);
        /* It may have been the last server of a group further up, where another has failed. */
        for (struct unit *above = group; above && group != examined; above = unit_parent(above))
            if (above->phase != PHASE_DOWN && !above->going_down && unit_spent_by(above)) {
                outage_lose_readiness(tree, above, fallen->cause);
                break;
            }
        examined = group;
    }
    tree->fallen.count = 0;

    struct outage *outage = tree->gathering;
    tree->gathering = NULL;
    return outage;
}

void outage_release(struct tree *tree, struct outage *outage)
{
    LIST_EACH (entry, &outage->units) {
        struct unit *unit = CONTAINER_OF(entry, struct unit, in_outage);
        list_remove(entry);
        unit->outage = NULL;
        order_touch(tree, unit);
    }
    free(outage);
}

void outage_arrive(struct tree *tree, struct unit *unit)
{
    if (unit_is_urgent(unit))
        count_urgent(tree, unit, -1);
    unit->going_down = false;
    unit->phase = PHASE_DOWN;
    unit->outage->going_down--;
    count_arrived(tree, unit);
    order_touch(tree, unit);

    /* First, so that whatever the parent now stops holds the same outage back. */
    if (unit->giving_up)
        incident_escalate(tree, unit);
    if (!unit->outage->going_down && unit->outage != tree->reload_outage)
        outage_release(tree, unit->outage);
}

void outage_leave(struct tree *tree, struct unit *unit)
{
    struct outage *outage = unit->outage;
    if (!outage)
        return;
    list_remove(&unit->in_outage);
    unit->outage = NULL;
    if (!--outage->size && outage != tree->reload_outage)
        free(outage);
}

void tree_stop(struct tree *tree, int exit_code, struct cause *cause)
{
    if (tree_is_stopping(tree))
        return;
    tree->life = LIFE_STOPPING;
    tree->exit_code = exit_code;
    cause_hold(&tree->exit_cause, cause);
    if (tree->root->goal != GOAL_FAILED)
        tree->root->goal = GOAL_STOPPED;
    outage_take_down(tree, tree->root, cause);
    /* Even if it was going down already: this is how its members' reports learn of the stop. */
    cause_hold(&tree->root->cause, cause);
    outage_close(tree, NULL);
}
