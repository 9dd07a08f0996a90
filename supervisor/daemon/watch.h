/* libuv's poll handles, for holders that may be freed from anywhere. Events are libuv's. */
#ifndef DAEMON_WATCH_H
#define DAEMON_WATCH_H

#include <stdint.h>
#include <uv.h>

struct watch {
    int fd; /* -1 while nothing is watched */
    uint8_t wanted;
    uint8_t ready; /* in on_ready. An error counts as every event, and leaves none wanted. */
    void (*on_ready)(struct watch *watch);
    uv_poll_t *poll;
};

#define NO_WATCH ((struct watch){.fd = -1})

/* Makes `fd` non-blocking. The watch must not move afterwards. Returns 0 or a negative errno. */
int watch_begin(uv_loop_t *loop, struct watch *watch, int fd, int events,
                void (*on_ready)(struct watch *watch));
/* These two are harmless while nothing is watched. The second returns the descriptor, or -1. */
void watch_change(struct watch *watch, int events);
int watch_end(struct watch *watch);

/* The same for a watch that owns its descriptor, which it takes over even on failure. */
int watch_open(uv_loop_t *loop, struct watch *watch, int fd, int events,
               void (*on_ready)(struct watch *watch));
void watch_close(struct watch *watch);

#endif
