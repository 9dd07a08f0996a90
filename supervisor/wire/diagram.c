#include "wire/diagram.h"

#include <inttypes.h>

#include "base/table.h"
#include "base/text.h"
#include "wire/client.h"

enum tone { TONE_NONE, TONE_GOOD, TONE_BUSY, TONE_BAD, TONE_QUIET, TONES };

static const struct {
    const char *name, *states, *line, *fill, *wash;
} tones[TONES] = {
    [TONE_NONE] = {"plain", "", "#57708c", "#e8f0f8", "#f7f9fc"},
    [TONE_GOOD] = {"good", " running ", "#2e8b4f", "#dcf5e3", "#f6fcf8"},
    [TONE_BUSY] = {"busy", " waiting starting stopping ", "#b9820a", "#fdf0c8", "#fffcf2"},
    [TONE_BAD] = {"bad", " backoff failed ", "#cc3333", "#fde0de", "#fff7f6"},
    [TONE_QUIET] = {"quiet", " stopped done idle ", "#858d96", "#eceef1", "#f9fafb"},
};

/* An arrow points at what its tail needs. A link pulls both ways. */
static const struct relation {
    const char *field, *label, *graphviz, *mermaid;
    bool is_mutual;
} relations[] = {
    {"requires", "requires", "penwidth=1.5", "==>", false},
    {"after", "after", "style=dashed", "-.->", false},
    {"links", "link",
     "dir=both arrowhead=dot arrowtail=dot color=\"#8250df\" fontcolor=\"#8250df\"", "o--o", true},
    {"routees", "routes", "arrowhead=vee color=\"#0b72c9\" fontcolor=\"#0b72c9\"", "-->", false},
};

struct shape {
    const json_t *item;
    const char *name;
    struct shape *first_member, *next;
};

struct diagram {
    const struct notation *dialect;
    struct shape *shapes, root;
    size_t count;
    struct table by_name;
    struct buf *out;
};

struct notation {
    void (*begin)(struct diagram *diagram);
    void (*open_group)(struct diagram *diagram, const struct shape *group, int indent);
    const char *close_group;
    void (*box)(struct diagram *diagram, const struct shape *shape, int indent);
    void (*edge)(struct diagram *diagram, const struct shape *from, const struct shape *to,
                 const struct relation *relation);
    const char *end;
};

static bool is_kind(const struct shape *shape, const char *kind)
{
    return item_is(shape->item, kind);
}

static enum tone tone_of(const struct shape *shape)
{
    char word[24];
    snprintf(word, sizeof word, " %s ", reply_text(shape->item, "state"));
    enum tone tone = TONES - 1;
    while (tone != TONE_NONE && !strstr(tones[tone].states, word))
        tone--;
    return tone == TONE_GOOD && reply_number(shape->item, "down") ? TONE_BUSY : tone;
}

static void add_fact(struct buf *facts, const char *fact)
{
    if (*fact)
        buf_printf(facts, "%s%s", facts->length ? " · " : "", fact);
}

/* The small print under its name, which the caller frees. */
static char *caption(const struct shape *shape)
{
    static const char *const traits[][2] = {
        {"one_shot", "one-shot"}, {"critical", "critical"}, {"trap_exit", "traps exits"}};
    const json_t *item = shape->item;
    struct buf facts = {0};
    if (is_kind(shape, "pool"))
        buf_printf(&facts, "pool of %" PRId64, reply_number(item, "size"));
    add_fact(&facts, is_kind(shape, "router") ? "router" : "");
    add_fact(&facts, reply_text(item, "routing"));
    if (!is_kind(shape, "pool") || strcmp(reply_text(item, "strategy"), "one_for_one") != 0)
        add_fact(&facts, reply_text(item, "strategy"));
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        add_fact(&facts, reply_flag(item, traits[i][0]) ? traits[i][1] : "");
    add_fact(&facts, reply_text(item, "state"));
    if (reply_number(item, "down"))
        buf_printf(&facts, ", %" PRId64 " down", reply_number(item, "down"));
    return buf_take(&facts);
}

/* Writes each of `special` as `lead`, its number and a semicolon, which both languages read. */
static void put_escaped(struct buf *out, const char *text, const char *special, const char *lead)
{
    struct buf plain = {0};
    text_plain(&plain, text, strlen(text));
    for (const char *at = buf_text(&plain); *at; at++) {
        if (strchr(special, *at))
            buf_printf(out, "%s%d;", lead, *at);
        else if (*at == '\\')
            buf_puts(out, "\\\\");
        else
            buf_putc(out, *at);
    }
    buf_free(&plain);
}

/* ---- Graphviz ---- */

static void dot_id(struct buf *out, const char *prefix, const struct shape *shape)
{
    buf_printf(out, "\"%s", prefix);
    put_escaped(out, shape->name, "\"", "&#");
    buf_putc(out, '"');
}

static void dot_label(struct buf *out, const struct shape *shape)
{
    static const char special[] = "<>&\"";
    char *small = caption(shape);
    buf_puts(out, "label=<<b>");
    put_escaped(out, *shape->name ? shape->name : " ", special, "&#");
    buf_puts(out, "</b>");
    if (*small) {
        buf_puts(out, "<br/><font point-size=\"9\" color=\"#4b5560\">");
        put_escaped(out, small, special, "&#");
        buf_puts(out, "</font>");
    }
    buf_puts(out, is_kind(shape, "tree") ? "<br/> >" : ">");
    free(small);
}

static void dot_begin(struct diagram *diagram)
{
    buf_puts(diagram->out,
             "digraph coppice {\n"
             "  graph [rankdir=LR compound=true pad=0.3 nodesep=0.3 ranksep=0.5\n"
             "         fontname=Helvetica fontsize=12 labelloc=t]\n"
             "  node [shape=box style=\"rounded,filled\" margin=\"0.18,0.09\" fontname=Helvetica "
             "fontsize=12]\n"
             "  edge [color=\"#4b5560\" fontcolor=\"#4b5560\" arrowsize=0.7 fontname=Helvetica "
             "fontsize=9]\n  ");
    dot_label(diagram->out, &diagram->root);
    buf_putc(diagram->out, '\n');
}

static void dot_open_group(struct diagram *diagram, const struct shape *group, int indent)
{
    struct buf *out = diagram->out;
    enum tone tone = tone_of(group);
    buf_puts(out, "subgraph ");
    dot_id(out, "cluster ", group);
    buf_printf(out, " {\n%*s  graph [style=\"rounded,filled\" margin=14 ", indent, "");
    buf_printf(out, "color=\"%s\" fillcolor=\"%s\" ", tones[tone].line, tones[tone].wash);
    dot_label(out, group);
    buf_puts(out, "]\n");
}

static void dot_box(struct diagram *diagram, const struct shape *shape, int indent)
{
    struct buf *out = diagram->out;
    enum tone tone = tone_of(shape);
    buf_printf(out, "%*s", indent, "");
    dot_id(out, "", shape);
    buf_printf(out, " [color=\"%s\" fillcolor=\"%s\" %s", tones[tone].line, tones[tone].fill,
               is_kind(shape, "pool")     ? "shape=box3d style=filled "
               : is_kind(shape, "router") ? "shape=hexagon style=filled margin=0 "
                                          : "");
    dot_label(out, shape);
    buf_puts(out, "]\n");
}

/* Edges join nodes only. One for a group goes to a node within, and is cut off at the border. */
static const struct shape *anchor(const struct shape *shape)
{
    while (shape->first_member)
        shape = shape->first_member;
    return shape;
}

static void dot_edge(struct diagram *diagram, const struct shape *from, const struct shape *to,
                     const struct relation *relation)
{
    struct buf *out = diagram->out;
    dot_id(out, "", anchor(from));
    buf_puts(out, " -> ");
    dot_id(out, "", anchor(to));
    buf_printf(out, " [label=%s %s", relation->label, relation->graphviz);
    if (from->first_member) {
        buf_puts(out, " ltail=");
        dot_id(out, "cluster ", from);
    }
    if (to->first_member) {
        buf_puts(out, " lhead=");
        dot_id(out, "cluster ", to);
    }
    buf_puts(out, "]\n");
}

/* ---- Mermaid, in which a name such as `end` is no identifier, so shapes are numbered ---- */

static void mermaid_label(struct buf *out, const struct shape *shape, const char *between)
{
    static const char special[] = "\"#$%&*:<>[\\]`~";
    char *small = caption(shape);
    buf_puts(out, "\"<b>");
    /* A label is Markdown too, in which an underscore at a word's edge is emphasis. */
    put_escaped(out, shape->name, "\"#$%&*:<>[\\]`~_", "#");
    buf_printf(out, "</b>%s", *small ? between : "");
    put_escaped(out, small, special, "#");
    buf_putc(out, '"');
    free(small);
}

static void mermaid_begin(struct diagram *diagram)
{
    buf_puts(diagram->out, "flowchart LR\n");
    for (enum tone tone = 0; tone < TONES; tone++)
        buf_printf(diagram->out, "  classDef %s fill:%s,stroke:%s,color:#1f2328\n",
                   tones[tone].name, tones[tone].fill, tones[tone].line);
}

static void mermaid_open_group(struct diagram *diagram, const struct shape *group, int indent)
{
    enum tone tone = tone_of(group);
    ptrdiff_t id = group - diagram->shapes;
    buf_printf(diagram->out, "subgraph n%td[", id);
    mermaid_label(diagram->out, group, " ");
    buf_printf(diagram->out, "]\n%*s  style n%td fill:%s,stroke:%s,color:#1f2328\n", indent, "", id,
               tones[tone].wash, tones[tone].line);
}

static void mermaid_box(struct diagram *diagram, const struct shape *shape, int indent)
{
    bool is_pool = is_kind(shape, "pool"), is_router = is_kind(shape, "router");
    buf_printf(diagram->out, "%*sn%td%s", indent, "", shape - diagram->shapes,
               is_pool     ? "[["
               : is_router ? "{{"
                           : "(");
    mermaid_label(diagram->out, shape, "<br/>");
    buf_printf(diagram->out, "%s:::%s\n",
               is_pool     ? "]]"
               : is_router ? "}}"
                           : ")",
               tones[tone_of(shape)].name);
}

static void mermaid_edge(struct diagram *diagram, const struct shape *from, const struct shape *to,
                         const struct relation *relation)
{
    buf_printf(diagram->out, "n%td %s|%s| n%td\n", from - diagram->shapes, relation->mermaid,
               relation->label, to - diagram->shapes);
}

/* ---- Either ---- */

static void arrange(struct diagram *diagram, const json_t *items)
{
    for (size_t i = 0; i < diagram->count; i++) {
        struct shape *shape = &diagram->shapes[i];
        shape->item = json_array_get(items, i);
        shape->name = reply_text(shape->item, "name");
        if (is_kind(shape, "tree"))
            diagram->root = *shape;
        else
            table_put_name(&diagram->by_name, shape->name, shape);
    }
    for (size_t i = diagram->count; i-- > 0;) {
        struct shape *shape = &diagram->shapes[i];
        if (is_kind(shape, "tree"))
            continue;
        struct shape *group = table_get_name(&diagram->by_name, reply_text(shape->item, "group"));
        group = group ? group : &diagram->root;
        shape->next = group->first_member;
        group->first_member = shape;
    }
}

static void draw_members(struct diagram *diagram, const struct shape *group, int indent)
{
    const struct notation *dialect = diagram->dialect;
    for (const struct shape *shape = group->first_member; shape; shape = shape->next) {
        if (!shape->first_member) {
            dialect->box(diagram, shape, indent);
            continue;
        }
        buf_printf(diagram->out, "%*s", indent, "");
        dialect->open_group(diagram, shape, indent);
        draw_members(diagram, shape, indent + 2);
        buf_printf(diagram->out, "%*s%s\n", indent, "", dialect->close_group);
    }
}

/* Each pair is drawn once, though both ends may name a link, and do so more than once. */
static void draw_edges(struct diagram *diagram, const struct relation *relation)
{
    json_t *drawn = json_object();
    for (struct shape *from = diagram->shapes; from < diagram->shapes + diagram->count; from++) {
        const json_t *names = json_object_get(from->item, relation->field);
        for (size_t i = 0; i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_get(names, i));
            const struct shape *to = name ? table_get_name(&diagram->by_name, name) : NULL;
            bool is_turned = to && relation->is_mutual && to < from;
            const struct shape *pair[] = {is_turned ? to : from, is_turned ? from : to};
            if (!to || json_object_getn(drawn, (const char *)pair, sizeof pair))
                continue;
            json_object_setn_new_nocheck(drawn, (const char *)pair, sizeof pair, json_true());
            buf_puts(diagram->out, "  ");
            diagram->dialect->edge(diagram, from, to, relation);
        }
    }
    json_decref(drawn);
}

void diagram_draw(const json_t *items, enum diagram_format format, struct buf *out)
{
    static const struct notation dialects[] = {
        [DIAGRAM_GRAPHVIZ] = {dot_begin, dot_open_group, "}", dot_box, dot_edge, "}\n"},
        [DIAGRAM_MERMAID] = {mermaid_begin, mermaid_open_group, "end", mermaid_box, mermaid_edge,
                             ""},
    };
    struct diagram diagram = {
        .dialect = &dialects[format], .root.name = "", .count = json_array_size(items), .out = out};
    diagram.shapes = xcalloc(diagram.count, sizeof *diagram.shapes);
    arrange(&diagram, items);
    diagram.dialect->begin(&diagram);
    draw_members(&diagram, &diagram.root, 2);
    for (size_t i = 0; i < COUNT_OF(relations); i++)
        draw_edges(&diagram, &relations[i]);
    buf_puts(out, diagram.dialect->end);
    table_free(&diagram.by_name);
    free(diagram.shapes);
}
