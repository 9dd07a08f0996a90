/*
 * The sockets of `listen` and `serve`. Each belongs to its address, so it outlasts any worker or
 * reload. A config is prepared, which may fail; it is committed when the core adopts it.
 */
#ifndef DAEMON_SOCKETS_H
#define DAEMON_SOCKETS_H

#include "daemon/daemon.h"

struct sockets;

/* Open it before whatever uses a socket, so that a commit comes before they hear of the config. */
NEVER_NULL struct sockets *sockets_open(struct daemon *daemon);
void sockets_close(struct sockets *sockets);

/* Binds what `spec` adds, or says why it cannot be used. What is in use is left as it is. */
bool sockets_prepare(struct sockets *sockets, const struct spec *spec, struct buf *error);
/* Closes what was prepared and not committed. Call it when no reload is under way. */
void sockets_abort(struct sockets *sockets);

/*
 * The socket for one of the section's addresses, bound now if need be; or -1 and the reason. To
 * watch it, make a copy, and ask again after each commit.
 */
int sockets_get(struct sockets *sockets, const struct section *section,
                const struct address *address, struct buf *error);

/* From a launch's spawn until it is gone, its sockets stay open, whatever the config says. */
void sockets_hold(struct sockets *sockets, const struct section *section);
void sockets_release(struct sockets *sockets, const struct section *section);

#endif
