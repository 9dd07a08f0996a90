/* The table of `top`. Only the rows that are on screen cost anything. */
#include "base/duration.h"
#include "coppicectl/top/top.h"
#include "wire/addresses.h"

enum {
    GAP = 2,
    INDENT = 3,
    NAME_WIDTH_MIN = 14,
    NAME_WIDTH_MAX = 48,
    NOTE_WIDTH_MIN = 10,
    AMPLE_NOTE_WIDTH = 22,
};

enum column { STATE, PID, CPU, TREND, MEMORY, RESTARTS, AGE, QUEUE, RATE, COLUMNS };

static const struct {
    const char *heading;
    int width;
    enum order order;
} columns[COLUMNS] = {
    [STATE] = {"STATE", 8, ORDERS},      [PID] = {"PID", 7, ORDERS},
    [CPU] = {"CPU%", 4, ORDER_CPU},      [TREND] = {"", HISTORY_LENGTH - 1, ORDERS},
    [MEMORY] = {"MEM", 5, ORDER_MEMORY}, [RESTARTS] = {"RESTARTS", 8, ORDER_RESTARTS},
    [AGE] = {"FOR", 3, ORDERS},          [QUEUE] = {"QUEUE", 5, ORDERS},
    [RATE] = {"MSG/S", 5, ORDERS},
};

/* As the screen narrows, columns go from the end. The last three also yield to the note. */
static const enum column by_worth[] = {STATE, CPU, MEMORY, RESTARTS, QUEUE, RATE, AGE, TREND, PID};

struct layout {
    int name_width;
    bool has[COLUMNS];
};

static bool applies(const struct model *model, enum column column)
{
    return model->has_messages || (column != QUEUE && column != RATE);
}

static int longest_name(const struct model *model)
{
    size_t longest = strlen("NAME") + INDENT;
    for (size_t i = 0; i < model->snapshot.nodes.count; i++) {
        size_t width = strlen(model->rows[i].name) + INDENT * model->rows[i].depth + GAP;
        longest = width > longest ? width : longest;
    }
    return longest < NAME_WIDTH_MAX ? (int)longest : NAME_WIDTH_MAX;
}

int table_ample_width(const struct model *model)
{
    int width = 1 + longest_name(model) + GAP + AMPLE_NOTE_WIDTH;
    for (enum column column = 0; column < COLUMNS; column++)
        width += applies(model, column) ? GAP + columns[column].width : 0;
    return width;
}

static struct layout lay_out(const struct model *model, int width)
{
    int longest = longest_name(model);
    struct layout layout = {.name_width = longest < NAME_WIDTH_MIN ? longest : NAME_WIDTH_MIN};
    int room = width - 1 - layout.name_width;
    for (size_t i = 0; i < COUNT_OF(by_worth); i++) {
        enum column column = by_worth[i];
        if (column == AGE) {
            int more = longest - layout.name_width < room ? longest - layout.name_width : room;
            layout.name_width += more;
            room -= more + GAP + AMPLE_NOTE_WIDTH;
        }
        layout.has[column] = applies(model, column) && room >= GAP + columns[column].width;
        room -= layout.has[column] ? GAP + columns[column].width : 0;
    }
    return layout;
}

static void put_cell(struct pen *pen, enum column column, enum style style, const char *text)
{
    int end = pen->column + GAP + columns[column].width;
    pen_fill(pen, STYLE_PLAIN, " ", column == STATE ? pen->column + GAP : end - text_width(text));
    pen_put(pen, style, text);
    pen_fill(pen, STYLE_PLAIN, " ", end);
}

static void put_figure(struct pen *pen, enum column column, double value, enum style style)
{
    struct figure figure = column == CPU      ? figure_percent(value)
                           : column == MEMORY ? figure_bytes(value)
                                              : figure_count(value);
    put_cell(pen, column, value > 0 ? style : STYLE_DIM, figure.text);
}

/* Full height is the busiest that the row has lately been, but no less than a tenth of a core. */
static void put_trend(struct pen *pen, const struct row *row)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    const size_t highest = COUNT_OF(bars) - 1;
    float peak = 10;
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        peak = row->history[i] > peak ? row->history[i] : peak;
    pen_put(pen, STYLE_PLAIN, " ");
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        pen_put(pen, STYLE_GOOD,
                row->history[i] > 0 ? bars[(size_t)(row->history[i] / peak * (float)highest)]
                                    : " ");
}

static void put_value(struct pen *pen, enum column column, const struct row *row)
{
    const json_t *item = row->item;
    char text[24] = "-";
    switch (column) {
    case STATE:
        put_cell(pen, column, style_of_state(reply_text(item, "state")), reply_text(item, "state"));
        break;
    case PID:
        if (reply_number(item, "pid"))
            snprintf(text, sizeof text, "%d", (int)reply_number(item, "pid"));
        put_cell(pen, column, STYLE_DIM, text);
        break;
    case CPU:
        put_figure(pen, column, row->cpu_percent, STYLE_PLAIN);
        break;
    case TREND:
        put_trend(pen, row);
        break;
    case MEMORY:
        put_figure(pen, column, row->memory_bytes, STYLE_PLAIN);
        break;
    case RESTARTS:
        put_figure(pen, column, item_is(item, "router") ? NO_FIGURE : reply_real(item, "restarts"),
                   STYLE_WARNING);
        break;
    case AGE:
        if (reply_real(item, "state_seconds") < 1)
            put_cell(pen, column, STYLE_DIM, item_is(item, "router") ? "-" : "0s");
        else
            put_cell(pen, column, STYLE_DIM,
                     duration_rough((uint64_t)reply_real(item, "state_seconds") * 1000).text);
        break;
    case QUEUE:
    case RATE:
        if (json_object_get(item, "queued"))
            put_figure(pen, column, column == RATE ? row->rate : reply_real(item, "queued"),
                       column == QUEUE && reply_number(item, "blocked") ? STYLE_BAD : STYLE_PLAIN);
        else
            put_cell(pen, column, STYLE_PLAIN, "");
        break;
    case COLUMNS:
        break;
    }
}

static void put_branches(struct pen *pen, const struct row *row, bool is_own)
{
    if (!row->parent)
        return;
    put_branches(pen, row->parent, false);
    pen_put(pen, STYLE_DIM,
            row->has_later_sibling ? (is_own ? "├─ " : "│  ") : (is_own ? "└─ " : "   "));
}

static void put_name(struct pen *pen, const struct model *model, const struct row *row, int width)
{
    struct pen cell = *pen;
    cell.area.width = 1 + width < pen->area.width ? 1 + width : pen->area.width;
    bool is_tree = model->order == ORDER_TREE, holds = !item_is(row->item, "process");
    pen_put(&cell, STYLE_DIM,
            !is_tree || !row->members || row->parent ? "   "
            : model_is_folded(model, row)            ? " ▸ "
                                                     : " ▾ ");
    /* Deep down, the name matters more than the branches. */
    int room = width - GAP - (int)row->depth * INDENT;
    if (is_tree && (room >= NAME_WIDTH_MIN / 2 || room >= text_width(row->name)))
        put_branches(&cell, row, true);
    pen_put(&cell, holds ? STYLE_BOLD : STYLE_PLAIN, row->name);
    if (is_tree && row->parent && model_is_folded(model, row))
        pen_put(&cell, STYLE_DIM, " ▸");
    pen_fill(&cell, STYLE_PLAIN, " ", 1 + width);
    pen->column = cell.column;
}

static void draw_row(struct pen *pen, const struct model *model, const struct row *row,
                     const struct layout *layout)
{
    put_name(pen, model, row, layout->name_width);
    for (enum column column = 0; column < COLUMNS; column++) {
        if (layout->has[column])
            put_value(pen, column, row);
    }
    pen_fill(pen, STYLE_PLAIN, " ", pen->column + GAP);
    /* A stub of a note is only clutter, unless something is wrong. The pane has it whole. */
    struct buf text = {0};
    const json_t *addresses = json_object_get(row->item, "listening");
    buf_puts(&text, reply_text(row->item, "note"));
    buf_puts(&text, text.length && addresses ? "; " : "");
    addresses_tell(addresses, &text);
    const char *note = buf_text(&text);
    int room = pen->area.width - pen->column;
    if (room >= NOTE_WIDTH_MIN && row->members && row->down)
        pen_printf(pen, STYLE_BAD, "%zu down ", row->down);
    if (room >= NOTE_WIDTH_MIN && row->members && row->flapping)
        pen_printf(pen, STYLE_BAD, "%zu flapping ", row->flapping);
    bool is_wrong = row->down || row->flapping;
    if (room >= AMPLE_NOTE_WIDTH ||
        (room >= NOTE_WIDTH_MIN && (is_wrong || room >= text_width(note))))
        pen_put(pen, is_wrong ? STYLE_PLAIN : STYLE_DIM, note);
    buf_free(&text);
    pen_fill(pen, STYLE_PLAIN, " ", pen->area.width);
}

static void draw_headings(struct pen *pen, const struct top *top, const struct layout *layout)
{
    const struct model *model = &top->model;
    pen_put(pen, STYLE_BOLD, "   NAME");
    pen->column = 1 + layout->name_width;
    for (enum column column = 0; column < COLUMNS; column++) {
        char heading[16];
        snprintf(heading, sizeof heading, "%s%s", columns[column].order == model->order ? "▾" : "",
                 columns[column].heading);
        if (layout->has[column])
            put_cell(pen, column, STYLE_BOLD, heading);
    }
    char place[48] = "";
    if (model->shown.count > (size_t)top->page)
        snprintf(place, sizeof place, "%zu/%zu ", model->selected + 1, model->shown.count);
    int end = pen->area.width - text_width(place);
    if (pen->area.width - pen->column >= GAP + NOTE_WIDTH_MIN &&
        end - pen->column > text_width("  NOTE"))
        pen_put(pen, STYLE_BOLD, "  NOTE");
    if (end > pen->column) {
        pen->column = end;
        pen_put(pen, STYLE_DIM, place);
    }
}

static void keep_selection_in_view(struct top *top)
{
    size_t page = (size_t)top->page, count = top->model.shown.count, selected = top->model.selected;
    if (top->scroll + page > count)
        top->scroll = count > page ? count - page : 0;
    if (selected < top->scroll)
        top->scroll = selected;
    else if (selected >= top->scroll + page)
        top->scroll = selected - page + 1;
}

void draw_table(struct top *top, struct area area)
{
    const struct model *model = &top->model;
    top->page = area.height > 1 ? area.height - 1 : 1;
    keep_selection_in_view(top);
    struct layout layout = lay_out(model, area.width);
    struct pen pen = {.area = area};
    draw_headings(&pen, top, &layout);
    pen_end_line(&pen);
    if (!model->shown.count && model->filter.length)
        pen_put(&pen, STYLE_DIM, "   Nothing matches. Esc shows all.");
    for (size_t i = top->scroll; i < model->shown.count && pen.row < area.height; i++) {
        pen.is_highlighted = i == model->selected;
        draw_row(&pen, model, model->shown.items[i], &layout);
        pen_end_line(&pen);
    }
}
