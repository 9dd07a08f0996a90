#include "daemon/control/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/libc.h"
#include "base/text.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"
#include "daemon/log/notice.h"
#include "daemon/watch.h"
#include "os/listen.h"
#include "os/logpath.h"
#include "os/user.h"
#include "wire/connect.h"

enum {
    REPAIR_DELAY_MS = 100, /* lets an `rm -r` finish first */
    REPAIR_DELAY_MAX_MS = 30000,
    ACCEPT_PAUSE_MS = 100,
};

/* What a listener keeps in place: the socket, and the links of wire/runtime.h. */
enum file_role { FILE_SOCKET, FILE_POINTER, FILE_ALIAS, FILE_ROLES };

struct listener {
    uv_loop_t *loop;
    struct server *server;
    char *paths[FILE_ROLES]; /* null for a link that is not needed */
    char *config;            /* as it was given */
    char *runtime_directory;
    char *group_name; /* or null */
    gid_t group;
    struct watch socket; /* none while it cannot listen */
    dev_t device;
    ino_t inode;
    int spare_fd; /* given up to accept a client when descriptors run out */
    uint64_t repair_delay_ms;
    bool is_repair_due;
    struct alarm *repair, *resume;
    struct watch changes; /* inotify */
};

bool listener_may_use(const char *path, struct buf *error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    int fd = wire_dial(path, false);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 || fd == -EAGAIN) {
        buf_printf(error, "something already listens on %s; stop it, or choose another --socket",
                   path);
        return false;
    }
    if (!S_ISSOCK(status.st_mode) && !S_ISLNK(status.st_mode)) {
        buf_printf(error, "%s is not a socket; remove it, or choose another --socket", path);
        return false;
    }
    return true;
}

/* Binds under another name and then renames, so that the socket appears whole or not at all. */
static int bind_in_place(int fd, const char *path)
{
    struct logpath place;
    int result = logpath_find_directory(path, &place);
    if (result < 0)
        return result;
    int directory = place.directory;
    char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path) + 1);
    char draft[32];
    snprintf(draft, sizeof draft, ".coppice-%" PRIx64, uv_hrtime());
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t room = sizeof address.sun_path;
    if ((size_t)snprintf(address.sun_path, room, "%s%s", parent, draft) >= room)
        snprintf(address.sun_path, room, "/proc/self/fd/%d/%s", directory, draft);
    free(parent);

    /* The file takes its mode from the descriptor. */
    if (fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        result = -errno;
    } else if (listen(fd, SOMAXCONN) < 0 || renameat(directory, draft, directory, place.name) < 0) {
        result = -errno;
        unlinkat(directory, draft, 0);
    }
    close(directory);
    return result;
}

static bool has_file(const struct listener *listener, int role)
{
    return role == FILE_SOCKET || listener->paths[role];
}

static bool is_in_place(const struct listener *listener)
{
    struct stat status;
    return listener->socket.fd >= 0 && lstat(listener->paths[FILE_SOCKET], &status) == 0 &&
           status.st_dev == listener->device && status.st_ino == listener->inode;
}

static void unbind(struct listener *listener)
{
    int fd = watch_end(&listener->socket);
    kept_close(&fd);
}

static int accept_one(const struct listener *listener)
{
    int fd = accept4(listener->socket.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static bool give_up_spare(struct listener *listener)
{
    if (listener->spare_fd < 0)
        return false;
    fd_close(&listener->spare_fd);
    return true;
}

static void take_spare(struct listener *listener)
{
    if (listener->spare_fd < 0)
        listener->spare_fd = open("/", O_PATH | O_CLOEXEC);
}

static void on_resume(void *context)
{
    struct listener *listener = context;
    take_spare(listener);
    watch_change(&listener->socket, UV_READABLE);
}

static void on_connection(struct watch *watch)
{
    struct listener *listener = CONTAINER_OF(watch, struct listener, socket);
    take_spare(listener);
    int fd = accept_one(listener);
    bool is_short = fd == -EMFILE || fd == -ENFILE;
    if (is_short && (give_up_spare(listener) || server_shed_silent(listener->server)))
        fd = accept_one(listener);
    if (fd >= 0) {
        server_adopt(listener->server, fd);
    } else if (fd != -EAGAIN && fd != -ECONNABORTED && fd != -EINTR) {
        watch_change(watch, 0);
        alarm_set(listener->resume, ACCEPT_PAUSE_MS);
    }
}

/* Takes over `fd`. Returns 0 or a negative errno. */
static int accept_on(struct listener *listener, int fd, dev_t device, ino_t inode)
{
    unbind(listener);
    listener->device = device;
    listener->inode = inode;
    int result = watch_begin(listener->loop, &listener->socket, fd, UV_READABLE, on_connection);
    if (result < 0)
        kept_close(&fd);
    return result;
}

static bool bind_socket(struct listener *listener, struct buf *error)
{
    const char *path = listener->paths[FILE_SOCKET];
    if (!listener_may_use(path, error))
        return false;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int result = fd < 0 ? -errno : bind_in_place(fd, path);
    struct stat status = {0};
    if (result == 0 && lstat(path, &status) < 0)
        result = -errno;
    if (result == 0) {
        kept_hold(fd, status.st_ino, "control");
        result = accept_on(listener, fd, status.st_dev, status.st_ino);
    } else if (fd >= 0) {
        close(fd);
    }
    if (result < 0)
        buf_printf(error, "cannot listen on %s: %s%s", path, strerror(-result),
                   result == -EPERM ? listen_remedy(result) : "");
    return result == 0;
}

static void take_if_kept(struct listener *listener)
{
    uint64_t inode;
    struct stat status = {0};
    int fd = kept_take(&inode, "control");
    lstat(listener->paths[FILE_SOCKET], &status);
    /* Clients are shown the pid of whoever listened last. */
    if (fd >= 0 && listen(fd, SOMAXCONN) == 0)
        accept_on(listener, fd, status.st_dev, (ino_t)inode);
}

static bool leads_to(const char *link, const char *target)
{
    char present[PATH_MAX];
    ssize_t length = readlink(link, present, sizeof present);
    return length == (ssize_t)strlen(target) && memcmp(present, target, (size_t)length) == 0;
}

/* One that a killed tree left would let a command for that tree's file reach this tree. */
static void remove_links_to(const char *socket, const char *directory)
{
    path_list links = {0};
    runtime_list(directory, SOCKET_SUFFIX, &links);
    VEC_EACH (link, &links) {
        if (leads_to(*link, socket))
            unlink(*link);
    }
    VEC_FREE_ALL(&links);
}

static void place_link(const char *path, const char *target)
{
    if (!path || leads_to(path, target))
        return;
    unlink(path);
    if (symlink(target, path) < 0)
        notice("warning: cannot make %s: %s; coppicectl will need --socket", path, strerror(errno));
}

static void move_into(char **path, const char *directory)
{
    char *moved = xasprintf("%s%s", directory, strrchr(*path, '/'));
    free(*path);
    *path = moved;
}

/* The directory may have been deleted too, and another user may have its name by now. */
static void renew_runtime_directory(struct listener *listener)
{
    struct buf ignored = {0};
    char *fresh = runtime_directory_make(&ignored);
    buf_free(&ignored);
    if (!fresh)
        return;
    size_t length = strlen(listener->runtime_directory);
    for (int role = 0; role < FILE_ROLES; role++) {
        char **path = &listener->paths[role];
        if (has_file(listener, role) && strrchr(*path, '/') == *path + length &&
            strncmp(*path, listener->runtime_directory, length) == 0)
            move_into(path, fresh);
    }
    free(listener->runtime_directory);
    listener->runtime_directory = fresh;
}

static void repair_after(struct listener *listener, uint64_t delay_ms)
{
    if (!listener->is_repair_due)
        alarm_set(listener->repair, delay_ms);
    listener->is_repair_due = true;
}

static void on_file_change(struct watch *watch)
{
    char changes[1024];
    if (read(watch->fd, changes, sizeof changes) > 0)
        repair_after(CONTAINER_OF(watch, struct listener, changes), REPAIR_DELAY_MS);
}

/* libuv's watcher would follow the links. */
static void open_inotify(struct listener *listener)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    int result =
        fd < 0 ? -errno
               : watch_open(listener->loop, &listener->changes, fd, UV_READABLE, on_file_change);
    if (result < 0)
        notice("warning: no inotify (%s), so the control socket will not come back if deleted",
               strerror(-result));
}

/* Each file itself and not its directory, whose other files would wake an idle tree. */
static void watch_files(struct listener *listener)
{
    for (int role = 0; role < FILE_ROLES && listener->changes.fd >= 0; role++) {
        if (has_file(listener, role))
            inotify_add_watch(listener->changes.fd, listener->paths[role],
                              IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | IN_DONT_FOLLOW);
    }
    if (!is_in_place(listener))
        repair_after(listener, REPAIR_DELAY_MS);
}

/* Through a descriptor, since another user may be able to put a link in the socket's place. */
static void set_access(const struct listener *listener)
{
    bool is_shared = listener->group != NO_GROUP;
    mode_t mode = is_shared ? SHARED_SOCKET_MODE : S_IRUSR | S_IWUSR;
    struct stat status;
    int fd = open(listener->paths[FILE_SOCKET], O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == listener->device &&
        status.st_ino == listener->inode &&
        ((is_shared && status.st_gid != listener->group &&
          fchownat(fd, "", (uid_t)-1, listener->group, AT_EMPTY_PATH) < 0) ||
         ((status.st_mode & ACCESSPERMS) != mode && chmod(fd_path(fd).text, mode) < 0)))
        notice("warning: socket_group: cannot change who may open %s: %s%s",
               listener->paths[FILE_SOCKET], strerror(errno),
               errno == EPERM ? "; add Coppice's user to that group" : "");
    fd_close(&fd);
    /* Members find the socket there. Each file in it has a mode of its own. */
    if (is_shared && listener->runtime_directory)
        chmod(listener->runtime_directory, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
}

void listener_admit(struct listener *listener, const char *group)
{
    if (text_equal(group, listener->group_name))
        return;
    struct buf error = {0};
    free(listener->group_name);
    listener->group_name = group ? xstrdup(group) : NULL;
    if (!group || !group_find(group, &listener->group, &error))
        listener->group = NO_GROUP;
    if (error.length)
        notice("warning: socket_group lets nobody in: %s", buf_text(&error));
    buf_free(&error);
    server_admit(listener->server, listener->group);
    set_access(listener);
}

static void put_in_place(struct listener *listener)
{
    struct buf error = {0};
    bool was_failing = listener->repair_delay_ms != 0;
    /* First, so that whoever sees the socket can also find it by the config. */
    place_link(listener->paths[FILE_POINTER], listener->paths[FILE_SOCKET]);
    place_link(listener->paths[FILE_ALIAS], listener->config);
    if (is_in_place(listener) || bind_socket(listener, &error)) {
        if (was_failing)
            notice("the control socket is at %s", listener->paths[FILE_SOCKET]);
        listener->repair_delay_ms = 0;
        if (listener->group != NO_GROUP)
            set_access(listener);
        watch_files(listener);
    } else {
        if (!was_failing)
            notice("warning: running without a control socket: %s", buf_text(&error));
        uint64_t delay = was_failing ? 2 * listener->repair_delay_ms : REPAIR_DELAY_MS;
        listener->repair_delay_ms = delay < REPAIR_DELAY_MAX_MS ? delay : REPAIR_DELAY_MAX_MS;
        repair_after(listener, listener->repair_delay_ms);
    }
    buf_free(&error);
}

static void on_repair(void *context)
{
    struct listener *listener = context;
    listener->is_repair_due = false;
    if (listener->runtime_directory)
        renew_runtime_directory(listener);
    put_in_place(listener);
}

static void name_links(struct listener *listener, const char *directory,
                       const struct settings *settings)
{
    listener->runtime_directory = xstrdup(directory);
    remove_links_to(listener->paths[FILE_SOCKET], directory);
    char *derived = runtime_path(directory, settings->config, SOCKET_SUFFIX);
    if (strcmp(derived, listener->paths[FILE_SOCKET]) != 0)
        listener->paths[FILE_POINTER] = derived;
    else
        free(derived);
    if (strcmp(settings->given_config, settings->config) != 0)
        listener->paths[FILE_ALIAS] = runtime_path(directory, settings->config, ALIAS_SUFFIX);
}

struct listener *listener_open(uv_loop_t *loop, const char *path, const char *runtime_directory,
                               const struct settings *settings, struct server *server)
{
    struct listener *listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.loop = loop,
                                  .server = server,
                                  .paths[FILE_SOCKET] = xstrdup(path),
                                  .config = xstrdup(settings->given_config),
                                  .group = NO_GROUP,
                                  .spare_fd = -1,
                                  .socket = NO_WATCH,
                                  .changes = NO_WATCH,
                                  .repair = alarm_new(loop, on_repair, listener),
                                  .resume = alarm_new(loop, on_resume, listener)};
    if (runtime_directory)
        name_links(listener, runtime_directory, settings);
    open_inotify(listener);
    take_spare(listener);
    take_if_kept(listener);
    put_in_place(listener);
    return listener;
}

void listener_close(struct listener *listener)
{
    if (is_in_place(listener))
        unlink(listener->paths[FILE_SOCKET]);
    for (int role = FILE_POINTER; role < FILE_ROLES; role++) {
        if (listener->paths[role])
            unlink(listener->paths[role]);
    }
    unbind(listener);
    give_up_spare(listener);
    alarm_free(&listener->repair);
    alarm_free(&listener->resume);
    watch_close(&listener->changes);
    for (int role = 0; role < FILE_ROLES; role++)
        free(listener->paths[role]);
    free(listener->config);
    free(listener->group_name);
    free(listener->runtime_directory);
    free(listener);
}
