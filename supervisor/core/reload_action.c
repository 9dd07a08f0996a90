#include "core/reload_action.h"

#include "base/text.h"

const struct section *reload_successor(const struct spec *spec, const struct section *old)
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

bool reload_needs_new_process(struct comparer *comparer, struct edition old,
                              const struct section *new)
{
    if (comparer->old.section != old.section || comparer->old.release != old.release ||
        !text_equal(comparer->old.links, old.links)) {
        comparer->old = old;
        comparer->differs =
            section_compare_run(old.section, old.release, old.links, new, NULL) ==
                SECTION_RESTART ||
            (old.section->worker.ready == READY_EXIT) != (new->worker.ready == READY_EXIT);
    }
    return comparer->differs;
}

struct edition reload_running_edition(const struct unit *unit)
{
    return unit->launch ? edition_of(unit->launch)
                        : (struct edition){.section = unit->node.section};
}

static bool listens_on(const struct section *section, const struct address *address)
{
    VEC_EACH (own, &section->listen)
        if (!strcmp(own->text, address->text))
            return true;
    return false;
}

static bool has_same_port(const struct address *a, const struct address *b)
{
    return a->kind == ADDRESS_TCP && b->kind == ADDRESS_TCP && a->port == b->port;
}

/* By Coppice, to serve on it; or by any worker, for its port on another host. */
static bool is_wanted_back(const struct section *old, const struct spec *spec,
                           const struct address *held)
{
    VEC_EACH (section, &spec->sections) {
        const struct address *serve = &(*section)->messages->serve;
        if (serve->kind && (has_same_port(held, serve) || !strcmp(held->text, serve->text)))
            return true;
        VEC_EACH (wanted, &(*section)->listen)
            if (has_same_port(held, wanted) && !listens_on(old, wanted))
                return true;
    }
    return false;
}

/* A new process with no `listen` may bind the address itself, and likewise with no `port`. */
static bool needs_old_socket_closed(const struct section *old, const struct section *new)
{
    if (old->front && !new->front)
        return true;
    VEC_EACH (held, &old->listen)
        if (!new->listen.count || (!listens_on(new, held) && is_wanted_back(old, new->spec, held)))
            return true;
    return false;
}

static bool clashes(const struct address *a, const struct address *b)
{
    return a->kind && b->kind && (has_same_port(a, b) || !strcmp(a->text, b->text));
}

static bool uses(const struct section *section, const struct address *address)
{
    VEC_EACH (own, &section->listen)
        if (clashes(own, address))
            return true;
    return clashes(&section->messages->serve, address);
}

static bool has_gone_to_another(const struct address *address, const struct section *new)
{
    if (!address->kind || uses(new, address))
        return false;
    VEC_EACH (other, &new->spec->sections)
        if (uses(*other, address))
            return true;
    return false;
}

bool reload_can_undo(const struct section *old, const struct section *new)
{
    VEC_EACH (held, &old->listen)
        if (has_gone_to_another(held, new))
            return false;
    return !has_gone_to_another(&old->messages->serve, new) && !has_moved(old, new) &&
           (!old->front || new->front) && new->worker.ready != READY_EXIT;
}

static bool can_roll(const struct unit *worker, const struct section *new)
{
    return unit_can_overlap(worker) && unit_is_ready(worker) && section_can_overlap(new) &&
           !needs_old_socket_closed(reload_running_edition(worker).section, new);
}

enum reload_action reload_action_for(struct comparer *comparer, const struct unit *unit,
                                     const struct section *new)
{
    if (!new)
        return RELOAD_REMOVE;
    if (!unit->node.instance && has_moved(unit->node.section, new))
        return RELOAD_RESTART;
    if (!unit_is_worker(unit) ||
        !reload_needs_new_process(comparer, reload_running_edition(unit), new))
        return RELOAD_UPDATE;
    /* A job takes up new settings at its next turn. */
    if ((unit_is_scheduled(unit) && new->schedule) || (unit_awaits_period(unit) && new->every_ms))
        return RELOAD_UPDATE;
    return can_roll(unit, new) ? RELOAD_ROLL : RELOAD_RESTART;
}
