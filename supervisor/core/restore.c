/* Builds a tree from what save.c wrote, and takes up its work. */
#include "core/fallback.h"
#include "core/saved_fields.h"

/* Where one unit's records are. Each runs on to the end of them all. */
struct unit_records {
    struct bytes latest;
    VEC(struct bytes) ends, charges;
};

struct restoring {
    struct tree *tree;
    const spec_list *specs;
    struct table by_name;
    VEC(void *) numbered; /* causes and outages */
    VEC(struct cause *) causes;
    bool is_broken;
};

static void **slot_for(struct restoring *restoring, uint64_t number)
{
    while (restoring->numbered.count <= number)
        VEC_PUSH(&restoring->numbered, NULL);
    return &restoring->numbered.items[number];
}

static void get_fields(struct restoring *restoring, const struct record *record,
                       const struct field *fields, void *object)
{
    restoring->is_broken |= !record_get_fields(record, fields, object);
}

static void get_cause(struct restoring *restoring, const struct record *record, const char *key,
                      struct cause **holder)
{
    cause_hold(holder, *slot_for(restoring, record_number(record, key)));
}

static void get_timer(struct tree *tree, const struct record *record, const char *key,
                      struct timer *timer, uint64_t lost_ms)
{
    if (record_number(record, key))
        timer_arm(&tree->timers, timer, record_number(record, key) - 1 + lost_ms);
}

static void read_cause(struct restoring *restoring, const struct record *record)
{
    struct cause *cause = cause_make(record_bytes(record, "subject"), record_bytes(record, "text"));
    get_fields(restoring, record, cause_fields, cause);
    get_cause(restoring, record, "because", &cause->because);
    *slot_for(restoring, record_number(record, "number")) = cause;
    VEC_PUSH(&restoring->causes, cause);
}

static void read_tree(struct restoring *restoring, const struct record *record)
{
    struct tree *tree = restoring->tree;
    get_fields(restoring, record, tree_fields, tree);
    get_cause(restoring, record, "cause", &tree->exit_cause);
    tree->saved.commands = record_number(record, "commands");
    tree->saved.last_stop_step = tree->step;
}

static struct unit_records *records_for(struct restoring *restoring, struct bytes name)
{
    struct unit_records *found = table_get(&restoring->by_name, name.data, name.size);
    if (!found) {
        found = xcalloc(1, sizeof *found);
        table_put(&restoring->by_name, name.data, name.size, found);
    }
    return found;
}

static void sort_records(struct restoring *restoring, struct bytes rest)
{
    struct unit_records *found = NULL;
    struct record record;
    for (struct bytes at = rest; record_next(&rest, &record); at = rest) {
        if (record_is(&record, "unit")) {
            found = records_for(restoring, record_bytes(&record, "name"));
            found->latest = at;
        } else if (record_is(&record, "end") && found) {
            VEC_PUSH(&found->ends, at);
        } else if (record_is(&record, "charge") && found) {
            VEC_PUSH(&found->charges, at);
        } else if (record_is(&record, "cause")) {
            read_cause(restoring, &record);
        } else if (record_is(&record, "tree")) {
            read_tree(restoring, &record);
        } else if (record_is(&record, "done")) {
            restoring->tree->saved.last_stop_step = 0;
        }
    }
    restoring->is_broken |= rest.size > 0;
}

static const struct section *get_section(struct restoring *restoring, const struct record *record,
                                         const struct unit *unit)
{
    uint64_t config = record_number(record, "config");
    const struct section *section =
        config < restoring->specs->count
            ? spec_find(restoring->specs->items[config], unit->node.section->name)
            : NULL;
    restoring->is_broken |= !section;
    return section ? section : unit->node.section;
}

static void restore_fallback(struct restoring *restoring, struct unit *top,
                             const struct record *record)
{
    struct fallback *fallback =
        fallback_set(restoring->tree, top, get_section(restoring, record, top));
    get_fields(restoring, record, fallback_fields, fallback);
    fallback->links = record_text(record, "links");
    if (record_number(record, "obeyed"))
        UNIT_EACH (unit, top)
            unit->node.section = fallback->section;
}

/* Returns false if it is no errand of that launch's. */
static bool attach_errand(struct launch *launch, struct launch *patron, const struct record *record)
{
    char *key = record_text(record, "errand");
    for (size_t kind = 0; key && patron && kind < ERRAND_KINDS; kind++)
        if (!strcmp(key, errand_keys[kind]))
            errand_attach(launch, patron, (enum errand)kind);
    free(key);
    return launch->patron;
}

/* Returns the launch that any bonds and errands after it belong to, as `last` was. */
static struct launch *restore_launch(struct restoring *restoring, struct unit *unit,
                                     struct launch *last, const struct record *record)
{
    struct launch *launch = launch_make(restoring->tree, unit, record_number(record, "number"),
                                        get_section(restoring, record, unit));
    if (!attach_errand(launch, last, record))
        *(record_number(record, "spare") ? &unit->spare : &unit->launch) = launch;
    get_fields(restoring, record, launch_fields, launch);
    get_timer(restoring->tree, record, "due", &launch->timer, restoring->tree->lost_ms);
    get_timer(restoring->tree, record, "watchdog", &launch->watchdog, restoring->tree->lost_ms);
    get_cause(restoring, record, "cause", &launch->cause);
    launch->remark = record_text(record, "remark");
    launch->links = record_text(record, "links");
    return launch->patron ? last : launch;
}

static void restore_launches(struct restoring *restoring, struct unit *unit, struct bytes rest)
{
    struct launch *launch = NULL;
    for (struct record record; record_next(&rest, &record);) {
        if (record_is(&record, "fallback")) {
            restore_fallback(restoring, unit, &record);
        } else if (record_is(&record, "launch")) {
            launch = restore_launch(restoring, unit, launch, &record);
        } else if (record_is(&record, "bond") && launch) {
            struct bytes name = record_bytes(&record, "peer");
            struct unit *peer = table_get(&restoring->tree->units, name.data, name.size);
            if (peer)
                link_add(launch, peer);
        } else {
            break;
        }
    }
}

static void restore_past(struct restoring *restoring, struct unit *unit, struct unit_records *found,
                         size_t ends, size_t charges)
{
    struct record record;
    restoring->is_broken |= ends > found->ends.count || charges > found->charges.count;
    for (size_t i = found->ends.count - ends; i < found->ends.count; i++) {
        struct kept_end *kept = xmalloc(sizeof *kept);
        *kept = (struct kept_end){.older = unit->ends};
        unit->ends = kept;
        record_next(&found->ends.items[i], &record);
        get_fields(restoring, &record, end_fields, &kept->end);
        get_cause(restoring, &record, "cause", &kept->end.cause);
        struct bytes left = record_bytes(&record, "left");
        if (left.size && left.size < sizeof kept->end.left)
            memcpy(kept->end.left, left.data, left.size);
    }
    for (size_t i = found->charges.count - charges; i < found->charges.count; i++) {
        struct charge charge = {0};
        record_next(&found->charges.items[i], &record);
        get_fields(restoring, &record, charge_fields, &charge);
        VEC_PUSH(&unit->charges, charge);
    }
}

static void restore_unit(struct restoring *restoring, struct unit *unit, struct unit_records *found)
{
    struct record record;
    record_next(&found->latest, &record);
    get_fields(restoring, &record, unit_fields, unit);
    get_timer(restoring->tree, &record, "due", &unit->timer, 0);
    get_cause(restoring, &record, "cause", &unit->cause);
    get_cause(restoring, &record, "giving_up", &unit->giving_up);
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        get_cause(restoring, &record, errand_keys[kind], &unit->outcomes[kind]);
    if (record_number(&record, "outage")) {
        void **slot = slot_for(restoring, record_number(&record, "outage"));
        *slot = outage_join(*slot, unit);
    }
    restore_launches(restoring, unit, found->latest);
    restore_past(restoring, unit, found, record_number(&record, "ends"),
                 record_number(&record, "charges"));
}

static void restore_units(struct restoring *restoring)
{
    struct tree *tree = restoring->tree;
    /* All of them first, since a launch may be linked to any. */
    UNIT_EACH (unit, tree->root) {
        const struct unit_records *found = table_get_name(&restoring->by_name, unit->node.name);
        struct bytes rest = found ? found->latest : (struct bytes){0};
        struct record record;
        if (!record_next(&rest, &record)) {
            restoring->is_broken = true;
            return;
        }
        if (unit->node.kind == NODE_POOL)
            graph_set_routees(tree, unit, record_number(&record, "routees"));
    }
    UNIT_EACH (unit, tree->root)
        restore_unit(restoring, unit, table_get_name(&restoring->by_name, unit->node.name));
    outage_recount(tree);
    UNIT_EACH (unit, tree->root) {
        unit->node.state = unit_state(unit);
        unit->changed = false;
    }
    tree->changed.count = 0;
}

struct tree *tree_restore(struct bytes records, const spec_list *specs)
{
    struct tree *tree = tree_create(specs->items[0], 0);
    struct restoring restoring = {.tree = tree, .specs = specs};
    effect_list unheard = {0};
    tree->effects = &unheard;
    sort_records(&restoring, records);
    restore_units(&restoring);
    tree->effects = NULL;
    tree->saved.is_restored = true;
    VEC_FREE(&unheard);

    size_t cursor = 0;
    for (struct unit_records *found; (found = table_next(&restoring.by_name, &cursor));) {
        VEC_FREE(&found->ends);
        VEC_FREE(&found->charges);
        free(found);
    }
    table_free(&restoring.by_name);
    VEC_EACH (cause, &restoring.causes)
        cause_release(*cause);
    VEC_FREE(&restoring.causes);
    VEC_FREE(&restoring.numbered);
    if (!restoring.is_broken)
        return tree;
    tree_free(tree);
    return NULL;
}

static void take_up_launch(struct tree *tree, struct launch *launch, uint64_t step_in_doubt)
{
    if (!launch)
        return;
    launch_resume(tree, launch, launch->stop_step == step_in_doubt);
    if (launch == launch->unit->spare && !launch->cause) {
        launch->cause = cause_new(tree, CAUSE_OPERATOR, launch->unit, NULL,
                                  "the rolling restart that started it was cut short");
        launch_stop(tree, launch);
    }
}

size_t tree_count_lost_commands(const struct tree *tree)
{
    return tree->saved.is_restored ? tree->saved.commands : 0;
}

void restore_resume(struct tree *tree)
{
    tree->saved.is_restored = false;
    if (tree->life == LIFE_OVER)
        tree->life = LIFE_STOPPING;
    UNIT_EACH (unit, tree->root)
        emit(tree, (struct effect){.kind = EFFECT_ADDED, .node = &unit->node});
    /* A reload that was still making room is given up, in case it is what killed the last one. */
    uint64_t step_in_doubt = tree->saved.last_stop_step;
    UNIT_EACH (unit, tree->root) {
        if (unit->leaving && !unit->node.instance)
            UNIT_EACH (spared, unit)
                spared->leaving = false;
        if (unit->outage && !unit->outage->going_down)
            outage_release(tree, unit->outage);
        take_up_launch(tree, unit->launch, step_in_doubt);
        take_up_launch(tree, unit->spare, step_in_doubt);
    }
    order_touch_all(tree, tree->root);
    operations_resume(tree);
}
