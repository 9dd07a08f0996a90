/* The four values of log_format. */
#ifndef DAEMON_LOG_FORMAT_H
#define DAEMON_LOG_FORMAT_H

#include "daemon/log/lines.h"

enum display { DISPLAY_NONE, DISPLAY_PLAIN, DISPLAY_COLOUR }; /* NONE: no terminal */

struct line_style {
    enum log_format format;
    enum display display;
    const char *name;
    int name_width;  /* on a terminal */
    unsigned colour; /* any number; neighbours differ */
};

void format_lines(struct buf *out, const struct lines *lines, const struct line_style *style);
/* Each as "<PRIORITY>NAME: LINE". One that a syslog would cut short is split instead. */
void format_for_syslog(struct buf *out, const struct lines *lines, const struct line_style *style);
/* Leaves "NAME: LINE" of each of those. */
void format_without_priority(struct buf *out, const struct lines *lines);
/* Appends the rest of a text format's line, of which `logged` bytes are out, and the newline. */
void format_rest(struct buf *out, const struct lines *line, const struct line_style *style);

#endif
