#include "core/saved_fields.h"

#include "core/fallback.h"

static const char *const lives[] = {
    [LIFE_UNBORN] = "unborn",
    [LIFE_RUNNING] = "running",
    [LIFE_STOPPING] = "stopping",
    [LIFE_OVER] = "over",
};

const struct field tree_fields[] = {
    ENUM_FIELD("life", struct tree, life, lives),
    NUMBER_FIELD("random", struct tree, random),
    NUMBER_FIELD("step", struct tree, step),
    NUMBER_FIELD("launches", struct tree, last_launch),
    NUMBER_FIELD("incidents", struct tree, last_incident),
    NUMBER_FIELD("lost_ms", struct tree, lost_ms),
    NUMBER_FIELD("exit_code", struct tree, exit_code),
    {0},
};

static const char *const goals[] = {
    [GOAL_RUN] = "run",         [GOAL_IDLE] = "idle", [GOAL_UNSTARTED] = "unstarted",
    [GOAL_STOPPED] = "stopped", [GOAL_DONE] = "done", [GOAL_FAILED] = "failed",
    [GOAL_DROPPED] = "dropped",
};
static const char *const phases[] = {
    [PHASE_DOWN] = "down",
    [PHASE_STARTING] = "starting",
    [PHASE_UP] = "up",
};
static const char *const occasions[] = {
    [OCCASION_START] = "start",
    [OCCASION_RESTART] = "restart",
    [OCCASION_LONE_START] = "lone_start",
    [OCCASION_LONE_RESTART] = "lone_restart",
};

const struct field unit_fields[] = {
    ENUM_FIELD("goal", struct unit, goal, goals),
    ENUM_FIELD("phase", struct unit, phase, phases),
    ENUM_FIELD("occasion", struct unit, occasion, occasions),
    NUMBER_FIELD("since", struct unit, node.state_since),
    NUMBER_FIELD("restarts", struct unit, node.restarts),
    NUMBER_FIELD("going_down", struct unit, going_down),
    NUMBER_FIELD("leaving", struct unit, leaving),
    NUMBER_FIELD("succeeded", struct unit, succeeded),
    NUMBER_FIELD("given_up", struct unit, has_given_up),
    NUMBER_FIELD("ready_at", struct unit, ready_at),
    NUMBER_FIELD("ready_step", struct unit, ready_step),
    NUMBER_FIELD("streak", struct unit, streak),
    NUMBER_FIELD("failed_starts", struct unit, failed_starts),
    NUMBER_FIELD("counted_to", struct unit, turns.counted_to),
    NUMBER_FIELD("last_turn", struct unit, turns.last_at),
    NUMBER_FIELD("succeeded_at", struct unit, turns.succeeded_at),
    NUMBER_FIELD("skipped_turns", struct unit, skipped_turns),
    NUMBER_FIELD("setback1", struct unit, setbacks[0]),
    NUMBER_FIELD("setback2", struct unit, setbacks[1]),
    NUMBER_FIELD("setback3", struct unit, setbacks[2]),
    {0},
};

static const char *const stages[] = {
    [STAGE_PREPARING] = "preparing", [STAGE_SPAWNING] = "spawning", [STAGE_STARTING] = "starting",
    [STAGE_READY] = "ready",         [STAGE_DRAINING] = "draining", [STAGE_SIGNALLED] = "signalled",
    [STAGE_KILLED] = "killed",
};

const struct field launch_fields[] = {
    NUMBER_FIELD("number", struct launch, number),
    ENUM_FIELD("stage", struct launch, stage, stages),
    NUMBER_FIELD("pid", struct launch, pid),
    NUMBER_FIELD("release", struct launch, release),
    NUMBER_FIELD("exited", struct launch, exited),
    NUMBER_FIELD("gone", struct launch, is_gone),
    NUMBER_FIELD("stops_by_command", struct launch, stops_by_command),
    NUMBER_FIELD("traps_exits", struct launch, traps_exits),
    NUMBER_FIELD("overdue", struct launch, is_overdue),
    NUMBER_FIELD("interrupted", struct launch, was_interrupted),
    NUMBER_FIELD("ordered_at", struct launch, ordered_at),
    NUMBER_FIELD("started_at", struct launch, started_at),
    NUMBER_FIELD("ready_at", struct launch, ready_at),
    NUMBER_FIELD("stop_step", struct launch, stop_step),
    NUMBER_FIELD("operator_signal", struct launch, operator_signal),
    NUMBER_FIELD("signalled_at", struct launch, signalled_at),
    NUMBER_FIELD("watchdog_ms", struct launch, watchdog_ms),
    NUMBER_FIELD("failed_probes", struct launch, failed_probes),
    NUMBER_FIELD("says_stopping", struct launch, says_stopping),
    {0},
};

const struct field fallback_fields[] = {
    NUMBER_FIELD("release", struct fallback, release),
    NUMBER_FIELD("since", struct fallback, since),
    NUMBER_FIELD("in_force", struct fallback, is_in_force),
    NUMBER_FIELD("of_reload", struct fallback, is_of_reload),
    NUMBER_FIELD("of_restart", struct fallback, is_of_restart),
    NUMBER_FIELD("moved", struct fallback, has_moved),
    {0},
};

const struct field cause_fields[] = {
    ENUM_FIELD("kind", struct cause, kind, cause_kind_names),
    NUMBER_FIELD("launch", struct cause, launch),
    NUMBER_FIELD("incident", struct cause, incident),
    NUMBER_FIELD("at", struct cause, at),
    NUMBER_FIELD("housekeeping", struct cause, is_housekeeping),
    {0},
};

const struct field end_fields[] = {
    NUMBER_FIELD("launch", struct end, launch),
    NUMBER_FIELD("pid", struct end, pid),
    NUMBER_FIELD("started_at", struct end, started_at),
    NUMBER_FIELD("ended_at", struct end, ended_at),
    NUMBER_FIELD("has_status", struct end, has_status),
    NUMBER_FIELD("code", struct end, status.code),
    NUMBER_FIELD("signal", struct end, status.signal),
    NUMBER_FIELD("unknown", struct end, status.is_unknown),
    NUMBER_FIELD("abnormal", struct end, abnormal),
    NUMBER_FIELD("overdue", struct end, was_overdue),
    NUMBER_FIELD("setback", struct end, is_setback),
    NUMBER_FIELD("failed_start", struct end, is_failed_start),
    NUMBER_FIELD("began_flapping", struct end, began_flapping),
    {0},
};

const struct field charge_fields[] = {
    NUMBER_FIELD("at", struct charge, at),
    NUMBER_FIELD("incident", struct charge, incident),
    {0},
};
