#include "core/roll.h"

#include "base/duration.h"
#include "core/fallback.h"

#include <assert.h>

enum { TELL_OF_EXIT_MS = 2000 };

struct unit *roll_current(const struct tree *tree, const struct roll *roll)
{
    return roll->done < roll->workers.count ? unit_find(tree, roll->workers.items[roll->done])
                                            : NULL;
}

bool roll_is_trying(const struct tree *tree, const struct roll *roll, const struct launch *launch)
{
    return roll->has_begun && launch->number > roll->old_launches &&
           launch->unit == roll_current(tree, roll);
}

bool roll_has_put_in(const struct roll *roll, const struct launch *launch)
{
    if (launch->number <= roll->launches_before || unit_is_one_shot(launch->unit))
        return false;
    for (size_t i = 0; i < roll->done; i++)
        if (!strcmp(roll->workers.items[i], launch->unit->node.name))
            return true;
    return false;
}

/* Gives the routee a turn after the last of its pool. False if they have all had theirs. */
static bool enlist(const struct tree *tree, struct roll *roll, const struct unit *routee)
{
    name_list *names = &roll->workers;
    for (size_t at = names->count; at > roll->done; at--) {
        const struct unit *other = unit_find(tree, names->items[at - 1]);
        if (!other || other->node.parent != routee->node.parent)
            continue;
        VEC_PUSH(names, NULL);
        memmove(names->items + at + 1, names->items + at,
                (names->count - 1 - at) * sizeof *names->items);
        names->items[at] = xstrdup(routee->node.name);
        return true;
    }
    return false;
}

bool roll_hold_back(const struct tree *tree, struct roll *roll, const struct unit *worker)
{
    /* One that still has a process is getting another roll's newcomer. */
    if (worker->launch || roll->proven == worker->node.section)
        return false;
    for (size_t i = roll->done; i < roll->workers.count; i++)
        if (!strcmp(roll->workers.items[i], worker->node.name))
            return i > roll->done || !roll->has_begun;
    bool is_restarted = roll->restarted && table_get_name(roll->restarted, worker->node.name);
    return worker->node.instance && !is_restarted && enlist(tree, roll, worker);
}

void roll_abandon(struct tree *tree, const struct roll *roll)
{
    struct unit *worker = roll_current(tree, roll);
    struct launch *newcomer = worker ? worker->spare : NULL;
    if (worker && worker->launch && roll->has_begun)
        worker->launch->is_on_probation = false;
    /* A later one is another roll's. */
    if (!newcomer || newcomer->cause || !roll->has_begun ||
        newcomer->number != roll->old_launches + 1)
        return;
    enum cause_kind kind = roll->purpose == ROLL_FOR_OPERATOR ? CAUSE_OPERATOR : CAUSE_RELOAD;
    newcomer->cause = cause_new(tree, roll->file ? CAUSE_WATCH : kind, worker, NULL,
                                "the rolling restart that started it %s",
                                roll->file ? "was overtaken" : "failed");
    step_note_change(tree, worker);
    launch_stop(tree, newcomer);
}

static struct cause *replacement_cause(struct tree *tree, const struct roll *roll,
                                       const struct unit *worker)
{
    if (roll->purpose == ROLL_FOR_CHANGE)
        return cause_new(tree, CAUSE_WATCH, worker, NULL, "%s changed", roll->file);
    if (roll->purpose != ROLL_FOR_OPERATOR)
        return cause_new(tree, CAUSE_RELOAD, worker, NULL, "a %s replaced %s",
                         roll->purpose == ROLL_FOR_RELOAD ? "reload" : "rollback",
                         worker->node.name);
    struct cause *cause = cause_new(tree, CAUSE_OPERATOR, worker, NULL,
                                    "a rolling restart replaced %s", worker->node.name);
    cause->is_housekeeping = true;
    return cause;
}

static bool has_what_it_requires(const struct unit *unit)
{
    for (; unit; unit = unit_parent(unit))
        VEC_EACH (required, &unit->required)
            if (!unit_is_available(*required))
                return false;
    return true;
}

static void set_proven(struct roll *roll, const struct section *section)
{
    if (section)
        spec_retain(section->spec);
    if (roll->proven)
        spec_release(roll->proven->spec);
    roll->proven = section;
}

/* The first of the roll, and the first of each section that can keep its old processes meanwhile.
 */
static bool is_canary(const struct roll *roll, const struct unit *worker)
{
    const struct section *section = worker->node.section;
    return !roll->skips_canary && roll->purpose != ROLL_FOR_FAILURE &&
           section->canary_ms > section->min_uptime_ms &&
           (!roll->proven || (roll->proven != section && unit_can_overlap(worker)));
}

static uint64_t probation_ms(const struct roll *roll, const struct unit *worker)
{
    const struct section *section = worker->node.section;
    return is_canary(roll, worker) ? section->canary_ms : section->min_uptime_ms;
}

static void tell_of_canary(struct tree *tree, struct unit *worker)
{
    const struct section *section = worker->node.section;
    const char *text = step_text(
        tree, "waiting for the new %s to stay ready%s for %s (canary)", worker->node.name,
        section->health->has_probe ? " and healthy" : "", duration_exact(section->canary_ms).text);
    emit(tree, (struct effect){.kind = EFFECT_AWAITED, .node = &worker->node, .text = text});
}

static void begin(struct tree *tree, struct roll *roll, struct unit *worker)
{
    roll->has_begun = true;
    roll->old_launches = tree->last_launch;
    if (is_canary(roll, worker))
        tell_of_canary(tree, worker);
    if (unit_can_overlap(worker) && unit_is_ready(worker) && has_what_it_requires(worker)) {
        worker->spare = launch_start(tree, worker);
        return;
    }
    struct cause *cause = replacement_cause(tree, roll, worker);
    goal_recycle(tree, worker, cause);
    cause_release(cause);
}

static bool has_stayed_up(struct tree *tree, struct roll *roll, struct launch *launch)
{
    bool is_probed = launch->section->health->has_probe;
    if (launch->number == roll->passed)
        return !launch->cause;
    launch->is_on_probation = true;
    if (launch->stage != STAGE_READY || launch->cause || launch->says_stopping ||
        (is_probed && (!launch->has_passed_probe || launch->failed_probes)))
        return false;
    uint64_t proven_at =
        (is_probed ? launch->first_passed_at : launch->ready_at) + probation_ms(roll, launch->unit);
    if (tree->now < proven_at) {
        roll->probation.owner = TIMER_OF_OPERATION;
        timer_arm(&tree->timers, &roll->probation, proven_at);
        return false;
    }
    launch->is_on_probation = false;
    roll->passed = launch->number;
    set_proven(roll, launch->unit->node.section);
    return true;
}

static bool is_outdated(const struct roll *roll, const struct unit *worker)
{
    const struct launch *launch = worker->launch;
    switch (roll->purpose) {
    case ROLL_FOR_OPERATOR:
    case ROLL_FOR_CHANGE:
        break;
    case ROLL_FOR_RELOAD:
        return launch && !unit_is_scheduled(worker) && launch->section != worker->node.section;
    case ROLL_FOR_FAILURE:
        /* It was ordered before the rollback, and may yet turn out to be of the new release. */
        if (launch && !launch->pid && launch->number <= roll->launches_before)
            return fallback_is_in_force(worker);
        /* One that the new version has left in a pause need not sit that out. */
        return launch ? fallback_rejects(launch)
                      : fallback_is_in_force(worker) && unit_is_paused(worker);
    }
    return true;
}

void roll_plan(struct tree *tree, struct roll *roll, enum roll_purpose purpose,
               const unit_list *named)
{
    unit_list workers = {0};
    graph_list_workers(tree, &workers);
    uint64_t mark = ++tree->last_mark;
    if (named)
        VEC_EACH (top, named)
            UNIT_EACH (unit, *top)
                /* A front has no new release to take up. */
                if (unit == *top || !unit->node.section->behind)
                    unit->mark = mark;
    roll->purpose = purpose;
    roll->launches_before = tree->last_launch;
    VEC_EACH (it, &workers) {
        struct unit *worker = *it;
        if (!unit_is_coming(worker) || (named && worker->mark != mark) ||
            !is_outdated(roll, worker))
            continue;
        VEC_PUSH(&roll->workers, xstrdup(worker->node.name));
        if (purpose != ROLL_FOR_FAILURE)
            fallback_keep(tree, roll, worker);
    }
    VEC_FREE(&workers);
    if (purpose == ROLL_FOR_RELOAD)
        fallback_follow_reload(tree, roll);
}

void roll_free(struct tree *tree, struct roll *roll)
{
    timer_cancel(&tree->timers, &roll->probation);
    set_proven(roll, NULL);
    VEC_FREE_ALL(&roll->workers);
    free(roll->file);
    *roll = (struct roll){0};
}

static bool needs_rolling(const struct roll *roll, const struct unit *worker)
{
    if (!worker || !unit_is_worker(worker) || !unit_is_coming(worker) || unit_is_one_shot(worker))
        return false;
    /* One that is in a pause has yet to show that it can run the new version. */
    return roll->has_begun || is_outdated(roll, worker) ||
           (roll->purpose == ROLL_FOR_RELOAD && unit_is_paused(worker));
}

/*
 * A process that an earlier roll left may still be in the way. And Coppice cannot count the
 * connections on a socket that it passed: it sees only that the old process stays.
 */
static void tell_of_slow_exit(struct tree *tree, struct roll *roll, const struct launch *old)
{
    bool has_socket = old->section->listen.count && old->stage == STAGE_SIGNALLED;
    if (!old->cause || (roll->has_begun && !has_socket))
        return;
    if (roll->lingerer != old->number) {
        roll->lingerer = old->number;
        roll->tell_at = tree->now + TELL_OF_EXIT_MS;
    }
    if (!roll->tell_at)
        return;
    if (tree->now < roll->tell_at) {
        roll->probation.owner = TIMER_OF_OPERATION;
        timer_arm(&tree->timers, &roll->probation, roll->tell_at);
        return;
    }
    roll->tell_at = 0;
    const char *text =
        step_text(tree, "waiting for %s %s to exit (stop_timeout is %s)",
                  roll->has_begun ? "the old" : "an earlier process of", old->unit->node.name,
                  duration_exact(old->section->worker.stop_timeout_ms).text);
    emit(tree, (struct effect){.kind = EFFECT_AWAITED, .node = &old->unit->node, .text = text});
}

/* To pass over it would accept a version that no process has proved. */
static bool is_stopped_unproven(const struct roll *roll, const struct unit *worker)
{
    bool is_deploy = roll->purpose == ROLL_FOR_RELOAD || roll->purpose == ROLL_FOR_OPERATOR;
    return is_deploy && roll->has_begun && worker && !worker->leaving &&
           unit_fate(worker) == GOAL_STOPPED && roll->proven != worker->node.section;
}

static enum roll_status advance_worker(struct tree *tree, struct roll *roll, struct unit *worker)
{
    if (is_stopped_unproven(roll, worker))
        return ROLL_STUCK;
    if (!needs_rolling(roll, worker))
        return ROLL_DONE;
    if (worker->spare) {
        /* Another roll has begun on the process that this one put in. */
        if (worker->launch && worker->launch->number == roll->passed &&
            worker->spare->number > roll->passed)
            return ROLL_DONE;
        tell_of_slow_exit(tree, roll, worker->spare);
        if (!roll_is_trying(tree, roll, worker->spare) || !has_stayed_up(tree, roll, worker->spare))
            return ROLL_WAITING;
        assert(worker->launch); /* a newcomer is promoted when the old launch ends */
        worker->launch->cause = replacement_cause(tree, roll, worker);
        launch_promote(tree, worker);
        return ROLL_ACTED;
    }
    if (!roll->has_begun) {
        begin(tree, roll, worker);
        return ROLL_ACTED;
    }
    if (worker->hope != HOPE_COMING)
        return ROLL_STUCK;
    if (!worker->launch || worker->going_down)
        return ROLL_WAITING;
    if (worker->launch->number <= roll->old_launches)
        return ROLL_OVERTAKEN;
    return has_stayed_up(tree, roll, worker->launch) ? ROLL_DONE : ROLL_WAITING;
}

enum roll_status roll_advance(struct tree *tree, struct roll *roll)
{
    for (; roll->done < roll->workers.count; roll->done++, roll->has_begun = false) {
        enum roll_status status = advance_worker(tree, roll, roll_current(tree, roll));
        if (status != ROLL_DONE)
            return status;
    }
    return ROLL_DONE;
}
