/* Is a launch that is at work still well? Its probes' results, its watchdog, and its own word. */
#include <inttypes.h>

#include "base/duration.h"
#include "core/internal.h"

/* A one-shot is never ready while it runs, yet it can hang. So can a job that is waited for. */
bool health_is_at_work(const struct launch *launch)
{
    return launch->stage == STAGE_READY || launch_is_awaited(launch) ||
           (launch->stage == STAGE_STARTING && launch->section->worker.ready == READY_EXIT);
}

void health_rewind(struct tree *tree, struct launch *launch)
{
    uint64_t allowed_ms =
        launch->says_stopping ? launch->section->worker.stop_timeout_ms : launch->watchdog_ms;
    if (health_is_at_work(launch) && allowed_ms != UNLIMITED)
        timer_arm(&tree->timers, &launch->watchdog, tree->now + allowed_ms);
    else
        timer_cancel(&tree->timers, &launch->watchdog);
}

/* On probation it is probed sooner and more often than it is used to, so it gets time to warm up.
 */
static bool is_warming_up(const struct tree *tree, const struct launch *launch)
{
    const struct health_rules *rules = launch->section->health;
    uint64_t age = tree->now - launch->ready_at;
    return launch->is_on_probation && !launch->has_passed_probe &&
           age < launch->section->canary_ms && age / rules->interval_ms < rules->failures;
}

void health_on_probed(struct tree *tree, struct launch *launch, const char *failure)
{
    if (!health_is_at_work(launch) || launch->says_stopping)
        return;
    launch->failed_probes = failure ? launch->failed_probes + 1 : 0;
    if (!failure && !launch->has_passed_probe) {
        launch->has_passed_probe = true;
        launch->first_passed_at = tree->now;
    }
    if (launch->failed_probes < launch->section->health->failures || is_warming_up(tree, launch))
        return;
    if (launch->failed_probes > 1)
        failure = step_text(tree, "%s, %" PRIu64 " times in a row", failure, launch->failed_probes);
    launch_declare_failed(tree, launch, FAILURE_HEALTH, failure);
}

void health_on_alive(struct tree *tree, struct launch *launch, uint64_t period_ms)
{
    if (period_ms)
        launch->watchdog_ms = period_ms;
    if (!launch->says_stopping)
        health_rewind(tree, launch);
}

void health_set_stopping(struct tree *tree, struct launch *launch, bool says_stopping)
{
    if (!health_is_at_work(launch) || launch->says_stopping == says_stopping)
        return;
    launch->says_stopping = says_stopping;
    launch->failed_probes = 0;
    health_rewind(tree, launch);
    order_touch(tree, launch->unit);
}

void health_timer_due(struct tree *tree, struct launch *launch)
{
    step_note_change(tree, launch->unit);
    if (launch->is_attended && !launch->says_stopping) {
        health_rewind(tree, launch);
        return;
    }
    if (!launch->says_stopping) {
        launch_declare_failed(
            tree, launch, FAILURE_WATCHDOG,
            step_text(tree, "no WATCHDOG=1 for %s", duration_exact(launch->watchdog_ms).text));
        return;
    }
    launch_declare_failed(
        tree, launch, FAILURE_HUNG,
        step_text(tree, "it sent STOPPING=1, and did not end within its stop_timeout of %s",
                  duration_exact(launch->section->worker.stop_timeout_ms).text));
    launch_kill(tree, launch);
}
