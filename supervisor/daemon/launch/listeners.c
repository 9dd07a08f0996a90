#include "daemon/launch/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <unistd.h>

#include "base/quantity.h"
#include "base/table.h"
#include "daemon/log/notice.h"
#include "os/listen.h"
#include "os/user.h"

/* As under systemd, and as on a loopback port, anyone may connect by default. */
enum { SOCKET_MODE = 0666 };

struct listener {
    char *address, *path; /* no path for TCP */
    int fd;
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

/* `owner` is USER or USER:GROUP. Appends the reason to `error` if it fails. */
static void give_socket(const char *path, const char *owner, struct buf *error)
{
    const char *colon = strchrnul(owner, ':');
    char *name = xstrndup(owner, (size_t)(colon - owner));
    struct users once = {0};
    struct user *user = user_find(&once, 0, name, error);
    users_clear(&once);
    const struct group *group = *colon ? getgrnam(colon + 1) : NULL;
    uint64_t gid = group ? group->gr_gid : user ? user->gid : 0;
    if (user && *colon && !group && !parse_count(colon + 1, &gid))
        buf_printf(error, "there is no group \"%s\"", colon + 1);
    else if (user && lchown(path, user->uid, (gid_t)gid) < 0)
        buf_printf(error, "cannot give it to %s: %s", owner, strerror(errno));
    user_release(user);
    free(name);
}

/* Negative on failure, with the reason in `error`, which starts out empty. */
static int open_socket(const struct worker_rules *rules, const struct address *address,
                       struct buf *error)
{
    mode_t mask = rules->umask < 0 ? 0 : (mode_t)rules->umask;
    mode_t mode = rules->listen_mode < 0 ? SOCKET_MODE & ~mask : (mode_t)rules->listen_mode;
    int fd =
        address->path ? listen_unix(address->path, mode) : listen_tcp(address->host, address->port);
    if (fd < 0)
        buf_printf(error, "%s%s", strerror(-fd), listen_remedy(fd));
    else if (address->path && rules->listen_owner)
        give_socket(address->path, rules->listen_owner, error);
    if (fd < 0 || !error->length)
        return fd;
    close(fd);
    unlink_stale_socket(address->path);
    return -1;
}

int listeners_get(struct listeners *listeners, const struct section *section,
                  const struct address *address, struct buf *error)
{
    struct listener *listener = table_get_name(&listeners->by_address, address->text);
    if (listener)
        return listener->fd;

    bool is_unix = address->kind == ADDRESS_UNIX;
    struct buf reason = {0};
    int fd = open_socket(&section->worker, address, &reason);
    if (fd < 0) {
        buf_printf(error, "%s:%u: %s cannot listen on %s: %s", section->origin.file,
                   section->origin.line, section->name, address->text, buf_text(&reason));
        buf_free(&reason);
        return -1;
    }
    listener = xmalloc(sizeof *listener);
    *listener =
        (struct listener){xstrdup(address->text), is_unix ? xstrdup(address->path) : NULL, fd};
    table_put_name(&listeners->by_address, listener->address, listener);
    alarm_set(listeners->pruning, 0);
    return fd;
}

static void close_all(struct table *by_address)
{
    size_t cursor = 0;
    for (struct listener *listener; (listener = table_next(by_address, &cursor));) {
        close(listener->fd);
        if (listener->path)
            unlink_stale_socket(listener->path);
        free(listener->address);
        free(listener->path);
        free(listener);
    }
    table_free(by_address);
}

static void keep_sockets_of(const struct section *section, struct table *from, struct table *kept)
{
    VEC_EACH (address, &section->listen) {
        struct listener *listener = table_remove_name(from, address->text);
        if (listener)
            table_put_name(kept, listener->address, listener);
    }
}

/* A node that a reload removes has its old section until it has gone. */
static void prune(void *context)
{
    struct listeners *listeners = context;
    const struct tree *tree = daemon_tree(listeners->daemon);
    struct table kept = {0};
    if (listeners->is_reloading)
        return;
    VEC_EACH (section, &tree_spec(tree)->sections)
        keep_sockets_of(*section, &listeners->by_address, &kept);
    for (struct node *node = tree_root(tree); node; node = node_next(node, tree_root(tree)))
        keep_sockets_of(node->section, &listeners->by_address, &kept);
    close_all(&listeners->by_address);
    listeners->by_address = kept;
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

static void on_effect(void *context, const struct effect *effect)
{
    struct listeners *listeners = context;
    const struct node *node = effect->node;
    bool is_reload = effect->kind == EFFECT_UPDATED || effect->kind == EFFECT_REMOVED;
    if (!is_reload && effect->kind != EFFECT_STATE && effect->kind != EFFECT_ADDED)
        return;
    if (effect->kind == EFFECT_REMOVED && node->instance == 0 && node->section->listen.count)
        alarm_set(listeners->pruning, 0);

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
    size_t cursor = 0;
    for (struct demand *demand; (demand = table_next(&listeners->demands, &cursor));)
        free_demand(demand);
    table_free(&listeners->demands);
    close_all(&listeners->by_address);
    alarm_free(&listeners->pruning);
    free(listeners);
}
