/* The selected node in `top`: a short form of its `why`, and the end of its log. */
#include <inttypes.h>

#include "base/duration.h"
#include "base/text.h"
#include "coppicectl/top/top.h"

enum { MARGIN = 1, ROOMY_HEIGHT = 16, TIMED_LOG_WIDTH = 44, LOG_LINE_BYTES_MAX = 2048 };

static void begin_rule(struct pen *pen, const char *title)
{
    pen_put(pen, STYLE_DIM, "─ ");
    pen_put(pen, STYLE_BOLD, title);
}

static void end_rule(struct pen *pen)
{
    if (pen->column < pen->area.width)
        pen_put(pen, STYLE_PLAIN, " ");
    pen_fill(pen, STYLE_DIM, "─", pen->area.width);
}

static void draw_title(const struct row *row, struct area area)
{
    struct pen pen = {.area = area};
    const char *state = reply_text(row->item, "state");
    uint64_t seconds = (uint64_t)reply_real(row->item, "state_seconds");
    begin_rule(&pen, row->name);
    pen_printf(&pen, style_of_state(state), " %s", state);
    if (seconds)
        pen_printf(&pen, STYLE_PLAIN, " for %s", duration_rough(seconds * 1000).text);
    if (reply_number(row->item, "pid"))
        pen_printf(&pen, STYLE_DIM, ", pid %" PRId64, reply_number(row->item, "pid"));
    if (reply_number(row->item, "processes") > 1)
        pen_printf(&pen, STYLE_DIM, " and %" PRId64 " more",
                   reply_number(row->item, "processes") - 1);
    end_rule(&pen);
}

static void tell(struct pen *pen, const char *lead, enum style style, const char *text)
{
    if (!*text)
        return;
    pen_put(pen, STYLE_DIM, lead);
    pen_wrap(pen, style, 2, text);
}

static void tell_end(struct pen *pen, const json_t *end, const char *name)
{
    pen_printf(pen, STYLE_DIM, "%s ", clock_text(reply_number(end, "time_ms"), false).text);
    pen_put(pen, reply_flag(end, "abnormal") ? STYLE_BAD : STYLE_PLAIN, reply_text(end, "how"));
    if (reply_number(end, "pid"))
        pen_printf(pen, STYLE_PLAIN, " after %s",
                   duration_rough((uint64_t)(reply_real(end, "ran_seconds") * 1000)).text);
    pen_end_line(pen);
    const json_t *causes = json_object_get(end, "causes");
    for (size_t i = 0; i < json_array_size(causes); i++) {
        const json_t *cause = json_array_get(causes, i);
        if (i || !cause_is_the_end(cause, name))
            tell(pen, item_is(cause, "omitted") ? "  … " : "  because ", STYLE_PLAIN,
                 reply_text(cause, "text"));
    }
}

static void tell_related(struct pen *pen, const json_t *why)
{
    const json_t *related = json_object_get(why, "related");
    for (size_t i = 0; i < json_array_size(related); i++) {
        const json_t *node = json_array_get(related, i);
        const char *state = reply_text(node, "state"), *note = reply_text(node, "note");
        pen_put(pen, STYLE_BOLD, reply_text(node, "name"));
        pen_printf(pen, style_of_state(state), " %s", state);
        pen_put(pen, STYLE_PLAIN, *note ? ": " : "");
        pen_wrap(pen, STYLE_PLAIN, 2, note);
    }
}

static void tell_traffic(struct pen *pen, const json_t *item)
{
    const json_t *messages = json_object_get(item, "messages");
    const json_t *latency = json_object_get(messages, "latency");
    if (!reply_number(messages, "replied"))
        return;
    char *text =
        xasprintf("%" PRId64 ", half within %s, 99%% within %s", reply_number(messages, "replied"),
                  figure_microseconds(reply_real(latency, "p50_us")).text,
                  figure_microseconds(reply_real(latency, "p99_us")).text);
    tell(pen, "Replies: ", STYLE_PLAIN, text);
    free(text);
}

/* What matters most comes first, as the end may be cut off. Returns the height that it took. */
static int draw_why(const struct row *row, const json_t *why, struct area area)
{
    struct pen pen = {.area = area};
    const json_t *ends = json_object_get(why, "ends");
    const char *note = reply_text(row->item, "note");
    if (strcmp(note, reply_text(json_array_get(ends, 0), "how")) != 0)
        tell(&pen, "", STYLE_PLAIN, note);
    tell_traffic(&pen, row->item);
    tell_related(&pen, why);
    /* That it keeps running is worth a line only if there is nothing else to say. */
    if (strcmp(reply_text(why, "state"), "running") != 0 || !(pen.row || json_array_size(ends)))
        tell(&pen, "Next: ", STYLE_PLAIN, reply_text(why, "next"));
    for (size_t i = 0; i < json_array_size(ends) && pen.row < area.height; i++)
        tell_end(&pen, json_array_get(ends, i), row->name);
    return pen.row < area.height ? pen.row : area.height;
}

static void put_log_line(struct pen *pen, const json_t *line, const struct row *row, bool wraps)
{
    if (pen->area.width >= TIMED_LOG_WIDTH)
        pen_printf(pen, STYLE_DIM, "%s ", clock_text(reply_number(line, "time_ms"), false).text);
    if (row->members)
        pen_printf(pen, STYLE_BOLD, "%s ", reply_text(line, "name"));
    const json_t *text = json_object_get(line, "text");
    struct buf plain = {0};
    text_plain(&plain, json_string_value(text),
               text_fit(json_string_value(text), json_string_length(text), LOG_LINE_BYTES_MAX));
    if (wraps) {
        pen_wrap(pen, STYLE_PLAIN, 2, buf_text(&plain));
    } else {
        pen_put(pen, STYLE_PLAIN, buf_text(&plain));
        pen_end_line(pen);
    }
    buf_free(&plain);
}

static void draw_log(const struct row *row, const json_t *log, struct area area, bool wraps)
{
    /* A pen with no height only measures. */
    struct pen measure = {.area.width = area.width}, pen = {.area = area};
    size_t first = json_array_size(log);
    while (first > 0 && measure.row < area.height)
        put_log_line(&measure, json_array_get(log, --first), row, wraps);
    pen.row = measure.row > area.height ? area.height - measure.row : 0;
    for (size_t i = first; i < json_array_size(log); i++)
        put_log_line(&pen, json_array_get(log, i), row, wraps);
    if (!json_array_size(log))
        pen_put(&pen, STYLE_DIM, "No output yet.");
}

int draw_pane(const struct top *top, struct area area)
{
    static const struct detail awaited;
    const struct row *row = model_selected(&top->model);
    if (!row || area.height < 1)
        return 0;
    const struct detail *detail =
        top->detail.name && strcmp(top->detail.name, row->name) == 0 ? &top->detail : &awaited;
    draw_title(row, area);
    struct area text = {area.top + 1, area.left + MARGIN, (area.height - 1) / 2,
                        area.width - 2 * MARGIN};
    if (!json_array_size(detail->log))
        text.height = area.height - 1;
    int used = 1 + draw_why(row, detail->why, text) + (area.height >= ROOMY_HEIGHT);
    if (!detail->why || used + 2 > area.height)
        return 0;
    struct pen rule = {.area = area, .row = used};
    begin_rule(&rule, "log");
    end_rule(&rule);
    text.top = area.top + used + 1;
    text.height = area.height - used - 1;
    draw_log(row, detail->log, text, area.height >= ROOMY_HEIGHT);
    return used;
}
