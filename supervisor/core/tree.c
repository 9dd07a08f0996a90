/* One step: take an event, let the tree settle, and report what changed. */
#include "core/internal.h"

struct tree *tree_create(struct spec *spec, uint64_t seed)
{
    struct tree *tree = xcalloc(1, sizeof *tree);
    tree->random = seed;
    list_init(&tree->operations);
    list_init(&tree->queue);
    list_init(&tree->draining);

    /* The nodes exist from now on, but the shell hears of them at boot. */
    effect_list unheard = {0};
    tree->effects = &unheard;
    graph_adopt(tree, spec);
    tree->effects = NULL;
    VEC_FREE(&unheard);
    return tree;
}

static void forget_last_step(struct tree *tree)
{
    VEC_EACH (text, &tree->texts)
        free(*text);
    tree->texts.count = 0;
    tree->reported.count = 0;
    graph_free_removed(tree);
}

void tree_free(struct tree *tree)
{
    forget_last_step(tree);
    operations_free(tree);
    reload_cancel(tree);
    graph_free(tree);
    cause_release(tree->exit_cause);
    spec_release(tree->spec);
    table_free(&tree->launches);
    VEC_FREE(&tree->timers);
    VEC_FREE(&tree->fallen);
    VEC_FREE(&tree->suspects);
    VEC_FREE(&tree->changed);
    VEC_FREE(&tree->reported);
    VEC_FREE(&tree->removed);
    VEC_FREE(&tree->texts);
    VEC_FREE(&tree->saved.specs);
    free(tree);
}

static void boot(struct tree *tree)
{
    tree->life = LIFE_RUNNING;
    unit_list wanted = {0};
    UNIT_EACH (unit, tree->root) {
        unit->node.state_since = tree->now;
        emit(tree, (struct effect){.kind = EFFECT_ADDED, .node = &unit->node});
        if (node_is_wanted(&unit->node))
            VEC_PUSH(&wanted, unit);
    }
    /* Nothing has run, so nothing has to go down for a cause. */
    goal_start_required(tree, &wanted, NULL);
    VEC_FREE(&wanted);
}

static void shut_down(struct tree *tree, bool at_once, const char *why)
{
    if (!tree_is_stopping(tree)) {
        struct cause *cause = cause_new(tree, CAUSE_SHUTDOWN, tree->root, NULL, "%s",
                                        why ? why : "no reason was given");
        tree_stop(tree, 0, cause);
        step_note_change(tree,
                         tree->root); /* even if it was stopping, since the cause took a number */
        cause_release(cause);
    }

    struct launch *launch;
    for (size_t cursor = 0; at_once && (launch = table_next(&tree->launches, &cursor));)
        if (!launch->patron)
            launch_kill(tree, launch);
}

static void fire_timers(struct tree *tree)
{
    struct timer *timer;
    while ((timer = timer_earliest(&tree->timers)) && timer->at <= tree->now) {
        timer_cancel(&tree->timers, timer);
        switch (timer->owner) {
        case TIMER_OF_UNIT:
            goal_timer_due(tree, CONTAINER_OF(timer, struct unit, timer));
            break;
        case TIMER_OF_TURN:
            turns_timer_due(tree, CONTAINER_OF(timer, struct unit, turn));
            break;
        case TIMER_OF_LAUNCH:
            launch_timer_due(tree, CONTAINER_OF(timer, struct launch, timer));
            break;
        case TIMER_OF_WATCHDOG:
            health_timer_due(tree, CONTAINER_OF(timer, struct launch, watchdog));
            break;
        case TIMER_OF_OPERATION:
            /* Every step ends with a look at them. */
            break;
        }
    }
}

static void lose_time(struct tree *tree, uint64_t ms)
{
    timers_postpone(&tree->timers, ms);
    tree->lost_ms += ms;
}

static void dispatch(struct tree *tree, const struct event *event)
{
    struct unit *unit;
    struct launch *launch;
    switch (event->kind) {
    case EVENT_BOOT:
        if (tree->saved.is_restored) {
            lose_time(tree, event->ms);
            restore_resume(tree);
        } else if (tree->life == LIFE_UNBORN) {
            boot(tree);
        }
        break;
    case EVENT_TICK:
        fire_timers(tree);
        break;
    case EVENT_SHUTDOWN:
    case EVENT_ABORT:
        shut_down(tree, event->kind == EVENT_ABORT, event->text);
        break;
    case EVENT_COMMAND:
        operation_begin(tree, event);
        break;
    case EVENT_LATE:
        lose_time(tree, event->ms);
        break;
    case EVENT_LOG_BEHIND:
    case EVENT_LOG_CLEAR:
        if ((unit = unit_find(tree, event->name)))
            unit->awaits_log = event->kind == EVENT_LOG_BEHIND;
        break;
    case EVENT_DEMAND:
    case EVENT_IDLE:
        if ((unit = unit_find(tree, event->name)))
            (event->kind == EVENT_DEMAND ? goal_demand : goal_idle)(tree, unit);
        break;
    case EVENT_SPAWNED:
    case EVENT_READY:
    case EVENT_REMARK:
    case EVENT_FAILED:
    case EVENT_OVERGROWN:
    case EVENT_CUT_OFF:
    case EVENT_ANSWERED:
    case EVENT_INTERRUPTED:
    case EVENT_HELD_UP:
    case EVENT_DRAINED:
    case EVENT_SIGNALLED:
    case EVENT_EXITED:
    case EVENT_GONE:
    case EVENT_LINK:
    case EVENT_UNLINK:
    case EVENT_TRAP_EXITS:
    case EVENT_PROBED:
    case EVENT_UNWATCHED:
    case EVENT_ALIVE:
    case EVENT_EXTEND:
    case EVENT_STOPPING:
    case EVENT_ATTENDED:
    case EVENT_UNATTENDED:
    case EVENT_MOVED:
        if ((launch = table_get(&tree->launches, &event->launch, sizeof event->launch)))
            (launch->patron ? errand_handle : launch_handle)(tree, launch, event);
        break;
    }
}

static void settle(struct tree *tree)
{
    do {
        while (!list_is_empty(&tree->queue)) {
            struct unit *unit = CONTAINER_OF(tree->queue.next, struct unit, queued);
            list_remove(&unit->queued);
            order_advance(tree, unit);
        }
        critical_judge(tree, true);
    } while (!list_is_empty(&tree->queue) || operations_advance(tree) ||
             critical_stop_if_done(tree));
}

/* Only now, so that nobody sees the states that a unit passed through within the step. */
static void report_states(struct tree *tree)
{
    VEC_EACH (it, &tree->changed) {
        struct unit *unit = *it;
        struct node *node = &unit->node;
        enum state old = node->state;
        unit->changed = false;
        node->state = unit_state(unit);
        if (unit_find(tree, node->name) != unit)
            continue;
        invariants_check(unit);
        if (node->state != old) {
            node->state_since = tree->now;
            emit(tree, (struct effect){.kind = EFFECT_STATE, .node = node, .old_state = old});
        }
    }
    unit_list spare = tree->reported;
    tree->reported = tree->changed;
    tree->changed = spare;
}

void tree_step(struct tree *tree, const struct event *event, uint64_t now, effect_list *effects)
{
    forget_last_step(tree);
    effects->count = 0;
    tree->effects = effects;
    tree->now = now;
    tree->step++;
    turns_follow_clock(tree, event->wall_ms);

    dispatch(tree, event);
    if (tree->life == LIFE_UNBORN)
        return;
    settle(tree);
    report_states(tree);

    if (tree->life == LIFE_STOPPING && !tree->root->going_down_within) {
        tree->life = LIFE_OVER;
        emit(tree, (struct effect){.kind = EFFECT_EXIT,
                                   .exit_code = tree->exit_code,
                                   .text = tree->exit_cause->text});
    }
}

uint64_t tree_deadline(const struct tree *tree)
{
    const struct timer *timer = timer_earliest(&tree->timers);
    return timer && tree->life != LIFE_OVER ? timer->at : NO_DEADLINE;
}

bool tree_times_a_process(const struct tree *tree)
{
    return tree_deadline(tree) != NO_DEADLINE && tree->timers.of_launches;
}

struct spec *tree_spec(const struct tree *tree)
{
    return tree->spec;
}

struct node *tree_root(const struct tree *tree)
{
    return &tree->root->node;
}

struct node *tree_find(const struct tree *tree, const char *name)
{
    return (struct node *)unit_find(tree, name);
}

struct launch_view tree_launch(const struct tree *tree, uint64_t number)
{
    return launch_view(table_get(&tree->launches, &number, sizeof number));
}

const struct cause *tree_stop_cause(const struct tree *tree)
{
    return tree->exit_cause;
}
