#include "core/fallback.h"

struct unit *unit_skip(const struct unit *unit, const struct unit *top)
{
    for (; unit != top; unit = unit_parent(unit)) {
        const struct unit *parent = unit_parent(unit);
        if (unit->position + 1 < parent->node.members.count)
            return unit_member(parent, unit->position + 1);
    }
    return NULL;
}

struct unit *unit_next(const struct unit *unit, const struct unit *top)
{
    return unit->node.members.count ? unit_member(unit, 0) : unit_skip(unit, top);
}

const char *unit_label(const struct unit *unit)
{
    return unit->node.parent ? unit->node.name : "the root group";
}

enum restart unit_restart(const struct unit *unit)
{
    return unit->node.kind == NODE_POOL ? RESTART_PERMANENT : unit->node.section->restart;
}

enum goal unit_first_goal(const struct unit *unit)
{
    const struct section *section = unit->node.section;
    bool follows_parent = unit->node.instance || !unit->node.parent;
    if (!follows_parent && !section->autostart)
        return GOAL_UNSTARTED;
    return unit_is_scheduled(unit) || (!follows_parent && section->on_demand) ? GOAL_IDLE
                                                                              : GOAL_RUN;
}

const struct unit *unit_ruler(const struct unit *unit)
{
    const struct unit *ruler = unit;
    for (; unit && (ruler->goal == GOAL_RUN || ruler->goal == GOAL_IDLE); unit = unit_parent(unit))
        if (unit->goal != GOAL_RUN)
            ruler = unit;
    return ruler;
}

bool unit_always_returns(const struct unit *worker)
{
    return unit_restart(worker) == RESTART_PERMANENT &&
           (!worker->node.section->on_demand || worker->node.instance);
}

bool unit_is_one_shot(const struct unit *unit)
{
    return unit_is_worker(unit) && unit->node.section->worker.ready == READY_EXIT;
}

bool unit_is_periodic(const struct unit *unit)
{
    return unit_is_worker(unit) && unit->node.section->every_ms;
}

bool unit_is_scheduled(const struct unit *unit)
{
    return unit_is_worker(unit) && unit->node.section->schedule;
}

bool unit_awaits_period(const struct unit *unit)
{
    return unit_is_periodic(unit) && unit->succeeded && goal_is_end(unit->goal) &&
           timer_is_armed(&unit->timer);
}

bool unit_is_critical(const struct unit *unit)
{
    return unit_is_worker(unit) && unit->node.section->worker.critical != CRITICAL_NEVER;
}

enum start_order unit_start_order(const struct unit *group)
{
    return group->node.kind == NODE_GROUP ? group->node.section->group.start : START_PARALLEL;
}

bool unit_is_paused(const struct unit *unit)
{
    return unit->goal == GOAL_RUN && timer_is_armed(&unit->timer);
}

bool unit_is_coming(const struct unit *unit)
{
    return !unit->leaving && unit_fate(unit) == GOAL_RUN;
}

bool unit_is_ready(const struct unit *unit)
{
    return unit_is_one_shot(unit) ? unit->succeeded : unit->phase == PHASE_UP && !unit->going_down;
}

bool unit_is_available(const struct unit *unit)
{
    if (unit_is_scheduled(unit))
        return node_is_wanted(&unit->node);
    return unit_is_ready(unit) || (!unit->leaving && unit_fate(unit) == GOAL_IDLE);
}

/* Whether a long-running worker within it is to run. If none is, `failed` may get a member. */
static bool has_server(struct unit *unit, struct unit **failed)
{
    if (unit_is_worker(unit))
        return !unit_is_one_shot(unit);
    size_t count = unit->node.members.count;
    for (size_t tried = 0; tried < count; tried++, unit->last_serving++) {
        if (unit->last_serving >= count)
            unit->last_serving = 0;
        struct unit *member = unit_member(unit, unit->last_serving), *within = NULL;
        if (member->leaving)
            continue;
        if ((member->goal == GOAL_RUN || member->goal == GOAL_IDLE) && has_server(member, &within))
            return true;
        if (within || (member->goal == GOAL_FAILED && !unit_is_one_shot(member)))
            *failed = *failed && (*failed)->position < member->position ? *failed : member;
    }
    return false;
}

struct unit *unit_spent_by(const struct unit *group)
{
    struct unit *failed = NULL;
    return !group->node.parent || has_server(unit_of(&group->node), &failed) ? NULL : failed;
}

bool unit_can_overlap(const struct unit *unit)
{
    return section_can_overlap(unit->node.section);
}

/* Between its turns, a scheduled job shows how its last run went. */
static enum state state_when_idle(const struct unit *unit)
{
    const struct end *end = unit_is_scheduled(unit) ? node_end(&unit->node, 0) : NULL;
    if (end && end->abnormal)
        return STATE_FAILED;
    return end && end->cause->kind == CAUSE_EXIT ? STATE_DONE : STATE_IDLE;
}

static enum state state_when_down(const struct unit *unit)
{
    if (unit->leaving)
        return STATE_STOPPED;
    const struct unit *ruler = unit_ruler(unit);
    switch (ruler->goal) {
    case GOAL_RUN:
        return unit_is_paused(unit) ? STATE_BACKOFF : STATE_WAITING;
    case GOAL_IDLE:
        return state_when_idle(unit);
    case GOAL_DONE:
        return STATE_DONE;
    case GOAL_FAILED:
        /* In a group that gave up, only the members that crashed have failed. */
        return ruler == unit || (unit->ends && unit->ends->end.abnormal) ? STATE_FAILED
                                                                         : STATE_STOPPED;
    case GOAL_UNSTARTED:
    case GOAL_STOPPED:
    case GOAL_DROPPED:
        break;
    }
    return STATE_STOPPED;
}

static bool says_stopping(const struct unit *unit)
{
    return unit->launch && unit->launch->says_stopping;
}

enum state unit_state(const struct unit *unit)
{
    if (unit->phase == PHASE_DOWN && !unit->spare)
        return state_when_down(unit);
    if (unit->going_down || says_stopping(unit))
        return STATE_STOPPING;
    if (unit_is_ready(unit) || unit_is_scheduled(unit))
        return STATE_RUNNING;
    return unit_spent_by(unit) ? STATE_FAILED : STATE_STARTING;
}

struct node *node_next(const struct node *node, const struct node *top)
{
    return (struct node *)unit_next(unit_of(node), unit_of(top));
}

bool node_is_ready(const struct node *node)
{
    const struct unit *unit = unit_of(node);
    return unit_is_scheduled(unit) ? node->state == STATE_DONE : unit_is_ready(unit);
}

bool node_is_wanted(const struct node *node)
{
    enum goal fate = unit_fate(unit_of(node));
    return !unit_of(node)->leaving && (fate == GOAL_RUN || fate == GOAL_IDLE);
}

bool node_is_leaving(const struct node *node)
{
    return unit_of(node)->leaving;
}

bool node_is_down(const struct node *node)
{
    const struct unit *unit = unit_of(node);
    if (!unit_is_worker(unit) || unit->leaving)
        return false;
    const struct unit *ruler = unit_ruler(unit);
    switch (ruler->goal) {
    case GOAL_RUN:
        if (unit_is_scheduled(unit))
            return !unit->launch || node_is_overdue(node);
        return !unit_is_ready(unit) || unit_is_paused(unit) || says_stopping(unit) ||
               node_is_overdue(node);
    case GOAL_IDLE:
        return state_when_idle(unit) == STATE_FAILED;
    case GOAL_STOPPED:
        return unit_first_goal(unit) != GOAL_UNSTARTED &&
               unit_first_goal(ruler) != GOAL_UNSTARTED &&
               (!unit->succeeded || unit_is_periodic(unit));
    case GOAL_FAILED:
    case GOAL_DROPPED:
        return true;
    case GOAL_UNSTARTED:
    case GOAL_DONE:
        break;
    }
    return false;
}

size_t node_size(const struct node *node)
{
    size_t size = node->members.count;
    while (size && node_is_leaving(node->members.items[size - 1]))
        size--;
    return size;
}

struct launch_view launch_view(const struct launch *launch)
{
    if (!launch)
        return (struct launch_view){0};
    const struct fallback *fallback = fallback_of(launch->unit);
    struct launch_view view = {launch->number,
                               launch->exited ? 0 : launch->pid,
                               launch->started_at,
                               launch->stage <= STAGE_STARTING,
                               launch->exited,
                               launch->section,
                               launch->patron ? launch->patron->number : 0,
                               launch->errand,
                               .is_in_roll = fallback,
                               .is_on_probation = launch->is_on_probation};
    if (fallback_pins(launch)) {
        view.release = fallback->release;
        view.links = fallback->links;
    }
    return view;
}

struct launch_view node_launch(const struct node *node)
{
    return launch_view(unit_of(node)->launch);
}

bool node_is_overdue(const struct node *node)
{
    return unit_of(node)->skipped_turns;
}

bool node_has_given_up(const struct node *node)
{
    const struct unit *unit = unit_of(node);
    return unit->has_given_up && (unit->goal == GOAL_FAILED || unit->goal == GOAL_IDLE);
}

struct launch_view node_spare_launch(const struct node *node)
{
    return launch_view(unit_of(node)->spare);
}
