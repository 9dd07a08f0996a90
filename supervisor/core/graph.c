/* Which units exist, and the edges between them. */
#include "core/fallback.h"

static void attach(struct unit *parent, struct unit *unit)
{
    unit->node.parent = &parent->node;
    unit->position = parent->node.members.count;
    VEC_PUSH(&parent->node.members, &unit->node);
}

static struct unit *create(struct tree *tree, struct unit *parent, const struct section *section,
                           unsigned instance)
{
    struct unit *unit = xcalloc(1, sizeof *unit);
    struct node *node = &unit->node;
    if (instance || section->kind == SECTION_WORKER)
        node->kind = NODE_WORKER;
    else
        node->kind = section->kind == SECTION_POOL ? NODE_POOL : NODE_GROUP;
    node->name = instance ? xasprintf("%s.%u", section->name, instance) : xstrdup(section->name);
    node->section = section;
    node->instance = instance;
    node->state_since = tree->now;
    if (parent) {
        attach(parent, unit);
        step_note_change(tree, parent);
    }

    unit->goal = unit->node.section->is_left_out && !unit->node.instance ? GOAL_UNSTARTED
                                                                         : unit_first_goal(unit);
    node->state = unit_state(unit);
    list_init(&unit->bonds);
    unit->turn.owner = TIMER_OF_TURN;
    list_init(&unit->queued);
    list_init(&unit->waiters);
    list_init(&unit->in_outage);
    table_put_name(&tree->units, node->name, unit);
    emit(tree, (struct effect){.kind = EFFECT_ADDED, .node = node});
    order_touch(tree, unit);
    return unit;
}

/* The shell has yet to read this step's effects, so the unit's memory stays until the next. */
static void retire(struct tree *tree, struct unit *unit)
{
    outage_leave(tree, unit);
    order_wake_waiters(tree, unit);
    list_remove(&unit->queued);
    timer_cancel(&tree->timers, &unit->timer);
    timer_cancel(&tree->timers, &unit->turn);
    LIST_EACH (entry, &unit->bonds) {
        struct bond *bond = CONTAINER_OF(entry, struct bond, in_peer);
        step_note_change(tree, bond->owner->unit);
        bond_free(bond);
    }
    step_note_change(tree, unit_parent(unit));
    table_remove_name(&tree->units, unit->node.name);
    spec_retain(unit->node.section->spec);
    fallback_free(tree, unit);
    VEC_PUSH(&tree->removed, unit);
    emit(tree, (struct effect){.kind = EFFECT_REMOVED, .node = &unit->node});
}

static void free_edges(struct unit *unit)
{
    VEC_FREE(&unit->after);
    VEC_FREE(&unit->required);
    VEC_FREE(&unit->followers);
    VEC_FREE(&unit->requirers);
    VEC_FREE(&unit->linked);
}

static void destroy(struct unit *unit)
{
    free_edges(unit);
    history_free(unit);
    cause_release(unit->cause);
    cause_release(unit->giving_up);
    VEC_FREE(&unit->charges);
    VEC_FREE(&unit->node.members);
    free(unit->node.name);
    free(unit);
}

void graph_free_removed(struct tree *tree)
{
    VEC_EACH (unit, &tree->removed) {
        spec_release((*unit)->node.section->spec);
        destroy(*unit);
    }
    tree->removed.count = 0;
}

void graph_free(struct tree *tree)
{
    UNIT_EACH (unit, tree->root) {
        outage_leave(tree, unit);
        timer_cancel(&tree->timers, &unit->timer);
        timer_cancel(&tree->timers, &unit->turn);
        if (unit->launch)
            launch_free(tree, unit->launch);
        if (unit->spare)
            launch_free(tree, unit->spare);
        fallback_free(tree, unit);
    }
    struct unit *unit;
    for (size_t cursor = 0; (unit = table_next(&tree->units, &cursor));)
        destroy(unit);
    table_free(&tree->units);
}

void graph_resize_pool(struct tree *tree, struct unit *pool, size_t size, unit_list *added)
{
    size_t old_size = node_size(&pool->node);
    if (size == old_size)
        return;
    struct cause *cause = cause_new(tree, CAUSE_SCALE, pool, NULL, "%s was resized from %zu to %zu",
                                    pool->node.name, old_size, size);
    for (size_t i = size; i < old_size; i++) {
        unit_member(pool, i)->leaving = true;
        outage_take_down(tree, unit_member(pool, i), cause);
        /* Each goes by itself, so that one that is wanted back waits for no other. */
        outage_close(tree, NULL);
    }
    for (size_t i = old_size; i < size; i++) {
        struct unit *routee;
        if (i < pool->node.members.count) {
            routee = unit_member(pool, i);
            routee->leaving = false;
            routee->goal = GOAL_RUN;
            goal_renew(tree, routee, cause);
            outage_close(tree, NULL);
        } else {
            routee = create(tree, pool, pool->node.section, (unsigned)i + 1);
        }
        if (added)
            VEC_PUSH(added, routee);
    }
    cause_release(cause);
}

void graph_set_routees(struct tree *tree, struct unit *pool, size_t count)
{
    node_list *routees = &pool->node.members;
    while (routees->count < count)
        create(tree, pool, pool->node.section, (unsigned)routees->count + 1);
    while (routees->count > count)
        retire(tree, unit_member(pool, --routees->count));
}

/* From the end only, so that routee N is always the Nth member. */
void graph_trim_pool(struct tree *tree, struct unit *pool)
{
    node_list *routees = &pool->node.members;
    while (routees->count) {
        struct unit *last = unit_member(pool, routees->count - 1);
        if (!last->leaving || last->going_down)
            break;
        retire(tree, last);
        routees->count--;
    }
}

static void update(struct tree *tree, struct unit *unit, const struct section *section)
{
    unit->node.section = section;
    emit(tree, (struct effect){.kind = EFFECT_UPDATED, .node = &unit->node});
}

/* Recurses only as deep as groups may nest. */
static struct unit *adopt(struct tree *tree, struct unit *parent, const struct section *section)
{
    struct unit *unit = unit_find(tree, section->name);
    if (!unit) {
        unit = create(tree, parent, section, 0);
        for (unsigned i = 1; section->kind == SECTION_POOL && i <= section->min_size; i++)
            create(tree, unit, section, i);
    } else {
        if (parent)
            attach(parent, unit);
        update(tree, unit, section);
        if (section->kind == SECTION_POOL)
            VEC_EACH (routee, &unit->node.members)
                update(tree, unit_of(*routee), section);
    }
    if (section->kind == SECTION_GROUP) {
        unit->node.members.count = 0;
        VEC_EACH (member, &section->members)
            adopt(tree, unit, *member);
    }
    return unit;
}

static void connect(struct tree *tree, struct unit *unit)
{
    const struct section *section = unit->node.section;
    VEC_EACH (it, &section->after) {
        struct unit *other = unit_find(tree, (*it)->name);
        VEC_PUSH(&unit->after, other);
        VEC_PUSH(&other->followers, unit);
    }
    VEC_EACH (it, &section->required) {
        struct unit *other = unit_find(tree, (*it)->name);
        VEC_PUSH(&unit->required, other);
        VEC_PUSH(&other->requirers, unit);
    }
    VEC_EACH (it, &section->links) {
        struct unit *other = unit_find(tree, (*it)->name);
        VEC_PUSH(&unit->linked, other);
        VEC_PUSH(&other->linked, unit);
    }
}

/* Whatever `spec` lacks must be down and marked as leaving. */
void graph_adopt(struct tree *tree, struct spec *spec)
{
    unit_list gone = {0};
    UNIT_EACH (unit, tree->root)
        if ((unit->node.instance ? unit_parent(unit) : unit)->leaving)
            VEC_PUSH(&gone, unit);
    VEC_EACH (unit, &gone)
        order_wake_waiters(tree, *unit);
    while (gone.count)
        retire(tree, gone.items[--gone.count]);
    VEC_FREE(&gone);

    tree->root = adopt(tree, NULL, spec->sections.items[0]);
    UNIT_EACH (unit, tree->root)
        free_edges(unit);
    UNIT_EACH (unit, tree->root)
        if (!unit->node.instance)
            connect(tree, unit);
    outage_recount(tree);
    order_touch_all(tree, tree->root);

    spec_retain(spec);
    if (tree->spec)
        spec_release(tree->spec);
    tree->spec = spec;
    tree->saved.specs.count = 0;
}

/* What comes before the unit is done: its own and its ancestors' dependencies, then its members. */
static struct unit *forerunner(const struct unit *unit, size_t index)
{
    for (const struct unit *level = unit; level->node.parent; level = unit_parent(level)) {
        if (index < level->required.count)
            return level->required.items[index];
        index -= level->required.count;
        if (index < level->after.count)
            return level->after.items[index];
        index -= level->after.count;
    }
    return index < unit->node.members.count ? unit_member(unit, index) : NULL;
}

void graph_list_workers(struct tree *tree, unit_list *workers)
{
    struct visit {
        struct unit *unit;
        size_t next;
    };
    VEC(struct visit) path = {0};
    uint64_t mark = ++tree->last_mark;
    VEC_PUSH(&path, (struct visit){tree->root, 0});
    while (path.count) {
        struct visit *visit = &path.items[path.count - 1];
        struct unit *next = forerunner(visit->unit, visit->next++);
        if (!next) {
            if (unit_is_worker(visit->unit))
                VEC_PUSH(workers, visit->unit);
            path.count--;
        } else if (next->mark != mark) {
            next->mark = mark;
            VEC_PUSH(&path, (struct visit){next, 0});
        }
    }
    VEC_FREE(&path);
}
