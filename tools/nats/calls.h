/* Inside the sender: its open requests, and the parts that move them on. */
#ifndef NATS_CALLS_H
#define NATS_CALLS_H

#include "base/list.h"
#include "base/table.h"
#include "client/spill.h"
#include "nats/sender.h"

enum call_stage {
    CALL_UNSENT,
    CALL_SENT,     /* the stream has not confirmed it yet */
    CALL_ACCEPTED, /* it waits for its result */
    CALL_STAGES,
};

struct call {
    uint64_t number; /* the sender's own, which names its result */
    uint64_t id;     /* the request's */
    bool wants_result;
    enum call_stage stage;
    struct list in_stage;
    uint64_t since_ms;
    struct record job; /* until it is accepted */
    uint64_t sequence; /* in the stream, once it is */
    unsigned absences; /* audits in a row that found the consumer past it */
    bool is_gone;      /* from the stream too */
};

/* Each is said once, until its cause has passed. */
enum notice { NOTICE_FULL, NOTICE_UNSTORED, NOTICE_UNSERVED, NOTICES };

/* What may be sent before the stream's level is looked at again. */
struct allowance {
    int64_t jobs, bytes;
    uint64_t look_at_ms, pause_ms;
};

/* A round of looking for results that were missed. */
struct audit {
    uint64_t round, answered_round, began_ms, next_ms;
    uint64_t stalled_at;   /* the job that was next when no machine was last seen asking */
    VEC(uint64_t) numbers; /* of calls still to look up */
    size_t open_lookups;
};

struct sender {
    struct queue *queue;
    struct client *client;
    const struct dialect *dialect;
    uint64_t now_ms, last_number;
    struct table calls;
    struct list stages[CALL_STAGES];
    size_t counts[CALL_STAGES], unaccepted_bytes;
    bool has_said[NOTICES];
    char *breakage; /* why nothing can be sent any more; or null */
    struct allowance allowance;
    struct audit audit;
    struct spill unread; /* answers that came while it was choked, numbered in turn */
    uint64_t spilled, recalled;
};

/* calls.c */
void call_open(struct sender *sender, const struct wire_message *request);
struct call *call_find(const struct sender *sender, uint64_t number);
/* The one that has been longest in that stage, or null. */
struct call *call_first(const struct sender *sender, enum call_stage stage);
void call_move(struct sender *sender, struct call *call, enum call_stage stage);
/* Answers the request and frees the call. */
void call_end(struct sender *sender, struct call *call, enum fault fault, struct bytes body);
/* The same, but the answer waits on disk. With no room there, the call stays open. */
void call_end_on_disk(struct sender *sender, struct call *call, enum fault fault,
                      struct bytes body);
void call_free(struct sender *sender, struct call *call);
void sender_say(struct sender *sender, struct bytes text);
void sender_notice(struct sender *sender, enum notice notice, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Whether so many answers are unread that further ones must stay out of memory. */
bool sender_is_choked(const struct sender *sender);
void sender_recall_answers(struct sender *sender);

/* publish.c. A step does what is due, and returns when the next is. */
uint64_t publish_step(struct sender *sender);
void publish_hear_receipt(struct sender *sender, uint64_t number, natsMsg *answer);
void publish_hear_level(struct sender *sender, natsMsg *answer);
void publish_withdraw(struct sender *sender);

/* collect.c */
uint64_t collect_step(struct sender *sender);
void collect_result(struct sender *sender, uint64_t number, natsMsg *result);
void collect_hear_consumer(struct sender *sender, uint64_t round, natsMsg *answer);
void collect_hear_lookup(struct sender *sender, uint64_t number, natsMsg *answer);
void collect_hear_job(struct sender *sender, uint64_t number, natsMsg *answer);

#endif
