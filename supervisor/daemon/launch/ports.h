/*
 * The supervisor's side of `port`: which processes a section's front should use, and what it
 * reports of them. Both are whole states, so a new supervisor or a new front needs nothing from the
 * last.
 */
#ifndef DAEMON_LAUNCH_PORTS_H
#define DAEMON_LAUNCH_PORTS_H

#include "daemon/launch/launcher.h"

/* Requests, or under `port_mode = tcp`, connections. */
struct traffic {
    uint64_t active, waiting, total, failed;
};

/* One that is `ending` never opens again. */
struct process_order {
    uint64_t launch;
    uint16_t port;
    bool is_open, is_ending;
};

struct process_report {
    uint64_t launch;
    struct traffic traffic;
    bool is_drained; /* the front knows that it is ending, and it has no request left */
};

typedef VEC(struct process_order) process_orders;
typedef VEC(struct process_report) process_reports;

/* `changed` hears of each section whose orders may differ from before. Null ends that. */
void ports_watch(struct launcher *launcher, void (*changed)(void *context, const char *name),
                 void *context);
void ports_list_orders(const struct launcher *launcher, const char *name, process_orders *orders);
/* False if `pid` is no front of that section. */
bool ports_take_report(struct launcher *launcher, const char *name, int pid, struct traffic traffic,
                       const process_reports *reports);

/* That of a section with `port`, or of one of its routees. */
struct traffic ports_traffic(const struct launcher *launcher, const struct node *node);
/* The $PORT of a launch, or 0. */
uint16_t ports_private(const struct launcher *launcher, uint64_t launch);

#endif
