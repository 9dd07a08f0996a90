/* Message frames, from clients of the control socket and from library workers. */
#include <endian.h>

#include "daemon/messages/internal.h"

/* A worker that keeps to the limits cannot have more than half of this waiting for it. */
enum { MAX_UNREAD_FRAMES = 4 * CHANNEL_MAX_REQUESTS };

void frames_send(struct peer *peer, const struct wire_message *message)
{
    if (peer->runner)
        runner_note_busy(peer->runner);
    message_append(&peer->out, message);
    peer->unread_frames += message->type != MESSAGE_PART;
    peer_touch(peer);
}

void frames_answer(struct peer *peer, const struct answer *answer)
{
    static const enum message_type types[] = {
        [ANSWER_REPLY] = MESSAGE_REPLY,
        [ANSWER_FAILURE] = MESSAGE_FAILURE,
        [ANSWER_DONE] = MESSAGE_DONE,
        [ANSWER_PART] = MESSAGE_PART,
    };
    frames_send(peer, &(struct wire_message){.type = types[answer->kind],
                                             .id = answer->id,
                                             .code = (uint8_t)answer->fault,
                                             .name = answer->routee ? bytes_of(answer->routee)
                                                                    : (struct bytes){0},
                                             .body = answer->body});
}

void frames_tell_exit(struct runner *runner, const char *text)
{
    if (runner->channel->unread_frames > MAX_UNREAD_FRAMES) {
        runner_condemn(runner, FAILURE_PROTOCOL, "it does not read its channel");
        return;
    }
    struct bytes name = bytes_before(bytes_of(text), ' ');
    frames_send(runner->channel, &(struct wire_message){
                                     .type = MESSAGE_EXIT,
                                     .name = name,
                                     .body = bytes_of(text + name.size + (text[name.size] != 0))});
}

static void submit(struct peer *peer, enum send_kind kind, const struct wire_message *message)
{
    if (peer->kind == PEER_CHANNEL) {
        const struct sender_load *load = sender_load(peer->sender), *stored = &peer->stored_load;
        if (load->unanswered + stored->unanswered >= CHANNEL_MAX_REQUESTS ||
            load->unanswered_bytes + stored->unanswered_bytes + message->body.size >
                CHANNEL_MAX_REQUEST_BYTES) {
            peer_fail(peer, message->id, FAULT_BUSY,
                      "this worker has too many requests open; wait for some answers");
            return;
        }
    }
    peer_submit(peer, message->name,
                &(struct submission){kind, message->id, message->key, message->body, 0,
                                     kind == SEND_CALL && message->code == CALL_MAY_REPEAT});
}

static void tell_room(struct peer *peer, const struct wire_message *request)
{
    const struct target *target = peer_target(peer, request->name, request->id);
    if (!target)
        return;
    bool is_accepting = router_is_accepting(target->router);
    const struct router_counters *counters = router_counters(target->router);
    uint64_t slots = is_accepting ? counters->slots : 0;
    struct message_room room = {slots, slots, counters->held,
                                counters->queued + counters->stored + counters->blocked};
    if (target->pool && is_accepting) {
        const struct section *section = target->pool->section;
        uint64_t most =
            section->min_size < section->max_size ? section->max_size : node_size(target->pool);
        room.max_slots = most * section->messages->window;
    }
    struct buf body = {0};
    message_room_append(&body, &room);
    frames_send(peer, &(struct wire_message){
                          .type = MESSAGE_REPLY, .id = request->id, .body = bytes_in(&body)});
    buf_free(&body);
}

static void change_link(struct peer *peer, const struct wire_message *request)
{
    char *name = xstrndup(request->name.data, request->name.size);
    const struct node *node = tree_find(daemon_tree(peer->messaging->daemon), name);
    if (node && node->kind == NODE_WORKER) {
        messaging_post(
            peer->messaging,
            (struct event){.kind = request->type == MESSAGE_LINK ? EVENT_LINK : EVENT_UNLINK,
                           .launch = peer->runner->launch,
                           .name = name});
        frames_send(peer, &(struct wire_message){.type = MESSAGE_DONE, .id = request->id});
    } else {
        char *reason = xasprintf("no worker is named \"%s\", and only workers can be linked", name);
        peer_fail(peer, request->id, FAULT_UNKNOWN_NAME, reason);
        free(reason);
    }
    free(name);
}

/* These return what was wrong with the frame, or null. */

static const char *take_from_worker(struct peer *peer, const struct wire_message *message)
{
    struct runner *runner = peer->runner;
    if (message->type == MESSAGE_REPLY || message->type == MESSAGE_FAILURE ||
        message->type == MESSAGE_REPLIES) {
        enum fault fault = message->type == MESSAGE_FAILURE ? FAULT_REFUSED : FAULT_NONE;
        bool is_held = message->type == MESSAGE_REPLIES
                           ? batches_answer(runner, message)
                           : port_answer(runner->port, message->id, fault, message->body);
        if (!is_held && runner->stage != RUNNER_CONDEMNED)
            return "an answer to a message that it does not hold";
    } else if (message->type == MESSAGE_LINK || message->type == MESSAGE_UNLINK) {
        change_link(peer, message);
    } else if (message->type == MESSAGE_READY || message->type == MESSAGE_TRAP_EXITS) {
        runner->entry->takes_batches |=
            message->type == MESSAGE_READY && message->code == READY_FOR_BATCHES;
        enum event_kind kind = message->type == MESSAGE_READY ? EVENT_READY : EVENT_TRAP_EXITS;
        messaging_post(peer->messaging, (struct event){.kind = kind, .launch = runner->launch});
    } else {
        return "a frame that only Coppice may send";
    }
    return NULL;
}

static const char *take(struct peer *peer, const struct frame *frame)
{
    struct wire_message message;
    if (!message_parse(frame, &message))
        return "a frame that is no message";
    if (message.type == MESSAGE_CALL)
        submit(peer, SEND_CALL, &message);
    else if (message.type == MESSAGE_CAST)
        submit(peer, SEND_CAST, &message);
    else if (message.type == MESSAGE_BROADCAST)
        submit(peer, SEND_BROADCAST, &message);
    else if (message.type == MESSAGE_ROOM)
        tell_room(peer, &message);
    else if (peer->kind == PEER_CHANNEL)
        return take_from_worker(peer, &message);
    else
        return "a frame that belongs on a worker's channel";
    return NULL;
}

uint64_t frames_skip(struct peer *peer)
{
    uint32_t size;
    uint64_t id;
    memcpy(&size, peer->in.data, sizeof size);
    memcpy(&id, peer->in.data + FRAME_HEADER_SIZE, sizeof id);
    peer->to_skip = FRAME_HEADER_SIZE + le32toh(size) - peer->in.length;
    return le64toh(id);
}

static const char *take_all(struct peer *peer)
{
    size_t skipped = peer->to_skip < peer->in.length ? peer->to_skip : peer->in.length;
    buf_consume(&peer->in, skipped);
    peer->to_skip -= skipped;
    while (peer_may_send(peer)) {
        struct frame frame;
        switch (frame_parse(peer->in.data, peer->in.length, MESSAGE_MAX_PAYLOAD, &frame)) {
        case FRAME_PARTIAL:
            return NULL;
        case FRAME_TOO_LARGE:
            return "a frame that is larger than 16MB";
        case FRAME_OTHER_VERSION:
            return "a frame of another version of the protocol";
        case FRAME_WHOLE:
            break;
        }
        const char *wrong = take(peer, &frame);
        if (wrong)
            return wrong;
        if (peer->kind == PEER_CHANNEL && peer->unread_frames > MAX_UNREAD_FRAMES)
            return "request after request without reading the answers";
        buf_consume(&peer->in, FRAME_HEADER_SIZE + frame.size);
    }
    return NULL;
}

bool frames_take(struct peer *peer)
{
    const char *wrong = take_all(peer);
    if (!wrong)
        return true;
    buf_clear(&peer->in);
    if (peer->kind == PEER_CHANNEL) {
        runner_condemn(peer->runner, FAILURE_PROTOCOL, "it sent %s", wrong);
    } else {
        char *reason = xasprintf("Coppice hangs up: it was sent %s", wrong);
        peer_fail(peer, 0, FAULT_INVALID, reason);
        free(reason);
    }
    return false;
}

void messaging_adopt_client(struct messaging *messaging, int fd, const char *unread, size_t size)
{
    struct descriptor *descriptor = descriptor_open(messaging->loop, fd);
    if (!descriptor)
        return;
    struct peer *peer = peer_open(messaging, PEER_CLIENT, descriptor);
    messaging_stir(messaging);
    if (messaging->connections[PEER_CLIENT] > MAX_CONNECTIONS) {
        peer_fail(peer, 0, FAULT_BUSY, "too many clients are sending messages; try again later");
        descriptor_write(peer->descriptor, &peer->out);
        peer_close(peer);
        return;
    }
    buf_append(&peer->in, unread, size);
    peer_resume(peer);
}
