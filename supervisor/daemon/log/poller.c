#include "daemon/log/poller.h"

#include <errno.h>
#include <stddef.h>

int poller_open(struct poller *poller)
{
    poller->fd = epoll_create1(EPOLL_CLOEXEC);
    return poller->fd < 0 ? -errno : 0;
}

int poller_add(struct poller *poller, int fd, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(poller->fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void poller_change(struct poller *poller, int fd, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    epoll_ctl(poller->fd, EPOLL_CTL_MOD, fd, &event);
}

void poller_remove(struct poller *poller, int fd, const struct watch *watch)
{
    epoll_ctl(poller->fd, EPOLL_CTL_DEL, fd, NULL);
    for (int i = 0; i < EVENTS_PER_TURN; i++)
        if (poller->turn[i].data.ptr == watch)
            poller->turn[i].data.ptr = NULL;
}

void poller_turn(struct poller *poller, int timeout_ms)
{
    /* The kernel rotates what stays ready, so a flood starves nobody. */
    int count = epoll_wait(poller->fd, poller->turn, EVENTS_PER_TURN, timeout_ms);
    for (int i = 0; i < count; i++) {
        struct watch *watch = poller->turn[i].data.ptr;
        if (watch)
            watch->on_event(watch, poller->turn[i].events);
    }
}
