/* Control connections: frames in, a verb's handler, frames out. */
#ifndef DAEMON_CONTROL_SERVER_H
#define DAEMON_CONTROL_SERVER_H

#include <uv.h>

#include "daemon/control/members.h"
#include "daemon/daemon.h"

enum {
    CLIENTS_MAX = 1024, /* or a quarter of the descriptor limit, if that is less */
    REQUEST_SIZE_MAX = 256 << 10,
    ALL_REQUESTS_MAX = 16 << 20, /* of unfinished ones; past it, only small ones are taken */
    BACKLOG_MAX = 4 << 20,       /* of live items queued for one client */
    ALL_BACKLOGS_MAX = 32 << 20, /* past it, only clients that keep up get live items */
};

struct server;

struct verb {
    const char *name;
    verb_handler *handler;
};

/*
 * `verbs` is borrowed, and ends with {0}. `adopt` gets each connection on which a frame of
 * wire/message.h comes in place of a request. All are called with `context`.
 */
struct server *server_create(uv_loop_t *loop, const struct verb *verbs, connection_adopter *adopt,
                             void *context);
/* Fails the requests that are left, and writes what their clients have room for. */
void server_hang_up(struct server *server);
void server_free(struct server *server);

/* Lets in the members of that group, or of NO_GROUP, and hangs up on those of the last. */
void server_admit(struct server *server, gid_t group);
/* Takes a non-blocking descriptor. */
void server_adopt(struct server *server, int fd);
/* The same for one of Coppice's own making, with its first request. */
void server_serve(struct server *server, int fd, struct bytes request);
/* Frees a descriptor by hanging up on a client that has long asked nothing, if there is one. */
bool server_shed_silent(struct server *server);
/* Carries every connection through an upgrade. */
struct party server_party(struct server *server);

#endif
