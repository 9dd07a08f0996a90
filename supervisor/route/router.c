/* A router's routees, and what becomes of its queued messages when those come and go. */
#include "base/hash.h"
#include "route/internal.h"

typedef VEC(struct parcel *) parcel_list;

struct router *router_open(struct dispatcher *dispatcher, enum router_kind kind, const char *name,
                           void *owner)
{
    struct router *router = xcalloc(1, sizeof *router);
    router->dispatcher = dispatcher;
    router->owner = owner;
    router->name = xstrdup(name);
    router->kind = kind;
    queue_init(&router->shared);
    queue_init(&router->blocked);
    struct list *lists[] = {&router->aside,      &router->chopping,   &router->in_unsettled,
                            &router->in_changed, &router->in_holding, &router->in_chopping,
                            &router->in_watched};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    return router;
}

void router_close(struct router *router)
{
    router->is_closed = true;
    list_remove(&router->in_watched);
    router_set_routees(router, NULL, 0);
}

bool router_release(struct router *router)
{
    if (!router->is_closed || router->messages > 0 || router->seats.count > 0)
        return false;
    list_remove(&router->in_unsettled);
    list_remove(&router->in_changed);
    list_remove(&router->in_holding);
    list_remove(&router->in_chopping);
    router->dispatcher->hooks.released(router->owner);
    queue_free(&router->shared);
    queue_free(&router->blocked);
    VEC_FREE(&router->seats);
    VEC_FREE(&router->eligible);
    free(router->displaced);
    free(router->name);
    free(router);
    return true;
}

void router_configure(struct router *router, const struct router_rules *rules)
{
    router->rules = *rules;
    router_unsettle(router);
}

void router_set_refusing(struct router *router, bool is_refusing)
{
    router->is_refusing = is_refusing;
    router_touch(router);
}

bool router_has_routees(struct router *router)
{
    if (!list_is_empty(&router->in_unsettled))
        router_settle(router);
    return router->expected > 0;
}

bool router_is_accepting(struct router *router)
{
    return router_has_routees(router) && !router->is_refusing;
}

bool router_is_empty(const struct router *router)
{
    const struct router_counters *counters = &router->counters;
    return counters->queued + counters->held + counters->blocked == 0 &&
           (counters->stored == 0 || router->expected == 0);
}

size_t router_purge(struct router *router)
{
    router_settle(router); /* so that calls whose senders have left are not counted */
    uint64_t cancelled = router->counters.cancelled;
    router->is_purging = true;
    router_settle(router);
    router->is_purging = false;
    return router->counters.cancelled - cancelled;
}

void router_set_stored(struct router *router, uint64_t count)
{
    if (count != router->counters.stored)
        router_touch(router);
    router->counters.stored = count;
}

void router_count_refusal(struct router *router)
{
    router->counters.refused++;
}

void router_count_purged(struct router *router, uint64_t count)
{
    router->counters.accepted += count;
    router->counters.cancelled += count;
    router->counters.stored -= count < router->counters.stored ? count : router->counters.stored;
    router_touch(router);
}

const struct router_counters *router_counters(const struct router *router)
{
    return &router->counters;
}

void router_each_routee(const struct router *router, void (*visit)(void *context, void *routee),
                        void *context)
{
    VEC_EACH (seat, &router->seats)
        if (!(*seat)->is_retired)
            visit(context, (*seat)->routee->owner);
}

void router_add(struct router *router, struct routee *routee)
{
    router_unsettle(router);
    VEC_EACH (seat, &routee->seats) {
        if ((*seat)->router == router) {
            (*seat)->is_retired = false;
            return;
        }
    }
    struct seat *seat = xcalloc(1, sizeof *seat);
    seat->router = router;
    seat->routee = routee;
    seat->presence = PRESENCE_ABSENT;
    queue_init(&seat->mailbox);
    VEC_PUSH(&router->seats, seat);
    VEC_PUSH(&routee->seats, seat);
}

void router_set_routees(struct router *router, struct routee *const *routees, size_t count)
{
    router_unsettle(router);
    VEC_EACH (seat, &router->seats)
        (*seat)->is_retired = true;
    for (size_t i = 0; i < count; i++)
        router_add(router, routees[i]);
}

static enum presence presence_of(const struct seat *seat)
{
    const struct routee *routee = seat->routee;
    if (seat->is_retired)
        return PRESENCE_ABSENT;
    if (routee->active && routee->active->stage == PORT_SERVING)
        return PRESENCE_UP;
    switch (routee->prospect) {
    case ROUTEE_COMING:
        return PRESENCE_COMING;
    case ROUTEE_DELAYED:
    case ROUTEE_IDLE:
        return PRESENCE_DELAYED;
    case ROUTEE_STOPPED:
    case ROUTEE_LEAVING:
        break;
    }
    return routee->active ? PRESENCE_DRAINING : PRESENCE_ABSENT;
}

static bool is_eligible(const struct seat *seat)
{
    if (seat->router->rules.routing == ROUTING_CONSISTENT_HASH)
        return seat_gets_copy(seat, SPREAD_ALL);
    return seat->presence == PRESENCE_UP;
}

void router_review_seats(struct router *router)
{
    struct router_counters *counters = &router->counters;
    counters->routees = counters->up = counters->coming = counters->slots = 0;
    router->expected = router->idle = router->eligible.count = 0;
    router->protocols = 0;
    VEC_EACH (it, &router->seats) {
        struct seat *seat = *it;
        const struct routee *routee = seat->routee;
        seat->presence = presence_of(seat);
        counters->routees += !seat->is_retired && routee->prospect != ROUTEE_LEAVING;
        if (seat->presence > PRESENCE_DELAYED)
            continue;
        router->expected++;
        bool is_idle = seat->presence == PRESENCE_DELAYED && routee->prospect == ROUTEE_IDLE;
        router->idle += is_idle;
        router->protocols |= 1U << routee->rules.protocol;
        counters->coming += seat->presence == PRESENCE_COMING;
        counters->up += seat->presence == PRESENCE_UP;
        counters->slots += seat->presence == PRESENCE_UP || is_idle ? routee->rules.window : 0;
    }
    VEC_EACH (seat, &router->seats)
        if (is_eligible(*seat))
            VEC_PUSH(&router->eligible, *seat);
}

/* Whatever a routee has cached about keys may be stale once they have had other owners. */
static void review_key_owners(struct router *router)
{
    uint64_t digest = 0;
    if (router->rules.routing == ROUTING_CONSISTENT_HASH)
        VEC_EACH (seat, &router->eligible)
            digest += hash_mix((*seat)->routee->seed);
    if (digest == router->key_owners)
        return;
    router->key_owners = digest;
    VEC_EACH (seat, &router->seats)
        LIST_EACH (it, &(*seat)->routee->ports)
            CONTAINER_OF(it, struct port, in_routee)->must_forget = true;
}

static void mark_displaced_in(struct router *router, struct port *port)
{
    LIST_EACH (it, &port->held) {
        struct parcel *parcel = PARCEL_OF(it);
        struct message *message = parcel->message;
        if (message->router != router)
            continue;
        parcel->is_displaced = false;
        if (router->rules.routing != ROUTING_CONSISTENT_HASH || message->spread != SPREAD_ONE)
            continue;
        const struct seat *owner = choose_owner(router, message_hash(message));
        if (port == port->routee->active && (!owner || owner == parcel->seat))
            continue;
        if (!router->displaced)
            router->displaced = xcalloc(DISPLACED_BUCKETS, sizeof *router->displaced);
        router->displaced[message->hash % DISPLACED_BUCKETS]++;
        parcel->is_displaced = true;
    }
}

/* A key that has a new owner must wait until the old one has finished with it. */
static void mark_displaced(struct router *router)
{
    if (!router->displaced && router->rules.routing != ROUTING_CONSISTENT_HASH)
        return;
    free(router->displaced);
    router->displaced = NULL;
    VEC_EACH (seat, &router->seats)
        if ((*seat)->held > 0)
            LIST_EACH (it, &(*seat)->routee->ports)
                mark_displaced_in(router, CONTAINER_OF(it, struct port, in_routee));
}

static void gather(struct queue *queue, parcel_list *parcels)
{
    for (struct parcel *parcel; (parcel = queue_next(queue));) {
        VEC_PUSH(parcels, parcel);
        mailbox_take(parcel);
    }
}

static int by_age(const void *left, const void *right)
{
    uint64_t a = (*(struct parcel *const *)left)->message->serial;
    uint64_t b = (*(struct parcel *const *)right)->message->serial;
    return (a > b) - (a < b);
}

static void fail_stopped(struct router *router, struct parcel *parcel)
{
    struct buf *text = &router->dispatcher->text;
    if (parcel->is_pinned && !parcel->seat->is_retired) {
        buf_clear(text);
        buf_printf(text, "%s is stopped", parcel->seat->routee->name);
    } else {
        router_stopped_reason(router);
    }
    parcel_end(parcel, FAULT_STOPPED, bytes_in(text));
}

/* A stored cast waits for the next start, rather than hold up a stop. */
static bool goes_back(const struct router *router, const struct message *message)
{
    return message->sender->is_store && router->expected == 0 && message_is_whole(message);
}

static void reroute(struct router *router, struct parcel *parcel, bool is_draining)
{
    struct message *message = parcel->message;
    struct seat *seat = parcel->seat;
    bool is_keyed = router->rules.routing == ROUTING_CONSISTENT_HASH;
    bool may_stay = !goes_back(router, message);
    if (router->is_purging)
        message_purge(message);
    if (message->stage == STAGE_ENDED || (message->kind != SEND_CAST && !message->sender->owner)) {
        parcel_drop(parcel);
    } else if (parcel->is_pinned) {
        if (seat->presence != PRESENCE_ABSENT && may_stay)
            mailbox_put(router, seat, parcel);
        else if (seat->is_retired || seat->routee->prospect == ROUTEE_LEAVING)
            parcel_drop(parcel);
        else
            fail_stopped(router, parcel);
    } else if (router->expected > 0) {
        mailbox_put(router, choose_seat(router, message), parcel);
    } else if (may_stay && is_draining && !is_keyed) {
        mailbox_put(router, NULL, parcel);
    } else if (may_stay && is_keyed && seat && seat->presence == PRESENCE_DRAINING) {
        mailbox_put(router, seat, parcel);
    } else {
        fail_stopped(router, parcel);
    }
}

static void remove_seat(seat_list *seats, const struct seat *seat)
{
    size_t kept = 0;
    VEC_EACH (it, seats)
        if (*it != seat)
            seats->items[kept++] = *it;
    seats->count = kept;
}

static void free_retired_seats(struct router *router)
{
    size_t kept = 0;
    VEC_EACH (it, &router->seats) {
        struct seat *seat = *it;
        if (!seat->is_retired || seat->held > 0) {
            router->seats.items[kept++] = seat;
            continue;
        }
        remove_seat(&seat->routee->seats, seat);
        routee_release(seat->routee);
        queue_free(&seat->mailbox);
        free(seat);
    }
    router->seats.count = kept;
}

void router_settle(struct router *router)
{
    list_remove(&router->in_unsettled);
    list_remove(&router->in_holding);
    router_touch(router);
    router_review_seats(router);
    review_key_owners(router);
    mark_displaced(router);

    parcel_list parcels = {0};
    bool is_draining = false;
    LIST_EACH (it, &router->aside) {
        VEC_PUSH(&parcels, PARCEL_OF(it));
        mailbox_take(PARCEL_OF(it));
    }
    gather(&router->shared, &parcels);
    VEC_EACH (seat, &router->seats) {
        gather(&(*seat)->mailbox, &parcels);
        is_draining |= (*seat)->presence == PRESENCE_DRAINING;
    }
    if (parcels.count > 1)
        qsort(parcels.items, parcels.count, sizeof *parcels.items, by_age);
    VEC_EACH (parcel, &parcels)
        reroute(router, *parcel, is_draining);
    VEC_FREE(&parcels);

    if (router->expected == 0)
        router_fail_blocked(router);
    free_retired_seats(router);
}
