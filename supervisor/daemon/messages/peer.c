/* A sender's connection: when to read it, when to hold it back, and when it is over. */
#include "daemon/messages/internal.h"

/* A sender with this many messages open gets their answers together, up to these bytes or 1 ms. */
enum { STREAM_MESSAGES = 256, GATHERED_BYTES = 8 * 1024 };

static bool is_stalled(const struct peer *peer)
{
    return peer->out.length >= budget_limit(peer, STALL_BYTES);
}

bool peer_may_send(const struct peer *peer)
{
    if (peer->kind == PEER_CHANNEL)
        return true;
    return sender_load(peer->sender)->blocked + peer->stored_load.blocked == 0 &&
           !is_stalled(peer) && (peer->kind != PEER_LINES || serve_has_room(peer));
}

void peer_touch(struct peer *peer)
{
    list_append_once(&peer->messaging->peers_to_flush, &peer->in_flush);
}

/* A channel is part of its runner, which closes it. */
static void peer_end(struct peer *peer)
{
    if (peer->kind != PEER_CHANNEL) {
        peer_close(peer);
        return;
    }
    descriptor_close(&peer->descriptor);
    runner_hang_up(peer->runner);
}

void peer_resume(struct peer *peer)
{
    list_remove(&peer->in_resume);
    peer_touch(peer);
    if (!(peer->kind == PEER_LINES ? serve_take(peer) : frames_take(peer))) {
        if (peer->descriptor)
            descriptor_write(peer->descriptor, &peer->out);
        peer_end(peer);
        return;
    }
    buf_slacken(&peer->in);
    budget_count(peer);
    peer->is_held_back = !peer_may_send(peer);
}

enum transfer peer_read(struct peer *peer)
{
    size_t most = budget_ask(peer), length = peer->in.length;
    if (most == 0)
        return TRANSFER_NONE;
    if (peer->runner)
        runner_note_busy(peer->runner);
    enum transfer transfer =
        peer->descriptor ? descriptor_read(peer->descriptor, &peer->in, most) : TRANSFER_ENDED;
    budget_note_progress(peer, peer->in.length - length);
    peer->has_input_ended |= transfer == TRANSFER_ENDED;
    if (transfer == TRANSFER_ENDED && peer->kind != PEER_LINES)
        peer_end(peer);
    else
        peer_resume(peer);
    return transfer;
}

static bool is_being_read(const struct peer *peer)
{
    return !peer->is_held_back && !peer->has_input_ended && list_is_empty(&peer->share.in_line);
}

static void on_events(void *owner, int events)
{
    struct peer *peer = owner;
    messaging_stir(peer->messaging);
    peer_touch(peer);
    if ((events & UV_DISCONNECT) && peer->kind == PEER_CLIENT && !is_being_read(peer))
        peer_close(peer);
    else if ((events & UV_READABLE) && is_being_read(peer))
        peer_read(peer);
}

static void on_gathered(void *owner)
{
    struct peer *peer = owner;
    messaging_stir(peer->messaging);
    peer->has_gathered = true;
    peer_touch(peer);
}

/* Waking a sender for each answer would cost more than a small job does. */
static bool may_gather(struct peer *peer)
{
    bool may = !peer->has_gathered && !peer->runner && peer->out.length > 0 &&
               peer->out.length < GATHERED_BYTES && !peer->messaging->is_closed &&
               sender_load(peer->sender)->unanswered >= STREAM_MESSAGES;
    peer->has_gathered = false;
    if (may && !peer->gathering.at)
        reminder_set(&peer->gathering, peer->messaging->loop, now_us(), on_gathered, peer);
    return may;
}

/* False if nobody listens any more. */
static bool write_out(struct peer *peer)
{
    size_t length = peer->out.length;
    if (descriptor_write(peer->descriptor, &peer->out) == TRANSFER_ENDED)
        return false;
    if (peer->out.length < length || length == 0)
        peer->unread_frames = 0;
    budget_note_progress(peer, length - peer->out.length);
    if (peer->runner)
        runner_note_written(peer->runner, length - peer->out.length, &peer->out);
    return true;
}

void peer_flush(struct peer *peer)
{
    list_remove(&peer->in_flush);
    if (!peer->descriptor)
        return;
    bool is_gathering = may_gather(peer);
    if (!is_gathering && !write_out(peer)) {
        if (peer->runner)
            runner_catch_up(peer->runner);
        peer_end(peer);
        return;
    }
    if (peer->kind == PEER_LINES && serve_is_through(peer)) {
        peer_close(peer);
        return;
    }
    if (peer->runner) {
        runner_rearm(peer->runner);
        runner_review(peer->runner);
    }
    if (peer->kind == PEER_LINES && serve_is_crowded(peer) && !is_stalled(peer))
        sender_stall_all_but(peer->sender, peer->replies.next);
    else
        sender_set_stalled(peer->sender, is_stalled(peer));
    peer->share.is_stalled = is_stalled(peer);
    budget_count(peer);
    if (peer->is_held_back && peer_may_send(peer))
        list_append_once(&peer->messaging->peers_to_resume, &peer->in_resume);

    int events = peer->out.length > 0 && !is_gathering ? UV_WRITABLE : 0;
    if (is_being_read(peer))
        events |= UV_READABLE;
    else if (peer->kind == PEER_CLIENT)
        events |= UV_DISCONNECT;
    descriptor_watch(peer->descriptor, events);
}

struct peer *peer_open(struct messaging *messaging, enum peer_kind kind,
                       struct descriptor *descriptor)
{
    struct peer *peer = xcalloc(1, sizeof *peer);
    peer->descriptor = descriptor;
    descriptor_give_to(descriptor, on_events, peer);
    peer->messaging = messaging;
    peer->kind = kind;
    peer->sender = sender_open(messaging->dispatcher, peer);
    list_init(&peer->share.in_line);
    list_init(&peer->in_resume);
    list_init(&peer->casters);
    list_init(&peer->in_flush);
    list_append(&messaging->peers, &peer->in_peers);
    messaging->connections[kind]++;
    descriptor_watch(peer->descriptor, UV_READABLE);
    return peer;
}

void peer_close(struct peer *peer)
{
    sender_close(peer->sender);
    casters_forget_peer(peer);
    peer->messaging->connections[peer->kind]--;
    list_remove(&peer->in_peers);
    budget_forget(peer);
    list_remove(&peer->in_resume);
    list_remove(&peer->in_flush);
    descriptor_close(&peer->descriptor);
    reminder_close(&peer->gathering);
    buf_free(&peer->in);
    buf_free(&peer->out);
    buf_free(&peer->target_name);
    reorder_free(&peer->replies);
    free(peer);
}

void peer_on_answer(void *owner, const struct answer *answer)
{
    struct peer *peer = owner;
    if (answer->body.size >= LARGE_BYTES)
        messaging_trim_soon(peer->messaging);
    if (peer->kind == PEER_LINES)
        serve_answer(peer, answer);
    else
        frames_answer(peer, answer);
}

void peer_on_unblocked(void *owner)
{
    struct peer *peer = owner;
    list_append_once(&peer->messaging->peers_to_resume, &peer->in_resume);
}

void peer_fail(struct peer *peer, uint64_t id, enum fault fault, const char *reason)
{
    peer_on_answer(peer,
                   &(struct answer){
                       .kind = ANSWER_FAILURE, .id = id, .fault = fault, .body = bytes_of(reason)});
}

void peer_refuse_unfinished(struct peer *peer, const char *reason)
{
    peer->to_skip = SIZE_MAX;
    peer_fail(peer, peer->kind == PEER_LINES ? peer->lines_taken++ : frames_skip(peer), FAULT_BUSY,
              reason);
    buf_clear(&peer->in);
    peer->scanned = 0;
    budget_count(peer);
}

struct target *peer_target(struct peer *peer, struct bytes name, uint64_t id)
{
    struct messaging *messaging = peer->messaging;
    struct buf *known = &peer->target_name;
    bool is_known = bytes_equal(bytes_in(known), name);
    if (is_known && peer->target && peer->target_generation == messaging->generation)
        return peer->target;
    if (!is_known) {
        buf_clear(known);
        buf_append(known, name.data, name.size);
    }

    enum fault fault = FAULT_UNKNOWN_NAME;
    struct buf reason = {0};
    const char *text = buf_text(known);
    peer->target = target_find(messaging, strlen(text) == name.size ? text : "", &fault, &reason);
    peer->target_generation = messaging->generation;
    if (!peer->target)
        peer_fail(peer, id, fault, buf_text(&reason));
    buf_free(&reason);
    return peer->target;
}

void peer_submit(struct peer *peer, struct bytes name, const struct submission *what)
{
    peer->share.last_size = what->body.size;
    struct target *target = peer_target(peer, name, what->id);
    if (target)
        casters_submit(peer, target, what);
}
