/* A Procfile and its .env, as foreman runs them. */
#include <inttypes.h>

#include "base/quantity.h"
#include "base/suggest.h"
#include "spec/characters.h"
#include "spec/import/import.h"
#include "spec/include.h"

#define NAME_CHARACTERS LETTERS DIGITS "_-."
#define RELEASE "release"

enum { FIRST_PORT = 5000, PORT_STEP = 100 };

struct process_type {
    const char *name, *command, *comment;
    struct origin origin;
    uint64_t count;
    unsigned repeats; /* later lines with its name */
};

struct procfile {
    const struct import *import;
    VEC(struct process_type *) types;
    struct table by_name;
    struct scope variables;
    struct arena arena;
};

static void add_type(struct procfile *procfile, struct process_type type)
{
    struct process_type *first = table_get_name(&procfile->by_name, type.name);
    if (first) {
        char *name = xasprintf("%s-%u", type.name, ++first->repeats + 1);
        report_warning(procfile->import->diagnostics, type.origin,
                       "\"%.200s\" is on line %u too; both run, and this one is called \"%.200s\"",
                       type.name, first->origin.line, name);
        type.name = arena_text(&procfile->arena, name);
        free(name);
    }
    struct process_type *kept = arena_copy(&procfile->arena, &type, sizeof type);
    table_put_name(&procfile->by_name, kept->name, kept);
    VEC_PUSH(&procfile->types, kept);
}

static void read_type(struct procfile *procfile, char *line, const char *comment,
                      struct origin origin)
{
    struct diagnostics *diagnostics = procfile->import->diagnostics;
    size_t length = strspn(line, NAME_CHARACTERS);
    const char *colon = skip_blanks(line + length);
    const char *command = *colon == ':' ? skip_blanks(colon + 1) : "";
    if (!length || !*command) {
        report_warning(diagnostics, origin,
                       "this line is not `NAME: COMMAND`, so it is skipped, as by foreman; a NAME "
                       "has only ASCII letters, digits, _ and -");
        return;
    }
    if (is_continued(command))
        report_error(diagnostics, origin,
                     "a Procfile has no continued lines; join this to the next");
    line[length] = '\0';
    comment = *comment ? arena_text(&procfile->import->document->arena, comment) : NULL;
    add_type(procfile, (struct process_type){line, command, comment, origin, .count = 1});
}

static void read_types(struct procfile *procfile, char *text)
{
    struct origin origin = {procfile->import->document->path, 0};
    struct buf comment = {0};
    for (char *line; (line = next_line(&text));) {
        origin.line++;
        line = trim(line);
        if (*line == '#') {
            buf_printf(&comment, "%s\n", line);
        } else if (*line) {
            read_type(procfile, line, buf_text(&comment), origin);
            buf_clear(&comment);
        }
    }
    buf_free(&comment);
}

/* Takes NAME=COUNT. Those that -m names are marked in `named`. */
static void apply_count(struct procfile *procfile, char *pair, uint64_t *others,
                        struct table *named)
{
    struct diagnostics *diagnostics = procfile->import->diagnostics;
    struct origin origin = {procfile->import->document->path, 0};
    char *name = trim(strsep(&pair, "="));
    struct process_type *type = table_get_name(&procfile->by_name, name);
    uint64_t count = 0;
    if (!pair || !parse_count(trim(pair), &count) || count > MAX_POOL_SIZE) {
        report_error(diagnostics, origin, "-m: give \"%.200s\" a count up to %d, as in web=2,all=1",
                     name, MAX_POOL_SIZE);
    } else if (!strcmp(name, "all")) {
        *others = count;
    } else if (type) {
        type->count = count;
        table_put_name(named, type->name, type);
    } else {
        struct guess guess = {.typed = name};
        VEC_EACH (known, &procfile->types)
            guess_offer(&guess, (*known)->name);
        report_error(diagnostics, origin, "-m: no line is called \"%.200s\"; did you mean \"%s\"?",
                     name, guess.best ? guess.best : "all");
    }
}

/* What -m leaves out does not run, but for `release`, which the rest may depend on. */
static void apply_formation(struct procfile *procfile, const char *formation)
{
    struct table named = {0};
    uint64_t others = 0;
    char *rest = arena_text(&procfile->arena, formation);
    for (char *pair; (pair = strsep(&rest, ","));)
        if (*skip_blanks(pair))
            apply_count(procfile, pair, &others, &named);
    VEC_EACH (item, &procfile->types) {
        struct process_type *type = *item;
        bool is_release = !strcmp(type->name, RELEASE);
        if (!table_get_name(&named, type->name))
            type->count = is_release ? 1 : others;
        else if (is_release && type->count > 1)
            report_error(procfile->import->diagnostics, type->origin,
                         "-m: `release` runs once; give it 1 or 0");
    }
    table_free(&named);
}

/* Fills `variables`. */
static void add_environment(struct procfile *procfile, const char *path)
{
    const struct import *import = procfile->import;
    import_variables(import, path, &procfile->variables);
    struct origin origin = {import->document->path, 1};
    struct raw_section *root = document_add_section(import->document, "supervisor", NULL, origin);
    import_entry(import, root, "plain_env_file", origin, ".env");
}

static void read_neighbours(struct procfile *procfile)
{
    const struct import *import = procfile->import;
    char *env = path_join(import->document->directory, ".env");
    char *options = path_join(import->document->directory, ".foreman");
    /* As a pattern, so that one made later counts as a change. A directory is a virtualenv. */
    match_list found = {0};
    if (!import->dialect->env_files)
        include_match(import->document, import->document->directory, ".env", &found);
    if (found.count)
        add_environment(procfile, env);
    if (path_mode(options) >= 0)
        report_warning(
            import->diagnostics, (struct origin){options, 0},
            "this file is not read; give -m for its formation, and set PORT for its port");
    VEC_FREE(&found);
    free(options);
    free(env);
}

static uint64_t first_port(struct procfile *procfile)
{
    const char *given = scope_get(&procfile->variables, "PORT");
    const char *text = trim(arena_text(&procfile->arena, given ? given : ""));
    uint64_t port = FIRST_PORT;
    if (*text && (!parse_count(text, &port) || port > UINT16_MAX))
        report_error(procfile->import->diagnostics,
                     (struct origin){procfile->import->document->path, 0},
                     "$PORT is \"%.80s\", which is not a port; give a number, or unset it", text);
    return port;
}

/* In a comment, which other tools pass over: `# coppice: watch = src`. Returns whether it watches.
 */
static bool add_watch(const struct import *import, const struct process_type *type,
                      struct raw_section *worker)
{
    bool watches = false;
    char *rest = arena_text(&import->document->arena, type->comment ? type->comment : "");
    for (char *line; (line = next_line(&rest));) {
        char *value = *line ? (char *)after_prefix(skip_blanks(line + 1), "coppice:") : NULL;
        if (!value)
            continue;
        const char *key = trim(strsep(&value, "="));
        bool is_watch = !strcmp(key, "watch");
        if (value && (is_watch || !strcmp(key, "watch_ignore")))
            import_entry(import, worker, key, type->origin, "%s", trim(value));
        else
            report_warning(import->diagnostics, type->origin,
                           "a `# coppice:` comment above this line is skipped; it may hold "
                           "`watch = PATTERNS` or `watch_ignore = PATTERNS`");
        watches |= is_watch && value;
    }
    return watches;
}

/* A pool would be shorter, but its routees cannot be critical or count ports. */
static void add_workers(const struct import *import, const struct process_type *type, uint64_t port,
                        const struct process_type *release)
{
    struct document *document = import->document;
    struct origin origin = type->origin;
    const char *name = import_name(import, type->name, origin);
    struct raw_section *top =
        document_add_section(document, type->count > 1 ? "group" : "worker", name, origin);
    top->comments.above = type->comment;
    if (type->count > 1)
        import_entry(import, top, "start", origin, "parallel");
    for (uint64_t i = 0; i < type->count; i++) {
        char *process = xasprintf("%s.%" PRIu64, name, i + 1);
        struct raw_section *worker = top;
        if (type->count > 1) {
            worker = document_add_section(document, "worker", process, origin);
            import_entry(import, worker, "group", origin, "%s", name);
        }
        import_entry(import, worker, "shell", origin, "%s", type->command);
        import_entry(import, worker, "env", origin, "PORT=%" PRIu64 " PS=%s", port + i, process);
        import_entry(import, worker, "stdin", origin, "open");
        if (import->dialect->is_on_terminal)
            import_entry(import, worker, "tty", origin, "true");
        if (type == release)
            import_entry(import, worker, "ready", origin, "exit");
        /* A save that does not compile must not end the whole tree. */
        if (!add_watch(import, type, worker))
            import_entry(import, worker, "critical", origin,
                         type == release ? "on_failure" : "true");
        import_entry(import, worker, "stop_timeout", origin, "5s");
        free(process);
    }
    if (release && type != release)
        import_entry(import, top, "after", origin, RELEASE);
}

static void add_all_workers(struct procfile *procfile)
{
    const struct import *import = procfile->import;
    struct origin origin = {import->document->path, 0};
    uint64_t total = 0, port = first_port(procfile);
    VEC_EACH (type, &procfile->types)
        total += (*type)->count;
    if (total > MAX_WORKERS) {
        report_error(import->diagnostics, origin, "this makes more workers than the limit of %d",
                     MAX_WORKERS);
        return;
    }
    if (!total && !import->diagnostics->errors)
        report_error(import->diagnostics, origin, "there is nothing to run; %s",
                     procfile->types.count ? "give -m a count above 0"
                                           : "add a line such as `web: ./server`");

    /* On its own it is like any other line, so that Coppice ends with it. */
    const struct process_type *release = table_get_name(&procfile->by_name, RELEASE);
    if (release && (!release->count || total == 1))
        release = NULL;
    VEC_EACH (type, &procfile->types) {
        if ((*type)->count)
            add_workers(import, *type, port, release);
        port += PORT_STEP;
    }
}

void import_procfile(const struct import *import, char *text)
{
    struct procfile procfile = {.import = import, .variables.outer = import->environment};
    read_types(&procfile, text);
    if (import->dialect->formation)
        apply_formation(&procfile, import->dialect->formation);
    read_neighbours(&procfile);
    add_all_workers(&procfile);
    VEC_FREE(&procfile.types);
    table_free(&procfile.by_name);
    scope_free(&procfile.variables);
    arena_free(&procfile.arena);
}
