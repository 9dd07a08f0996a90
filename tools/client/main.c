/* The command line: common options, a verb, and then options and arguments in any order. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "base/quantity.h"
#include "client/help.h"

enum {
    OPTIONS_MAX = COMMON_OPTIONS + 2 * VERB_OPTIONS_MAX,
    PLAIN_ARGUMENT = 1, /* what getopt calls one */
    FIRST_LONG_CODE = 256,
};

/* The common options, the program's and the verb's, as getopt wants them. */
struct syntax {
    const struct verb_option *options[OPTIONS_MAX];
    const char **values[OPTIONS_MAX]; /* where each one goes */
    size_t count;
    struct option long_options[OPTIONS_MAX + 1];
    char letters[2 * OPTIONS_MAX + 3];
};

static void syntax_add(struct syntax *syntax, const struct verb_option *option, const char **value)
{
    syntax->values[syntax->count] = value;
    syntax->long_options[syntax->count] =
        (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                        option->letter ? option->letter : FIRST_LONG_CODE + (int)syntax->count};
    syntax->options[syntax->count++] = option;
    char *end = strchr(syntax->letters, '\0');
    *end = option->letter;
    if (option->letter && option->value)
        end[1] = ':';
}

static bool take_verb(struct invocation *invocation, struct syntax *syntax, const char *name)
{
    const struct verb *verb = invocation->verb = verb_find(name);
    for (size_t i = 0; verb && i < VERB_OPTIONS_MAX && verb->options[i].name; i++)
        syntax_add(syntax, &verb->options[i], &invocation->values[i]);
    return verb != NULL;
}

static bool take_word(struct invocation *invocation, struct syntax *syntax, char *word)
{
    if (!invocation->verb)
        return take_verb(invocation, syntax, word);
    invocation->arguments[invocation->argument_count++] = word;
    return true;
}

/* Unlike getopt's own message, it leaves out the value, which may be a password. */
static void refuse_option(const struct verb *verb, const char *word, bool lacks_value)
{
    complain(OUTCOME_USAGE, "%s %.*s; `%s help%s%s` lists the options",
             lacks_value ? "no value for" : "cannot use the option", (int)strcspn(word, "=:"), word,
             program.name, verb ? " " : "", verb ? verb->name : "");
}

/* False after saying what is wrong. */
static bool parse(int argc, char **argv, struct invocation *invocation, const char **common)
{
    struct syntax syntax = {.letters = "-:"};
    for (size_t i = 0; i < COMMON_OPTIONS; i++)
        syntax_add(&syntax, &common_options[i], &common[i]);
    for (size_t i = 0; i < VERB_OPTIONS_MAX && program.options[i].name; i++)
        syntax_add(&syntax, &program.options[i], &invocation->program_values[i]);
    while (invocation->argument_count < 2 || !(invocation->verb->traits & VERB_TAKES_COMMAND)) {
        /* As in `tail -100 web` and `signal -9 web`. */
        bool is_number = invocation->verb && optind < argc && argv[optind][0] == '-' &&
                         isdigit((unsigned char)argv[optind][1]) &&
                         (argv[optind][2] || !strchr(syntax.letters, argv[optind][1]));
        char *word = is_number ? argv[optind++] : NULL;
        int place = optind;
        int code = word ? PLAIN_ARGUMENT
                        : getopt_long(argc, argv, syntax.letters, syntax.long_options, NULL);
        if (code == -1)
            break;
        if (code == PLAIN_ARGUMENT && !take_word(invocation, &syntax, word ? word : optarg))
            return false;
        if (code == '?' || code == ':') {
            refuse_option(invocation->verb, argv[place], code == ':');
            return false;
        }
        for (size_t i = 0; i < syntax.count; i++) {
            if (syntax.long_options[i].val == code)
                *syntax.values[i] = syntax.options[i]->value ? optarg : "";
        }
    }
    while (optind < argc) {
        if (!take_word(invocation, &syntax, argv[optind++]))
            return false;
    }
    return true;
}

static int apply_common_options(struct invocation *invocation, const char *const *common)
{
    const struct verb *verb = invocation->verb;
    for (enum common_option option = 0; option < COMMON_OPTIONS; option++) {
        if (common[option] && !verb_takes(verb, option))
            return complain(OUTCOME_USAGE, "%s has no --%s", verb->name,
                            common_options[option].name);
    }
    const char *timeout = common[OPTION_TIMEOUT];
    if (timeout && !parse_duration(timeout, &invocation->timeout_ms))
        return complain(OUTCOME_USAGE, "--timeout takes a duration such as 500ms, 10s or 2m");
    invocation->json = common[OPTION_JSON];
    invocation->no_wait = common[OPTION_NO_WAIT];
    invocation->target = (struct wire_target){.socket = invocation_option(invocation, "socket"),
                                              .config = invocation_option(invocation, "config"),
                                              .only_reads = verb->traits & VERB_ONLY_READS};
    if (invocation->timeout_ms)
        invocation->client.deadline_ms = monotonic_ms() + invocation->timeout_ms;
    else if (verb->traits & VERB_IS_QUICK)
        invocation->client.patience_ms = QUICK_VERB_PATIENCE_MS;
    return OUTCOME_DONE;
}

static int run(int argc, char **argv, struct invocation *invocation)
{
    const char *common[COMMON_OPTIONS] = {0};
    if (!parse(argc, argv, invocation, common))
        return OUTCOME_USAGE;
    const struct verb *verb = invocation->verb;
    if (common[OPTION_VERSION]) {
        printf("%s " COPPICE_VERSION "\n", program.name);
        return OUTCOME_DONE;
    }
    if (!verb) {
        print_overview(common[OPTION_HELP] ? stdout : stderr);
        return common[OPTION_HELP] ? OUTCOME_DONE : OUTCOME_USAGE;
    }
    if (common[OPTION_HELP]) {
        print_verb_help(verb);
        return OUTCOME_DONE;
    }
    int count = invocation->argument_count;
    if (count < verb->min_arguments || count > verb->max_arguments)
        return complain(OUTCOME_USAGE, "too %s arguments; usage: %s %s %s",
                        count < verb->min_arguments ? "few" : "many", program.name, verb->name,
                        verb->arguments ? verb->arguments : "");
    int outcome = apply_common_options(invocation, common);
    return outcome == OUTCOME_DONE ? verb->run(invocation) : outcome;
}

/* The socket must not take the place of a closed stream. Using the stand-in fails as it would have.
 */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return;
}

int main(int argc, char **argv)
{
    reserve_standard_streams();
    struct invocation invocation = {.arguments = xcalloc((size_t)argc + 1, sizeof(char *)),
                                    .client.fd = -1};
    int outcome = run(argc, argv, &invocation);
    client_close(&invocation.client);
    free(invocation.arguments);
    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(OUTCOME_FAILED, "cannot write the output: %s", strerror(errno));
    return outcome;
}
