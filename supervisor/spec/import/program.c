#include "spec/import/program.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/signals.h"
#include "spec/characters.h"
#include "spec/keys.h"
#include "spec/values.h"

/* Coppice gives a worker the HOME, USER and LOGNAME of its user, and supervisord does not. */
static void foresee_user(struct reading *reading, const char *user)
{
    static const char *const names[] = {"HOME", "USER", "LOGNAME"};
    for (size_t i = 0; user && i < COUNT_OF(names); i++) {
        bool is_known = i > 0 && user[strspn(user, DIGITS)];
        if (!table_get_name(&reading->conversion->globals.names, names[i]))
            scope_set(&reading->ours, names[i], is_known ? user : MARK_OPEN, RANK_GIVEN);
    }
}

static void advise_on_argument(struct reading *reading, const struct ini_option *option,
                               const char *word)
{
    static const char *const operators[] = {"|", "||", "&&", "&", ">", ">>", "<", "2>&1", "2>"};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (!strcmp(word, operators[i]))
            option_warning(reading, option,
                           "no shell runs, so \"%s\" is a plain argument, as under supervisord; "
                           "use sh -c \"...\"",
                           word);
}

static void put_command(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "command");
    word_list words = {0};
    if (!option)
        report_error(reading->conversion->import->diagnostics, out->origin,
                     "[%.200s] has nothing to run; add `command = ...`, indented no more than the "
                     "key before it",
                     reading->section->header);
    else if (option_words(reading, option, split_command, &words) && !words.count)
        option_error(reading, option, "it names no program");

    struct buf line = {0};
    VEC_EACH (word, &words) {
        size_t name_length = variable_name_length(word->text);
        if (line.length) {
            buf_putc(&line, ' ');
        } else if (name_length && word->text[name_length] == '=') {
            option_warning(reading, option,
                           "no shell runs, so %.*s=... is taken for the program; move it to "
                           "`environment`",
                           (int)name_length, word->text);
            buf_puts(&line, "''");
        }
        word_write(reading, word->marked, &line);
        advise_on_argument(reading, option, word->text);
    }
    /* After an error, a stand-in lets the other keys be checked. */
    put_key(reading, out, words.count ? "command" : "shell", option, "%s",
            words.count ? buf_text(&line) : ":");
    buf_free(&line);
    VEC_FREE(&words);
}

const char *place_path(struct reading *reading, struct word path)
{
    const struct conversion *conversion = reading->conversion;
    if (*path.text == '/' ||
        !strcmp(conversion->directory, conversion->import->document->directory))
        return path.marked;
    char *joined = path_join(conversion->directory, path.marked);
    const char *kept = arena_text(&reading->arena, joined);
    free(joined);
    return kept;
}

static void put_directory(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "directory");
    struct word path = option_word(reading, option);
    out->inherits_directory = !path.text || !*path.text;
    const char *placed =
        place_path(reading, out->inherits_directory ? (struct word){".", "."} : path);
    if (strcmp(placed, ".") != 0)
        put_word(reading, out, "directory", option, placed);
}

/* For a key that means the same to both, and whose value the native rules will check. */
static void put_as_it_is(struct reading *reading, struct raw_section *out, const char *key,
                         const struct ini_option *option, const char *usual)
{
    struct word word = option_word(reading, option);
    if (word.marked && !(usual && !strcmp(word.marked, usual)))
        put_word(reading, out, key, option, word.marked);
}

static void put_identity(struct reading *reading, struct raw_section *out)
{
    const struct conversion *conversion = reading->conversion;
    const struct ini_option *user = option_find(reading, "user");
    const struct ini_option *umask = option_find(reading, "umask");
    put_as_it_is(reading, out, "user", user ? user : conversion->user, NULL);
    umask = umask ? umask : conversion->umask;
    const char *mask = option_text(reading, umask);
    put_word(reading, out, "umask", umask,
             mask && after_prefix(mask, "0o") ? after_prefix(mask, "0o") : mask);
    put_as_it_is(reading, out, "limit_nofile", conversion->file_limit, NULL);
}

static void put_start(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "autostart");
    struct word autostart = option_word(reading, option);
    bool starts = false;
    if (autostart.marked && !(parse_boolean(autostart.marked, &starts) && starts))
        put_word(reading, out, "autostart", option, autostart.marked);

    /*
     * An end before readiness is a crash. Where Coppice never gives up, the usual one second would
     * run every quick one-off job for ever.
     */
    option = option_find(reading, "startsecs");
    int64_t seconds = option_integer(reading, option, 1);
    bool is_strict = reading->conversion->is_strict;
    if (seconds > 1 || (seconds == 1 && is_strict))
        put_key(reading, out, "ready", option, "delay:%" PRId64 "s", seconds);
    else if (seconds < 1)
        put_key(reading, out, "min_uptime", option, "0");
    /* Any run that outlasts startsecs resets it. This counts from readiness. */
    put_key(reading, out, "backoff_reset", NULL, "%s", seconds == 1 && !is_strict ? "1s" : "0");

    option = option_find(reading, "startretries");
    int64_t retries = option_integer(reading, option, 3);
    if (option || is_strict)
        put_key(reading, out, "start_retries", option, "%" PRId64, retries < 0 ? 0 : retries);
}

static void put_restart(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "autorestart");
    const struct ini_option *codes = option_find(reading, "exitcodes");
    const char *text = option_text(reading, option);
    bool always = false, has_codes = !codes || *codes->value;
    if (!text || is_keyword(text, "unexpected")) {
        if (has_codes)
            put_key(reading, out, "restart", option, "transient");
    } else if (!parse_boolean(text, &always)) {
        option_error(reading, option, "\"%.80s\" is not true, false or unexpected", text);
    } else if (!always) {
        put_key(reading, out, "restart", option, "temporary");
    }
    /* This is how files say `service x start`, whose daemon supervisord leaves alone. */
    const struct entry *restart = raw_find(out, "restart");
    if (restart && (raw_find(out, "min_uptime") || !strcmp(restart->value, "temporary")))
        put_key(reading, out, "leftovers", NULL, "keep");

    text = has_codes ? option_text(reading, codes) : NULL;
    if (!text || !strcmp(text, "0"))
        return;
    char *list = arena_text(&reading->arena, text);
    for (char *at = list; (at = strchr(at, '\n'));)
        *at = ' ';
    if (list[strspn(list, DIGITS ", \t")])
        option_error(reading, codes, "\"%.80s\" is not a list of numbers such as 0,2", list);
    else
        put_key(reading, out, "success_codes", codes, "%s", trim(list));
}

static void put_stop(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "stopsignal");
    struct word signal = option_word(reading, option);
    if (signal.marked && signal_from_name(signal.marked) != SIGTERM)
        put_word(reading, out, "stop_signal", option, signal.marked);

    option = option_find(reading, "stopwaitsecs");
    int64_t most = (int64_t)key_find("stop_timeout")->most / 1000;
    int64_t seconds = option_at_most(reading, option, 10, most);
    if (seconds != 10)
        put_key(reading, out, "stop_timeout", option, "%" PRId64 "s", seconds < 0 ? 0 : seconds);

    option = option_find(reading, "stopasgroup");
    if (option_boolean(reading, option, false))
        put_key(reading, out, "stop_group", option, "true");
}

static void put_socket(struct reading *reading, struct raw_section *out)
{
    const struct ini_option *option = option_find(reading, "socket");
    if (!option)
        report_error(reading->conversion->import->diagnostics, out->origin,
                     "[%.200s] needs a `socket`", reading->section->header);
    struct word url = option_word(reading, option);
    if (!url.text)
        return;
    bool is_unix = after_prefix(url.text, "unix:///");
    if (!is_unix && !after_prefix(url.text, "tcp://")) {
        option_error(reading, option, "write tcp://HOST:PORT or unix:///PATH");
        return;
    }
    const char *scheme = is_unix ? "unix://" : "tcp://", *rest = after_prefix(url.marked, scheme);
    char *address =
        xasprintf("%s:%s", is_unix ? "unix" : "tcp", rest ? rest : url.text + strlen(scheme));
    put_word(reading, out, "listen", option, address);
    put_key(reading, out, "listen_stdin", NULL, "true");
    put_key(reading, out, "listen_when_stopped", NULL, "false");
    free(address);
    if (!is_unix)
        return;

    const struct ini_option *mode = option_find(reading, "socket_mode");
    const struct ini_option *owner = option_find(reading, "socket_owner");
    put_word(reading, out, "listen_mode", mode, mode ? option_text(reading, mode) : "0700");
    const struct entry *user = raw_find(out, "user");
    if (owner)
        put_as_it_is(reading, out, "listen_owner", owner, NULL);
    else if (user)
        put_key(reading, out, "listen_owner", NULL, "%s", user->value);
}

static void tie_to_companion(struct reading *reading, const struct instance *instance,
                             struct raw_section *out)
{
    reading->is_aside = true;
    bool has_events =
        option_boolean(reading, option_find(reading, "stdout_events_enabled"), false) ||
        option_boolean(reading, option_find(reading, "stderr_events_enabled"), false) ||
        option_size(reading, option_find(reading, "stdout_capture_maxbytes"), 0) ||
        option_size(reading, option_find(reading, "stderr_capture_maxbytes"), 0);
    if (instance->is_listener)
        out->tie = TIE_DIALOGUE;
    else if (has_events)
        out->tie = option_boolean(reading, option_find(reading, "redirect_stderr"), false)
                       ? TIE_OUTPUT
                       : TIE_OUTPUT_APART;
    const char *url = option_text(reading, option_find(reading, "serverurl"));
    out->server_url = url && *url && !is_keyword(url, "auto")
                          ? arena_text(&reading->conversion->import->document->arena, url)
                          : reading->conversion->server_url;
    reading->is_aside = false;
}

static const char *name_process(struct reading *reading, const struct instance *instance)
{
    const struct ini_option *option = option_find(reading, "process_name");
    const char *name = option_text(reading, option);
    if (instance->count > 1 && (!option || !strstr(option->value, "%(process_num)")))
        report_error(reading->conversion->import->diagnostics,
                     option ? option->origin : instance->program->origin,
                     "with numprocs above 1, each process needs a name of its own; write "
                     "`process_name = %%(program_name)s_%%(process_num)02d`");
    return arena_text(&reading->conversion->import->document->arena,
                      name ? name : instance->program->name);
}

struct converted convert_process(struct conversion *conversion, const struct instance *instance,
                                 struct raw_section *out)
{
    struct reading reading;
    char number[24], count[24];
    snprintf(number, sizeof number, "%" PRId64, instance->number);
    snprintf(count, sizeof count, "%" PRId64, instance->count);
    reading_open(&reading, conversion, instance->program);
    reading.names.program_name = instance->program->name;
    reading.names.group_name = instance->group_name;
    reading.names.process_num = number;
    reading.names.numprocs = count;
    if (instance->is_routee) {
        scope_set(&reading.theirs, "COPPICE_INSTANCE", number, RANK_COPPICE);
        scope_set(&reading.ours, "COPPICE_INSTANCE", number, RANK_COPPICE);
    }

    /* supervisord reads these before `environment`, so they do not see its variables. */
    const struct ini_option *user = option_find(&reading, "user");
    foresee_user(&reading, option_word(&reading, user ? user : conversion->user).text);
    struct raw_section later = {.origin = out->origin};
    put_environment(&reading, &later);
    struct scope own = reading.theirs;
    reading.theirs = (struct scope){.outer = &conversion->globals};
    put_identity(&reading, &later);
    put_start(&reading, &later);
    put_restart(&reading, &later);
    put_stop(&reading, &later);
    if (instance->has_socket)
        put_socket(&reading, &later);
    else
        put_key(&reading, &later, "stdin", NULL, "open");
    reading.theirs = own;

    put_command(&reading, out);
    put_directory(&reading, out);
    VEC_EACH (entry, &later.entries)
        VEC_PUSH(&out->entries, *entry);
    const char *name = name_process(&reading, instance);
    tie_to_companion(&reading, instance, out);
    const char *description = manifest_describe_process(&reading, put_logs(&reading, name, out));
    VEC_FREE(&later.entries);
    reading_close(&reading);
    return (struct converted){name, description};
}
