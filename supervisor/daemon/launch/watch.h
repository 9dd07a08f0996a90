/* libuv's poll handles, for holders that may be freed from anywhere. */
#ifndef DAEMON_LAUNCH_WATCH_H
#define DAEMON_LAUNCH_WATCH_H

#include <uv.h>

struct watch {
    int fd; /* -1 while nothing is watched */
    void (*on_ready)(struct watch *watch);
    uv_poll_t *poll;
};

#define NO_WATCH ((struct watch){.fd = -1})

/* Takes over `fd`, even on failure. `events` are libuv's. Returns 0 or a negative errno. */
int watch_open(uv_loop_t *loop, struct watch *watch, int fd, int events,
               void (*on_ready)(struct watch *watch));
void watch_change(struct watch *watch, int events);
/* Closes the descriptor. Harmless on a watch that has none. */
void watch_close(struct watch *watch);

#endif
