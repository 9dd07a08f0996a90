/*
 * The state model. Read this before the rest of the core.
 *
 * Every group, pool and worker is a unit. A unit has a goal, which is where it should be, and a
 * phase, which is where it is. Events change goals; order.c alone moves phases after them. The
 * state that users see is stored nowhere else: unit_state() derives it from these two.
 *
 *     DOWN ──its turn──► STARTING ──ready──► UP
 *       ▲                    │                │
 *       └──── its turn ──────┴── going_down ──┘
 *
 * A unit's own goal counts only while those of all its ancestors are RUN; unit_fate() is the goal
 * that rules. It leaves DOWN when its fate is RUN, its pause is over, its parent has started, and
 * what it comes after or requires is ready. Until then it waits on one `blocker`.
 *
 * Nothing is stopped directly. A unit is marked `going_down`, with a cause, and so is all that must
 * go with it: its members, its links, those that a strategy restarts, and whatever requires any of
 * them. Together they are an outage. Each goes down in its turn, dependents first, and none
 * returns until all are down. A crash is the same thing for a unit whose process went first. So a
 * restart is an outage that leaves the goal at RUN, and a stop is one that changes it. A unit that
 * is `leaving` is removed once it is down.
 *
 * A worker that is not DOWN has a launch: one numbered run, from the order to spawn until nothing
 * of it is left. Its stages only go forward, and may be skipped:
 *
 *     PREPARING ► SPAWNING ► STARTING ► READY ► DRAINING ► SIGNALLED ► KILLED
 *
 * `exited` tells of the main process alone; the launch lasts until what that left is gone too. A
 * launch gets its cause when its end is decided, so one that exits without a cause has died by
 * itself, and that begins an incident. A rolling restart gives a worker a second, `spare` launch.
 * A launch's pre_start, stop_command and reload are its errands; see errand.c.
 *
 * A section whose roll has failed goes back to what it ran before; see fallback.h.
 *
 * A one-shot is never UP. It is ready once it has `succeeded`, and stays so while it is DOWN.
 *
 * invariants.c asserts all this, and save.c writes it down. The members from `queued` to the
 * counters of what is going down are only caches, which a restore works out again.
 */
#ifndef CORE_UNIT_H
#define CORE_UNIT_H

#include "base/list.h"
#include "core/history.h"
#include "core/timers.h"

/* Where it should be, once its parent runs. The last three are the ends "for good". */
enum goal {
    GOAL_RUN,
    GOAL_IDLE,      /* until needed, or until its schedule's next turn */
    GOAL_UNSTARTED, /* nothing has asked for it yet */
    GOAL_STOPPED,   /* by an operator */
    GOAL_DONE,
    GOAL_FAILED,
    GOAL_DROPPED, /* temporary, and stopped by a strategy */
};

/* Where it is. */
enum phase { PHASE_DOWN, PHASE_STARTING, PHASE_UP };

/* Why it next starts. */
enum occasion {
    OCCASION_START,        /* in order */
    OCCASION_RESTART,      /* in order, and counted */
    OCCASION_LONE_START,   /* whatever `after` and its siblings are doing */
    OCCASION_LONE_RESTART, /* likewise, and counted */
};

/* Whether what it waits for will come: unaided, through an operator, or not as things stand. */
enum hope { HOPE_COMING, HOPE_HELD, HOPE_LOST };

/* A restart that counts against a group's limit, or a worker's own. */
struct charge {
    uint64_t at, incident;
    bool is_saved;
};

struct kept_end {
    struct end end;
    struct kept_end *older;
    bool is_saved;
};

typedef VEC(struct unit *) unit_list;

enum { LOG_RECHECK_MS = 50 };

struct unit {
    struct node node;
    size_t position; /* among its siblings */
    unit_list after, required, followers, requirers, linked;
    struct list bonds; /* links that other workers made to it at run time */

    enum goal goal;
    enum phase phase;
    enum occasion occasion;
    enum hope hope;
    bool going_down;   /* it must go down, when its turn comes */
    bool leaving;      /* and then be removed */
    bool succeeded;    /* a one-shot that has done its job */
    bool has_given_up; /* a worker that passed its own max_restarts, or start_retries */
    bool awaits_log;   /* its log has yet to take what its last run wrote */
    bool changed;      /* it is in tree->changed */

    struct launch *launch;
    struct launch *spare; /* in a rolling restart: first the newcomer, then the one it replaced */
    struct fallback *fallback; /* or null, as a routee's and a group's always is */
    struct timer timer;        /* the end of its pause, or its next periodic run */
    uint64_t ready_at;
    uint64_t ready_step;    /* the step in which it last became ready */
    unsigned streak;        /* restarts since it was last steady */
    unsigned failed_starts; /* in a row, under start_retries */
    struct cause *cause;    /* why it last had to go down */
    struct kept_end *ends;
    struct cause *outcomes[ERRAND_KINDS]; /* see node_outcome() */
    uint64_t setbacks[FLAP_COUNT]; /* when each of the last ones stops counting, newest first */

    /* Jobs: see turns.c. */
    struct timer turn;
    struct turns turns;
    uint64_t next_turn; /* on the wall clock, while `turn` is armed for a schedule */
    uint32_t skipped_turns;

    /* It is in the tree's queue, or among the waiters of one other unit, or in neither. */
    struct list queued;
    struct list waiters;
    struct unit *blocker; /* what keeps it from starting, or a group from being ready */
    uint32_t required_cursor, after_cursor, member_cursor;
    uint64_t mark; /* the last walk that visited it */

    struct outage *outage;
    struct list in_outage;
    uint32_t going_down_within;     /* itself and its descendants */
    uint32_t dependents_going_down; /* followers and requirers with something going down within */
    uint32_t urgent_within, urgent_dependents; /* the same, but only for unit_is_urgent() */

    /* Groups and pools. */
    uint32_t first_holding;  /* no member before this one holds up a sequential start */
    uint32_t last_serving;   /* where unit_spent_by() begins its search */
    uint32_t going_down_end; /* no member from this one on has anything going down within */
    struct cause *giving_up; /* its parent has yet to react */

    VEC(struct charge) charges;
    size_t expired_charges;
};

static inline struct unit *unit_of(const struct node *node)
{
    return (struct unit *)node;
}

static inline struct unit *unit_parent(const struct unit *unit)
{
    return unit_of(unit->node.parent);
}

static inline struct unit *unit_member(const struct unit *unit, size_t position)
{
    return unit_of(unit->node.members.items[position]);
}

static inline bool unit_is_worker(const struct unit *unit)
{
    return unit->node.kind == NODE_WORKER;
}

/* It holds the requests that wait while its servers restart, so it never restarts with them. */
static inline bool unit_is_front(const struct unit *unit)
{
    return unit->node.section->behind;
}

/* It must go down for more than housekeeping, and so waits for no job beyond stop_timeout. */
static inline bool unit_is_urgent(const struct unit *unit)
{
    return unit->going_down && !unit->cause->is_housekeeping;
}

static inline bool goal_is_end(enum goal goal)
{
    return goal == GOAL_DONE || goal == GOAL_FAILED || goal == GOAL_DROPPED;
}

/* Depth-first walks of `top`. The second passes over the descendants of `unit`. */
struct unit *unit_next(const struct unit *unit, const struct unit *top);
struct unit *unit_skip(const struct unit *unit, const struct unit *top);

#define UNIT_EACH(it, top) for (struct unit * (it) = (top); (it); (it) = unit_next(it, top))

/* What messages call it. */
const char *unit_label(const struct unit *unit);
enum restart unit_restart(const struct unit *unit);
/* The goal that the config alone gives it. */
enum goal unit_first_goal(const struct unit *unit);
/* The unit itself, or the ancestor whose goal overrules its own. */
const struct unit *unit_ruler(const struct unit *unit);

static inline enum goal unit_fate(const struct unit *unit)
{
    return unit_ruler(unit)->goal;
}

/* Even a normal end is followed by a restart. */
bool unit_always_returns(const struct unit *worker);
bool unit_is_one_shot(const struct unit *unit);
bool unit_is_periodic(const struct unit *unit);
bool unit_is_scheduled(const struct unit *unit);
/* A periodic job that has done its work, and that only its turn or an operator runs again. */
bool unit_awaits_period(const struct unit *unit);
bool unit_is_critical(const struct unit *unit);
enum start_order unit_start_order(const struct unit *group);
bool unit_is_paused(const struct unit *unit);
/* It runs, or is being started or retried. */
bool unit_is_coming(const struct unit *unit);
bool unit_is_ready(const struct unit *unit);
/* Whatever requires it may run. */
bool unit_is_available(const struct unit *unit);
/*
 * A group or pool is spent once a long-running member has failed for good and no other is left
 * to run. Returns such a member, or null.
 */
struct unit *unit_spent_by(const struct unit *group);
/* Two of its processes may run side by side. */
bool unit_can_overlap(const struct unit *unit);
enum state unit_state(const struct unit *unit);

#endif
