/* Text for people. Whatever comes from a worker or the daemon is made safe for a terminal. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/bytes.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_GOOD, STYLE_WARNING, STYLE_BAD };

/* Stdout is a terminal, and NO_COLOR is not set. */
bool uses_colour(void);
enum style style_of_state(const char *state);

/* Both spell out control characters, but for tabs, and for a newline that ends the format. */
void print_plain(FILE *out, const char *format, ...) PRINTF_LIKE(2, 3);
void print_styled(enum style style, const char *format, ...) PRINTF_LIKE(2, 3);

/* The lines of a failure's reason that follow its first, such as a traceback. */
void print_further(FILE *out, struct bytes reason);
/* The last `limit` of an array of a worker's lines, each behind `indent` and a bar. */
void print_lines(FILE *out, const char *indent, const json_t *lines, size_t limit);

/*
 * Aligns lines of tab-separated cells, the first of which has the headings. Cells under a heading
 * STATE are coloured. The last column takes the rest of its line.
 */
void print_table(const struct buf *rows);

/* Whether a cause only says again how `name` ended. */
bool cause_is_the_end(const json_t *cause, const char *name);

struct clock_text {
    char text[32];
};

/* Local time, with the date unless it is today's. */
struct clock_text clock_text(int64_t ms_since_1970, bool with_ms);

#endif
