/* Takes out of a terminal's output what has no place in a log. */
#ifndef DAEMON_LOG_TIDY_H
#define DAEMON_LOG_TIDY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What was last read. Start it zeroed. */
struct tidier {
    uint8_t state, empty_lines;
    bool is_mid_line, is_in_code; /* a line of nothing but control codes is empty */
};

/*
 * Leaves out the return before each newline, bells, titles and the addresses of links, and all but
 * two of the empty lines with which a program scrolls the screen clear. `out` has room for one
 * byte more than `size`. Returns how many it got.
 */
size_t tidy(struct tidier *tidier, const char *bytes, size_t size, char *out);

#endif
