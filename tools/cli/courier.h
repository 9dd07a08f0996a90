/* What the verbs that send messages share: a connection that speaks wire/message.h. */
#ifndef CLI_COURIER_H
#define CLI_COURIER_H

#include "cli/verb.h"
#include "wire/message.h"

struct courier {
    struct invocation *invocation;
    struct bytes name, key;
    struct buf out;
    /* Runs before anything is printed on stderr; may be null. */
    void (*make_way)(struct courier *courier);
};

/* Connects, for the name in the first argument. Returns an outcome, having said what is wrong. */
int courier_open(struct courier *courier, struct invocation *invocation);
void courier_close(struct courier *courier);

void courier_queue(struct courier *courier, enum message_type type, uint64_t id, struct bytes body);
/* Sends as much of what is queued as it can without waiting. */
void courier_send(struct courier *courier);

enum courier_news {
    COURIER_NOTHING_MORE, /* perhaps frames */
    COURIER_INPUT,        /* the other descriptor can be read too */
    COURIER_TIMED_OUT,
    COURIER_LOST,
};

/* Waits to send, for frames, for `other` unless that is -1, or for `patience_ms` likewise. */
enum courier_news courier_wait(struct courier *courier, int other, int patience_ms);
/* The next answer that has arrived, which lasts until the next wait. Prints notices. */
bool courier_next(struct courier *courier, struct wire_message *answer);
/* Waits for the next answer. Returns an outcome, having said what is wrong. */
int courier_receive(struct courier *courier, struct wire_message *answer);

/* Why waiting ended in COURIER_TIMED_OUT or COURIER_LOST. */
const char *courier_trouble(enum courier_news news);
/* Prints a failure, and returns the outcome that it calls for. */
int courier_report(struct courier *courier, const struct wire_message *failure);

/* Writes replies to stdout as they are, except to a terminal, where they must stay text. */
void print_replies(struct bytes replies);
/* Adds "reply", or "fault" and "error", to an object. */
void describe_answer(json_t *object, enum fault fault, struct bytes body);

#endif
