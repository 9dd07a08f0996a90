/* Reads each section's keys, after its group's, from which it inherits. */
#include "spec/builder.h"

#include "spec/front.h"
#include "spec/include.h"
#include "spec/settings.h"
#include "spec/words.h"

/* A section with all that it points to, before that is shared with equal sections. */
struct fields {
    struct section section;
    struct message_rules messages;
    struct health_rules health;
    struct process_limits limits;
    struct templates templates;
};

typedef VEC(struct env_block) env_blocks;

static void point_at(struct section *section, const struct fields *fields)
{
    section->messages = &fields->messages;
    section->health = &fields->health;
    section->limits = &fields->limits;
    section->templates = &fields->templates;
}

static void make_defaults(struct builder *builder, struct fields *defaults)
{
    memset(defaults, 0, sizeof *defaults);
    point_at(&defaults->section, defaults);
    defaults->section.worker.umask = -1;
    defaults->section.worker.listen_mode = -1;
    defaults->section.worker.log_mode = defaults->section.worker.stderr_log_mode = -1;
    defaults->limits.nofile = defaults->limits.core = LIMIT_INHERITED;
    defaults->limits.nice = NICE_INHERITED;

    struct buf error = {0};
    struct setting_place place = {NULL, "/", &builder->storage->arena, &error};
    for (const struct key *key = config_keys; key < config_keys + config_key_count; key++)
        if (key->fallback)
            setting_apply(key, key->fallback, &defaults->section, &place);
    buf_free(&error);
}

static void start_from_defaults(struct section *section, struct fields *fields,
                                const struct fields *defaults)
{
    memcpy(fields, defaults, sizeof *fields);
    struct section outline = *section;
    *section = defaults->section;
    section->kind = outline.kind;
    section->name = outline.name;
    section->index = outline.index;
    section->origin = outline.origin;
    section->spec = outline.spec;
    section->parent = outline.parent;
    section->members = outline.members;
    section->front = outline.front;
    section->behind = outline.behind;
    point_at(section, fields);
    for (const struct key *key = config_keys; key < config_keys + config_key_count; key++)
        if (key->is_inherited && section->parent && !section->behind)
            memcpy(key_field(key, section), key_field(key, section->parent), key->size);
}

static void add_env_file(struct builder *builder, const char *path, bool is_plain,
                         struct origin origin, env_blocks *blocks)
{
    struct arena *arena = &builder->storage->arena;
    /* One file may be read both ways. With its NUL, the path is another key. */
    size_t key_size = strlen(path) + is_plain;
    struct env_block *block = table_get(&builder->env_files, path, key_size);
    if (!block) {
        char *text = sources_read(&builder->document->sources, path, origin, builder->diagnostics);
        if (!text)
            return;
        block = arena_alloc(arena, sizeof *block);
        *block = is_plain ? env_file_parse_plain(path, text, arena, false, builder->diagnostics)
                          : env_file_parse(path, text, arena, builder->diagnostics);
        table_put(&builder->env_files, path, key_size, block);
        free(text);
    }
    VEC_PUSH(blocks, *block);
}

/* After a dash, the file may be missing. */
static void add_named_file(struct builder *builder, const struct entry *entry, const char *word,
                           const struct setting_place *place, env_blocks *blocks)
{
    bool is_optional = *word == '-';
    const char *home = scope_get(place->scope, "HOME");
    char *text = home && !strncmp(word, "-~/", 3) ? xasprintf("%s%s", home, word + 2)
                                                  : xstrdup(word + is_optional);
    const char *path = resolve_path(text, place);
    /* As a pattern, so that one made later counts as a change. */
    match_list found = {0};
    if (path && is_optional)
        include_match(builder->document, path, ".", &found);
    if (path && (!is_optional || found.count))
        add_env_file(builder, path, !strcmp(entry->key, "plain_env_file"), entry->origin, blocks);
    VEC_FREE(&found);
    free(text);
}

/* One path, which may hold spaces, or else a list of them. */
static void read_env_files(struct builder *builder, const struct entry *entry,
                           const struct setting_place *place, env_blocks *blocks)
{
    struct arena scratch = {0};
    char **words = expand_words(entry->value, SPLIT_NEVER, place->scope, &scratch, place->error);
    const char *path = words && *words ? resolve_path(*words + (**words == '-'), place) : NULL;
    if (path && path_mode(path) < 0)
        words = expand_words(entry->value, SPLIT_LIST, place->scope, &scratch, place->error);
    for (; path && words && *words && !place->error->length; words++)
        add_named_file(builder, entry, *words, place, blocks);
    report_entry(builder, entry, place->error);
    arena_free(&scratch);
}

static void read_given_files(struct builder *builder, env_blocks *blocks)
{
    const struct document *document = builder->document;
    struct arena *arena = &builder->storage->arena;
    /* An importer has read them already, and has said what is wrong with them. */
    bool is_imported = document->format != FORMAT_NATIVE;
    if (!document->dialect.env_files || (is_imported && builder->diagnostics->errors))
        return;
    char *paths = xstrdup(document->dialect.env_files);
    for (char *rest = paths, *line; (line = next_line(&rest));) {
        const char *path = arena_share_text(arena, line);
        add_env_file(builder, path, is_imported, (struct origin){path, 0}, blocks);
    }
    free(paths);
}

/* Files come first, so that `env` overrides them and can use what they set. */
static void read_environment(struct builder *builder, const struct draft *draft,
                             const struct setting_place *place, struct templates *templates)
{
    env_blocks blocks = {0};
    VEC(struct env_line) lines = {0};
    VEC_EACH (entry, &draft->raw->entries) {
        if (!strcmp(entry->key, "env_file") || !strcmp(entry->key, "plain_env_file"))
            read_env_files(builder, entry, place, &blocks);
        else if (!strcmp(entry->key, "env"))
            VEC_PUSH(&lines, (struct env_line){arena_share_text(place->arena, entry->value),
                                               {draft->section->origin.file, entry->origin.line}});
    }
    /* Those of --env-file reach every section, and override any other file. */
    if (!draft->section->index || blocks.count)
        read_given_files(builder, &blocks);
    if (lines.count) {
        size_t size = lines.count * sizeof *lines.items;
        VEC_PUSH(&blocks,
                 (struct env_block){arena_copy(place->arena, lines.items, size), lines.count});
    }
    if (blocks.count)
        templates->env.items =
            arena_share(place->arena, blocks.items, blocks.count * sizeof *blocks.items);
    templates->env.count = blocks.count;
    VEC_FREE(&blocks);
    VEC_FREE(&lines);
}

static bool decides_messaging(const struct key *key)
{
    return !strcmp(key->name, "routing") || !strcmp(key->name, "protocol") ||
           key->type == VALUE_POOL_SIZE;
}

static void read_entries(struct builder *builder, struct draft *draft,
                         const struct setting_place *place)
{
    const struct entry *seen[MAX_KEYS] = {0};
    VEC_EACH (entry, &draft->raw->entries) {
        const struct key *key = key_find(entry->key);
        if (!key || !(key->sections & section_bit(draft->section))) {
            /* Past the cap it is only counted, and a hint takes time. */
            if (builder->diagnostics->errors <= MAX_DIAGNOSTICS)
                key_explain(entry->key, draft->section, place->error);
            report_error(builder->diagnostics, entry->origin, "%s", buf_text(place->error));
            buf_clear(place->error);
            continue;
        }
        const struct entry *first = seen[key - config_keys];
        if (first && !key_repeats(key))
            buf_printf(place->error, "repeated; it is already set on line %u, so remove one",
                       first->origin.line);
        else if (key->type != VALUE_NAMES)
            setting_apply(key, entry->value, draft->section, place);
        else if (!first)
            read_names(builder, draft, key, place->scope);
        draft->has_unknown_messaging |= place->error->length && decides_messaging(key);
        report_entry(builder, entry, place->error);
        seen[key - config_keys] = first ? first : entry;
    }
}

/* Most sections use no variable, and need not work out all that their groups set. */
static void fill_scope(const struct draft *draft, struct scope *scope)
{
    scope_free(scope);
    *scope = (struct scope){0};
    VEC_EACH (entry, &draft->raw->entries) {
        if (strpbrk(entry->value, "$~")) {
            scope_of_section(draft->section, scope);
            return;
        }
    }
}

static bool is_built(const struct section *section)
{
    return section->templates;
}

/* The recursion is bounded by MAX_GROUP_DEPTH. */
static void build_section(struct builder *builder, struct draft *draft,
                          const struct fields *defaults)
{
    struct section *section = draft->section;
    if (is_built(section))
        return;
    if (section->behind) {
        build_section(builder, &builder->drafts.items[section->behind->index], defaults);
    } else if (section->parent) {
        struct draft *group = &builder->drafts.items[section->parent->index];
        build_section(builder, group, defaults);
        ((struct raw_section *)draft->raw)->group = group->raw;
    }

    struct arena *arena = &builder->storage->arena;
    struct fields fields;
    start_from_defaults(section, &fields, defaults);
    fields.templates.base = arena_share_text(arena, draft->raw->directory);
    if (draft->raw->server_url)
        fields.templates.server_url = arena_share_text(arena, draft->raw->server_url);
    fields.templates.inherits_directory = draft->raw->inherits_directory;
    section->worker.tie = draft->raw->tie;
    /* Two ways to say one thing, of which the nearest wins. */
    if (raw_find(draft->raw, "stop_signal"))
        fields.templates.errands[ERRAND_STOP] = NULL;

    struct buf error = {0};
    struct scope scope = {0};
    struct setting_place place = {&scope, fields.templates.base, arena, &error};
    fill_scope(draft, &scope);
    read_environment(builder, draft, &place, &fields.templates);
    if (fields.templates.env.count)
        fill_scope(draft, &scope);
    read_entries(builder, draft, &place);
    apply_rules(builder, draft);
    if (section->behind)
        front_settle(builder, section);
    scope_free(&scope);
    buf_free(&error);

    section->messages = arena_share(arena, &fields.messages, sizeof fields.messages);
    section->health = arena_share(arena, &fields.health, sizeof fields.health);
    section->limits = arena_share(arena, &fields.limits, sizeof fields.limits);
    section->templates = arena_share(arena, &fields.templates, sizeof fields.templates);
}

void build_fields(struct builder *builder)
{
    struct fields defaults;
    make_defaults(builder, &defaults);
    VEC_EACH (draft, &builder->drafts)
        if (draft->section->kind != SECTION_ROUTER)
            build_section(builder, draft, &defaults);
    /* Routees are picked by their `protocol`, so routers come last. */
    VEC_EACH (draft, &builder->drafts)
        build_section(builder, draft, &defaults);
}
