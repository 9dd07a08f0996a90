/* The `listen` sockets. They belong to their address, so they outlast any worker or reload. */
#ifndef DAEMON_LAUNCH_LISTENERS_H
#define DAEMON_LAUNCH_LISTENERS_H

#include "daemon/daemon.h"
#include "daemon/launch/watch.h"

struct listeners;

/* Subscribes to effects: it wakes idle workers on demand, and closes what a reload dropped. */
struct listeners *listeners_open(struct daemon *daemon, struct watcher *watcher);
void listeners_close(struct listeners *listeners);

/* The socket for one of the section's addresses, bound now if it is new; or -1 and the reason. */
int listeners_get(struct listeners *listeners, const struct section *section,
                  const struct address *address, struct buf *error);

/* Binds it for a config that has yet to take over, or says why that config cannot be used. */
bool listeners_prepare(struct listeners *listeners, const struct section *section,
                       const struct address *address, struct buf *error);

/* From a launch's spawn until it is gone, its sockets stay open, whatever the config says. */
void listeners_hold(struct listeners *listeners, const struct section *section);
void listeners_release(struct listeners *listeners, const struct section *section);

/* While a reload is under way, what was prepared for it is kept. */
void listeners_on_reload(struct listeners *listeners, bool is_done);

#endif
