/*
 * When jobs fall due. Between its runs a job with a `schedule` has GOAL_IDLE, so that nothing but
 * its turn or an operator starts it. One with `every` has ended, and goal.c arms its next run;
 * its timer here only notices the turns that a long run passes.
 */
#include "base/cron.h"
#include "base/duration.h"
#include "core/internal.h"

enum {
    CLOCK_NOISE_MS = 50,
    /* A clock that goes back further was wrong, and no job should wait for it to get there again.
     */
    LONGEST_REPEAT_MS = 24 * 3600 * 1000,
};

static uint64_t turn_after(const struct section *section, uint64_t time)
{
    return (uint64_t)cron_next(section->schedule, section->zone, (int64_t)(time / 1000)) * 1000;
}

/* Once the clock has gone back, a time of day that has had its run gets no other. */
static uint64_t next_turn(const struct unit *job)
{
    const struct section *section = job->node.section;
    uint64_t next = turn_after(section, job->turns.counted_to), last = job->turns.last_at;
    bool is_repeat = next == last || (next < last && cron_is_fixed(section->schedule) &&
                                      last - next <= LONGEST_REPEAT_MS);
    return is_repeat ? turn_after(section, last) : next;
}

static void await_turn(struct tree *tree, struct unit *job)
{
    if (!job->turns.counted_to || job->turns.counted_to > tree->wall)
        job->turns.counted_to = tree->wall;
    job->next_turn = next_turn(job);
    uint64_t wait = job->next_turn > tree->wall ? job->next_turn - tree->wall : 0;
    timer_arm(&tree->timers, &job->turn, tree->now + wait);
    step_note_change(tree, job);
}

void turns_follow_clock(struct tree *tree, uint64_t wall)
{
    tree->wall = wall ? wall : tree->now + tree->wall_lead;
    /* These wrap around, so one comparison sees a step either way. */
    uint64_t lead = tree->wall - tree->now;
    if (lead - tree->wall_lead + CLOCK_NOISE_MS <= UINT64_C(2) * CLOCK_NOISE_MS)
        return;
    tree->wall_lead = lead;
    UNIT_EACH (unit, tree->root)
        if (unit_is_scheduled(unit) && timer_is_armed(&unit->turn))
            await_turn(tree, unit);
}

void turns_review(struct tree *tree, struct unit *unit)
{
    const struct launch *launch = unit->launch;
    bool is_running = launch && launch->pid && !unit->going_down;
    bool has_turns = unit_is_scheduled(unit) ? node_is_wanted(&unit->node)
                                             : unit_is_periodic(unit) && is_running;
    if (unit->skipped_turns && (!has_turns || unit->goal != GOAL_RUN)) {
        unit->skipped_turns = 0;
        step_note_change(tree, unit);
    }
    if (!has_turns) {
        timer_cancel(&tree->timers, &unit->turn);
        if (unit->turns.counted_to && !unit->node.section->catch_up) {
            unit->turns.counted_to = 0;
            step_note_change(tree, unit);
        }
    } else if (timer_is_armed(&unit->turn)) {
        return;
    } else if (unit_is_scheduled(unit)) {
        await_turn(tree, unit);
    } else if (is_running) {
        timer_arm(&tree->timers, &unit->turn, turns_next_period(tree, unit, launch->started_at));
    }
}

uint64_t turns_next_period(const struct tree *tree, const struct unit *job, uint64_t started_at)
{
    uint64_t every = job->node.section->every_ms;
    return started_at + ((tree->now - started_at) / every + 1) * every;
}

static void skip_turn(struct tree *tree, struct unit *job)
{
    job->skipped_turns++;
    const char *text =
        job->launch
            ? step_text(tree, "%s skips a run: the last one is still going, after %s",
                        job->node.name, duration_rough(tree->now - job->launch->started_at).text)
            : step_text(tree, "%s skips a run: the last one is still waiting to start",
                        job->node.name);
    emit(tree, (struct effect){.kind = EFFECT_SKIPPED, .node = &job->node, .text = text});
}

void turns_timer_due(struct tree *tree, struct unit *job)
{
    order_touch(tree, job);
    if (unit_is_scheduled(job)) {
        if (tree->wall < job->next_turn)
            return;
        /* However many turns the clock has jumped over, they make one run. */
        job->turns.last_at = job->next_turn;
        job->turns.counted_to = tree->wall;
    }
    if (unit_fate(job) == GOAL_RUN)
        skip_turn(tree, job);
    else if (unit_is_scheduled(job) && job->goal == GOAL_IDLE)
        goal_take_turn(tree, job);
}

void turns_update(struct tree *tree, struct unit *job, const struct section *old)
{
    const struct section *new = job->node.section;
    if (old->every_ms == new->every_ms && cron_equals(old->schedule, new->schedule) &&
        (!new->schedule || zone_equals(old->zone, new->zone)))
        return;
    timer_cancel(&tree->timers, &job->turn);
    job->turns.counted_to = 0;
    if (!old->schedule && new->schedule) {
        job->succeeded = false;
        bool is_running = job->launch && !job->going_down;
        if (!is_running && (job->goal == GOAL_RUN || goal_is_end(job->goal))) {
            timer_cancel(&tree->timers, &job->timer);
            job->goal = GOAL_IDLE;
        }
    }
    order_touch(tree, job);
}

const struct turns *node_turns(const struct node *node)
{
    return &unit_of(node)->turns;
}

void node_recall_turns(struct node *node, struct turns turns)
{
    if (!node->section->catch_up)
        turns.counted_to = 0;
    unit_of(node)->turns = turns;
}

struct next_run node_next_run(const struct node *node)
{
    const struct unit *unit = unit_of(node);
    if (timer_is_armed(&unit->turn))
        return (struct next_run){unit->turn.at, unit_is_scheduled(unit) ? unit->next_turn : 0};
    bool has_next =
        unit_is_periodic(unit) && goal_is_end(unit->goal) && timer_is_armed(&unit->timer);
    return (struct next_run){has_next ? unit->timer.at : NO_DEADLINE, 0};
}
