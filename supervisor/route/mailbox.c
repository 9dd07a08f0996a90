/* How a message gets into a mailbox, and how its sender waits while there is no room. */
#include "route/internal.h"

void mailbox_put(struct router *router, struct seat *seat, struct parcel *parcel)
{
    parcel->place = PARCEL_QUEUED;
    parcel->seat = seat;
    router->counters.queued++;
    router->in_mailboxes++;
    router->mailbox_bytes += message_size(parcel->message);
    router_touch(router);
    if (seat) {
        seat->queued++;
        seat->routee->counters.queued++;
        list_append(&seat->mailbox, &parcel->link);
        routee_wake(seat->routee);
        return;
    }
    if (list_is_empty(&router->shared))
        VEC_EACH (it, &router->seats)
            routee_wake((*it)->routee);
    list_append(&router->shared, &parcel->link);
}

void mailbox_take(struct parcel *parcel)
{
    struct router *router = parcel->message->router;
    if (parcel->place == PARCEL_QUEUED) {
        router->in_mailboxes--;
        router->mailbox_bytes -= message_size(parcel->message);
        if (parcel->seat) {
            parcel->seat->queued--;
            parcel->seat->routee->counters.queued--;
        }
    }
    list_remove(&parcel->link);
    parcel->place = PARCEL_NOWHERE;
    router->counters.queued--;
    router_touch(router);
}

/* It leaves its room to other senders, and regains its place when the router next settles. */
void mailbox_set_aside(struct parcel *parcel)
{
    struct router *router = parcel->message->router;
    mailbox_take(parcel);
    parcel->place = PARCEL_ASIDE;
    router->counters.queued++;
    list_append(&router->aside, &parcel->link);
    list_append_once(&router->hub->holding, &router->in_holding);
}

static void pin(struct message *message, struct seat *seat)
{
    struct parcel *parcel = message_add_parcel(message);
    parcel->is_pinned = true;
    mailbox_put(message->router, seat, parcel);
}

static enum spread spread_of(const struct message *message)
{
    enum routing routing = message->router->rules.routing;
    if (message->kind == SEND_BROADCAST || routing == ROUTING_BROADCAST)
        return SPREAD_ALL;
    if (routing == ROUTING_SCATTER_GATHER)
        return SPREAD_FIRST;
    return routing == ROUTING_TAIL_CHOPPING ? SPREAD_CHOP : SPREAD_ONE;
}

static bool admit_copies(struct router *router, struct message *message)
{
    VEC_EACH (seat, &router->seats)
        if (seat_gets_copy(*seat, message->spread) && (*seat)->queued >= router->rules.mailbox)
            return false;
    message_accept(message);
    VEC_EACH (seat, &router->seats)
        if (seat_gets_copy(*seat, message->spread))
            pin(message, *seat);
    return true;
}

/* False if there is no room. The router expects at least one routee. */
static bool admit(struct router *router, struct message *message)
{
    const struct router_rules *rules = &router->rules;
    size_t queued = router->in_mailboxes;
    uint64_t mailboxes = rules->routing == ROUTING_BALANCING ? 1 : router->expected;
    if (queued >= rules->mailbox * mailboxes ||
        (queued > 0 && router->mailbox_bytes + message_size(message) > rules->mailbox_bytes))
        return false;

    message->spread = (uint8_t)spread_of(message);
    if (message->spread == SPREAD_ALL || message->spread == SPREAD_FIRST)
        return admit_copies(router, message);

    size_t cursor = router->cursor;
    struct seat *seat = choose_seat(router, message);
    if (seat && seat->queued >= rules->mailbox) {
        router->cursor = cursor;
        return false;
    }
    message_accept(message);
    mailbox_put(router, seat, message_add_parcel(message));
    return true;
}

const char *router_stopped_reason(const struct router *router)
{
    struct buf *text = &router->hub->text;
    buf_clear(text);
    if (router->is_closed)
        buf_printf(text, "%s was removed", router->name);
    else if (router->is_refusing)
        buf_printf(text, "%s is stopping", router->name);
    else if (router->counters.routees == 0 && router->kind == ROUTER_POOL)
        buf_printf(text, "%s is stopped: it has no routees", router->name);
    else if (router->kind == ROUTER_GROUP)
        buf_printf(text, "every routee of %s is stopped", router->name);
    else
        buf_printf(text, "%s is stopped", router->name);
    return buf_text(text);
}

/* Under consistent_hash a full mailbox holds up only those who have a message for it. */
static bool lines_up_by_sender(const struct router *router)
{
    return router->rules.routing == ROUTING_CONSISTENT_HASH;
}

void sender_submit(struct sender *sender, struct router *router, const struct submission *what)
{
    bool is_accepting = router_is_accepting(router);
    struct message *message = message_create(sender, router, what);
    if (!is_accepting) {
        message_refuse(message, FAULT_STOPPED, router_stopped_reason(router));
        return;
    }
    if (message->is_multiline && router->takes_lines) {
        message_refuse(message, FAULT_INVALID, MULTILINE_REASON);
        return;
    }

    bool must_line_up = !list_is_empty(&router->blocked) &&
                        (sender->load.blocked > 0 || !lines_up_by_sender(router));
    if (!must_line_up && admit(router, message))
        return;
    list_append(&router->blocked, &message->parcel.link);
    list_append(&sender->blocked, &message->link);
    router->counters.blocked++;
    sender->load.blocked++;
    router_touch(router);
}

void router_admit_blocked(struct router *router)
{
    uint64_t pass = ++router->hub->serial;
    LIST_EACH (it, &router->blocked) {
        struct message *message = PARCEL_OF(it)->message;
        if (message->sender->blocked_in_pass == pass || admit(router, message))
            continue;
        if (!lines_up_by_sender(router))
            return;
        message->sender->blocked_in_pass = pass;
    }
}

void router_fail_blocked(struct router *router)
{
    LIST_EACH (it, &router->blocked)
        message_refuse(PARCEL_OF(it)->message, FAULT_STOPPED, router_stopped_reason(router));
}

void message_schedule_chop(struct message *message)
{
    struct router *router = message->router;
    message->chop_at = router->hub->now + router->rules.chop_interval;
    list_remove(&message->link);
    list_append(&router->chopping, &message->link);
    list_append_once(&router->hub->chopping, &router->in_chopping);
}

void message_chop(struct message *message)
{
    if (!list_is_empty(&message->router->in_unsettled))
        router_review_seats(message->router);
    struct seat *seat = choose_next_to_ask(message->router, message->tally);
    if (!seat) {
        list_remove(&message->link);
        return;
    }
    VEC_PUSH(&message->tally->asked, seat->routee->seed);
    pin(message, seat);
    message_schedule_chop(message);
}
