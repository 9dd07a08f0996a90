/* The terminal, and text on it. No text can drive the terminal or leave its area. */
#ifndef COPPICECTL_TOP_PAINT_H
#define COPPICECTL_TOP_PAINT_H

#include "client/output.h"

struct area {
    int top, left, height, width;
};

/* Writes from left to right, and line by line, within its area. */
struct pen {
    struct area area;
    int row, column;
    bool is_highlighted;
};

/* False if this kind of terminal cannot show a screen. */
bool screen_open(void);
void screen_close(void);
/* Blanks the screen that is being made, and gives its area. */
struct area screen_begin(void);
void screen_show(void);

/* In columns. */
int text_width(const char *text);

/* What does not fit the line is cut off, with an ellipsis. */
void pen_put(struct pen *pen, enum style style, const char *text);
void pen_printf(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same, but it goes on in further lines, `indent` columns in. It ends its last line. */
void pen_wrap(struct pen *pen, enum style style, int indent, const char *text);
/* Repeats one character up to a column. */
void pen_fill(struct pen *pen, enum style style, const char *character, int column);
void pen_end_line(struct pen *pen);

struct figure {
    char text[16];
};

/* A negative number gives "-". */
struct figure figure_percent(double percent);
struct figure figure_bytes(double bytes);
struct figure figure_count(double count);
struct figure figure_microseconds(double microseconds);

#endif
