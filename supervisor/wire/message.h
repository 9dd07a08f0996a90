/*
 * Message frames, as docs/messages.md describes them. They travel on a library worker's channel,
 * and on a control connection whose first frame is one of them. Every type has the same payload:
 *
 *     id (8) | code (1) | name size (2) | key size (2) | name | key | body
 *
 * Numbers are little-endian. Fields that a type does not use are 0 or empty.
 */
#ifndef WIRE_MESSAGE_H
#define WIRE_MESSAGE_H

#include <stdbool.h>

#include "base/bytes.h"
#include "base/fault.h"
#include "wire/frame.h"

#define CHANNEL_VARIABLE "COPPICE_CHANNEL_FD"

enum {
    MESSAGE_HEADER_SIZE = 13,
    MESSAGE_MAX_NAME = 1024,
    MESSAGE_MAX_KEY = 65535,
    MESSAGE_MAX_BODY = 16 * 1024 * 1024,
    MESSAGE_MAX_PAYLOAD =
        MESSAGE_HEADER_SIZE + MESSAGE_MAX_NAME + MESSAGE_MAX_KEY + MESSAGE_MAX_BODY,
    /*
     * Coppice never stops reading a channel, so a worker's replies cannot get stuck behind its own
     * calls. In return a worker keeps its unanswered requests, and the sum of their bodies, within
     * these; one past them fails with FAULT_BUSY. On a control connection Coppice stops reading
     * instead. Either way the other side must keep reading while it has something to write.
     */
    CHANNEL_MAX_REQUESTS = 4096,
    CHANNEL_MAX_REQUEST_BYTES = 2 * MESSAGE_MAX_BODY,
};

/* 20 and 28 are reserved, and must not be given meanings. */
enum message_type {
    /* Requests. The sender picks the id; each gets one last answer, or MESSAGE_FAILURE. */
    MESSAGE_CALL = FRAME_FIRST_MESSAGE_TYPE, /* id, name, key, body -> REPLY */
    MESSAGE_CAST,                            /* id, name, key, body -> DONE, once in a mailbox */
    MESSAGE_BROADCAST,                       /* id, name, body -> a PART per routee, then DONE */
    MESSAGE_ROOM,                            /* id, name -> REPLY, for message_room_parse() */
    MESSAGE_LINK = 21,                       /* id, name -> DONE; on a channel only */
    MESSAGE_UNLINK,                          /* id, name -> DONE; on a channel only */

    /* Answers. A worker answers MESSAGE_DELIVERY with REPLY or FAILURE too, in any order. */
    MESSAGE_REPLY,   /* id, body */
    MESSAGE_FAILURE, /* id, code: an enum fault, body: a sentence */
    MESSAGE_DONE,    /* id */
    MESSAGE_PART,    /* id, name: the routee, code: a fault or 0, body: its reply or the sentence */
    MESSAGE_NOTICE,  /* id, body: advice on a request that is still open */

    /* From Coppice, on a channel only. */
    MESSAGE_DELIVERY = 29, /* id, key, body. Answer each, casts too. */
    MESSAGE_FORGET,        /* keys have changed hands: drop cached state before the next delivery */
    MESSAGE_EXIT,          /* name, body: the reason that a linked worker ended */

    /* From a worker, on its channel only. They get no answer. */
    MESSAGE_READY,
    MESSAGE_TRAP_EXITS,

    /* From Coppice, on a channel only: another process that used this state file has ended. */
    MESSAGE_INHERIT,

    /* On the channel of a worker whose MESSAGE_READY had the code READY_FOR_BATCHES. */
    MESSAGE_DELIVERIES, /* id: of the first, and the rest count on; body: messages between newlines
                         */
    MESSAGE_REPLIES,    /* the same, from the worker */
};

enum { READY_FOR_BATCHES = 1 };

/* As a call's code: if a routee dies with it among others, it is tried once more, alone. */
enum { CALL_MAY_REPEAT = 1 };

struct wire_message {
    enum message_type type;
    uint64_t id;
    uint8_t code;
    struct bytes name, key, body;
};

/* False if the frame is no message, or its sizes are impossible or past the limits. */
bool message_parse(const struct frame *frame, struct wire_message *message);
/* Appends a whole frame. The name, key and body must be within their limits. */
void message_append(struct buf *out, const struct wire_message *message);

/* What consistent_hash goes by: the key, or if that is empty the body up to its first tab. */
struct bytes message_key(const struct wire_message *message);

/* How much more a name can take. `slots - held - queued` more messages would start at once. */
struct message_room {
    uint64_t slots;     /* the windows of the routees that are up or idle; 0 if it takes nothing */
    uint64_t max_slots; /* the same at a pool's largest size */
    uint64_t held, queued;
};

void message_room_append(struct buf *body, const struct message_room *room);
bool message_room_parse(struct bytes body, struct message_room *room);

#endif
