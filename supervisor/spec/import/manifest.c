#include "spec/import/manifest.h"

#include "base/host_port.h"
#include "base/record.h"
#include "base/supervisord_events.h"
#include "spec/characters.h"

enum setting_type { AS_TEXT, AS_INTEGER, AS_BOOLEAN, AS_SIZE };

/* Lists end with {0}. */
struct manifest_key {
    const char *key;
    enum setting_type type;
    int64_t usual;
};

static const struct manifest_key daemon_settings[] = {
    {"identifier", AS_TEXT, 0},
    {"loglevel", AS_TEXT, 0},
    {"user", AS_TEXT, 0},
    {"logfile_maxbytes", AS_SIZE, 50 << 20},
    {"logfile_backups", AS_INTEGER, 10},
    {"minfds", AS_INTEGER, 0},
    {"minprocs", AS_INTEGER, 0},
    {"nocleanup", AS_BOOLEAN, false},
    {"nodaemon", AS_BOOLEAN, false},
    {"silent", AS_BOOLEAN, false},
    {"strip_ansi", AS_BOOLEAN, false},
    {0},
};

static const struct manifest_key process_settings[] = {
    {"command", AS_TEXT, 0},
    {"directory", AS_TEXT, 0},
    {"environment", AS_TEXT, 0},
    {"user", AS_TEXT, 0},
    {"umask", AS_TEXT, 0},
    {"autorestart", AS_TEXT, 0},
    {"exitcodes", AS_TEXT, 0},
    {"stopsignal", AS_TEXT, 0},
    {"serverurl", AS_TEXT, 0},
    {"socket", AS_TEXT, 0},
    {"socket_mode", AS_TEXT, 0},
    {"socket_owner", AS_TEXT, 0},
    {"priority", AS_INTEGER, 999},
    {"autostart", AS_BOOLEAN, true},
    {"startsecs", AS_INTEGER, 1},
    {"startretries", AS_INTEGER, 3},
    {"stopwaitsecs", AS_INTEGER, 10},
    {"stopasgroup", AS_BOOLEAN, false},
    {"killasgroup", AS_BOOLEAN, false},
    {"redirect_stderr", AS_BOOLEAN, false},
#define STREAM_SETTINGS(stream)                                                                \
    {stream "_logfile", AS_TEXT, 0}, {stream "_logfile_maxbytes", AS_SIZE, 50 << 20},          \
        {stream "_logfile_backups", AS_INTEGER, 10}, {stream "_capture_maxbytes", AS_SIZE, 0}, \
        {stream "_events_enabled", AS_BOOLEAN, false},                                         \
    {                                                                                          \
        stream "_syslog", AS_BOOLEAN, false                                                    \
    }
    STREAM_SETTINGS("stdout"),
    STREAM_SETTINGS("stderr"),
    {0},
};

static void put_settings(struct reading *reading, const struct manifest_key *setting,
                         struct buf *out)
{
    for (; setting->key; setting++) {
        const struct ini_option *option = option_find(reading, setting->key);
        switch (setting->type) {
        case AS_TEXT:
            record_put_text(out, setting->key, option_text(reading, option));
            break;
        case AS_INTEGER:
            record_put_number(out, setting->key,
                              (uint64_t)option_integer(reading, option, setting->usual));
            break;
        case AS_BOOLEAN:
            record_put_number(out, setting->key, option_boolean(reading, option, setting->usual));
            break;
        case AS_SIZE:
            record_put_number(out, setting->key,
                              option_size(reading, option, (uint64_t)setting->usual));
            break;
        }
    }
}

static const char *text_of(struct reading *reading, const char *key)
{
    return option_text(reading, option_find(reading, key));
}

static void open_aside(struct reading *reading, struct conversion *conversion,
                       const struct ini_section *section)
{
    reading_open(reading, conversion, section);
    reading->is_aside = true;
}

/* supervisord settles these before it changes its directory. */
static const char *absolute_path(struct reading *reading, const char *path)
{
    const char *home = scope_get(reading->conversion->import->environment, "HOME");
    if (!path)
        return NULL;
    char *whole = home && after_prefix(path, "~/") ? path_join(home, path + strlen("~/"))
                                                   : path_absolute(path);
    const char *kept = arena_text(&reading->arena, whole);
    free(whole);
    return kept;
}

/* ---- Servers ---- */

static void offer_url(struct conversion *conversion, char *url)
{
    if (!conversion->server_url || !after_prefix(conversion->server_url, "unix:"))
        conversion->server_url = arena_text(&conversion->import->document->arena, url);
    free(url);
}

static void put_unix_server(struct reading *reading, const char *file, struct buf *out)
{
    const char *path = absolute_path(reading, file), *digits = text_of(reading, "chmod");
    if (digits && after_prefix(digits, "0o"))
        digits += strlen("0o");
    unsigned long mode = digits ? strtoul(digits, NULL, 8) : 0700;
    if (digits && (!*digits || digits[strspn(digits, "01234567")] || mode > 07777))
        option_error(reading, option_find(reading, "chmod"), "write a mode such as 0770");
    record_put_text(out, "file", path);
    record_put_number(out, "chmod", mode);
    record_put_text(out, "chown", text_of(reading, "chown"));
    offer_url(reading->conversion, xasprintf("unix://%s", path));
}

static void put_inet_server(struct reading *reading, const char *address, bool has_password,
                            struct buf *out)
{
    const struct ini_option *option = option_find(reading, "port");
    if (after_prefix(address, "*:") || *address == ':')
        address = strchr(address, ':') + 1;
    struct host_port parsed;
    if (host_port_parse(address, NULL, &parsed) != HOST_PORT_GOOD || !parsed.port) {
        option_error(reading, option, "\"%.80s\" is not HOST:PORT, such as 127.0.0.1:9001",
                     address);
        return;
    }
    char *host = parsed.host.size ? host_port_name(&parsed) : xstrdup("0.0.0.0");
    bool is_local =
        after_prefix(host, "127.") || is_keyword(host, "localhost") || !strcmp(host, "::1");
    if (!is_local && !has_password)
        option_warning(reading, option,
                       "with no password, anyone who can reach this port controls every program; "
                       "set `username` and `password`, or listen on 127.0.0.1");
    record_put_text(out, "host", host);
    record_put_number(out, "port", parsed.port);
    record_put_number(out, "is_local", is_local);
    offer_url(reading->conversion,
              xasprintf("http://%s%s", parsed.host.size ? "" : "localhost:", address));
    free(host);
}

static void add_server(struct conversion *conversion, const struct ini_section *section,
                       bool is_unix)
{
    struct buf *out = &conversion->manifest;
    struct reading reading;
    open_aside(&reading, conversion, section);
    const char *key = is_unix ? "file" : "port", *address = text_of(&reading, key);
    const char *username = text_of(&reading, "username"), *password = text_of(&reading, "password");
    if (!option_find(&reading, key))
        report_error(conversion->import->diagnostics, section->origin, "[%.200s] needs `%s = ...`",
                     section->header, key);
    if (!option_find(&reading, "username") != !option_find(&reading, "password"))
        report_error(conversion->import->diagnostics, section->origin,
                     "[%.200s] needs both `username` and `password`, or neither", section->header);
    bool has_password = username && *username && password;

    record_begin(out, "server");
    record_put_text(out, "section", section->header);
    record_put_text(out, "username", has_password ? username : NULL);
    record_put_text(out, "password", has_password ? password : NULL);
    if (address && is_unix)
        put_unix_server(&reading, address, out);
    else if (address)
        put_inet_server(&reading, address, has_password, out);
    record_end(out);
    reading_close(&reading);
}

static void check_level(struct reading *reading)
{
    static const char *const levels[] = {"critical", "error", "warn",   "info",
                                         "debug",    "trace", "blather"};
    const char *level = text_of(reading, "loglevel");
    for (size_t i = 0; level && i < COUNT_OF(levels); i++)
        if (is_keyword(level, levels[i]))
            return;
    if (level)
        option_error(reading, option_find(reading, "loglevel"),
                     "\"%.80s\" is none of critical, error, warn, info and debug", level);
}

void manifest_add_daemon(struct conversion *conversion)
{
    struct buf *out = &conversion->manifest;
    bool is_stand_in = conversion->import->dialect->is_stand_in;
    struct reading reading;
    open_aside(&reading, conversion, table_get_name(&conversion->ini.by_header, "supervisord"));
    const char *pidfile = text_of(&reading, "pidfile"), *logfile = text_of(&reading, "logfile");
    if (!pidfile && conversion->is_strict)
        pidfile = "supervisord.pid";
    if (!logfile && is_stand_in)
        logfile = "supervisord.log";
    if (is_stand_in)
        check_level(&reading);
    record_begin(out, "supervisord");
    put_settings(&reading, daemon_settings, out);
    record_put_text(out, "pidfile", absolute_path(&reading, pidfile));
    record_put_text(out, "logfile",
                    logfile && !strcmp(logfile, "syslog") ? NULL
                                                          : absolute_path(&reading, logfile));
    record_put_text(out, "directory", conversion->directory);
    record_put_text(out, "childlogdir", conversion->log_directory);
    record_put_number(out, "umask", conversion->log_umask);
    record_put_number(out, "is_stand_in", is_stand_in);
    record_put_number(out, "is_strict", conversion->is_strict);
    record_end(out);
    reading_close(&reading);

    VEC_EACH (section, &conversion->ini.sections) {
        bool is_unix = !strcmp((*section)->kind, "unix_http_server");
        if (is_unix || !strcmp((*section)->kind, "inet_http_server"))
            add_server(conversion, *section, is_unix);
    }
}

/* ---- Groups and processes ---- */

static uint32_t read_events(struct reading *reading)
{
    const struct ini_option *option = option_find(reading, "events");
    const char *list = option_text(reading, option);
    if (!option || (list && !list[strspn(list, ", \t\n")]))
        report_error(reading->conversion->import->diagnostics, reading->section->origin,
                     "[%.200s] needs `events = ...`, such as PROCESS_STATE or TICK_60",
                     reading->section->header);
    uint32_t events = 0;
    char *rest = list ? arena_text(&reading->arena, list) : NULL;
    for (const char *name; (name = strsep(&rest, ", \t\n"));) {
        if (*name && !notices_named(name))
            option_error(reading, option, "there is no event \"%.80s\"; docs/xmlrpc.md lists them",
                         name);
        events |= notices_named(name);
    }
    return events;
}

void manifest_put_pool(struct conversion *conversion, const struct ini_section *section,
                       struct buf *out)
{
    struct reading reading;
    open_aside(&reading, conversion, section);
    record_put_number(out, "events", read_events(&reading));
    const struct ini_option *option = option_find(&reading, "buffer_size");
    int64_t size = option_integer(&reading, option, 10);
    if (size < 1)
        option_error(&reading, option, "it must be 1 or more");
    record_put_number(out, "buffer_size", (uint64_t)size);

    option = option_find(&reading, "result_handler");
    if (option && !strcmp(option->value, "supervisor_stdout:event_handler")) {
        record_put_number(out, "prints_events", true);
    } else if (option && strcmp(option->value, "supervisor.dispatchers:default_handler") != 0) {
        record_put_number(out, "takes_any_result", true);
        option_warning(&reading, option,
                       "Coppice runs no Python, so this is not called, and every result is a "
                       "success; move its work into the listener");
    }
    option = option_find(&reading, "redirect_stderr");
    if (option_boolean(&reading, option, false))
        option_error(&reading, option,
                     "a listener's stdout carries its protocol; remove this line");
    reading_close(&reading);
}

const char *manifest_describe_process(struct reading *reading, struct log_files logs)
{
    struct conversion *conversion = reading->conversion;
    /* Each would be reported twice. */
    if (conversion->import->diagnostics->errors)
        return "";
    struct buf out = {0};
    struct split command = {0};
    reading->is_aside = true;
    const char *line = text_of(reading, "command");
    split_command(line ? line : "", &reading->arena, &command);
    record_put_text(&out, "program", command.words.count ? command.words.items[0] : NULL);
    const char *path = scope_get(&reading->theirs, "PATH");
    if (path != scope_get(conversion->import->environment, "PATH"))
        record_put_text(&out, "path", path);
    record_put_text(&out, "stdout", logs.out);
    record_put_text(&out, "stderr", logs.err);
    record_end(&out);
    record_begin(&out, "settings");
    put_settings(reading, process_settings, &out);
    record_end(&out);
    reading->is_aside = false;

    const char *kept = arena_text(&conversion->import->document->arena, buf_text(&out));
    VEC_FREE(&command.words);
    buf_free(&out);
    return kept;
}

/* ---- Patches ---- */

void patches_join(struct bytes earlier, struct bytes later, struct buf *out)
{
    struct record record;
    struct table replaced = {0};
    for (struct bytes rest = later; record_next(&rest, &record);) {
        struct bytes name = record_bytes(&record, "name");
        if (record_is(&record, "clear"))
            earlier.size = 0;
        else if (name.data)
            table_put(&replaced, name.data, name.size, out);
    }
    for (const char *start = earlier.data; record_next(&earlier, &record); start = earlier.data) {
        struct bytes name = record_bytes(&record, "name");
        if (!name.data || !table_get(&replaced, name.data, name.size))
            buf_append(out, start, (size_t)(earlier.data - start));
    }
    buf_append(out, later.data, later.size);
    table_free(&replaced);
}
