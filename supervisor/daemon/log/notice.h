/* Coppice's own messages. */
#ifndef DAEMON_LOG_NOTICE_H
#define DAEMON_LOG_NOTICE_H

#include "base/buf.h"

/*
 * Writes "coppice: TEXT\n" to stderr, made safe for a terminal. Between logs_create() and
 * logs_finish() it never blocks: what stderr has no room for is dropped, counted and reported.
 */
void notice(const char *format, ...) PRINTF_LIKE(1, 2);

/* Whole lines that have their form already, such as diagnostics. */
void notice_lines(const char *lines);
/* Until it is called with null, all that is said is also appended there. */
void notice_copy_to(struct buf *copy);

struct spec;

/* From now on both processes speak JSON if [supervisor] has `log_format = json`. */
void notice_as_in(const struct spec *spec);

struct sinks;

/* For logs_create() and logs_finish(). With null, notices are written directly. */
void notice_through(struct sinks *sinks);

#endif
