/* Tells the supervisor above us, be it systemd or another Coppice, how the tree is doing. */
#ifndef DAEMON_UPSTREAM_H
#define DAEMON_UPSTREAM_H

#include "daemon/daemon.h"

enum upstream_phase { UPSTREAM_ABSENT, UPSTREAM_BOOTING, UPSTREAM_READY, UPSTREAM_STOPPING };

struct upstream {
    struct daemon *daemon;
    enum upstream_phase phase;
    bool is_nested; /* under another Coppice */
    bool is_review_due;
    bool is_status_unknown; /* an earlier supervisor may have told one */
    uint64_t opened_at;
    struct buf status; /* as last told */
    struct alarm *review, *ping;
    uint64_t ping_ms;
};

/* Subscribes to effects, if there is a $NOTIFY_SOCKET. */
void upstream_open(struct upstream *upstream, struct daemon *daemon);
void upstream_close(struct upstream *upstream);

/* Call it as a reload begins, and when the last that is under way has ended. */
void upstream_on_reload(struct upstream *upstream, bool is_done);

#endif
