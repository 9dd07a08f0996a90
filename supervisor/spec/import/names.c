#include "spec/import/names.h"

#include "base/quantity.h"
#include "base/record.h"
#include "base/text.h"

/* What a process was called, and its group. */
struct earlier {
    const char *node, *group_node;
    enum group_form form;
};

struct naming {
    struct arena *arena;
    struct table earlier; /* by key_of() */
    struct table taken, pools;
    struct table stems; /* each X for which some X.NUMBER is taken */
};

void names_in_manifest(struct bytes manifest, struct buf *out)
{
    for (struct record record; record_next(&manifest, &record);) {
        bool is_group = record_is(&record, "group");
        if (!is_group && !record_is(&record, "process"))
            continue;
        record_begin(out, is_group ? "group" : "process");
        record_put_bytes(out, "name", record_bytes(&record, "name"));
        record_put_bytes(out, "node", record_bytes(&record, "node"));
        record_put_number(out, "form", record_number(&record, "form"));
        record_end(out);
    }
}

static const char *keep(const struct naming *naming, char *text)
{
    const char *kept = arena_text(naming->arena, text ? text : "");
    free(text);
    return kept;
}

/* No group's name has a line break. */
static char *key_of(const char *group, const char *process)
{
    return xasprintf("%s\n%s", group, process);
}

static void recall(struct naming *naming, struct bytes in_use)
{
    const char *group_name = "";
    struct earlier group = {0};
    for (struct record record; record_next(&in_use, &record);) {
        const char *name = keep(naming, record_text(&record, "name"));
        const char *node = keep(naming, record_text(&record, "node"));
        if (record_is(&record, "group")) {
            group_name = name;
            group = (struct earlier){NULL, node, (enum group_form)record_number(&record, "form")};
        } else {
            struct earlier *process = arena_alloc(naming->arena, sizeof *process);
            *process = (struct earlier){node, group.group_node, group.form};
            table_put_name(&naming->earlier, keep(naming, key_of(group_name, name)), process);
        }
    }
}

/* The length of X in X.NUMBER, or 0. A pool reserves every such name. */
static size_t stem_length(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && parse_count(dot + 1, &(uint64_t){0}) ? (size_t)(dot - name) : 0;
}

static bool is_free(const struct naming *naming, const char *name)
{
    return !table_get_name(&naming->taken, name) &&
           !table_get(&naming->pools, name, stem_length(name));
}

static const char *take(struct naming *naming, const char *name)
{
    table_put_name(&naming->taken, name, naming);
    if (stem_length(name))
        table_put(&naming->stems, name, stem_length(name), naming);
    return name;
}

/* Even GROUP:NAME may be taken, where several names had the same characters replaced. */
static const char *take_qualified(struct naming *naming, const char *group, const char *name)
{
    char *node = xasprintf("%s:%s", group, name);
    for (size_t i = 2; !is_free(naming, node); i++) {
        free(node);
        node = xasprintf("%s:%s_%zu", group, name, i);
    }
    return take(naming, keep(naming, node));
}

/* A worker and a pool's routees are named along with it. */
static void name_group(struct naming *naming, struct group *group, const char *node)
{
    group->node = take(naming, node);
    if (group->form == AS_POOL)
        table_put_name(&naming->pools, node, naming);
    VEC_EACH (member, &group->members)
        if (group->form != AS_GROUP)
            member->node = member->name;
}

/* A worker or pool that has to change its form is new, as is a group with none of its processes. */
static void keep_names(struct naming *naming, struct group *group)
{
    VEC_EACH (member, &group->members) {
        char *key = key_of(group->section->name, member->theirs.name);
        const struct earlier *earlier = table_get_name(&naming->earlier, key);
        free(key);
        if (!earlier || (earlier->form != AS_GROUP && earlier->form != group->form))
            continue;
        group->form = earlier->form;
        if (!group->node)
            name_group(naming, group, earlier->group_node);
        if (group->form == AS_GROUP)
            member->node = take(naming, earlier->node);
    }
}

static void name_new_group(struct naming *naming, struct group *group)
{
    bool fits = is_free(naming, group->name);
    if (!fits || (group->form == AS_POOL && table_get_name(&naming->stems, group->name)))
        group->form = AS_GROUP;
    name_group(naming, group, fits ? group->name : take_qualified(naming, group->name, ""));
}

/* Where several want one name, none gets it. */
static void name_new_members(struct naming *naming, group_list *groups)
{
    struct table wanted = {0}, repeats = {0};
    VEC_EACH (group, groups) {
        VEC_EACH (member, &group->members)
            if (!member->node)
                table_put_name(table_get_name(&wanted, member->name) ? &repeats : &wanted,
                               member->name, naming);
    }
    VEC_EACH (group, groups) {
        VEC_EACH (member, &group->members) {
            if (member->node)
                continue;
            bool is_plain = text_equal(group->node, group->name) && is_free(naming, member->name) &&
                            !table_get_name(&repeats, member->name);
            member->node = is_plain ? take(naming, member->name)
                                    : take_qualified(naming, group->name, member->name);
        }
    }
    table_free(&wanted);
    table_free(&repeats);
}

void names_assign(group_list *groups, struct bytes in_use, struct arena *arena)
{
    struct naming naming = {.arena = arena};
    recall(&naming, in_use);
    VEC_EACH (group, groups)
        keep_names(&naming, group);
    /* Pools come last, as they can give way and keep their names. */
    VEC_EACH (group, groups)
        if (!group->node && group->members.count && group->form != AS_POOL)
            name_new_group(&naming, group);
    VEC_EACH (group, groups)
        if (!group->node && group->members.count)
            name_new_group(&naming, group);
    name_new_members(&naming, groups);
    table_free(&naming.earlier);
    table_free(&naming.taken);
    table_free(&naming.pools);
    table_free(&naming.stems);
}
