#include "client/output.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "wire/client.h"

enum { COLUMNS_MAX = 16, COLUMN_GAP = 2 };

bool uses_colour(void)
{
    static enum { UNKNOWN, NO, YES } known;
    if (known == UNKNOWN)
        known = !colour_is_refused() && isatty(STDOUT_FILENO) ? YES : NO;
    return known == YES;
}

enum style style_of_state(const char *state)
{
    static const struct {
        const char *state;
        enum style style;
    } styles[] = {
        {"running", STYLE_GOOD},     {"healthy", STYLE_GOOD},     {"waiting", STYLE_WARNING},
        {"starting", STYLE_WARNING}, {"stopping", STYLE_WARNING}, {"backoff", STYLE_BAD},
        {"failed", STYLE_BAD},       {"degraded", STYLE_BAD},
    };
    for (size_t i = 0; i < COUNT_OF(styles); i++) {
        if (strcmp(styles[i].state, state) == 0)
            return styles[i].style;
    }
    return STYLE_DIM;
}

static void append_styled(struct buf *out, enum style style, const char *text, size_t length)
{
    static const char *const codes[] = {[STYLE_BOLD] = "\033[1m",
                                        [STYLE_DIM] = "\033[2m",
                                        [STYLE_GOOD] = "\033[32m",
                                        [STYLE_WARNING] = "\033[33m",
                                        [STYLE_BAD] = "\033[31m"};
    bool is_styled = style != STYLE_PLAIN && uses_colour();
    if (is_styled)
        buf_puts(out, codes[style]);
    text_plain(out, text, length);
    if (is_styled)
        buf_puts(out, "\033[0m");
}

PRINTF_LIKE(3, 0)
static void print_formatted(FILE *out, enum style style, const char *format, va_list args)
{
    struct buf raw = {0}, safe = {0};
    buf_vprintf(&raw, format, args);
    bool ends_line = *format && format[strlen(format) - 1] == '\n';
    append_styled(&safe, style, raw.data, raw.length - ends_line);
    if (ends_line)
        buf_putc(&safe, '\n');
    fputs(buf_text(&safe), out);
    buf_free(&raw);
    buf_free(&safe);
}

void print_plain(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_formatted(out, STYLE_PLAIN, format, args);
    va_end(args);
}

void print_styled(enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_formatted(stdout, style, format, args);
    va_end(args);
}

void print_further(FILE *out, struct bytes reason)
{
    for (size_t at = bytes_before(reason, '\n').size + 1; at < reason.size;) {
        struct bytes line = bytes_before((struct bytes){reason.data + at, reason.size - at}, '\n');
        print_plain(out, "  | %.*s\n", (int)line.size, line.data);
        at += line.size + 1;
    }
}

void print_lines(FILE *out, const char *indent, const json_t *lines, size_t limit)
{
    struct buf safe = {0};
    size_t count = json_array_size(lines);
    for (size_t i = count > limit ? count - limit : 0; i < count; i++) {
        const json_t *line = json_array_get(lines, i);
        text_plain(&safe, json_string_value(line), json_string_length(line));
        fprintf(out, "%s|%s%s\n", indent, safe.length ? " " : "", buf_text(&safe));
        buf_clear(&safe);
    }
    buf_free(&safe);
}

struct cell {
    const char *text;
    size_t length, width;
};

/* Splits the line at `*at` into at most `limit` cells, and moves on to the next. */
static size_t split_row(const char **at, const char *end, struct cell *cells, size_t limit)
{
    const char *next = *at;
    size_t count = 0;
    do {
        struct cell cell = {.text = next};
        for (; next < end && *next != '\n' && (*next != '\t' || count + 1 == limit); next++)
            cell.width += (*next & 0xc0) != 0x80; /* the first byte of a character */
        cell.length = (size_t)(next - cell.text);
        cells[count++] = cell;
    } while (next < end && *next++ == '\t');
    *at = next;
    return count;
}

static enum style style_of_cell(struct cell heading, struct cell cell)
{
    if (heading.text == cell.text)
        return STYLE_BOLD;
    if (!uses_colour() || heading.length != strlen("STATE") ||
        memcmp(heading.text, "STATE", heading.length) != 0)
        return STYLE_PLAIN;
    char state[16];
    snprintf(state, sizeof state, "%.*s", (int)cell.length, cell.text);
    return style_of_state(state);
}

void print_table(const struct buf *rows)
{
    struct cell headings[COLUMNS_MAX], cells[COLUMNS_MAX];
    size_t widths[COLUMNS_MAX] = {0};
    const char *at = rows->data, *end = rows->data + rows->length;
    size_t columns = split_row(&at, end, headings, COLUMNS_MAX);
    for (at = rows->data; at < end;) {
        size_t count = split_row(&at, end, cells, columns);
        for (size_t i = 0; i < count; i++)
            widths[i] = cells[i].width > widths[i] ? cells[i].width : widths[i];
    }
    struct buf table = {0};
    for (at = rows->data; at < end;) {
        size_t count = split_row(&at, end, cells, columns);
        while (count && !cells[count - 1].length)
            count--;
        for (size_t i = 0; i < count; i++) {
            append_styled(&table, style_of_cell(headings[i], cells[i]), cells[i].text,
                          cells[i].length);
            size_t padding = i + 1 < count ? widths[i] - cells[i].width + COLUMN_GAP : 0;
            memset(buf_reserve(&table, padding), ' ', padding);
            buf_commit(&table, padding);
        }
        buf_putc(&table, '\n');
    }
    fputs(buf_text(&table), stdout);
    buf_free(&table);
}

bool cause_is_the_end(const json_t *cause, const char *name)
{
    const char *kind = reply_text(cause, "kind");
    return strcmp(reply_text(cause, "subject"), name) == 0 &&
           (strcmp(kind, "exit") == 0 || strcmp(kind, "gave_up") == 0);
}

struct clock_text clock_text(int64_t ms_since_1970, bool with_ms)
{
    time_t then = (time_t)(ms_since_1970 / 1000), now = time(NULL);
    struct tm day = {0}, today = {0};
    localtime_r(&then, &day);
    localtime_r(&now, &today);
    struct clock_text result;
    size_t length = day.tm_year == today.tm_year && day.tm_yday == today.tm_yday
                        ? strftime(result.text, sizeof result.text, "%T", &day)
                        : strftime(result.text, sizeof result.text, "%F %T", &day);
    if (with_ms)
        snprintf(result.text + length, sizeof result.text - length, ".%03d",
                 (int)(ms_since_1970 % 1000));
    return result;
}
