#include "os/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

/* As IPv6 would write it. */
static struct in6_addr mapped(in_addr_t host)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), host}};
}

static bool covers(const struct in6_addr *wide, const struct in6_addr *host)
{
    return IN6_IS_ADDR_UNSPECIFIED(wide) || IN6_ARE_ADDR_EQUAL(wide, host) ||
           (IN6_IS_ADDR_V4MAPPED(wide) && !wide->s6_addr32[3] && IN6_IS_ADDR_V4MAPPED(host));
}

struct rivalry {
    struct in6_addr host;
    uint16_t port;
    const int *fds;
    size_t count, ours, others;
};

static void count_rival(struct rivalry *rivalry, const struct in6_addr *host, ino_t inode)
{
    bool is_ours = false;
    struct stat status;
    for (size_t i = 0; i < rivalry->count; i++)
        is_ours |= fstat(rivalry->fds[i], &status) == 0 && status.st_ino == inode;
    /* Another's [::] could not lie beside a socket of ours unless it left IPv4 alone. */
    if (!is_ours && IN6_IS_ADDR_UNSPECIFIED(host) && IN6_IS_ADDR_V4MAPPED(&rivalry->host))
        return;
    if (covers(host, &rivalry->host) || covers(&rivalry->host, host))
        ++*(is_ours ? &rivalry->ours : &rivalry->others);
}

/* The kernel lists the listening sockets first, with each host as 32-bit words. */
static void count_rivals(struct rivalry *rivalry, const char *path)
{
    FILE *table = fopen(path, "re");
    char line[256], hex[33], port[5], state[3], inode[21];
    while (table && fgets(line, sizeof line, table)) {
        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s %2s %*s %*s %*s %*s %*s %20s", hex, port, state,
                   inode) != 4)
            continue;
        if (strtoul(state, NULL, 16) != TCP_LISTEN)
            break;
        struct in6_addr host = mapped(0);
        for (size_t end = strlen(hex), word = 4; end >= 8; hex[end -= 8] = '\0')
            host.s6_addr32[--word] = (uint32_t)strtoul(hex + end - 8, NULL, 16);
        if (strtoul(port, NULL, 16) == rivalry->port)
            count_rival(rivalry, &host, strtoull(inode, NULL, 10));
    }
    if (table)
        fclose(table);
}

bool listen_is_free_but_for(const char *host, uint16_t port, const int *fds, size_t count)
{
    struct endpoints found;
    endpoints_resolve(&found, host, port);
    if (!count || !found.count)
        return false;
    const struct sockaddr *wanted = &found.items[0].any;
    struct rivalry rivalry = {.port = port, .fds = fds, .count = count};
    rivalry.host = wanted->sa_family == AF_INET6
                       ? ((const struct sockaddr_in6 *)wanted)->sin6_addr
                       : mapped(((const struct sockaddr_in *)wanted)->sin_addr.s_addr);
    count_rivals(&rivalry, "/proc/net/tcp");
    count_rivals(&rivalry, "/proc/net/tcp6");
    return rivalry.ours && !rivalry.others;
}

static void unlink_if_stale(const struct logpath *place, const struct endpoint *endpoint)
{
    struct stat file;
    if (fstatat(place->directory, place->name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISSOCK(file.st_mode))
        return;
    /* Of the wrong type on purpose: a live server refuses it differently, and sees no client. */
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    if (connect(fd, &endpoint->any, endpoint->size) < 0 && errno == ECONNREFUSED)
        unlinkat(place->directory, place->name, 0);
    close(fd);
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
    char pinned[32];
    snprintf(pinned, sizeof pinned, "/proc/self/fd/%d", fd);
    struct stat file; /* one that has its mode already needs no /proc */
    bool has_mode =
        (fstat(fd, &file) == 0 && file.st_mode == (S_IFSOCK | mode)) || chmod(pinned, mode) == 0;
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
