/* Workers' CPU time and memory. /proc is read only on request, and never on the loop's thread. */
#ifndef DAEMON_CONTROL_METER_H
#define DAEMON_CONTROL_METER_H

#include "base/list.h"
#include "daemon/launch/launcher.h"

struct meter;

struct usage {
    uint64_t cpu_us; /* of all its runs; it never falls */
    uint64_t memory_bytes;
    size_t processes;
};

/* list_remove() on `entry` withdraws it. */
struct meter_waiter {
    struct list entry;
    /* `own` is that of Coppice's two processes. */
    void (*on_measured)(struct meter_waiter *waiter, uint64_t taken_at, struct usage own);
};

struct meter *meter_open(struct daemon *daemon, struct launcher *launcher);
void meter_close(struct meter *meter);

/* Calls back after a measurement that begins no sooner than now. Waiters share one. */
void meter_measure(struct meter *meter, struct meter_waiter *waiter);
/* A worker's, as of the last measurement or its last end. */
struct usage meter_read(const struct meter *meter, const struct node *worker);

#endif
