#include "client/help.h"

#include <string.h>

const struct verb_option common_options[COMMON_OPTIONS] = {
    [OPTION_TIMEOUT] = {"timeout", 't', "DURATION", "give up after this long, as in 500ms or 2m"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON"},
    [OPTION_NO_WAIT] = {"no-wait", 0, NULL, "do not wait for the outcome"},
    [OPTION_HELP] = {"help", 'h', NULL, "print help"},
    [OPTION_VERSION] = {"version", 0, NULL, "print the version"},
};

bool verb_takes(const struct verb *verb, enum common_option option)
{
    if (option == OPTION_TIMEOUT)
        return !(verb->traits & VERB_RUNS_ON);
    if (option == OPTION_JSON)
        return verb->traits & VERB_REPORTS;
    return option != OPTION_NO_WAIT || (verb->traits & VERB_WAITS);
}

static void print_option(FILE *out, const struct verb_option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'}, spelling[64];
    snprintf(spelling, sizeof spelling, "--%s %s", option->name,
             option->value ? option->value : "");
    fprintf(out, "  %3s %-23s %s\n", option->letter ? letter : "", spelling, option->help);
}

static void print_options(FILE *out, const struct verb_option *options)
{
    for (size_t i = 0; i < VERB_OPTIONS_MAX && options[i].name; i++)
        print_option(out, &options[i]);
}

static bool any_verb_takes(enum common_option option)
{
    for (const struct verb_area *area = verb_areas(); area; area = area->next) {
        for (size_t i = 0; i < area->count; i++) {
            if (verb_takes(&area->verbs[i], option))
                return true;
        }
    }
    return false;
}

void print_overview(FILE *out)
{
    fprintf(out, "Usage: %s [OPTION...] VERB [ARGUMENT...]\n%s\n", program.name, program.summary);
    const char *title = "";
    for (const struct verb_area *area = verb_areas(); area; area = area->next) {
        if (strcmp(title, area->title) != 0)
            fprintf(out, "\n%s:\n", title = area->title);
        for (size_t i = 0; i < area->count; i++)
            fprintf(out, "  %-14s%s\n", area->verbs[i].name, area->verbs[i].summary);
    }
    fputs("\nOptions:\n", out);
    print_options(out, program.options);
    for (enum common_option option = 0; option < COMMON_OPTIONS; option++) {
        if (any_verb_takes(option))
            print_option(out, &common_options[option]);
    }
    fprintf(out, "\n%s", program.epilogue);
}

void print_verb_help(const struct verb *verb)
{
    const char *arguments = verb->arguments ? verb->arguments : "";
    printf("Usage: %s %s [OPTION...]%s%s\n%s.\n", program.name, verb->name, *arguments ? " " : "",
           arguments, verb->summary);
    if (verb->help)
        printf("\n%s", verb->help);
    puts("\nOptions:");
    print_options(stdout, verb->options);
    print_options(stdout, program.options);
    for (enum common_option option = 0; option < OPTION_VERSION; option++) {
        if (verb_takes(verb, option))
            print_option(stdout, &common_options[option]);
    }
}

static json_t *option_as_json(const struct verb_option *option)
{
    return json_pack("{ss ss? ss? ss}", "name", option->name, "letter",
                     option->letter ? (char[]){option->letter, '\0'} : NULL, "value", option->value,
                     "help", option->help);
}

static json_t *options_as_json(const struct verb_option *options)
{
    json_t *list = json_array();
    for (size_t i = 0; i < VERB_OPTIONS_MAX && options[i].name; i++)
        json_array_append_new(list, option_as_json(&options[i]));
    return list;
}

static json_t *verb_as_json(const struct verb_area *area, const struct verb *verb)
{
    json_t *own = options_as_json(verb->options), *common = options_as_json(program.options);
    for (enum common_option option = 0; option < OPTION_VERSION; option++) {
        if (verb_takes(verb, option))
            json_array_append_new(common, option_as_json(&common_options[option]));
    }
    return json_pack("{ss ss? ss ss? ss ss so so}", "name", verb->name, "arguments",
                     verb->arguments, "summary", verb->summary, "help", verb->help, "area",
                     area->title, "manual", area->manual, "options", own, "common_options", common);
}

static void print_verbs_as_json(const struct verb *only)
{
    json_t *verbs = json_array();
    for (const struct verb_area *area = verb_areas(); area; area = area->next) {
        for (size_t i = 0; i < area->count; i++) {
            if (!only || only == &area->verbs[i])
                json_array_append_new(verbs, verb_as_json(area, &area->verbs[i]));
        }
    }
    json_t *table = json_pack("{so}", "verbs", verbs);
    print_json(table);
    json_decref(table);
}

static int run_help(struct invocation *invocation)
{
    const struct verb *verb = NULL;
    if (invocation->argument_count && !(verb = verb_find(invocation->arguments[0])))
        return OUTCOME_USAGE;
    if (invocation->json)
        print_verbs_as_json(verb);
    else if (verb)
        print_verb_help(verb);
    else
        print_overview(stdout);
    return OUTCOME_DONE;
}

static const struct verb verbs[] = {
    {.name = "help",
     .arguments = "[VERB]",
     .max_arguments = 1,
     .traits = VERB_REPORTS,
     .summary = "Explain a verb, or list them all",
     .help = "With --json, prints the table of verbs and their options.\n",
     .run = run_help},
};

VERB_AREA(90, "Help", program.manual, verbs)
