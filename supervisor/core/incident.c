/* What one death sets off: links, then each group's strategy and restart limit, then `requires`. */
#include <inttypes.h>

#include "base/bounds.h"
#include "base/duration.h"
#include "base/hash.h"
#include "base/text.h"
#include "core/fallback.h"

static const struct cause *origin_of(const struct cause *cause)
{
    while (cause->because)
        cause = cause->because;
    return cause;
}

/* The pause before this restart: none, then doubling, with up to a fifth of jitter. Under
 * start_retries, a second for each failed start. */
static uint64_t take_pause(struct tree *tree, struct unit *unit)
{
    const struct backoff *backoff = &unit->node.section->backoff;
    if (unit->failed_starts)
        return smaller(unit->failed_starts * UINT64_C(1000), backoff->longest_ms);
    unsigned streak = unit->streak;
    if (streak < 64)
        unit->streak++;
    if (!streak || !backoff->longest_ms)
        return 0;

    uint64_t pause = larger(backoff->first_ms, 1);
    while (--streak && pause < backoff->longest_ms)
        pause *= 2;
    pause += random_below(&tree->random, pause / 5 + 1);
    if (pause <= backoff->longest_ms)
        return pause;
    uint64_t slack = smaller(backoff->longest_ms / 5, backoff->longest_ms - backoff->first_ms);
    return backoff->longest_ms - random_below(&tree->random, slack + 1);
}

/* Counts one restart, unless this incident has already. Returns false past the unit's limit. */
static bool charge(struct tree *tree, struct unit *unit, uint64_t incident, uint64_t began_at)
{
    const struct group_rules *rules = &unit->node.section->group;
    if (rules->max_restarts == UNLIMITED)
        return true;

    struct charge *charges = unit->charges.items;
    for (size_t i = unit->charges.count; i && charges[i - 1].at >= began_at; i--)
        if (charges[i - 1].incident == incident)
            return true;

    while (unit->expired_charges < unit->charges.count &&
           tree->now - charges[unit->expired_charges].at > rules->period_ms)
        unit->expired_charges++;
    if (unit->expired_charges > unit->charges.count / 2) {
        unit->charges.count -= unit->expired_charges;
        memmove(charges, charges + unit->expired_charges, unit->charges.count * sizeof *charges);
        unit->expired_charges = 0;
    }
    VEC_PUSH(&unit->charges, (struct charge){.at = tree->now, .incident = incident});
    step_note_change(tree, unit);
    return unit->charges.count - unit->expired_charges <= rules->max_restarts;
}

static struct cause *passed_limit(struct tree *tree, const struct unit *unit, struct cause *because)
{
    const struct group_rules *rules = &unit->node.section->group;
    return cause_new(tree, CAUSE_GAVE_UP, unit, because,
                     "%s gave up: more than %" PRIu64 " restart%s in %s", unit_label(unit),
                     rules->max_restarts, plural(rules->max_restarts),
                     duration_exact(rules->period_ms).text);
}

static void give_up(struct tree *tree, struct unit *group, struct cause *because)
{
    struct cause *cause;
    if (group->node.section->group.strategy == ESCALATE)
        cause = cause_new(tree, CAUSE_GAVE_UP, group, because,
                          "%s takes a routee's crash as its own (escalate)", group->node.name);
    else
        cause = passed_limit(tree, group, because);
    history_add(tree, group, (struct end){.started_at = group->node.state_since, .cause = cause});

    if (group == tree->root) {
        const struct unit *first = unit_find(tree, origin_of(cause)->subject);
        int code = first && unit_is_critical(first) ? critical_exit_code(first, cause) : 0;
        group->goal = GOAL_FAILED;
        tree_stop(tree, code ? code : 1, cause);
    } else {
        /* As in OTP this is a normal end, and the parent hears of it once the members are down. */
        if (unit_restart(group) == RESTART_PERMANENT)
            cause_hold(&group->giving_up, cause);
        else
            group->goal = GOAL_FAILED;
        outage_take_down(tree, group, cause);
    }
    cause_release(cause);
}

/* One group's members whose deaths call for a restart, in their order. */
struct casualties {
    struct unit *group;
    struct unit **members;
    size_t count;
    uint64_t least_pause;
    bool is_free; /* it does not count against the group */
};

static void schedule_restart(struct tree *tree, struct unit *member, uint64_t pause)
{
    for (struct unit *unit = member; unit;) {
        bool has_run = unit->phase != PHASE_DOWN || unit->ends || unit->ready_step;
        if (unit->goal == GOAL_RUN && has_run)
            unit->occasion = OCCASION_RESTART;
        unit = unit->goal == GOAL_RUN ? unit_next(unit, member) : unit_skip(unit, member);
    }
    if (pause)
        timer_arm(&tree->timers, &member->timer, tree->now + pause);
}

static void restart_casualty(struct tree *tree, struct unit *member, uint64_t pause)
{
    if (!unit_is_worker(member))
        goal_renew(tree, member, member->cause);
    schedule_restart(tree, member, pause);
}

static void restart_bystander(struct tree *tree, struct unit *member, struct cause *cause,
                              uint64_t pause)
{
    if (member->leaving || unit_is_front(member) || node_has_given_up(&member->node) ||
        unit_awaits_period(member) || (member->goal != GOAL_RUN && !goal_is_end(member->goal)))
        return;
    if (unit_restart(member) == RESTART_TEMPORARY && !unit_is_critical(member)) {
        /* One that has yet to start is not stopped, and so keeps its one run. */
        if (member->goal == GOAL_RUN && (member->phase != PHASE_DOWN || member->going_down)) {
            member->goal = unit_is_scheduled(member) ? GOAL_IDLE : GOAL_DROPPED;
            if (unit_is_periodic(member))
                goal_schedule(tree, member, tree->now);
        }
        outage_take_down(tree, member, cause);
        return;
    }
    outage_take_down(tree, member, cause);
    goal_renew(tree, member, cause);
    schedule_restart(tree, member, pause);
}

static void restart_range(struct tree *tree, const struct casualties *dead, struct cause *because)
{
    struct unit *group = dead->group;
    bool is_whole = group->node.section->group.strategy == ONE_FOR_ALL;
    uint64_t pause = dead->least_pause;
    for (size_t i = 0; i < dead->count; i++)
        pause = larger(pause, take_pause(tree, dead->members[i]));

    struct cause *cause;
    if (is_whole) {
        cause = cause_new(tree, CAUSE_STRATEGY, group, because,
                          "%s restarts all its members (one_for_all)", unit_label(group));
        outage_lose_readiness(tree, group, cause);
    } else {
        cause = cause_new(tree, CAUSE_STRATEGY, group, because,
                          "%s restarts %s and the members after it (rest_for_one)",
                          unit_label(group), dead->members[0]->node.name);
    }
    size_t next = 0;
    for (size_t i = is_whole ? 0 : dead->members[0]->position; i < group->node.members.count; i++) {
        if (next < dead->count && dead->members[next]->position == i)
            restart_casualty(tree, dead->members[next++], pause);
        else
            restart_bystander(tree, unit_member(group, i), cause, pause);
    }
    cause_release(cause);
}

static void react(struct tree *tree, const struct casualties *dead, struct cause *because,
                  uint64_t began_at)
{
    enum strategy strategy = dead->group->node.section->group.strategy;
    if (strategy == ESCALATE ||
        (!dead->is_free && !charge(tree, dead->group, because->incident, began_at)))
        give_up(tree, dead->group, because);
    else if (strategy != ONE_FOR_ONE && (dead->count > 1 || !unit_is_front(dead->members[0])))
        restart_range(tree, dead, because);
    else
        for (size_t i = 0; i < dead->count; i++)
            restart_casualty(tree, dead->members[i],
                             larger(dead->least_pause, take_pause(tree, dead->members[i])));
}

/* Its group's strategy touches nothing else. */
static bool restarts_alone(const struct unit *unit)
{
    const struct node *group = unit->node.parent;
    switch (group->section->group.strategy) {
    case ONE_FOR_ONE:
        return true;
    case REST_FOR_ONE:
        return unit->position + 1 == group->members.count;
    case ONE_FOR_ALL:
        return group->members.count == 1;
    case ESCALATE:
        break;
    }
    return false;
}

static void conclude(struct tree *tree, struct unit *only_casualty)
{
    outage_close(tree, NULL);
    if (only_casualty && restarts_alone(only_casualty) && !unit_parent(only_casualty)->going_down &&
        only_casualty->occasion == OCCASION_RESTART)
        only_casualty->occasion = OCCASION_LONE_RESTART;
    critical_judge(tree, false);
}

/* A spawn fails without any wait, so an immediate retry would keep the daemon from all else. */
static uint64_t least_pause(const struct tree *tree, const struct cause *origin)
{
    const struct unit *first = unit_find(tree, origin->subject);
    return first && first->ends && !first->ends->end.pid && first->ends->end.cause == origin;
}

/* The pause keeps one that exits without taking its connection from spinning. */
static void await_demand(struct tree *tree, struct unit *unit, const struct launch *last)
{
    uint64_t resume_at = last->started_at + unit->node.section->backoff.first_ms;
    unit->goal = GOAL_IDLE;
    if (resume_at > tree->now)
        timer_arm(&tree->timers, &unit->timer, resume_at);
}

/* With all its routees ended, nobody would take the next connection or message. */
static void idle_if_spent(struct tree *tree, struct unit *pool, const struct launch *last)
{
    VEC_EACH (routee, &pool->node.members)
        if (unit_is_coming(unit_of(*routee)))
            return;
    outage_take_down(tree, pool, last->cause);
    goal_renew(tree, pool, last->cause);
    await_demand(tree, pool, last);
}

/* Charges a worker that has a limit of its own. That of a routee's section is its pool's. */
static bool is_within_own_limit(struct tree *tree, struct unit *worker)
{
    if (worker->node.instance || charge(tree, worker, worker->cause->incident, tree->now))
        return true;
    struct cause *cause = passed_limit(tree, worker, worker->cause);
    worker->has_given_up = true;
    cause_hold(&worker->cause, cause);
    cause_release(cause);
    return false;
}

/* Counts the end under start_retries. Returns whether that is what decides on a restart. */
static bool count_failed_start(struct tree *tree, struct unit *worker, bool abnormal)
{
    bool counts = worker->node.section->worker.start_retries != UNLIMITED && worker->launch &&
                  worker->launch->cause && verdict_is_failed_start(tree, worker->launch, abnormal);
    worker->failed_starts = counts ? worker->failed_starts + 1 : 0;
    return counts;
}

static bool has_start_left(struct tree *tree, struct unit *worker)
{
    if (worker->failed_starts <= worker->node.section->worker.start_retries)
        return true;
    struct cause *cause =
        cause_new(tree, CAUSE_GAVE_UP, worker, worker->cause, "%s gave up: %u failed start%s",
                  worker->node.name, worker->failed_starts, plural(worker->failed_starts));
    worker->failed_starts = 0;
    worker->has_given_up = true;
    cause_hold(&worker->cause, cause);
    cause_release(cause);
    return false;
}

/* Gives a dead worker its goal. Returns whether its group must react. */
static bool needs_restart(struct tree *tree, struct unit *worker, bool abnormal)
{
    const struct section *section = worker->node.section;
    if (!abnormal && section->on_demand && !worker->node.instance) {
        await_demand(tree, worker, worker->launch);
        return false;
    }
    enum restart restart = unit_restart(worker);
    bool is_called_for = restart == RESTART_PERMANENT || (restart == RESTART_TRANSIENT && abnormal);
    bool is_retry = count_failed_start(tree, worker, abnormal);
    if ((is_retry ? has_start_left(tree, worker) : is_called_for) &&
        is_within_own_limit(tree, worker))
        return true;
    worker->goal = abnormal || is_called_for ? GOAL_FAILED : GOAL_DONE;
    if (unit_is_scheduled(worker))
        worker->goal = GOAL_IDLE;
    if (unit_is_periodic(worker))
        goal_schedule(tree, worker, worker->launch->started_at);
    if (worker->goal == GOAL_DONE && section->on_demand && !unit_is_one_shot(worker))
        idle_if_spent(tree, unit_parent(worker), worker->launch);
    return false;
}

static size_t depth_of(const struct unit *unit)
{
    size_t depth = 0;
    while ((unit = unit_parent(unit)))
        depth++;
    return depth;
}

/* Inner groups react first, so that an outer strategy has the last word. */
static int compare_casualties(const void *left, const void *right)
{
    const struct unit *a = *(struct unit *const *)left, *b = *(struct unit *const *)right;
    size_t a_depth = depth_of(a), b_depth = depth_of(b);
    if (a_depth != b_depth)
        return a_depth > b_depth ? -1 : 1;
    if (a->node.parent != b->node.parent)
        return a->node.parent->section->index < b->node.parent->section->index ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Its death has just failed the reload that restarted it, so the old version is about to return. */
static bool is_going_back(const struct tree *tree, const struct unit *worker)
{
    const struct fallback *fallback = fallback_of(worker);
    return fallback && fallback->roll && !fallback->is_in_force &&
           fallback_watches(fallback->roll, worker->launch) && operations_owe_rollback(tree);
}

/* A reload's roll started it in the old version, which it will not try again. */
static bool was_held_back_in_vain(const struct tree *tree, const struct unit *worker, bool abnormal)
{
    const struct fallback *fallback = fallback_of(worker);
    const struct launch *launch = worker->launch;
    return fallback && fallback->roll && launch && launch->cause &&
           launch->number > fallback->since && launch->section != worker->node.section &&
           verdict_is_failed_start(tree, launch, abnormal);
}

void incident_begin(struct tree *tree, struct unit *worker, const struct death *death)
{
    bool is_owed_a_start = was_held_back_in_vain(tree, worker, death->abnormal);
    bool is_free = is_owed_a_start || is_going_back(tree, worker);
    if (!death->abnormal && unit_is_one_shot(worker))
        order_become_ready(tree, worker);
    uint64_t pause =
        larger(verdict_reward(tree, worker, death->abnormal), least_pause(tree, death->cause));
    outage_take_down(tree, worker, death->cause);

    unit_list dead = {0};
    VEC_PUSH(&dead, worker);
    if (death->abnormal)
        link_spread(tree, &dead, death->reason);

    size_t count = 0;
    VEC_EACH (it, &dead)
        if ((*it == worker && is_owed_a_start) || needs_restart(tree, *it, death->abnormal))
            dead.items[count++] = *it;
    qsort(dead.items, count, sizeof *dead.items, compare_casualties);

    for (size_t from = 0, to = 0; from < count; from = to) {
        struct unit *first = dead.items[from];
        struct cause *because = first->cause;
        for (; to < count && dead.items[to]->node.parent == first->node.parent; to++)
            if (dead.items[to] == worker)
                because = death->cause;
        struct casualties members = {unit_parent(first), dead.items + from, to - from, pause,
                                     is_free};
        react(tree, &members, because, tree->now);
    }
    conclude(tree, count == 1 ? dead.items[0] : NULL);
    VEC_FREE(&dead);
}

void incident_excuse(struct tree *tree, struct unit *worker, struct cause *cause)
{
    outage_take_down(tree, worker, cause);
    worker->goal = GOAL_RUN;
    schedule_restart(tree, worker, larger(least_pause(tree, cause), take_pause(tree, worker)));
    conclude(tree, worker);
}

void incident_escalate(struct tree *tree, struct unit *group)
{
    struct cause *cause = group->giving_up;
    group->giving_up = NULL;
    tree->gathering = group->outage;

    struct unit *parent = unit_parent(group);
    if (!parent->going_down && unit_is_coming(group)) {
        const struct cause *origin = origin_of(cause);
        react(tree, &(struct casualties){parent, &group, 1, least_pause(tree, origin), false},
              cause, origin->at);
        conclude(tree, group);
    } else {
        /* It was being stopped anyway, so its parent does not react; it returns afresh. */
        if (group->goal == GOAL_RUN)
            goal_renew(tree, group, cause);
        conclude(tree, NULL);
    }
    cause_release(cause);
}
