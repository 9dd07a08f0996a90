#include "daemon/launch/demands.h"

#include <errno.h>
#include <fcntl.h>

#include "base/table.h"
#include "daemon/log/notice.h"
#include "daemon/watch.h"

/* An idle node, waiting for a connection on any of its sockets. */
struct demand {
    struct demands *demands;
    const struct node *node;
    size_t count;
    struct doorbell {
        struct watch watch;
        struct demand *demand;
    } bells[];
};

struct demands {
    struct daemon *daemon;
    struct sockets *sockets;
    struct table by_node;
};

static void free_demand(struct demand *demand)
{
    for (size_t i = 0; i < demand->count; i++)
        watch_close(&demand->bells[i].watch);
    free(demand);
}

static void drop_demand(struct demands *demands, const struct node *node)
{
    struct demand *demand = table_remove(&demands->by_node, &node, sizeof node);
    if (demand)
        free_demand(demand);
}

static void on_connection(struct watch *watch)
{
    struct demand *demand = CONTAINER_OF(watch, struct doorbell, watch)->demand;
    struct demands *demands = demand->demands;
    const struct node *node = demand->node;
    drop_demand(demands, node);
    daemon_post(demands->daemon, &(struct event){.kind = EVENT_DEMAND, .name = node->name});
}

/* Returns 0 or a negative errno. */
static int watch_socket(struct doorbell *bell, int fd)
{
    int flags = fcntl(fd, F_GETFL), copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return -errno;
    int error = watch_open(daemon_loop(bell->demand->demands->daemon), &bell->watch, copy,
                           UV_READABLE, on_connection);
    /* It has been made non-blocking, which the worker would see. */
    fcntl(fd, F_SETFL, flags);
    return error;
}

static void await_demand(struct demands *demands, const struct node *node)
{
    const struct address_list *addresses = &node->section->listen;
    struct demand *demand = xmalloc(sizeof *demand + addresses->count * sizeof *demand->bells);
    *demand = (struct demand){.demands = demands, .node = node, .count = addresses->count};
    table_put(&demands->by_node, &demand->node, sizeof demand->node, demand);

    for (size_t i = 0; i < addresses->count; i++) {
        struct doorbell *bell = &demand->bells[i];
        *bell = (struct doorbell){.watch = NO_WATCH, .demand = demand};
        struct buf error = {0};
        int fd = sockets_get(demands->sockets, node->section, &addresses->items[i], &error);
        int failure = fd < 0 ? 0 : watch_socket(bell, fd);
        if (failure)
            buf_puts(&error, strerror(-failure));
        /* Better started too soon than deaf. */
        if (error.length) {
            notice("%s cannot wait for a connection, so it starts now: %s", node->name,
                   buf_text(&error));
            daemon_post(demands->daemon, &(struct event){EVENT_DEMAND, .name = node->name});
        }
        buf_free(&error);
    }
}

static void on_effect(void *context, const struct effect *effect)
{
    struct demands *demands = context;
    const struct node *node = effect->node;
    bool is_reload = effect->kind == EFFECT_UPDATED || effect->kind == EFFECT_REMOVED;
    if (!is_reload && effect->kind != EFFECT_STATE && effect->kind != EFFECT_ADDED)
        return;
    drop_demand(demands, node);
    if (effect->kind != EFFECT_REMOVED && node->state == STATE_IDLE && node->instance == 0 &&
        node->section->on_demand && node->section->listen.count)
        await_demand(demands, node);
}

struct demands *demands_open(struct daemon *daemon, struct sockets *sockets)
{
    struct demands *demands = xmalloc(sizeof *demands);
    *demands = (struct demands){.daemon = daemon, .sockets = sockets};
    daemon_subscribe(daemon, on_effect, demands);
    return demands;
}

void demands_close(struct demands *demands)
{
    size_t cursor = 0;
    for (struct demand *demand; (demand = table_next(&demands->by_node, &cursor));)
        free_demand(demand);
    table_free(&demands->by_node);
    free(demands);
}
