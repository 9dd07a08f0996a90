#include "supervisord/server/address.h"

#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/libc.h"
#include "base/quantity.h"

/* Gives a descriptor, or a negative errno. */
static int listen_at(const void *address, socklen_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family,
                    SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address, size) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int error = errno;
    close(fd);
    return -error;
}

static int listen_on_network(const char *host, uint64_t port)
{
    char service[24];
    snprintf(service, sizeof service, "%u", (unsigned)port);
    /* As for supervisord, a name stands for an IPv4 address. A bare root has no /etc/hosts. */
    struct addrinfo hints = {.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET,
                             .ai_socktype = SOCK_STREAM},
                    *found;
    if (getaddrinfo(strcasecmp(host, "localhost") ? host : "127.0.0.1", service, &hints, &found))
        return -EADDRNOTAVAIL;
    int fd = listen_at(found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return fd;
}

/* A socket that nobody listens on, or the empty file that some images put there. */
static bool is_stale(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) < 0)
        return false;
    if (!S_ISSOCK(file.st_mode))
        return S_ISREG(file.st_mode) && !file.st_size;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return false;
    bool is_refused =
        connect(fd, (const void *)address, sizeof *address) < 0 && errno == ECONNREFUSED;
    close(fd);
    return is_refused;
}

static int listen_at_path(const char *path, mode_t mode)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    if (is_stale(&address))
        unlink(path);
    mode_t mask = umask(~mode & ACCESSPERMS);
    int fd = listen_at(&address, sizeof address);
    umask(mask);
    return fd;
}

/* `owner` is USER or USER:GROUP. With none, it belongs to the `user` of [supervisord]. */
static bool give_away(const struct config *config, const char *path, char *owner,
                      struct buf *reason)
{
    const char *user_name = strsep(&owner, ":"), *group_name = owner;
    const struct passwd *user = geteuid() == 0 ? config_user(config) : NULL;
    uint64_t gid = user ? user->pw_gid : (gid_t)-1;
    if (user_name && !(user = find_user(user_name))) {
        buf_printf(reason, "chown: there is no user \"%s\"", user_name);
        return false;
    }
    const struct group *group = group_name ? getgrnam(group_name) : NULL;
    if (group)
        gid = group->gr_gid;
    if (group_name && !group && !parse_count(group_name, &gid))
        buf_printf(reason, "chown: there is no group \"%s\"", group_name);
    else if (user && lchown(path, user->pw_uid, (gid_t)gid) < 0)
        buf_printf(reason, "chown: %s; only root can give a socket away", strerror(errno));
    return !reason->length;
}

static const char *remedy(int error)
{
    switch (error) {
    case EADDRINUSE:
        return "; another program is already listening there, so shut it down first";
    case EACCES:
        return "; run it as a user who may, or change the address";
    case ENOENT:
        return "; create its directory";
    case ENAMETOOLONG:
        return "; a socket's path has room for 107 bytes";
    default:
        return "";
    }
}

int address_listen(const struct config *config, const struct record *server,
                   struct socket_file *file, struct buf *error)
{
    char *path = record_text(server, "file"), *host = record_text(server, "host");
    char *owner = record_text(server, "chown"), *section = record_text(server, "section");
    uint64_t port = record_number(server, "port");
    int fd = path ? listen_at_path(path, (mode_t)record_number(server, "chmod"))
                  : listen_on_network(host, port);
    struct buf reason = {0};
    struct stat made;
    *file = (struct socket_file){0};
    if (fd < 0)
        buf_printf(&reason, "%s%s", strerror(-fd), remedy(-fd));
    else if (path && lstat(path, &made) == 0)
        *file = (struct socket_file){xstrdup(path), made.st_ino};
    if (path && file->path && !give_away(config, path, owner, &reason)) {
        socket_file_remove(file);
        close(fd);
        fd = -1;
    }
    if (fd < 0 && path)
        buf_printf(error, "[%s] cannot listen on %s: %s", section, path, buf_text(&reason));
    else if (fd < 0)
        buf_printf(error, "[%s] cannot listen on %s:%u: %s", section, host, (unsigned)port,
                   buf_text(&reason));
    buf_free(&reason);
    free(path);
    free(host);
    free(owner);
    free(section);
    return fd < 0 ? -1 : fd;
}

void socket_file_remove(struct socket_file *file)
{
    struct stat there;
    if (file->path && lstat(file->path, &there) == 0 && there.st_ino == file->inode)
        unlink(file->path);
    free(file->path);
    file->path = NULL;
}
