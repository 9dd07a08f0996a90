/* The routings: which routee a message is for. */
#include "base/hash.h"
#include "route/internal.h"

uint64_t message_hash(struct message *message)
{
    if (message->hash == 0) {
        struct bytes key =
            message->key_size > 0 ? key_of(message) : bytes_before(body_of(message), '\t');
        message->hash = hash_bytes(key.data, key.size);
    }
    return message->hash;
}

/* Rendezvous hashing: a key moves only if its own routee goes, or the new one outscores it. */
struct seat *choose_owner(const struct router *router, uint64_t hash)
{
    struct seat *owner = NULL;
    uint64_t best = 0;
    VEC_EACH (seat, &router->eligible) {
        uint64_t score = hash_mix(hash ^ (*seat)->routee->seed);
        if (!owner || score > best) {
            owner = *seat;
            best = score;
        }
    }
    return owner;
}

static size_t load_of(const struct routee *routee)
{
    return routee->counters.held + routee->counters.queued;
}

static size_t advance(struct router *router)
{
    if (++router->cursor >= router->eligible.count)
        router->cursor = 0;
    return router->cursor;
}

/*
 * The routee with the least work, of those with fewer than `depth` messages waiting beyond a full
 * window. If there is none the choice is put off: nobody knows yet who will be free first.
 */
static struct seat *least_loaded(struct router *router, size_t depth)
{
    if (!queue_is_empty(&router->shared))
        return NULL;
    struct seat *local = NULL, *remote = NULL;
    size_t count = router->eligible.count, at = advance(router);
    for (size_t seen = 0; seen < count; seen++, at = at + 1 < count ? at + 1 : 0) {
        struct seat *seat = router->eligible.items[at];
        const struct routee *routee = seat->routee;
        bool is_remote = routee->rules.is_remote;
        struct seat **best = is_remote ? &remote : &local;
        size_t load = load_of(routee);
        if (load == 0 && !is_remote)
            return seat;
        if (load < routee->rules.window + (is_remote ? 0 : depth) &&
            (!*best || load < load_of((*best)->routee)))
            *best = seat;
    }
    return local ? local : remote;
}

struct seat *choose_seat(struct router *router, struct message *message)
{
    if (router->eligible.count == 0)
        return NULL;
    switch (router->rules.routing) {
    case ROUTING_SMALLEST_MAILBOX:
        return least_loaded(router, 1);
    case ROUTING_BALANCING:
    case ROUTING_TAIL_CHOPPING:
        return least_loaded(router, 0);
    case ROUTING_RANDOM:
        return router->eligible
            .items[random_below(&router->dispatcher->random, router->eligible.count)];
    case ROUTING_CONSISTENT_HASH:
        return choose_owner(router, message_hash(message));
    case ROUTING_NONE:
    case ROUTING_ROUND_ROBIN:
    /* Under these two, only a message accepted before the routing changed has one parcel. */
    case ROUTING_BROADCAST:
    case ROUTING_SCATTER_GATHER:
        break;
    }
    return router->eligible.items[advance(router)];
}

static bool was_asked(const struct spread_tally *tally, const struct routee *routee)
{
    VEC_EACH (seed, &tally->asked)
        if (*seed == routee->seed)
            return true;
    return false;
}

struct seat *choose_next_to_ask(const struct router *router, const struct spread_tally *tally)
{
    struct seat *best = NULL;
    VEC_EACH (it, &router->seats) {
        struct seat *seat = *it;
        if (seat->presence == PRESENCE_UP &&
            (!best || load_of(seat->routee) < load_of(best->routee)) &&
            !was_asked(tally, seat->routee))
            best = seat;
    }
    return best;
}

bool seat_gets_copy(const struct seat *seat, enum spread spread)
{
    const struct router *router = seat->router;
    if (spread == SPREAD_FIRST && router->counters.up > 0)
        return seat->presence == PRESENCE_UP;
    if (router->kind == ROUTER_GROUP && router->counters.up + router->counters.coming > 0)
        return seat->presence <= PRESENCE_COMING;
    return seat->presence <= PRESENCE_DELAYED;
}
