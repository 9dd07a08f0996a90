/* Listening sockets. They are blocking and close on exec. */
#ifndef OS_LISTEN_H
#define OS_LISTEN_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "os/endpoint.h"

/* Each returns a descriptor or a negative errno; EADDRNOTAVAIL covers an unknown host too. */
int listen_at(const struct endpoint *endpoint);
int listen_tcp(const char *host, uint16_t port);
/* Replaces a socket that nobody listens on, but no other file. */
int listen_unix(const char *path, mode_t mode, ino_t *inode);

/* Returns 0 or a negative errno: EADDRINUSE if another file has taken the socket's place. */
int listen_set_access(const char *path, ino_t inode, mode_t mode, uid_t uid, gid_t gid);

/* Call it before closing the socket. Leaves the path alone if it is another's by now. */
void listen_unlink(const char *path, ino_t inode);

/* Whether an address that is in use would be free once these sockets of ours were closed. */
bool listen_is_free_but_for(const char *host, uint16_t port, const int *fds, size_t count);

/* What to do about an error from the above, starting with "; ", or an empty string. */
const char *listen_remedy(int error);

#endif
