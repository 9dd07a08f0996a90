/*
 * The dispatcher's state, as records of base/record.h for the next supervisor. That one opens and
 * configures its senders, routers, routees and ports as usual, and then restores each of them.
 */
#ifndef ROUTE_SAVE_H
#define ROUTE_SAVE_H

#include "base/record.h"
#include "base/table.h"
#include "route/dispatcher.h"

/* These add to a record that the owner has begun. */
void sender_save(const struct sender *sender, struct buf *out);
void router_save(const struct router *router, struct buf *out);
void routee_save(const struct routee *routee, struct buf *out);
void port_save(const struct port *port, struct buf *out);
void submission_save(const struct submission *what, struct buf *out);

/* These append whole records. `saved` is shared by all calls; it starts empty, and is freed after.
 */
void router_save_messages(const struct router *router, struct table *saved, struct buf *out);
void port_save_messages(const struct port *port, struct table *saved, struct buf *out);

/* What has been restored so far, by the numbers that it was saved under. */
struct revival {
    struct table objects;
    uint64_t lost; /* the time between the two supervisors, which counts toward no timeout */
};

/* It points into the record. */
struct submission submission_restore(const struct record *record);
void sender_restore(struct sender *sender, const struct record *record, struct revival *revival);
void router_restore(struct router *router, const struct record *record, struct revival *revival);
void routee_restore(struct routee *routee, const struct record *record, struct revival *revival);
/* After every router. */
void port_restore(struct port *port, const struct record *record, struct revival *revival);
/* For a record of the owner's that names a sender, as sender_save() does. Null if that is gone. */
void *revival_sender_owner(const struct revival *revival, const struct record *record);
/* Last. It frees the revival. */
void dispatcher_restore_messages(struct dispatcher *dispatcher, struct bytes records,
                                 struct revival *revival);

/* All that is known of a port after a crash: it has answered its deliveries up to this one. */
void port_count_from(struct port *port, uint64_t last_id);

#endif
