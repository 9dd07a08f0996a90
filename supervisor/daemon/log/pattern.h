/* The REGEX of `ready = log:REGEX`. */
#ifndef DAEMON_LOG_PATTERN_H
#define DAEMON_LOG_PATTERN_H

#include "daemon/log/lines.h"

struct pattern;

/* Takes what expression_translate() gave. Null if it does not compile. */
struct pattern *pattern_create(const char *expression);
void pattern_free(struct pattern *pattern);

/* A line matches as text_plain() shows it, so colour codes and a final CR are not in the way. */
bool pattern_matches_lines(struct pattern *pattern, const struct lines *lines);
/* For a prompt, whose newline has not come. `$` cannot match. */
bool pattern_matches_start(struct pattern *pattern, const char *text, size_t length);

#endif
