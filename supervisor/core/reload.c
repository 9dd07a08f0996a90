/*
 * A reload has two halves. What must go is stopped under the old config, in the old order. Only
 * then does the new config take over, so the two graphs are never mixed.
 */
#include "core/reload.h"

#include "core/internal.h"

/* The section that carries on where `old` leaves off, or null. */
static const struct section *successor(const struct spec *spec, const struct section *old)
{
    if (!*old->name)
        return spec->sections.items[0];
    const struct section *section = spec_find(spec, old->name);
    return section && section->kind == old->kind ? section : NULL;
}

static bool has_moved(const struct section *old, const struct section *new)
{
    return old->parent && strcmp(old->parent->name, new->parent->name) != 0;
}

/* Remembers its last answer, because a pool's routees all ask the same. */
struct comparer {
    const struct section *old;
    bool differs;
};

static bool needs_new_process(struct comparer *comparer, const struct section *old,
                              const struct section *new)
{
    if (comparer->old != old) {
        comparer->old = old;
        comparer->differs = section_compare(old, new, NULL) == SECTION_RESTART ||
                            (old->worker.ready == READY_EXIT) != (new->worker.ready == READY_EXIT);
    }
    return comparer->differs;
}

/* After a roll that failed, a process may run an older section than its worker has. */
static const struct section *running_section(const struct unit *unit)
{
    return unit->launch ? unit->launch->section : unit->node.section;
}

static bool listens_on(const struct section *section, const struct address *address)
{
    VEC_EACH (own, &section->listen)
        if (!strcmp(own->text, address->text))
            return true;
    return false;
}

/* The new process may bind the address itself, or need its port on another host. */
static bool needs_old_socket_closed(const struct section *old, const struct section *new)
{
    if (old->listen.count && !new->listen.count)
        return true;
    VEC_EACH (held, &old->listen)
        VEC_EACH (wanted, &new->listen)
            if (held->kind == ADDRESS_TCP && wanted->kind == ADDRESS_TCP &&
                held->port == wanted->port && !listens_on(new, held) && !listens_on(old, wanted))
                return true;
    return false;
}

static bool can_roll(const struct unit *worker, const struct section *new)
{
    return unit_can_overlap(worker) && unit_is_ready(worker) && new->worker.ready != READY_EXIT &&
           (new->kind == SECTION_POOL || new->listen.count) &&
           !needs_old_socket_closed(running_section(worker), new);
}

/* What happens to the unit itself, leaving its members aside. */
static enum reload_action action_for(struct comparer *comparer, const struct unit *unit,
                                     const struct section *new)
{
    if (!new)
        return RELOAD_REMOVE;
    if (!unit->node.instance && has_moved(unit->node.section, new))
        return RELOAD_RESTART;
    if (!unit_is_worker(unit) || !needs_new_process(comparer, running_section(unit), new))
        return RELOAD_UPDATE;
    return can_roll(unit, new) ? RELOAD_ROLL : RELOAD_RESTART;
}

/* New settings deserve another try, even for what had ended or given up. */
static void restart(struct tree *tree, struct unit *unit, struct cause *cause)
{
    struct unit *top = unit;
    for (struct unit *level = unit; level; level = unit_parent(level))
        if (goal_is_end(level->goal))
            top = level;
    outage_doom(tree, top, cause);
    goal_renew(tree, top, cause);
    unit->streak = 0;
}

void reload_begin(struct tree *tree, const struct spec *spec, unit_list *awaited)
{
    struct cause *cause =
        cause_new(tree, CAUSE_RELOAD, tree->root, NULL, "the config was reloaded");
    struct comparer comparer = {0};
    UNIT_EACH (unit, tree->root) {
        enum reload_action action =
            action_for(&comparer, unit, successor(spec, unit->node.section));
        if (action == RELOAD_REMOVE) {
            unit->leaving = true;
            outage_doom(tree, unit, cause);
        } else if (action == RELOAD_RESTART && !unit->leaving) {
            restart(tree, unit, cause);
        }
    }
    tree->reload_outage = outage_close(tree, spec);
    UNIT_EACH (unit, tree->root)
        if (unit->outage && unit->cause->incident == cause->incident)
            VEC_PUSH(awaited, unit);
    cause_release(cause);
}

bool reload_is_due(const struct tree *tree)
{
    return !tree->reload_outage || !tree->reload_outage->doomed;
}

void reload_cancel(struct tree *tree)
{
    struct outage *outage = tree->reload_outage;
    tree->reload_outage = NULL;
    if (outage && !outage->doomed)
        outage_release(tree, outage);
}

static void update_launches(struct tree *tree, struct comparer *comparer, struct unit *worker,
                            struct cause *cause)
{
    const struct section *section = worker->node.section;
    struct launch *launch = worker->launch, *newcomer = worker->spare;
    if (launch && !needs_new_process(comparer, launch->section, section))
        launch_set_section(launch, section);
    if (!newcomer || newcomer->cause)
        return;
    if (needs_new_process(comparer, newcomer->section, section)) {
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
    if (unit->goal == GOAL_UNSTARTED && !old->autostart && new->autostart)
        unit->goal = unit_first_goal(unit);
    else if (unit->goal == GOAL_IDLE && !new->on_demand)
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

void reload_finish(struct tree *tree, struct spec *spec, unit_list *awaited)
{
    struct spec *old_spec = spec_retain(tree->spec);
    graph_adopt(tree, spec);
    reload_cancel(tree);

    struct cause *cause =
        cause_new(tree, CAUSE_RELOAD, tree->root, NULL, "the config was reloaded");
    struct comparer comparer = {0};
    unit_list needy = {0};
    UNIT_EACH (unit, tree->root) {
        const struct section *old = successor(old_spec, unit->node.section);
        if (!old || update_goal(tree, unit, old))
            await_all(unit, awaited);
        else if (unit->required.count &&
                 section_compare(old, unit->node.section, NULL) != SECTION_SAME)
            VEC_PUSH(&needy, unit);
        if (unit_is_worker(unit))
            update_launches(tree, &comparer, unit, cause);
        else if (old && unit->node.kind == NODE_POOL)
            graph_resize_pool(tree, unit, size_after_reload(unit, old), awaited);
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

static void add_step(reload_plan *plan, enum reload_action action, const struct section *section,
                     char *reason)
{
    VEC_PUSH(plan, (struct reload_step){action, section->kind, xstrdup(section->name), reason});
}

/* A pool's action is that of its routees, and rolling is what a user needs to know of. */
static enum reload_action action_for_section(const struct unit *unit, const struct section *new,
                                             const struct section **running)
{
    struct comparer comparer = {0};
    enum reload_action action = action_for(&comparer, unit, new);
    *running = action == RELOAD_UPDATE ? unit->node.section : running_section(unit);
    if (action != RELOAD_UPDATE || unit->node.kind != NODE_POOL)
        return action;
    VEC_EACH (routee, &unit->node.members) {
        enum reload_action own = action_for(&comparer, unit_of(*routee), new);
        if (own != RELOAD_UPDATE && action != RELOAD_ROLL) {
            action = own;
            *running = running_section(unit_of(*routee));
        }
    }
    return action;
}

static void plan_section(const struct tree *tree, const struct section *new, reload_plan *plan,
                         unit_list *restarted)
{
    const struct section *old = successor(tree->spec, new);
    if (!old) {
        add_step(plan, RELOAD_ADD, new, xstrdup(""));
        return;
    }
    struct unit *unit = new->kind == SECTION_ROUTER ? NULL : unit_find(tree, new->name);
    enum reload_action action = unit ? action_for_section(unit, new, &old) : RELOAD_UPDATE;
    struct buf keys = {0};
    if (section_compare(old, new, &keys) == SECTION_SAME && action == RELOAD_UPDATE) {
        buf_free(&keys);
        return;
    }
    if (action == RELOAD_RESTART) {
        /* What is stopped or idle stays so. */
        if (unit_is_coming(unit) || goal_is_end(unit_fate(unit)))
            VEC_PUSH(restarted, unit);
        else
            action = RELOAD_UPDATE;
    }
    add_step(plan, action, new, buf_take(&keys));
}

/* One line for each name: what goes down anyway is neither rolled nor updated in place. */
static void plan_restart_of_requirer(reload_plan *plan, size_t own_steps, const struct unit *unit,
                                     const struct unit *required)
{
    for (struct reload_step *step = plan->items; step < plan->items + own_steps; step++) {
        if (strcmp(step->name, unit->node.name) != 0)
            continue;
        if (step->action == RELOAD_REMOVE)
            return;
        char *keys = step->reason;
        step->action = RELOAD_RESTART;
        step->reason = xasprintf("%s; requires %s", keys, required->node.name);
        free(keys);
        return;
    }
    add_step(plan, RELOAD_RESTART, unit->node.section,
             xasprintf("requires %s", required->node.name));
}

static void plan_restart_of_members(const struct tree *tree, const struct table *restarted,
                                    reload_plan *plan)
{
    VEC_EACH (step, plan) {
        const struct unit *unit = step->action == RELOAD_ROLL ? unit_find(tree, step->name) : NULL;
        for (; unit; unit = unit_parent(unit))
            if (table_get_name(restarted, unit->node.name))
                step->action = RELOAD_RESTART;
    }
}

/* Whatever requires a restarted unit goes down with it. */
static void plan_requirers(const struct tree *tree, const struct spec *spec, unit_list *restarted,
                           reload_plan *plan)
{
    size_t own_steps = plan->count;
    struct table seen = {0};
    VEC_EACH (unit, restarted)
        table_put_name(&seen, (*unit)->node.name, *unit);
    for (size_t i = 0; i < restarted->count; i++) {
        struct unit *top = restarted->items[i];
        UNIT_EACH (fallen, top) {
            if (fallen != top && fallen->succeeded)
                continue;
            VEC_EACH (it, &fallen->requirers) {
                struct unit *unit = *it;
                if (unit->phase == PHASE_DOWN || table_get_name(&seen, unit->node.name) ||
                    !outage_still_requires(spec, unit, fallen))
                    continue;
                table_put_name(&seen, unit->node.name, unit);
                VEC_PUSH(restarted, unit);
                plan_restart_of_requirer(plan, own_steps, unit, fallen);
            }
        }
    }
    plan_restart_of_members(tree, &seen, plan);
    table_free(&seen);
}

void reload_plan_make(const struct tree *tree, const struct spec *spec, reload_plan *plan)
{
    VEC_EACH (old, &tree->spec->sections)
        if (*(*old)->name && !successor(spec, *old))
            add_step(plan, RELOAD_REMOVE, *old, xstrdup(""));
    unit_list restarted = {0};
    VEC_EACH (new, &spec->sections)
        plan_section(tree, *new, plan, &restarted);
    plan_requirers(tree, spec, &restarted, plan);
    VEC_FREE(&restarted);
}

void reload_plan_free(reload_plan *plan)
{
    VEC_EACH (step, plan) {
        free(step->name);
        free(step->reason);
    }
    VEC_FREE(plan);
}

const char *reload_action_name(enum reload_action action)
{
    static const char *const names[] = {
        [RELOAD_REMOVE] = "remove", [RELOAD_ADD] = "add",       [RELOAD_RESTART] = "restart",
        [RELOAD_ROLL] = "roll",     [RELOAD_UPDATE] = "update",
    };
    return names[action];
}
