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
        seat->routee->counters.queued++;
        queue_put(&seat->mailbox, parcel);
        routee_wake(seat->routee);
        return;
    }
    if (queue_is_empty(&router->shared))
        VEC_EACH (it, &router->seats)
            routee_wake((*it)->routee);
    queue_put(&router->shared, parcel);
}

/*
 * Where a message has one place to go, that place may keep state. Whoever was told that a cast is
 * accepted may then count on its running before anything that is sent later, by any sender.
 */
bool router_keeps_order(const struct router *router)
{
    enum routing routing = router->rules.routing;
    return routing == ROUTING_NONE || routing == ROUTING_CONSISTENT_HASH ||
           routing == ROUTING_BROADCAST;
}

struct parcel *mailbox_next(const struct router *router, const struct queue *mailbox)
{
    return router_keeps_order(router) && mailbox->casts > 0 ? queue_oldest(mailbox)
                                                            : queue_next(mailbox);
}

void mailbox_take(struct parcel *parcel)
{
    struct router *router = parcel->message->router;
    if (parcel->place == PARCEL_QUEUED) {
        router->in_mailboxes--;
        router->mailbox_bytes -= message_size(parcel->message);
        queue_remove(parcel->seat ? &parcel->seat->mailbox : &router->shared, parcel);
        if (parcel->seat)
            parcel->seat->routee->counters.queued--;
    } else {
        list_remove(&parcel->link);
    }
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
    list_append_once(&router->dispatcher->holding, &router->in_holding);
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
        if (seat_gets_copy(*seat, message->spread) &&
            (*seat)->mailbox.size >= router->rules.mailbox)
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
    if (seat && seat->mailbox.size >= rules->mailbox) {
        router->cursor = cursor;
        return false;
    }
    message_accept(message);
    mailbox_put(router, seat, message_add_parcel(message));
    return true;
}

const char *router_stopped_reason(const struct router *router)
{
    struct buf *text = &router->dispatcher->text;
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

bool router_would_take(struct router *router, const struct submission *what)
{
    return router_is_accepting(router) &&
           !body_misfit(what->body, bytes_have_line_break(what->body), router->protocols);
}

void sender_submit(struct sender *sender, struct router *router, const struct submission *what)
{
    bool is_accepting = sender->is_store ? router_has_routees(router) : router_is_accepting(router);
    struct message *message = message_create(sender, router, what);
    if (!is_accepting) {
        message_refuse(message, FAULT_STOPPED, router_stopped_reason(router));
        return;
    }
    const char *misfit = message_misfit(message, router->protocols);
    if (misfit) {
        message_refuse(message, FAULT_INVALID, misfit);
        return;
    }

    bool must_line_up = !queue_is_empty(&router->blocked) &&
                        (sender->load.blocked > 0 || !lines_up_by_sender(router));
    if (must_line_up || !admit(router, message))
        message_block(message);
}

void message_block(struct message *message)
{
    struct router *router = message->router;
    struct sender *sender = message->sender;
    queue_put(&router->blocked, &message->parcel);
    list_append(&sender->blocked, &message->link);
    router->counters.blocked++;
    sender->load.blocked++;
    router_touch(router);
}

void router_admit_blocked(struct router *router)
{
    struct queue *line = &router->blocked;
    for (size_t passed = 0; passed < line->lane_count;) {
        struct parcel *parcel = queue_next(line);
        struct sender *sender = parcel->message->sender;
        bool is_admitted = admit(router, parcel->message);
        if (!is_admitted && !lines_up_by_sender(router))
            return;
        passed = is_admitted ? 0 : passed + 1;
        if ((parcel = queue_next(line)) && parcel->message->sender == sender)
            queue_pass(line, parcel);
    }
}

void router_fail_blocked(struct router *router)
{
    for (struct parcel *parcel; (parcel = queue_next(&router->blocked));)
        message_refuse(parcel->message, FAULT_STOPPED, router_stopped_reason(router));
}

void message_schedule_chop(struct message *message)
{
    struct router *router = message->router;
    message->chop_at = router->dispatcher->now + router->rules.chop_interval;
    list_remove(&message->link);
    list_append(&router->chopping, &message->link);
    list_append_once(&router->dispatcher->chopping, &router->in_chopping);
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
