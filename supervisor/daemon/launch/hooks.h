/* `on_event`: a command for each crash and each give-up. */
#ifndef DAEMON_LAUNCH_HOOKS_H
#define DAEMON_LAUNCH_HOOKS_H

#include "daemon/daemon.h"

struct children;
struct hooks;
struct logs;

/* Subscribes to effects. `socket_path` is borrowed and may be null. */
struct hooks *hooks_open(struct daemon *daemon, struct children *children, struct logs *logs,
                         const char *socket_path);
/* After EFFECT_EXIT: runs the loop, for a few seconds at most, until every hook has run. */
void hooks_finish(struct hooks *hooks);
/* Ends that wait, if it has begun. */
void hooks_hurry(struct hooks *hooks);
void hooks_close(struct hooks *hooks);

#endif
