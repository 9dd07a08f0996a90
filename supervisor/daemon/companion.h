/* Runs the companion of wire/companion.h, for as long as the config has one. */
#ifndef DAEMON_COMPANION_H
#define DAEMON_COMPANION_H

#include "daemon/control/control.h"
#include "daemon/launch/child.h"

struct companion;

/* Call it before the boot. It takes up the one that an earlier supervisor started. */
NEVER_NULL struct companion *companion_open(struct daemon *daemon, struct children *children,
                                            struct control *control);
/* For the first supervisor: starts it, if there is to be one, and waits until it is ready. */
bool companion_begin(struct companion *companion, struct buf *error);
/* False if none runs. */
bool companion_signal(struct companion *companion, int signal);
/* Once the tree has ended: runs the loop until the companion has heard of that, and tidied up. */
void companion_finish(struct companion *companion);
void companion_close(struct companion *companion);

#endif
