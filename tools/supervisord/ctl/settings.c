#include "supervisord/ctl/settings.h"

#include <stdio.h>
#include <unistd.h>

#include "spec/characters.h"
#include "spec/files.h"
#include "spec/import/percent.h"
#include "spec/import/python_ini.h"
#include "supervisord/invocation.h"

#define USUAL_URL "http://localhost:9001"

static const char usage[] =
    "Usage: supervisorctl [OPTION]... [ACTION [ARGUMENT]...]\n"
    "\n"
    "Controls the programs that supervisord runs. With no ACTION it is a shell, and the action\n"
    "`help` lists the others. This is Coppice's supervisorctl.\n"
    "\n"
    "  -c, --configuration FILE  the config; by default, supervisord.conf in the usual places\n"
    "  -s, --serverurl URL       unix:///PATH or http://HOST:PORT; by default, the config's\n"
    "  -u, --username NAME       for a server that asks\n"
    "  -p, --password PASSWORD\n"
    "  -i, --interactive         ask before `shutdown` and `reload`, and for a password\n"
    "  -r, --history_file FILE   keep the shell's history there\n"
    "  -h, --help                show this text\n";

enum { CONFIG, URL, USERNAME, PASSWORD, INTERACTIVE, HISTORY, HELP, OPTION_COUNT };

static const struct option options[OPTION_COUNT + 1] = {
    [CONFIG] = {"configuration", required_argument, NULL, 'c'},
    [URL] = {"serverurl", required_argument, NULL, 's'},
    [USERNAME] = {"username", required_argument, NULL, 'u'},
    [PASSWORD] = {"password", required_argument, NULL, 'p'},
    [INTERACTIVE] = {"interactive", no_argument, NULL, 'i'},
    [HISTORY] = {"history_file", required_argument, NULL, 'r'},
    [HELP] = {"help", no_argument, NULL, 'h'},
};

struct section_reader {
    struct ini ini;
    const struct ini_section *section;
    struct scope environment;
};

/* To free; or null. */
static char *value_of(const struct section_reader *reader, const char *key)
{
    const struct ini_option *option = ini_find(&reader->ini, reader->section, key);
    if (!option)
        return NULL;
    struct percent_names names = {.here = option->here, .variables = &reader->environment};
    struct buf value = {0}, error = {0};
    if (!percent_expand(option->value, &names, KEEP_NONE, NULL, &value, &error))
        refuse_invocation("%s:%u: %s: %s", option->origin.file, option->origin.line, key,
                          buf_text(&error));
    return buf_take(&value);
}

static char *whole_path(const char *path)
{
    const char *home = getenv("HOME");
    return home && after_prefix(path, "~/") ? path_join(home, path + strlen("~/"))
                                            : path_absolute(path);
}

static void take_section(struct ctl_settings *settings, struct section_reader *reader)
{
    reader->section = table_get_name(&reader->ini.by_header, "supervisorctl");
    char *url = value_of(reader, "serverurl"), *history = value_of(reader, "history_file");
    settings->lacks_section = !reader->section;
    settings->names_a_server =
        url || (reader->section && table_get_name(&reader->ini.by_header, "inet_http_server"));
    settings->url = url;
    if (url && after_prefix(url, "unix://")) {
        char *path = whole_path(url + strlen("unix://"));
        settings->url = xasprintf("unix://%s", path);
        free(path);
        free(url);
    }
    settings->history_file = history && *history ? whole_path(history) : NULL;
    settings->prompt = value_of(reader, "prompt");
    settings->username = value_of(reader, "username");
    settings->password = value_of(reader, "password");
    free(history);
}

/* Only the file itself counts, and none that it includes. */
static void read_config(struct ctl_settings *settings)
{
    const char *path = settings->config;
    require_readable_config(path);
    struct config_files sources = {0};
    struct diagnostics diagnostics = {0};
    struct section_reader reader = {.ini.arena = &sources.arena};
    char *text = sources_read(&sources, path, (struct origin){path, 0}, &diagnostics);
    char *here = path_directory(path);
    if (text)
        ini_read(&reader.ini, path, here, text, &diagnostics);
    if (diagnostics.errors) {
        struct buf report = {0};
        diagnostics_render(&diagnostics, &report);
        refuse_invocation("%.*s", (int)report.length - 1, buf_text(&report));
    }
    scope_inherit(&reader.environment, environ);
    take_section(settings, &reader);
    scope_free(&reader.environment);
    ini_free(&reader.ini);
    diagnostics_free(&diagnostics);
    sources_free(&sources);
    free(here);
    free(text);
}

static void replace(char **setting, const char *given, const char *usual)
{
    if (!given && (*setting || !usual))
        return;
    free(*setting);
    *setting = xstrdup(given ? given : usual);
}

void settings_read(struct ctl_settings *settings, int argc, char **argv)
{
    const char *given[OPTION_COUNT] = {0};
    int first = read_options(argc, argv, options, given);
    if (given[HELP]) {
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    }
    if (given[URL] && !strchr(given[URL], ':'))
        refuse_invocation("invalid value for -s '%s': value '%s' is not a URL", given[URL],
                          given[URL]);
    *settings = (struct ctl_settings){
        .config = given[CONFIG] ? xstrdup(given[CONFIG]) : find_config(false),
        .is_interactive = given[INTERACTIVE] || first == argc,
    };
    if (settings->config)
        read_config(settings);
    settings->names_a_server |= given[URL] != NULL;
    replace(&settings->url, given[URL], USUAL_URL);
    replace(&settings->username, given[USERNAME], NULL);
    replace(&settings->password, given[PASSWORD], NULL);
    replace(&settings->history_file, given[HISTORY], NULL);
    replace(&settings->prompt, NULL, "supervisor");

    struct buf command = {0};
    for (int i = first; i < argc; i++)
        buf_printf(&command, "%s%s", i > first ? " " : "", argv[i]);
    settings->command = first < argc ? buf_take(&command) : NULL;
}

void settings_release(struct ctl_settings *settings)
{
    free(settings->config);
    free(settings->url);
    free(settings->username);
    free(settings->password);
    free(settings->prompt);
    free(settings->history_file);
    free(settings->command);
}
