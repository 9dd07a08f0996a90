/* The verb behind the completion of every shell: what may come next, by the verb table. */
#include <fnmatch.h>
#include <signal.h>
#include <string.h>

#include "base/signals.h"
#include "base/text.h"
#include "client/help.h"

enum { COMPLETION_DEADLINE_MS = 1000 };

/* What the words before the cursor have said. */
struct line {
    const struct verb *verb;
    const struct verb_option *awaited; /* the next word is its value */
    int argument_count;
    bool has_ended_options;
    struct wire_target target;
    const char *typed; /* the word under the cursor */
};

static void offer(const struct line *line, const char *word, const char *description)
{
    if (text_starts_with(word, line->typed))
        printf("%s\t%s\n", word, description);
}

/* The common options, the program's, the verb's, then null. */
static const struct verb_option *option_at(const struct line *line, size_t index)
{
    if (index < COMMON_OPTIONS)
        return &common_options[index];
    index -= COMMON_OPTIONS;
    for (size_t i = 0; i < VERB_OPTIONS_MAX && program.options[i].name; i++, index--) {
        if (index == 0)
            return &program.options[i];
    }
    bool exists = line->verb && index < VERB_OPTIONS_MAX && line->verb->options[index].name;
    return exists ? &line->verb->options[index] : NULL;
}

static void take_value(struct line *line, const char *value)
{
    if (strcmp(line->awaited->name, "config") == 0)
        line->target.config = value;
    if (strcmp(line->awaited->name, "socket") == 0)
        line->target.socket = value;
    line->awaited = NULL;
}

/* Sets `awaited` if the option takes a value. Returns that value if it is in the same word. */
static const char *take_option(struct line *line, const char *word)
{
    const struct verb_option *option;
    for (size_t i = 0; (option = option_at(line, i)); i++) {
        size_t length = strcspn(word, "=");
        bool is_long = word[1] == '-' && length == 2 + strlen(option->name) &&
                       strncmp(word + 2, option->name, length - 2) == 0;
        if (!option->value || !(is_long || word[1] == option->letter))
            continue;
        line->awaited = option;
        if (is_long)
            return word[length] ? word + length + 1 : NULL;
        return word[2] ? word + 2 : NULL;
    }
    return NULL;
}

static bool is_option(const struct line *line, const char *word)
{
    return !line->has_ended_options && word[0] == '-' && word[1];
}

/* False if the word is an unknown verb. */
static bool take_word(struct line *line, const char *word)
{
    if (line->awaited) {
        take_value(line, word);
    } else if (is_option(line, word)) {
        const char *value = take_option(line, word);
        if (value)
            take_value(line, value);
        line->has_ended_options = strcmp(word, "--") == 0;
        /* As in `signal -9 web`. */
        if (line->verb && line->verb->arguments && signal_from_name(word + 1) &&
            fnmatch("SIGNAL *", line->verb->arguments, 0) == 0)
            line->argument_count++;
    } else if (line->verb) {
        line->argument_count++;
    } else {
        return (line->verb = verb_find(word)) != NULL;
    }
    return true;
}

static void offer_options(const struct line *line)
{
    const struct verb_option *option;
    for (size_t i = 0; (option = option_at(line, i)); i++) {
        if (i < COMMON_OPTIONS && line->verb && !verb_takes(line->verb, (enum common_option)i))
            continue;
        char *word = xasprintf("--%s", option->name);
        offer(line, word, option->help);
        free(word);
    }
}

static void offer_verbs(const struct line *line)
{
    for (const struct verb_area *area = verb_areas(); area; area = area->next) {
        for (size_t i = 0; i < area->count; i++)
            offer(line, area->verbs[i].name, area->verbs[i].summary);
    }
}

/* Silent if no tree answers in time: a shell is waiting. A null `only_kind` is any. */
static void offer_names(const struct line *line, const char *only_kind)
{
    struct client client = {.deadline_ms = monotonic_ms() + COMPLETION_DEADLINE_MS};
    client.fd = wire_connect(&line->target, &client.error);
    json_t *item = NULL;
    if (client.fd >= 0)
        client_send(&client, json_pack("{ss}", "verb", "status"));
    while (client.fd >= 0 && client_receive(&client, &item) == REPLY_ITEM) {
        const char *kind = reply_text(item, "kind");
        if (only_kind ? strcmp(kind, only_kind) == 0 : strcmp(kind, "tree") != 0)
            offer(line, reply_text(item, "name"), reply_text(item, "state"));
        json_decref(item);
        item = NULL;
    }
    json_decref(item);
    client_close(&client);
}

static void offer_choices(const struct line *line, const char *choices)
{
    char *copy = xstrdup(choices), *rest = copy;
    for (const char *choice; (choice = strsep(&rest, "|"));)
        offer(line, choice, "");
    free(copy);
}

static void offer_signals(const struct line *line)
{
    for (int number = 1; number <= SIGSYS; number++) {
        if (signal_name(number)[0] > '9')
            offer(line, signal_name(number), "");
    }
}

/* `kind` is what help calls the word: a placeholder in capitals, or choices in small letters. */
static void offer_kind(const struct line *line, const char *kind)
{
    if (strcmp(kind, "FILE") == 0 || strcmp(kind, "PATH") == 0)
        puts("<file>");
    else if (strcmp(kind, "NAME") == 0)
        offer_names(line, NULL);
    else if (strcmp(kind, "POOL") == 0)
        offer_names(line, "pool");
    else if (strcmp(kind, "VERB") == 0)
        offer_verbs(line);
    else if (strcmp(kind, "SIGNAL") == 0)
        offer_signals(line);
    else if (strcmp(kind, "STATE") == 0)
        offer_choices(line, "waiting|starting|running|stopping|backoff|stopped|done|failed|idle");
    else if (kind[0] >= 'a')
        offer_choices(line, kind);
}

static void offer_argument(const struct line *line)
{
    char *usage = xstrdup(line->verb->arguments ? line->verb->arguments : ""), *rest = NULL;
    int position = 0;
    for (char *kind = strtok_r(usage, " []", &rest); kind; kind = strtok_r(NULL, " []", &rest)) {
        char *dots = strstr(kind, "...");
        if (kind[0] == '-' || (position++ < line->argument_count && !dots))
            continue;
        if (dots)
            *dots = '\0';
        offer_kind(line, kind);
        if (dots && strcmp(kind, "NAME") == 0)
            offer(line, "all", "the whole tree");
        break;
    }
    free(usage);
}

static int run_complete(struct invocation *invocation)
{
    int last = invocation->argument_count - 1;
    struct line line = {.typed = invocation->arguments[last]};
    for (int i = 0; i < last; i++) {
        if (!take_word(&line, invocation->arguments[i]))
            return OUTCOME_USAGE;
    }
    line.target.only_reads = line.verb && (line.verb->traits & VERB_ONLY_READS);
    if (line.awaited)
        offer_kind(&line, line.awaited->value);
    else if (!line.has_ended_options && line.typed[0] == '-')
        offer_options(&line);
    else if (line.verb)
        offer_argument(&line);
    else
        offer_verbs(&line);
    return OUTCOME_DONE;
}

static const struct verb verbs[] = {
    {.name = "complete",
     .arguments = "-- WORD...",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .summary = "List the ways to finish the last word, for a shell",
     .help = "The words are a command line without the program; the last may be empty. Prints\n"
             "a candidate, a tab and a description on each line, or <file> for any file.\n",
     .run = run_complete},
};

VERB_AREA(91, "Help", program.manual, verbs)
