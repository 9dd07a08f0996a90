/* Commands, from their arrival until their outcome is known. */
#include "base/duration.h"
#include "core/change.h"
#include "core/fallback.h"
#include "core/refresh.h"
#include "core/roll.h"

enum { NAMES_SHOWN = 5 };

enum operation_stage {
    OPERATION_QUEUED,   /* a reload, behind another */
    OPERATION_CLEARING, /* a reload that is stopping what must go */
    OPERATION_AWAITING,
    OPERATION_FAILED, /* and its sections have yet to be rolled back */
};

struct operation {
    struct list entry;
    uint64_t id;
    enum command_verb verb;
    enum operation_stage stage;
    uint64_t began_step;
    struct spec *spec; /* until a reload has put it in place */
    name_list to_stop, to_start;
    size_t stopped, started; /* how many of them have */
    struct table starting;   /* `to_start` as a set */
    struct timer trial;      /* when the worker that it waits for has lasted its min_uptime */
    struct roll roll;
    struct refresh refresh;
    char *error, *culprit; /* held back until its rollback is over */
    name_list rolled_back;
    uint64_t failed_launch;
};

static void destroy(struct tree *tree, struct operation *operation)
{
    list_remove(&operation->entry);
    tree->operation_count--;
    timer_cancel(&tree->timers, &operation->trial);
    roll_free(tree, &operation->roll);
    if (operation->spec)
        spec_release(operation->spec);
    table_free(&operation->starting);
    VEC_FREE_ALL(&operation->to_stop);
    VEC_FREE_ALL(&operation->to_start);
    free(operation->error);
    free(operation->culprit);
    VEC_FREE_ALL(&operation->rolled_back);
    VEC_FREE_ALL(&operation->refresh.workers);
    free(operation);
}

void operations_free(struct tree *tree)
{
    LIST_EACH (entry, &tree->operations)
        destroy(tree, CONTAINER_OF(entry, struct operation, entry));
}

static void answer(struct tree *tree, uint64_t id, const char *error, struct unit *culprit,
                   uint64_t launch)
{
    if (id)
        emit(tree, (struct effect){.kind = EFFECT_OUTCOME,
                                   .command = id,
                                   .ok = !error,
                                   .text = error ? error : "",
                                   .node = (struct node *)culprit,
                                   .launch = launch});
}

static bool has_roll(const struct operation *operation)
{
    return operation->verb == COMMAND_ROLL || operation->verb == COMMAND_RELOAD;
}

/* `sequel` follows the error that was held back. */
static void finish_failing(struct tree *tree, struct operation *operation, const char *sequel)
{
    if (!tree_is_stopping(tree))
        fallbacks_drop(tree, &operation->roll);
    answer(tree, operation->id, step_text(tree, "%s%s", operation->error, sequel),
           operation->culprit ? unit_find(tree, operation->culprit) : NULL,
           operation->failed_launch);
    destroy(tree, operation);
}

/* It may be called in the middle of an event, so a rollback is left to operations_advance(). */
static void fail(struct tree *tree, struct operation *operation, const char *error,
                 struct unit *culprit, uint64_t launch)
{
    const struct roll *roll = &operation->roll;
    roll_abandon(tree, roll);
    if (operation->error && !tree_is_stopping(tree) && fallbacks_are_due(tree, roll)) {
        if (operation->rolled_back.count < NAMES_SHOWN) {
            char *first = operation->error;
            operation->error = xasprintf("%s; %s", first, error);
            free(first);
        }
        operation->stage = OPERATION_FAILED;
        return;
    }
    if (operation->error) {
        finish_failing(tree, operation, step_text(tree, "; the rollback failed too: %s", error));
        return;
    }
    if (roll->done < roll->workers.count && !tree_is_stopping(tree))
        error = step_text(tree, "%s; the rolling restart stopped with %zu of %zu replaced", error,
                          roll->done, roll->workers.count);
    operation->error = xstrdup(error);
    operation->culprit = culprit ? xstrdup(culprit->node.name) : NULL;
    operation->failed_launch = launch;
    if (has_roll(operation) && !tree_is_stopping(tree))
        operation->stage = OPERATION_FAILED;
    else
        finish_failing(tree, operation, "");
}

static void fail_as_stuck(struct tree *tree, struct operation *operation, struct unit *unit)
{
    struct buf text = {0};
    explain_stuck(unit, &text);
    fail(tree, operation, step_text(tree, "%s", buf_text(&text)), unit, 0);
    buf_free(&text);
}

/* Empties `units`. */
static void await_start(struct operation *operation, unit_list *units)
{
    VEC_EACH (unit, units) {
        if (table_get_name(&operation->starting, (*unit)->node.name))
            continue;
        char *name = xstrdup((*unit)->node.name);
        VEC_PUSH(&operation->to_start, name);
        table_put_name(&operation->starting, name, name);
    }
    VEC_FREE(units);
}

static void await_stop(struct operation *operation, const struct unit *unit)
{
    VEC_PUSH(&operation->to_stop, xstrdup(unit->node.name));
}

/* A newcomer that is still on probation has read the files as they were. */
static void overtake_changes(struct tree *tree, const struct unit *top)
{
    LIST_EACH (entry, &tree->operations) {
        struct operation *earlier = CONTAINER_OF(entry, struct operation, entry);
        const struct unit *worker = earlier->roll.file ? roll_current(tree, &earlier->roll) : NULL;
        if (worker && (worker == top || unit_parent(worker) == top))
            fail(tree, earlier, "a later change took over", NULL, 0);
    }
}

static void apply(struct tree *tree, struct operation *operation, const struct event *event,
                  const unit_list *named)
{
    const struct command *command = &event->command;
    unit_list awaited = {0};
    switch (command->verb) {
    case COMMAND_START:
        goal_start(tree, named, &awaited);
        break;
    case COMMAND_RESTART:
        goal_restart(tree, named, &awaited);
        break;
    case COMMAND_STOP:
        goal_stop(tree, named);
        VEC_EACH (unit, named)
            await_stop(operation, *unit);
        break;
    case COMMAND_ROLL:
        operation->roll.skips_canary = command->skips_canary;
        roll_plan(tree, &operation->roll, ROLL_FOR_OPERATOR, named);
        break;
    case COMMAND_TAKE_UP:
        if (named->count) {
            overtake_changes(tree, named->items[0]);
            change_take_up(tree, named->items[0], event->text, command->changed_at,
                           &operation->roll);
        }
        break;
    case COMMAND_REFRESH:
        refresh_plan(tree, &operation->refresh, named);
        break;
    case COMMAND_SCALE:
        VEC_EACH (pool, named) {
            graph_resize_pool(tree, *pool, command->size, &awaited);
            for (size_t i = command->size; i < (*pool)->node.members.count; i++)
                await_stop(operation, unit_member(*pool, i));
        }
        break;
    case COMMAND_RELOAD:
        operation->spec = spec_retain(command->spec);
        operation->stage = OPERATION_QUEUED;
        operation->roll.purpose = ROLL_FOR_RELOAD;
        break;
    }
    await_start(operation, &awaited);
}

static size_t count_pending_reloads(const struct tree *tree)
{
    size_t count = 0;
    LIST_EACH (entry, &tree->operations)
        count += CONTAINER_OF(entry, struct operation, entry)->spec != NULL;
    return count;
}

static bool has_something_to_roll(const unit_list *named)
{
    VEC_EACH (top, named)
        UNIT_EACH (unit, *top)
            if (unit_is_worker(unit) && !unit_is_one_shot(unit) && node_is_wanted(&unit->node))
                return true;
    return false;
}

/* Finds what the command names. Returns why it cannot be carried out, or null. */
static const char *admit(struct tree *tree, const struct command *command, unit_list *named)
{
    if (tree->life != LIFE_RUNNING)
        return "Coppice is shutting down";
    if (tree->operation_count >= MAX_PENDING_COMMANDS)
        return step_text(tree, "%d commands are in progress already; try again later",
                         MAX_PENDING_COMMANDS);
    if (command->verb == COMMAND_RELOAD)
        return count_pending_reloads(tree) < MAX_PENDING_RELOADS
                   ? NULL
                   : "too many reloads are waiting already; try again later";

    for (size_t i = 0; i < command->name_count; i++) {
        const char *name = command->names[i];
        struct unit *unit = unit_find(tree, name);
        if (!unit)
            return step_text(tree, "nothing is named %s", name);
        if (command->verb == COMMAND_SCALE && unit->node.kind != NODE_POOL)
            return step_text(tree, "%s is not a pool", unit_label(unit));
        if (unit->leaving && command->verb != COMMAND_STOP)
            return step_text(tree, "%s is being removed", name);
        VEC_PUSH(named, unit);
    }
    if (command->verb == COMMAND_ROLL && named->count == 1 &&
        !node_is_wanted(&named->items[0]->node))
        return step_text(tree, "%s is not running; use `start`", unit_label(named->items[0]));
    if (command->verb == COMMAND_ROLL && named->count && !has_something_to_roll(named))
        return "there is no running worker to replace; use `start`";
    if (command->verb == COMMAND_REFRESH && named->count)
        return refresh_admit(tree, named);
    return named->count ? NULL : "nothing was named";
}

static struct operation *create(struct tree *tree, uint64_t id, enum command_verb verb)
{
    struct operation *operation = xcalloc(1, sizeof *operation);
    operation->id = id;
    operation->verb = verb;
    operation->stage = OPERATION_AWAITING;
    operation->began_step = tree->step;
    operation->trial.owner = TIMER_OF_OPERATION;
    list_append(&tree->operations, &operation->entry);
    tree->operation_count++;
    return operation;
}

const char *tree_command_under_way(const struct tree *tree)
{
    static const char *const clauses[] = {
        [COMMAND_ROLL] = "a rolling restart is still in progress",
        [COMMAND_RELOAD] = "a reload is still in progress",
        [COMMAND_REFRESH] = "a worker's own reload is still in progress",
        [COMMAND_TAKE_UP] = "a change to a watched file is still being taken up",
    };
    LIST_EACH (entry, &tree->operations) {
        enum command_verb verb = CONTAINER_OF(entry, struct operation, entry)->verb;
        if (!command_only_waits(verb))
            return clauses[verb];
    }
    return NULL;
}

struct headway tree_headway(const struct tree *tree, uint64_t id, awaited_names *names)
{
    LIST_EACH (entry, &tree->operations) {
        const struct operation *operation = CONTAINER_OF(entry, struct operation, entry);
        if (operation->id != id)
            continue;
        for (size_t i = operation->stopped; i < operation->to_stop.count; i++)
            VEC_PUSH(names, operation->to_stop.items[i]);
        /* Those that are ready too, since the command fails if one of them crashes. */
        VEC_EACH (name, &operation->to_start)
            VEC_PUSH(names, *name);
        return (struct headway){operation->began_step,
                                operation->to_stop.count - operation->stopped};
    }
    return (struct headway){0};
}

static void resume(struct tree *tree, const struct command *command)
{
    struct operation *operation = create(tree, command->id, command->verb);
    unit_list awaited = {0};
    operation->began_step = command->resumed.began_step;
    for (size_t i = 0; i < command->name_count; i++) {
        struct unit *unit = unit_find(tree, command->names[i]);
        if (unit && i < command->resumed.stopping)
            await_stop(operation, unit);
        else if (unit)
            VEC_PUSH(&awaited, unit);
    }
    await_start(operation, &awaited);
}

void operation_begin(struct tree *tree, const struct event *event)
{
    const struct command *command = &event->command;
    if (command->resumed.began_step) {
        resume(tree, command);
        return;
    }
    unit_list named = {0};
    const char *refusal = admit(tree, command, &named);
    if (refusal) {
        answer(tree, command->id, refusal, NULL, 0);
    } else {
        struct operation *operation = create(tree, command->id, command->verb);
        apply(tree, operation, event, &named);
        if (!operation->id && !operation->spec && !operation->roll.workers.count &&
            !operation->refresh.workers.count)
            destroy(tree, operation);
    }
    VEC_FREE(&named);
}

void operations_resume(struct tree *tree)
{
    if (!tree->fallback_count || tree_is_stopping(tree))
        return;
    struct operation *operation = create(tree, 0, COMMAND_ROLL);
    operation->stage = OPERATION_FAILED;
    operation->error = xstrdup("a new supervisor took over before its roll was through");
    fallbacks_inherit(tree, &operation->roll);
}

static const char *list_names(struct tree *tree, const name_list *names)
{
    struct buf list = {0};
    for (size_t i = 0; i < names->count && i < NAMES_SHOWN; i++)
        buf_printf(&list, "%s%s", i ? ", " : "", names->items[i]);
    if (names->count > NAMES_SHOWN)
        buf_printf(&list, " and %zu more", names->count - NAMES_SHOWN);
    const char *text = step_text(tree, "%s", buf_text(&list));
    buf_free(&list);
    return text;
}

/* For all that it has rolled back so far, but for what is restarted. */
static void plan_way_back(struct tree *tree, struct operation *operation)
{
    unit_list sections = {0};
    VEC_EACH (name, &operation->rolled_back) {
        struct unit *unit = unit_find(tree, *name);
        if (unit && unit->fallback && !unit->fallback->is_of_restart)
            VEC_PUSH(&sections, unit);
    }
    roll_free(tree, &operation->roll);
    roll_plan(tree, &operation->roll, ROLL_FOR_FAILURE, &sections);
    VEC_FREE(&sections);
}

/*
 * From here on it waits only for the old version to return, and for the verdict on what its reload
 * restarted. It comes here again for each of those that fails.
 */
static void roll_back(struct tree *tree, struct operation *operation)
{
    unit_list sections = {0}, awaited = {0};
    fallbacks_enforce(tree, &operation->roll, &sections, &awaited);
    if (!operation->rolled_back.count) {
        table_free(&operation->starting);
        VEC_FREE_ALL(&operation->to_start);
    }
    operation->stage = OPERATION_AWAITING;
    operation->began_step = tree->step;
    operation->stopped = operation->to_stop.count;
    operation->started = 0;
    await_start(operation, &awaited);
    VEC_EACH (unit, &sections)
        VEC_PUSH(&operation->rolled_back, xstrdup((*unit)->node.name));
    plan_way_back(tree, operation);
    if (!sections.count)
        return;
    /* Sockets and the like are set by the whole config. */
    emit(tree, (struct effect){.kind = EFFECT_UPDATED, .node = &tree->root->node});
    bool is_long = operation->roll.workers.count;
    VEC_EACH (unit, &sections)
        is_long |= (*unit)->fallback->is_of_restart;
    /* A command that is about to say the same needs no word of a wait. */
    if (is_long || !operation->id)
        emit(tree, (struct effect){.kind = EFFECT_AWAITED,
                                   .node = &sections.items[0]->node,
                                   .text = step_text(tree, "rolling back %s: %s",
                                                     list_names(tree, &operation->rolled_back),
                                                     operation->error)});
    VEC_FREE(&sections);
}

static void finish(struct tree *tree, struct operation *operation)
{
    if (operation->error) {
        const char *names = list_names(tree, &operation->rolled_back);
        finish_failing(tree, operation, *names ? step_text(tree, "; rolled back %s", names) : "");
        return;
    }
    if (has_roll(operation))
        fallbacks_drop(tree, &operation->roll);
    answer(tree, operation->id, NULL, NULL, 0);
    destroy(tree, operation);
}

static bool have_all_stopped(const struct tree *tree, struct operation *operation)
{
    for (; operation->stopped < operation->to_stop.count; operation->stopped++) {
        const struct unit *unit = unit_find(tree, operation->to_stop.items[operation->stopped]);
        if (unit && unit->going_down)
            return false;
    }
    return true;
}

static bool has_run_since(const struct operation *operation, const struct unit *job)
{
    return unit_is_scheduled(job) && job->ready_step > operation->began_step;
}

static bool is_settled(const struct tree *tree, const struct operation *operation,
                       const struct unit *unit)
{
    if (!unit || unit->leaving)
        return true;
    bool is_start = operation->verb == COMMAND_START || operation->verb == COMMAND_RESTART;
    /* A one-shot is not done until what it left is gone. */
    if ((unit->succeeded || has_run_since(operation, unit)) && unit->launch && unit->launch->exited)
        return false;
    if (unit_is_scheduled(unit))
        return !is_start || has_run_since(operation, unit);
    bool got_ready = unit->ready_step > operation->began_step || unit_is_available(unit);
    if (got_ready && !verdict_is_open(tree, unit))
        return true;
    /* Only a start must get past what an operator holds back. */
    if (is_start)
        return false;
    /* But a working version is not given up for one that was stopped before it got ready. */
    if (!operation->error && unit_fate(unit) == GOAL_STOPPED &&
        fallback_is_for_restart(&operation->roll, unit))
        return false;
    return !unit_is_coming(unit) || unit->hope == HOPE_HELD;
}

/* The first unit that has yet to get ready, or null. */
static struct unit *first_unready(const struct tree *tree, struct operation *operation)
{
    for (; operation->started < operation->to_start.count; operation->started++) {
        struct unit *unit = unit_find(tree, operation->to_start.items[operation->started]);
        if (!is_settled(tree, operation, unit))
            return unit;
    }
    return NULL;
}

static bool advance_reload(struct tree *tree, struct operation *operation)
{
    unit_list awaited = {0};
    if (operation->stage == OPERATION_QUEUED) {
        operation->stage = OPERATION_CLEARING;
        reload_begin(tree, operation->spec, &operation->roll, &awaited);
    } else if (reload_is_due(tree)) {
        operation->stage = OPERATION_AWAITING;
        operation->began_step = tree->step;
        reload_finish(tree, operation->spec, &awaited);
        spec_release(operation->spec);
        operation->spec = NULL;
        UNIT_EACH (unit, tree->root)
            if (unit->leaving)
                await_stop(operation, unit);
        roll_plan(tree, &operation->roll, ROLL_FOR_RELOAD, NULL);
        operation->roll.restarted = &operation->starting;
    } else {
        return false;
    }
    await_start(operation, &awaited);
    return true;
}

/* If one has failed, so has the operation, which is then gone. */
static bool have_all_reloaded(struct tree *tree, struct operation *operation)
{
    struct refresh *refresh = &operation->refresh;
    const char *error = refresh_advance(tree, refresh);
    if (!error)
        return refresh->done == refresh->workers.count;
    if (refresh->workers.count > 1)
        error = step_text(tree, "%s; the reload stopped with %zu of %zu done", error, refresh->done,
                          refresh->workers.count);
    fail(tree, operation, error, unit_find(tree, refresh->workers.items[refresh->done]),
         refresh->errand);
    return false;
}

/* Returns whether it changed the tree. */
static bool advance(struct tree *tree, struct operation *operation)
{
    if (!have_all_stopped(tree, operation) || !have_all_reloaded(tree, operation))
        return false;
    /* Bad processes that serve are replaced without waiting for any restart. */
    bool rolls_first = operation->error && operation->roll.done < operation->roll.workers.count;
    struct unit *unit = rolls_first ? NULL : first_unready(tree, operation);
    if (unit) {
        bool is_ready = unit_is_ready(unit) || has_run_since(operation, unit);
        if (is_ready && verdict_is_open(tree, unit))
            timer_arm(&tree->timers, &operation->trial, verdict_proven_at(unit->launch));
        else if (!is_ready && (!unit_is_coming(unit) || unit->hope != HOPE_COMING))
            fail_as_stuck(tree, operation, unit);
        return false;
    }
    switch (roll_advance(tree, &operation->roll)) {
    case ROLL_WAITING:
        break;
    case ROLL_ACTED:
        return true;
    case ROLL_STUCK:
        fail_as_stuck(tree, operation, roll_current(tree, &operation->roll));
        break;
    case ROLL_OVERTAKEN:
        fail(tree, operation, "a later reload took over", NULL, 0);
        break;
    case ROLL_DONE:
        if (rolls_first)
            return true;
        finish(tree, operation);
        break;
    }
    return false;
}

bool operations_owe_rollback(const struct tree *tree)
{
    LIST_EACH (entry, &tree->operations)
        if (CONTAINER_OF(entry, struct operation, entry)->stage == OPERATION_FAILED)
            return true;
    return false;
}

bool operations_advance(struct tree *tree)
{
    bool is_reloading = false;
    LIST_EACH (entry, &tree->operations) {
        struct operation *operation = CONTAINER_OF(entry, struct operation, entry);
        if (tree_is_stopping(tree) && operation->verb != COMMAND_STOP) {
            reload_cancel(tree);
            fail(tree, operation,
                 step_text(tree, "Coppice is shutting down: %s", tree->exit_cause->text), NULL, 0);
        } else if (operation->stage == OPERATION_AWAITING) {
            if (advance(tree, operation))
                return true;
        } else if (operation->stage == OPERATION_FAILED) {
            roll_back(tree, operation);
            return true;
        } else if (!is_reloading) {
            is_reloading = true;
            if (advance_reload(tree, operation))
                return true;
        }
    }
    return operations_owe_rollback(tree) || !list_is_empty(&tree->queue);
}

/* It is among the units that the operation starts, or those wait for it. */
static bool depends_on(const struct tree *tree, const struct operation *operation,
                       const struct unit *unit)
{
    if (table_get_name(&operation->starting, unit->node.name))
        return true;
    const struct unit *waiter =
        operation->roll.has_begun ? roll_current(tree, &operation->roll) : NULL;
    if (operation->started < operation->to_start.count)
        waiter = unit_find(tree, operation->to_start.items[operation->started]);
    /* Mid-step a blocker may be out of date, so the walk is bounded. */
    for (size_t steps = tree->units.count; waiter && steps; steps--)
        if ((waiter = waiter->blocker) == unit)
            return true;
    return false;
}

void operations_note_crash(struct tree *tree, const struct launch *launch)
{
    struct unit *unit = launch->unit;
    bool is_abnormal = !launch->exited || unit->ends->end.abnormal;
    bool was_ready = launch->stage == STAGE_READY;
    bool was_brief = was_ready && launch->section->worker.ready == READY_SPAWN &&
                     tree->now < verdict_proven_at(launch) &&
                     (is_abnormal || unit_always_returns(unit));
    const char *error = launch->cause->text;
    if (was_brief && tree->operation_count)
        error = step_text(tree, "%s after %s, short of its min_uptime of %s", error,
                          duration_rough(tree->now - launch->started_at).text,
                          duration_exact(unit->node.section->min_uptime_ms).text);
    LIST_EACH (entry, &tree->operations) {
        struct operation *operation = CONTAINER_OF(entry, struct operation, entry);
        if (operation->stage != OPERATION_AWAITING)
            continue;
        bool is_failed_start =
            (!was_ready || was_brief) && launch == unit->launch &&
            operation->started < operation->to_start.count + operation->roll.has_begun &&
            depends_on(tree, operation, unit);
        bool has_relapsed = is_abnormal && launch == unit->launch &&
                            unit->ready_step > operation->began_step &&
                            table_get_name(&operation->starting, unit->node.name);
        if (is_failed_start || has_relapsed || roll_is_trying(tree, &operation->roll, launch) ||
            (is_abnormal && roll_has_put_in(&operation->roll, launch)) ||
            ((is_abnormal || was_brief) && fallback_watches(&operation->roll, launch)))
            fail(tree, operation, step_text(tree, "%s", error), unit, launch->number);
    }
}
