/* The order in which recorded changes are worked off. */
#include "route/internal.h"

struct dispatcher *dispatcher_create(const struct dispatcher_hooks *hooks, uint64_t seed)
{
    struct dispatcher *dispatcher = xcalloc(1, sizeof *dispatcher);
    dispatcher->hooks = *hooks;
    dispatcher->random = seed;
    list_init(&dispatcher->unsettled);
    list_init(&dispatcher->changed);
    list_init(&dispatcher->ready);
    list_init(&dispatcher->holding);
    list_init(&dispatcher->chopping);
    list_init(&dispatcher->draining);
    list_init(&dispatcher->watched);
    return dispatcher;
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    blocks_free(&dispatcher->blocks);
    buf_free(&dispatcher->text);
    free(dispatcher);
}

void dispatcher_set_time(struct dispatcher *dispatcher, uint64_t now)
{
    dispatcher->now = now;
}

static bool has_messages_to_move(const struct dispatcher *dispatcher)
{
    return !list_is_empty(&dispatcher->unsettled) || !list_is_empty(&dispatcher->ready);
}

bool dispatcher_has_work(const struct dispatcher *dispatcher)
{
    return has_messages_to_move(dispatcher) || !list_is_empty(&dispatcher->changed);
}

static struct message *next_to_chop(const struct router *router)
{
    return list_is_empty(&router->chopping)
               ? NULL
               : CONTAINER_OF(router->chopping.next, struct message, link);
}

uint64_t dispatcher_deadline(const struct dispatcher *dispatcher)
{
    uint64_t deadline = list_is_empty(&dispatcher->watched) ? NEVER : dispatcher->idleness_due;
    LIST_EACH (it, &dispatcher->chopping) {
        const struct message *message = next_to_chop(CONTAINER_OF(it, struct router, in_chopping));
        if (message && message->chop_at < deadline)
            deadline = message->chop_at;
    }
    return deadline;
}

static void chop(struct dispatcher *dispatcher)
{
    LIST_EACH (it, &dispatcher->chopping) {
        struct router *router = CONTAINER_OF(it, struct router, in_chopping);
        struct message *message;
        while ((message = next_to_chop(router)) && message->chop_at <= dispatcher->now)
            message_chop(message);
        if (!message)
            list_remove(it);
    }
}

static void demand_routees(struct router *router)
{
    VEC_EACH (it, &router->seats) {
        struct routee *routee = (*it)->routee;
        if ((*it)->presence == PRESENCE_DELAYED && routee->prospect == ROUTEE_IDLE) {
            routee_set_prospect(routee, ROUTEE_COMING);
            router->dispatcher->hooks.demand(routee->owner);
        }
    }
}

static void move_messages(struct dispatcher *dispatcher)
{
    do {
        /* A router that is not settled may have messages in the wrong mailbox or order. */
        while (has_messages_to_move(dispatcher)) {
            if (!list_is_empty(&dispatcher->unsettled)) {
                router_settle(
                    CONTAINER_OF(dispatcher->unsettled.next, struct router, in_unsettled));
                continue;
            }
            struct routee *routee = CONTAINER_OF(dispatcher->ready.next, struct routee, in_ready);
            list_remove(&routee->in_ready);
            routee_dispatch(routee);
        }
        LIST_EACH (it, &dispatcher->changed) {
            struct router *router = CONTAINER_OF(it, struct router, in_changed);
            if (!list_is_empty(&router->in_unsettled))
                continue;
            router_admit_blocked(router);
            if (router->idle > 0 && router->counters.queued > 0)
                demand_routees(router);
        }
    } while (has_messages_to_move(dispatcher));
}

void dispatcher_run(struct dispatcher *dispatcher)
{
    chop(dispatcher);
    move_messages(dispatcher);
    LIST_EACH (it, &dispatcher->draining) {
        struct port *port = CONTAINER_OF(it, struct port, in_draining);
        if (port_is_drained(port)) {
            list_remove(it);
            port_shut(port);
            dispatcher->hooks.drained(port->owner);
        }
    }
    move_messages(dispatcher);
    dispatcher_judge_idleness(dispatcher);

    LIST_EACH (it, &dispatcher->changed)
        if (CONTAINER_OF(it, struct router, in_changed)->kind != ROUTER_POOL)
            router_touch_pools(CONTAINER_OF(it, struct router, in_changed));
    LIST_EACH (it, &dispatcher->changed) {
        struct router *router = CONTAINER_OF(it, struct router, in_changed);
        list_remove(it);
        if (!router_release(router) && !router->is_closed)
            dispatcher->hooks.changed(router->owner);
    }
}
