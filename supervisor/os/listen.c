#include "os/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/socket.h"
#include "os/listeners.h"
#include "os/logpath.h"

int listen_at(const struct endpoint *endpoint)
{
    int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* The longest queue that the system allows: it holds clients while a worker restarts. */
    if (bind(fd, &endpoint->any, endpoint->size) == 0 && listen(fd, INT_MAX) == 0)
        return fd;
    return fd_give_up(fd);
}

int listen_tcp(const char *host, uint16_t port)
{
    struct endpoints found;
    endpoints_resolve(&found, host, port);
    return found.count ? listen_at(&found.items[0]) : -EADDRNOTAVAIL;
}

static bool covers(const struct in6_addr *wide, const struct in6_addr *host)
{
    return IN6_IS_ADDR_UNSPECIFIED(wide) || IN6_ARE_ADDR_EQUAL(wide, host) ||
           (IN6_IS_ADDR_V4MAPPED(wide) && !wide->s6_addr32[3] && IN6_IS_ADDR_V4MAPPED(host));
}

static bool is_among(ino_t inode, const int *fds, size_t count)
{
    struct stat status;
    for (size_t i = 0; i < count; i++)
        if (fstat(fds[i], &status) == 0 && status.st_ino == inode)
            return true;
    return false;
}

bool listen_is_free_but_for(const char *host, uint16_t port, const int *fds, size_t count)
{
    struct endpoints found;
    endpoints_resolve(&found, host, port);
    if (!count || !found.count)
        return false;
    struct in6_addr wanted = listener_host(&found.items[0].any);
    tcp_listeners listeners = {0};
    listeners_list(&listeners);
    size_t ours = 0, others = 0;
    VEC_EACH (rival, &listeners) {
        if (rival->port != port ||
            !(covers(&rival->host, &wanted) || covers(&wanted, &rival->host)))
            continue;
        if (is_among(rival->inode, fds, count))
            ours++;
        /* Another's [::] could not lie beside a socket of ours unless it left IPv4 alone. */
        else if (!IN6_IS_ADDR_UNSPECIFIED(&rival->host) || !IN6_IS_ADDR_V4MAPPED(&wanted))
            others++;
    }
    VEC_FREE(&listeners);
    return ours && !others;
}

static void unlink_if_stale(const struct logpath *place, const struct endpoint *endpoint)
{
    struct stat file;
    if (fstatat(place->directory, place->name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISSOCK(file.st_mode))
        return;
    /* Of the wrong type on purpose: a live server refuses it differently, and sees no client. */
    int fd = socket_dial(&endpoint->local, endpoint->size, SOCK_DGRAM);
    if (fd == -ECONNREFUSED)
        unlinkat(place->directory, place->name, 0);
    fd_close(&fd);
}

/* Returns 0, or a negative errno if no socket may be made there. */
static int clear_the_way(const char *path, struct endpoint *endpoint)
{
    struct logpath place;
    int error =
        endpoint_local(endpoint, path) ? logpath_find_directory(path, &place) : -ENAMETOOLONG;
    if (error)
        return error;
    unlink_if_stale(&place, endpoint);
    close(place.directory);
    return 0;
}

void listen_unlink(const char *path, ino_t inode)
{
    struct logpath place;
    struct stat file;
    if (logpath_find_directory(path, &place))
        return;
    if (fstatat(place.directory, place.name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISSOCK(file.st_mode) && file.st_ino == inode)
        unlinkat(place.directory, place.name, 0);
    close(place.directory);
}

/* Whoever can write to the directory can put any file under that name, so it is pinned first. */
static int pin_socket(const char *path, ino_t *inode)
{
    struct logpath place;
    int error = logpath_find_directory(path, &place);
    if (error)
        return error;
    int fd = openat(place.directory, place.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    error = errno;
    close(place.directory);
    if (fd < 0)
        return -error;
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) &&
        (*inode ? file.st_ino == *inode : file.st_nlink == 1 && file.st_uid == geteuid())) {
        *inode = file.st_ino;
        return fd;
    }
    close(fd);
    return -EADDRINUSE;
}

static int change_file(const char *path, ino_t *inode, mode_t mode, uid_t uid, gid_t gid)
{
    int fd = pin_socket(path, inode);
    if (fd < 0)
        return fd;
    struct stat file; /* one that has its mode already needs no /proc */
    bool has_mode = (fstat(fd, &file) == 0 && file.st_mode == (S_IFSOCK | mode)) ||
                    chmod(fd_path(fd).text, mode) == 0;
    int error = has_mode && fchownat(fd, "", uid, gid, AT_EMPTY_PATH) == 0 ? 0 : errno;
    close(fd);
    return -error;
}

int listen_set_access(const char *path, ino_t inode, mode_t mode, uid_t uid, gid_t gid)
{
    return change_file(path, &inode, mode, uid, gid);
}

int listen_unix(const char *path, mode_t mode, ino_t *inode)
{
    struct endpoint endpoint;
    int error = clear_the_way(path, &endpoint);
    int fd = error ? error : listen_at(&endpoint);
    if (fd < 0)
        return fd;
    ino_t made = 0;
    if ((error = change_file(path, &made, mode, (uid_t)-1, (gid_t)-1))) {
        close(fd);
        return error;
    }
    *inode = made;
    return fd;
}

const char *listen_remedy(int error)
{
    switch (-error) {
    case EADDRINUSE:
        return "; stop what has it, or choose another address";
    case EACCES:
        return "; a port below 1024 needs root, and a path needs a writable directory";
    case EPERM:
        return "; if another user's link on its path leads to what is not theirs, remove the link";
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
