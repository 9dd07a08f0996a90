/* Follows a log as it grows, through rotations, from its last kilobyte on. */
#ifndef SUPERVISORD_TAIL_H
#define SUPERVISORD_TAIL_H

#include "supervisord/methods.h"

/* How often to read. */
enum { TAIL_INTERVAL_MS = 100 };

struct tail;

/* `path` is /mainlogtail, /logtail/NAME, or that with /stdout or /stderr. Null if there is no such
 * log. */
struct tail *tail_open(const struct site *site, const char *path);
/* Appends some of what is new, and never waits. */
void tail_read(struct tail *tail, struct buf *out);
void tail_close(struct tail *tail);

#endif
