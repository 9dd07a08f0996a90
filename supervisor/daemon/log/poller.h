/*
 * An epoll set that the loop watches as one descriptor. It costs no handle for each pipe, serves
 * only a few pipes each turn, and can run by itself for the final flush.
 */
#ifndef DAEMON_LOG_POLLER_H
#define DAEMON_LOG_POLLER_H

#include <stdint.h>
#include <sys/epoll.h>

enum { EVENTS_PER_TURN = 4 };

struct watch {
    void (*on_event)(struct watch *watch, uint32_t events);
};

struct poller {
    int fd;
    struct epoll_event turn[EVENTS_PER_TURN];
};

/* These two return 0 or a negative errno. */
int poller_open(struct poller *poller);
int poller_add(struct poller *poller, int fd, struct watch *watch, uint32_t events);
/* With no events, a hang-up is still reported. */
void poller_change(struct poller *poller, int fd, struct watch *watch, uint32_t events);
/* The watch may be freed at once, even from within another's handler. */
void poller_remove(struct poller *poller, int fd, const struct watch *watch);
void poller_turn(struct poller *poller, int timeout_ms);

#endif
