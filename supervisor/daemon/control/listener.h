/* The control socket as a file: bound, linked to, and bound again if it is deleted. */
#ifndef DAEMON_CONTROL_LISTENER_H
#define DAEMON_CONTROL_LISTENER_H

#include <uv.h>

#include "daemon/control/server.h"
#include "daemon/journal.h"

struct listener;

/* False, with the reason, if a live socket or another kind of file is at `path`. */
bool listener_may_use(const char *path, struct buf *error);

/*
 * Hands each connection to `server`. While it cannot listen it warns and tries again. It leaves
 * links in `runtime_directory`, unless that is null, that lead from the config to the socket.
 */
struct listener *listener_open(uv_loop_t *loop, const char *path, const char *runtime_directory,
                               const struct settings *settings, struct server *server);
/* `group` is the `socket_group` key, or null. It costs nothing while that stays the same. */
void listener_admit(struct listener *listener, const char *group);
void listener_close(struct listener *listener);

#endif
