/* Unix sockets. */
#ifndef BASE_SOCKET_H
#define BASE_SOCKET_H

#include <sys/socket.h>
#include <sys/un.h>

#include "base/bytes.h"
#include "base/vec.h"

/* A leading @ names an abstract socket. Returns the address's size, or 0 for too long a name. */
socklen_t socket_name_parse(const char *name, struct sockaddr_un *address);

/* Never waits. Returns a non-blocking, close-on-exec descriptor, or a negative errno. */
int socket_dial(const struct sockaddr_un *address, socklen_t size, int type);

/* Who is at the other end. The pid is 0 from another PID namespace; the uid is -1 on failure. */
struct ucred socket_peer(int fd);

typedef VEC(gid_t) gid_list;
/* The further groups that it had when it connected; none on failure. Free it with VEC_FREE(). */
gid_list socket_peer_groups(int fd);

enum { SOCKET_MAX_DESCRIPTORS = 253 }; /* Linux's limit for one message */
/* As send(), with copies of `count` descriptors, if any. It allocates nothing. */
ssize_t socket_send_with(int fd, struct bytes bytes, const int *fds, size_t count, int flags);

#endif
