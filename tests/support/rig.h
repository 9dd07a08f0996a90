/* A dispatcher with fake senders and routees, which record what they are told. */
#ifndef SUPPORT_RIG_H
#define SUPPORT_RIG_H

#include "base/vec.h"
#include "route/dispatcher.h"

enum { RIG_ROUTEES = 12, RIG_SENDERS = 3, RIG_MESSAGES = 20000 };

/* A message's body is "KEY\tNUMBER", and its number is also its id. */
struct record {
    enum send_kind kind;
    int sender, key;
    int answers, parts, runs, dead_letters;
    enum answer_kind last;
    enum fault fault;
    int routee; /* that last got it */
};

struct holding {
    uint64_t id;
    int number;
};

struct fake_port {
    struct rig *rig;
    struct port *port;
    int routee;
    VEC(struct holding) held;
    int forgets;
    bool is_drained;
};

struct fake_routee {
    struct routee *routee;
    struct fake_port *port; /* the newest */
    int demands;
};

struct rig {
    struct dispatcher *dispatcher;
    struct router *router;
    struct router_rules rules;
    struct routee_rules routee_rules;
    struct sender *senders[RIG_SENDERS];
    struct fake_routee routees[RIG_ROUTEES];
    VEC(struct fake_port *) ports;
    struct record records[RIG_MESSAGES];
    int sent;
    int idles;
    bool is_released;
    /* Called before a delivery is recorded; may be null. */
    void (*on_delivery)(struct fake_port *port, int number);
};

/* `size` routees that are up, with a window of 1 and mailboxes of 1024. */
struct rig *rig_open(enum router_kind kind, enum routing routing, int size);
void rig_close(struct rig *rig);
/* After a change to `rules` or `routee_rules`. */
void rig_configure(struct rig *rig);

void rig_add_routee(struct rig *rig, int routee);
void rig_remove_routee(struct rig *rig, int routee);
struct fake_port *rig_start(struct rig *rig, int routee);
void rig_end(struct fake_port *port, size_t unsent);

/* These run the dispatcher too. rig_send() returns the message's number. */
int rig_send(struct rig *rig, int sender, enum send_kind kind, int key);
void rig_reply(struct fake_port *port, size_t index);
void rig_crash(struct rig *rig, int routee, enum prospect prospect);
void rig_reply_to_all(struct rig *rig);

#endif
