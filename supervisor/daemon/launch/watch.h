/*
 * Descriptor watches that end at once, with no close callback, so that whatever holds one can be
 * freed from anywhere. A watch is also a tenth of the size of a uv_poll_t.
 */
#ifndef DAEMON_LAUNCH_WATCH_H
#define DAEMON_LAUNCH_WATCH_H

#include <stdint.h>
#include <sys/epoll.h>
#include <uv.h>

struct watcher;

struct watch {
    int fd; /* -1 while nothing is watched */
    void (*on_ready)(struct watch *watch);
};

#define NO_WATCH ((struct watch){.fd = -1})

/* Null if descriptors ran out. */
struct watcher *watcher_open(uv_loop_t *loop);
void watcher_close(struct watcher *watcher);

/* Takes over `fd`, even on failure. `events` are epoll's. Returns 0 or a negative errno. */
int watch_open(struct watcher *watcher, struct watch *watch, int fd, uint32_t events,
               void (*on_ready)(struct watch *watch));
void watch_change(struct watcher *watcher, struct watch *watch, uint32_t events);
/* Closes the descriptor. Harmless on a watch that has none. */
void watch_close(struct watcher *watcher, struct watch *watch);

#endif
