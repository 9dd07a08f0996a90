#include "client/verb.h"

#include <string.h>

#include "base/suggest.h"
#include "client/output.h"
#include "wire/json_text.h"

static struct verb_area *areas;

void verb_area_add(struct verb_area *area)
{
    struct verb_area **place = &areas;
    while (*place && (*place)->order <= area->order)
        place = &(*place)->next;
    area->next = *place;
    *place = area;
}

const struct verb_area *verb_areas(void)
{
    return areas;
}

static bool is_called(const struct verb *verb, const char *name)
{
    for (size_t i = 0; i < ALIASES_MAX && verb->aliases[i]; i++)
        if (strcmp(verb->aliases[i], name) == 0)
            return true;
    return strcmp(verb->name, name) == 0;
}

const struct verb *verb_find(const char *name)
{
    struct guess nearest = {.typed = name};
    for (const struct verb_area *area = areas; area; area = area->next) {
        for (size_t i = 0; i < area->count; i++) {
            if (is_called(&area->verbs[i], name))
                return &area->verbs[i];
            guess_offer(&nearest, area->verbs[i].name);
        }
    }
    int shown = (int)strcspn(name, ":"); /* a misplaced URL may hold a password */
    if (nearest.best)
        complain(OUTCOME_USAGE, "unknown verb \"%.*s\"; did you mean \"%s\"?", shown, name,
                 nearest.best);
    else
        complain(OUTCOME_USAGE, "unknown verb \"%.*s\"; `%s --help` lists them", shown, name,
                 program.name);
    return NULL;
}

static const char *value_of(const struct verb_option *options, const char *const *values,
                            const char *name)
{
    for (size_t i = 0; i < VERB_OPTIONS_MAX && options[i].name; i++) {
        if (strcmp(options[i].name, name) == 0)
            return values[i];
    }
    return NULL;
}

const char *invocation_option(const struct invocation *invocation, const char *name)
{
    const char *value = value_of(invocation->verb->options, invocation->values, name);
    return value ? value : value_of(program.options, invocation->program_values, name);
}

int complain(enum outcome outcome, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    fflush(stdout);
    print_plain(stderr, "%s: %s\n", program.name, buf_text(&text));
    buf_free(&text);
    return (int)outcome;
}

void print_json(const json_t *value)
{
    struct buf text = {0};
    buf_append_json(&text, value);
    puts(text.length ? buf_text(&text) : "null");
    buf_free(&text);
}
