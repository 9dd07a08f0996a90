/* What the verbs that send messages share: a connection that speaks wire/message.h. */
#ifndef CLI_CALLER_H
#define CLI_CALLER_H

#include "client/verb.h"
#include "wire/message.h"

struct caller {
    struct invocation *invocation;
    struct client *client; /* the invocation's */
    struct bytes name, key;
    /* Runs before anything is printed on stderr; may be null. */
    void (*make_way)(struct caller *caller);
};

/* Connects, for the name in the first argument. Returns an outcome, having said what is wrong. */
int caller_open(struct caller *caller, struct invocation *invocation);

void caller_queue(struct caller *caller, enum message_type type, uint64_t id, struct bytes body);
/* The next answer that has arrived, which lasts until the next wait. Prints notices. */
bool caller_next(struct caller *caller, struct wire_message *answer);
/* Waits for the next answer. Returns an outcome, having said what is wrong. */
int caller_receive(struct caller *caller, struct wire_message *answer);

/* Why waiting ended in CLIENT_TIMED_OUT or CLIENT_LOST. */
const char *caller_trouble(enum client_news news);
/* Prints a failure, and returns the outcome that it calls for. */
int caller_report(struct caller *caller, const struct wire_message *failure);

/* Writes replies to stdout as they are, except to a terminal, where they must stay text. */
void print_replies(struct bytes replies);
/* Appends the last members of a JSON object: "reply", or "fault" and "error". */
void describe_answer(struct buf *out, enum fault fault, struct bytes body);

#endif
