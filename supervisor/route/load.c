/* How busy a router's routees are, through whichever name their work comes, and when they idle. */
#include "route/internal.h"

typedef VEC(const struct router *) router_list;

static bool is_listed(const router_list *routers, const struct router *router)
{
    VEC_EACH (it, routers)
        if (*it == router)
            return true;
    return false;
}

/* What waits in a shared mailbox waits for all who share it, and counts once. */
static size_t count_shared(const struct router *router, const struct routee *routee,
                           router_list *counted)
{
    size_t count = 0;
    VEC_EACH (it, &routee->seats) {
        const struct router *other = (*it)->router;
        if (other == router || (*it)->is_retired || other->shared.size == 0 ||
            is_listed(counted, other))
            continue;
        VEC_PUSH(counted, other);
        count += other->shared.size;
    }
    return count;
}

struct router_load router_load(const struct router *router)
{
    struct router_load load = {.queued = router->counters.queued + router->counters.stored};
    router_list counted = {0};
    size_t place = 0;
    VEC_EACH (it, &router->seats) {
        const struct routee *routee = (*it)->routee;
        place += !(*it)->is_retired;
        load.busy += routee->counters.held > 0;
        load.held += routee->counters.held;
        load.queued += routee->counters.queued - (*it)->mailbox.size;
        load.queued += count_shared(router, routee, &counted);
        if (routee->prospect != ROUTEE_LEAVING &&
            routee->counters.held + routee->counters.queued > 0)
            load.last_busy = place;
    }
    VEC_FREE(&counted);
    return load;
}

void router_touch_pools(const struct router *router)
{
    VEC_EACH (seat, &router->seats)
        VEC_EACH (other, &(*seat)->routee->seats)
            if ((*other)->router->kind == ROUTER_POOL)
                router_touch((*other)->router);
}

/* The earliest that it can have been without work for its idle_timeout. */
static uint64_t idle_at(const struct router *router)
{
    struct router_load load = router_load(router);
    if (load.held + load.queued + router->counters.blocked > 0)
        return router->dispatcher->now + router->idle_timeout;
    uint64_t active_at = router->watched_since;
    VEC_EACH (seat, &router->seats)
        if ((*seat)->routee->counters.active_at > active_at)
            active_at = (*seat)->routee->counters.active_at;
    return active_at + router->idle_timeout;
}

void router_watch_idleness(struct router *router, uint64_t timeout)
{
    struct dispatcher *dispatcher = router->dispatcher;
    bool was_watched = !list_is_empty(&router->in_watched);
    if (timeout == NEVER && !was_watched)
        return;
    if (!was_watched)
        router->watched_since = dispatcher->now;
    router->idle_timeout = timeout;
    list_remove(&router->in_watched);
    if (timeout != NEVER)
        list_append(&dispatcher->watched, &router->in_watched);
    dispatcher->idleness_due = 0;
    router_touch(router);
}

void dispatcher_judge_idleness(struct dispatcher *dispatcher)
{
    if (dispatcher->now < dispatcher->idleness_due)
        return;
    dispatcher->idleness_due = NEVER;
    LIST_EACH (it, &dispatcher->watched) {
        struct router *router = CONTAINER_OF(it, struct router, in_watched);
        uint64_t at = idle_at(router);
        if (at <= dispatcher->now) {
            list_remove(it);
            dispatcher->hooks.idle(router->owner);
        } else if (at < dispatcher->idleness_due) {
            dispatcher->idleness_due = at;
        }
    }
}
