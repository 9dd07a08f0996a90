/* One run of one worker, from its spawn until nothing of it is left. */
#include "base/duration.h"
#include "base/signals.h"
#include "base/text.h"
#include "core/fallback.h"

static const struct {
    const char *word; /* after "failed=" */
    const char *verb;
} failures[] = {
    [FAILURE_SPAWN] = {"spawn", "could not start"},
    [FAILURE_READY_TIMEOUT] = {"ready_timeout", "did not get ready"},
    [FAILURE_RUN_TIMEOUT] = {"run_timeout", "took too long"},
    [FAILURE_HEALTH] = {"health", "failed its health check"},
    [FAILURE_WATCHDOG] = {"watchdog", "missed its watchdog"},
    [FAILURE_LINK_PIPE] = {"link_pipe", "let its link pipe fill"},
    [FAILURE_PROTOCOL] = {"protocol", "broke its protocol"},
    [FAILURE_HUNG] = {"timeout", "hung"},
};

static void order(struct tree *tree, const struct launch *launch, enum effect_kind kind)
{
    bool is_unsignalled = kind == EFFECT_TERMINATE && launch->stops_by_command;
    emit(tree, (struct effect){.kind = kind,
                               .node = &launch->unit->node,
                               .launch = launch->number,
                               .signal = is_unsignalled ? 0 : launch->section->worker.stop_signal});
}

static void enter(struct tree *tree, struct launch *launch, enum stage stage, uint64_t timeout_ms)
{
    if (launch->stage == STAGE_DRAINING)
        order_wake_waiters(tree, launch->unit);
    list_remove(&launch->in_draining);
    if (stage == STAGE_DRAINING)
        list_append(&tree->draining, &launch->in_draining);
    launch->stage = stage;
    step_note_change(tree, launch->unit);
    if (timeout_ms == UNLIMITED)
        timer_cancel(&tree->timers, &launch->timer);
    else
        timer_arm(&tree->timers, &launch->timer, tree->now + timeout_ms);
    health_rewind(tree, launch);
}

void launch_set_section(struct launch *launch, const struct section *section)
{
    spec_retain(section->spec);
    if (launch->section)
        spec_release(launch->section->spec);
    launch->section = section;
    if (!section->health->has_probe)
        launch->failed_probes = 0;
}

struct launch *launch_make(struct tree *tree, struct unit *unit, uint64_t number,
                           const struct section *section)
{
    struct launch *launch = xcalloc(1, sizeof *launch);
    launch->number = number;
    launch->unit = unit;
    launch->stage = STAGE_SPAWNING;
    launch->timer.owner = TIMER_OF_LAUNCH;
    launch->watchdog.owner = TIMER_OF_WATCHDOG;
    launch_set_section(launch, section);
    list_init(&launch->bonds);
    list_init(&launch->in_draining);
    table_put(&tree->launches, &launch->number, sizeof launch->number, launch);
    return launch;
}

struct launch *launch_start(struct tree *tree, struct unit *unit)
{
    struct launch *launch = launch_make(tree, unit, ++tree->last_launch, unit->node.section);
    fallback_hold_back(tree, launch);
    launch->ordered_at = launch->started_at = tree->now;
    launch->traps_exits = launch->section->worker.trap_exit;
    step_note_change(tree, unit);
    if (section_has_errand(launch->section, ERRAND_PRE_START)) {
        launch->stage = STAGE_PREPARING;
        errand_start(tree, launch, ERRAND_PRE_START);
    } else {
        order(tree, launch, EFFECT_SPAWN);
    }
    return launch;
}

static void remind(struct tree *tree, const struct launch *launch, enum effect_kind kind,
                   bool was_done)
{
    order(tree, launch, kind);
    tree->effects->items[tree->effects->count - 1].is_reminder = was_done;
}

static void resume_process(struct tree *tree, struct launch *launch, bool may_lack_signal)
{
    order(tree, launch, EFFECT_ADOPT);
    switch (launch->stage) {
    case STAGE_PREPARING:
    case STAGE_SPAWNING:
    case STAGE_STARTING:
        break;
    case STAGE_READY:
        remind(tree, launch, launch == launch->unit->spare ? EFFECT_PROVING : EFFECT_SERVING, true);
        break;
    case STAGE_DRAINING:
        list_append_once(&tree->draining, &launch->in_draining);
        order(tree, launch, EFFECT_DRAIN);
        break;
    case STAGE_SIGNALLED:
        if (!launch->exited)
            remind(tree, launch, EFFECT_TERMINATE, !may_lack_signal);
        if (may_lack_signal)
            launch->stop_step = tree->saved.last_stop_step = tree->step;
        break;
    case STAGE_KILLED:
        if (launch->pid)
            order(tree, launch, EFFECT_KILL);
        break;
    }
    if (launch->exited)
        order(tree, launch, EFFECT_SWEEP);
}

void launch_resume(struct tree *tree, struct launch *launch, bool may_lack_signal)
{
    if (launch->stage != STAGE_PREPARING && !launch->is_gone)
        resume_process(tree, launch, may_lack_signal);
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        if (launch->errands[kind])
            errand_resume(tree, launch->errands[kind]);
}

void launch_free(struct tree *tree, struct launch *launch)
{
    struct unit *unit = launch->unit;
    while (errand_of(launch))
        launch_free(tree, errand_of(launch));
    if (launch->patron) {
        launch->patron->errands[launch->errand] = NULL;
    } else if (launch == unit->launch) {
        unit->launch = NULL;
        unit->phase = PHASE_DOWN;
    } else {
        unit->spare = NULL;
    }
    LIST_EACH (entry, &launch->bonds)
        bond_free(CONTAINER_OF(entry, struct bond, in_owner));
    timer_cancel(&tree->timers, &launch->timer);
    timer_cancel(&tree->timers, &launch->watchdog);
    list_remove(&launch->in_draining);
    table_remove(&tree->launches, &launch->number, sizeof launch->number);
    cause_release(launch->cause);
    spec_release(launch->section->spec);
    free(launch->remark);
    free(launch->links);
    free(launch);
}

/* A stop_command that is still at work might stop the replacement too. */
static void finish(struct tree *tree, struct launch *launch)
{
    order_touch(tree, launch->unit);
    launch->is_gone = true;
    if (!errand_of(launch))
        launch_free(tree, launch);
    else if (launch->stage == STAGE_KILLED)
        timer_cancel(&tree->timers, &launch->timer);
}

static void cut_short(struct tree *tree, struct launch *launch, enum errand kind)
{
    if (launch->errands[kind])
        errand_kill(tree, launch->errands[kind],
                    step_text(tree, "was overtaken: %s", launch->cause->text));
}

/* Its own failure or a link ended it, as opposed to a stop that Coppice or an operator chose. */
static bool was_struck_down(const struct launch *launch)
{
    return launch->cause->kind == CAUSE_FAILURE || launch->cause->kind == CAUSE_LINK;
}

static void record_end(struct tree *tree, struct launch *launch, const struct exit_status *status,
                       bool abnormal)
{
    launch->exited = true;
    bool is_setback = verdict_is_setback(tree, launch, abnormal);
    bool began_flapping = is_setback && verdict_count_setback(tree, launch->unit);
    bool is_failed_start = verdict_is_failed_start(tree, launch, abnormal);
    if (!abnormal && !is_failed_start)
        launch->unit->failed_starts = 0;
    history_add(tree, launch->unit,
                (struct end){.launch = launch->number,
                             .pid = launch->pid,
                             .started_at = launch->started_at,
                             .has_status = status && !status->is_unknown,
                             .status = status ? *status : (struct exit_status){0},
                             .abnormal = abnormal,
                             .was_overdue = launch->is_overdue,
                             .is_setback = is_setback,
                             .began_flapping = began_flapping,
                             .is_failed_start = is_failed_start,
                             .cause = launch->cause});
}

static void terminate(struct tree *tree, struct launch *launch, bool by_command)
{
    launch->stops_by_command = by_command;
    order(tree, launch, EFFECT_TERMINATE);
    launch->stop_step = tree->saved.last_stop_step = tree->step;
    if (by_command)
        errand_start(tree, launch, ERRAND_STOP);
}

static void signal_to_stop(struct tree *tree, struct launch *launch)
{
    cut_short(tree, launch, ERRAND_RELOAD);
    terminate(tree, launch, section_has_errand(launch->section, ERRAND_STOP));
    enter(tree, launch, STAGE_SIGNALLED, launch->section->worker.stop_timeout_ms);
}

static bool may_take_its_time(const struct launch *launch)
{
    /* A WebSocket, unlike a job, may never end. */
    return launch->cause->is_housekeeping && !unit_is_urgent(launch->unit) &&
           !launch->section->front;
}

bool launch_is_awaited(const struct launch *launch)
{
    return launch->stage == STAGE_DRAINING && may_take_its_time(launch);
}

void launch_hurry(struct tree *tree, struct launch *launch)
{
    if (launch && launch_is_awaited(launch))
        enter(tree, launch, STAGE_DRAINING, launch->section->worker.stop_timeout_ms);
}

static void tell_of_wait(struct tree *tree, const struct launch *launch, const char *text)
{
    emit(tree, (struct effect){.kind = EFFECT_AWAITED,
                               .node = &launch->unit->node,
                               .launch = launch->number,
                               .text = text});
}

static void tell_of_job(struct tree *tree, const struct launch *launch)
{
    struct node *node = &launch->unit->node;
    const char *text = step_text(
        tree, "waiting for %s to finish its job (%s); `coppicectl %s %s` cuts that short",
        node->name, launch->cause->text, launch->unit->leaving ? "stop" : "restart", node->name);
    tell_of_wait(tree, launch, text);
}

static void tell_of_requests(struct tree *tree, const struct launch *launch, const char *requests)
{
    const struct unit *unit = launch->unit;
    bool is_old = launch == unit->spare && unit->launch && unit->launch->number > launch->number;
    tell_of_wait(tree, launch,
                 step_text(tree, "waiting for %s%s to finish %s (stop_timeout is %s)",
                           is_old ? "the old " : "", unit->node.name, requests,
                           duration_exact(launch->section->worker.stop_timeout_ms).text));
}

/* A sick server may still answer, or may hang. So its requests get no longer than a probe would. */
static uint64_t time_to_drain_ms(const struct launch *launch)
{
    uint64_t to_stop = launch->section->worker.stop_timeout_ms,
             to_probe = launch->section->health->timeout_ms;
    if (launch->cause->kind == CAUSE_FAILURE && to_probe < to_stop)
        return to_probe;
    return may_take_its_time(launch) ? TELL_OF_JOB_MS : to_stop;
}

void launch_stop(struct tree *tree, struct launch *launch)
{
    if (launch->stage == STAGE_PREPARING)
        errand_stop(tree, launch->errands[ERRAND_PRE_START]);
    if (launch->exited || (launch->stage != STAGE_STARTING && launch->stage != STAGE_READY))
        return;
    bool has_work =
        launch->section->protocol != PROTOCOL_NONE || launch->section->worker.tie == TIE_DIALOGUE;
    if (launch->stage == STAGE_READY &&
        (launch->section->front || (has_work && launch->cause->kind != CAUSE_FAILURE))) {
        order(tree, launch, EFFECT_DRAIN);
        enter(tree, launch, STAGE_DRAINING, time_to_drain_ms(launch));
    } else {
        signal_to_stop(tree, launch);
    }
}

static const char *explain_overdue(struct tree *tree, const struct launch *launch)
{
    const struct worker_rules *rules = &launch->section->worker;
    return step_text(tree,
                     "%s%s%s did not end within %s of %s%s, and gets SIGKILL; if it needs "
                     "longer, raise stop_timeout",
                     launch->exited ? "what " : "", launch->unit->node.name,
                     launch->exited ? " left" : "", duration_exact(rules->stop_timeout_ms).text,
                     launch->stops_by_command ? "its stop_command" : "SIG",
                     launch->stops_by_command ? "" : signal_name(rules->stop_signal));
}

void launch_kill(struct tree *tree, struct launch *launch)
{
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        cut_short(tree, launch, (enum errand)kind);
    if (launch->stage == STAGE_KILLED || launch->stage == STAGE_PREPARING || launch->is_gone)
        return;
    /* With no pid yet, the order goes out when that is known. */
    if (launch->pid)
        emit(tree,
             (struct effect){.kind = EFFECT_KILL,
                             .node = &launch->unit->node,
                             .launch = launch->number,
                             .text = launch->is_overdue ? explain_overdue(tree, launch) : NULL});
    enter(tree, launch, STAGE_KILLED, launch->pid ? ABANDON_AFTER_MS : UNLIMITED);
}

void launch_promote(struct tree *tree, struct unit *worker)
{
    struct launch *old = worker->launch, *new = worker->spare;
    worker->launch = new;
    worker->spare = old;
    worker->streak = 0;
    order_touch(tree, worker);
    if (new->stage == STAGE_READY) {
        worker->node.state_since = worker->ready_at = new->ready_at;
        order(tree, new, EFFECT_SERVING);
    } else {
        outage_lose_readiness(tree, worker, old->cause);
        outage_close(tree, NULL);
    }
    launch_stop(tree, old);
}

static bool has_newcomer(const struct unit *worker)
{
    return worker->spare && !worker->spare->cause;
}

/* Nobody had asked it to end. Its cause is set. */
static void die(struct tree *tree, struct launch *launch, bool abnormal, const char *reason)
{
    struct unit *unit = launch->unit;
    launch->cause->launch = launch->number;
    if (abnormal || !unit_is_one_shot(unit))
        operations_note_crash(tree, launch);
    /* In a roll, the death of either process sets off nothing while the other lives. */
    if (launch != unit->launch)
        launch_stop(tree, launch);
    else if (has_newcomer(unit))
        launch_promote(tree, unit);
    else
        incident_begin(tree, unit, &(struct death){launch->cause, abnormal, reason});
}

void launch_declare_failed(struct tree *tree, struct launch *launch, enum failure failure,
                           const char *detail)
{
    bool is_news = !launch->cause, was_draining = launch->stage == STAGE_DRAINING;
    bool has_detail = detail && *detail;
    const char *text = step_text(tree, "%s %s%s%s", launch->unit->node.name, failures[failure].verb,
                                 has_detail ? ": " : "", has_detail ? detail : "");
    if (is_news)
        launch->cause = cause_new(tree, CAUSE_FAILURE, launch->unit, NULL, "%s", text);
    else if (launch_is_awaited(launch))
        tell_of_wait(tree, launch, step_text(tree, "%s; its job is waited for no longer", text));
    if (failure == FAILURE_SPAWN)
        record_end(tree, launch, NULL, is_news);
    if (is_news)
        die(tree, launch, true, step_text(tree, "failed=%s", failures[failure].word));
    if (failure == FAILURE_SPAWN)
        finish(tree, launch);
    else if (was_draining && launch->stage == STAGE_DRAINING)
        signal_to_stop(tree, launch);
}

static void on_shortage(struct tree *tree, struct launch *launch, const char *detail)
{
    struct unit *unit = launch->unit;
    launch->cause = cause_new(tree, CAUSE_FAILURE, unit, NULL, "%s %s: %s", unit->node.name,
                              failures[FAILURE_SPAWN].verb, detail);
    launch->cause->launch = launch->number;
    record_end(tree, launch, NULL, true);
    operations_note_crash(tree, launch);
    incident_excuse(tree, unit, launch->cause);
    finish(tree, launch);
}

static void fail_to_spawn(struct tree *tree, struct launch *launch, const char *detail,
                          bool is_shortage)
{
    if (is_shortage && !launch->cause && !launch->unit->spare)
        on_shortage(tree, launch, detail);
    else
        launch_declare_failed(tree, launch, FAILURE_SPAWN, detail);
}

void launch_hear_errand(struct tree *tree, struct launch *launch, enum errand kind,
                        const char *failure, bool is_shortage)
{
    if (launch->is_gone) {
        finish(tree, launch);
    } else if (kind == ERRAND_PRE_START) {
        launch->stage = STAGE_SPAWNING;
        if (failure || launch->cause)
            fail_to_spawn(tree, launch, failure, is_shortage);
        else
            order(tree, launch, EFFECT_SPAWN);
    } else if (kind == ERRAND_STOP && failure && !launch->exited &&
               launch->stage == STAGE_SIGNALLED) {
        /* The signal is gentler than the SIGKILL that would follow. */
        terminate(tree, launch, false);
    }
}

static void become_ready(struct tree *tree, struct launch *launch)
{
    enter(tree, launch, STAGE_READY, UNLIMITED);
    launch->ready_at = tree->now;
    if (launch->cause)
        return;
    if (launch == launch->unit->spare) {
        order(tree, launch, EFFECT_PROVING);
        return;
    }
    order(tree, launch, EFFECT_SERVING);
    order_become_ready(tree, launch->unit);
}

static bool is_ready_after_delay(const struct worker_rules *rules)
{
    return rules->ready == READY_DELAY && rules->ready_delay_ms <= rules->ready_timeout_ms;
}

static bool has_run_timeout(const struct worker_rules *rules)
{
    return rules->run_timeout_ms != UNLIMITED && rules->run_timeout_ms <= rules->ready_timeout_ms;
}

static uint64_t time_to_get_ready(const struct worker_rules *rules)
{
    if (is_ready_after_delay(rules))
        return rules->ready_delay_ms;
    return has_run_timeout(rules) ? rules->run_timeout_ms : rules->ready_timeout_ms;
}

static void on_spawned(struct tree *tree, struct launch *launch, const struct event *event)
{
    const struct worker_rules *rules = &launch->section->worker;
    launch->pid = event->pid;
    launch->release = event->release;
    fallback_note_links(tree, launch, event->links);
    launch->watchdog_ms = launch->section->health->watchdog_ms;
    launch->started_at = tree->now;
    order_touch(tree, launch->unit);
    order(tree, launch, EFFECT_SPAWNED);
    if (launch->stage == STAGE_KILLED) {
        launch->stage = STAGE_SIGNALLED;
        launch_kill(tree, launch);
        return;
    }
    enter(tree, launch, STAGE_STARTING, time_to_get_ready(rules));
    if (launch->cause && !launch->unit->going_down)
        launch_stop(tree, launch);
    else if (!launch->cause && rules->ready == READY_SPAWN)
        become_ready(tree, launch);
}

static bool is_success(const struct launch *launch, struct exit_status status)
{
    return !status.signal && !status.is_unknown && section_is_success(launch->section, status.code);
}

static void on_own_exit(struct tree *tree, struct launch *launch, struct exit_status status,
                        const char *obstacle)
{
    bool too_early = launch->stage != STAGE_READY && !unit_is_one_shot(launch->unit);
    bool abnormal = too_early || !is_success(launch, status);
    const char *name = launch->unit->node.name;
    const char *when = too_early ? " before it was ready" : "";
    if (obstacle)
        when = step_text(tree, "%s; %s", when, obstacle);
    struct cause *because = verdict_blame_signal(tree, launch, status);
    const char *reason;
    if (status.signal) {
        const char *signal = signal_name(status.signal);
        launch->cause = cause_new(tree, CAUSE_EXIT, launch->unit, because,
                                  "%s was killed by SIG%s%s", name, signal, when);
        reason = step_text(tree, "signal=%s", signal);
    } else if (status.is_unknown) {
        launch->cause =
            cause_new(tree, CAUSE_EXIT, launch->unit, because,
                      "%s ended%s; only the process that started it saw how", name, when);
        reason = "failed=unknown";
    } else {
        launch->cause = cause_new(tree, CAUSE_EXIT, launch->unit, because,
                                  "%s exited with code %d%s", name, status.code, when);
        reason = step_text(tree, "code=%d", status.code);
    }
    cause_release(because);
    record_end(tree, launch, &status, abnormal);
    die(tree, launch, abnormal, reason);
}

static void on_exited(struct tree *tree, struct launch *launch, const struct event *event)
{
    struct exit_status status = event->status;
    /* A one-shot that got its job done while it waited to be stopped must not do it again. */
    if (launch->cause && launch->cause->kind == CAUSE_REQUIRES && launch->stage == STAGE_STARTING &&
        unit_is_one_shot(launch->unit) && unit_is_coming(launch->unit) &&
        is_success(launch, status))
        cause_hold(&launch->cause, NULL);

    if (launch->cause)
        record_end(tree, launch, &status, was_struck_down(launch));
    else
        on_own_exit(tree, launch, status, event->text);

    cut_short(tree, launch, ERRAND_RELOAD);
    order(tree, launch, EFFECT_SWEEP);
    if (launch->stage != STAGE_SIGNALLED && launch->stage != STAGE_KILLED)
        enter(tree, launch, STAGE_SIGNALLED, launch->section->worker.stop_timeout_ms);
    order_touch(tree, launch->unit);
}

static void on_gone(struct tree *tree, struct launch *launch, const char *left)
{
    struct unit *unit = launch->unit;
    struct kept_end *kept = unit->ends;
    while (kept && kept->end.launch != launch->number)
        kept = kept->older;
    if (kept && left && *left && launch->section->worker.ready != READY_FORK &&
        launch->cause->kind == CAUSE_EXIT && is_success(launch, kept->end.status)) {
        memcpy(kept->end.left, left, text_fit(left, strlen(left), sizeof kept->end.left - 1));
        for (struct kept_end *any = unit->ends; any; any = any->older)
            any->is_saved = false;
        emit(tree, (struct effect){.kind = EFFECT_LEFT, .node = &unit->node, .end = &kept->end});
    }
    finish(tree, launch);
}

/* Only the deadlines that it could meet by working on: not a delay, and not the wait after SIGKILL.
 */
static void extend_deadlines(struct tree *tree, struct launch *launch, uint64_t ms)
{
    uint64_t until = tree->now + ms;
    timer_extend(&tree->timers, &launch->watchdog, until);
    if (launch->stage == STAGE_STARTING
            ? !is_ready_after_delay(&launch->section->worker)
            : launch->stage == STAGE_DRAINING || launch->stage == STAGE_SIGNALLED)
        timer_extend(&tree->timers, &launch->timer, until);
}

/* Its deadlines stay armed and begin anew, so that they hold again if the supervisor dies. */
static void set_attended(struct tree *tree, struct launch *launch, bool is_attended)
{
    const struct worker_rules *rules = &launch->section->worker;
    launch->is_attended = is_attended;
    launch->failed_probes = 0;
    if (!launch->says_stopping && launch->watchdog_ms != UNLIMITED)
        timer_extend(&tree->timers, &launch->watchdog, tree->now + launch->watchdog_ms);
    if (launch->stage == STAGE_STARTING && !is_ready_after_delay(rules) &&
        !has_run_timeout(rules) && rules->ready_timeout_ms != UNLIMITED)
        timer_extend(&tree->timers, &launch->timer, tree->now + rules->ready_timeout_ms);
}

static void recycle(struct tree *tree, struct launch *launch, const struct event *event)
{
    struct unit *unit = launch->unit;
    struct cause *cause =
        event->kind == EVENT_CUT_OFF
            ? cause_new(tree, CAUSE_CUT_OFF, unit, NULL,
                        "%s had a message open when the supervisor died", unit->node.name)
            : cause_new(tree, CAUSE_MEMORY, unit, NULL, "%s went over max_memory: %s",
                        unit->node.name, event->text ? event->text : "");
    if (has_newcomer(unit)) {
        cause_hold(&launch->cause, cause);
        launch_promote(tree, unit);
    } else {
        goal_recycle(tree, unit, cause);
        unit->occasion = OCCASION_LONE_RESTART;
    }
    cause_release(cause);
}

void launch_handle(struct tree *tree, struct launch *launch, const struct event *event)
{
    bool is_alive = launch->pid && !launch->exited;
    enum readiness ready = launch->section->worker.ready;
    step_note_change(tree, launch->unit);
    switch (event->kind) {
    case EVENT_SPAWNED:
        if (!launch->pid)
            on_spawned(tree, launch, event);
        break;
    case EVENT_READY:
        if (launch->stage == STAGE_STARTING && ready != READY_EXIT && ready != READY_DELAY)
            become_ready(tree, launch);
        health_set_stopping(tree, launch, false);
        break;
    case EVENT_PROBED:
        health_on_probed(tree, launch, event->text);
        break;
    case EVENT_UNWATCHED:
        if (launch->stage == STAGE_STARTING)
            timer_extend(&tree->timers, &launch->timer, launch->timer.at + event->ms);
        break;
    case EVENT_ALIVE:
        health_on_alive(tree, launch, event->ms);
        break;
    case EVENT_EXTEND:
        extend_deadlines(tree, launch, event->ms);
        break;
    case EVENT_STOPPING:
        health_set_stopping(tree, launch, true);
        break;
    case EVENT_MOVED:
        if (is_alive) {
            launch->pid = event->pid;
            order(tree, launch, EFFECT_SPAWNED);
        }
        break;
    case EVENT_ATTENDED:
    case EVENT_UNATTENDED:
        set_attended(tree, launch, event->kind == EVENT_ATTENDED);
        break;
    case EVENT_REMARK:
        free(launch->remark);
        launch->remark = xstrdup(event->text);
        break;
    case EVENT_FAILED:
        if (event->failure == FAILURE_SPAWN && !launch->pid) {
            fallback_note_links(tree, launch, event->links);
            fail_to_spawn(tree, launch, event->text, event->is_shortage);
        } else if (event->failure != FAILURE_SPAWN && is_alive) {
            launch_declare_failed(tree, launch, event->failure, event->text);
        }
        break;
    case EVENT_OVERGROWN:
    case EVENT_CUT_OFF:
        if (is_alive && !launch->cause && launch == launch->unit->launch)
            recycle(tree, launch, event);
        break;
    case EVENT_ANSWERED:
        if (is_alive && !launch->cause && launch == launch->unit->launch)
            launch->unit->streak = 0;
        break;
    case EVENT_INTERRUPTED:
        launch->was_interrupted = true;
        break;
    case EVENT_HELD_UP:
        if (launch->stage == STAGE_DRAINING && launch->cause->kind != CAUSE_FAILURE)
            tell_of_requests(tree, launch, event->text);
        break;
    case EVENT_DRAINED:
        if (launch->stage == STAGE_DRAINING)
            signal_to_stop(tree, launch);
        break;
    case EVENT_SIGNALLED:
        launch->operator_signal = event->status.signal;
        launch->signalled_at = tree->now;
        break;
    case EVENT_EXITED:
        if (is_alive)
            on_exited(tree, launch, event);
        break;
    case EVENT_GONE:
        if (launch->exited && !launch->is_gone)
            on_gone(tree, launch, event->text);
        break;
    case EVENT_LINK:
    case EVENT_UNLINK: {
        struct unit *peer = unit_find(tree, event->name);
        link_remove(launch, peer);
        if (peer && event->kind == EVENT_LINK)
            link_add(launch, peer);
        break;
    }
    case EVENT_TRAP_EXITS:
        launch->traps_exits = true;
        break;
    case EVENT_BOOT:
    case EVENT_TICK:
    case EVENT_SHUTDOWN:
    case EVENT_ABORT:
    case EVENT_COMMAND:
    case EVENT_LATE:
    case EVENT_DEMAND:
    case EVENT_IDLE:
    case EVENT_LOG_BEHIND:
    case EVENT_LOG_CLEAR:
        break;
    }
}

void launch_timer_due(struct tree *tree, struct launch *launch)
{
    const struct worker_rules *rules = &launch->section->worker;
    if (launch->patron) {
        errand_timer_due(tree, launch);
        return;
    }
    step_note_change(tree, launch->unit);
    switch (launch->stage) {
    case STAGE_PREPARING:
    case STAGE_SPAWNING:
    case STAGE_READY:
        break;
    case STAGE_STARTING:
        if (is_ready_after_delay(rules))
            become_ready(tree, launch);
        else if (has_run_timeout(rules))
            launch_declare_failed(tree, launch, FAILURE_RUN_TIMEOUT,
                                  step_text(tree, "its run_timeout of %s passed",
                                            duration_exact(rules->run_timeout_ms).text));
        else if (launch->is_attended && rules->ready_timeout_ms != UNLIMITED)
            timer_arm(&tree->timers, &launch->timer, tree->now + rules->ready_timeout_ms);
        else
            launch_declare_failed(tree, launch, FAILURE_READY_TIMEOUT,
                                  step_text(tree, "its ready_timeout of %s passed%s%s",
                                            duration_exact(rules->ready_timeout_ms).text,
                                            launch->remark ? "; " : "",
                                            launch->remark ? launch->remark : ""));
        break;
    case STAGE_DRAINING:
        if (launch_is_awaited(launch))
            tell_of_job(tree, launch);
        else
            signal_to_stop(tree, launch);
        break;
    case STAGE_SIGNALLED:
        errand_kill(tree, launch->errands[ERRAND_STOP], "did not end within stop_timeout");
        launch->is_overdue = true;
        launch_kill(tree, launch);
        break;
    case STAGE_KILLED:
        order(tree, launch, EFFECT_ABANDON);
        if (!launch->exited)
            record_end(tree, launch, NULL, was_struck_down(launch));
        finish(tree, launch);
        break;
    }
}
