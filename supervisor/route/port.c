/* Routees and their ports: taking messages out of mailboxes, and hearing what came of them. */
#include "base/hash.h"
#include "route/internal.h"

#define PORT_OF(entry) CONTAINER_OF(entry, struct port, in_routee)

static void unsettle_routers(struct routee *routee)
{
    VEC_EACH (seat, &routee->seats)
        router_unsettle((*seat)->router);
}

struct routee *routee_open(struct dispatcher *dispatcher, const char *name, void *owner)
{
    struct routee *routee = xcalloc(1, sizeof *routee);
    routee->dispatcher = dispatcher;
    routee->owner = owner;
    routee->name = xstrdup(name);
    routee->seed = hash_bytes(name, strlen(name));
    routee->prospect = ROUTEE_STOPPED;
    list_init(&routee->ports);
    list_init(&routee->in_ready);
    return routee;
}

void routee_release(struct routee *routee)
{
    if (routee->owner || routee->seats.count > 0)
        return;
    list_remove(&routee->in_ready);
    VEC_FREE(&routee->seats);
    free(routee->name);
    free(routee);
}

void routee_close(struct routee *routee)
{
    routee->owner = NULL;
    VEC_EACH (seat, &routee->seats)
        (*seat)->is_retired = true;
    unsettle_routers(routee);
    routee_release(routee);
}

void routee_configure(struct routee *routee, const struct routee_rules *rules)
{
    routee->rules = *rules;
    unsettle_routers(routee);
}

void routee_set_prospect(struct routee *routee, enum prospect prospect)
{
    if (routee->prospect != prospect)
        unsettle_routers(routee);
    routee->prospect = prospect;
}

const struct routee_counters *routee_counters(const struct routee *routee)
{
    return &routee->counters;
}

void routee_elect_port(struct routee *routee)
{
    struct port *active = NULL;
    LIST_EACH (it, &routee->ports) {
        struct port *port = PORT_OF(it);
        if (port->stage == PORT_SERVING ||
            (port->stage == PORT_DRAINING_QUEUE && !(active && active->stage == PORT_SERVING)))
            active = port;
    }
    if (active && active != routee->active)
        active->must_forget = true;
    routee->active = active;
    unsettle_routers(routee);
}

static void set_stage(struct port *port, enum port_stage stage)
{
    if (stage <= port->stage)
        return;
    port->stage = stage;
    routee_elect_port(port->routee);
}

struct port *port_open(struct routee *routee, void *owner)
{
    struct port *port = xcalloc(1, sizeof *port);
    port->routee = routee;
    port->owner = owner;
    port->protocol = routee->rules.protocol;
    port->shuts_at = NEVER;
    list_init(&port->held);
    list_init(&port->in_draining);
    list_append(&routee->ports, &port->in_routee);
    return port;
}

void port_serve(struct port *port)
{
    set_stage(port, PORT_SERVING);
}

void port_shut(struct port *port)
{
    set_stage(port, PORT_SHUT);
}

void port_shut_at(struct port *port, uint64_t time)
{
    port->shuts_at = time;
}

void port_resume(struct port *port)
{
    if (port->is_congested)
        routee_wake(port->routee);
    port->is_congested = false;
}

void port_drain(struct port *port, enum drain drain)
{
    bool takes_queue = drain == DRAIN_QUEUE && port->stage != PORT_STARTING;
    set_stage(port, takes_queue ? PORT_DRAINING_QUEUE : PORT_SHUT);
    list_append_once(&port->routee->dispatcher->draining, &port->in_draining);
    routee_wake(port->routee);
}

/* Whether its routee may take from the mailbox that a router's routees share. */
static bool shares(const struct seat *seat)
{
    return seat->presence == PRESENCE_UP ||
           (seat->presence == PRESENCE_DRAINING && seat->router->expected == 0);
}

bool port_is_drained(const struct port *port)
{
    if (port->stage == PORT_CONDEMNED)
        return true;
    if (port->held_count > 0)
        return false;
    if (port != port->routee->active)
        return true;
    VEC_EACH (it, &port->routee->seats) {
        const struct seat *seat = *it;
        const struct router *router = seat->router;
        bool has_shared = !queue_is_empty(&router->shared) || !list_is_empty(&router->aside);
        if (seat->mailbox.size > 0 || (has_shared && shares(seat)))
            return false;
    }
    return true;
}

/* ---- Delivering ---- */

static bool has_room(const struct port *port)
{
    return port->held_count < port->routee->rules.window && !port->is_congested &&
           !port->is_quarantined && port->held_bytes < PORT_MAX_HELD_BYTES;
}

static uint64_t retries_of(const struct port *port, const struct parcel *parcel)
{
    uint64_t of_router = parcel->message->router->rules.retries, own = port->routee->rules.retries;
    if (own == 0 && parcel->message->may_repeat && port->routee->rules.window > 1)
        own = 1;
    return of_router > own ? of_router : own;
}

/* So that a message which kills its routee cannot use up the attempts of those sent with it. */
static bool must_go_alone(const struct port *port, const struct parcel *parcel)
{
    return parcel->attempts > 0 && parcel->attempts >= retries_of(port, parcel);
}

void port_hold(struct port *port, struct seat *seat, struct parcel *parcel)
{
    parcel->place = PARCEL_HELD;
    parcel->seat = seat;
    list_append(&port->held, &parcel->link);
    if (port->protocol != PROTOCOL_LINES)
        table_put(&port->by_id, &parcel->id, sizeof parcel->id, parcel);
    port->held_count++;
    port->held_bytes += message_size(parcel->message);
    port->routee->counters.held++;
    seat->router->counters.held++;
    seat->router->counters.busy += seat->held++ == 0;
}

static void deliver(struct port *port, struct seat *seat, struct parcel *parcel)
{
    struct routee *routee = port->routee;
    struct dispatcher *dispatcher = routee->dispatcher;
    struct message *message = parcel->message;
    port->is_quarantined = must_go_alone(port, parcel);
    parcel->id = ++port->last_id;
    parcel->sent_at = routee->counters.active_at = dispatcher->now;
    parcel->attempts++;
    message_note_attempts(message);
    port_hold(port, seat, parcel);

    if (message->spread == SPREAD_CHOP && !parcel->is_pinned) {
        VEC_PUSH(&message->tally->asked, routee->seed);
        message_schedule_chop(message);
    }
    struct delivery delivery = {
        .id = parcel->id,
        .key = key_of(message),
        .body = body_of(message),
    };
    port->is_congested = !dispatcher->hooks.deliver(port->owner, &delivery);
}

#define CUT_OFF_REASON                                                                           \
    "Coppice or its machine went down while a routee may have held it, and `retries` allows no " \
    "more"

enum offer { OFFER_NONE, OFFER_TAKEN, OFFER_NEEDS_EMPTY_PORT };

static enum offer take_from(struct port *port, struct seat *seat)
{
    struct router *router = seat->router;
    struct queue *queue = &seat->mailbox;
    if (queue_is_empty(queue) && shares(seat))
        queue = &router->shared;
    struct parcel *parcel = mailbox_next(router, queue);
    if (!parcel)
        return OFFER_NONE;

    struct message *message = parcel->message;
    if (message->sender->is_stalled && message->id != message->sender->exempt_id) {
        mailbox_set_aside(parcel);
        return OFFER_TAKEN;
    }
    if (router->displaced && router->displaced[message_hash(message) % DISPLACED_BUCKETS] > 0)
        return OFFER_NONE;
    if (port->held_count > 0 && must_go_alone(port, parcel))
        return OFFER_NEEDS_EMPTY_PORT;

    queue_pass(queue, parcel);
    mailbox_take(parcel);
    const char *misfit = message_misfit(message, 1U << port->protocol);
    if (message->kind != SEND_CAST && !message->sender->owner)
        parcel_drop(parcel);
    else if (misfit)
        parcel_end(parcel, FAULT_INVALID, bytes_of(misfit));
    else if (message->earlier_attempts > retries_of(port, parcel))
        parcel_end(parcel, FAULT_CRASHED, bytes_of(CUT_OFF_REASON));
    else
        deliver(port, seat, parcel);
    return OFFER_TAKEN;
}

/* A library routee may cache state, so its processes never overlap, and forget between turns. */
static bool may_begin(struct port *port)
{
    struct routee *routee = port->routee;
    if (port->protocol != PROTOCOL_LIBRARY || !port->must_forget)
        return true;
    if (routee->counters.held > 0)
        return false;
    if (port->last_id > 0)
        routee->dispatcher->hooks.forget(port->owner);
    port->must_forget = false;
    return true;
}

void routee_dispatch(struct routee *routee)
{
    struct port *port = routee->active;
    if (port && routee->dispatcher->now >= port->shuts_at) {
        port_shut(port);
        return;
    }
    if (!port || !may_begin(port))
        return;
    /* Its routers take turns. */
    for (size_t passed = 0; passed < routee->seats.count && has_room(port);) {
        if (routee->cursor >= routee->seats.count)
            routee->cursor = 0;
        enum offer offer = take_from(port, routee->seats.items[routee->cursor]);
        if (offer == OFFER_NEEDS_EMPTY_PORT)
            return;
        passed = offer == OFFER_TAKEN ? 0 : passed + 1;
        routee->cursor++;
    }
}

/* ---- Hearing back ---- */

static void release(struct port *port, struct parcel *parcel)
{
    struct routee *routee = port->routee;
    struct seat *seat = parcel->seat;
    struct router *router = seat->router;
    list_remove(&parcel->link);
    parcel->place = PARCEL_NOWHERE;
    if (port->protocol != PROTOCOL_LINES)
        table_remove(&port->by_id, &parcel->id, sizeof parcel->id);
    port->held_count--;
    port->held_bytes -= message_size(parcel->message);
    port->is_quarantined = false;
    routee->counters.held--;
    routee->counters.active_at = routee->dispatcher->now;
    router->counters.held--;
    router->counters.busy -= --seat->held == 0;
    router_touch(router);
    routee_wake(routee);

    if (seat->is_retired && seat->held == 0)
        router_unsettle(router);
    if (parcel->is_displaced && --router->displaced[parcel->message->hash % DISPLACED_BUCKETS] == 0)
        VEC_EACH (other, &router->seats)
            routee_wake((*other)->routee);
    parcel->is_displaced = false;
}

static struct parcel *oldest(const struct port *port)
{
    return list_is_empty(&port->held) ? NULL : PARCEL_OF(port->held.next);
}

static struct parcel *held(const struct port *port, uint64_t id)
{
    struct parcel *parcel = oldest(port);
    return parcel && parcel->id != id ? table_get(&port->by_id, &id, sizeof id) : parcel;
}

bool port_request(const struct port *port, uint64_t id, struct bytes *body)
{
    const struct parcel *parcel = held(port, id);
    if (parcel)
        *body = body_of(parcel->message);
    return parcel;
}

bool port_answer(struct port *port, uint64_t id, enum fault fault, struct bytes body)
{
    struct parcel *parcel = held(port, id);
    if (!parcel || port->stage == PORT_CONDEMNED)
        return false;
    release(port, parcel);
    /* A routee that answers in order cannot begin a message before it has answered the last. */
    if (port->protocol == PROTOCOL_LINES)
        port_excuse(port);
    if (!port->has_answered)
        port->routee->dispatcher->hooks.proven(port->owner);
    port->has_answered = true;
    port->routee->counters.replied += !fault;
    port->routee->counters.failed += !!fault;
    parcel_end(parcel, fault, body);
    return true;
}

static bool may_retry(const struct port *port, const struct parcel *parcel)
{
    return parcel->attempts <= retries_of(port, parcel);
}

void port_condemn(struct port *port, enum fault fault, const char *reason)
{
    if (port->stage == PORT_CONDEMNED)
        return;
    set_stage(port, PORT_CONDEMNED);
    port->fault = fault;
    port->reason = xstrdup(reason);
    /* The parcels stay until it closes: its process may still be at work on their keys. */
    LIST_EACH (it, &port->held) {
        struct parcel *parcel = PARCEL_OF(it);
        if (parcel->message->spread == SPREAD_ONE && !may_retry(port, parcel))
            message_fail_early(parcel->message, fault, reason);
    }
}

void port_close(struct port *port, size_t unsent, enum fault fault, const char *how)
{
    struct routee *routee = port->routee;
    if (port->stage == PORT_CONDEMNED) {
        fault = port->fault;
        how = port->reason;
    }
    set_stage(port, PORT_CONDEMNED);
    for (struct parcel *parcel; (parcel = oldest(port));) {
        struct router *router = parcel->message->router;
        bool was_sent = parcel->id + unsent <= port->last_id;
        release(port, parcel);
        parcel->attempts = (uint16_t)(parcel->attempts - !was_sent);
        message_note_attempts(parcel->message);
        if (parcel->message->stage == STAGE_ACCEPTED && may_retry(port, parcel)) {
            router->counters.retried += was_sent;
            mailbox_put(router, parcel->seat, parcel);
            router_unsettle(router);
        } else {
            routee->counters.failed++;
            parcel_end(parcel, fault, bytes_of(how));
        }
    }
    list_remove(&port->in_routee);
    list_remove(&port->in_draining);
    table_free(&port->by_id);
    free(port->reason);
    free(port);
}

uint64_t port_oldest(const struct port *port)
{
    const struct parcel *parcel = oldest(port);
    return parcel ? parcel->id : 0;
}

size_t port_held(const struct port *port)
{
    return port->held_count;
}

void port_excuse(struct port *port)
{
    port->excused_until = port->routee->dispatcher->now;
}

uint64_t port_deadline(const struct port *port)
{
    const struct parcel *parcel = oldest(port);
    uint64_t timeout = port->routee->rules.timeout;
    if (!parcel || timeout == NEVER || port->stage == PORT_CONDEMNED)
        return NEVER;
    return (port->excused_until > parcel->sent_at ? port->excused_until : parcel->sent_at) +
           timeout;
}

void *port_oldest_sender(const struct port *port, uint64_t *id)
{
    const struct parcel *parcel = oldest(port);
    if (!parcel || parcel->message->stage != STAGE_ACCEPTED || parcel->message->kind == SEND_CAST)
        return NULL;
    *id = parcel->message->id;
    return parcel->message->sender->owner;
}
