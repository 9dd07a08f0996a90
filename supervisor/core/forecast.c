#include "core/forecast.h"

#include <signal.h>

#include "core/internal.h"

/* The end of a pause that the forecast never reaches. */
#define FROZEN (NO_DEADLINE - 1)

struct rehearsal {
    struct tree *tree;
    uint64_t began_at, now;
    effect_list effects;
    VEC(struct event) events;
    forecast *steps;
    unit_list stopped;
};

static void copy_launch(struct tree *copy, struct unit *unit, const struct launch *original)
{
    unit->launch = launch_make(copy, unit, ++copy->last_launch, unit->node.section);
    unit->launch->started_at = original->started_at;
    unit->launch->ready_at = original->ready_at;
    unit->launch->pid = original->pid ? original->pid : INT32_MAX;
    unit->launch->stage = original->stage == STAGE_READY ? STAGE_READY : STAGE_STARTING;
    unit->launch->traps_exits = original->traps_exits;
    LIST_EACH (entry, &original->bonds) {
        struct unit *peer =
            unit_find(copy, CONTAINER_OF(entry, struct bond, in_owner)->peer->node.name);
        if (peer)
            link_add(unit->launch, peer);
    }
}

static void copy_unit(struct tree *copy, struct unit *unit, const struct unit *original)
{
    unit->goal = original->leaving ? GOAL_STOPPED : original->goal;
    unit->phase = original->going_down ? PHASE_DOWN : original->phase;
    unit->succeeded = original->succeeded;
    unit->has_given_up = original->has_given_up;
    unit->failed_starts = original->failed_starts;
    unit->streak = original->streak;
    unit->ready_at = original->ready_at;
    unit->expired_charges = original->expired_charges;
    VEC_EACH (charge, &original->charges)
        VEC_PUSH(&unit->charges, *charge);
    if (unit->phase != PHASE_DOWN && original->launch)
        copy_launch(copy, unit, original->launch);
    else if (unit->phase == PHASE_DOWN && unit->goal == GOAL_RUN && !original->blocker)
        timer_arm(&copy->timers, &unit->timer, FROZEN);
}

static struct tree *copy_tree(const struct tree *tree, uint64_t now, effect_list *unheard)
{
    struct tree *copy = tree_create(tree->spec, tree->random);
    copy->life = LIFE_RUNNING;
    copy->now = now;
    copy->last_incident = tree->last_incident;
    copy->effects = unheard;
    UNIT_EACH (unit, copy->root) {
        const struct unit *original = unit_find(tree, unit->node.name);
        unit->node.section = original ? original->node.section : unit->node.section;
        if (original && unit->node.kind == NODE_POOL)
            graph_resize_pool(copy, unit, node_size(&original->node), NULL);
    }
    UNIT_EACH (unit, copy->root)
        if (!unit->leaving)
            copy_unit(copy, unit, unit_find(tree, unit->node.name));
    return copy;
}

static void record(struct rehearsal *rehearsal, enum forecast_kind kind, const struct node *node,
                   const char *reason)
{
    VEC_PUSH(rehearsal->steps, (struct forecast_step){kind, xstrdup(node->name), xstrdup(reason),
                                                      rehearsal->now - rehearsal->began_at});
}

static void answer(struct rehearsal *rehearsal, enum event_kind kind, uint64_t launch,
                   struct exit_status status)
{
    VEC_PUSH(&rehearsal->events,
             (struct event){.kind = kind, .launch = launch, .pid = INT32_MAX, .status = status});
}

static void play_start(struct rehearsal *rehearsal, const struct effect *effect)
{
    const struct section *section = effect->node->section;
    struct exit_status success = {0};
    while (success.code < UINT8_MAX && !section_is_success(section, success.code))
        success.code++;
    record(rehearsal, FORECAST_STARTS, effect->node, "");
    answer(rehearsal, EVENT_SPAWNED, effect->launch, success);
    answer(rehearsal, section->worker.ready == READY_EXIT ? EVENT_EXITED : EVENT_READY,
           effect->launch, success);
}

static void play(struct rehearsal *rehearsal, const struct effect *effect)
{
    struct exit_status obeyed = {.signal = effect->signal};
    switch (effect->kind) {
    case EFFECT_SPAWN:
        play_start(rehearsal, effect);
        break;
    case EFFECT_RUN:
        answer(rehearsal, EVENT_SPAWNED, effect->launch, obeyed);
        answer(rehearsal, EVENT_EXITED, effect->launch, obeyed);
        break;
    case EFFECT_DRAIN:
        answer(rehearsal, EVENT_DRAINED, effect->launch, obeyed);
        break;
    case EFFECT_TERMINATE:
        record(rehearsal, FORECAST_STOPS, effect->node, unit_of(effect->node)->cause->text);
        VEC_PUSH(&rehearsal->stopped, unit_of(effect->node));
        answer(rehearsal, EVENT_EXITED, effect->launch, obeyed);
        break;
    case EFFECT_SWEEP:
        answer(rehearsal, EVENT_GONE, effect->launch, obeyed);
        break;
    case EFFECT_TELL_EXIT:
        record(rehearsal, FORECAST_TOLD, effect->node,
               step_text(rehearsal->tree, "exit %s", effect->text));
        break;
    case EFFECT_ENDED:
        if (!effect->launch)
            record(rehearsal, FORECAST_GIVES_UP, effect->node, effect->end->cause->text);
        break;
    case EFFECT_EXIT:
        record(rehearsal, FORECAST_TREE_EXITS, &rehearsal->tree->root->node,
               step_text(rehearsal->tree, "with code %d: %s", effect->exit_code, effect->text));
        break;
    case EFFECT_SIGNAL:
    case EFFECT_ERRAND:
    case EFFECT_ADOPT:
    case EFFECT_KILL:
    case EFFECT_ABANDON:
    case EFFECT_ADDED:
    case EFFECT_UPDATED:
    case EFFECT_REMOVED:
    case EFFECT_STATE:
    case EFFECT_SPAWNED:
    case EFFECT_PROVING:
    case EFFECT_SERVING:
    case EFFECT_OUTLOOK:
    case EFFECT_AWAITED:
    case EFFECT_LEFT:
    case EFFECT_SKIPPED:
    case EFFECT_OUTCOME:
        break;
    }
}

static bool is_of_next_run(const struct timer *timer)
{
    return timer->owner == TIMER_OF_TURN ||
           (timer->owner == TIMER_OF_UNIT &&
            !unit_is_paused(CONTAINER_OF(timer, struct unit, timer)));
}

/* Skips to the end of the next pause or delay. Periodic runs are no part of the incident. */
static bool pass_time(struct rehearsal *rehearsal)
{
    timer_heap *timers = &rehearsal->tree->timers;
    struct timer *timer;
    while ((timer = timer_earliest(timers)) && is_of_next_run(timer))
        timer_cancel(timers, timer);
    if (tree_deadline(rehearsal->tree) >= FROZEN)
        return false;
    rehearsal->now = tree_deadline(rehearsal->tree);
    VEC_PUSH(&rehearsal->events, (struct event){.kind = EVENT_TICK});
    return true;
}

static void record_losses(struct rehearsal *rehearsal)
{
    VEC_EACH (it, &rehearsal->stopped) {
        const struct node *node = &(*it)->node;
        if (node_is_ready(node) || tree_is_stopping(rehearsal->tree))
            continue;
        struct buf next = {0};
        explain_next(node, rehearsal->now, &next);
        record(rehearsal, FORECAST_STAYS_DOWN, node, buf_text(&next));
        buf_free(&next);
    }
}

bool forecast_death(const struct tree *tree, const char *name, uint64_t now, forecast *steps)
{
    const struct unit *original = unit_find(tree, name);
    if (!original || !original->launch || original->going_down)
        return false;

    struct rehearsal rehearsal = {.began_at = now, .now = now, .steps = steps};
    rehearsal.tree = copy_tree(tree, now, &rehearsal.effects);
    struct unit *victim = unit_find(rehearsal.tree, name);
    record(&rehearsal, FORECAST_DIES, &victim->node, "");
    VEC_PUSH(&rehearsal.stopped, victim);
    answer(&rehearsal, EVENT_EXITED, victim->launch->number,
           (struct exit_status){.signal = SIGKILL});

    for (size_t next = 0; next < rehearsal.events.count || pass_time(&rehearsal); next++) {
        struct event event = rehearsal.events.items[next];
        tree_step(rehearsal.tree, &event, rehearsal.now, &rehearsal.effects);
        VEC_EACH (effect, &rehearsal.effects)
            play(&rehearsal, effect);
    }
    record_losses(&rehearsal);

    tree_free(rehearsal.tree);
    VEC_FREE(&rehearsal.effects);
    VEC_FREE(&rehearsal.events);
    VEC_FREE(&rehearsal.stopped);
    return true;
}

void forecast_free(forecast *steps)
{
    VEC_EACH (step, steps) {
        free(step->name);
        free(step->reason);
    }
    VEC_FREE(steps);
}

const char *forecast_kind_name(enum forecast_kind kind)
{
    static const char *const names[] = {
        [FORECAST_DIES] = "dies",
        [FORECAST_TOLD] = "told",
        [FORECAST_STOPS] = "stops",
        [FORECAST_GIVES_UP] = "gives_up",
        [FORECAST_STARTS] = "starts",
        [FORECAST_STAYS_DOWN] = "stays_down",
        [FORECAST_TREE_EXITS] = "tree_exits",
    };
    return names[kind];
}
