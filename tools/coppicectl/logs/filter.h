/* The values of --grep and --since. */
#ifndef COPPICECTL_LOGS_FILTER_H
#define COPPICECTL_LOGS_FILTER_H

#include <stdint.h>

#include "base/bytes.h"

struct grep;

/* POSIX extended, with \d. Null, with the reason, if it is wrong. */
struct grep *grep_create(const char *expression, struct buf *error);
void grep_free(struct grep *grep);
bool grep_matches(struct grep *grep, struct bytes line);

/* Where each text that a match must hold was last found, in one search forward. Start it zeroed. */
enum { GREP_CLUES_MAX = 16 };
struct grep_scan {
    uint64_t clear_until[GREP_CLUES_MAX];
};

/*
 * Far faster than the above: how many bytes of these lines, in any log_format, cannot match. It
 * ends at the start of a line. `position` is that of the lines in the whole search.
 */
size_t grep_skip(const struct grep *grep, struct grep_scan *scan, struct bytes lines,
                 uint64_t position);

/* A duration before now, or a local time such as "2026-03-01 09:30" or "09:30", as ms since 1970.
 */
bool parse_since(const char *text, int64_t *ms);

#endif
