/*
 * What core/unit.h says of the model, checked in production for each unit that a step has changed.
 * A supervisor that breaks one of these dies before it has saved the step or acted on it.
 */
#include <assert.h>

#include "core/internal.h"

static void check_launch(const struct unit *unit, const struct launch *launch)
{
    assert(launch->unit == unit && unit_is_worker(unit));
    assert(launch->pid || launch->stage <= STAGE_SPAWNING || launch->stage == STAGE_KILLED);
    assert(!launch->exited || launch->stage == STAGE_SIGNALLED || launch->stage == STAGE_KILLED);
    /* Nothing ends without a reason, and no end is waited for without a deadline. */
    assert(launch->cause || (!launch->exited && !unit->going_down));
    assert(launch->stage != STAGE_KILLED || !launch->pid || launch->is_gone ||
           timer_is_armed(&launch->timer));
    assert(errand_of(launch) || (!launch->is_gone && launch->stage != STAGE_PREPARING));
}

void invariants_check(const struct unit *unit)
{
    const struct unit *parent = unit_parent(unit);
    assert(!unit->going_down || (unit->outage && unit->cause && unit->going_down_within));
    assert(unit->phase == PHASE_DOWN || unit->going_down || unit_is_coming(unit));
    assert(unit->phase == PHASE_DOWN || !parent || parent->phase != PHASE_DOWN);
    assert(!unit->launch || unit->phase != PHASE_DOWN);
    if (unit->launch)
        check_launch(unit, unit->launch);
    if (unit->spare)
        check_launch(unit, unit->spare);
}
