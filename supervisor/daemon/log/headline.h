/*
 * Finds the line that names the error in a run's last output. Runtimes bury it under a stack, and
 * under remarks of their own.
 */
#ifndef DAEMON_LOG_HEADLINE_H
#define DAEMON_LOG_HEADLINE_H

#include "daemon/log/logs.h"

/* Lines are numbered from the last one, which is 0. */
struct headline {
    bool is_found; /* some line is not blank */
    size_t error;  /* the line that names the error, or else the last that says anything */
    size_t cause;  /* a later one that names the error's cause, or else the same */
};

/* Gives the line before the one that it gave last. False if there is none. */
typedef bool earlier_line(void *context, struct log_line *line);

struct headline headline_find(earlier_line *earlier, void *context);
/* Appends the two lines, or the one if `cause` is null, as a short line of plain text. */
void headline_tell(struct buf *out, const struct log_line *error, const struct log_line *cause);

#endif
