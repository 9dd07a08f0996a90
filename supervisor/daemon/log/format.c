#include "daemon/log/format.h"

#include <jansson.h>
#include <string.h>

#include "base/screen.h"
#include "base/text.h"
#include "base/timestamp.h"

#define SYSLOG_PRIORITY "<30>" /* daemon.info */

enum { LONGEST_SYSLOG_TEXT = 7800 }; /* with its head, within rsyslog's default of 8096 */

/* It goes out as it was written, so that no number is rounded and no member moves. */
static bool put_if_object(struct buf *out, const struct log_line *line)
{
    size_t length = line->length - (line->length && line->text[line->length - 1] == '\r');
    size_t indent = 0;
    while (indent < length && (line->text[indent] == ' ' || line->text[indent] == '\t'))
        indent++;
    if (indent == length || line->text[indent] != '{' || memchr(line->text, '\r', length) ||
        memchr(line->text, '\0', length))
        return false;
    json_t *object = json_loadb(line->text, length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    if (!object)
        return false;
    json_decref(object);
    buf_append(out, line->text + indent, length - indent);
    return true;
}

static void format_json(struct buf *out, const struct lines *lines, const char *name)
{
    struct buf head = {0};
    buf_puts(&head, "{\"time\":\"");
    timestamp_put(&head, lines->wall_ms);
    buf_puts(&head, "\",\"name\":");
    text_json(&head, name, strlen(name));
    if (lines->stream != STREAM_BOTH)
        buf_printf(&head, ",\"stream\":\"%s\"", log_stream_names[lines->stream]);
    buf_puts(&head, ",\"message\":");

    struct log_line line;
    for (struct lines rest = *lines; lines_next(&rest, &line);) {
        buf_append(out, head.data, head.length);
        if (!put_if_object(out, &line))
            text_json(out, line.text, line.length);
        buf_append(out, "}\n", 2);
    }
    buf_free(&head);
}

static void put_name(struct buf *out, const struct line_style *style)
{
    /* No red, which would look like an error. */
    static const int colours[] = {36, 33, 32, 35, 34, 96, 93, 92, 95, 94};
    switch (style->display) {
    case DISPLAY_NONE:
        buf_printf(out, "%s | ", style->name);
        break;
    case DISPLAY_PLAIN:
        buf_printf(out, "%-*s | ", style->name_width, style->name);
        break;
    case DISPLAY_COLOUR:
        buf_printf(out, "\x1b[%dm%-*s |\x1b[0m ", colours[style->colour % COUNT_OF(colours)],
                   style->name_width, style->name);
        break;
    }
}

static void format_text(struct buf *out, const struct lines *lines, const struct line_style *style)
{
    struct buf head = {0};
    if (style->format == LOG_TIMESTAMPED) {
        timestamp_put(&head, lines->wall_ms);
        buf_putc(&head, ' ');
    }
    if (style->format != LOG_RAW)
        put_name(&head, style);

    struct log_line line;
    for (struct lines rest = *lines; lines_next(&rest, &line);) {
        buf_append(out, head.data, head.length);
        if (style->display == DISPLAY_NONE)
            buf_append(out, line.text, line.length);
        else
            line_display(out, &line, style->display == DISPLAY_COLOUR);
        buf_putc(out, '\n');
    }
    buf_free(&head);
}

void format_lines(struct buf *out, const struct lines *lines, const struct line_style *style)
{
    if (style->format == LOG_JSON)
        format_json(out, lines, style->name);
    else if (style->format == LOG_RAW && style->display == DISPLAY_NONE)
        buf_append(out, lines->text, lines->size);
    else
        format_text(out, lines, style);
}

void format_for_syslog(struct buf *out, const struct lines *lines, const struct line_style *style)
{
    struct buf text = {0};
    format_lines(&text, lines, style);
    struct log_line line;
    for (struct lines rest = {.text = text.data, .size = text.length}; lines_next(&rest, &line);) {
        do {
            size_t length = text_fit(line.text, line.length, LONGEST_SYSLOG_TEXT);
            buf_printf(out, SYSLOG_PRIORITY "%s: ", style->name);
            buf_append(out, line.text, length);
            /* A NUL would end the message, and on a stream would let the rest pose as another. */
            for (char *at = out->data + out->length - length; at < out->data + out->length; at++)
                if (!*at)
                    *at = ' ';
            buf_putc(out, '\n');
            line.text += length;
            line.length -= length;
        } while (line.length);
    }
    buf_free(&text);
}

void format_without_priority(struct buf *out, const struct lines *lines)
{
    size_t head = strlen(SYSLOG_PRIORITY);
    struct log_line line;
    for (struct lines rest = *lines; lines_next(&rest, &line);) {
        size_t skip =
            line.length >= head && memcmp(line.text, SYSLOG_PRIORITY, head) == 0 ? head : 0;
        buf_append(out, line.text + skip, line.length + 1 - skip);
    }
}

void format_rest(struct buf *out, const struct lines *line, const struct line_style *style)
{
    if (style->display == DISPLAY_NONE) {
        buf_append(out, line->text + line->logged, line->size - line->logged);
        return;
    }
    struct buf shown = {0}, wanted = {0};
    struct log_line text = {.text = line->text, .length = line->logged};
    bool has_colours = style->display == DISPLAY_COLOUR;
    line_display(&shown, &text, has_colours);
    text.length = line->size - 1;
    line_display(&wanted, &text, has_colours);
    if (!screen_extends(&shown, &wanted)) {
        buf_clear(&wanted);
        format_text(&wanted, line, style);
        wanted.length--;
        buf_puts(out, has_colours ? "\r\x1b[K" : "\n");
        buf_clear(&shown);
    }
    screen_update(out, &shown, &wanted, has_colours);
    buf_putc(out, '\n');
    buf_free(&shown);
    buf_free(&wanted);
}
