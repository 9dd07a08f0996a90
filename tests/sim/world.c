/* The fake operating system: it answers the core's orders, late and sometimes badly. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "sim.h"

struct process *world_process(struct world *world, uint64_t launch)
{
    VEC_EACH (process, &world->processes)
        if (process->launch == launch)
            return process;
    return NULL;
}

static void forget_process(struct world *world, uint64_t launch)
{
    struct process *process = world_process(world, launch);
    if (process)
        *process = world->processes.items[--world->processes.count];
}

static void later(struct world *world, uint64_t longest_delay, struct event event)
{
    VEC_PUSH(&world->pending, (struct pending){world->now + pick(world, longest_delay + 1), event});
}

static bool misbehaves(struct world *world, uint64_t one_in)
{
    return !world->is_calm && !pick(world, one_in);
}

static void exit_later(struct world *world, uint64_t launch, uint64_t longest_delay,
                       struct exit_status status)
{
    later(world, longest_delay,
          (struct event){.kind = EVENT_EXITED, .launch = launch, .status = status});
}

static bool is_unkillable(struct world *world, uint64_t launch)
{
    const struct process *process = world_process(world, launch);
    return process && process->unkillable;
}

static void begin_running(struct world *world, const struct process *process)
{
    const struct node *node = tree_find(world->tree, process->name);
    if (process->patron && process->errand == ERRAND_STOP && !misbehaves(world, 4) &&
        !is_unkillable(world, process->patron))
        exit_later(world, process->patron, 40, (struct exit_status){0});
    if (misbehaves(world, 12))
        exit_later(world, process->launch, 40, (struct exit_status){.code = (int)pick(world, 2)});
    else if (misbehaves(world, 30))
        return; /* It never gets ready. */
    else if (process->patron || node->section->worker.ready == READY_EXIT)
        exit_later(world, process->launch, 40, (struct exit_status){0});
    else
        later(world, 40, (struct event){.kind = EVENT_READY, .launch = process->launch});
}

static void spawn(struct world *world, const struct effect *effect)
{
    struct process process = {.launch = effect->launch, .unkillable = misbehaves(world, 200)};
    snprintf(process.name, sizeof process.name, "%s", effect->node->name);
    process.patron = tree_launch(world->tree, effect->launch).patron;
    process.errand = tree_launch(world->tree, effect->launch).errand;
    VEC_PUSH(&world->processes, process);
    struct event event = {.kind = EVENT_SPAWNED, .launch = effect->launch, .pid = 1000};
    if (misbehaves(world, 25))
        event = (struct event){.kind = EVENT_FAILED,
                               .launch = effect->launch,
                               .failure = FAILURE_SPAWN,
                               .is_shortage = pick(world, 2),
                               .text = "no room"};
    static const char *const links[RELEASES] = {"current\nv1\n", "current\nv2\n", "current\nv3\n"};
    uint64_t held_to = tree_launch(world->tree, effect->launch).release;
    event.release = held_to ? held_to : world->release + 1;
    event.links = links[event.release - 1];
    later(world, 2, event);
}

/* Only while a roll waits for the answers; faults.c sends the rest. */
static void probe_newcomers(struct world *world)
{
    VEC_EACH (process, &world->processes) {
        struct launch_view view = tree_launch(world->tree, process->launch);
        if (process->is_being_probed || !view.is_on_probation || !view.pid ||
            !view.section->health->has_probe)
            continue;
        process->is_being_probed = true;
        later(world, 500,
              (struct event){EVENT_PROBED, process->launch,
                             .text = misbehaves(world, 4) ? "status 500" : NULL});
    }
}

static void close_command(struct world *world, uint64_t id)
{
    VEC_EACH (open, &world->open_commands) {
        if (*open == id) {
            *open = world->open_commands.items[--world->open_commands.count];
            return;
        }
    }
    violation(world, "command %" PRIu64 " had a second outcome", id);
}

static void obey_order(struct world *world, const struct effect *effect, struct process *process)
{
    struct event gone = {
        .kind = EVENT_GONE, .launch = effect->launch, .text = pick(world, 4) ? "" : "daemon"};
    if (effect->kind == EFFECT_DRAIN) {
        process->draining = true;
        if (!misbehaves(world, 10))
            later(world, 30, (struct event){.kind = EVENT_DRAINED, .launch = effect->launch});
    } else if (effect->kind == EFFECT_AWAITED) {
        later(world, 3000, (struct event){.kind = EVENT_DRAINED, .launch = effect->launch});
    } else if (effect->kind == EFFECT_TERMINATE) {
        if (!process->signalled && !world->is_in_doubt)
            process->signalled_at = world->now - world->lost;
        process->signalled = true;
        if (effect->signal && !effect->is_reminder && !process->unkillable &&
            !misbehaves(world, 10))
            exit_later(world, effect->launch, 40, (struct exit_status){.signal = SIGTERM});
    } else if (effect->kind == EFFECT_SWEEP && !misbehaves(world, 10)) {
        later(world, 10, gone);
    } else if (effect->kind == EFFECT_KILL && !process->unkillable) {
        process->signalled = true;
        if (process->exited)
            later(world, 2, gone);
        else
            exit_later(world, effect->launch, 2, (struct exit_status){.signal = SIGKILL});
    } else if (effect->kind == EFFECT_SERVING) {
        process->serving = true;
    } else if (effect->kind == EFFECT_PROVING && !process->proving_since) {
        process->proving_since = world->now;
    } else if (effect->kind == EFFECT_ABANDON) {
        forget_process(world, effect->launch);
    }
}

static void obey(struct world *world, const struct effect *effect)
{
    struct process *process = world_process(world, effect->launch);
    if (effect->kind == EFFECT_SPAWN || effect->kind == EFFECT_RUN ||
        (effect->kind == EFFECT_ADOPT && !process))
        spawn(world, effect);
    else if (effect->kind == EFFECT_SIGNAL && misbehaves(world, 10))
        later(world, 0, (struct event){EVENT_FAILED, effect->launch, .text = "not permitted"});
    else if (effect->kind == EFFECT_OUTCOME)
        close_command(world, effect->command);
    else if (effect->kind == EFFECT_EXIT)
        world->has_exited = true;
    else if (effect->kind == EFFECT_ENDED)
        world->incidents +=
            effect->end->cause->launch && effect->end->cause->launch == effect->launch;
    else if (process)
        obey_order(world, effect, process);
}

#define NAMED(prefix, name) [prefix##_##name] = #name

static void trace_effect(const struct effect *effect)
{
    static const char *const names[] = {
        NAMED(EFFECT, SPAWN),     NAMED(EFFECT, RUN),     NAMED(EFFECT, SIGNAL),
        NAMED(EFFECT, ADOPT),     NAMED(EFFECT, DRAIN),   NAMED(EFFECT, TERMINATE),
        NAMED(EFFECT, SWEEP),     NAMED(EFFECT, KILL),    NAMED(EFFECT, ABANDON),
        NAMED(EFFECT, TELL_EXIT), NAMED(EFFECT, ADDED),   NAMED(EFFECT, UPDATED),
        NAMED(EFFECT, REMOVED),   NAMED(EFFECT, STATE),   NAMED(EFFECT, SPAWNED),
        NAMED(EFFECT, PROVING),   NAMED(EFFECT, SERVING), NAMED(EFFECT, OUTLOOK),
        NAMED(EFFECT, AWAITED),   NAMED(EFFECT, ENDED),   NAMED(EFFECT, LEFT),
        NAMED(EFFECT, SKIPPED),   NAMED(EFFECT, ERRAND),  NAMED(EFFECT, OUTCOME),
        NAMED(EFFECT, EXIT)};
    printf("        %s %s #%" PRIu64 " %s\n", names[effect->kind],
           effect->node ? effect->node->name : "",
           effect->kind == EFFECT_OUTCOME ? effect->command : effect->launch,
           effect->kind == EFFECT_STATE && effect->node ? state_name(effect->node->state)
           : effect->end                                ? effect->end->cause->text
           : effect->text                               ? effect->text
                                                        : "");
}

static void trace_event(const struct world *world, const struct event *event)
{
    static const char *const names[] = {
        NAMED(EVENT, BOOT),       NAMED(EVENT, TICK),        NAMED(EVENT, SHUTDOWN),
        NAMED(EVENT, ABORT),      NAMED(EVENT, COMMAND),     NAMED(EVENT, LATE),
        NAMED(EVENT, SPAWNED),    NAMED(EVENT, READY),       NAMED(EVENT, REMARK),
        NAMED(EVENT, FAILED),     NAMED(EVENT, OVERGROWN),   NAMED(EVENT, CUT_OFF),
        NAMED(EVENT, ANSWERED),   NAMED(EVENT, INTERRUPTED), NAMED(EVENT, HELD_UP),
        NAMED(EVENT, DRAINED),    NAMED(EVENT, SIGNALLED),   NAMED(EVENT, EXITED),
        NAMED(EVENT, GONE),       NAMED(EVENT, LINK),        NAMED(EVENT, UNLINK),
        NAMED(EVENT, TRAP_EXITS), NAMED(EVENT, PROBED),      NAMED(EVENT, UNWATCHED),
        NAMED(EVENT, ALIVE),      NAMED(EVENT, EXTEND),      NAMED(EVENT, STOPPING),
        NAMED(EVENT, ATTENDED),   NAMED(EVENT, UNATTENDED),  NAMED(EVENT, MOVED),
        NAMED(EVENT, DEMAND),     NAMED(EVENT, IDLE),        NAMED(EVENT, LOG_BEHIND),
        NAMED(EVENT, LOG_CLEAR)};
    static const char *const verbs[] = {NAMED(COMMAND, START),   NAMED(COMMAND, STOP),
                                        NAMED(COMMAND, RESTART), NAMED(COMMAND, ROLL),
                                        NAMED(COMMAND, SCALE),   NAMED(COMMAND, RELOAD),
                                        NAMED(COMMAND, REFRESH), NAMED(COMMAND, TAKE_UP)};
    printf("%7" PRIu64 " %s #%" PRIu64 " %s", world->now, names[event->kind],
           event->launch + event->command.id, event->name ? event->name : "");
    if (event->kind == EVENT_COMMAND)
        printf("%s", verbs[event->command.verb]);
    for (size_t i = 0; i < event->command.name_count; i++)
        printf(" '%s'", event->command.names[i]);
    putchar('\n');
}

/* Keeps the world's own record in step with an event that it is about to send. */
static void note_event(struct world *world, const struct event *event)
{
    struct process *process = world_process(world, event->launch);
    if (!process)
        return;
    struct process *patron =
        process->errand == ERRAND_STOP ? world_process(world, process->patron) : NULL;
    if (patron && (event->kind == EVENT_FAILED || event->status.code || event->status.signal))
        patron->has_stop_command_failed = true;
    if (event->kind == EVENT_SPAWNED) {
        process->spawned = true;
        begin_running(world, process);
    } else if (event->kind == EVENT_PROBED) {
        process->failed_probes = event->text ? process->failed_probes + 1 : 0;
        process->passed_probes += !event->text;
        process->is_being_probed = false;
    } else if (event->kind == EVENT_ALIVE && event->ms) {
        process->watchdog_ms = event->ms;
        process->alive_at = world->now - world->lost;
    } else if (event->kind == EVENT_EXITED) {
        process->exited = true;
    } else if (event->kind == EVENT_GONE ||
               (event->kind == EVENT_FAILED && event->failure == FAILURE_SPAWN)) {
        forget_process(world, event->launch);
    }
}

void world_step(struct world *world, const struct event *event)
{
    if (world->is_tracing)
        trace_event(world, event);
    note_event(world, event);
    if (!world->is_calm && !pick(world, 200))
        world->clock_shift = pick(world, 7200000);
    struct event stamped = *event;
    stamped.wall_ms = world->now + world->clock_shift + UINT64_C(1800000000000);
    tree_step(world->tree, &stamped, world->now, &world->effects);
    world->steps++;
    handover_save_step(world);
    /* The supervisor may die before it has carried out every order. */
    bool dies = !world->is_calm && !pick(world, 60);
    size_t reach = dies ? pick(world, 2 * world->effects.count + 1) : SIZE_MAX;
    VEC_EACH (effect, &world->effects) {
        if ((size_t)(effect - world->effects.items) >= reach && effect->kind <= EFFECT_KILL)
            continue;
        if (world->is_tracing)
            trace_effect(effect);
        check_effect(world, effect);
        obey(world, effect);
    }
    probe_newcomers(world);
    world->is_in_doubt = reach <= world->effects.count;
    if (!world->is_in_doubt)
        tree_save_done(world->tree, &world->journal);
    if (dies && !world->has_exited)
        handover(world);
    else
        check_step(world);
}

bool world_advance(struct world *world, uint64_t until)
{
    struct pending *first = NULL;
    VEC_EACH (pending, &world->pending)
        if (!first || pending->at < first->at)
            first = pending;

    struct pending next = {tree_deadline(world->tree), {.kind = EVENT_TICK}};
    bool is_tick = !first || next.at < first->at;
    if (!is_tick)
        next = *first;
    if (next.at > until || next.at == NO_DEADLINE)
        return false;
    if (!is_tick)
        *first = world->pending.items[--world->pending.count];
    if (next.at > world->now)
        world->now = next.at;
    world_step(world, &next.event);
    return true;
}
