/* The screen of `top`: a headline, the table, the selected node's pane, and a line of keys. */
#include <inttypes.h>

#include "base/duration.h"
#include "coppicectl/top/top.h"

enum {
    SIDE_BY_SIDE_WIDTH = 120, /* on a narrower screen the pane is below the table */
    PANE_WIDTH_MIN = 46,
    PANE_HEIGHT_MIN = 8,
    STACKED_HEIGHT_MIN = 14, /* on a lower screen there is no pane */
    SILENCE_TOLD_MS = 3000,
};

static const struct {
    const char *keys, *brief, *help;
} bindings[] = {
    {"s", "start", "Start the selected worker, pool or group"},
    {"x", "stop", "Stop it, after a y"},
    {"r", "restart", "Restart it, after a y"},
    {"a", NULL, "Attach to the selected worker; Ctrl-] comes back"},
    {"+ -", "scale", "Give its pool one routee more, or one fewer"},
    {"=", NULL, "Type its pool's size"},
    {"↑ ↓", NULL, "Select; also j k, PgUp PgDn, Home End"},
    {"← →", NULL, "Fold or unfold a group or pool; also h l"},
    {"n", NULL, "Go to the next worker that is down or flapping"},
    {"/", "find", "Show only names with this text, or this state; Esc shows all"},
    {"o", "order", "Order as the tree, or by CPU, memory or restarts"},
    {"Enter", "zoom", "Give the whole screen to why and the log, and back"},
    {"?", "help", "Show this"},
    {"q", "quit", "Leave; the tree runs on"},
};

static void draw_health(const struct top *top, struct pen *pen)
{
    const json_t *tree = top->model.snapshot.tree;
    uint64_t silence = top->lines[LINE_TREE].hearer ? monotonic_ms() - top->asked_at : 0;
    if (top->trouble.length) {
        pen_printf(pen, STYLE_BAD, "%.*s; trying again", (int)top->trouble.length,
                   top->trouble.data);
    } else if (silence >= SILENCE_TOLD_MS) {
        pen_printf(pen, STYLE_BAD, "no answer for %s", duration_rough(silence).text);
    } else if (tree) {
        pen_printf(pen, style_of_state(reply_text(tree, "state")), "● %s",
                   reply_text(tree, "state"));
        pen_printf(pen, STYLE_PLAIN, ", %s", count_workers(tree).text);
        if (*reply_text(tree, "changed_file"))
            pen_put(pen, STYLE_WARNING, "  config changed");
    }
}

static void draw_headline(const struct top *top, struct area area)
{
    const struct model *model = &top->model;
    struct pen pen = {.area = area};
    pen_printf(&pen, STYLE_BOLD, " %s  ",
               model->snapshot.tree ? reply_text(model->snapshot.tree, "name") : "coppice");
    draw_health(top, &pen);
    struct figure cpu = figure_percent(model->total.cpu_percent),
                  memory = figure_bytes(model->total.memory_bytes);
    int width = text_width("cpu %  memory  ") + text_width(cpu.text) + text_width(memory.text);
    if (pen.column + width + 2 > area.width || model->total.cpu_percent < 0)
        return;
    pen.column = area.width - width;
    pen_put(&pen, STYLE_DIM, "cpu ");
    pen_printf(&pen, STYLE_PLAIN, "%s%%", cpu.text);
    pen_put(&pen, STYLE_DIM, "  memory ");
    pen_put(&pen, STYLE_PLAIN, memory.text);
}

static void draw_keys(struct pen *pen)
{
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        /* Help lists the rest, so it and the way out come first when room is short. */
        bool is_vital = i + 2 >= COUNT_OF(bindings);
        int reserve = is_vital ? 0 : text_width("? help  q quit");
        if (!bindings[i].brief || pen->column + text_width(bindings[i].keys) +
                                          text_width(bindings[i].brief) + reserve +
                                          (is_vital ? 1 : 3) >
                                      pen->area.width)
            continue;
        pen_put(pen, STYLE_BOLD, bindings[i].keys);
        pen_printf(pen, STYLE_DIM, " %s", bindings[i].brief);
        pen->column += 2;
    }
}

static void draw_footer(struct top *top, struct area area)
{
    struct pen pen = {.area = area, .column = 1};
    if (top->mode == MODE_CONFIRM) {
        pen_printf(&pen, STYLE_WARNING, "%s %s?", top->proposed.verb, top->proposed.name);
        pen_put(&pen, STYLE_BOLD, "  y");
        pen_put(&pen, STYLE_DIM, " does it, any other key does not");
    } else if (top->mode == MODE_SIZE) {
        pen_printf(&pen, STYLE_WARNING, "scale %s from %" PRId64 " to: ", top->proposed.name,
                   top->proposed.size);
        pen_printf(&pen, STYLE_PLAIN, "%s█", buf_text(&top->typed));
    } else if (top->mode == MODE_FILTER) {
        pen_put(&pen, STYLE_WARNING, "find: ");
        pen_printf(&pen, STYLE_PLAIN, "%s█", buf_text(&top->model.filter));
    } else if (monotonic_ms() < top->notice_until) {
        pen_put(&pen, top->notice_style, buf_text(&top->notice));
    } else {
        if (top->model.filter.length)
            pen_printf(&pen, STYLE_WARNING, "find: %s  ", buf_text(&top->model.filter));
        draw_keys(&pen);
    }
}

static void draw_help(struct area area)
{
    struct pen pen = {.area = area, .row = area.height > (int)COUNT_OF(bindings)};
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        pen_printf(&pen, STYLE_BOLD, "   %s", bindings[i].keys);
        pen.column = text_width("   Enter   ");
        pen_wrap(&pen, STYLE_PLAIN, pen.column, bindings[i].help);
    }
    pen_end_line(&pen);
    pen_put(&pen, STYLE_DIM,
            "   CPU is in percent of one core. CPU and memory include descendants.");
}

static void draw_side_by_side(struct top *top, struct area body)
{
    int width = table_ample_width(&top->model) + 1;
    width = width < body.width / 2 ? body.width / 2 : width;
    width = width > body.width - PANE_WIDTH_MIN ? body.width - PANE_WIDTH_MIN : width;
    draw_table(top, (struct area){body.top, 0, body.height, width - 1});
    int rule =
        draw_pane(top, (struct area){body.top, width + 1, body.height, body.width - width - 1});
    for (struct pen pen = {.area = {body.top, width, body.height, 1}}; pen.row < body.height;
         pen_end_line(&pen))
        pen_put(&pen, STYLE_DIM, !pen.row ? "╭" : pen.row == rule ? "├" : "│");
}

static void draw_stacked(struct top *top, struct area body)
{
    int pane = body.height * 2 / 5 > PANE_HEIGHT_MIN ? body.height * 2 / 5 : PANE_HEIGHT_MIN;
    int height = body.height >= STACKED_HEIGHT_MIN ? body.height - pane : body.height;
    if (top->model.snapshot.nodes.count + 1 < (size_t)height)
        height = (int)top->model.snapshot.nodes.count + 1;
    draw_table(top, (struct area){body.top, 0, height, body.width});
    draw_pane(top, (struct area){body.top + height, 0, body.height - height, body.width});
}

void draw_screen(struct top *top)
{
    struct area screen = screen_begin(), body = {1, 0, screen.height - 2, screen.width};
    draw_headline(top, (struct area){0, 0, 1, screen.width});
    if (top->mode == MODE_HELP)
        draw_help(body);
    else if (top->is_zoomed)
        draw_pane(top, body);
    else if (screen.width >= SIDE_BY_SIDE_WIDTH)
        draw_side_by_side(top, body);
    else if (body.height > 0)
        draw_stacked(top, body);
    draw_footer(top, (struct area){screen.height - 1, 0, 1, screen.width});
    screen_show();
}
