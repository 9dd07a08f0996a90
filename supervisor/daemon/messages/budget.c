/*
 * One bound on the memory of all senders' connections. While they hold little, each reads freely.
 * Past that, each has a small allowance, and those with a larger message take turns in a few
 * places. One that keeps the others waiting, and hardly moves a byte, is turned away.
 */
#include "daemon/messages/internal.h"

enum {
    FREE_BYTES = 32 * 1024 * 1024,
    ALLOWANCE = 16 * 1024,
    PLACES = 4,
    MAX_UNREAD_BYTES = 64 * 1024 * 1024, /* of all but the connection that has most */
    FEW_CONNECTIONS = 16,                /* so few may keep buffers that they are not using */
    SPARE_BYTES = 1024 * 1024,

    LOOK_INTERVAL = 250 * MILLISECOND,
    STUCK_LOOKS = 4, /* in which it has not moved this much: */
    PROGRESS_BYTES = 64 * 1024,
};

#define PEER_IN(entry, link) CONTAINER_OF(entry, struct peer, link)

static bool is_tight(const struct budget *budget)
{
    return budget->input + budget->output > FREE_BYTES;
}

size_t budget_limit(const struct peer *peer, size_t usual)
{
    return peer->kind != PEER_CHANNEL && is_tight(&peer->messaging->budget) ? ALLOWANCE : usual;
}

static const struct peer *largest_backlog(const struct messaging *messaging)
{
    const struct peer *largest = NULL;
    LIST_EACH (it, &messaging->peers)
        if (!largest || PEER_IN(it, in_peers)->share.output > largest->share.output)
            largest = PEER_IN(it, in_peers);
    return largest;
}

/* One reader that pauses, as in `map | less`, is never too many. */
static bool has_too_much_unread(const struct messaging *messaging, const struct peer **spared)
{
    if (messaging->budget.output <= MAX_UNREAD_BYTES)
        return false;
    if (!*spared)
        *spared = largest_backlog(messaging);
    return messaging->budget.output - (*spared)->share.output > MAX_UNREAD_BYTES;
}

void budget_note_progress(struct peer *peer, size_t size)
{
    peer->share.moved += size;
    if (peer->share.moved >= PROGRESS_BYTES)
        peer->share.moved = peer->share.stuck_looks = 0;
}

static void give_places(struct messaging *messaging)
{
    struct budget *budget = &messaging->budget;
    if (!is_tight(budget))
        LIST_EACH (it, &budget->line) {
            list_remove(it);
            peer_touch(PEER_IN(it, share.in_line));
        }
    const struct peer *spared = NULL;
    while (!list_is_empty(&budget->line) && budget->places < PLACES &&
           !has_too_much_unread(messaging, &spared)) {
        struct peer *peer = PEER_IN(budget->line.next, share.in_line);
        list_remove(&peer->share.in_line);
        peer->share.has_place = true;
        budget->places++;
        budget_note_progress(peer, PROGRESS_BYTES);
        peer_touch(peer);
    }
}

static void leave_place(struct peer *peer)
{
    list_remove(&peer->share.in_line);
    peer->messaging->budget.places -= peer->share.has_place;
    peer->share.has_place = false;
}

static void watch(struct messaging *messaging);

static void look_at(struct peer *peer, const struct peer **spared)
{
    struct messaging *messaging = peer->messaging;
    bool is_deaf = peer->out.length > 0;
    if (!is_deaf && (peer->is_held_back || !peer->share.has_place))
        budget_note_progress(peer, PROGRESS_BYTES);
    else if (peer->share.stuck_looks < STUCK_LOOKS)
        peer->share.stuck_looks++;
    if (peer->share.stuck_looks < STUCK_LOOKS)
        return;

    bool is_in_the_way = peer->share.has_place && !list_is_empty(&messaging->budget.line);
    if (is_in_the_way && !peer->is_held_back) {
        peer_refuse_unfinished(peer, "it was arriving slowly while other large messages waited "
                                     "for memory; send it again");
    } else if (is_in_the_way || (peer->share.output >= ALLOWANCE &&
                                 has_too_much_unread(messaging, spared) && peer != *spared)) {
        notice("hung up on a sender to %s: it reads no replies, and others need the memory",
               buf_text(&peer->target_name));
        *spared = peer == *spared ? NULL : *spared;
        peer_close(peer);
    }
}

static void look(void *owner)
{
    struct messaging *messaging = owner;
    const struct peer *spared = NULL;
    messaging_stir(messaging);
    LIST_EACH (it, &messaging->peers)
        if (PEER_IN(it, in_peers)->kind != PEER_CHANNEL)
            look_at(PEER_IN(it, in_peers), &spared);
    watch(messaging);
}

static void watch(struct messaging *messaging)
{
    struct budget *budget = &messaging->budget;
    if (messaging->is_closed)
        return;
    give_places(messaging);
    const struct peer *spared = NULL;
    if (!budget->reminder.at &&
        (!list_is_empty(&budget->line) || has_too_much_unread(messaging, &spared)))
        reminder_set(&budget->reminder, messaging->loop, now_us() + LOOK_INTERVAL, look, messaging);
}

size_t budget_ask(struct peer *peer)
{
    size_t size = budget_limit(peer, SIZE_MAX);
    if (size == SIZE_MAX || peer->share.has_place)
        return size;
    if (peer->in.length < ALLOWANCE)
        return ALLOWANCE - peer->in.length;
    list_append_once(&peer->messaging->budget.line, &peer->share.in_line);
    watch(peer->messaging);
    return peer->share.has_place ? size : 0;
}

static void shrink(struct buf *buf, size_t spare)
{
    if (buf->capacity <= spare || buf->capacity / 4 <= buf->length)
        return;
    struct buf smaller = {0};
    buf_append(&smaller, buf->data, buf->length);
    buf_free(buf);
    *buf = smaller;
}

static void set_share(struct peer *peer, size_t input, size_t output)
{
    struct budget *budget = &peer->messaging->budget;
    budget->input += input - peer->share.input;
    budget->output += output - peer->share.output;
    if (input + output + LARGE_BYTES < peer->share.input + peer->share.output)
        messaging_trim_soon(peer->messaging);
    peer->share.input = input;
    peer->share.output = output;
    if (input < ALLOWANCE)
        leave_place(peer);
    watch(peer->messaging);
}

void budget_count(struct peer *peer)
{
    if (peer->kind == PEER_CHANNEL)
        return;
    const size_t *connections = peer->messaging->connections;
    bool are_few = connections[PEER_CLIENT] + connections[PEER_LINES] <= FEW_CONNECTIONS;
    shrink(&peer->in, are_few ? SPARE_BYTES : ALLOWANCE);
    shrink(&peer->out, are_few ? SPARE_BYTES : ALLOWANCE);
    if (!are_few && peer->replies.slots && peer->replies.early_bytes == 0) {
        uint64_t next = peer->replies.next;
        reorder_free(&peer->replies);
        peer->replies.next = next;
    }
    /* Messages that wait for room, or for their sender to read, are in no mailbox's account. */
    const struct sender_load *load = sender_load(peer->sender);
    size_t backlog = peer->out.length + peer->replies.early_bytes;
    bool is_blocked = load->blocked + peer->stored_load.blocked > 0;
    set_share(peer, peer->in.length + (is_blocked ? peer->share.last_size : 0),
              backlog + (peer->share.is_stalled ? load->unanswered_bytes : 0));
}

void budget_forget(struct peer *peer)
{
    set_share(peer, 0, 0);
}
