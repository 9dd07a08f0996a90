/* States and ends in words. */
#include "base/duration.h"
#include "base/signals.h"
#include "base/text.h"
#include "base/zone.h"
#include "core/fallback.h"

/* Every end is followed by a search for leftovers. One that takes longer than this found some. */
enum { EMPTY_SWEEP_MS = 100 };

const char *state_name(enum state state)
{
    static const char *const names[] = {
        [STATE_WAITING] = "waiting",   [STATE_STARTING] = "starting", [STATE_RUNNING] = "running",
        [STATE_STOPPING] = "stopping", [STATE_BACKOFF] = "backoff",   [STATE_STOPPED] = "stopped",
        [STATE_DONE] = "done",         [STATE_FAILED] = "failed",     [STATE_IDLE] = "idle",
    };
    return names[state];
}

const char *const cause_kind_names[] = {
    [CAUSE_EXIT] = "exit",         [CAUSE_FAILURE] = "failure",   [CAUSE_LINK] = "link",
    [CAUSE_STRATEGY] = "strategy", [CAUSE_GAVE_UP] = "gave_up",   [CAUSE_REQUIRES] = "requires",
    [CAUSE_CRITICAL] = "critical", [CAUSE_OPERATOR] = "operator", [CAUSE_SHUTDOWN] = "shutdown",
    [CAUSE_RELOAD] = "reload",     [CAUSE_SCALE] = "scale",       [CAUSE_MEMORY] = "memory",
    [CAUSE_CUT_OFF] = "cut_off",   [CAUSE_WATCH] = "watch",       [CAUSE_IDLE] = "idle",
};

const char *cause_kind_name(enum cause_kind kind)
{
    return cause_kind_names[kind];
}

void explain_end(const struct end *end, struct buf *out)
{
    if (!end->launch)
        buf_puts(out, "gave up");
    else if (end->status.is_unknown)
        buf_puts(out, "exit status unknown");
    else if (!end->has_status)
        buf_puts(out, end->pid ? "survived SIGKILL" : "could not start");
    else if (end->status.signal)
        buf_printf(out, "killed by SIG%s%s", signal_name(end->status.signal),
                   end->was_overdue ? " at stop_timeout" : "");
    else
        buf_printf(out, "exit %d", end->status.code);
}

static const char *foreground_option(const char *program)
{
    static const struct {
        const char *program, *option;
    } known[] = {
        {"nginx", "with -g 'daemon off;'"},
        {"redis-server", "with --daemonize no"},
        {"gunicorn", "without --daemon"},
        {"php-fpm", "with --nodaemonize"},
        {"apache2", "with -D FOREGROUND"},
        {"httpd", "with -D FOREGROUND"},
        {"sshd", "with -D"},
        {"cron", "with -f"},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (text_starts_with(program, known[i].program))
            return known[i].option;
    }
    return "with no daemon option and no &";
}

void explain_left(const struct end *end, struct buf *out)
{
    if (end->left[0])
        buf_printf(out,
                   "left %s in the background, which Coppice ended; run it in the foreground, %s, "
                   "or set `ready = fork`",
                   end->left, foreground_option(end->left));
}

const struct node *node_blocker(const struct node *node)
{
    return (const struct node *)unit_of(node)->blocker;
}

bool node_is_stuck(const struct node *node)
{
    return unit_of(node)->blocker && unit_of(node)->hope == HOPE_LOST;
}

static struct duration_text time_until(const struct timer *timer, uint64_t now)
{
    return duration_rough(timer->at > now ? timer->at - now : 0);
}

/* A cause's clause, without its subject where that is the unit at hand. */
static const char *clause_about(const struct unit *unit, const struct cause *cause)
{
    size_t length = strlen(unit->node.name);
    if (!length || strncmp(cause->text, unit->node.name, length) != 0 || cause->text[length] != ' ')
        return cause->text;
    const char *rest = cause->text + length + 1;
    return strncmp(rest, "is ", 3) ? rest : rest + 3;
}

static void note_cause(const struct unit *unit, const struct cause *cause, struct buf *out)
{
    if (cause && cause->kind == CAUSE_EXIT && unit->ends)
        explain_end(&unit->ends->end, out);
    else if (cause)
        buf_puts(out, clause_about(unit, cause));
}

static bool contains(const unit_list *units, const struct unit *unit)
{
    VEC_EACH (it, units)
        if (*it == unit)
            return true;
    return false;
}

static const char *relation_to_blocker(const struct unit *unit)
{
    if (contains(&unit->required, unit->blocker))
        return "requires";
    bool is_kin = unit->blocker == unit_parent(unit) || unit_parent(unit->blocker) == unit;
    return is_kin ? "waits for" : "starts after";
}

static void note_blocker(const struct unit *unit, struct buf *out)
{
    buf_printf(out, "%s %s", relation_to_blocker(unit), unit_label(unit->blocker));
}

static const char *awaited_sign(enum readiness ready)
{
    static const char *const signs[] = {
        [READY_SPAWN] = "its program to start",
        [READY_NOTIFY] = "READY=1",
        [READY_EXIT] = "it to finish",
        [READY_DELAY] = "its delay",
        [READY_LOG] = "its ready line",
        [READY_PROBE] = "its probe",
        [READY_FORK] = "it to go into the background",
    };
    return signs[ready];
}

/* A newcomer that has been turned away may take a while to end. */
static bool is_rolling(const struct unit *unit)
{
    const struct launch *spare = unit->spare;
    return spare && !(spare->cause && unit->launch && spare->number > unit->launch->number);
}

static const char *work_of(const struct launch *launch)
{
    return launch->section->front ? "requests" : "messages";
}

static void note_stopping(const struct unit *unit, uint64_t now, struct buf *out)
{
    const struct launch *launch = unit->launch ? unit->launch : unit->spare;
    if (!unit->going_down) {
        buf_printf(out, "it sent STOPPING=1; SIGKILL in %s",
                   time_until(&launch->watchdog, now).text);
        return;
    }
    note_cause(unit, unit->cause, out);
    if (!launch || (launch->exited && now < unit->ends->end.ended_at + EMPTY_SWEEP_MS))
        return;
    if (errand_of(launch))
        buf_printf(out, "; running its %s", errand_name(errand_of(launch)));
    if (launch->stage == STAGE_SIGNALLED)
        buf_printf(out, "; SIGKILL %sin %s",
                   launch->exited && !launch->is_gone ? "for what it left " : "",
                   time_until(&launch->timer, now).text);
    else if (launch->stage == STAGE_DRAINING)
        buf_printf(out, "; finishing its %s", work_of(launch));
    else if (launch->stage != STAGE_KILLED && !errand_of(launch))
        buf_puts(out, "; others stop first");
}

static bool is_in_stopping_tree(const struct unit *unit)
{
    while (unit_parent(unit))
        unit = unit_parent(unit);
    return unit->goal == GOAL_FAILED || (unit->cause && (unit->cause->kind == CAUSE_SHUTDOWN ||
                                                         unit->cause->kind == CAUSE_CRITICAL));
}

static void note_stopped(const struct unit *unit, struct buf *out)
{
    const struct unit *ruler = unit_ruler(unit);
    if (unit->leaving)
        buf_puts(out, "being removed");
    else if (ruler->goal == GOAL_UNSTARTED)
        buf_puts(out, unit->node.section->autostart && unit->node.section->spec->dialect.only
                          ? "left out by --only"
                          : "autostart is off");
    else if (ruler->goal == GOAL_FAILED)
        buf_printf(out, "%s gave up", unit_label(ruler));
    else if (ruler->goal == GOAL_DROPPED)
        buf_puts(out, "temporary, so not restarted with its group");
    else if (!ruler->node.parent && is_in_stopping_tree(ruler))
        buf_puts(out, ruler->cause->text);
    else
        buf_puts(out, "by an operator");
}

void explain_limit(const struct node *node, struct buf *out)
{
    const struct group_rules *rules = &node->section->group;
    size_t restarts = unit_of(node)->charges.count - unit_of(node)->expired_charges;
    if (restarts <= rules->max_restarts && node->section->worker.start_retries != UNLIMITED) {
        buf_puts(out, "its start_retries are used up");
        return;
    }
    size_t allowed = restarts ? restarts - 1 : 0;
    buf_printf(out, "more than %zu restart%s in %s", allowed, plural(allowed),
               duration_exact(rules->period_ms).text);
}

/* "in 5h, at 2027-03-28 03:00 +0200" */
static void note_next_run(const struct node *node, uint64_t now, struct buf *out)
{
    struct next_run next = node_next_run(node);
    buf_printf(out, "in %s", duration_rough(next.at > now ? next.at - now : 0).text);
    if (next.wall_ms) {
        buf_puts(out, ", at ");
        zone_format(node->section->zone, (int64_t)(next.wall_ms / 1000), out);
    }
}

static void note_turns(const struct node *node, uint64_t now, size_t start, struct buf *out)
{
    const struct unit *unit = unit_of(node);
    bool is_between_runs = unit->goal != GOAL_RUN && node->state != STATE_STOPPING;
    if (node_is_overdue(node)) {
        buf_printf(out, "%soverdue: %u run%s skipped", out->length > start ? "; " : "",
                   unit->skipped_turns, plural(unit->skipped_turns));
    } else if (is_between_runs && node_next_run(node).at != NO_DEADLINE) {
        buf_puts(out, out->length > start ? ", next run " : "next run ");
        note_next_run(node, now, out);
    }
}

void explain_state(const struct node *node, uint64_t now, struct buf *out)
{
    const struct unit *unit = unit_of(node);
    size_t start = out->length;
    switch (node->state) {
    case STATE_WAITING:
        if (unit->blocker)
            note_blocker(unit, out);
        else
            buf_puts(out, "others are still stopping");
        break;
    case STATE_STARTING:
        if (unit->blocker)
            note_blocker(unit, out);
        else if (errand_of(unit->launch))
            buf_printf(out, "running its %s", errand_name(errand_of(unit->launch)));
        else if (unit->launch && unit->launch->remark)
            buf_printf(out, "not ready: %s", unit->launch->remark);
        else if (unit->launch)
            buf_printf(out, "waiting for %s", awaited_sign(unit->launch->section->worker.ready));
        break;
    case STATE_RUNNING:
        if (is_rolling(unit) && unit->spare->stage == STAGE_DRAINING)
            buf_printf(out, "rolling restart; the old process is finishing its %s",
                       work_of(unit->spare));
        else if (is_rolling(unit))
            buf_puts(out, "rolling restart");
        else if (errand_of(unit->launch))
            buf_puts(out, "reloading");
        else if (unit->launch && fallback_rejects(unit->launch))
            buf_puts(out, "still runs the version that was rolled back");
        else if (unit->launch && unit->launch->section != node->section)
            buf_puts(out, "runs an earlier config");
        else if (unit->launch && fallback_is_in_force(unit))
            buf_printf(out, "rolled back; runs an earlier %s",
                       fallback_of(unit)->is_of_reload ? "config" : "release");
        break;
    case STATE_STOPPING:
        note_stopping(unit, now, out);
        break;
    case STATE_BACKOFF:
        note_cause(unit, unit->cause, out);
        buf_printf(out, ", retry in %s", time_until(&unit->timer, now).text);
        break;
    case STATE_STOPPED:
        note_stopped(unit, out);
        break;
    case STATE_DONE:
    case STATE_FAILED:
        if (unit->phase != PHASE_DOWN) {
            buf_puts(out, "no member is left running");
            break;
        }
        /* Its own end, not whatever has swept over its group since. */
        note_cause(unit, unit->ends ? unit->ends->end.cause : unit->cause, out);
        if (node_has_given_up(node)) {
            buf_puts(out, ", gave up: ");
            explain_limit(node, out);
        }
        break;
    case STATE_IDLE:
        if (!unit_is_scheduled(unit))
            buf_puts(out, "starts on demand");
        else if (unit->ends)
            buf_printf(out, "its last run was cut short (%s)", unit->ends->end.cause->text);
        break;
    }
    note_turns(node, now, start, out);
    /* Also while the next run is new, since that will do the same. */
    const struct end *end = node_end(node, 0);
    if (end && end->left[0] && (node->state != STATE_RUNNING || node_is_on_trial(node, now))) {
        buf_puts(out, out->length > start ? "; " : "");
        explain_left(end, out);
    }
}

static const struct unit *last_blocker(const struct unit *unit)
{
    while (unit->blocker)
        unit = unit->blocker;
    return unit;
}

static const char *plight(const struct unit *unit)
{
    switch (unit_fate(unit)) {
    case GOAL_RUN:
        return unit_is_paused(unit) ? "is being retried" : "is not ready yet";
    case GOAL_IDLE:
        return unit_is_scheduled(unit) ? "was cut short" : "is idle";
    case GOAL_UNSTARTED:
        return "has not been started";
    case GOAL_STOPPED:
    case GOAL_DROPPED:
        return "was stopped";
    case GOAL_DONE:
        return "has ended";
    case GOAL_FAILED:
        break;
    }
    return "has failed";
}

void explain_stuck(const struct unit *unit, struct buf *out)
{
    const struct unit *last = last_blocker(unit);
    buf_puts(out, unit_label(unit));
    if (unit->blocker) {
        buf_putc(out, ' ');
        note_blocker(unit, out);
        if (last != unit->blocker)
            buf_printf(out, ", and so waits for %s", unit_label(last));
        buf_puts(out, ", which");
    }
    buf_printf(out, " %s", plight(last));
}

static void next_when_wanted(const struct unit *unit, uint64_t now, struct buf *out)
{
    if (unit->going_down || unit->outage) {
        buf_puts(out, "It starts again once all that goes down with it has stopped.");
    } else if (unit_is_paused(unit)) {
        buf_printf(out, "It starts again in %s, or at once after `coppicectl start %s`.",
                   time_until(&unit->timer, now).text, unit->node.name);
    } else if (unit->blocker) {
        explain_stuck(unit, out);
        if (unit->hope == HOPE_COMING)
            buf_printf(out, ". It goes on once %s is ready.", unit_label(unit->blocker));
        else
            buf_printf(out, ". It goes on after `coppicectl start %s`.",
                       last_blocker(unit)->node.name);
    } else if (unit->launch && unit->launch->says_stopping) {
        buf_puts(out, "Coppice waits for it to end.");
    } else if (unit->launch && unit->launch->stage == STAGE_PREPARING) {
        buf_puts(out, "It starts once its pre_start has succeeded.");
    } else if (unit->launch && unit->launch->stage == STAGE_STARTING) {
        const struct launch *launch = unit->launch;
        buf_printf(out, "Coppice waits for %s", awaited_sign(launch->section->worker.ready));
        if (timer_is_armed(&launch->timer))
            buf_printf(out, ", for up to %s more", time_until(&launch->timer, now).text);
        buf_putc(out, '.');
    } else {
        buf_puts(out, "It keeps running.");
    }
}

static void next_when_timed(const struct node *node, uint64_t now, struct buf *out)
{
    buf_puts(out, unit_of(node)->ends ? "It runs again " : "It runs ");
    note_next_run(node, now, out);
    buf_putc(out, '.');
}

static void next_when_given_up(const struct node *node, struct buf *out)
{
    buf_puts(out, "It gave up: ");
    explain_limit(node, out);
    buf_printf(out, ". `coppicectl start %s` starts it.", node->name);
}

void explain_next(const struct node *node, uint64_t now, struct buf *out)
{
    const struct unit *unit = unit_of(node), *ruler = unit_ruler(unit);
    const char *to_start = ruler->node.parent ? ruler->node.name : "all";
    if (is_in_stopping_tree(unit))
        buf_puts(out, "It stays down, because the whole tree is stopping.");
    else if (unit->leaving)
        buf_puts(out, "It is removed once it has stopped.");
    else if (ruler->goal == GOAL_RUN)
        next_when_wanted(unit, now, out);
    else if (ruler == unit && node_next_run(node).at != NO_DEADLINE)
        next_when_timed(node, now, out);
    else if (ruler->goal == GOAL_IDLE)
        buf_puts(out, unit_is_scheduled(unit) ? "It runs at its next turn."
                                              : "It starts at the next connection or message.");
    else if (node_has_given_up(node))
        next_when_given_up(node, out);
    else if (unit->succeeded)
        buf_printf(out, "Its job is done. `coppicectl start %s` runs it again.", node->name);
    else if (goal_is_end(ruler->goal))
        buf_printf(out, "It is not restarted, because %s is %s. `coppicectl start %s` starts it.",
                   ruler == unit ? "it" : unit_label(ruler),
                   unit_restart(ruler) == RESTART_TEMPORARY ? "temporary" : "transient", to_start);
    else
        buf_printf(out, "It stays down until `coppicectl start %s`.", to_start);
}
