#include "route/save.h"

#include "route/internal.h"

static const char *const port_stages[] = {
    [PORT_STARTING] = "starting",       [PORT_SERVING] = "serving",
    [PORT_DRAINING_QUEUE] = "draining", [PORT_SHUT] = "shut",
    [PORT_CONDEMNED] = "condemned",
};
static const char *const spreads[] = {
    [SPREAD_ONE] = "one", [SPREAD_ALL] = "all", [SPREAD_FIRST] = "first", [SPREAD_CHOP] = "chop"};
static const char *const message_stages[] = {
    [STAGE_BLOCKED] = "blocked", [STAGE_ACCEPTED] = "accepted", [STAGE_ENDED] = "ended"};
static const char *const send_kinds[] = {
    [SEND_CALL] = "call", [SEND_CAST] = "cast", [SEND_BROADCAST] = "broadcast"};

static const struct field sender_fields[] = {
    NUMBER_FIELD("stalled", struct sender, is_stalled),
    NUMBER_FIELD("exempt", struct sender, exempt_id),
    {0},
};

static const struct field router_fields[] = {
    NUMBER_FIELD("accepted", struct router, counters.accepted),
    NUMBER_FIELD("replied", struct router, counters.replied),
    NUMBER_FIELD("failed", struct router, counters.failed),
    NUMBER_FIELD("cancelled", struct router, counters.cancelled),
    NUMBER_FIELD("retried", struct router, counters.retried),
    NUMBER_FIELD("refused", struct router, counters.refused),
    NUMBER_FIELD("stored", struct router, counters.stored),
    NUMBER_FIELD("latency_sum", struct router, counters.latency.sum),
    NUMBER_FIELD("cursor", struct router, cursor),
    NUMBER_FIELD("key_owners", struct router, key_owners),
    NUMBER_FIELD("watched_since", struct router, watched_since),
    {0},
};

static const struct field routee_fields[] = {
    NUMBER_FIELD("replied", struct routee, counters.replied),
    NUMBER_FIELD("failed", struct routee, counters.failed),
    NUMBER_FIELD("active_at", struct routee, counters.active_at),
    {0},
};

static const struct field port_fields[] = {
    ENUM_FIELD("port_stage", struct port, stage, port_stages),
    NUMBER_FIELD("last_id", struct port, last_id),
    NUMBER_FIELD("shuts_at", struct port, shuts_at),
    NUMBER_FIELD("excused_until", struct port, excused_until),
    NUMBER_FIELD("fault", struct port, fault),
    NUMBER_FIELD("congested", struct port, is_congested),
    NUMBER_FIELD("must_forget", struct port, must_forget),
    NUMBER_FIELD("proven", struct port, has_answered),
    NUMBER_FIELD("quarantined", struct port, is_quarantined),
    {0},
};

static const struct field submission_fields[] = {
    ENUM_FIELD("kind", struct submission, kind, send_kinds),
    NUMBER_FIELD("id", struct submission, id),
    NUMBER_FIELD("attempts", struct submission, attempts),
    NUMBER_FIELD("may_repeat", struct submission, may_repeat),
    {0},
};

static const struct field message_fields[] = {
    ENUM_FIELD("spread", struct message, spread, spreads),
    ENUM_FIELD("stage", struct message, stage, message_stages),
    NUMBER_FIELD("serial", struct message, serial),
    NUMBER_FIELD("accepted_at", struct message, accepted_at),
    {0},
};

/* ---- Saving. An object's number is its address. ---- */

static void put_object(struct buf *out, const char *key, const void *object)
{
    record_put_number(out, key, (uintptr_t)object);
}

void submission_save(const struct submission *what, struct buf *out)
{
    record_put_fields(out, submission_fields, what);
    record_put_bytes(out, "key", what->key);
    record_put_bytes(out, "body", what->body);
}

void sender_save(const struct sender *sender, struct buf *out)
{
    put_object(out, "sender", sender);
    record_put_fields(out, sender_fields, sender);
}

void router_save(const struct router *router, struct buf *out)
{
    put_object(out, "router", router);
    record_put_fields(out, router_fields, router);
    record_put_numbers(out, "latencies", router->counters.latency.buckets, LATENCY_BUCKETS);
}

void routee_save(const struct routee *routee, struct buf *out)
{
    put_object(out, "routee", routee);
    record_put_fields(out, routee_fields, routee);
}

void port_save(const struct port *port, struct buf *out)
{
    put_object(out, "port", port);
    record_put_fields(out, port_fields, port);
    record_put_text(out, "reason", port->reason);
}

static void save_parcel(const struct parcel *parcel, const struct port *holder, struct buf *out)
{
    record_begin(out, "parcel");
    put_object(out, "message", parcel->message);
    if (parcel->place != PARCEL_NOWHERE && parcel->seat)
        put_object(out, "routee", parcel->seat->routee);
    put_object(out, "port", holder);
    record_put_number(out, "ended", parcel->place == PARCEL_NOWHERE);
    record_put_number(out, "pinned", parcel->is_pinned);
    record_put_number(out, "attempts", parcel->attempts);
    record_put_number(out, "id", parcel->id);
    record_put_number(out, "sent_at", parcel->sent_at);
    record_end(out);
}

static void save_message(const struct message *message, struct buf *out)
{
    const struct spread_tally *tally = message->tally;
    record_begin(out, "message");
    put_object(out, "message", message);
    put_object(out, "sender", message->sender);
    put_object(out, "router", message->router);
    submission_save(&(struct submission){message->kind, message->id, key_of(message),
                                         body_of(message), message->earlier_attempts,
                                         message->may_repeat},
                    out);
    if (message->stage != STAGE_BLOCKED)
        record_put_fields(out, message_fields, message);
    if (tally) {
        record_put_bytes(out, "outcome", bytes_in(&tally->body));
        record_put_number(out, "fault", tally->fault);
        record_put_number(out, "has_reply", tally->has_reply);
        record_put_numbers(out, "asked", tally->asked.items, tally->asked.count);
        record_put_number(out, "chop_at", list_is_empty(&message->link) ? 0 : message->chop_at);
    }
    record_end(out);
}

/* A message goes before the first of its parcels, with those that have ended. */
static void save_parcels(const struct list *parcels, const struct port *holder, struct table *saved,
                         struct buf *out)
{
    LIST_EACH (it, parcels) {
        struct parcel *parcel = PARCEL_OF(it);
        struct message *message = parcel->message;
        if (!table_get(saved, &parcel->message, sizeof(void *))) {
            save_message(message, out);
            for (struct parcel *other = &message->parcel; other; other = other->sibling)
                if (other->place == PARCEL_NOWHERE && other != parcel)
                    save_parcel(other, NULL, out);
        }
        if (message->parcels > 1)
            table_put(saved, &parcel->message, sizeof(void *), message);
        if (message->stage != STAGE_BLOCKED)
            save_parcel(parcel, holder, out);
    }
}

static void save_queue(const struct queue *queue, struct table *saved, struct buf *out)
{
    LIST_EACH (it, &queue->lanes)
        save_parcels(&CONTAINER_OF(it, struct lane, in_queue)->parcels, NULL, saved, out);
}

void router_save_messages(const struct router *router, struct table *saved, struct buf *out)
{
    save_parcels(&router->aside, NULL, saved, out);
    save_queue(&router->shared, saved, out);
    VEC_EACH (seat, &router->seats)
        save_queue(&(*seat)->mailbox, saved, out);
    save_queue(&router->blocked, saved, out);
}

void port_save_messages(const struct port *port, struct table *saved, struct buf *out)
{
    save_parcels(&port->held, port, saved, out);
}

/* ---- Restoring. The table's keys are the digits in the records. ---- */

static void revive(struct revival *revival, const struct record *record, const char *key,
                   void *object)
{
    struct bytes number = record_bytes(record, key);
    table_put(&revival->objects, number.data, number.size, object);
}

static void *revived(const struct revival *revival, const struct record *record, const char *key)
{
    struct bytes number = record_bytes(record, key);
    return number.data ? table_get(&revival->objects, number.data, number.size) : NULL;
}

struct submission submission_restore(const struct record *record)
{
    struct submission what = {.key = record_bytes(record, "key"),
                              .body = record_bytes(record, "body")};
    record_get_fields(record, submission_fields, &what);
    return what;
}

void sender_restore(struct sender *sender, const struct record *record, struct revival *revival)
{
    revive(revival, record, "sender", sender);
    record_get_fields(record, sender_fields, sender);
}

void *revival_sender_owner(const struct revival *revival, const struct record *record)
{
    const struct sender *sender = revived(revival, record, "sender");
    return sender ? sender->owner : NULL;
}

void router_restore(struct router *router, const struct record *record, struct revival *revival)
{
    revive(revival, record, "router", router);
    router_settle(router); /* now, since it has every port forget */
    record_get_fields(record, router_fields, router);
    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        router->counters.latency.buckets[i] = record_number_at(record, "latencies", i);
    router_unsettle(router);
}

void routee_restore(struct routee *routee, const struct record *record, struct revival *revival)
{
    revive(revival, record, "routee", routee);
    record_get_fields(record, routee_fields, routee);
}

void port_restore(struct port *port, const struct record *record, struct revival *revival)
{
    revive(revival, record, "port", port);
    enum port_stage ordered = port->stage;
    record_get_fields(record, port_fields, port);
    /* An order to drain has shut it, since it looked like a port that had never served. */
    if (ordered > port->stage && port->stage != PORT_DRAINING_QUEUE)
        port->stage = ordered;
    port->reason = record_text(record, "reason");
    port->excused_until += revival->lost;
    if (port->shuts_at != NEVER)
        port->shuts_at += revival->lost;
    routee_elect_port(port->routee);
    port->must_forget = record_number(record, "must_forget");
}

void port_count_from(struct port *port, uint64_t last_id)
{
    port->last_id = last_id;
}

static void restore_tally(struct message *message, const struct record *record)
{
    struct router *router = message->router;
    struct spread_tally *tally = message->tally =
        blocks_take(&router->dispatcher->blocks, sizeof *tally);
    struct bytes outcome = record_bytes(record, "outcome");
    *tally = (struct spread_tally){.fault = (enum fault)record_number(record, "fault"),
                                   .has_reply = record_number(record, "has_reply")};
    buf_append(&tally->body, outcome.data, outcome.size);
    for (size_t i = 0; i < record_count(record, "asked"); i++)
        VEC_PUSH(&tally->asked, record_number_at(record, "asked", i));
    message->chop_at = record_number(record, "chop_at");
    if (!message->chop_at)
        return;
    struct list *next = &router->chopping;
    while (next->prev != &router->chopping &&
           CONTAINER_OF(next->prev, struct message, link)->chop_at > message->chop_at)
        next = next->prev;
    list_append(next, &message->link);
    list_append_once(&router->dispatcher->chopping, &router->in_chopping);
}

static void restore_message(struct dispatcher *dispatcher, const struct record *record,
                            struct revival *revival)
{
    /* One that had left is opened for its casts, and goes with the last of them. */
    if (!revived(revival, record, "sender"))
        revive(revival, record, "sender", sender_open(dispatcher, NULL));
    struct sender *sender = revived(revival, record, "sender");
    struct submission what = submission_restore(record);
    struct message *message = message_create(sender, revived(revival, record, "router"), &what);
    revive(revival, record, "message", message);
    record_get_fields(record, message_fields, message);
    if (message->stage == STAGE_BLOCKED) {
        message_block(message);
        return;
    }
    if (message->serial > dispatcher->serial)
        dispatcher->serial = message->serial;
    if (message->spread != SPREAD_ONE)
        restore_tally(message, record);
    if (message->kind == SEND_CAST || message->stage == STAGE_ENDED) {
        sender->load.unanswered--;
        sender->load.unanswered_bytes -= message->body_size;
    }
}

/* A routee that has left a router keeps its seat while it holds messages. */
static struct seat *seat_of(struct router *router, struct routee *routee)
{
    VEC_EACH (seat, &routee->seats)
        if ((*seat)->router == router)
            return *seat;
    router_add(router, routee);
    struct seat *seat = routee->seats.items[routee->seats.count - 1];
    seat->is_retired = true;
    return seat;
}

/* False if it has ended, or has nowhere to be. */
static bool place_parcel(struct parcel *parcel, const struct record *record,
                         const struct revival *revival)
{
    struct router *router = parcel->message->router;
    struct routee *routee = revived(revival, record, "routee");
    struct port *port = revived(revival, record, "port");
    parcel->is_pinned = record_number(record, "pinned");
    parcel->attempts = (uint16_t)record_number(record, "attempts");
    parcel->id = record_number(record, "id");
    parcel->sent_at = record_number(record, "sent_at") + revival->lost;
    if (record_number(record, "ended") || (record_number(record, "port") && !port) ||
        (parcel->is_pinned && !routee))
        return false;
    if (port)
        port_hold(port, seat_of(router, port->routee), parcel);
    else
        mailbox_put(router, routee ? seat_of(router, routee) : NULL, parcel);
    return true;
}

void dispatcher_restore_messages(struct dispatcher *dispatcher, struct bytes records,
                                 struct revival *revival)
{
    VEC(struct parcel *) ended = {0};
    for (struct record record; record_next(&records, &record);) {
        if (record_is(&record, "message")) {
            restore_message(dispatcher, &record, revival);
        } else if (record_is(&record, "parcel")) {
            struct parcel *parcel = message_add_parcel(revived(revival, &record, "message"));
            if (!place_parcel(parcel, &record, revival))
                VEC_PUSH(&ended, parcel);
        }
    }
    VEC_EACH (parcel, &ended)
        parcel_drop(*parcel);
    VEC_FREE(&ended);
    table_free(&revival->objects);
}
