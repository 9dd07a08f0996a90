/* Finding a running tree and connecting to it. */
#ifndef WIRE_CONNECT_H
#define WIRE_CONNECT_H

#include <stdbool.h>
#include <sys/socket.h>

#include "wire/nearby.h"
#include "wire/runtime.h"
#define WHO_MAY_CONNECT \
    "only the tree's owner and root may connect, and members of its socket_group"

enum { SHARED_SOCKET_MODE = 0660 }; /* under `socket_group` */

/*
 * The first hint that is set decides: `socket`, `config`, $COPPICE_SOCKET. With none, the tree of
 * each nearby config is tried, and then that of /etc/coppice/coppice.ini. A zeroed one has no hint.
 */
struct wire_target {
    const char *socket;
    const char *config;
    bool only_reads;   /* with no hint, the user's one running tree will do too */
    bool stays_nearby; /* with no hint, only a nearby config's tree will do */
};

/*
 * A blocking, close-on-exec descriptor, or a negative errno with a whole message in `error`.
 * -ENOTUNIQ: several trees run and nothing says which. -EPERM: another user listens there.
 */
int wire_connect(const struct wire_target *target, struct buf *error);

/* Appends the socket of each of this user's running trees. */
void wire_running_trees(path_list *sockets);

/* Connects to a Unix socket, with a path of any length, and checks nothing. Or a negative errno. */
int wire_dial(const char *path, bool blocking);

/* Whether both were made to one listening socket, whichever supervisors had it at the time. */
bool wire_have_same_listener(int fd, int other);

/*
 * socket_peer() gives the supervisor of when the connection was made, and another may answer. After
 * the first of these, the second gives the pid that wrote what waits to be read; or 0.
 */
void wire_ask_for_senders(int fd);
pid_t wire_sender(int fd);

#endif
