/*
 * Each section is two vertices, its start and its readiness, and an edge says that one waits for
 * the other. A cycle is a tree that could never come up. The walk keeps its own stack, since a
 * chain may be as long as the file.
 */
#include "spec/builder.h"

enum { MOST_CYCLES = 20, STEPS_SHOWN = 16 };

enum edge_kind {
    EDGE_OWN_START,
    EDGE_MEMBER,
    EDGE_PARENT,
    EDGE_PREDECESSOR,
    EDGE_AFTER,
    EDGE_REQUIRES,
};

struct vertex {
    enum { UNSEEN, ON_PATH, FINISHED } visit;
    bool is_reported;
    size_t depth; /* its place in the path */
};

struct step {
    size_t vertex, next_edge;
    enum edge_kind kind; /* of the edge last taken from here */
};

struct cycle_search {
    struct builder *builder;
    struct vertex *vertices;
    const struct section **predecessors;
    VEC(struct step) path;
    size_t cycles;
};

static size_t start_of(const struct section *section)
{
    return 2 * section->index;
}

static size_t readiness_of(const struct section *section)
{
    return 2 * section->index + 1;
}

static const struct draft *draft_of(const struct cycle_search *search, size_t vertex)
{
    return &search->builder->drafts.items[vertex / 2];
}

/* Takes the step's next edge. Returns false when it has none left. */
static bool advance(const struct cycle_search *search, struct step *step, size_t *target)
{
    const struct section *section = draft_of(search, step->vertex)->section;
    const struct section *predecessor = search->predecessors[section->index];
    const struct section *const *parent = &section->parent;
    bool is_start = step->vertex == start_of(section);
    const struct {
        enum edge_kind kind;
        const struct section *const *targets;
        size_t count;
    } edges[] = {
        {EDGE_OWN_START, &section, !is_start},
        {EDGE_MEMBER, section->members.items, is_start ? 0 : section->members.count},
        {EDGE_REQUIRES, section->required.items, is_start ? section->required.count : 0},
        {EDGE_AFTER, section->after.items, is_start ? section->after.count : 0},
        {EDGE_PARENT, parent, is_start && *parent},
        {EDGE_PREDECESSOR, &predecessor, is_start && predecessor},
    };
    size_t edge = step->next_edge++;
    for (size_t i = 0; i < COUNT_OF(edges); edge -= edges[i++].count) {
        if (edge >= edges[i].count)
            continue;
        step->kind = edges[i].kind;
        bool needs_only_start = step->kind == EDGE_OWN_START || step->kind == EDGE_PARENT;
        *target = (needs_only_start ? start_of : readiness_of)(edges[i].targets[edge]);
        return true;
    }
    return false;
}

static void explain(enum edge_kind kind, const struct section *from, const struct section *to,
                    struct buf *out)
{
    switch (kind) {
    case EDGE_OWN_START:
        break;
    case EDGE_MEMBER:
        buf_printf(out, "%s is not ready until its member %s is", from->name, to->name);
        break;
    case EDGE_PARENT:
        buf_printf(out, "%s starts only with its group %s", from->name, to->name);
        break;
    case EDGE_PREDECESSOR:
        buf_printf(out, "%s follows %s in the sequential order of ", from->name, to->name);
        section_header(from->parent, out);
        break;
    case EDGE_AFTER:
        buf_printf(out, "%s is after %s", from->name, to->name);
        break;
    case EDGE_REQUIRES:
        buf_printf(out, "%s requires %s", from->name, to->name);
        break;
    }
}

/* The cycle is the path from `first` on. It is told from a dependency, since that has a line. */
static void report_cycle(struct cycle_search *search, size_t first)
{
    const struct step *steps = search->path.items + first;
    size_t length = search->path.count - first, begin = 0, shown = 0;
    while (begin + 1 < length && steps[begin].kind < EDGE_AFTER)
        begin++;

    struct buf names = {0}, reasons = {0};
    const char *other_remedy = "";
    for (size_t i = 0; i < length; i++) {
        const struct step *step = &steps[(begin + i) % length];
        search->vertices[step->vertex].is_reported = true;
        if (step->kind == EDGE_PREDECESSOR)
            other_remedy =
                draft_of(search, step->vertex)->section->parent->group.start == START_PARALLEL
                    ? ", reorder the sections, or remove `stop_order`"
                    : ", reorder the sections, or set `start = parallel`";
        if (step->kind == EDGE_OWN_START || ++shown > STEPS_SHOWN)
            continue;
        const struct section *from = draft_of(search, step->vertex)->section;
        buf_printf(&names, "%s -> ", from->name);
        buf_puts(&reasons, shown > 1 ? ", " : "");
        explain(step->kind, from, draft_of(search, steps[(begin + i + 1) % length].vertex)->section,
                &reasons);
    }
    if (shown > STEPS_SHOWN)
        buf_printf(&names, "(%zu more) -> ", shown - STEPS_SHOWN);

    const struct draft *draft = draft_of(search, steps[begin].vertex);
    report_error(search->builder->diagnostics,
                 draft_origin(draft, steps[begin].kind == EDGE_AFTER ? "after" : "requires"),
                 "dependency cycle %s%s: %s%s; remove one dependency%s", buf_text(&names),
                 draft->section->name, buf_text(&reasons), shown > STEPS_SHOWN ? ", and so on" : "",
                 other_remedy);
    buf_free(&names);
    buf_free(&reasons);
    search->cycles++;
}

static void enter(struct cycle_search *search, size_t vertex)
{
    search->vertices[vertex].visit = ON_PATH;
    search->vertices[vertex].depth = search->path.count;
    VEC_PUSH(&search->path, (struct step){.vertex = vertex});
}

static void walk(struct cycle_search *search, size_t from)
{
    enter(search, from);
    while (search->path.count) {
        struct step *step = &search->path.items[search->path.count - 1];
        size_t next = 0;
        if (!advance(search, step, &next)) {
            search->vertices[step->vertex].visit = FINISHED;
            search->path.count--;
            continue;
        }
        const struct vertex *target = &search->vertices[next];
        if (target->visit == UNSEEN)
            enter(search, next);
        else if (target->visit == ON_PATH && !target->is_reported && search->cycles < MOST_CYCLES)
            report_cycle(search, target->depth);
    }
}

void check_cycles(struct builder *builder)
{
    size_t count = builder->drafts.count;
    struct cycle_search search = {.builder = builder,
                                  .vertices = xcalloc(2 * count, sizeof *search.vertices),
                                  .predecessors = xcalloc(count, sizeof *search.predecessors)};
    VEC_EACH (draft, &builder->drafts) {
        const struct section_list *members = &draft->section->members;
        const struct group_rules *rules = &draft->section->group;
        bool is_ordered = rules->start != START_PARALLEL || rules->stop != STOP_TOGETHER;
        for (size_t i = 1; i < members->count && is_ordered; i++)
            search.predecessors[members->items[i]->index] = members->items[i - 1];
    }
    for (size_t vertex = 0; vertex < 2 * count; vertex++)
        if (search.vertices[vertex].visit == UNSEEN)
            walk(&search, vertex);
    VEC_FREE(&search.path);
    free(search.predecessors);
    free(search.vertices);
}
