/* --only: marks what is not to start with the tree. */
#include "base/suggest.h"
#include "spec/builder.h"
#include "spec/characters.h"

/* Each includes the one before. An open group runs for the sake of some of its members. */
enum need { NEED_NONE, NEED_OPEN, NEED_WHOLE };

struct choice {
    struct builder *builder;
    enum need *needs; /* by section->index */
    VEC(const struct section *) unvisited;
};

static void raise_need(struct choice *choice, const struct section *section, enum need need)
{
    if (!section || choice->needs[section->index] >= need)
        return;
    choice->needs[section->index] = need;
    VEC_PUSH(&choice->unvisited, section);
}

static void visit(struct choice *choice, const struct section *section)
{
    raise_need(choice, section->parent, NEED_OPEN);
    raise_need(choice, section->front, NEED_WHOLE);
    VEC_EACH (required, &section->required)
        raise_need(choice, *required, NEED_WHOLE);
    VEC_EACH (routee, &section->routees)
        raise_need(choice, *routee, NEED_WHOLE);
    /* That is its `release`, which the rest may depend on. */
    if (section->spec->format == FORMAT_PROCFILE)
        VEC_EACH (earlier, &section->after)
            raise_need(choice, *earlier, NEED_WHOLE);
    if (choice->needs[section->index] == NEED_WHOLE)
        VEC_EACH (member, &section->members)
            if ((*member)->autostart)
                raise_need(choice, *member, NEED_WHOLE);
}

static void choose(struct choice *choice, const char *name)
{
    struct builder *builder = choice->builder;
    const struct section *section = *name ? spec_find(&builder->storage->spec, name) : NULL;
    raise_need(choice, section, NEED_WHOLE);
    if (section)
        return;
    struct guess guess = {.typed = name};
    VEC_EACH (draft, &builder->drafts)
        if (draft->section->index)
            guess_offer(&guess, draft->section->name);
    report_error(builder->diagnostics, (struct origin){builder->document->path, 0},
                 "--only: nothing is called \"%.200s\"; %s%s%s", name,
                 guess.best ? "did you mean \"" : "give names from this file, between commas",
                 guess.best ? guess.best : "", guess.best ? "\"?" : "");
}

void apply_only(struct builder *builder)
{
    if (!builder->document->dialect.only)
        return;
    struct choice choice = {builder, .needs = xcalloc(builder->drafts.count, sizeof(enum need))};
    char *names = xstrdup(builder->document->dialect.only), *rest = names;
    for (char *name; (name = strsep(&rest, ","));)
        choose(&choice, trim(name));
    while (choice.unvisited.count)
        visit(&choice, choice.unvisited.items[--choice.unvisited.count]);
    VEC_EACH (draft, &builder->drafts) {
        struct section *section = draft->section;
        if (choice.needs[section->index])
            section->autostart = true;
        else if (section->parent && choice.needs[section->parent->index])
            section->is_left_out = section->autostart;
    }
    free(names);
    free(choice.needs);
    VEC_FREE(&choice.unvisited);
}
