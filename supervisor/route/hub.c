/* The order in which recorded changes are worked off. */
#include "route/internal.h"

struct hub *hub_create(const struct hub_hooks *hooks, uint64_t seed)
{
    struct hub *hub = xcalloc(1, sizeof *hub);
    hub->hooks = *hooks;
    hub->random = seed;
    list_init(&hub->unsettled);
    list_init(&hub->changed);
    list_init(&hub->ready);
    list_init(&hub->holding);
    list_init(&hub->chopping);
    list_init(&hub->draining);
    list_init(&hub->watched);
    return hub;
}

void hub_free(struct hub *hub)
{
    blocks_free(&hub->blocks);
    buf_free(&hub->text);
    free(hub);
}

void hub_set_time(struct hub *hub, uint64_t now)
{
    hub->now = now;
}

static bool has_messages_to_move(const struct hub *hub)
{
    return !list_is_empty(&hub->unsettled) || !list_is_empty(&hub->ready);
}

bool hub_has_work(const struct hub *hub)
{
    return has_messages_to_move(hub) || !list_is_empty(&hub->changed);
}

static struct message *next_to_chop(const struct router *router)
{
    return list_is_empty(&router->chopping)
               ? NULL
               : CONTAINER_OF(router->chopping.next, struct message, link);
}

uint64_t hub_deadline(const struct hub *hub)
{
    uint64_t deadline = list_is_empty(&hub->watched) ? NEVER : hub->idleness_due;
    LIST_EACH (it, &hub->chopping) {
        const struct message *message = next_to_chop(CONTAINER_OF(it, struct router, in_chopping));
        if (message && message->chop_at < deadline)
            deadline = message->chop_at;
    }
    return deadline;
}

static void chop(struct hub *hub)
{
    LIST_EACH (it, &hub->chopping) {
        struct router *router = CONTAINER_OF(it, struct router, in_chopping);
        struct message *message;
        while ((message = next_to_chop(router)) && message->chop_at <= hub->now)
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
            router->hub->hooks.demand(routee->owner);
        }
    }
}

static void move_messages(struct hub *hub)
{
    do {
        /* A router that is not settled may have messages in the wrong mailbox or order. */
        while (has_messages_to_move(hub)) {
            if (!list_is_empty(&hub->unsettled)) {
                router_settle(CONTAINER_OF(hub->unsettled.next, struct router, in_unsettled));
                continue;
            }
            struct routee *routee = CONTAINER_OF(hub->ready.next, struct routee, in_ready);
            list_remove(&routee->in_ready);
            routee_dispatch(routee);
        }
        LIST_EACH (it, &hub->changed) {
            struct router *router = CONTAINER_OF(it, struct router, in_changed);
            if (!list_is_empty(&router->in_unsettled))
                continue;
            router_admit_blocked(router);
            if (router->idle > 0 && router->counters.queued > 0)
                demand_routees(router);
        }
    } while (has_messages_to_move(hub));
}

void hub_run(struct hub *hub)
{
    chop(hub);
    move_messages(hub);
    LIST_EACH (it, &hub->draining) {
        struct port *port = CONTAINER_OF(it, struct port, in_draining);
        if (port_is_drained(port)) {
            list_remove(it);
            port_shut(port);
            hub->hooks.drained(port->owner);
        }
    }
    move_messages(hub);
    hub_judge_idleness(hub);

    LIST_EACH (it, &hub->changed)
        if (CONTAINER_OF(it, struct router, in_changed)->kind != ROUTER_POOL)
            router_touch_pools(CONTAINER_OF(it, struct router, in_changed));
    LIST_EACH (it, &hub->changed) {
        struct router *router = CONTAINER_OF(it, struct router, in_changed);
        list_remove(it);
        if (!router_release(router) && !router->is_closed)
            hub->hooks.changed(router->owner);
    }
}
