/*
 * What the core's files share. An event changes goals and marks units to go down (incident.c,
 * goal.c), that spreads through the graph (outage.c), and only then does each unit act, in its turn
 * (order.c, launch.c).
 */
#ifndef CORE_INTERNAL_H
#define CORE_INTERNAL_H

#include "base/table.h"
#include "core/save.h"
#include "core/unit.h"

enum {
    SHORTEST_CYCLE_MS = 100, /* between starts, where even the briefest run resets the backoff */
    ABANDON_AFTER_MS = 5000, /* since SIGKILL */
    TELL_OF_JOB_MS = 500,    /* after which a wait for a job is announced */
    MAX_PENDING_COMMANDS = 4096,
    MAX_PENDING_RELOADS = 16,
};

enum stage {
    STAGE_PREPARING, /* its pre_start runs */
    STAGE_SPAWNING,
    STAGE_STARTING,
    STAGE_READY,
    STAGE_DRAINING,
    STAGE_SIGNALLED,
    STAGE_KILLED,
};

struct launch {
    uint64_t number;
    struct unit *unit;
    const struct section *section; /* what it runs; holds a reference */
    uint64_t release;              /* see section_release_now(); 0 until it is spawned */
    char *links;                   /* see spec/release.h; null if there are none */
    enum stage stage;
    int pid;
    bool exited;  /* its main process has; what that left may live on */
    bool is_gone; /* no process of it is left, but it waits for an errand, or is a reload's watch */
    bool stops_by_command;
    bool traps_exits;
    bool is_overdue;      /* its stop_timeout ran out */
    bool was_interrupted; /* see EVENT_INTERRUPTED */
    uint64_t ordered_at;  /* before its pre_start */
    uint64_t started_at, ready_at;
    uint64_t stop_step;  /* the step that ordered its stop signal */
    int operator_signal; /* the last that an operator sent it, at `signalled_at` */
    uint64_t signalled_at;
    struct cause *cause; /* set once its end is decided */
    char *remark;        /* why it is not ready yet */
    struct timer timer;
    struct timer watchdog;
    uint64_t watchdog_ms;   /* its section's, until it asks for another */
    uint64_t failed_probes; /* in a row */
    bool is_on_probation;   /* like the roll that it is part of, these three are not saved */
    bool has_passed_probe;
    uint64_t first_passed_at;
    bool says_stopping; /* then `watchdog` holds its stop_timeout */
    bool is_attended;   /* not saved: whoever is attached tells the next supervisor */
    struct list bonds;
    struct list in_draining;
    struct launch *errands[ERRAND_KINDS];
    struct launch *patron; /* null unless it is an errand */
    enum errand errand;
};

/* A link that a launch made at run time. */
struct bond {
    struct launch *owner;
    struct unit *peer;
    struct list in_owner, in_peer;
};

/* Units that went down together. None returns until all are down. */
struct outage {
    struct list units;
    size_t size, going_down;
    uint64_t serial; /* for core/save.h */
};

struct tree {
    struct spec *spec;
    struct unit *root;
    struct table units;    /* by name */
    struct table launches; /* by number */
    timer_heap timers;
    struct list draining; /* launches */
    struct list operations;
    size_t operation_count, fallback_count;
    uint64_t random, step, last_launch, last_incident, last_mark;

    enum { LIFE_UNBORN, LIFE_RUNNING, LIFE_STOPPING, LIFE_OVER } life;
    int exit_code;
    struct cause *exit_cause;
    struct outage *reload_outage; /* held until the new config is in place */
    uint64_t lost_ms; /* by which EVENT_LATE has put off the deadlines of launches, in all */

    uint64_t wall_lead; /* the wall clock less the core's, as of its last step */

    struct {
        spec_list specs; /* borrowed; empty if the next save must be of the whole */
        uint64_t serial_floor, last_serial;
        uint64_t last_stop_step; /* after a restore: 0 if that step's effects were carried out */
        uint64_t commands, lost_ms;
        bool is_restored; /* and yet to boot */
    } saved;

    /* Scratch for one step. */
    uint64_t now, wall;
    effect_list *effects;
    struct list queue;
    struct outage *gathering;
    unit_list fallen;   /* newly unready, so that what requires them must stop */
    unit_list suspects; /* critical workers that may be down for good */
    unit_list changed, removed;
    unit_list reported; /* what `changed` held at the end of the step */
    VEC(char *) texts;
};

/* step.c */
void emit(struct tree *tree, struct effect effect);
/* Text that lasts until the next step. */
const char *step_text(struct tree *tree, const char *format, ...) PRINTF_LIKE(2, 3);
/* It must be reported and saved at the end of the step. */
void step_note_change(struct tree *tree, struct unit *unit);
struct unit *unit_find(const struct tree *tree, const char *name);

/* invariants.c */
void invariants_check(const struct unit *unit);

/* restore.c: the boot of a restored tree. */
void restore_resume(struct tree *tree);

/* graph.c: which units exist, and their edges. */
void graph_adopt(struct tree *tree, struct spec *spec);
void graph_resize_pool(struct tree *tree, struct unit *pool, size_t size, unit_list *added);
/* For a restore: adds or removes routees that have never run. */
void graph_set_routees(struct tree *tree, struct unit *pool, size_t count);
void graph_trim_pool(struct tree *tree, struct unit *pool);
/* Appends every worker, each after those that it depends on. */
void graph_list_workers(struct tree *tree, unit_list *workers);
void graph_free_removed(struct tree *tree);
void graph_free(struct tree *tree);

/* cause.c */
NEVER_NULL struct cause *cause_make(struct bytes subject, struct bytes text);
NEVER_NULL struct cause *cause_new(struct tree *tree, enum cause_kind kind,
                                   const struct unit *subject, struct cause *because,
                                   const char *format, ...) PRINTF_LIKE(5, 6);
/* Makes `*holder` refer to `cause`, which may be null, instead of what it held. */
void cause_hold(struct cause **holder, struct cause *cause);
void cause_release(struct cause *cause);
void history_add(struct tree *tree, struct unit *unit, struct end end);
void history_free(struct unit *unit);

/* order.c: whose turn it is. */
/* Something about the unit changed: look again at it, and at what waits for it. */
void order_touch(struct tree *tree, struct unit *unit);
void order_touch_all(struct tree *tree, struct unit *top);
void order_wake_waiters(struct tree *tree, struct unit *unit);
void order_advance(struct tree *tree, struct unit *unit);
void order_become_ready(struct tree *tree, struct unit *unit);

/* outage.c: going down. */
/* Takes it and its descendants down, in the outage that is being gathered. Goals do not change. */
void outage_take_down(struct tree *tree, struct unit *top, struct cause *cause);
void outage_lose_readiness(struct tree *tree, struct unit *unit, struct cause *cause);
/* Ends the gathering: takes down whatever requires the fallen, unless `incoming` drops that need.
 */
struct outage *outage_close(struct tree *tree, const struct spec *incoming);
bool outage_still_requires(const struct spec *spec, const struct unit *unit,
                           const struct unit *required);
/* For a restore. A null `outage` is a new one. Returns it. */
struct outage *outage_join(struct outage *outage, struct unit *unit);
/* Its turn came and it is down. */
void outage_arrive(struct tree *tree, struct unit *unit);
void outage_leave(struct tree *tree, struct unit *unit);
void outage_release(struct tree *tree, struct outage *outage);
void outage_recount(struct tree *tree);
void tree_stop(struct tree *tree, int exit_code, struct cause *cause);

/* launch.c: one process, from spawn until nothing of it is left. */
struct launch *launch_make(struct tree *tree, struct unit *unit, uint64_t number,
                           const struct section *section);
struct launch *launch_start(struct tree *tree, struct unit *unit);
struct launch_view launch_view(const struct launch *launch);
/* Gives a new shell the orders that its stage implies. */
void launch_resume(struct tree *tree, struct launch *launch, bool may_lack_signal);
void launch_handle(struct tree *tree, struct launch *launch, const struct event *event);
void launch_timer_due(struct tree *tree, struct launch *launch);
/* Harmless if it is stopping already. Its cause must be set. */
void launch_stop(struct tree *tree, struct launch *launch);
void launch_declare_failed(struct tree *tree, struct launch *launch, enum failure failure,
                           const char *detail);
/* It may finish its jobs, however long they take. */
bool launch_is_awaited(const struct launch *launch);
/* Its unit is about to become urgent. The launch may be null. */
void launch_hurry(struct tree *tree, struct launch *launch);
void launch_kill(struct tree *tree, struct launch *launch);
/* A roll's newcomer becomes the worker, and the old launch, whose cause must be set, stops. */
void launch_promote(struct tree *tree, struct unit *worker);
void launch_set_section(struct launch *launch, const struct section *section);
/* That errand is over. `failure` is a clause, or null. */
void launch_hear_errand(struct tree *tree, struct launch *launch, enum errand kind,
                        const char *failure, bool is_shortage);
void launch_free(struct tree *tree, struct launch *launch);

/* errand.c: the commands that are run for a launch. */
struct launch *errand_start(struct tree *tree, struct launch *patron, enum errand kind);
void errand_attach(struct launch *errand, struct launch *patron, enum errand kind);
void errand_resume(struct tree *tree, struct launch *errand);
void errand_handle(struct tree *tree, struct launch *errand, const struct event *event);
void errand_timer_due(struct tree *tree, struct launch *errand);
/* As its worker would be stopped, with stop_signal and stop_timeout. */
void errand_stop(struct tree *tree, struct launch *errand);
/* `reason` follows its name. The errand may be null. It is freed only in a later event. */
void errand_kill(struct tree *tree, struct launch *errand, const char *reason);
/* The first that it has, or null. The patron may be null. */
struct launch *errand_of(const struct launch *patron);
/* Its key. */
const char *errand_name(const struct launch *errand);

/* health.c: whether a launch that is at work is still well. */
bool health_is_at_work(const struct launch *launch);
/* Starts its watchdog's period afresh, or stops that if its stage calls for none. */
void health_rewind(struct tree *tree, struct launch *launch);
void health_on_probed(struct tree *tree, struct launch *launch, const char *failure);
void health_on_alive(struct tree *tree, struct launch *launch, uint64_t period_ms);
void health_set_stopping(struct tree *tree, struct launch *launch, bool says_stopping);
void health_timer_due(struct tree *tree, struct launch *launch);

/* verdict.c: what a run has proved, and what its end counts as. */
/* When it will have lasted its min_uptime. */
uint64_t verdict_proven_at(const struct launch *launch);
/* It runs, or ran, and that alone has yet to show that it works. */
bool verdict_is_open(const struct tree *tree, const struct unit *unit);
/* Resets the backoff after a good run. Returns the least pause that must follow even so. */
uint64_t verdict_reward(const struct tree *tree, struct unit *worker, bool abnormal);
/* It has just ended or failed by itself, before it was ready or had lasted its min_uptime. */
bool verdict_is_failed_start(const struct tree *tree, const struct launch *launch, bool abnormal);
bool verdict_is_setback(const struct tree *tree, const struct launch *launch, bool abnormal);
/* Returns whether the worker has begun to flap. */
bool verdict_count_setback(const struct tree *tree, struct unit *worker);
/* The operator's signal, if that is what ended the launch; else null. */
struct cause *verdict_blame_signal(struct tree *tree, const struct launch *launch,
                                   struct exit_status status);

/* link.c */
void link_add(struct launch *owner, struct unit *peer);
void link_remove(struct launch *owner, const struct unit *peer);
void bond_free(struct bond *bond);
/* Takes down and appends all that the abnormal end of dead->items[0] takes along. */
void link_spread(struct tree *tree, unit_list *dead, const char *reason);

/* incident.c: what a death sets off. */
struct death {
    struct cause *cause;
    bool abnormal;
    const char *reason; /* for those who trap exits */
};

void incident_begin(struct tree *tree, struct unit *worker, const struct death *death);
/* It could not be started, through no fault of its own. It alone is tried again, uncharged. */
void incident_excuse(struct tree *tree, struct unit *worker, struct cause *cause);
/* A group that gave up is down, and its parent reacts. */
void incident_escalate(struct tree *tree, struct unit *group);

/* critical.c */
/* Stops the tree if a suspect has ended for good or, once `settled`, can never start. */
void critical_judge(struct tree *tree, bool settled);
/* For `exit_when_done`. Returns whether it stopped the tree. */
bool critical_stop_if_done(struct tree *tree);
int critical_exit_code(const struct unit *worker, const struct cause *cause);

/* goal.c: what operators and the config ask for. `awaited` collects what should become ready. */
void goal_renew(struct tree *tree, struct unit *top, struct cause *cause);
void goal_start(struct tree *tree, const unit_list *named, unit_list *awaited);
void goal_restart(struct tree *tree, const unit_list *named, unit_list *awaited);
/* As a restart, but what an operator has stopped stays so. */
void goal_rerun(struct tree *tree, const unit_list *workers, struct cause *cause);
void goal_stop(struct tree *tree, const unit_list *named);
/* Restarts one worker by itself, whatever its restart type. */
void goal_recycle(struct tree *tree, struct unit *worker, struct cause *cause);
/* Starts what these units require, short of what an operator stopped. */
void goal_start_required(struct tree *tree, const unit_list *units, struct cause *cause);
void goal_demand(struct tree *tree, struct unit *unit);
void goal_idle(struct tree *tree, struct unit *unit);
void goal_timer_due(struct tree *tree, struct unit *unit);
void goal_take_turn(struct tree *tree, struct unit *job);
/* Arms a periodic worker's next run. */
void goal_schedule(struct tree *tree, struct unit *unit, uint64_t last_started_at);

/* turns.c: when jobs fall due. */
/* Sets tree->wall, and every schedule's timer if the clock has been stepped. */
void turns_follow_clock(struct tree *tree, uint64_t wall);
/* Arms or cancels its `turn`, as its state calls for. */
void turns_review(struct tree *tree, struct unit *unit);
void turns_timer_due(struct tree *tree, struct unit *job);
/* A reload has given it another section. */
void turns_update(struct tree *tree, struct unit *job, const struct section *old);
uint64_t turns_next_period(const struct tree *tree, const struct unit *job, uint64_t started_at);

/* reload.c */
struct roll;
void reload_begin(struct tree *tree, const struct spec *spec, struct roll *roll,
                  unit_list *awaited);
bool reload_is_due(const struct tree *tree);
void reload_finish(struct tree *tree, struct spec *spec, unit_list *awaited);
void reload_cancel(struct tree *tree);
/* Gives a pool or worker the section of its fallback. */
void reload_revert(struct tree *tree, struct unit *top);

/* operation.c: commands, until their outcome is known. */
void operation_begin(struct tree *tree, const struct event *event);
/* Returns whether any of them changed the tree. */
bool operations_advance(struct tree *tree);
/* A launch ended when nobody had asked it to. */
void operations_note_crash(struct tree *tree, const struct launch *launch);
/* One has failed, and operations_advance() has yet to roll it back. */
bool operations_owe_rollback(const struct tree *tree);
/* At a restored tree's boot: a roll that was cut short has failed. */
void operations_resume(struct tree *tree);
void operations_free(struct tree *tree);

/* explain.c */
void explain_stuck(const struct unit *unit, struct buf *out);

#endif
