#include "supervisord/server/address.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/libc.h"
#include "base/quantity.h"
#include "os/listen.h"
#include "os/logpath.h"

/* As for supervisord, a name stands for an IPv4 address. Gives a descriptor, or a negative errno.
 */
static int listen_on_network(const char *host, uint16_t port)
{
    struct endpoints found;
    endpoints_resolve(&found, host, port);
    for (size_t i = 0; i < found.count; i++)
        if (found.items[i].any.sa_family == AF_INET || strchr(host, ':'))
            return listen_at(&found.items[i]);
    return -EADDRNOTAVAIL;
}

/* Some images put an empty file in the socket's place. */
static void remove_placeholder(const char *path)
{
    struct logpath place;
    struct stat file;
    if (logpath_find_directory(path, &place))
        return;
    if (fstatat(place.directory, place.name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(file.st_mode) && !file.st_size)
        unlinkat(place.directory, place.name, 0);
    close(place.directory);
}

static int listen_at_path(const char *path, mode_t mode, struct socket_file *file)
{
    remove_placeholder(path);
    mode_t mask = umask(~mode & ACCESSPERMS);
    int fd = listen_unix(path, mode, &file->inode);
    umask(mask);
    file->path = fd >= 0 ? xstrdup(path) : NULL;
    return fd;
}

/* `owner` is USER or USER:GROUP. With none, it belongs to the `user` of [supervisord]. */
static bool give_away(const struct config *config, const struct socket_file *file, mode_t mode,
                      char *owner, struct buf *reason)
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
    int error = 0;
    if (group_name && !group && !parse_count(group_name, &gid))
        buf_printf(reason, "chown: there is no group \"%s\"", group_name);
    else if (user &&
             (error = listen_set_access(file->path, file->inode, mode, user->pw_uid, (gid_t)gid)))
        buf_printf(reason, "chown: %s; only root can give a socket away", strerror(-error));
    return !reason->length;
}

static const char *remedy(int error)
{
    return error == -EADDRINUSE
               ? "; another program is already listening there, so shut it down first"
               : listen_remedy(error);
}

int address_listen(const struct config *config, const struct record *server,
                   struct socket_file *file, struct buf *error)
{
    char *path = record_text(server, "file"), *host = record_text(server, "host");
    char *owner = record_text(server, "chown"), *section = record_text(server, "section");
    uint64_t port = record_number(server, "port");
    mode_t mode = (mode_t)record_number(server, "chmod") & ACCESSPERMS;
    *file = (struct socket_file){0};
    int fd = path ? listen_at_path(path, mode, file) : listen_on_network(host, (uint16_t)port);
    struct buf reason = {0};
    if (fd < 0)
        buf_printf(&reason, "%s%s", strerror(-fd), remedy(fd));
    else
        fcntl(fd, F_SETFL, O_NONBLOCK);
    if (file->path && !give_away(config, file, mode, owner, &reason)) {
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
    if (file->path)
        listen_unlink(file->path, file->inode);
    free(file->path);
    file->path = NULL;
}
