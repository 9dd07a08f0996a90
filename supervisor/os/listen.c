#include "os/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/endpoint.h"

static int listen_at(const struct endpoint *endpoint)
{
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* The longest queue that the system allows: it holds clients while a worker restarts. */
    if (bind(fd, &endpoint->any, endpoint->size) == 0 && listen(fd, INT_MAX) == 0)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

int listen_tcp(const char *host, uint16_t port)
{
    struct endpoints found;
    endpoints_resolve(&found, host, port);
    return found.count ? listen_at(&found.items[0]) : -EADDRNOTAVAIL;
}

void unlink_stale_socket(const char *path)
{
    struct endpoint endpoint;
    struct stat file;
    if (!endpoint_local(&endpoint, path) || lstat(path, &file) < 0 || !S_ISSOCK(file.st_mode))
        return;
    /* Of the wrong type on purpose: a live server refuses it differently, and sees no client. */
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    if (connect(fd, &endpoint.any, endpoint.size) < 0 && errno == ECONNREFUSED)
        unlink(path);
    close(fd);
}

int listen_unix(const char *path, mode_t mode)
{
    struct endpoint endpoint;
    if (!endpoint_local(&endpoint, path))
        return -ENAMETOOLONG;
    unlink_stale_socket(path);
    int fd = listen_at(&endpoint);
    if (fd < 0 || fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW) == 0)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

const char *listen_remedy(int error)
{
    switch (-error) {
    case EADDRINUSE:
        return "; stop what has it, or choose another address";
    case EACCES:
        return "; a port below 1024 needs root, and a path needs a writable directory";
    case EADDRNOTAVAIL:
        return "; it is no address of this machine";
    case ENOENT:
        return "; create its directory";
    case ENAMETOOLONG:
        return "; a socket's path has room for 107 bytes";
    default:
        return "";
    }
}
