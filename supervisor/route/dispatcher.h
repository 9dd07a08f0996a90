/*
 * Mailboxes and routing: every decision about a message, with no system call and no clock.
 *
 *     sender --> router --> mailbox --> routee --> port
 *
 * A router is a name that takes messages. It keeps a mailbox for each of its routees, and one that
 * they share. A routee outlives its processes; a port is one of them. The functions below only
 * record what happened, and dispatcher_run() then moves messages in batches. Times are in
 * microseconds.
 */
#ifndef ROUTE_DISPATCHER_H
#define ROUTE_DISPATCHER_H

#include "base/bytes.h"
#include "base/fault.h"
#include "route/latency.h"
#include "spec/spec.h"

#define NEVER UINT64_MAX

enum {
    /* A port takes no more once it holds this much, whatever its window. */
    PORT_MAX_HELD_BYTES = 64 * 1024 * 1024,
};

struct dispatcher;
struct sender;
struct router;
struct routee;
struct port;

enum send_kind { SEND_CALL, SEND_CAST, SEND_BROADCAST };

struct submission {
    enum send_kind kind;
    uint64_t id;      /* the sender's own */
    struct bytes key; /* if empty, consistent_hash goes by the body up to its first tab */
    struct bytes body;
    unsigned attempts; /* of a stored cast, so far */
    bool may_repeat;   /* so it never fails for another's crash, whatever `retries` is */
};

enum answer_kind {
    ANSWER_REPLY,
    ANSWER_FAILURE,
    ANSWER_DONE, /* a cast is in a mailbox, or a broadcast has had all its parts */
    ANSWER_PART, /* one routee's share of a broadcast; the only kind that is not the last */
};

struct answer {
    enum answer_kind kind;
    uint64_t id;
    enum fault fault;
    const char *routee; /* ANSWER_PART */
    struct bytes body;  /* the reply, or a sentence on the fault */
};

struct delivery {
    uint64_t id; /* counts from 1 on each port */
    struct bytes key, body;
};

struct dead_letter {
    enum fault fault;
    struct bytes reason, key, body;
    unsigned attempts;
    bool is_unheard; /* no sender is told of it */
    bool is_broadcast;
    bool is_stored; /* it is the cast `id` of a store, which hears no more of it */
    uint64_t id;
};

enum cast_news_kind {
    CAST_TRIED,    /* its attempts have changed; a new one is told before the delivery */
    CAST_RETURNED, /* no routee is left to take it */
    CAST_DONE,     /* it has had its reply, or was purged */
};

struct cast_news {
    enum cast_news_kind kind;
    uint64_t id;
    unsigned attempts;
    struct bytes key, body;
};

/* Each gets the owner that its object was opened with. None may call back into the dispatcher. */
struct dispatcher_hooks {
    void (*answer)(void *sender, const struct answer *answer);
    /* None of its messages waits for room any more. */
    void (*unblocked)(void *sender);
    /* False if the port can take no more until port_resume(). */
    bool (*deliver)(void *port, const struct delivery *delivery);
    /* Keys may have been elsewhere since its last delivery. Only for PROTOCOL_LIBRARY. */
    void (*forget)(void *port);
    void (*drained)(void *port);
    /* Messages wait for it, and it is ROUTEE_IDLE. */
    void (*demand)(void *routee);
    /* A message was accepted, and then failed. */
    void (*dead_letter)(void *router, const struct dead_letter *letter);
    /* At the end of a run in which its router_load() or its routees may have changed. */
    void (*changed)(void *router);
    /* After router_close(), once its last message has ended. */
    void (*released)(void *router);
    /* See router_watch_idleness(). */
    void (*idle)(void *router);
    /* It has answered a message, for the first time. */
    void (*proven)(void *port);
    /* What a store is told in place of answers. */
    void (*cast_news)(void *sender, const struct cast_news *news);
};

struct dispatcher *dispatcher_create(const struct dispatcher_hooks *hooks, uint64_t seed);
/* Close everything and run once more first. */
void dispatcher_free(struct dispatcher *dispatcher);
void dispatcher_set_time(struct dispatcher *dispatcher, uint64_t now);
bool dispatcher_has_work(const struct dispatcher *dispatcher);
void dispatcher_run(struct dispatcher *dispatcher);
/* When dispatcher_run() is next due although nothing happens, or NEVER. */
uint64_t dispatcher_deadline(const struct dispatcher *dispatcher);

/* ---- Senders ---- */

struct sender_load {
    size_t unanswered, unanswered_bytes;
    size_t blocked; /* messages that wait for room in a mailbox */
};

struct sender *sender_open(struct dispatcher *dispatcher, void *owner);
/* For casts that are on disk. A router that is refusing takes them, and a stopped one returns them.
 */
struct sender *sender_open_store(struct dispatcher *dispatcher, void *owner);
/* Refuses those of its messages that wait for room. */
void sender_withdraw_blocked(struct sender *sender);
/* Its casts still run. Its calls do not, unless a routee has them already. */
void sender_close(struct sender *sender);
/* Copies the message. It gets exactly one last answer, perhaps before this returns. */
void sender_submit(struct sender *sender, struct router *router, const struct submission *what);
/* While it reads no answers its messages are held back, so that replies cannot pile up. */
void sender_set_stalled(struct sender *sender, bool is_stalled);
/* The same, for one that needs this reply before it can pass on any other. */
void sender_stall_all_but(struct sender *sender, uint64_t id);
const struct sender_load *sender_load(const struct sender *sender);

/* ---- Routers ---- */

enum router_kind {
    ROUTER_POOL,   /* a routee keeps its keys for as long as it is expected back */
    ROUTER_GROUP,  /* passes over routees that are down */
    ROUTER_DIRECT, /* the name of one routee */
};

struct router_rules {
    enum routing routing;
    uint64_t mailbox, mailbox_bytes, retries, chop_interval;
};

struct router_counters {
    uint64_t accepted, replied, failed, cancelled; /* messages: each accepted one ends as one */
    uint64_t retried, refused;                     /* a refused message was never accepted */
    size_t queued, held;                           /* copies, for routings that make several */
    size_t blocked;
    uint64_t stored; /* casts that wait on disk; they are neither `queued` nor `accepted` yet */
    size_t routees, up, coming, busy;
    uint64_t slots;         /* the windows of the routees that are up, or start on demand */
    struct latency latency; /* from acceptance to the reply */
};

/* The work of a router's routees, through any name. */
struct router_load {
    size_t busy, held, queued;
    size_t last_busy; /* the place, from 1, of the last routee that has work and is staying */
};

struct router *router_open(struct dispatcher *dispatcher, enum router_kind kind, const char *name,
                           void *owner);
/* Fails what is queued. Use it no more. */
void router_close(struct router *router);
/* Queued messages are kept, and routed anew, by these three. */
void router_configure(struct router *router, const struct router_rules *rules);
void router_add(struct router *router, struct routee *routee);
void router_set_routees(struct router *router, struct routee *const *routees, size_t count);
/* While set, new messages fail as for a stopped name. */
void router_set_refusing(struct router *router, bool is_refusing);
/* Whether a new message would be taken. It brings the counters up to date too. */
bool router_is_accepting(struct router *router);
/* The same, but for router_set_refusing(). */
bool router_has_routees(struct router *router);
/* Whether this one would be. */
bool router_would_take(struct router *router, const struct submission *what);
/* Whether an accepted cast runs before all that is sent later, by any sender. */
bool router_keeps_order(const struct router *router);
/* Whether it has no message that could still run. */
bool router_is_empty(const struct router *router);
/* Cancels the casts that no routee holds, and counts them. */
size_t router_purge(struct router *router);
/* These are for casts that are on their way to disk, or on it. */
void router_set_stored(struct router *router, uint64_t count);
void router_count_refusal(struct router *router);
void router_count_purged(struct router *router, uint64_t count);
const struct router_counters *router_counters(const struct router *router);
struct router_load router_load(const struct router *router);
/* Calls `idle` once, when it has had no load for that long since the watch began. NEVER ends it. */
void router_watch_idleness(struct router *router, uint64_t timeout);
/* Visits the owners of its routees, in order. */
void router_each_routee(const struct router *router, void (*visit)(void *context, void *routee),
                        void *context);

/* ---- Routees ---- */

/* What to expect of a routee while it has no port that serves. */
enum prospect {
    ROUTEE_COMING,  /* it is starting or restarting */
    ROUTEE_DELAYED, /* it will come back after a pause, or after something else does */
    ROUTEE_IDLE,    /* it starts when it is needed */
    ROUTEE_STOPPED,
    ROUTEE_LEAVING, /* it is being removed */
};

struct routee_rules {
    uint64_t window;
    uint64_t timeout; /* or NEVER */
    enum protocol protocol;
    bool is_remote;
    uint64_t retries; /* its own; a group router's count if those are more */
};

struct routee_counters {
    uint64_t replied, failed;
    size_t queued, held;
    uint64_t active_at; /* when it last took or ended a message */
};

struct routee *routee_open(struct dispatcher *dispatcher, const char *name, void *owner);
/* Its ports must be closed. Takes it out of every router. */
void routee_close(struct routee *routee);
void routee_configure(struct routee *routee, const struct routee_rules *rules);
void routee_set_prospect(struct routee *routee, enum prospect prospect);
const struct routee_counters *routee_counters(const struct routee *routee);

/* ---- Ports ---- */

enum drain {
    DRAIN_HELD,  /* finish what it holds */
    DRAIN_QUEUE, /* and what is queued, unless another routee can take that */
};

struct port *port_open(struct routee *routee, void *owner);
/* It is ready. Of a routee's ports the newest that serves gets the messages. */
void port_serve(struct port *port);
void port_resume(struct port *port);
void port_drain(struct port *port, enum drain drain);
/* It takes no more, but may still answer. */
void port_shut(struct port *port);
/* The same, from then on. */
void port_shut_at(struct port *port, uint64_t time);
/* It will answer no more, and is being ended. What cannot be retried fails at once. */
void port_condemn(struct port *port, enum fault fault, const char *reason);
/*
 * Its process is gone, and all that it held is retried or fails. The last `unsent` deliveries never
 * reached it, and go back at no cost. `how` is a clause, such as "a.1 was killed by SIGKILL".
 */
void port_close(struct port *port, size_t unsent, enum fault fault, const char *how);

/* Answers a delivery with a reply, or with a fault and a sentence. False if it holds no such id. */
bool port_answer(struct port *port, uint64_t id, enum fault fault, struct bytes body);
/* The body of a delivery, until that is answered. False if it holds no such id. */
bool port_request(const struct port *port, uint64_t id, struct bytes *body);
/* The id of the oldest delivery that it holds, or 0. */
uint64_t port_oldest(const struct port *port);
size_t port_held(const struct port *port);
/* Time up to now does not count toward the timeout. */
void port_excuse(struct port *port);
/* When the oldest delivery passes the routee's timeout, or NEVER. */
uint64_t port_deadline(const struct port *port);
/* The owner of the sender that waits for the oldest delivery, with its id; or null. */
void *port_oldest_sender(const struct port *port, uint64_t *id);

#endif
