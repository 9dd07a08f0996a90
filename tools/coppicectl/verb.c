#include "coppicectl/verb.h"

#include <string.h>

#include "base/suggest.h"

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

const struct verb *verb_find(const char *name)
{
    struct guess nearest = {.typed = name};
    for (const struct verb_area *area = areas; area; area = area->next) {
        for (size_t i = 0; i < area->count; i++) {
            if (strcmp(area->verbs[i].name, name) == 0)
                return &area->verbs[i];
            guess_offer(&nearest, area->verbs[i].name);
        }
    }
    if (nearest.best)
        complain(OUTCOME_USAGE, "unknown verb \"%s\"; did you mean \"%s\"?", name, nearest.best);
    else
        complain(OUTCOME_USAGE, "unknown verb \"%s\"; `coppicectl --help` lists them", name);
    return NULL;
}

const char *invocation_option(const struct invocation *invocation, const char *name)
{
    for (size_t i = 0; i < VERB_OPTIONS_MAX && invocation->verb->options[i].name; i++) {
        if (strcmp(invocation->verb->options[i].name, name) == 0)
            return invocation->values[i];
    }
    return NULL;
}
