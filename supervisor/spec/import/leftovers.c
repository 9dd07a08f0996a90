#include "spec/import/leftovers.h"

#include "base/suggest.h"
#include "spec/characters.h"
#include "spec/import/stand_in.h"
#include "spec/keys.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PROGRAM_KEYS                                                                               \
    "command", "process_name", "numprocs", "numprocs_start", "priority", "autostart", "startsecs", \
        "startretries", "autorestart", "exitcodes", "stopsignal", "stopwaitsecs", "stopasgroup",   \
        "user", "umask", "directory", "environment", "redirect_stderr", "stdout_logfile",          \
        "stdout_logfile_maxbytes", "stdout_logfile_backups", "stdout_syslog", "stderr_logfile",    \
        "stderr_logfile_maxbytes", "stderr_logfile_backups", "stderr_syslog"
#define NEEDLESS_PROGRAM_KEYS                                                         \
    "killasgroup", "serverurl", "stdout_capture_maxbytes", "stderr_capture_maxbytes", \
        "stdout_events_enabled", "stderr_events_enabled"

/* supervisord-dependent-startup and ordered-startup-supervisord read these from the file. */
static const char *const listeners_keys[] = {"dependent_startup",
                                             "dependent_startup_wait_for",
                                             "dependent_startup_inherit_priority",
                                             "startinorder",
                                             "startnextafter",
                                             NULL};

/* A kind of section. One with no `converted` keys is needless as a whole. */
static const struct kind {
    const char *name;
    bool is_named;
    const char *const *converted, *const *needless;
} kinds[] = {
    {"program", true, KEYS(PROGRAM_KEYS), KEYS(NEEDLESS_PROGRAM_KEYS)},
    {"fcgi-program", true, KEYS(PROGRAM_KEYS, "socket", "socket_owner", "socket_mode"),
     KEYS(NEEDLESS_PROGRAM_KEYS, "socket_backlog")},
    {"group", true, KEYS("programs", "priority"), NULL},
    {"include", false, KEYS("files"), NULL},
    {"supervisord", false,
     KEYS("environment", "user", "umask", "directory", "childlogdir", "minfds", "strip_ansi"),
     KEYS("nodaemon", "silent", "logfile", "logfile_maxbytes", "logfile_backups", "loglevel",
          "pidfile", "identifier", "minprocs", "nocleanup")},
    {"supervisorctl", false, NULL, NULL},
    {"unix_http_server", false, NULL, NULL},
    {"inet_http_server", false, NULL, NULL},
    {"rpcinterface", true, NULL, NULL},
    {"ctlplugin", true, NULL, NULL},
    {"eventlistener", true, KEYS(PROGRAM_KEYS, "events", "buffer_size", "result_handler"),
     KEYS(NEEDLESS_PROGRAM_KEYS)},
};

struct unused_keys {
    const struct import *import;
    const struct ini *ini;
    struct table noted;
    struct buf needless;
    size_t listeners;
    bool has_listener;
};

static bool is_listed(const char *key, const char *const *list)
{
    while (list && *list && strcmp(*list, key) != 0)
        list++;
    return list && *list;
}

static bool is_known(const struct kind *kind, const char *key)
{
    return is_listed(key, kind->converted) || is_listed(key, kind->needless);
}

static void note_needless(struct unused_keys *unused, const char *name, bool is_section)
{
    if (table_get_name(&unused->noted, name))
        return;
    table_put_name(&unused->noted, name, unused);
    buf_printf(&unused->needless, is_section ? "%s[%s]" : "%s%s",
               unused->needless.length ? ", " : "", name);
}

static void warn_of_key(const struct unused_keys *unused, const struct kind *kind,
                        const struct ini_option *option)
{
    if (!tells_of_ignored(unused->import))
        return;
    /* Past the cap it is only counted, and a hint takes time. */
    if (unused->import->diagnostics->warnings >= MAX_DIAGNOSTICS) {
        unused->import->diagnostics->warnings++;
        return;
    }
    struct guess guess = {.typed = option->key};
    for (const char *const *key = kind->converted; *key; key++)
        guess_offer(&guess, *key);
    for (const char *const *key = kind->needless; key && *key; key++)
        guess_offer(&guess, *key);
    for (const char *const *key = listeners_keys; unused->has_listener && *key; key++)
        guess_offer(&guess, *key);
    const struct key *ours = key_find(after_prefix(option->key, "depend") ? "after" : option->key);

    struct buf hint = {0};
    if (guess.best)
        buf_printf(&hint, "did you mean \"%s\"?", guess.best);
    else if (ours)
        buf_printf(&hint, "for Coppice's `%s`, convert the file with `coppice check --print`",
                   ours->name);
    else
        buf_puts(&hint, "remove it");
    report_warning(unused->import->diagnostics, option->origin,
                   "supervisord ignores \"%.80s\" here, and so does Coppice; %s", option->key,
                   buf_text(&hint));
    buf_free(&hint);
}

/* An indented key is easily taken for one that counts. */
static void warn_of_swallowed_key(const struct unused_keys *unused, const struct kind *kind,
                                  const struct ini_option *option)
{
    for (const char *line = option->value; (line = strchr(line, '\n'));) {
        size_t length = variable_name_length(++line);
        char *key = xstrndup(line, length);
        if (*skip_blanks(line + length) == '=' && is_known(kind, key))
            report_warning(unused->import->diagnostics, option->origin,
                           "%.80s: the indented `%s` below is part of this value, as under "
                           "supervisord; line the keys up",
                           option->key, key);
        free(key);
    }
}

static void check_option(struct unused_keys *unused, const struct kind *kind,
                         const struct ini_option *option)
{
    if (unused->has_listener && is_listed(option->key, listeners_keys))
        return;
    if (!is_known(kind, option->key))
        warn_of_key(unused, kind, option);
    else if (is_listed(option->key, kind->needless))
        note_needless(unused, option->key, false);
    warn_of_swallowed_key(unused, kind, option);
}

static bool mentions(const char *text, const char *const *words)
{
    while (*words && !strcasestr(text, *words))
        words++;
    return *words;
}

/* Judged by the words in its name, command and events. */
static const char *replacement_for(const char *text)
{
    if (mentions(text, KEYS("memmon", "memory")))
        return "set `max_memory` on the workers that it watches";
    if (mentions(text, KEYS("httpok", "health", "check")))
        return "set a `health` probe on the workers that it watches";
    if (mentions(text, KEYS("dependent", "ordered")))
        return "order the workers with `after` and `ready`";
    if (mentions(text, KEYS("PROCESS_LOG")))
        return "leave `log` unset, which puts each worker's lines on Coppice's stdout";
    if (mentions(text, KEYS("mail", "slack", "sms", "notif", "alert")))
        return "run a command on crashes with `on_event`";
    if (mentions(text, KEYS("FATAL", "EXITED", "kill", "quit")))
        return "set `critical = true` on each worker whose end should stop everything";
    if (mentions(text, KEYS("TICK")))
        return "run a worker periodically with `every`";
    return "run a command on crashes with `on_event`";
}

static void note_listener(struct unused_keys *unused, const struct ini_section *section)
{
    const struct ini_option *command = ini_find(unused->ini, section, "command");
    const struct ini_option *events = ini_find(unused->ini, section, "events");
    char *text = xasprintf("%s %s %s", section->name, command ? command->value : "",
                           events ? events->value : "");
    const char *replacement = replacement_for(text);
    if (++unused->listeners <= MAX_DIAGNOSTICS)
        import_note(
            unused->import,
            "To do: [%.200s] was left out, as only a supervisord file has listeners. In its "
            "place, %s.",
            section->header, replacement);
    free(text);
}

static void warn_of_plugin(const struct unused_keys *unused, const struct ini_section *section)
{
    const struct ini_option *factory =
        table_get_name(&section->by_key, "supervisor.rpcinterface_factory");
    if (factory && !strstr(factory->value, "supervisor.rpcinterface:make_main_rpcinterface"))
        report_warning(unused->import->diagnostics, section->origin,
                       "[%.200s] is a Python plug-in, which Coppice cannot run, so its methods "
                       "answer UNKNOWN_METHOD; remove the section, and what calls them",
                       section->header);
}

static void check_section(struct unused_keys *unused, const struct ini_section *section)
{
    const struct kind *kind = NULL;
    struct guess guess = {.typed = section->kind};
    bool may_have_name = strstr(section->kind, "_http_server");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        guess_offer(&guess, kinds[i].name);
        if (!strcmp(kinds[i].name, section->kind) &&
            (kinds[i].is_named == !!section->name || may_have_name))
            kind = &kinds[i];
    }
    if (!kind && !tells_of_ignored(unused->import))
        return;
    if (!kind) {
        report_warning(unused->import->diagnostics, section->origin,
                       "supervisord ignores [%.200s], and so does Coppice; did you mean [%s%s]?",
                       section->header, guess.best ? guess.best : "program",
                       section->name || !guess.best || !strcmp(guess.best, "program") ? ":NAME"
                                                                                      : "");
    } else if (!kind->converted) {
        warn_of_plugin(unused, section);
        note_needless(unused, section->header, true);
    } else {
        if (!strcmp(kind->name, "eventlistener"))
            note_listener(unused, section);
        VEC_EACH (option, &section->options)
            check_option(unused, kind, *option);
    }
}

void account_for_leftovers(struct conversion *conversion)
{
    struct unused_keys unused = {.import = conversion->import,
                                 .ini = &conversion->ini,
                                 .has_listener = conversion->has_listener};
    VEC_EACH (section, &conversion->ini.sections)
        check_section(&unused, *section);
    VEC_EACH (option, &conversion->ini.defaults.options) {
        const struct kind *kind = &kinds[0];
        for (size_t i = COUNT_OF(kinds); i-- > 0;)
            kind = is_known(&kinds[i], (*option)->key) ? &kinds[i] : kind;
        check_option(&unused, kind, *option);
    }
    if (unused.needless.length)
        import_note(unused.import, "Left out, as Coppice has no use for them: %s.",
                    buf_text(&unused.needless));
    table_free(&unused.noted);
    buf_free(&unused.needless);
}
