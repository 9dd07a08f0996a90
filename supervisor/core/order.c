/*
 * Whose turn it is to start or stop. A unit that cannot act waits on one thing that is in its way,
 * and is looked at again only when that changes, so no event costs a walk of the tree.
 */
#include "core/internal.h"

static void enqueue(struct tree *tree, struct unit *unit)
{
    list_remove(&unit->queued);
    list_append(&tree->queue, &unit->queued);
}

void order_wake_waiters(struct tree *tree, struct unit *unit)
{
    LIST_EACH (entry, &unit->waiters)
        enqueue(tree, CONTAINER_OF(entry, struct unit, queued));
}

void order_touch(struct tree *tree, struct unit *unit)
{
    struct unit *parent = unit_parent(unit);
    if (parent && parent->first_holding > unit->position)
        parent->first_holding = (uint32_t)unit->position;
    step_note_change(tree, unit);
    order_wake_waiters(tree, unit);
    enqueue(tree, unit);
    /* A spent group waits on one member, but any within it may revive it. */
    while (parent && (parent->phase != PHASE_STARTING ||
                      (parent->hope != HOPE_LOST && parent->node.state != STATE_FAILED)))
        parent = unit_parent(parent);
    if (parent)
        order_touch(tree, parent);
}

void order_touch_all(struct tree *tree, struct unit *top)
{
    UNIT_EACH (unit, top)
        order_touch(tree, unit);
}

void order_become_ready(struct tree *tree, struct unit *unit)
{
    if (unit_is_one_shot(unit)) {
        unit->succeeded = !unit_is_scheduled(unit);
        unit->turns.succeeded_at = tree->wall;
        unit->streak = 0;
    } else {
        unit->phase = PHASE_UP;
    }
    unit->ready_at = tree->now;
    unit->ready_step = tree->step;
    order_touch(tree, unit);
}

static bool is_unavailable(const struct unit *unit)
{
    return !unit_is_available(unit);
}

static bool is_pending(const struct unit *unit)
{
    return !unit_is_ready(unit) && unit_is_coming(unit) && !unit_is_scheduled(unit) &&
           (unit->phase == PHASE_DOWN || unit->going_down || !unit_spent_by(unit));
}

/* For `after` and sequential order. */
static bool holds_order(const struct unit *unit)
{
    return unit_is_one_shot(unit) && !unit_is_scheduled(unit) ? is_unavailable(unit)
                                                              : is_pending(unit);
}

/* Resumes where the last search stopped, which keeps a long wait for many things linear. */
static struct unit *search(struct unit *const *units, size_t count, uint32_t *cursor,
                           bool (*matches)(const struct unit *))
{
    for (size_t tried = 0; tried < count; tried++, ++*cursor) {
        if (*cursor >= count)
            *cursor = 0;
        if (matches(units[*cursor]))
            return units[*cursor];
    }
    return NULL;
}

static struct unit *earlier_sibling_in_the_way(const struct unit *unit, struct unit *parent)
{
    while (parent->first_holding < unit->position &&
           !holds_order(unit_member(parent, parent->first_holding)))
        parent->first_holding++;
    for (size_t i = unit->position; i > parent->first_holding; i--)
        if (holds_order(unit_member(parent, i - 1)))
            return unit_member(parent, i - 1);
    return NULL;
}

static struct unit *start_blocker(struct unit *unit)
{
    struct unit *parent = unit_parent(unit);
    if (!parent)
        return NULL;
    if (parent->phase == PHASE_DOWN || parent->going_down)
        return parent;
    struct unit *blocker =
        search(unit->required.items, unit->required.count, &unit->required_cursor, is_unavailable);
    if (blocker || unit->occasion == OCCASION_LONE_START || unit->occasion == OCCASION_LONE_RESTART)
        return blocker;
    blocker = search(unit->after.items, unit->after.count, &unit->after_cursor, holds_order);
    /* Staggered members need no blocker: the queue holds them in their order. */
    if (blocker || unit_start_order(parent) != START_SEQUENTIAL)
        return blocker;
    return earlier_sibling_in_the_way(unit, parent);
}

/* A group whose one-shot has failed has not done its job either. */
static bool holds_group(const struct unit *member)
{
    return is_pending(member) || (member->goal == GOAL_FAILED && unit_is_one_shot(member) &&
                                  !member->succeeded && !member->leaving);
}

static struct unit *pending_member(struct unit *group)
{
    size_t count = group->node.members.count;
    for (size_t tried = 0; tried < count; tried++, group->member_cursor++) {
        if (group->member_cursor >= count)
            group->member_cursor = 0;
        if (holds_group(unit_member(group, group->member_cursor)))
            return unit_member(group, group->member_cursor);
    }
    return unit_spent_by(group);
}

static void start(struct tree *tree, struct unit *unit)
{
    if (unit->occasion == OCCASION_RESTART || unit->occasion == OCCASION_LONE_RESTART)
        unit->node.restarts++;
    unit->occasion = OCCASION_START;
    unit->awaits_log = false;
    unit->phase = PHASE_STARTING;
    if (unit_is_worker(unit))
        unit->launch = launch_start(tree, unit);
    order_touch(tree, unit);
}

static struct unit *try_to_start(struct tree *tree, struct unit *unit)
{
    if (unit->outage || unit_is_paused(unit) || !unit_is_coming(unit))
        return NULL;
    if (unit->awaits_log && unit->occasion == OCCASION_LONE_RESTART) {
        timer_arm(&tree->timers, &unit->timer, tree->now + LOG_RECHECK_MS);
        return NULL;
    }
    struct unit *blocker = start_blocker(unit);
    if (!blocker)
        start(tree, unit);
    return blocker;
}

static bool stops_in_reverse(const struct tree *tree, const struct unit *group)
{
    enum stop_order order = group->node.section->group.stop;
    return order == STOP_REVERSE || (order == STOP_REVERSE_AT_SHUTDOWN && tree_is_stopping(tree));
}

static struct unit *later_sibling_in_the_way(const struct unit *unit, struct unit *parent,
                                             bool is_urgent)
{
    if (parent->going_down_end > parent->node.members.count)
        parent->going_down_end = (uint32_t)parent->node.members.count;
    while (parent->going_down_end &&
           !unit_member(parent, parent->going_down_end - 1)->going_down_within)
        parent->going_down_end--;
    for (size_t i = unit->position + 1; i < parent->going_down_end; i++)
        if (is_urgent ? unit_member(parent, i)->urgent_within
                      : unit_member(parent, i)->going_down_within)
            return unit_member(parent, i);
    return NULL;
}

/*
 * The unit whose counters must fall first. Those that are to go down and are down already take a
 * turn too, which carries the order across a finished one-shot or a crashed worker. Housekeeping
 * may wait for a long job, so nothing urgent waits for housekeeping.
 */
static struct unit *stop_blocker(const struct tree *tree, struct unit *unit)
{
    bool is_urgent = unit_is_urgent(unit);
    if (unit->going_down_within > 1)
        return unit;
    if (unit->outage->size == 1 && unit->phase == PHASE_DOWN && !unit->spare)
        return NULL;
    for (struct unit *parent; (parent = unit_parent(unit)); unit = parent) {
        if (is_urgent ? unit->urgent_dependents : unit->dependents_going_down)
            return unit;
        struct unit *sibling = stops_in_reverse(tree, parent)
                                   ? later_sibling_in_the_way(unit, parent, is_urgent)
                                   : NULL;
        if (sibling)
            return sibling;
    }
    return NULL;
}

/* Nothing in an outage returns before a long job ends, so a server should run on until then. */
static struct unit *job_in_the_way(const struct tree *tree, const struct unit *unit)
{
    if (unit_is_urgent(unit) || !unit->launch || unit->launch->section->protocol != PROTOCOL_NONE)
        return NULL;
    LIST_EACH (entry, &tree->draining) {
        const struct launch *launch = CONTAINER_OF(entry, struct launch, in_draining);
        if (launch->unit != unit && launch->unit->outage == unit->outage &&
            launch_is_awaited(launch))
            return launch->unit;
    }
    return NULL;
}

static void try_to_stop(struct tree *tree, struct unit *unit)
{
    struct unit *blocker = stop_blocker(tree, unit);
    if (!blocker)
        blocker = job_in_the_way(tree, unit);
    if (blocker) {
        list_append(&blocker->waiters, &unit->queued);
        return;
    }
    if (unit->launch)
        launch_stop(tree, unit->launch);
    if (unit->spare)
        launch_stop(tree, unit->spare);
    if (!unit->launch && !unit->spare)
        outage_arrive(tree, unit);
}

static enum hope hope_behind(const struct unit *blocker)
{
    if (!blocker || blocker->leaving)
        return HOPE_COMING;
    const struct unit *ruler = unit_ruler(blocker);
    if (ruler->goal == GOAL_RUN)
        return blocker->hope;
    return goal_is_end(ruler->goal) && !unit_is_periodic(ruler) ? HOPE_LOST : HOPE_HELD;
}

static void wait_for(struct tree *tree, struct unit *unit, struct unit *blocker)
{
    unit->blocker = blocker;
    if (blocker)
        list_append(&blocker->waiters, &unit->queued);
    enum hope hope = hope_behind(blocker);
    if (hope == unit->hope)
        return;
    unit->hope = hope;
    order_wake_waiters(tree, unit);
    if (hope != HOPE_LOST)
        return;
    emit(tree, (struct effect){.kind = EFFECT_OUTLOOK, .node = &unit->node});
    if (unit_is_critical(unit))
        VEC_PUSH(&tree->suspects, unit);
}

void order_advance(struct tree *tree, struct unit *unit)
{
    turns_review(tree, unit);
    if (unit->going_down) {
        wait_for(tree, unit, NULL);
        try_to_stop(tree, unit);
    } else if (unit->leaving) {
        wait_for(tree, unit, NULL);
        if (unit->node.instance && !unit_parent(unit)->leaving)
            graph_trim_pool(tree, unit_parent(unit));
    } else if (unit->phase == PHASE_DOWN) {
        wait_for(tree, unit, try_to_start(tree, unit));
    } else if (unit->phase == PHASE_STARTING && !unit_is_worker(unit)) {
        wait_for(tree, unit, pending_member(unit));
        if (!unit->blocker)
            order_become_ready(tree, unit);
    }
}
