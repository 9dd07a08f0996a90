/*
 * A worker's pre_start, stop_command or reload. An errand is a launch of its own, so the shell
 * runs, sweeps and adopts it like any other. It serves another launch, its patron, which outlasts
 * it. Its `remark` says how it has failed, and is null while all goes well.
 */
#include <signal.h>

#include "base/duration.h"
#include "base/signals.h"
#include "core/fallback.h"

/* A reload has failed if the worker ends this soon after it, as of a signal that it does not take.
 */
enum { RELOAD_WATCH_MS = 250 };

static void order(struct tree *tree, const struct launch *errand, enum effect_kind kind, int signal)
{
    emit(tree, (struct effect){.kind = kind,
                               .node = &errand->unit->node,
                               .launch = errand->number,
                               .signal = signal});
}

static void enter(struct tree *tree, struct launch *errand, enum stage stage, uint64_t timeout_ms)
{
    errand->stage = stage;
    step_note_change(tree, errand->unit);
    if (timeout_ms == UNLIMITED)
        timer_cancel(&tree->timers, &errand->timer);
    else
        timer_arm(&tree->timers, &errand->timer, tree->now + timeout_ms);
}

/* The first reason stands. */
static void blame(struct launch *errand, const char *reason)
{
    if (!errand->remark)
        errand->remark = xstrdup(reason);
}

static bool is_signal(const struct launch *errand)
{
    return errand->errand == ERRAND_RELOAD && errand->section->worker.reload_signal;
}

const char *errand_name(const struct launch *errand)
{
    return is_signal(errand) ? "reload_signal" : errand_keys[errand->errand];
}

void errand_attach(struct launch *errand, struct launch *patron, enum errand kind)
{
    errand->errand = kind;
    errand->patron = patron;
    patron->errands[kind] = errand;
}

struct launch *errand_of(const struct launch *patron)
{
    for (size_t kind = 0; patron && kind < ERRAND_KINDS; kind++)
        if (patron->errands[kind])
            return patron->errands[kind];
    return NULL;
}

static void watch_patron(struct tree *tree, struct launch *errand)
{
    errand->is_gone = true;
    enter(tree, errand, STAGE_KILLED, RELOAD_WATCH_MS);
}

struct launch *errand_start(struct tree *tree, struct launch *patron, enum errand kind)
{
    struct launch *errand = launch_make(tree, patron->unit, ++tree->last_launch, patron->section);
    errand_attach(errand, patron, kind);
    step_note_change(tree, patron->unit);
    if (is_signal(errand)) {
        patron->operator_signal = errand->section->worker.reload_signal;
        patron->signalled_at = tree->now;
        order(tree, errand, EFFECT_SIGNAL, patron->operator_signal);
        watch_patron(tree, errand);
    } else {
        order(tree, errand, EFFECT_RUN, 0);
    }
    return errand;
}

void errand_resume(struct tree *tree, struct launch *errand)
{
    if (errand->is_gone)
        return;
    order(tree, errand, EFFECT_ADOPT, 0);
    if (errand->exited)
        order(tree, errand, EFFECT_SWEEP, SIGKILL);
    else if (errand->pid && errand->stage == STAGE_KILLED)
        order(tree, errand, EFFECT_KILL, 0);
}

void errand_kill(struct tree *tree, struct launch *errand, const char *reason)
{
    if (!errand)
        return;
    /* Once it has exited, its outcome is its own; but a reload's is also its worker's. */
    if (!errand->exited || errand->errand == ERRAND_RELOAD)
        blame(errand, reason);
    step_note_change(tree, errand->unit);
    if (errand->is_gone) {
        enter(tree, errand, STAGE_KILLED, 0);
    } else if (errand->stage != STAGE_KILLED) {
        /* With no pid yet, the order goes out when that is known. */
        if (errand->pid)
            order(tree, errand, EFFECT_KILL, 0);
        enter(tree, errand, STAGE_KILLED, errand->pid ? ABANDON_AFTER_MS : UNLIMITED);
    }
}

void errand_stop(struct tree *tree, struct launch *errand)
{
    const struct worker_rules *rules = &errand->section->worker;
    if (errand->stage == STAGE_SPAWNING) {
        errand_kill(tree, errand, "was cut short");
    } else if (errand->stage == STAGE_STARTING) {
        order(tree, errand, EFFECT_TERMINATE, rules->stop_signal);
        enter(tree, errand, STAGE_SIGNALLED, rules->stop_timeout_ms);
    }
}

static void report(struct tree *tree, const struct launch *errand)
{
    struct unit *unit = errand->unit;
    const char *success = is_signal(errand) ? "was sent" : "succeeded";
    const char *text = step_text(tree, "its %s %s", errand_name(errand),
                                 errand->remark ? errand->remark : success);
    struct cause *outcome = cause_make(bytes_of(unit->node.name), bytes_of(text));
    outcome->kind = errand->remark ? CAUSE_FAILURE : CAUSE_OPERATOR;
    outcome->launch = errand->number;
    outcome->at = tree->now;
    /* A start that fails is told as an end. */
    bool is_told_elsewhere = errand->errand == ERRAND_PRE_START && errand->remark;
    cause_hold(&unit->outcomes[errand->errand], is_told_elsewhere ? NULL : outcome);
    cause_release(outcome);
    if (errand->errand != ERRAND_PRE_START)
        emit(tree, (struct effect){.kind = EFFECT_ERRAND, .node = &unit->node, .text = text});
}

static void conclude(struct tree *tree, struct launch *errand, bool is_shortage)
{
    struct launch *patron = errand->patron;
    enum errand kind = errand->errand;
    const char *failure =
        errand->remark ? step_text(tree, "its %s %s", errand_name(errand), errand->remark) : NULL;
    report(tree, errand);
    step_note_change(tree, errand->unit);
    launch_free(tree, errand);
    launch_hear_errand(tree, patron, kind, failure, is_shortage);
}

static void on_spawned(struct tree *tree, struct launch *errand, int pid)
{
    bool is_doomed = errand->stage == STAGE_KILLED;
    errand->pid = pid;
    /* A stop_command has its patron's stop_timeout, however that is extended. */
    enter(tree, errand, STAGE_STARTING,
          errand->errand == ERRAND_STOP ? UNLIMITED : errand->section->worker.errand_timeout_ms);
    if (is_doomed)
        errand_kill(tree, errand, "was cut short");
}

static void on_exited(struct tree *tree, struct launch *errand, struct exit_status status)
{
    if (status.signal)
        blame(errand, step_text(tree, "was killed by SIG%s", signal_name(status.signal)));
    else if (status.code)
        blame(errand, step_text(tree, "exited with code %d", status.code));
    errand->exited = true;
    order(tree, errand, EFFECT_SWEEP, SIGKILL);
    enter(tree, errand, STAGE_KILLED, ABANDON_AFTER_MS);
}

void errand_handle(struct tree *tree, struct launch *errand, const struct event *event)
{
    /* A new release may get no further than this. */
    if (errand->errand == ERRAND_PRE_START && event->links)
        fallback_note_links(tree, errand->patron, event->links);
    if (event->kind == EVENT_FAILED && !errand->pid) {
        blame(errand, step_text(tree, "failed: %s", event->text));
        conclude(tree, errand, event->is_shortage);
    } else if (errand->is_gone) {
        return;
    } else if (event->kind == EVENT_SPAWNED && !errand->pid) {
        on_spawned(tree, errand, event->pid);
    } else if (event->kind == EVENT_EXITED && errand->pid && !errand->exited) {
        on_exited(tree, errand, event->status);
    } else if (event->kind == EVENT_GONE && errand->exited) {
        if (errand->errand == ERRAND_RELOAD && !errand->remark)
            watch_patron(tree, errand);
        else
            conclude(tree, errand, false);
    }
}

void errand_timer_due(struct tree *tree, struct launch *errand)
{
    if (errand->stage == STAGE_STARTING) {
        errand_kill(tree, errand,
                    step_text(tree,
                              "did not end within %s; if it needs longer, raise ready_timeout",
                              duration_exact(errand->section->worker.errand_timeout_ms).text));
    } else if (errand->stage == STAGE_SIGNALLED) {
        errand_kill(tree, errand, "was cut short");
    } else {
        if (!errand->is_gone)
            order(tree, errand, EFFECT_ABANDON, 0);
        conclude(tree, errand, false);
    }
}

const struct cause *node_outcome(const struct node *node, enum errand kind)
{
    return unit_of(node)->outcomes[kind];
}
