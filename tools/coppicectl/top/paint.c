#include "coppicectl/top/paint.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"

enum { ESCAPE_DELAY_MS = 50 };

static SCREEN *screen;

bool screen_open(void)
{
    /* All of coppicectl writes UTF-8, even where no locale is set, as in a container. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    if (!(screen = newterm(NULL, stdout, stdin)))
        return false;
    if (!tigetstr("cup")) {
        screen_close();
        return false;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    /* The terminal's own background and palette suit it, light or dark. */
    if (uses_colour() && start_color() == OK && use_default_colors() == OK) {
        init_pair(STYLE_GOOD, COLOR_GREEN, -1);
        init_pair(STYLE_WARNING, COLOR_YELLOW, -1);
        init_pair(STYLE_BAD, COLOR_RED, -1);
    }
    return true;
}

void screen_close(void)
{
    endwin();
    delscreen(screen);
}

struct area screen_begin(void)
{
    erase();
    return (struct area){.height = LINES, .width = COLS};
}

void screen_show(void)
{
    refresh();
}

static void use_style(const struct pen *pen, enum style style)
{
    attr_t weight = style == STYLE_BOLD ? A_BOLD : style == STYLE_DIM ? A_DIM : A_NORMAL;
    if (pen->is_highlighted)
        attr_set(A_REVERSE | (weight & A_BOLD), 0, NULL);
    else
        attr_set(weight, (short)(style >= STYLE_GOOD && COLOR_PAIRS ? style : 0), NULL);
}

struct glyph {
    wchar_t character;
    int width;
    size_t size;
};

static struct glyph glyph_at(const char *text)
{
    wchar_t character = 0;
    size_t size = mbrtowc(&character, text, MB_CUR_MAX, &(mbstate_t){0});
    if (size == 0 || size > MB_CUR_MAX)
        return (struct glyph){L'?', 1, 1};
    int width = wcwidth(character);
    return width < 0 ? (struct glyph){character == L'\t' ? L' ' : L'?', 1, size}
                     : (struct glyph){character, width, size};
}

/* The end of as much as fits in `*columns`, which is reduced by that. */
static const char *fitting(const char *text, int *columns)
{
    for (struct glyph glyph; *text && (glyph = glyph_at(text)).width <= *columns;
         text += glyph.size)
        *columns -= glyph.width;
    return text;
}

int text_width(const char *text)
{
    int room = INT16_MAX;
    fitting(text, &room);
    return INT16_MAX - room;
}

static void put_span(struct pen *pen, const char *text, const char *end)
{
    bool is_inside = pen->row >= 0 && pen->row < pen->area.height &&
                     move(pen->area.top + pen->row, pen->area.left + pen->column) == OK;
    for (struct glyph glyph; text < end; text += glyph.size) {
        glyph = glyph_at(text);
        if (is_inside)
            addnwstr(&glyph.character, 1);
        pen->column += glyph.width;
    }
}

void pen_put(struct pen *pen, enum style style, const char *text)
{
    static const char ellipsis[] = "…";
    int room = pen->area.width - pen->column, spare = room;
    if (room <= 0)
        return;
    struct buf plain = {0};
    text_plain(&plain, text, strlen(text));
    text = buf_text(&plain);
    const char *end = fitting(text, &spare);
    use_style(pen, style);
    spare = room - 1;
    put_span(pen, text, *end ? fitting(text, &spare) : end);
    if (*end)
        put_span(pen, ellipsis, ellipsis + strlen(ellipsis));
    buf_free(&plain);
}

void pen_printf(struct pen *pen, enum style style, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    pen_put(pen, style, buf_text(&text));
    buf_free(&text);
}

void pen_wrap(struct pen *pen, enum style style, int indent, const char *text)
{
    struct buf plain = {0};
    text_plain(&plain, text, strlen(text));
    text = buf_text(&plain);
    use_style(pen, style);
    /* Two columns take any character, so each line after the first makes progress. */
    for (bool has_room = true; has_room; has_room = *text && pen->area.width - indent >= 2) {
        int room = pen->area.width - pen->column;
        const char *end = fitting(text, &room),
                   *space = memrchr(text, ' ', (size_t)(end - text) + 1);
        if (*end && space && space > text + (end - text) / 2)
            end = space;
        put_span(pen, text, end);
        text = end + (*end == ' ');
        pen->row++;
        pen->column = indent;
    }
    pen->column = 0;
    buf_free(&plain);
}

void pen_fill(struct pen *pen, enum style style, const char *character, int column)
{
    use_style(pen, style);
    while (pen->column < column && pen->column < pen->area.width)
        put_span(pen, character, character + strlen(character));
}

void pen_end_line(struct pen *pen)
{
    pen->row++;
    pen->column = 0;
}

static struct figure scaled(double number, double step, const char *units, bool has_tenths)
{
    struct figure figure = {"-"};
    for (; number >= 999.5 && units[1]; units++, has_tenths = true)
        number /= step;
    if (number >= 0)
        snprintf(figure.text, sizeof figure.text, "%.*f%.*s", has_tenths && number < 99.95, number,
                 *units != ' ', units);
    return figure;
}

struct figure figure_percent(double percent)
{
    return scaled(percent, 1, " ", true);
}

struct figure figure_bytes(double bytes)
{
    return scaled(bytes, 1024, "BKMGT", false);
}

struct figure figure_count(double count)
{
    return scaled(count, 1000, " kMG", false);
}

struct figure figure_microseconds(double microseconds)
{
    struct figure figure = scaled(microseconds, 1000, "um ", false);
    size_t length = strlen(figure.text);
    snprintf(figure.text + length, sizeof figure.text - length, "s");
    return figure;
}
