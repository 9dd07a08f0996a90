#include "spec/include.h"

#include "base/path.h"
#include "spec/reader.h"
#include "spec/words.h"

#define GLOB_CHARACTERS "*?["

struct includer {
    struct document *document;
    struct diagnostics *diagnostics;
    struct scope scope;
    struct table seen; /* real paths */
    struct arena scratch;
};

static char **expand_entry(struct includer *includer, const struct entry *entry,
                           enum splitting splitting)
{
    struct buf error = {0};
    char **words =
        expand_words(entry->value, splitting, &includer->scope, &includer->scratch, &error);
    if (!words)
        report_error(includer->diagnostics, entry->origin, "%s: %s", entry->key, buf_text(&error));
    buf_free(&error);
    return words && *words ? words : NULL;
}

static void settle_directories(struct includer *includer, size_t first, const char *directory)
{
    struct document *document = includer->document;
    for (size_t i = first; i < document->sections.count; i++) {
        struct raw_section *section = document->sections.items[i];
        const struct entry *entry = raw_find(section, "relative_to");
        char **words = entry ? expand_entry(includer, entry, SPLIT_NEVER) : NULL;
        char *path = path_join(directory, words ? *words : ".");
        section->directory = arena_share_text(&document->arena, path);
        free(path);
    }
}

/* A file is read once, however many patterns or links lead to it. */
static bool is_new(struct includer *includer, const char *path)
{
    char *real = path_real(path);
    bool is_known = table_get_name(&includer->seen, real);
    if (!is_known)
        table_put_name(&includer->seen, arena_text(&includer->scratch, real), includer);
    free(real);
    return !is_known;
}

const char *include_shown_path(struct document *document, const char *path)
{
    const char *rest = path_below(document->directory, path);
    if (!rest || !*rest)
        return path;
    const char *slash = strrchr(document->path, '/');
    char *shown = xasprintf("%.*s%s", slash ? (int)(slash - document->path) + 1 : 0, document->path,
                            rest + 1);
    const char *kept = arena_text(&document->arena, shown);
    free(shown);
    return kept;
}

static void include_file(struct includer *includer, const char *path, struct origin wanted_by)
{
    struct document *document = includer->document;
    if (!is_new(includer, path))
        return;
    const char *shown = include_shown_path(document, path);
    char *text = sources_read(&document->sources, shown, wanted_by, includer->diagnostics);
    if (!text)
        return;
    size_t first = document->sections.count;
    read_native(document, shown, text, includer->diagnostics);
    char *directory = path_directory(path);
    settle_directories(includer, first, directory);
    free(directory);
    free(text);
}

void include_match(struct document *document, const char *directory, const char *pattern,
                   match_list *paths)
{
    struct buf escaped = {0};
    for (const char *at = directory; *at; at++)
        buf_printf(&escaped, strchr(GLOB_CHARACTERS "\\", *at) ? "\\%c" : "%c", *at);
    char *absolute = path_join(buf_text(&escaped), pattern);
    sources_glob(&document->sources, absolute, paths);
    free(absolute);
    buf_free(&escaped);
}

/* One pattern, which may hold spaces, or else a list of them. */
static void follow_entry(struct includer *includer, const struct entry *entry,
                         const char *directory)
{
    match_list paths = {0};
    char **whole = expand_entry(includer, entry, SPLIT_NEVER);
    if (whole)
        include_match(includer->document, directory, *whole, &paths);
    char **list = whole && !paths.count ? expand_entry(includer, entry, SPLIT_LIST) : NULL;
    for (; list && *list; list++) {
        size_t before = paths.count;
        include_match(includer->document, directory, *list, &paths);
        if (paths.count == before && !strpbrk(*list, GLOB_CHARACTERS))
            report_error(includer->diagnostics, entry->origin,
                         "include: there is no file \"%.200s\" in %s; name files, or a pattern "
                         "such as conf.d/*.ini",
                         *list, directory);
    }
    if (paths.count >= MAX_FILES)
        report_error(includer->diagnostics, entry->origin,
                     "include: this matches more files than the limit of %d", MAX_FILES);
    else
        VEC_EACH (path, &paths)
            include_file(includer, *path, entry->origin);
    VEC_FREE(&paths);
}

void follow_includes(struct document *document, char *const *environment,
                     struct diagnostics *diagnostics)
{
    struct includer includer = {.document = document, .diagnostics = diagnostics};
    scope_inherit(&includer.scope, environment);
    is_new(&includer, document->path);
    settle_directories(&includer, 0, document->directory);

    for (size_t i = 0, own = document->sections.count; i < document->sections.count; i++) {
        const struct raw_section *section = document->sections.items[i];
        if (strcmp(section->kind, "supervisor") != 0)
            continue;
        VEC_EACH (entry, &section->entries) {
            if (strcmp(entry->key, "include") != 0)
                continue;
            if (i < own)
                follow_entry(&includer, entry, section->directory);
            else
                report_error(diagnostics, entry->origin,
                             "include: an included file cannot include more; move this to %s",
                             document->path);
        }
    }
    scope_free(&includer.scope);
    table_free(&includer.seen);
    arena_free(&includer.scratch);
}
