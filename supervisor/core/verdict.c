/* What a run has proved, and what its end counts as. */
#include <signal.h>

#include "base/duration.h"
#include "base/signals.h"
#include "core/internal.h"

/* An exit this soon after a signal that does not ask for one is still put down to it. */
enum { SIGNAL_REACTION_MS = 1000 };

uint64_t verdict_proven_at(const struct launch *launch)
{
    return launch->started_at + launch->unit->node.section->min_uptime_ms;
}

static bool was_last_run_brief(const struct unit *unit)
{
    const struct end *end = node_end(&unit->node, 0);
    return end && end->ended_at - end->started_at < unit->node.section->min_uptime_ms;
}

bool verdict_is_open(const struct tree *tree, const struct unit *unit)
{
    if (!unit_is_worker(unit) || unit->node.section->worker.ready != READY_SPAWN)
        return false;
    /* A normal end that calls for no restart is a job done, however soon it came. */
    if (unit_fate(unit) == GOAL_DONE || unit_fate(unit) == GOAL_IDLE)
        return false;
    if (unit->launch && !unit->launch->exited)
        return tree->now < verdict_proven_at(unit->launch);
    return was_last_run_brief(unit);
}

bool node_is_on_trial(const struct node *node, uint64_t now)
{
    const struct launch *launch = unit_of(node)->launch;
    return launch && launch->section->worker.ready == READY_SPAWN && launch->stage == STAGE_READY &&
           now < verdict_proven_at(launch);
}

uint64_t verdict_reward(const struct tree *tree, struct unit *worker, bool abnormal)
{
    const struct launch *launch = worker->launch;
    const struct section *section = worker->node.section;
    bool was_steady = tree->now - launch->ready_at >= section->backoff_reset_ms;
    bool was_good = !abnormal && tree->now >= verdict_proven_at(launch);
    if (launch->stage != STAGE_READY || (!was_steady && !was_good))
        return 0;
    worker->streak = 0;
    uint64_t next_at = launch->started_at + SHORTEST_CYCLE_MS;
    return section->backoff.longest_ms && next_at > tree->now ? next_at - tree->now : 0;
}

bool verdict_is_failed_start(const struct tree *tree, const struct launch *launch, bool abnormal)
{
    if (launch->cause->kind != CAUSE_EXIT && launch->cause->kind != CAUSE_FAILURE)
        return false;
    if (launch->stage < STAGE_READY)
        return abnormal;
    return launch->section->worker.ready == READY_SPAWN && tree->now < verdict_proven_at(launch) &&
           (abnormal || unit_always_returns(launch->unit));
}

bool verdict_is_setback(const struct tree *tree, const struct launch *launch, bool abnormal)
{
    const struct unit *unit = launch->unit;
    /* A newcomer on probation is not the worker yet. */
    if (unit->launch && launch->number > unit->launch->number)
        return false;
    /* That is put down to the message, or any sender could degrade the tree. */
    if (launch->was_interrupted && launch->cause->kind == CAUSE_EXIT)
        return false;
    if (abnormal || launch->cause->kind == CAUSE_MEMORY)
        return true;
    return launch->cause->kind == CAUSE_EXIT && unit_always_returns(unit) &&
           tree->now < verdict_proven_at(launch);
}

bool verdict_count_setback(const struct tree *tree, struct unit *worker)
{
    uint64_t *setbacks = worker->setbacks;
    bool was_flapping = setbacks[FLAP_COUNT - 1] > tree->now;
    memmove(setbacks + 1, setbacks, (FLAP_COUNT - 1) * sizeof *setbacks);
    setbacks[0] = tree->now + FLAP_PERIOD_MS;
    return !was_flapping && setbacks[FLAP_COUNT - 1] > tree->now;
}

bool node_is_flapping(const struct node *node, uint64_t now)
{
    const struct unit *unit = unit_of(node);
    return unit->setbacks[FLAP_COUNT - 1] > now &&
           (node_is_wanted(node) || (unit_is_periodic(unit) && timer_is_armed(&unit->timer)));
}

struct cause *verdict_blame_signal(struct tree *tree, const struct launch *launch,
                                   struct exit_status status)
{
    const struct worker_rules *rules = &launch->section->worker;
    int sent = launch->operator_signal;
    if (!sent || (status.signal && status.signal != sent))
        return NULL;
    const char *name = launch->unit->node.name;
    if (status.signal)
        return cause_new(tree, CAUSE_OPERATOR, launch->unit, NULL, "an operator sent SIG%s to %s",
                         signal_name(sent), name);

    uint64_t delay = tree->now - launch->signalled_at;
    bool asks_to_end =
        sent == rules->stop_signal || sent == SIGTERM || sent == SIGINT || sent == SIGQUIT;
    if (delay > SIGNAL_REACTION_MS && !(asks_to_end && delay <= rules->stop_timeout_ms))
        return NULL;
    return cause_new(tree, CAUSE_OPERATOR, launch->unit, NULL,
                     "an operator sent SIG%s to %s, %s earlier", signal_name(sent), name,
                     duration_rough(delay).text);
}
