/* What must hold after every effect, after every step, and once the faults stop. */
#include <inttypes.h>
#include <stdio.h>

#include "core/fallback.h"
#include "sim.h"

void violation(const struct world *world, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    printf("sim: seed %" PRIu64 " at %" PRIu64 " ms: ", world->seed, world->now);
    vprintf(format, args);
    va_end(args);
    printf("\nsim: replay it with: make sim SIM_ARGS='--seed %" PRIu64 "'\n", world->seed);
    fflush(stdout);
    _Exit(1);
}

static bool is_within(const struct unit *unit, const struct unit *top)
{
    while (unit && unit != top)
        unit = unit_parent(unit);
    return unit;
}

static size_t count_processes(const struct world *world, const struct unit *top)
{
    size_t count = 0;
    VEC_EACH (process, &world->processes)
        count += is_within(unit_find(world->tree, process->name), top);
    return count;
}

static bool is_serving(const struct world *world, const struct unit *worker)
{
    VEC_EACH (process, &world->processes)
        if (!strcmp(process->name, worker->node.name) && process->serving && !process->signalled &&
            !process->exited)
            return true;
    return false;
}

/* Where a later decision in the same step undid it, the spawn was right when it was ordered. */
static bool is_overruled(const struct unit *unit)
{
    return unit->going_down;
}

static void check_requirements(struct world *world, const struct unit *worker)
{
    /* A reload may give a running group a new need, which holds only from its next start. */
    for (const struct unit *unit = worker; unit;
         unit = world->has_reloaded ? NULL : unit_parent(unit)) {
        VEC_EACH (it, &unit->required) {
            const struct unit *required = *it;
            if (unit_is_scheduled(required) || required->node.section->on_demand ||
                unit_parent(required)->node.section->on_demand)
                continue;
            bool is_process = unit_is_worker(required) && !unit_is_one_shot(required);
            if (is_process ? !is_serving(world, required) : !node_is_ready(&required->node))
                violation(world, "%s started before %s was ready", worker->node.name,
                          required->node.name);
        }
    }
}

static void check_incident_is_over(struct world *world, const struct unit *worker)
{
    const struct end *end = node_end(&worker->node, 0);
    if (!end || worker->spare ||
        (end->cause->kind != CAUSE_EXIT && end->cause->kind != CAUSE_LINK &&
         end->cause->kind != CAUSE_STRATEGY))
        return;
    UNIT_EACH (other, world->tree->root)
        if (other->launch && other->launch->cause &&
            other->launch->cause->incident == end->cause->incident)
            violation(world, "%s returned while %s was still going down with it", worker->node.name,
                      other->node.name);
}

static bool is_followed_by_reload(const struct world *world, const struct effect *effect)
{
    while (++effect < world->effects.items + world->effects.count)
        if (effect->kind == EFFECT_UPDATED)
            return true;
    return false;
}

static void check_runs_once(struct world *world, const struct effect *effect)
{
    const struct unit *worker = unit_of(effect->node);
    size_t running = count_processes(world, worker);
    /* In a roll, the old process may have errands. But a pre_start is over before the spawn. */
    VEC_EACH (process, &world->processes) {
        if (process->patron == effect->launch)
            violation(world, "%s started before its pre_start was gone", worker->node.name);
        running -= worker->spare && process->patron && !strcmp(process->name, worker->node.name);
    }
    if (running > (worker->spare && unit_can_overlap(worker) ? 1 : 0) && !is_overruled(worker))
        violation(world, "%s runs twice", worker->node.name);
}

static void check_spawn(struct world *world, const struct effect *effect)
{
    const struct unit *worker = unit_of(effect->node);
    check_runs_once(world, effect);
    VEC_EACH (name, &world->stopped_by_operator)
        if (is_within(worker, unit_find(world->tree, *name)))
            violation(world, "%s started although an operator stopped '%s'", worker->node.name,
                      *name);
    if (!is_overruled(worker) && !world->has_reloaded)
        check_incident_is_over(world, worker);
    if (!is_overruled(worker) && !is_followed_by_reload(world, effect))
        check_requirements(world, worker);
}

static void check_turn_to_stop(struct world *world, const struct unit *worker, uint64_t launch)
{
    if (world->has_reloaded || !worker->launch || worker->launch->number != launch)
        return;
    for (const struct unit *unit = worker; unit; unit = unit_parent(unit)) {
        /* A group that stays ready, a finished one-shot and the idle keep what requires them. */
        if (unit_is_available(unit) || unit->node.section->on_demand ||
            (unit != worker && !unit->going_down))
            continue;
        /* Nothing urgent waits for the housekeeping of its group. */
        if (unit_is_urgent(worker) && !unit_is_urgent(unit))
            continue;
        VEC_EACH (requirer, &unit->requirers)
            if (count_processes(world, *requirer))
                violation(world, "%s was signalled before %s, which requires it, was gone",
                          worker->node.name, (*requirer)->node.name);
    }
}

static void forget_stop(struct world *world, const char *name)
{
    for (size_t i = world->stopped_by_operator.count; i; i--) {
        char **stop = &world->stopped_by_operator.items[i - 1];
        if (!strcmp(*stop, name)) {
            free(*stop);
            *stop = world->stopped_by_operator.items[--world->stopped_by_operator.count];
        }
    }
}

static void check_start_was_earned(struct world *world)
{
    const struct unit *unit = unit_find(world->tree, world->last_started);
    if (world->has_reloaded || !unit || unit->leaving || !unit_is_worker(unit) ||
        unit->node.section->worker.ready != READY_SPAWN || !unit_is_coming(unit))
        return;
    uint64_t needed = unit->node.section->min_uptime_ms;
    const struct end *end = node_end(&unit->node, 0);
    if (!(unit->launch && world->now - unit->launch->started_at >= needed) &&
        !(end && end->ended_at - end->started_at >= needed))
        violation(world, "the start of %s succeeded before its min_uptime", unit->node.name);
}

static void check_flapping_was_earned(struct world *world, const struct unit *unit)
{
    if (!node_end(&unit->node, FLAP_COUNT - 1))
        violation(world, "%s flaps, but has hardly ended", unit->node.name);
    if (node_is_wanted(&unit->node) && !node_is_flapping(&unit->node, world->now))
        violation(world, "%s began to flap, but does not", unit->node.name);
    if (node_is_flapping(&unit->node, world->now + FLAP_PERIOD_MS))
        violation(world, "%s flaps for ever", unit->node.name);
}

/* A roll is about to stop an old process in favour of this one. */
static void check_promotion_was_earned(struct world *world, const struct unit *worker,
                                       const struct process *process)
{
    const char *cause = worker->spare && worker->spare->cause ? worker->spare->cause->text : "";
    if (!strstr(cause, " replaced ") || worker->launch->number != process->launch)
        return;
    const struct section *section = worker->launch->section;
    uint64_t age = world->now - process->proving_since;
    bool is_canary = !worker->node.instance && !strstr(cause, "rollback");
    if (age < section->min_uptime_ms || (is_canary && age < section->canary_ms))
        violation(world, "%s was replaced too soon", worker->node.name);
    if (section->health->has_probe && !process->passed_probes)
        violation(world, "%s was replaced by a process that was never well", worker->node.name);
}

static void check_rollback_is_whole(struct world *world, const char *names)
{
    char name[16] = "";
    sscanf(names, "; rolled back %15[^,]", name);
    struct unit *top = unit_find(world->tree, name);
    if (!top || world->tree->operation_count)
        return;
    UNIT_EACH (unit, top)
        if (unit->launch && !unit->launch->cause && fallback_rejects(unit->launch))
            violation(world, "%s still runs what was rolled back", unit->node.name);
}

/* A reload that restarted the worker must have rolled it back, in the step in which it died. */
static void check_failed_start_went_back(struct world *world, const struct unit *worker,
                                         const struct end *end)
{
    const struct fallback *fallback = fallback_of(worker);
    if (fallback && fallback->is_of_restart && !fallback->is_in_force &&
        end->launch > fallback->since && end->cause->kind == CAUSE_EXIT && !worker->spare &&
        world->tree->operation_count == 1 && !world->tree->reload_outage &&
        !tree_is_stopping(world->tree))
        violation(world, "%s could not start after a reload, and did not go back",
                  worker->node.name);
}

void check_effect(struct world *world, const struct effect *effect)
{
    const struct unit *unit = unit_of(effect->node);
    const struct process *process = world_process(world, effect->launch);
    if (world->has_exited && effect->kind != EFFECT_OUTCOME)
        violation(world, "an effect after the exit");
    if (effect->kind == EFFECT_ENDED && effect->end->is_failed_start)
        check_failed_start_went_back(world, unit, effect->end);
    struct launch_view view = tree_launch(world->tree, effect->launch);
    bool is_pre_start = view.patron && view.errand == ERRAND_PRE_START;
    if (effect->kind == EFFECT_SPAWN && unit->outcomes[ERRAND_PRE_START] &&
        unit->outcomes[ERRAND_PRE_START]->launch == effect->launch + 1) {
        /* Its turn came with its pre_start. */
        check_runs_once(world, effect);
    } else if (effect->kind == EFFECT_SPAWN || (effect->kind == EFFECT_RUN && is_pre_start)) {
        check_spawn(world, effect);
    } else if (effect->kind == EFFECT_ERRAND) {
        world->reloads += !strcmp(effect->text, "its reload_command succeeded") ||
                          !strcmp(effect->text, "its reload_signal was sent");
    } else if (effect->kind == EFFECT_OUTCOME && effect->ok &&
               effect->command == world->last_refresh) {
        if (world->reloads == world->reloads_at_refresh)
            violation(world, "a reload succeeded, but nothing was reloaded");
    } else if (effect->kind == EFFECT_ADOPT) {
        if (!process && tree_launch(world->tree, effect->launch).pid)
            violation(world, "%s was adopted, but has no process", unit->node.name);
    } else if (effect->kind == EFFECT_TERMINATE && effect->is_reminder) {
        if (!process->signalled)
            violation(world, "%s lost its stop signal in a handover", unit->node.name);
    } else if (effect->kind == EFFECT_TERMINATE) {
        if (!process || !process->spawned || process->exited ||
            (process->signalled && !world->is_in_doubt && !process->has_stop_command_failed))
            violation(world, "%s was signalled, but was not alive or had been already",
                      unit->node.name);
        if (!process->draining)
            check_turn_to_stop(world, unit, effect->launch);
    } else if (effect->kind == EFFECT_DRAIN && !process->draining && !world->is_in_doubt) {
        check_turn_to_stop(world, unit, effect->launch);
    } else if (effect->kind == EFFECT_KILL && (!process || !process->spawned)) {
        violation(world, "%s was killed with no process", unit->node.name);
    } else if (effect->kind == EFFECT_KILL && effect->text &&
               world->now - world->lost - process->signalled_at < STOP_TIMEOUT_MS) {
        violation(world, "%s was killed before its stop_timeout", unit->node.name);
    } else if (effect->kind == EFFECT_OUTCOME && effect->ok &&
               effect->command == world->last_start) {
        check_start_was_earned(world);
    } else if (effect->kind == EFFECT_ENDED && effect->end->began_flapping) {
        check_flapping_was_earned(world, unit);
    } else if (effect->kind == EFFECT_SERVING && !effect->is_reminder && process->proving_since) {
        check_promotion_was_earned(world, unit, process);
    } else if (effect->kind == EFFECT_OUTCOME && strstr(effect->text, "; rolled back ")) {
        check_rollback_is_whole(world, strstr(effect->text, "; rolled back "));
    } else if (effect->kind == EFFECT_REMOVED) {
        forget_stop(world, unit->node.name);
        if (unit->launch || unit->spare)
            violation(world, "%s was removed while it ran", unit->node.name);
    } else if (effect->kind == EFFECT_EXIT && world->processes.count) {
        violation(world, "%s outlived Coppice", world->processes.items[0].name);
    }
}

/* No process is failed for less than it was allowed, however much time was lost. */
static void check_failure_was_earned(struct world *world, struct process *process)
{
    const struct launch *launch =
        table_get(&world->tree->launches, &process->launch, sizeof process->launch);
    if (!launch || !launch->cause || process->is_judged)
        return;
    process->is_judged = true;
    const char *cause = launch->cause->text;
    uint64_t silence = world->now - world->lost - process->alive_at;
    if (launch->cause->launch == launch->number &&
        ((strstr(cause, "no WATCHDOG=1") &&
          (!process->watchdog_ms || silence < process->watchdog_ms)) ||
         (strstr(cause, "in a row") && process->failed_probes < HEALTH_FAILURES)))
        violation(world, "too soon: %s", cause);
}

static void check_unit(struct world *world, const struct unit *unit)
{
    const char *name = unit->node.name;
    if (unit->node.state != unit_state(unit))
        violation(world, "'%s' is %s but reports %s", name, state_name(unit_state(unit)),
                  state_name(unit->node.state));
    const struct fallback *fallback = fallback_of(unit);
    if (unit->node.section->spec != world->tree->spec &&
        (!fallback || fallback->section != unit->node.section))
        violation(world, "'%s' has a config that nothing accounts for", name);
    if (fallback && fallback->is_in_force && fallback->section != unit->node.section)
        violation(world, "'%s' was rolled back, but would start the new version", name);
    if (fallback && !fallback->is_in_force && !world->tree->operation_count &&
        !tree_is_stopping(world->tree))
        violation(world, "the roll of '%s' ended neither way", name);
    if (unit->launch && !unit->launch->cause && unit->launch->section != unit->node.section &&
        unit->launch->pid && !fallback && !unit_is_one_shot(unit) && !world->tree->operation_count)
        violation(world, "%s would be replaced by a version that has proved nothing", name);
    if (fallback && fallback->is_in_force && !unit->node.instance &&
        strcmp(unit->node.section->parent->name, unit->node.parent->section->name) != 0)
        violation(world, "'%s' was rolled back to a config of another group", name);
    bool is_active = unit->phase != PHASE_DOWN && !unit->going_down;
    const struct unit *parent = unit_parent(unit);
    if (is_active &&
        (!unit_is_coming(unit) || (parent && (parent->going_down || parent->phase == PHASE_DOWN))))
        violation(world, "'%s' runs although it, or its group, should not", name);
    if (is_active && !world->has_reloaded)
        VEC_EACH (required, &unit->required)
            if (!unit_is_available(*required) && !(*required)->node.section->on_demand)
                violation(world, "%s runs without %s", name, (*required)->node.name);
    if (unit_is_scheduled(unit) && timer_is_armed(&unit->turn) != node_is_wanted(&unit->node))
        violation(world, "%s has a next turn that it should not, or lacks one", name);
    if (unit_is_scheduled(unit) && goal_is_end(unit->goal))
        violation(world, "%s has ended for good, despite its schedule", name);
    for (size_t i = 0; i < unit->charges.count; i++)
        for (size_t j = 0; j < i; j++)
            if (unit->charges.items[i].incident == unit->charges.items[j].incident)
                violation(world, "'%s' was charged twice for one incident", name);
}

/*
 * The core looks only at what it was told has changed. Looking at everything must start and stop
 * nothing more. It may find sooner that a wait is hopeless, and so end a command or the tree.
 */
static void check_nothing_was_missed(struct world *world)
{
    bool was_stopping = tree_is_stopping(world->tree);
    size_t open_commands = world->open_commands.count, handovers = world->handovers;
    order_touch_all(world->tree, world->tree->root);
    world_step(world, &(struct event){.kind = EVENT_READY});
    size_t news = 0;
    VEC_EACH (effect, &world->effects)
        news += effect->kind != EFFECT_OUTLOOK;
    if (news && world->handovers == handovers && tree_is_stopping(world->tree) == was_stopping &&
        world->open_commands.count == open_commands)
        violation(world, "the core overlooked something");
}

void check_step(struct world *world)
{
    UNIT_EACH (unit, world->tree->root)
        check_unit(world, unit);
    VEC_EACH (process, &world->processes)
        check_failure_was_earned(world, process);
    size_t launches = 0, cursor = 0;
    for (const struct launch *launch; (launch = table_next(&world->tree->launches, &cursor));)
        launches += launch->stage != STAGE_PREPARING && !launch->is_gone;
    if (launches != world->processes.count)
        violation(world, "the core knows of %zu launches, but there are %zu", launches,
                  world->processes.count);
    if (world->effects.count && !pick(world, 8))
        check_nothing_was_missed(world);
}

void check_settled(struct world *world)
{
    if (world->open_commands.count)
        violation(world, "command %" PRIu64 " never had an outcome", world->open_commands.items[0]);
    UNIT_EACH (unit, world->tree->root) {
        enum state state = unit->node.state;
        const struct unit *last = unit;
        while (last->blocker)
            last = last->blocker;
        bool is_excused = last != unit && !unit_is_coming(last);
        if ((unit->leaving && !world->has_exited) || unit->spare || state == STATE_STOPPING ||
            state == STATE_BACKOFF ||
            ((state == STATE_WAITING || state == STATE_STARTING) && !is_excused))
            violation(world, "'%s' is still %s", unit->node.name, state_name(state));
    }
}
