#include "supervisord/invocation.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/bytes.h"

enum { EXIT_USAGE = 2 };

void refuse_invocation(const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    fprintf(stderr, "Error: %s\nFor help, use %s -h\n", buf_text(&text), program_invocation_name);
    _exit(EXIT_USAGE);
}

void require_readable_config(const char *path)
{
    if (access(path, R_OK) < 0)
        refuse_invocation("could not %s config file %s", access(path, F_OK) ? "find" : "read",
                          path);
}

static int index_of(const struct option *options, int letter)
{
    for (int i = 0; options[i].name; i++)
        if (options[i].val == letter)
            return i;
    return -1;
}

static _Noreturn void refuse_option(const char *word, bool lacks_value)
{
    const char *fault = lacks_value ? "requires argument" : "not recognized";
    if (!strncmp(word, "--", 2))
        refuse_invocation("option %.*s %s", (int)strcspn(word, "="), word, fault);
    refuse_invocation("option -%c %s", optopt, fault);
}

int read_options(int argc, char **argv, const struct option *options, const char **values)
{
    struct buf letters = {0};
    buf_puts(&letters, "+:");
    for (const struct option *option = options; option->name; option++)
        if (option->val)
            buf_printf(&letters, "%c%s", option->val, option->has_arg ? ":" : "");
    for (;;) {
        int index = -1;
        const char *word = argv[optind];
        int letter = getopt_long(argc, argv, buf_text(&letters), options, &index);
        if (letter == -1)
            break;
        if (letter == '?' && optopt == '?')
            letter = 'h';
        if (letter == '?' || letter == ':')
            refuse_option(word, letter == ':');
        bool is_long = index >= 0;
        index = is_long ? index : index_of(options, letter);
        if (values[index] && is_long)
            refuse_invocation("conflicting command line option '--%s'", options[index].name);
        if (values[index])
            refuse_invocation("conflicting command line option '-%c'", letter);
        values[index] = optarg ? optarg : "";
    }
    buf_free(&letters);
    return optind;
}

/* Such as /usr for /usr/bin/supervisord. It is empty for bin/supervisord. */
static char *own_prefix(void)
{
    char *path = xstrdup((const char *)getauxval(AT_EXECFN)); // NOLINT(performance-no-int-to-ptr)
    const char *above = dirname(dirname(path));
    char *prefix =
        !strcmp(above, ".") ? xstrdup("") : xasprintf("%s%s", above, strcmp(above, "/") ? "/" : "");
    free(path);
    return prefix;
}

char *find_config(bool is_required)
{
    static const char *const directories[] = {"etc/", "", "", "etc/", "/etc/", "/etc/supervisor/"};
    enum { UNDER_PREFIX = 2 };
    char *prefix = own_prefix(), *path = NULL;
    struct buf tried = {0};
    for (size_t i = 0; i < COUNT_OF(directories) && !path; i++) {
        path = xasprintf("%s%ssupervisord.conf", i < UNDER_PREFIX ? prefix : "", directories[i]);
        buf_printf(&tried, "%s%s", i ? ", " : "", path);
        if (access(path, F_OK) < 0) {
            free(path);
            path = NULL;
        }
    }
    if (!path && is_required)
        refuse_invocation("No config file found at default paths (%s); use the -c option to "
                          "specify a config file at a different path",
                          buf_text(&tried));
    buf_free(&tried);
    free(prefix);
    return path;
}
