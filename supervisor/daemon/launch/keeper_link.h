/* The supervisor's side of os/keeper.h, and the signals that reach the supervisor directly. */
#ifndef DAEMON_LAUNCH_KEEPER_LINK_H
#define DAEMON_LAUNCH_KEEPER_LINK_H

#include "daemon/launch/watch.h"
#include "os/keeper.h"

struct keeper_handlers {
    void *context;
    /* `pkill coppice` reaches both processes, so one signal may come by both ways. */
    void (*on_signal)(void *context, int signal, bool through_keeper);
    void (*on_hangup)(void *context);
    void (*on_lost)(void *context);
};

struct keeper_link {
    struct keeper *keeper;
    struct watcher *watcher;
    struct watch relay, signals;
    bool is_lost;
    struct keeper_handlers handlers;
    /* Set by whoever orders sweeps. */
    void (*on_gone)(void *context, int pid, const char *left);
    void *gone_context;
};

/* Returns 0 or a negative errno. Close it either way. */
int keeper_link_open(struct keeper_link *link, struct keeper *keeper, struct watcher *watcher,
                     const struct keeper_handlers *handlers);
void keeper_link_close(struct keeper_link *link);

void keeper_link_send(struct keeper_link *link, struct relay_message message);

#endif
