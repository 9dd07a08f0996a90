#include "wire/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/libc.h"
#include "base/socket.h"

#define SYSTEM_CONFIG "/etc/coppice/coppice.ini"

/* connect() waits only if the backlog is full, which means that the daemon is frozen. */
enum { CONNECT_SECONDS = 10 };

static int dial_address(const struct sockaddr_un *address, bool blocking)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (blocking ? 0 : SOCK_NONBLOCK), 0);
    if (fd < 0)
        return -errno;
    struct timeval limit = {.tv_sec = CONNECT_SECONDS}, none = {0};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        return fd_give_up(fd);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof none);
    return fd;
}

int wire_dial(const char *path, bool blocking)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) < sizeof address.sun_path) {
        memcpy(address.sun_path, path, strlen(path));
        return dial_address(&address, blocking);
    }
    int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return -errno;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    int fd = dial_address(&address, blocking);
    close(file);
    return fd;
}

/* A listener is bound under a name that is never used again, and keeps that as its address. */
bool wire_have_same_listener(int fd, int other)
{
    struct sockaddr_un one = {0}, another = {0};
    return getpeername(fd, (struct sockaddr *)&one, &(socklen_t){sizeof one}) == 0 &&
           getpeername(other, (struct sockaddr *)&another, &(socklen_t){sizeof another}) == 0 &&
           memcmp(one.sun_path, another.sun_path, sizeof one.sun_path) == 0;
}

void wire_ask_for_senders(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
}

pid_t wire_sender(int fd)
{
    struct ucred sender = {0};
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof sender)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = room,
                             .msg_controllen = sizeof room};
    if (recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT) > 0 && CMSG_FIRSTHDR(&message))
        memcpy(&sender, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof sender);
    return sender.pid;
}

static bool is_absent(int result)
{
    return result == -ENOENT || result == -ECONNREFUSED || result == -ENOTDIR;
}

/* Connects if root or `owner` listens there. Root, naming a socket, may reach anyone's. */
static int connect_to_owner(const char *path, uid_t owner, bool trusts_anyone, struct buf *error)
{
    int fd = wire_dial(path, true);
    if (fd == -EACCES)
        buf_printf(error, "cannot use %s: " WHO_MAY_CONNECT, path);
    else if (fd < 0 && !is_absent(fd))
        buf_printf(error, "cannot connect to %s: %s", path, strerror(-fd));
    if (fd < 0)
        return fd;
    uid_t listener = socket_peer(fd).uid;
    if (trusts_anyone || listener == owner || listener == 0)
        return fd;
    close(fd);
    buf_printf(error, "not talking to %s: another user (uid %u) listens there", path, listener);
    return -EPERM;
}

static bool is_in_group(gid_t group)
{
    int count = getgroups(0, NULL);
    gid_t *groups = xcalloc((size_t)count + 1, sizeof *groups);
    bool is_in = group == getegid();
    for (count = getgroups(count, groups); count > 0; count--)
        is_in |= groups[count - 1] == group;
    free(groups);
    return is_in;
}

/* The user who has opened that socket to a group of ours, or else this user. */
static uid_t host_of(const char *path)
{
    struct stat status;
    bool is_shared = stat(path, &status) == 0 &&
                     (status.st_mode & ACCESSPERMS) == SHARED_SOCKET_MODE &&
                     is_in_group(status.st_gid);
    return is_shared ? status.st_uid : geteuid();
}

static int connect_to_socket(const char *path, struct buf *error)
{
    int fd = connect_to_owner(path, host_of(path), geteuid() == 0, error);
    if (is_absent(fd))
        buf_printf(error, "no coppice is running at %s", path);
    return fd;
}

/* A tree is still found once its file has been deleted. */
static char *real_config_path(const char *config)
{
    char *real = realpath(config, NULL);
    if (real)
        return real;
    const char *slash = strrchr(config, '/');
    char *directory = slash ? xstrndup(config, (size_t)(slash - config) + 1) : xstrdup(".");
    char *parent = realpath(directory, NULL);
    real = parent ? xasprintf("%s/%s", parent[1] ? parent : "", slash ? slash + 1 : config)
                  : xstrdup(config);
    free(parent);
    free(directory);
    return real;
}

static int connect_by_alias(const char *directory, uid_t user, const char *real_config,
                            struct buf *error)
{
    path_list sockets = {0};
    runtime_list_aliased(directory, real_config, &sockets);
    int fd = -ENOENT;
    for (size_t i = 0; i < sockets.count && is_absent(fd); i++)
        fd = connect_to_owner(sockets.items[i], user, false, error);
    VEC_FREE_ALL(&sockets);
    return fd;
}

static int connect_in_directories_of(uid_t user, const char *real_config, struct buf *error)
{
    path_list directories = {0};
    runtime_directories(user, &directories);
    int fd = -ENOENT;
    for (size_t i = 0; i < directories.count && is_absent(fd); i++) {
        if (eaccess(directories.items[i], X_OK) < 0) /* no tree there has a socket_group */
            continue;
        char *path = runtime_path(directories.items[i], real_config, SOCKET_SUFFIX);
        fd = connect_to_owner(path, user, false, error);
        if (is_absent(fd))
            fd = connect_by_alias(directories.items[i], user, real_config, error);
        free(path);
    }
    VEC_FREE_ALL(&directories);
    return fd;
}

/*
 * Anyone could run a tree on a readable file and pass it off as the real one. So besides its own,
 * a user reaches only those of root, of the file's owner and of the user who was given the system
 * directory.
 */
static int connect_to_config(const char *config, struct buf *error)
{
    char *real = real_config_path(config);
    int fd = connect_in_directories_of(geteuid(), real, error);
    const char *const vouchers[] = {real, SYSTEM_RUNTIME_DIRECTORY};
    if (geteuid() != 0 && is_absent(fd))
        fd = connect_in_directories_of(0, real, error);
    for (size_t i = 0; i < COUNT_OF(vouchers) && is_absent(fd); i++) {
        struct stat status;
        if (stat(vouchers[i], &status) == 0 && status.st_uid != 0)
            fd = connect_in_directories_of(status.st_uid, real, error);
    }
    free(real);
    return fd;
}

static void add_if_live(path_list *sockets, const char *path)
{
    int fd = wire_dial(path, false);
    if (fd < 0)
        return;
    close(fd);
    VEC_PUSH(sockets, xstrdup(path));
}

void wire_running_trees(path_list *sockets)
{
    path_list directories = {0}, paths = {0};
    runtime_directories(geteuid(), &directories);
    VEC_EACH (directory, &directories)
        runtime_list(*directory, SOCKET_SUFFIX, &paths);
    VEC_EACH (path, &paths)
        add_if_live(sockets, *path);
    VEC_FREE_ALL(&paths);
    VEC_FREE_ALL(&directories);
}

static int connect_to_only_tree(bool only_reads, struct buf *error)
{
    path_list sockets = {0};
    wire_running_trees(&sockets);
    int fd = -ENOENT;
    if (sockets.count == 0) {
        buf_puts(error, "no coppice is running for this user; start one with `coppice FILE`");
    } else if (sockets.count == 1 && only_reads) {
        fd = connect_to_owner(sockets.items[0], geteuid(), false, error);
        if (is_absent(fd))
            buf_printf(error, "no coppice is running at %s", sockets.items[0]);
    } else {
        struct buf refusal = {0};
        char *config = nearby_config(&refusal);
        buf_printf(error, "no coppice is running for %s%s; name a tree with -c FILE",
                   config && *config == '/' ? "" : "./", config ? config : LOCAL_CONFIG);
        free(config);
        buf_free(&refusal);
        fd = -ENOTUNIQ;
    }
    VEC_FREE_ALL(&sockets);
    return fd;
}

static bool has_running_trees(void)
{
    path_list sockets = {0};
    wire_running_trees(&sockets);
    bool has = sockets.count > 0;
    VEC_FREE_ALL(&sockets);
    return has;
}

static int connect_nearby(struct buf *error)
{
    path_list configs = {0};
    struct buf refusal = {0};
    nearby_list(&configs, &refusal);
    int fd = -ENOENT;
    for (size_t i = 0; i < configs.count && is_absent(fd); i++)
        fd = connect_to_config(configs.items[i], error);
    VEC_FREE_ALL(&configs);
    buf_free(&refusal);
    return fd;
}

static int connect_without_hint(const struct wire_target *target, struct buf *error)
{
    int fd = connect_to_config(LOCAL_CONFIG, error);
    /* A `stop` meant for the file at hand must never reach another tree instead. */
    bool may_go_on = target->only_reads || access(LOCAL_CONFIG, F_OK) < 0;
    if (is_absent(fd) && may_go_on)
        fd = connect_nearby(error);
    if (is_absent(fd) && may_go_on && !target->stays_nearby)
        fd = connect_to_config(SYSTEM_CONFIG, error);
    if (fd == -EACCES && has_running_trees()) {
        buf_clear(error);
        fd = -ENOENT;
    }
    return is_absent(fd) ? connect_to_only_tree(target->only_reads, error) : fd;
}

int wire_connect(const struct wire_target *target, struct buf *error)
{
    if (target->socket)
        return connect_to_socket(target->socket, error);
    if (target->config) {
        int fd = connect_to_config(target->config, error);
        if (is_absent(fd) && access(target->config, F_OK) < 0)
            buf_printf(error, "no coppice is running for %s: %s", target->config, strerror(errno));
        else if (is_absent(fd))
            buf_printf(error, "no coppice is running for %s; another user's needs --socket PATH",
                       target->config);
        return fd;
    }
    const char *inherited = getenv("COPPICE_SOCKET");
    if (inherited && *inherited)
        return connect_to_socket(inherited, error);
    return connect_without_hint(target, error);
}
