/* What befalls the tree: crashes, operators, reloads. Each may come in the middle of another. */
#include <signal.h>
#include <stdio.h>

#include "core/forecast.h"
#include "core/reload.h"
#include "sim.h"

static struct unit *any_unit(struct world *world)
{
    uint64_t index = pick(world, world->tree->units.count);
    struct unit *unit = world->tree->root;
    while (index--)
        unit = unit_next(unit, world->tree->root);
    return unit;
}

static const struct process *any_live_process(struct world *world)
{
    if (!world->processes.count)
        return NULL;
    const struct process *process = &world->processes.items[pick(world, world->processes.count)];
    return process->spawned && !process->exited && !process->patron ? process : NULL;
}

static void crash(struct world *world, uint64_t launch, const struct unit *victim)
{
    static const struct exit_status statuses[] = {
        {0}, {.code = 1}, {.code = 1}, {.signal = SIGKILL}, {.is_unknown = true}};
    struct event event = {.kind = EVENT_EXITED,
                          .launch = launch,
                          .status = statuses[pick(world, COUNT_OF(statuses))]};
    if (!pick(world, 6))
        event = (struct event){.kind = EVENT_FAILED, .launch = launch, .failure = FAILURE_HEALTH};
    /* What is ready keeps what requires it, so nothing can come back round to it. */
    const struct launch *heir = victim->spare;
    if (heir && (heir->cause || heir->number <= launch || heir->stage != STAGE_READY))
        heir = NULL;
    bool must_spread = (!victim->spare || victim->spare->cause) &&
                       (event.kind == EVENT_FAILED || event.status.code || event.status.signal) &&
                       victim->node.state == STATE_RUNNING && victim->launch->number == launch;
    uint64_t handovers = world->handovers;
    world_step(world, &event);
    if (world->handovers != handovers)
        return;

    if (heir && (victim->launch != heir || heir->cause))
        violation(world, "the new process of %s did not take over from the old", victim->node.name);
    if (must_spread)
        VEC_EACH (peer, &victim->linked)
            if ((*peer)->node.state == STATE_RUNNING && !(*peer)->launch->traps_exits &&
                (*peer)->launch->stage != STAGE_SPAWNING)
                violation(world, "%s outlived its link to %s", (*peer)->node.name,
                          victim->node.name);
}

static void strike_process(struct world *world)
{
    const struct process *process = any_live_process(world);
    if (!process)
        return;
    static const enum event_kind oddities[] = {
        EVENT_OVERGROWN,  EVENT_CUT_OFF, EVENT_LINK,    EVENT_LINK,     EVENT_UNLINK,
        EVENT_TRAP_EXITS, EVENT_READY,   EVENT_DRAINED, EVENT_ANSWERED, EVENT_INTERRUPTED,
        EVENT_SIGNALLED,  EVENT_MOVED,   EVENT_HELD_UP};
    if (pick(world, 8))
        crash(world, process->launch, unit_find(world->tree, process->name));
    else
        world_step(world, &(struct event){.kind = oddities[pick(world, COUNT_OF(oddities))],
                                          .launch = process->launch,
                                          .status.signal = SIGKILL,
                                          .pid = 2000,
                                          .text = "much",
                                          .name = any_unit(world)->node.name});
}

/* What its probes find, and what it says of itself. */
static void report_health(struct world *world)
{
    const struct process *process = any_live_process(world);
    if (!process)
        return;
    const struct event reports[] = {
        {.kind = EVENT_PROBED},
        {.kind = EVENT_PROBED, .text = "exit 1"},
        {.kind = EVENT_PROBED, .text = "exit 1"},
        {.kind = EVENT_ALIVE, .ms = 1 + pick(world, 2000)},
        {.kind = EVENT_ALIVE, .ms = UNLIMITED},
        {.kind = EVENT_EXTEND, .ms = pick(world, 2000)},
        {.kind = EVENT_UNWATCHED, .ms = pick(world, 500)},
        {.kind = EVENT_STOPPING},
        {.kind = EVENT_READY},
    };
    struct event event = reports[pick(world, COUNT_OF(reports))];
    event.launch = process->launch;
    for (uint64_t times = 1 + pick(world, 3); times; times--)
        world_step(world, &event);
}

static void freeze(struct world *world)
{
    uint64_t span = 1 + pick(world, 5000);
    world->now += span;
    world->lost += span;
    VEC_EACH (pending, &world->pending)
        pending->at += span;
    world_step(world, &(struct event){.kind = EVENT_LATE, .ms = span});
}

void forget_operator_stops(struct world *world)
{
    VEC_FREE_ALL(&world->stopped_by_operator);
}

static void post_command(struct world *world, struct command command)
{
    command.id = ++world->last_command;
    VEC_PUSH(&world->open_commands, command.id);
    world_step(world, &(struct event){.kind = EVENT_COMMAND, .command = command});
}

static void operate(struct world *world)
{
    static const enum command_verb verbs[] = {COMMAND_START, COMMAND_START,   COMMAND_START,
                                              COMMAND_STOP,  COMMAND_RESTART, COMMAND_ROLL,
                                              COMMAND_SCALE, COMMAND_REFRESH};
    const struct unit *first = any_unit(world);
    const char *names[] = {first->node.name, any_unit(world)->node.name};
    struct command command = {.verb = verbs[pick(world, COUNT_OF(verbs))], .names = names};
    command.name_count = pick(world, 4) ? 1 : 2;
    command.size = pick(world, 5);
    if (command.verb == COMMAND_ROLL)
        world->release = pick(world, RELEASES);
    if (command.verb == COMMAND_START || command.verb == COMMAND_RESTART)
        forget_operator_stops(world);
    else if (command.verb == COMMAND_STOP && !first->node.instance)
        VEC_PUSH(&world->stopped_by_operator, xstrdup(names[0]));
    if (command.verb == COMMAND_START || command.verb == COMMAND_RESTART) {
        world->last_start = world->last_command + 1;
        snprintf(world->last_started, sizeof world->last_started, "%s", names[0]);
    }
    if (command.verb == COMMAND_REFRESH) {
        world->last_refresh = world->last_command + 1;
        world->reloads_at_refresh = world->reloads;
    }
    post_command(world, command);
}

static void save_file(struct world *world)
{
    const char *name = any_unit(world)->node.name;
    struct command command = {.verb = COMMAND_TAKE_UP,
                              .id = ++world->last_command,
                              .names = &name,
                              .name_count = 1,
                              .changed_at = world->now};
    VEC_PUSH(&world->open_commands, command.id);
    world_step(world, &(struct event){.kind = EVENT_COMMAND, .text = "a.py", .command = command});
}

static void reload(struct world *world)
{
    struct spec *spec = blueprint_mutate(world);
    reload_plan plan = {0};
    reload_plan_make(world->tree, spec, &plan);
    reload_plan_free(&plan);
    world->has_reloaded = true;
    post_command(world, (struct command){.verb = COMMAND_RELOAD, .spec = spec});
    spec_release(spec);
}

/* Reports must be safe to ask for in any state. */
static void inspect(struct world *world)
{
    const struct node *node = &any_unit(world)->node;
    struct buf text = {0};
    explain_state(node, world->now, &text);
    buf_clear(&text);
    explain_next(node, world->now, &text);
    if (!text.length)
        violation(world, "nothing to say of what happens to %s", node->name);
    buf_free(&text);

    forecast steps = {0};
    if (forecast_death(world->tree, node->name, world->now, &steps) &&
        steps.items[0].kind != FORECAST_DIES)
        violation(world, "the forecast for %s lacks its death", node->name);
    forecast_free(&steps);
}

void inject_fault(struct world *world)
{
    uint64_t draw = pick(world, 100);
    if (draw < 50)
        strike_process(world);
    else if (draw < 58)
        report_health(world);
    else if (draw < 60)
        freeze(world);
    else if (draw < 64)
        save_file(world);
    else if (draw < 85)
        operate(world);
    else if (draw < 92)
        world_step(world, &(struct event){.kind = draw < 89 ? EVENT_DEMAND : EVENT_IDLE,
                                          .name = any_unit(world)->node.name});
    else if (draw < 96)
        inspect(world);
    else if (world->seed % 2) /* Half the runs keep their config, so that stricter checks apply. */
        reload(world);
}
