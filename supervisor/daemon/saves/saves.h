/* `watch`: tells the core when a worker's files have changed. */
#ifndef DAEMON_SAVES_SAVES_H
#define DAEMON_SAVES_SAVES_H

#include "daemon/daemon.h"

struct saves;

struct saves *saves_open(struct daemon *daemon);
void saves_close(struct saves *saves);

/* Appends why some of its files are not watched, or that its last change failed, if so. */
void saves_note(const struct saves *saves, const struct node *node, struct buf *out);

#endif
