#include "core/fallback.h"

#include "core/reload_action.h"
#include "core/roll.h"
#include "spec/release.h"

static bool same_links(const char *a, const char *b)
{
    return !strcmp(a ? a : "", b ? b : "");
}

static void set_links(char **holder, const char *links)
{
    free(*holder);
    *holder = links && *links ? xstrdup(links) : NULL;
}

struct fallback *fallback_set(struct tree *tree, struct unit *unit, const struct section *section)
{
    spec_retain(section->spec);
    if (unit->fallback) {
        spec_release(unit->fallback->section->spec);
    } else {
        unit->fallback = xcalloc(1, sizeof *unit->fallback);
        tree->fallback_count++;
    }
    unit->fallback->section = section;
    return unit->fallback;
}

void fallback_free(struct tree *tree, struct unit *unit)
{
    if (!unit->fallback)
        return;
    spec_release(unit->fallback->section->spec);
    free(unit->fallback->links);
    free(unit->fallback);
    unit->fallback = NULL;
    tree->fallback_count--;
}

void fallback_keep(struct tree *tree, struct roll *roll, struct unit *worker)
{
    struct unit *unit = worker->node.instance ? unit_parent(worker) : worker;
    struct fallback *fallback = unit->fallback;
    const struct launch *launch = worker->launch;
    bool is_reload = roll->purpose == ROLL_FOR_RELOAD;
    if (!launch || (!launch->pid && !is_reload) || (!fallback && unit_is_one_shot(worker)))
        return;
    step_note_change(tree, unit);
    if (!fallback || fallback->is_in_force) {
        const struct section *worked = is_reload ? launch->section : unit->node.section;
        fallback = fallback_set(tree, unit, fallback ? fallback->section : worked);
        fallback->is_in_force = fallback->is_of_restart = false;
        fallback->has_moved = fallback->release != 0;
        fallback->since = tree->last_launch;
        fallback->roll = roll;
        if (!fallback->release) {
            fallback->release = launch->release;
            set_links(&fallback->links, launch->links);
        }
    }
    if (is_reload) {
        fallback->roll = roll;
        fallback->is_of_reload = true;
        fallback->is_of_restart = false;
    }
}

/* In a loop of crashes, a worker that is ready once it is spawned is often up. */
static bool was_working(const struct tree *tree, const struct unit *worker)
{
    const struct end *last = node_end(&worker->node, 0);
    return worker->launch && worker->launch->stage == STAGE_READY &&
           !(last && last->is_failed_start && node_is_on_trial(&worker->node, tree->now));
}

void fallback_keep_for_restart(struct tree *tree, struct roll *roll, struct unit *worker)
{
    if (was_working(tree, worker))
        fallback_keep(tree, roll, worker);
    struct fallback *fallback = fallback_of(worker);
    if (!fallback || fallback->is_in_force)
        return;
    step_note_change(tree, worker->node.instance ? unit_parent(worker) : worker);
    fallback->roll = roll;
    fallback->is_of_reload = fallback->is_of_restart = true;
}

static bool keeps_a_process(const struct unit *top)
{
    for (const struct unit *unit = top; unit; unit = unit_next(unit, top))
        if (unit->launch && !unit->launch->cause)
            return true;
    return false;
}

/* The file or the link has been put back, so there is nothing left to hold off. */
static bool is_what_was_loaded(const struct unit *unit)
{
    const struct fallback *fallback = unit->fallback;
    return fallback->is_in_force &&
           (fallback->is_of_reload ||
            section_compare_run(fallback->section, fallback->release, fallback->links,
                                unit->node.section, NULL) != SECTION_RESTART);
}

static bool is_spent(const struct unit *unit)
{
    bool has_lost_front = unit->fallback->section->front && !unit->node.section->front;
    return !keeps_a_process(unit) || has_lost_front || is_what_was_loaded(unit);
}

void fallback_follow_reload(struct tree *tree, struct roll *roll)
{
    UNIT_EACH (unit, tree->root) {
        struct fallback *fallback = unit->fallback;
        if (!fallback)
            continue;
        bool is_restarting = fallback->is_of_restart && !fallback->is_in_force;
        if (is_restarting ? !reload_can_undo(fallback->section, unit->node.section)
                          : is_spent(unit))
            fallback_free(tree, unit);
        else if (!fallback->is_of_reload)
            fallback_set(tree, unit, unit->node.section);
        else if (!is_restarting) /* which stays with the reload that awaits it */
            fallback->roll = roll;
    }
}

/* In its section, since the roll began. The deploy may have removed what the old version needs. */
static bool has_failed_a_start(const struct unit *worker)
{
    const struct unit *top = worker->node.instance ? unit_parent(worker) : worker;
    for (const struct unit *unit = top; unit; unit = unit_next(unit, top)) {
        const struct end *last = node_end(&unit->node, 0);
        if (last && last->is_failed_start && last->launch > top->fallback->since)
            return true;
    }
    return false;
}

void fallback_hold_back(const struct tree *tree, struct launch *launch)
{
    const struct fallback *fallback = fallback_of(launch->unit);
    if (!fallback || !fallback->roll || tree_is_stopping(tree) ||
        !roll_hold_back(tree, fallback->roll, launch->unit) || has_failed_a_start(launch->unit))
        return;
    launch_set_section(launch, fallback->section);
    launch->release = fallback->release;
    set_links(&launch->links, fallback->links);
}

bool fallback_pins(const struct launch *launch)
{
    const struct fallback *fallback = fallback_of(launch->unit);
    const struct launch *owner = launch->patron ? launch->patron : launch;
    return fallback && launch->section == fallback->section &&
           (fallback->is_in_force || owner->number <= fallback->since ||
            (owner->release == fallback->release && same_links(owner->links, fallback->links)));
}

void fallback_note_links(struct tree *tree, struct launch *launch, const char *links)
{
    struct fallback *fallback = fallback_of(launch->unit);
    set_links(&launch->links, links);
    if (!fallback || !links || same_links(links, fallback->links))
        return;
    fallback->has_moved = true;
    step_note_change(tree, launch->unit->node.instance ? unit_parent(launch->unit) : launch->unit);
}

/* A rolling restart follows the links again, but only a reload takes up the file. */
static void drop(struct tree *tree, struct unit *unit)
{
    struct fallback *fallback = unit->fallback;
    step_note_change(tree, unit);
    if (unit->node.section->spec == tree->spec) {
        fallback_free(tree, unit);
        return;
    }
    fallback->is_in_force = true;
    fallback->roll = NULL;
    fallback->release = 0;
    set_links(&fallback->links, NULL);
}

void fallbacks_drop(struct tree *tree, const struct roll *roll)
{
    for (struct unit *unit = tree->root; unit && tree->fallback_count;
         unit = unit_next(unit, tree->root))
        if (unit->fallback && unit->fallback->roll == roll)
            drop(tree, unit);
}

void fallbacks_inherit(struct tree *tree, struct roll *roll)
{
    UNIT_EACH (unit, tree->root) {
        struct fallback *fallback = fallback_of(unit);
        if (fallback &&
            (!fallback->is_in_force || (unit->launch && fallback_rejects(unit->launch))))
            fallback->roll = roll;
    }
}

/* Only a link has moved. So the new config stays, and it is the release that goes back. */
static void take_up_config(struct tree *tree, struct unit *top)
{
    const struct section *old = top->fallback->section;
    UNIT_EACH (unit, top) {
        if (unit->launch && unit->launch->section == old)
            launch_set_section(unit->launch, top->node.section);
        if (unit->spare && unit->spare->section == old)
            launch_set_section(unit->spare, top->node.section);
    }
    fallback_set(tree, top, top->node.section)->is_of_reload = false;
}

static bool is_down(const struct unit *top)
{
    for (const struct unit *unit = top; unit; unit = unit_next(unit, top))
        if (unit_is_worker(unit) && fallback_would_start(unit) &&
            (!unit->launch || unit->launch->cause))
            return true;
    return false;
}

bool fallbacks_are_due(const struct tree *tree, const struct roll *roll)
{
    for (const struct unit *unit = tree->root; unit && tree->fallback_count;
         unit = unit_next(unit, tree->root))
        if (unit->fallback && unit->fallback->roll == roll && is_down(unit))
            return true;
    return false;
}

void fallbacks_enforce(struct tree *tree, const struct roll *roll, unit_list *sections,
                       unit_list *awaited)
{
    for (struct unit *unit = tree->root; unit && tree->fallback_count;
         unit = unit_next(unit, tree->root)) {
        struct fallback *fallback = unit->fallback;
        if (!fallback || fallback->roll != roll)
            continue;
        bool is_config_new = fallback->section != unit->node.section;
        if (!fallback->is_in_force && !is_config_new && !fallback->has_moved) {
            drop(tree, unit);
            continue;
        }
        if (fallback->is_of_restart) {
            UNIT_EACH (worker, unit)
                if (unit_is_worker(worker))
                    VEC_PUSH(awaited, worker);
            if (!fallback->is_in_force && !is_down(unit) && unit_fate(unit) != GOAL_STOPPED &&
                !release_find_move(fallback->section, fallback->links, unit->node.section).size)
                continue;
        }
        if (is_config_new && fallback->release &&
            section_reads_same(fallback->section, unit->node.section))
            take_up_config(tree, unit);
        step_note_change(tree, unit);
        fallback->is_in_force = true;
        fallback->roll = NULL;
        reload_revert(tree, unit);
        VEC_PUSH(sections, unit);
    }
}

bool fallback_is_for_restart(const struct roll *roll, const struct unit *unit)
{
    const struct fallback *fallback = fallback_of(unit);
    return fallback && fallback->is_of_restart && fallback->roll == roll;
}

bool fallback_watches(const struct roll *roll, const struct launch *launch)
{
    return fallback_is_for_restart(roll, launch->unit) && launch == launch->unit->launch &&
           launch->number > fallback_of(launch->unit)->since;
}

bool fallback_rejects(const struct launch *launch)
{
    const struct fallback *fallback = fallback_of(launch->unit);
    if (!fallback || !fallback->is_in_force)
        return false;
    return launch->section != fallback->section ||
           (fallback->release && launch->pid && launch->number > fallback->since &&
            !same_links(launch->links, fallback->links));
}

bool node_is_rolled_back(const struct node *node)
{
    return fallback_is_in_force(unit_of(node));
}

const struct section *tree_section_in_force(const struct tree *tree, const struct section *section)
{
    const struct unit *unit = tree->fallback_count ? unit_find(tree, section->name) : NULL;
    return unit && section->spec == tree->spec ? unit->node.section : section;
}

const struct spec *tree_earlier_spec(const struct tree *tree)
{
    for (const struct unit *unit = tree->root; unit && tree->fallback_count;
         unit = unit_next(unit, tree->root))
        if (unit->node.section->spec != tree->spec)
            return unit->node.section->spec;
    return NULL;
}
