/* What the files of route/ share. */
#ifndef ROUTE_INTERNAL_H
#define ROUTE_INTERNAL_H

#include "base/list.h"
#include "base/table.h"
#include "base/vec.h"
#include "route/blocks.h"
#include "route/dispatcher.h"
#include "route/queue.h"

struct dispatcher {
    struct dispatcher_hooks hooks;
    uint64_t now, random, serial;
    struct blocks blocks;
    struct list unsettled; /* routers that must route anew */
    struct list changed;   /* routers */
    struct list ready;     /* routees that may be able to take a message */
    struct list holding;   /* routers with parcels set aside */
    struct list chopping;  /* routers with messages to send to one more routee */
    struct list draining;  /* ports */
    struct list watched;   /* routers, for idleness */
    uint64_t idleness_due; /* none of them is idle before this */
    struct buf text;
};

struct sender {
    struct dispatcher *dispatcher;
    void *owner; /* null once closed */
    struct sender_load load;
    size_t messages; /* that point here */
    struct list blocked;
    bool is_store, is_stalled;
    uint64_t exempt_id; /* of a message that goes on even so, or NEVER */
};

enum parcel_place { PARCEL_NOWHERE, PARCEL_QUEUED, PARCEL_ASIDE, PARCEL_HELD };

/* One copy of a message, on its way to one routee. */
struct parcel {
    struct list link; /* in a mailbox, set aside, or in a port */
    struct message *message;
    struct parcel *sibling;
    struct seat *seat; /* null in the shared mailbox, and once it has ended */
    uint64_t id, sent_at;
    uint16_t attempts;
    uint8_t place;     /* enum parcel_place */
    bool is_pinned;    /* it is for this routee or for none */
    bool is_displaced; /* it is held, and its key now belongs elsewhere */
};

enum spread {
    SPREAD_ONE,
    SPREAD_ALL,   /* to every routee; each must reply */
    SPREAD_FIRST, /* to every routee; the first reply wins */
    SPREAD_CHOP,  /* to one more routee at each interval; the first reply wins */
};

enum message_stage { STAGE_BLOCKED, STAGE_ACCEPTED, STAGE_ENDED };

/* What a message with several parcels has come to so far. */
struct spread_tally {
    struct buf body; /* the first reply, or the sentence for `fault` */
    enum fault fault;
    bool has_reply;
    VEC(uint64_t) asked; /* SPREAD_CHOP: the seeds of the routees that have had it */
};

struct message {
    struct parcel parcel; /* the first; its link is in the router's line while it is blocked */
    struct list link;     /* in the sender's list while blocked, then in the router's `chopping` */
    struct sender *sender;
    struct router *router;
    struct spread_tally *tally;
    uint64_t id, serial, accepted_at, chop_at;
    uint64_t hash; /* 0 until message_hash() */
    uint32_t key_size, body_size;
    uint32_t parcels; /* that are somewhere */
    uint16_t earlier_attempts;
    uint8_t kind, spread, stage;
    bool is_multiline; /* it has a newline, or a CR before its end */
    bool may_repeat;
    char bytes[]; /* the key, then the body */
};

/* Whether a routee takes one router's messages. In order of preference. */
enum presence {
    PRESENCE_UP,
    PRESENCE_COMING,
    PRESENCE_DELAYED,
    PRESENCE_DRAINING, /* it takes what is queued, and nothing new */
    PRESENCE_ABSENT,
};

/* A routee's place in a router, with its mailbox. */
struct seat {
    struct router *router;
    struct routee *routee;
    struct queue mailbox;
    size_t held;
    enum presence presence;
    bool is_retired; /* taken out of the router, and kept only while it holds messages */
};

typedef VEC(struct seat *) seat_list;

enum { DISPLACED_BUCKETS = 256 };

struct router {
    struct dispatcher *dispatcher;
    void *owner;
    char *name;
    enum router_kind kind;
    struct router_rules rules;
    struct router_counters counters;

    seat_list seats;
    seat_list eligible; /* those that new messages are routed to */
    size_t cursor;
    size_t expected;     /* seats that are up or will be */
    size_t idle;         /* of those, the ones that start on demand */
    uint64_t key_owners; /* a digest of `eligible` */
    unsigned protocols;  /* of its routees, as bits */

    struct queue shared, blocked;
    struct list aside, chopping;
    size_t in_mailboxes, mailbox_bytes; /* all that is queued but not set aside */
    size_t messages;
    /* Counts displaced parcels by their hash. A key waits while its bucket is not 0. */
    uint32_t *displaced;

    uint64_t idle_timeout, watched_since;

    struct list in_unsettled, in_changed, in_holding, in_chopping, in_watched;
    bool is_refusing, is_purging, is_closed;
};

struct routee {
    struct dispatcher *dispatcher;
    void *owner; /* null once closed */
    char *name;
    uint64_t seed;
    struct routee_rules rules;
    struct routee_counters counters;
    enum prospect prospect;
    struct list ports;
    struct port *active; /* the one that gets deliveries, or null */
    seat_list seats;
    size_t cursor;
    struct list in_ready;
};

enum port_stage {
    PORT_STARTING,
    PORT_SERVING,
    PORT_DRAINING_QUEUE,
    PORT_SHUT,
    PORT_CONDEMNED,
};

struct port {
    struct routee *routee;
    void *owner;
    struct list in_routee, in_draining;
    enum port_stage stage;
    struct list held;
    struct table by_id; /* unless it answers in order */
    size_t held_count, held_bytes;
    uint64_t last_id;
    uint64_t shuts_at;
    uint64_t excused_until; /* no timeout counts from before this */
    enum protocol protocol;
    enum fault fault; /* PORT_CONDEMNED */
    char *reason;
    bool is_congested, must_forget, has_answered;
    bool is_quarantined; /* it holds a message on its last attempt, and so nothing else */
};

/* Why one of those protocols, given as bits, cannot carry it; or null. */
const char *message_misfit(const struct message *message, unsigned protocols);
const char *body_misfit(struct bytes body, bool is_multiline, unsigned protocols);

#define PARCEL_OF(entry) CONTAINER_OF(entry, struct parcel, link)

static inline size_t message_size(const struct message *message)
{
    return (size_t)message->key_size + message->body_size;
}

static inline struct bytes key_of(const struct message *message)
{
    return (struct bytes){message->bytes, message->key_size};
}

static inline struct bytes body_of(const struct message *message)
{
    return (struct bytes){message->bytes + message->key_size, message->body_size};
}

static inline void router_touch(struct router *router)
{
    list_append_once(&router->dispatcher->changed, &router->in_changed);
}

static inline void router_unsettle(struct router *router)
{
    list_append_once(&router->dispatcher->unsettled, &router->in_unsettled);
}

static inline void routee_wake(struct routee *routee)
{
    list_append_once(&routee->dispatcher->ready, &routee->in_ready);
}

/* message.c: how a message ends. */

struct message *message_create(struct sender *sender, struct router *router,
                               const struct submission *what);
void message_accept(struct message *message);
/* Ends one that was never accepted. */
void message_refuse(struct message *message, enum fault fault, const char *reason);
struct parcel *message_add_parcel(struct message *message);
/* The parcel is in no list. Either may free it and its message. */
void parcel_end(struct parcel *parcel, enum fault fault, struct bytes body);
void parcel_drop(struct parcel *parcel);
/* Ends a message whose one parcel a condemned port still holds. */
void message_fail_early(struct message *message, enum fault fault, const char *reason);
/* Cancels a cast, unless a routee has it or has had a copy. Its parcels must be dropped. */
void message_purge(struct message *message);
void message_note_attempts(const struct message *message);
/* False for a message with several copies, once a routee has had one of them. */
bool message_is_whole(const struct message *message);

/* mailbox.c: where a message waits. */

void mailbox_put(struct router *router, struct seat *seat, struct parcel *parcel);
/* The parcel whose turn it is, or null. */
struct parcel *mailbox_next(const struct router *router, const struct queue *mailbox);
void mailbox_take(struct parcel *parcel);
void mailbox_set_aside(struct parcel *parcel);
/* It waits for room. */
void message_block(struct message *message);
void router_admit_blocked(struct router *router);
void router_fail_blocked(struct router *router);
/* Sends it to one more routee, if there is one that has not had it. */
void message_chop(struct message *message);
void message_schedule_chop(struct message *message);
/* Lasts until the next use of dispatcher->text. */
const char *router_stopped_reason(const struct router *router);

/* choose.c: the routings. */

/* The mailbox for a message with one parcel; null is the shared one. */
struct seat *choose_seat(struct router *router, struct message *message);
uint64_t message_hash(struct message *message);
struct seat *choose_owner(const struct router *router, uint64_t hash);
struct seat *choose_next_to_ask(const struct router *router, const struct spread_tally *tally);
/* Whether a message for every routee goes to this one. */
bool seat_gets_copy(const struct seat *seat, enum spread spread);

/* load.c */

/* The load of its routees is their pools' too. */
void router_touch_pools(const struct router *router);
void dispatcher_judge_idleness(struct dispatcher *dispatcher);

/* router.c and port.c */

/* Works out who is present. It moves no message, so it is safe at any time. */
void router_review_seats(struct router *router);
/* The same, and then routes all that is queued anew. */
void router_settle(struct router *router);
/* Frees it if it is closed and empty. */
bool router_release(struct router *router);
void routee_release(struct routee *routee);
void routee_elect_port(struct routee *routee);
void routee_dispatch(struct routee *routee);
void port_hold(struct port *port, struct seat *seat, struct parcel *parcel);
bool port_is_drained(const struct port *port);

#endif
