/* Changes of goal that no death brings about: operators, requirements, demand and schedules. */
#include "core/internal.h"

static void end_pause(struct tree *tree, struct unit *unit)
{
    timer_cancel(&tree->timers, &unit->timer);
    order_touch(tree, unit);
}

static void forgive(struct unit *unit)
{
    unit->charges.count = unit->expired_charges = 0;
    unit->has_given_up = false;
}

/* It begins afresh: no restarts on its account, and its ended members run again. */
void goal_renew(struct tree *tree, struct unit *top, struct cause *cause)
{
    for (struct unit *unit = top; unit;) {
        if (unit->goal == GOAL_STOPPED || unit->goal == GOAL_UNSTARTED ||
            unit_awaits_period(unit)) {
            order_touch_all(tree, unit);
            unit = unit_skip(unit, top);
            continue;
        }
        if (goal_is_end(unit->goal))
            unit->goal = GOAL_RUN;
        if (unit != top)
            unit->streak = 0;
        /* Or workers that crash by turns would wipe out each other's counts. */
        if (unit != top || !unit_is_worker(unit) || !cause || cause->kind != CAUSE_STRATEGY)
            forgive(unit);
        cause_hold(&unit->giving_up, NULL);
        if (unit->succeeded) {
            unit->succeeded = false;
            outage_take_down(tree, unit, cause);
        }
        end_pause(tree, unit);
        unit = unit_next(unit, top);
    }
}

/* A walk that starts units and, transitively, what they require. */
struct summons {
    struct tree *tree;
    struct cause *cause;
    bool by_operator;
    uint64_t mark;
    unit_list needy; /* units whose requirements are to be started */
    unit_list *awaited;
    bool heeds_stops;
};

static void note_needy(struct summons *summons, struct unit *unit)
{
    for (; unit && unit->mark != summons->mark; unit = unit_parent(unit)) {
        unit->mark = summons->mark;
        VEC_PUSH(&summons->needy, unit);
    }
}

/* A strategy pauses once for all that it restarts, so they resume together too. */
static void hurry(struct tree *tree, struct unit *unit)
{
    unit->awaits_log = false;
    unit->streak = 0;
    step_note_change(tree, unit);
    if (!unit_is_paused(unit))
        return;
    const struct node *parent = unit->node.parent;
    if (parent->section->group.strategy != ONE_FOR_ONE)
        VEC_EACH (sibling, &parent->members)
            if (unit_is_paused(unit_of(*sibling)) && unit_of(*sibling)->timer.at == unit->timer.at)
                end_pause(tree, unit_of(*sibling));
    end_pause(tree, unit);
}

static void revive(struct summons *summons, struct unit *unit, enum goal goal)
{
    unit->goal = goal;
    unit->occasion = OCCASION_START;
    goal_renew(summons->tree, unit, summons->cause);
}

/* Lets a group run for the sake of one member; the others stay as they were. */
static void open_group(struct summons *summons, struct unit *group)
{
    if (group->node.parent)
        open_group(summons, unit_parent(group));
    if (group->goal == GOAL_STOPPED || group->goal == GOAL_UNSTARTED)
        VEC_EACH (member, &group->node.members)
            if (unit_of(*member)->goal != GOAL_UNSTARTED && unit_of(*member)->goal != GOAL_STOPPED)
                unit_of(*member)->goal = group->goal;
    if (group->goal != GOAL_RUN)
        revive(summons, group, GOAL_RUN);
    if (summons->by_operator)
        hurry(summons->tree, group);
}

/* Whether starting a group starts this member, which is not running. */
static bool starts_with_group(const struct summons *summons, const struct unit *member,
                              bool is_named)
{
    switch (member->goal) {
    case GOAL_RUN:
    case GOAL_IDLE:
        return false;
    case GOAL_UNSTARTED:
        return unit_first_goal(member) != GOAL_UNSTARTED;
    case GOAL_STOPPED:
        return is_named && unit_first_goal(member) != GOAL_UNSTARTED;
    case GOAL_DONE:
        return is_named && !member->succeeded;
    case GOAL_FAILED:
        return summons->by_operator && (is_named || !unit_awaits_period(member));
    case GOAL_DROPPED:
        break;
    }
    return is_named;
}

static void summon(struct summons *summons, struct unit *top, bool is_named)
{
    if (top->node.parent)
        open_group(summons, unit_parent(top));
    if (top->goal != GOAL_RUN)
        revive(summons, top, unit_is_scheduled(top) ? GOAL_IDLE : GOAL_RUN);

    for (struct unit *unit = top; unit;) {
        if (starts_with_group(summons, unit, is_named))
            revive(summons, unit, unit_first_goal(unit) == GOAL_IDLE ? GOAL_IDLE : GOAL_RUN);
        if (unit->goal == GOAL_RUN || unit->goal == GOAL_IDLE)
            note_needy(summons, unit);
        if (unit->goal != GOAL_RUN || unit->leaving || unit_is_scheduled(unit)) {
            unit = unit_skip(unit, top);
            continue;
        }
        if (summons->by_operator) {
            hurry(summons->tree, unit);
            VEC_PUSH(summons->awaited, unit);
        }
        unit = unit_next(unit, top);
    }
}

static bool was_stopped_by_operator(const struct unit *unit)
{
    for (; unit; unit = unit_parent(unit))
        if (unit->goal == GOAL_STOPPED)
            return true;
    return false;
}

/* A group that many require is walked once. */
static void summon_once(struct summons *summons, struct table *summoned, struct unit *unit)
{
    if (table_get_name(summoned, unit->node.name))
        return;
    table_put_name(summoned, unit->node.name, unit);
    if (unit_is_ready(unit))
        note_needy(summons, unit);
    else if ((summons->by_operator && !summons->heeds_stops) || !was_stopped_by_operator(unit))
        summon(summons, unit, false);
}

static void summon_required(struct summons *summons)
{
    struct table summoned = {0};
    for (size_t i = 0; i < summons->needy.count; i++) {
        const struct unit *needy = summons->needy.items[i];
        VEC_EACH (required, &needy->required)
            summon_once(summons, &summoned, *required);
        const struct section *front = needy->node.section->front;
        if (front && !unit_find(summons->tree, front->name)->leaving)
            summon_once(summons, &summoned, unit_find(summons->tree, front->name));
    }
    table_free(&summoned);
    VEC_FREE(&summons->needy);
}

void goal_start_required(struct tree *tree, const unit_list *units, struct cause *cause)
{
    struct summons summons = {.tree = tree, .cause = cause, .mark = ++tree->last_mark};
    VEC_EACH (unit, units)
        note_needy(&summons, *unit);
    summon_required(&summons);
    outage_close(tree, NULL);
}

static struct cause *operator_cause(struct tree *tree, const unit_list *named, const char *verb)
{
    const struct unit *first = named->items[0];
    const char *name = first->node.parent ? first->node.name : "everything";
    if (named->count == 1)
        return cause_new(tree, CAUSE_OPERATOR, first, NULL, "an operator %s %s", verb, name);
    return cause_new(tree, CAUSE_OPERATOR, first, NULL, "an operator %s %s and %zu more", verb,
                     name, named->count - 1);
}

/* Only a command that names it, or its pool, runs a scheduled job out of turn. */
static void run_jobs_now(struct summons *summons, struct unit *top)
{
    UNIT_EACH (job, top) {
        if (!unit_is_scheduled(job) || !node_is_wanted(&job->node))
            continue;
        if (job->goal == GOAL_IDLE)
            revive(summons, job, GOAL_RUN);
        hurry(summons->tree, job);
        VEC_PUSH(summons->awaited, job);
    }
}

static void take_down_for_restart(struct tree *tree, struct unit *unit, struct cause *cause)
{
    if (unit->node.parent || !tree->spec->front_count) {
        outage_take_down(tree, unit, cause);
        return;
    }
    VEC_EACH (member, &unit->node.members)
        if (!unit_is_front(unit_of(*member)))
            outage_take_down(tree, unit_of(*member), cause);
}

static void start_named(struct tree *tree, const unit_list *named, bool is_restart,
                        unit_list *awaited)
{
    struct cause *cause = operator_cause(tree, named, is_restart ? "restarted" : "started");
    struct summons summons = {tree, cause, true, ++tree->last_mark, {0}, awaited, false};
    bool is_lone = is_restart && named->count == 1 && named->items[0]->phase != PHASE_DOWN;
    VEC_EACH (it, named) {
        struct unit *unit = *it;
        bool is_running = unit_is_coming(unit);
        if (is_restart && is_running) {
            take_down_for_restart(tree, unit, cause);
            goal_renew(tree, unit, cause);
        }
        /* Restarting a group leaves the members that an operator stopped as they are. */
        summon(&summons, unit, !is_restart || !is_running);
        if (unit->node.section->schedule)
            run_jobs_now(&summons, unit);
    }
    summon_required(&summons);

    struct outage *outage = outage_close(tree, NULL);
    if (outage)
        LIST_EACH (entry, &outage->units) {
            struct unit *unit = CONTAINER_OF(entry, struct unit, in_outage);
            if (unit_is_coming(unit) && unit->cause->incident == cause->incident)
                VEC_PUSH(awaited, unit);
        }
    if (is_lone)
        named->items[0]->occasion = OCCASION_LONE_START;
    cause_release(cause);
}

void goal_start(struct tree *tree, const unit_list *named, unit_list *awaited)
{
    start_named(tree, named, false, awaited);
}

void goal_restart(struct tree *tree, const unit_list *named, unit_list *awaited)
{
    start_named(tree, named, true, awaited);
}

void goal_rerun(struct tree *tree, const unit_list *workers, struct cause *cause)
{
    unit_list awaited = {0};
    struct summons summons = {tree, cause, true, ++tree->last_mark, {0}, &awaited, true};
    VEC_EACH (worker, workers) {
        if (unit_is_coming(*worker)) {
            outage_take_down(tree, *worker, cause);
            goal_renew(tree, *worker, cause);
        }
        summon(&summons, *worker, true);
    }
    summon_required(&summons);
    outage_close(tree, NULL);
    VEC_FREE(&awaited);
}

void goal_stop(struct tree *tree, const unit_list *named)
{
    struct cause *cause = operator_cause(tree, named, "stopped");
    VEC_EACH (unit, named) {
        (*unit)->goal = GOAL_STOPPED;
        UNIT_EACH (within, *unit)
            if (within == *unit || unit_is_periodic(within))
                timer_cancel(&tree->timers, &within->timer);
        outage_take_down(tree, *unit, cause);
    }
    outage_close(tree, NULL);
    cause_release(cause);
}

void goal_recycle(struct tree *tree, struct unit *worker, struct cause *cause)
{
    bool is_running = worker->phase != PHASE_DOWN;
    outage_take_down(tree, worker, cause);
    outage_close(tree, NULL);
    hurry(tree, worker);
    if (is_running)
        worker->occasion = OCCASION_LONE_START;
}

void goal_demand(struct tree *tree, struct unit *unit)
{
    if (unit->node.instance)
        unit = unit_parent(unit);
    if (unit->goal != GOAL_IDLE || unit_fate(unit) != GOAL_IDLE || unit_is_scheduled(unit))
        return;
    unit->goal = GOAL_RUN;
    order_touch_all(tree, unit);
}

void goal_idle(struct tree *tree, struct unit *unit)
{
    if (!unit->node.section->on_demand || unit->node.instance || !unit_is_coming(unit))
        return;
    struct cause *cause = cause_new(tree, CAUSE_IDLE, unit, NULL,
                                    "%s had no work for its idle_timeout", unit->node.name);
    unit->goal = GOAL_IDLE;
    outage_take_down(tree, unit, cause);
    goal_renew(tree, unit, cause);
    outage_close(tree, NULL);
    cause_release(cause);
}

/* Runs keep their rhythm, and those that fell due while one was running are skipped. */
void goal_schedule(struct tree *tree, struct unit *unit, uint64_t last_started_at)
{
    timer_arm(&tree->timers, &unit->timer, turns_next_period(tree, unit, last_started_at));
}

void goal_take_turn(struct tree *tree, struct unit *job)
{
    if (job->has_given_up)
        job->streak = 0;
    forgive(job);
    job->goal = GOAL_RUN;
    job->occasion = OCCASION_LONE_START;
    order_touch(tree, job);
}

void goal_timer_due(struct tree *tree, struct unit *unit)
{
    if (unit_is_periodic(unit) && goal_is_end(unit->goal)) {
        if (unit->awaits_log) {
            timer_arm(&tree->timers, &unit->timer, tree->now + LOG_RECHECK_MS);
            return;
        }
        goal_take_turn(tree, unit);
    }
    order_touch(tree, unit);
}
