/*
 * A reload has two halves. What must go is stopped under the old config, in the old order. Only
 * then does the new config take over, so the two graphs are never mixed.
 */
#include "core/fallback.h"
#include "core/reload_action.h"

/* New settings deserve another try, even for what had ended or given up. */
static void restart(struct tree *tree, struct unit *unit, struct cause *cause)
{
    struct unit *top = unit;
    for (struct unit *level = unit; level; level = unit_parent(level))
        if (goal_is_end(level->goal))
            top = level;
    outage_take_down(tree, top, cause);
    goal_renew(tree, top, cause);
    unit->streak = 0;
}

static bool must_stop(const struct unit *unit, bool takes_messages)
{
    return unit->going_down && unit->launch &&
           (unit->launch->section->protocol != PROTOCOL_NONE) == takes_messages;
}

/* The others then find a job in their way, if there is one, and run on until it ends. */
static void put_jobs_first(struct tree *tree)
{
    bool may_have_jobs = false;
    UNIT_EACH (unit, tree->root)
        may_have_jobs |= must_stop(unit, true);
    UNIT_EACH (unit, tree->root)
        if (may_have_jobs && must_stop(unit, false))
            order_touch(tree, unit);
}

/* For all that will return in a new version, even if it goes down for another reason. */
static void keep_fallbacks(struct tree *tree, const struct spec *spec, struct roll *roll,
                           unit_list *awaited)
{
    struct comparer comparer = {0};
    UNIT_EACH (unit, tree->root) {
        if (!unit_is_worker(unit) || !unit->going_down || unit->leaving)
            continue;
        const struct section *new = reload_successor(spec, unit->node.section);
        if (!reload_needs_new_process(&comparer, reload_running_edition(unit), new))
            continue;
        fallback_keep_for_restart(tree, roll, unit);
        VEC_PUSH(awaited, unit);
    }
}

void reload_begin(struct tree *tree, const struct spec *spec, struct roll *roll, unit_list *awaited)
{
    struct cause *cause =
        cause_new(tree, CAUSE_RELOAD, tree->root, NULL, "the config was reloaded");
    struct comparer comparer = {0};
    UNIT_EACH (unit, tree->root) {
        enum reload_action action =
            reload_action_for(&comparer, unit, reload_successor(spec, unit->node.section));
        if (action == RELOAD_REMOVE) {
            unit->leaving = true;
            outage_take_down(tree, unit, cause);
        } else if (action == RELOAD_RESTART && !unit->leaving) {
            restart(tree, unit, cause);
        }
    }
    tree->reload_outage = outage_close(tree, spec);
    UNIT_EACH (unit, tree->root)
        if (unit->outage && unit->cause->incident == cause->incident)
            VEC_PUSH(awaited, unit);
    keep_fallbacks(tree, spec, roll, awaited);
    put_jobs_first(tree);
    cause_release(cause);
}

bool reload_is_due(const struct tree *tree)
{
    return !tree->reload_outage || !tree->reload_outage->going_down;
}

void reload_cancel(struct tree *tree)
{
    struct outage *outage = tree->reload_outage;
    tree->reload_outage = NULL;
    if (outage && !outage->going_down)
        outage_release(tree, outage);
}

static void update_launches(struct tree *tree, struct comparer *comparer, struct unit *worker,
                            struct cause *cause)
{
    const struct section *section = worker->node.section;
    struct launch *launch = worker->launch, *newcomer = worker->spare;
    if (launch && !reload_needs_new_process(comparer, edition_of(launch), section))
        launch_set_section(launch, section);
    if (!newcomer || newcomer->cause)
        return;
    if (reload_needs_new_process(comparer, edition_of(newcomer), section)) {
        cause_hold(&newcomer->cause, cause);
        launch_stop(tree, newcomer);
    } else {
        launch_set_section(newcomer, section);
    }
}

static size_t size_after_reload(const struct unit *pool, const struct section *old)
{
    const struct section *new = pool->node.section;
    size_t size = node_size(&pool->node);
    if (old->min_size == new->min_size && old->max_size == new->max_size)
        return size;
    return size < new->min_size ? new->min_size : size > new->max_size ? new->max_size : size;
}

/* Follows the keys that decide whether, and when, the unit runs. Returns whether it now starts. */
static bool update_goal(struct tree *tree, struct unit *unit, const struct section *old)
{
    const struct section *new = unit->node.section;
    if (unit_is_worker(unit) && goal_is_end(unit->goal) && old->every_ms != new->every_ms) {
        timer_cancel(&tree->timers, &unit->timer);
        if (new->every_ms)
            goal_schedule(tree, unit, unit->ends ? unit->ends->end.started_at : tree->now);
    }
    if (unit_is_worker(unit))
        turns_update(tree, unit, old);
    if (unit->goal == GOAL_UNSTARTED && !section_boots(old) && section_boots(new))
        unit->goal = unit_first_goal(unit);
    else if (unit->goal == GOAL_IDLE && !unit_is_scheduled(unit) &&
             (!new->on_demand || unit->node.instance))
        unit->goal = GOAL_RUN;
    else
        return false;
    return true;
}

static void await_all(struct unit *top, unit_list *awaited)
{
    UNIT_EACH (unit, top)
        VEC_PUSH(awaited, unit);
}

/* Then the routees that it gains start in the old version, and it is the roll that awaits them. */
static bool will_roll(struct comparer *comparer, const struct unit *pool)
{
    VEC_EACH (routee, &pool->node.members) {
        const struct launch *launch = unit_of(*routee)->launch;
        if (launch && !launch->cause && !unit_is_one_shot(launch->unit) &&
            reload_needs_new_process(comparer, edition_of(launch), pool->node.section))
            return true;
    }
    return false;
}

void reload_finish(struct tree *tree, struct spec *spec, unit_list *awaited)
{
    struct spec *old_spec = spec_retain(tree->spec);
    uint64_t rolled_back = ++tree->last_mark;
    UNIT_EACH (unit, tree->root)
        if (unit->node.section->spec != old_spec)
            unit->mark = rolled_back;
    graph_adopt(tree, spec);
    reload_cancel(tree);

    struct cause *cause =
        cause_new(tree, CAUSE_RELOAD, tree->root, NULL, "the config was reloaded");
    struct comparer comparer = {0};
    unit_list needy = {0};
    UNIT_EACH (unit, tree->root) {
        const struct section *old = unit->mark == rolled_back
                                        ? fallback_of(unit)->section
                                        : reload_successor(old_spec, unit->node.section);
        if (!old || update_goal(tree, unit, old))
            await_all(unit, awaited);
        else if (unit->required.count &&
                 section_compare(old, unit->node.section, NULL) != SECTION_SAME)
            VEC_PUSH(&needy, unit);
        if (unit_is_worker(unit))
            update_launches(tree, &comparer, unit, cause);
        else if (old && unit->node.kind == NODE_POOL)
            graph_resize_pool(tree, unit, size_after_reload(unit, old),
                              will_roll(&comparer, unit) ? NULL : awaited);
    }
    VEC_EACH (unit, awaited)
        VEC_PUSH(&needy, *unit);
    size_t count = 0;
    VEC_EACH (unit, &needy)
        if (node_is_wanted(&(*unit)->node))
            needy.items[count++] = *unit;
    needy.count = count;
    goal_start_required(tree, &needy, cause);

    VEC_FREE(&needy);
    cause_release(cause);
    spec_release(old_spec);
}

/* The rest are left to a roll, which takes them one at a time. */
static bool restarts_at_once(const struct unit *worker)
{
    const struct fallback *fallback = fallback_of(worker);
    const struct launch *launch = worker->launch;
    const struct end *end = node_end(&worker->node, 0);
    if (!fallback_would_start(worker))
        return false;
    if (fallback->is_of_restart)
        return !launch || !launch->pid || launch->cause || fallback_rejects(launch);
    return !unit_is_coming(worker) && end && end->launch > fallback->since;
}

static void revert_worker(struct tree *tree, struct unit *worker, struct cause *cause)
{
    struct launch *newcomer = worker->spare;
    if (newcomer && !newcomer->cause && fallback_rejects(newcomer)) {
        cause_hold(&newcomer->cause, cause);
        launch_stop(tree, newcomer);
    }
    if (restarts_at_once(worker)) {
        worker->failed_starts = 0;
        restart(tree, worker, cause);
        outage_close(tree, NULL);
    }
}

void reload_revert(struct tree *tree, struct unit *top)
{
    const struct section *failed = top->node.section;
    struct cause *cause =
        cause_new(tree, CAUSE_RELOAD, top, NULL, "%s was rolled back", top->node.name);
    UNIT_EACH (unit, top) {
        unit->node.section = top->fallback->section;
        emit(tree, (struct effect){.kind = EFFECT_UPDATED, .node = &unit->node});
        update_goal(tree, unit, failed);
    }
    order_touch_all(tree, top);
    if (top->node.kind == NODE_POOL && !top->leaving)
        graph_resize_pool(tree, top, size_after_reload(top, failed), NULL);
    UNIT_EACH (unit, top)
        if (unit_is_worker(unit))
            revert_worker(tree, unit, cause);
    cause_release(cause);
}
