#include "spec/builder.h"

#include "base/suggest.h"
#include "spec/assign.h"
#include "spec/host.h"
#include "spec/release.h"

/* Each guess looks at every name. */
enum { MOST_GUESSES = 20 };

const char *draft_header(struct builder *builder, const struct draft *draft)
{
    buf_clear(&builder->header);
    section_header(draft->section, &builder->header);
    return buf_text(&builder->header);
}

struct origin draft_origin(const struct draft *draft, const char *key)
{
    const struct entry *entry = raw_find(draft->raw, key);
    return entry ? entry->origin : draft->section->origin;
}

void report_entry(struct builder *builder, const struct entry *entry, struct buf *error)
{
    if (error->length)
        report_error(builder->diagnostics, entry->origin, "%s: %s", entry->key, buf_text(error));
    buf_clear(error);
}

const struct section *find_named(struct builder *builder, const struct entry *entry,
                                 const char *name)
{
    const struct section *section = spec_find(&builder->storage->spec, name);
    if (section)
        return section;
    struct guess guess = {.typed = name};
    if (builder->diagnostics->errors < MOST_GUESSES)
        VEC_EACH (draft, &builder->drafts)
            guess_offer(&guess, draft->section->name);
    if (guess.best)
        report_error(builder->diagnostics, entry->origin,
                     "%s: unknown name \"%.200s\"; did you mean \"%s\"?", entry->key, name,
                     guess.best);
    else
        report_error(builder->diagnostics, entry->origin,
                     "%s: unknown name \"%.200s\"; add a section with that name, or remove it here",
                     entry->key, name);
    return NULL;
}

/* The file's stem or, for the usual name, its directory's. */
static const char *default_name(struct arena *arena, const struct spec *spec)
{
    char *name = arena_text(arena, strrchr(spec->given_path, '/') + 1);
    char *dot = strrchr(name, '.');
    if (dot && dot > name)
        *dot = '\0';
    const char *directory = strrchr(spec->directory, '/') + 1;
    bool is_usual = !strcmp(name, "coppice") || !strcmp(name, "Procfile");
    return is_usual && *directory ? directory : name;
}

static struct spec_storage *create_storage(const struct document *document,
                                           char *const *environment)
{
    struct spec_storage *storage = xcalloc(1, sizeof *storage);
    struct spec *spec = &storage->spec;
    char *absolute = path_absolute(document->path), *real = path_real(absolute);
    storage->references = 1;
    spec->given_path = arena_text(&storage->arena, absolute);
    spec->path = arena_text(&storage->arena, real);
    spec->directory = arena_share_text(&storage->arena, document->directory);
    spec->dialect = document->dialect;
    const char **borrowed[] = {&spec->dialect.formation, &spec->dialect.only,
                               &spec->dialect.env_files};
    for (size_t i = 0; i < COUNT_OF(borrowed); i++)
        if (*borrowed[i])
            *borrowed[i] = arena_text(&storage->arena, *borrowed[i]);
    if (spec->dialect.overrides)
        spec->dialect.overrides = arena_text(&storage->arena, spec->dialect.overrides);
    spec->format = document->format;
    spec->name = default_name(&storage->arena, spec);
    scope_inherit(&storage->inherited, environment);
    free(real);
    free(absolute);
    return storage;
}

static struct source_list keep_sources(struct arena *arena, const struct source_file *files,
                                       size_t count)
{
    struct source_file *kept = arena_copy(arena, files, count * sizeof *files);
    for (size_t i = 0; i < count; i++)
        kept[i].path = arena_share_text(arena, kept[i].path);
    return (struct source_list){kept, count};
}

static void note_real_base(struct spec_storage *storage, const char *base)
{
    if (table_get_name(&storage->real_bases, base))
        return;
    char *real = path_real(base);
    table_put_name(&storage->real_bases, base, arena_text(&storage->arena, real));
    free(real);
}

struct obstacle_list spec_obstacles(const struct spec *spec)
{
    return storage_of(spec)->obstacles;
}

/* Expands each value as a start would, so that no start can fail on one. */
static void check_plans(struct builder *builder, const struct draft *draft, struct host *host)
{
    const struct section *section = draft->section;
    /* A group's variables are checked with its members, but the root's also serve `on_event`. */
    if (!runs_processes(section) &&
        (section->index || !(section->spec->on_event || section->spec->socket_group)))
        return;
    size_t errors = builder->diagnostics->errors;
    char *const *defaults = host ? host_user_variables(host, section_user(section)) : NULL;
    struct plan *plan =
        plan_draft(section, first_instance(section), defaults, draft->raw, builder->diagnostics);
    if (host) {
        host_check(host, section, plan, draft->raw, builder->diagnostics);
        note_real_base(builder->storage, section->templates->base);
    }
    /* supervisord's `update` goes by the file alone. */
    if (host && runs_processes(section) && plan->argv && plan->directory &&
        section->spec->format != FORMAT_SUPERVISORD)
        release_note_links(section, plan);
    plan_free(plan);
    if (section->max_size > 1 && builder->diagnostics->errors == errors)
        plan_free(plan_draft(section, (unsigned)section->max_size, defaults, draft->raw,
                             builder->diagnostics));
}

struct spec *spec_build(struct document *document, char *const *environment,
                        struct diagnostics *diagnostics, bool look_at_host)
{
    if (document->sections.count > MAX_WORKERS + 1) {
        report_error(diagnostics, document->sections.items[MAX_WORKERS + 1]->origin,
                     "there are more sections than the limit of %d", MAX_WORKERS);
        return NULL;
    }
    struct spec_storage *storage = create_storage(document, environment);
    struct builder builder = {.document = document, .diagnostics = diagnostics, .storage = storage};
    build_outline(&builder);
    build_fields(&builder);
    check_relations(&builder);
    check_cycles(&builder);
    apply_only(&builder);
    struct host host = {.inherited_path = scope_get(&storage->inherited, "PATH"),
                        .lasting = &storage->arena};
    VEC_EACH (draft, &builder.drafts)
        check_plans(&builder, draft, look_at_host ? &host : NULL);
    size_t count = host.obstacles.count;
    storage->obstacles = (struct obstacle_list){
        arena_copy(&storage->arena, host.obstacles.items, count * sizeof(struct obstacle)), count};
    host_free(&host);
    assign_forget_layers(storage);
    table_free(&storage->zones);

    const struct config_files *sources = &document->sources;
    struct spec *spec = &storage->spec;
    spec->files = keep_sources(&storage->arena, sources->files.items, sources->files.count);
    spec->patterns =
        keep_sources(&storage->arena, sources->patterns.items, sources->patterns.count);
    arena_seal(&storage->arena);
    VEC_FREE(&builder.drafts);
    table_free(&builder.env_files);
    buf_free(&builder.header);
    if (!diagnostics->errors)
        return spec;
    spec_release(spec);
    return NULL;
}
