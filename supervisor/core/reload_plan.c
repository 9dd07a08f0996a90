/* What a reload would do, for a dry run and for the report. It changes nothing. */
#include "core/reload_action.h"

static void add_step(reload_plan *plan, enum reload_action action, const struct section *section,
                     char *reason)
{
    VEC_PUSH(plan, (struct reload_step){action, section->kind, xstrdup(section->name), reason});
}

/* A pool's action is that of its routees, and rolling is what a user needs to know of. */
static enum reload_action action_for_section(const struct unit *unit, const struct section *new,
                                             struct edition *running)
{
    struct comparer comparer = {0};
    enum reload_action action = reload_action_for(&comparer, unit, new);
    *running = reload_running_edition(unit);
    if (action == RELOAD_UPDATE)
        running->section = unit->node.section;
    if (action != RELOAD_UPDATE || unit->node.kind != NODE_POOL)
        return action;
    VEC_EACH (routee, &unit->node.members) {
        enum reload_action own = reload_action_for(&comparer, unit_of(*routee), new);
        if (own != RELOAD_UPDATE && action != RELOAD_ROLL) {
            action = own;
            *running = reload_running_edition(unit_of(*routee));
        } else if (action == RELOAD_UPDATE && unit_of(*routee)->launch) {
            running->release = unit_of(*routee)->launch->release;
            running->links = unit_of(*routee)->launch->links;
        }
    }
    return action;
}

static void plan_section(const struct tree *tree, const struct section *new, reload_plan *plan,
                         unit_list *restarted)
{
    struct edition old = {.section = reload_successor(tree->spec, new)};
    if (!old.section) {
        add_step(plan, RELOAD_ADD, new, xstrdup(""));
        return;
    }
    struct unit *unit = new->kind == SECTION_ROUTER ? NULL : unit_find(tree, new->name);
    enum reload_action action = unit ? action_for_section(unit, new, &old) : RELOAD_UPDATE;
    struct buf keys = {0};
    if (section_compare_run(old.section, old.release, old.links, new, &keys) == SECTION_SAME &&
        action == RELOAD_UPDATE) {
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
        if (*(*old)->name && !reload_successor(spec, *old))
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
