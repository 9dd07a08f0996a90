/*
 * A `unit` is followed by any `fallback`, its `launch`es, each with its `bond`s and errands, and
 * then by those of its `end`s and `charge`s that are new. A `cause` comes once, before whatever
 * names it by its number.
 */
#include "core/fallback.h"
#include "core/saved_fields.h"

struct saving {
    struct tree *tree;
    struct buf *out;
    bool is_whole;
};

/* Numbers start again from 1 with each tree_save_all(). Returns whether it had none yet. */
static bool give_number(struct tree *tree, uint64_t *serial)
{
    if (*serial > tree->saved.serial_floor)
        return false;
    *serial = ++tree->saved.last_serial;
    return true;
}

static void put_cause(const struct saving *saving, const char *key, const struct cause *cause)
{
    if (cause)
        record_put_number(saving->out, key, cause->serial - saving->tree->saved.serial_floor);
}

static void save_cause(const struct saving *saving, struct cause *last)
{
    VEC(const struct cause *) chain = {0};
    for (; last && give_number(saving->tree, &last->serial); last = last->because)
        VEC_PUSH(&chain, last);
    while (chain.count) {
        const struct cause *cause = chain.items[--chain.count];
        record_begin(saving->out, "cause");
        put_cause(saving, "number", cause);
        put_cause(saving, "because", cause->because);
        record_put_fields(saving->out, cause_fields, cause);
        record_put_text(saving->out, "subject", cause->subject);
        record_put_text(saving->out, "text", cause->text);
        record_end(saving->out);
    }
    VEC_FREE(&chain);
}

/* Counted from 1, and without `lost_ms`, so that lost time changes no record but the tree's. */
static void put_timer(struct buf *out, const char *key, const struct timer *timer, uint64_t lost_ms)
{
    record_put_number(out, key, timer_is_armed(timer) ? timer->at - lost_ms + 1 : 0);
}

static size_t number_of_spec(struct tree *tree, struct spec *spec)
{
    spec_list *specs = &tree->saved.specs;
    for (size_t i = 0; i < specs->count; i++)
        if (specs->items[i] == spec)
            return i;
    VEC_PUSH(specs, spec);
    return specs->count - 1;
}

static void save_launch(const struct saving *saving, const struct launch *launch)
{
    struct buf *out = saving->out;
    if (!launch)
        return;
    record_begin(out, "launch");
    record_put_fields(out, launch_fields, launch);
    record_put_text(out, "errand", launch->patron ? errand_keys[launch->errand] : NULL);
    record_put_number(out, "spare", launch == launch->unit->spare);
    record_put_number(out, "config", number_of_spec(saving->tree, launch->section->spec));
    put_timer(out, "due", &launch->timer, saving->tree->lost_ms);
    put_timer(out, "watchdog", &launch->watchdog, saving->tree->lost_ms);
    put_cause(saving, "cause", launch->cause);
    record_put_text(out, "remark", launch->remark);
    record_put_text(out, "links", launch->links);
    record_end(out);
    LIST_EACH (entry, &launch->bonds) {
        record_begin(out, "bond");
        record_put_text(out, "peer", CONTAINER_OF(entry, struct bond, in_owner)->peer->node.name);
        record_end(out);
    }
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        save_launch(saving, launch->errands[kind]);
}

static void save_fallback(const struct saving *saving, const struct unit *unit)
{
    const struct fallback *fallback = unit->fallback;
    if (!fallback)
        return;
    record_begin(saving->out, "fallback");
    record_put_fields(saving->out, fallback_fields, fallback);
    record_put_number(saving->out, "config", number_of_spec(saving->tree, fallback->section->spec));
    record_put_number(saving->out, "obeyed", unit->node.section == fallback->section);
    record_put_text(saving->out, "links", fallback->links);
    record_end(saving->out);
}

/* Oldest first. */
static void save_ends(const struct saving *saving, struct kept_end *kept)
{
    if (!kept || (kept->is_saved && !saving->is_whole))
        return;
    save_ends(saving, kept->older);
    save_cause(saving, kept->end.cause);
    kept->is_saved = true;
    record_begin(saving->out, "end");
    record_put_fields(saving->out, end_fields, &kept->end);
    put_cause(saving, "cause", kept->end.cause);
    record_put_text(saving->out, "left", kept->end.left[0] ? kept->end.left : NULL);
    record_end(saving->out);
}

static void save_charges(const struct saving *saving, struct unit *unit)
{
    struct charge *charges = unit->charges.items;
    size_t next = unit->charges.count;
    while (next > unit->expired_charges && (saving->is_whole || !charges[next - 1].is_saved))
        next--;
    for (; next < unit->charges.count; next++) {
        charges[next].is_saved = true;
        record_begin(saving->out, "charge");
        record_put_fields(saving->out, charge_fields, &charges[next]);
        record_end(saving->out);
    }
}

static size_t count_ends(const struct unit *unit)
{
    size_t count = 0;
    for (const struct kept_end *kept = unit->ends; kept; kept = kept->older)
        count++;
    return count;
}

static void save_unit(const struct saving *saving, struct unit *unit)
{
    struct buf *out = saving->out;
    save_cause(saving, unit->cause);
    save_cause(saving, unit->giving_up);
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        save_cause(saving, unit->outcomes[kind]);
    save_cause(saving, unit->launch ? unit->launch->cause : NULL);
    save_cause(saving, unit->spare ? unit->spare->cause : NULL);

    record_begin(out, "unit");
    record_put_text(out, "name", unit->node.name);
    record_put_fields(out, unit_fields, unit);
    put_timer(out, "due", &unit->timer, 0);
    put_cause(saving, "cause", unit->cause);
    put_cause(saving, "giving_up", unit->giving_up);
    for (size_t kind = 0; kind < ERRAND_KINDS; kind++)
        put_cause(saving, errand_keys[kind], unit->outcomes[kind]);
    if (unit->outage) {
        give_number(saving->tree, &unit->outage->serial);
        record_put_number(out, "outage", unit->outage->serial - saving->tree->saved.serial_floor);
    }
    record_put_number(out, "routees", unit->node.kind == NODE_POOL ? unit->node.members.count : 0);
    record_put_number(out, "ends", count_ends(unit));
    record_put_number(out, "charges", unit->charges.count - unit->expired_charges);
    record_end(out);

    save_fallback(saving, unit);
    save_launch(saving, unit->launch);
    save_launch(saving, unit->spare);
    save_ends(saving, unit->ends);
    save_charges(saving, unit);
}

static void save_tree(const struct saving *saving)
{
    struct tree *tree = saving->tree;
    tree->saved.commands = tree->operation_count;
    tree->saved.lost_ms = tree->lost_ms;
    save_cause(saving, tree->exit_cause);
    record_begin(saving->out, "tree");
    record_put_fields(saving->out, tree_fields, tree);
    record_put_number(saving->out, "commands", tree->operation_count);
    put_cause(saving, "cause", tree->exit_cause);
    record_end(saving->out);
}

const spec_list *tree_save_all(struct tree *tree, struct buf *out)
{
    struct saving saving = {tree, out, true};
    tree->saved.serial_floor = tree->saved.last_serial;
    tree->saved.specs.count = 0;
    number_of_spec(tree, tree->spec);
    UNIT_EACH (unit, tree->root)
        save_unit(&saving, unit);
    save_tree(&saving);
    return &tree->saved.specs;
}

bool tree_save_step(struct tree *tree, struct buf *out)
{
    struct saving saving = {tree, out, false};
    if (!tree->saved.specs.count)
        return false;
    VEC_EACH (unit, &tree->reported)
        if (unit_find(tree, (*unit)->node.name) == *unit)
            save_unit(&saving, *unit);
    if (tree->reported.count || tree->saved.commands != tree->operation_count ||
        tree->saved.lost_ms != tree->lost_ms)
        save_tree(&saving);
    return true;
}

void tree_save_done(struct tree *tree, struct buf *out)
{
    /* A stop signal is the one order that must not be given twice. */
    if (tree->saved.last_stop_step != tree->step)
        return;
    record_begin(out, "done");
    record_end(out);
}
