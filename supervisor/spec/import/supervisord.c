/* A supervisord config as a whole: its files, and what [supervisord] gives every program. */
#include <sys/stat.h>
#include <sys/utsname.h>

#include "spec/import/groups.h"
#include "spec/import/leftovers.h"
#include "spec/import/manifest.h"
#include "spec/import/stand_in.h"
#include "spec/include.h"

static const char *keep_path(const struct conversion *conversion, char *text)
{
    if (strpbrk(text, MARK_OPEN MARK_CLOSE))
        report_error(conversion->import->diagnostics,
                     (struct origin){conversion->import->document->path, 0},
                     "the directory %s has a name that is not UTF-8; rename it", text);
    const char *kept = arena_text(&conversion->import->document->arena, text);
    free(text);
    return kept;
}

static const char *here_of(const struct conversion *conversion, const char *path)
{
    return keep_path(conversion, path_directory(path));
}

static void include_file(struct conversion *conversion, const char *path, struct origin wanted_by)
{
    const struct import *import = conversion->import;
    const char *shown = include_shown_path(import->document, path);
    char *text = sources_read(&import->document->sources, shown, wanted_by, import->diagnostics);
    if (text)
        ini_read(&conversion->ini, shown, here_of(conversion, path), text, import->diagnostics);
    free(text);
}

static void follow_patterns(struct reading *reading, const struct ini_option *option,
                            char *patterns)
{
    struct document *document = reading->conversion->import->document;
    for (char *pattern; (pattern = strsep(&patterns, " \t\n"));) {
        match_list paths = {0};
        if (*pattern)
            include_match(document, option->here, pattern, &paths);
        if (*pattern && !paths.count)
            option_warning(reading, option, "no file matches %.200s", pattern);
        VEC_EACH (path, &paths)
            include_file(reading->conversion, *path, option->origin);
        VEC_FREE(&paths);
        if (document->sources.patterns.count > MAX_FILES) {
            option_error(reading, option, "there are more patterns than the limit of %d",
                         MAX_FILES);
            break;
        }
    }
}

static void read_includes(struct conversion *conversion)
{
    const struct ini_section *section = table_get_name(&conversion->ini.by_header, "include");
    struct reading reading;
    reading_open(&reading, conversion, section);
    const struct ini_option *option = option_find(&reading, "files");
    if (section && !option)
        report_error(conversion->import->diagnostics, section->origin,
                     "[include] needs `files = ...`");
    const char *patterns = option_text(&reading, option);
    if (option && patterns) {
        /* An included [include] overwrites the option. */
        struct ini_option first = *option;
        follow_patterns(&reading, &first, arena_text(&reading.arena, patterns));
        if (strcmp(option->value, first.value) != 0)
            option_warning(&reading, option,
                           "an included file cannot include more, as under supervisord");
    }
    reading_close(&reading);
}

/* supervisord heeds these only as it goes into the background. */
static const struct ini_option *daemon_option(struct reading *reading, const char *key)
{
    const struct ini_option *option = option_find(reading, key);
    if (!option || !option_boolean(reading, option_find(reading, "nodaemon"), false))
        return option;
    if (table_get_name(&reading->section->by_key, key) &&
        tells_of_ignored(reading->conversion->import))
        option_warning(reading, option,
                       "supervisord ignores this beside nodaemon, and so does Coppice; set it in "
                       "each program");
    return NULL;
}

/* It can be read only by changing it, so do that once, before there are threads. */
static unsigned own_umask(void)
{
    static int mask = -1;
    if (mask < 0)
        umask((mode_t)(mask = (int)umask(077)));
    return (unsigned)mask;
}

static unsigned umask_of_daemon(struct reading *reading)
{
    if (option_boolean(reading, option_find(reading, "nodaemon"), false))
        return own_umask();
    const char *text = option_text(reading, reading->conversion->umask);
    return text ? (unsigned)strtoul(text + strspn(text, "0o"), NULL, 8) : 022;
}

static const char *temporary_directory(const struct conversion *conversion)
{
    const char *path = scope_get(conversion->import->environment, "TMPDIR");
    return path && *path == '/' ? path : "/tmp";
}

static void read_daemon(struct conversion *conversion, struct raw_section *root)
{
    struct reading reading;
    reading_open(&reading, conversion, table_get_name(&conversion->ini.by_header, "supervisord"));
    const char *directory = option_text(&reading, daemon_option(&reading, "directory"));
    conversion->directory = keep_path(conversion, path_absolute(directory ? directory : "."));
    const char *logs = option_text(&reading, option_find(&reading, "childlogdir"));
    if (!logs && conversion->import->dialect->is_stand_in)
        logs = temporary_directory(conversion);
    const char *identifier = option_text(&reading, option_find(&reading, "identifier"));
    conversion->identifier =
        arena_text(&conversion->import->document->arena, identifier ? identifier : "supervisor");
    if (logs)
        conversion->log_directory = keep_path(conversion, path_join(conversion->directory, logs));
    conversion->umask = daemon_option(&reading, "umask");
    conversion->log_umask = umask_of_daemon(&reading);

    const struct ini_option *option = option_find(&reading, "user");
    const char *user = option_word(&reading, option).text;
    if (user && strcmp(user, "root") != 0 && strcmp(user, "0") != 0)
        conversion->user = option;

    /* It only ever raises the limit. */
    option = option_find(&reading, "minfds");
    int64_t least = option_integer(&reading, option, 0);
    if (least > 0 && (uint64_t)least > conversion->import->dialect->file_limit)
        conversion->file_limit = option;
    else if (least > 0)
        import_note(conversion->import,
                    "minfds is met already here. `limit_nofile` sets the limit.");

    conversion->strips_ansi = option_boolean(&reading, option_find(&reading, "strip_ansi"), false);

    put_environment(&reading, root);
    VEC_EACH (variable, &reading.theirs.variables)
        scope_put(&conversion->globals, (*variable)->text, RANK_FILE);
    reading_close(&reading);
}

static void note_differences(const struct conversion *conversion)
{
    const struct import *import = conversion->import;
    struct buf names = {0};
    VEC_EACH (variable, &conversion->replaced.variables)
        buf_printf(&names, "%s$%.*s", names.length ? ", " : "", (int)(*variable)->name_length,
                   (*variable)->text);
    if (names.length)
        import_note(import, "Written out as they were at the conversion: %s.", buf_text(&names));
    buf_free(&names);

    bool uses_identity = false, uses_directory = false;
    VEC_EACH (section, &import->document->sections) {
        const struct entry *command = raw_find(*section, "command");
        const struct entry *directory = raw_find(*section, "directory");
        uses_identity |= command && strstr(command->value, "SUPERVISOR_");
        uses_directory |= directory && directory->origin.line == (*section)->origin.line;
    }
    if (uses_identity)
        import_note(import,
                    "To do: a native file sets $COPPICE_NAME, and no $SUPERVISOR_* variable.");
    if (uses_directory)
        import_note(import,
                    "Programs that had no `directory` run where supervisord would have: in %s.",
                    conversion->directory);
}

static bool has_listener(const struct ini *ini)
{
    VEC_EACH (section, &ini->sections)
        if ((*section)->name && !strcmp((*section)->kind, "eventlistener"))
            return true;
    return false;
}

void import_supervisord(const struct import *import, char *text)
{
    struct document *document = import->document;
    struct utsname host = {0};
    uname(&host);
    struct conversion conversion = {
        .import = import,
        .ini.arena = &document->arena,
        .host = host.nodename,
        .globals.outer = import->environment,
    };
    ini_read(&conversion.ini, document->path, here_of(&conversion, document->path), text,
             import->diagnostics);
    struct origin origin = {document->path, 1};
    if (!conversion.ini.sections.count && !import->diagnostics->errors)
        report_error(import->diagnostics, (struct origin){document->path, 0},
                     "this file has no sections; start with [program:NAME] and `command = ...`");
    read_includes(&conversion);
    overrides_apply(&conversion);

    struct raw_section *root = document_add_section(document, "supervisor", NULL, origin);
    read_daemon(&conversion, root);
    conversion.has_listener = has_listener(&conversion.ini);
    conversion.is_strict = import->dialect->is_stand_in || conversion.has_listener;
    if (!import->diagnostics->errors)
        manifest_add_daemon(&conversion);
    convert_groups(&conversion, root);
    document->manifest = arena_text(&document->arena, buf_text(&conversion.manifest));
    document->has_companion = conversion.is_strict || conversion.server_url;
    if (!root->entries.count && document->sections.count > 1 && !conversion.has_listener)
        memmove(document->sections.items, document->sections.items + 1,
                --document->sections.count * sizeof *document->sections.items);
    account_for_leftovers(&conversion);
    note_differences(&conversion);

    buf_free(&conversion.manifest);
    ini_free(&conversion.ini);
    scope_free(&conversion.globals);
    scope_free(&conversion.replaced);
}
