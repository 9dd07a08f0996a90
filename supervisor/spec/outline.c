/* Which sections there are, what they are called, and which group holds each. */
#include "spec/builder.h"

#include "base/suggest.h"
#include "spec/characters.h"
#include "spec/front.h"
#include "spec/words.h"

/* After the names of the kinds, in the order of enum section_kind. */
enum { KIND_ROOT = SECTION_ROUTER + 1, KIND_UNKNOWN };

static const char *kind_name(int kind)
{
    return kind == KIND_ROOT ? "supervisor" : section_kind_names[kind];
}

static int find_kind(const char *name)
{
    int kind = 0;
    while (kind < KIND_UNKNOWN && strcmp(kind_name(kind), name) != 0)
        kind++;
    return kind;
}

/* After a slip, gives the kind that was meant, so that the section's keys are still checked. */
static int read_kind(struct builder *builder, const struct raw_section *raw)
{
    int kind = find_kind(raw->kind);
    if (kind != KIND_UNKNOWN)
        return kind;
    if (!raw->name && strpbrk(raw->kind, BLANKS)) {
        report_error(
            builder->diagnostics, raw->origin,
            "unknown section [%.200s]; put a colon between kind and name, as in [worker:web]",
            raw->kind);
        return KIND_UNKNOWN;
    }
    struct guess guess = {.typed = raw->kind};
    for (kind = 0; kind < KIND_UNKNOWN; kind++)
        guess_offer(&guess, kind_name(kind));
    const char *colon = raw->name ? ":" : "", *name = raw->name ? raw->name : "";
    if (guess.best)
        report_error(builder->diagnostics, raw->origin,
                     "unknown section [%.80s%s%.200s]; did you mean [%s%s%.200s]?", raw->kind,
                     colon, name, guess.best, colon, name);
    else
        report_error(builder->diagnostics, raw->origin,
                     "unknown section [%.80s%s%.200s]; write [worker:NAME], [group:NAME], "
                     "[pool:NAME], [router:NAME] or [supervisor]",
                     raw->kind, colon, name);
    return guess.best ? find_kind(guess.best) : KIND_UNKNOWN;
}

bool is_section_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        bool is_control = byte == 0xc2 && (unsigned char)at[1] < 0xa0;
        bool is_allowed =
            byte >= 0x80 ? !is_control && !invisible_at(at)
                         : variable_name_length((char[]){*at, '\0'}) || strchr(DIGITS "-.@+:", *at);
        if (!is_allowed)
            return false;
    }
    return *name != '-' && *name != '.';
}

static void claim_name(struct builder *builder, struct section *section)
{
    const char *name = section->name;
    const struct section *first = spec_find(section->spec, name);
    if (first) {
        report_error(builder->diagnostics, section->origin,
                     "the name \"%s\" is already taken by the %s at %s:%u; merge the two, or "
                     "rename one",
                     name, section_kind_names[first->kind], first->origin.file, first->origin.line);
        return;
    }
    table_put_name(&builder->storage->names, name, section);
    if (section->behind)
        return;
    if (strlen(name) > MAX_NAME_BYTES)
        report_error(builder->diagnostics, section->origin,
                     "this name is longer than the limit of %d bytes", MAX_NAME_BYTES);
    else if (!is_section_name(name))
        report_error(builder->diagnostics, section->origin,
                     "\"%s\" cannot be a name; use letters, digits and _ - . @ + :, and start with "
                     "neither - nor .",
                     name);
    else if (is_keyword(name, "all"))
        report_error(builder->diagnostics, section->origin,
                     "the name \"%s\" is reserved, as coppicectl takes it for everything; pick "
                     "another",
                     name);
}

static struct section *add_draft(struct builder *builder, enum section_kind kind, const char *name,
                                 const struct raw_section *raw)
{
    struct arena *arena = &builder->storage->arena;
    struct section *section = arena_alloc(arena, sizeof *section);
    section->kind = kind;
    section->name = arena_text(arena, name);
    section->index = builder->drafts.count;
    section->origin = (struct origin){arena_share_text(arena, raw->origin.file), raw->origin.line};
    section->spec = &builder->storage->spec;
    VEC_PUSH(&builder->drafts, (struct draft){.section = section, .raw = raw});
    return section;
}

static void take_root(struct builder *builder, const struct raw_section *raw)
{
    struct draft *root = &builder->drafts.items[0];
    if (raw->name)
        report_error(builder->diagnostics, raw->origin,
                     "[supervisor] takes no name; set its `name` key, or write [group:%.200s]",
                     raw->name);
    if (root->raw->origin.line) {
        report_error(builder->diagnostics, raw->origin,
                     "[supervisor] is repeated; move these keys to the one at %s:%u",
                     root->raw->origin.file, root->raw->origin.line);
        return;
    }
    root->raw = raw;
    root->section->origin.file = arena_share_text(&builder->storage->arena, raw->origin.file);
    root->section->origin.line = raw->origin.line;
}

static bool has_port(const struct raw_section *raw)
{
    int kind = find_kind(raw->kind);
    return (kind == SECTION_WORKER || kind == SECTION_POOL) && raw->name && *raw->name &&
           raw_find(raw, "port");
}

static void add_named(struct builder *builder, enum section_kind kind,
                      const struct raw_section *raw, struct section *front)
{
    struct section *section = add_draft(builder, kind, raw->name, raw);
    size_t errors = builder->diagnostics->errors;
    claim_name(builder, section);
    if (!front)
        return;
    section->front = front;
    front->behind = section;
    if (builder->diagnostics->errors == errors)
        claim_name(builder, front);
}

static void add_sections(struct builder *builder)
{
    struct document *document = builder->document;
    struct raw_section *implied = arena_alloc(&document->arena, sizeof *implied);
    implied->directory = document->directory;
    implied->origin.file = document->path;
    add_draft(builder, SECTION_GROUP, "", implied);
    /* Fronts are the root's first members, so no group takes one down and each stops last. */
    VEC_EACH (item, &document->sections) {
        const struct raw_section *front = has_port(*item) ? front_outline(document, *item) : NULL;
        if (front)
            add_draft(builder, SECTION_WORKER, front->name, front);
    }

    size_t *fronts = &builder->storage->spec.front_count;
    VEC_EACH (item, &document->sections) {
        const struct raw_section *raw = *item;
        int kind = read_kind(builder, raw);
        if (kind == KIND_UNKNOWN)
            continue;
        if (kind == KIND_ROOT)
            take_root(builder, raw);
        else if (raw->name && *raw->name)
            add_named(builder, (enum section_kind)kind, raw,
                      has_port(raw) ? builder->drafts.items[++*fronts].section : NULL);
        else
            report_error(builder->diagnostics, raw->origin, "this %s needs a name, as in [%s:web]",
                         kind_name(kind), kind_name(kind));
    }
}

static void check_routee_clash(struct builder *builder, const struct section *section)
{
    const char *dot = strrchr(section->name, '.');
    uint64_t number = 0;
    if (!dot || !parse_count(dot + 1, &number))
        return;
    const struct section *pool =
        table_get(&builder->storage->names, section->name, (size_t)(dot - section->name));
    if (pool && pool->kind == SECTION_POOL)
        report_error(builder->diagnostics, section->origin,
                     "\"%s\" is how [pool:%s] names its routees; rename one of the two",
                     section->name, pool->name);
}

static const struct section *read_parent(struct builder *builder, const struct draft *draft)
{
    const struct entry *entry = raw_find(draft->raw, "group");
    const struct section *parent = NULL;
    struct buf name = {0}, error = {0};
    if (entry && expand_text(entry->value, &builder->storage->inherited, &name, &error) &&
        name.length)
        parent = find_named(builder, entry, buf_text(&name));
    if (parent && parent->kind != SECTION_GROUP) {
        buf_printf(&error, "\"%s\" is a %s, and only a [group:NAME] has members", parent->name,
                   section_kind_names[parent->kind]);
        parent = NULL;
    }
    if (entry)
        report_entry(builder, entry, &error);
    buf_free(&name);
    buf_free(&error);
    return parent ? parent : builder->drafts.items[0].section;
}

/* What is reported goes under the root, so that later passes can rely on a shallow tree. */
static void check_group_cycle(struct builder *builder, const struct draft *draft)
{
    struct section *section = draft->section;
    const struct section *above = section->parent;
    for (int depth = 0; above && above != section && depth < MAX_GROUP_DEPTH; depth++)
        above = above->parent;
    if (above != section)
        return;
    struct buf path = {0};
    do {
        buf_printf(&path, "%s -> ", above->name);
        above = above->parent;
    } while (above != section);
    report_error(builder->diagnostics, draft_origin(draft, "group"),
                 "group: cycle %s%s; a group cannot be inside itself", buf_text(&path),
                 section->name);
    buf_free(&path);
    section->parent = builder->drafts.items[0].section;
}

static void check_depth(struct builder *builder, const struct draft *draft)
{
    const struct section *above = draft->section->parent;
    for (int depth = 0; above && depth < MAX_GROUP_DEPTH; depth++)
        above = above->parent;
    if (!above)
        return;
    report_error(builder->diagnostics, draft_origin(draft, "group"),
                 "group: groups are nested deeper than the limit of %d", MAX_GROUP_DEPTH);
    draft->section->parent = builder->drafts.items[0].section;
}

static void list_members(struct builder *builder)
{
    struct arena *arena = &builder->storage->arena;
    struct section_list *all = &builder->storage->spec.sections;
    all->items = arena_alloc(arena, builder->drafts.count * sizeof *all->items);
    VEC_EACH (draft, &builder->drafts) {
        all->items[all->count++] = draft->section;
        if (draft->section->parent)
            ((struct section *)draft->section->parent)->members.count++;
    }
    VEC_EACH (draft, &builder->drafts) {
        struct section_list *members = &draft->section->members;
        if (members->count)
            members->items = arena_alloc(arena, members->count * sizeof *members->items);
        members->count = 0;
    }
    VEC_EACH (draft, &builder->drafts) {
        struct section *parent = (struct section *)draft->section->parent;
        if (parent)
            parent->members.items[parent->members.count++] = draft->section;
    }
}

void build_outline(struct builder *builder)
{
    add_sections(builder);
    VEC_EACH (draft, &builder->drafts) {
        check_routee_clash(builder, draft->section);
        if (draft->section->index && draft->section->kind != SECTION_ROUTER)
            draft->section->parent = read_parent(builder, draft);
    }
    VEC_EACH (draft, &builder->drafts)
        if (draft->section->kind == SECTION_GROUP)
            check_group_cycle(builder, draft);
    VEC_EACH (draft, &builder->drafts)
        if (draft->section->kind == SECTION_GROUP)
            check_depth(builder, draft);
    list_members(builder);
}
