#include "daemon/launch/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/quantity.h"
#include "base/table.h"
#include "daemon/alarm.h"
#include "daemon/log/notice.h"
#include "os/fd.h"
#include "os/listen.h"
#include "os/user.h"

/* As under systemd, and as on a loopback port, anyone may connect by default. */
enum { SOCKET_MODE = 0666 };

struct access {
    mode_t mode;
    uid_t uid;
    gid_t gid;
};

struct listener {
    char *address, *path; /* no path for TCP */
    int fd;               /* -1 until it could be bound */
    uint16_t port;
    bool is_named;   /* by the config in force */
    size_t launches; /* that have it, which after a failed roll may be all that keeps it */
    struct access access;
    ino_t inode;
};

/* An idle node, waiting for a connection on any of its sockets. */
struct demand {
    struct listeners *listeners;
    const struct node *node;
    size_t count;
    struct doorbell {
        struct watch watch;
        struct demand *demand;
    } bells[];
};

struct listeners {
    struct daemon *daemon;
    struct watcher *watcher;
    struct alarm *pruning;
    bool is_reloading;
    struct table by_address;
    struct table demands; /* by node */
};

/* `owner` is USER or USER:GROUP. */
static bool find_owner(const char *owner, struct access *access, struct buf *reason)
{
    const char *colon = strchrnul(owner, ':');
    char *name = xstrndup(owner, (size_t)(colon - owner));
    struct users once = {0};
    struct user *user = user_find(&once, 0, name, reason);
    users_clear(&once);
    free(name);
    if (!user)
        return false;
    const struct group *group = *colon ? getgrnam(colon + 1) : NULL;
    uint64_t gid = group ? group->gr_gid : user->gid;
    bool is_known = !*colon || group || parse_count(colon + 1, &gid);
    if (!is_known)
        buf_printf(reason, "there is no group \"%s\"", colon + 1);
    access->uid = user->uid;
    access->gid = (gid_t)gid;
    user_release(user);
    return is_known;
}

static bool find_access(const struct worker_rules *rules, struct access *access, struct buf *reason)
{
    mode_t mask = rules->umask < 0 ? 0 : (mode_t)rules->umask;
    mode_t mode = rules->listen_mode < 0 ? SOCKET_MODE & ~mask : (mode_t)rules->listen_mode;
    *access = (struct access){mode, geteuid(), getegid()};
    return !rules->listen_owner || find_owner(rules->listen_owner, access, reason);
}

/* Touches the file only where `access` differs from what it has. */
static bool set_access(struct listener *listener, struct access access, struct buf *reason)
{
    struct access *has = &listener->access;
    bool keeps_owner = access.uid == has->uid && access.gid == has->gid;
    if (keeps_owner && access.mode == has->mode)
        return true;
    int error = listen_set_access(listener->path, listener->inode, access.mode,
                                  keeps_owner ? (uid_t)-1 : access.uid,
                                  keeps_owner ? (gid_t)-1 : access.gid);
    if (error) {
        buf_printf(reason, "cannot give it its listen_mode and listen_owner: %s",
                   error == -EADDRINUSE ? "another file has taken its place" : strerror(-error));
        return false;
    }
    *has = access;
    return true;
}

static void close_socket(struct listener *listener)
{
    fd_close(&listener->fd);
    if (listener->path)
        unlink_stale_socket(listener->path);
}

static void free_listener(struct listener *listener)
{
    if (listener->fd >= 0)
        close_socket(listener);
    free(listener->address);
    free(listener->path);
    free(listener);
}

/* Returns 0 or a negative errno, with the reason. */
static int open_socket(struct listener *listener, const struct section *section,
                       const struct address *address, struct buf *reason)
{
    struct access access = {0};
    if (address->path && !find_access(&section->worker, &access, reason))
        return -EINVAL;
    int fd = address->path ? listen_unix_file(address->path, access.mode, &listener->inode)
                           : listen_tcp(address->host, address->port);
    if (fd < 0) {
        buf_printf(reason, "%s%s", strerror(-fd), listen_remedy(fd));
        return fd;
    }
    fd_close(&listener->fd);
    listener->fd = fd;
    listener->access = (struct access){access.mode, geteuid(), getegid()};
    if (!address->path || set_access(listener, access, reason))
        return 0;
    close_socket(listener);
    return -EPERM;
}

static struct listener *find(const struct listeners *listeners, const struct address *address)
{
    return table_get_name(&listeners->by_address, address->text);
}

/* As by a server that tidies up at its exit. No client could reach the socket again. */
static bool has_lost_its_file(const struct listener *listener)
{
    struct stat file;
    return listener->path && lstat(listener->path, &file) < 0 && errno == ENOENT;
}

/* Returns a descriptor, or a negative errno with the reason. */
static int obtain(struct listeners *listeners, const struct section *section,
                  const struct address *address, struct buf *reason)
{
    struct listener *listener = find(listeners, address);
    if (!listener) {
        listener = xmalloc(sizeof *listener);
        *listener = (struct listener){.address = xstrdup(address->text),
                                      .path = address->path ? xstrdup(address->path) : NULL,
                                      .port = address->port,
                                      .fd = -1};
        table_put_name(&listeners->by_address, listener->address, listener);
        alarm_set(listeners->pruning, 0);
    }
    int error = listener->fd < 0 || has_lost_its_file(listener)
                    ? open_socket(listener, section, address, reason)
                    : 0;
    return error ? error : listener->fd;
}

static void explain(const struct section *section, const struct address *address,
                    struct buf *reason, struct buf *error)
{
    buf_printf(error, "%s:%u: %s cannot listen on %s: %s", section->origin.file,
               section->origin.line, section->name, address->text, buf_text(reason));
}

int listeners_get(struct listeners *listeners, const struct section *section,
                  const struct address *address, struct buf *error)
{
    struct buf reason = {0};
    int fd = obtain(listeners, section, address, &reason);
    if (fd < 0)
        explain(section, address, &reason, error);
    buf_free(&reason);
    return fd < 0 ? -1 : fd;
}

static bool is_named_in(const struct spec *spec, const struct listener *listener)
{
    VEC_EACH (section, &spec->sections)
        VEC_EACH (address, &(*section)->listen)
            if (!strcmp(address->text, listener->address))
                return true;
    return false;
}

/* The port is moving to another host, and is free once `spec` has taken over. */
static bool gives_up_port(const struct listeners *listeners, const struct spec *spec, uint16_t port)
{
    size_t cursor = 0;
    for (const struct listener *held; (held = table_next(&listeners->by_address, &cursor));)
        if (held->fd >= 0 && !held->path && held->port == port && !is_named_in(spec, held))
            return true;
    return false;
}

bool listeners_prepare(struct listeners *listeners, const struct section *section,
                       const struct address *address, struct buf *error)
{
    struct buf reason = {0};
    struct access access;
    int fd = obtain(listeners, section, address, &reason);
    bool is_usable = address->path
                         ? fd >= 0 && find_access(&section->worker, &access, &reason)
                         : fd >= 0 || (fd == -EADDRINUSE &&
                                       gives_up_port(listeners, section->spec, address->port));
    if (!is_usable)
        explain(section, address, &reason, error);
    buf_free(&reason);
    return is_usable;
}

static void close_if_unused(struct listeners *listeners, struct listener *listener)
{
    if (!listener->is_named && !listener->launches)
        free_listener(table_remove_name(&listeners->by_address, listener->address));
}

static void close_unused(struct listeners *listeners)
{
    VEC(struct listener *) all = {0};
    size_t cursor = 0;
    for (struct listener *listener; (listener = table_next(&listeners->by_address, &cursor));)
        VEC_PUSH(&all, listener);
    VEC_EACH (listener, &all)
        close_if_unused(listeners, *listener);
    VEC_FREE(&all);
}

/* After a dry run, or a reload that was refused. */
static void prune(void *context)
{
    struct listeners *listeners = context;
    if (!listeners->is_reloading)
        close_unused(listeners);
}

void listeners_hold(struct listeners *listeners, const struct section *section)
{
    VEC_EACH (address, &section->listen)
        find(listeners, address)->launches++;
}

void listeners_release(struct listeners *listeners, const struct section *section)
{
    VEC_EACH (address, &section->listen) {
        struct listener *listener = find(listeners, address);
        listener->launches--;
        close_if_unused(listeners, listener);
    }
}

void listeners_on_reload(struct listeners *listeners, bool is_done)
{
    listeners->is_reloading = !is_done;
    alarm_set(listeners->pruning, 0);
}

static void free_demand(struct demand *demand)
{
    for (size_t i = 0; i < demand->count; i++)
        watch_close(demand->listeners->watcher, &demand->bells[i].watch);
    free(demand);
}

static void drop_demand(struct listeners *listeners, const struct node *node)
{
    struct demand *demand = table_remove(&listeners->demands, &node, sizeof node);
    if (demand)
        free_demand(demand);
}

static void on_connection(struct watch *watch)
{
    struct demand *demand = CONTAINER_OF(watch, struct doorbell, watch)->demand;
    struct listeners *listeners = demand->listeners;
    const struct node *node = demand->node;
    drop_demand(listeners, node);
    daemon_post(listeners->daemon, &(struct event){.kind = EVENT_DEMAND, .name = node->name});
}

static void await_demand(struct listeners *listeners, const struct node *node)
{
    const struct address_list *addresses = &node->section->listen;
    struct demand *demand = xmalloc(sizeof *demand + addresses->count * sizeof *demand->bells);
    *demand = (struct demand){.listeners = listeners, .node = node, .count = addresses->count};
    table_put(&listeners->demands, &demand->node, sizeof demand->node, demand);

    for (size_t i = 0; i < addresses->count; i++) {
        struct doorbell *bell = &demand->bells[i];
        *bell = (struct doorbell){.watch = NO_WATCH, .demand = demand};
        struct buf error = {0};
        int fd = listeners_get(listeners, node->section, &addresses->items[i], &error);
        if (fd >= 0 && ((fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ||
                        watch_open(listeners->watcher, &bell->watch, fd, EPOLLIN, on_connection)))
            buf_puts(&error, strerror(errno));
        /* Better started too soon than deaf. */
        if (error.length) {
            notice("%s cannot wait for a connection, so it starts now: %s", node->name,
                   buf_text(&error));
            daemon_post(listeners->daemon, &(struct event){EVENT_DEMAND, .name = node->name});
        }
        buf_free(&error);
    }
}

static void drop_all_demands(struct listeners *listeners)
{
    size_t cursor = 0;
    for (struct demand *demand; (demand = table_next(&listeners->demands, &cursor));)
        free_demand(demand);
    table_free(&listeners->demands);
}

static void put_in_force(struct listeners *listeners, const struct section *section,
                         const struct address *address)
{
    struct buf reason = {0}, error = {0};
    struct access access;
    bool is_bound = obtain(listeners, section, address, &reason) >= 0;
    struct listener *listener = find(listeners, address);
    listener->is_named = true;
    if (is_bound && listener->path && find_access(&section->worker, &access, &reason))
        set_access(listener, access, &reason);
    if (reason.length) {
        explain(section, address, &reason, &error);
        notice("%s", buf_text(&error));
    }
    buf_free(&reason);
    buf_free(&error);
}

/* What it drops is closed before anything starts, which may want that port for itself. */
static void follow_config(struct listeners *listeners, const struct spec *spec)
{
    /* They have copies of the sockets. An effect for each node follows, and renews them. */
    drop_all_demands(listeners);
    size_t cursor = 0;
    struct listener *listener;
    while ((listener = table_next(&listeners->by_address, &cursor)))
        listener->is_named = false;
    VEC_EACH (section, &spec->sections)
        VEC_EACH (address, &(*section)->listen)
            if ((listener = find(listeners, address)))
                listener->is_named = true;
    close_unused(listeners);
    VEC_EACH (section, &spec->sections)
        VEC_EACH (address, &(*section)->listen)
            put_in_force(listeners, *section, address);
}

static void on_effect(void *context, const struct effect *effect)
{
    struct listeners *listeners = context;
    const struct node *node = effect->node;
    bool is_reload = effect->kind == EFFECT_UPDATED || effect->kind == EFFECT_REMOVED;
    if (!is_reload && effect->kind != EFFECT_STATE && effect->kind != EFFECT_ADDED)
        return;
    if (!node->parent && effect->kind != EFFECT_STATE)
        follow_config(listeners, node->section->spec);

    drop_demand(listeners, node);
    if (effect->kind != EFFECT_REMOVED && node->state == STATE_IDLE && node->instance == 0 &&
        node->section->on_demand && node->section->listen.count)
        await_demand(listeners, node);
}

struct listeners *listeners_open(struct daemon *daemon, struct watcher *watcher)
{
    struct listeners *listeners = xmalloc(sizeof *listeners);
    *listeners = (struct listeners){.daemon = daemon,
                                    .watcher = watcher,
                                    .pruning = alarm_new(daemon_loop(daemon), prune, listeners)};
    daemon_subscribe(daemon, on_effect, listeners);
    return listeners;
}

void listeners_close(struct listeners *listeners)
{
    drop_all_demands(listeners);
    size_t cursor = 0;
    for (struct listener *listener; (listener = table_next(&listeners->by_address, &cursor));)
        free_listener(listener);
    table_free(&listeners->by_address);
    alarm_free(&listeners->pruning);
    free(listeners);
}
