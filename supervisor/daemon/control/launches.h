/* The verbs for a client that follows every launch, as the tree's companion does. */
#ifndef DAEMON_CONTROL_LAUNCHES_H
#define DAEMON_CONTROL_LAUNCHES_H

#include "daemon/control/verbs.h"

struct lines;

verb_handler serve_launches, serve_manifest, serve_pipes, serve_drained;

/* Passes on the output of workers that are tied to a companion. */
void launches_hear_lines(struct control *control, const char *name, const struct lines *lines);
/* In lines.c: listens to the logs, or stops, as its clients now call for. */
void lines_heed(struct control *control);

#endif
