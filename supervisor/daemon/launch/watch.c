#include "daemon/launch/watch.h"

#include <errno.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "os/fd.h"

enum { BATCH = 64 };

struct watcher {
    uv_poll_t poll;
    int epoll_fd;
    int batch_size;
    struct epoll_event batch[BATCH];
};

static void free_watcher(uv_handle_t *handle)
{
    free(handle->data);
}

static void dispatch(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct watcher *watcher = poll->data;
    watcher->batch_size = epoll_wait(watcher->epoll_fd, watcher->batch, BATCH, 0);
    for (int i = 0; i < watcher->batch_size; i++) {
        struct watch *watch = watcher->batch[i].data.ptr;
        if (watch)
            watch->on_ready(watch);
    }
    watcher->batch_size = 0;
}

struct watcher *watcher_open(uv_loop_t *loop)
{
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (watcher->epoll_fd < 0 || uv_poll_init(loop, &watcher->poll, watcher->epoll_fd) < 0) {
        fd_close(&watcher->epoll_fd);
        free(watcher);
        return NULL;
    }
    watcher->poll.data = watcher;
    uv_poll_start(&watcher->poll, UV_READABLE, dispatch);
    return watcher;
}

void watcher_close(struct watcher *watcher)
{
    uv_close((uv_handle_t *)&watcher->poll, free_watcher);
    fd_close(&watcher->epoll_fd);
}

int watch_open(struct watcher *watcher, struct watch *watch, int fd, uint32_t events,
               void (*on_ready)(struct watch *watch))
{
    *watch = (struct watch){.fd = fd, .on_ready = on_ready};
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(watcher->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0)
        return 0;
    int error = errno;
    fd_close(&watch->fd);
    return -error;
}

void watch_change(struct watcher *watcher, struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    epoll_ctl(watcher->epoll_fd, EPOLL_CTL_MOD, watch->fd, &event);
}

void watch_close(struct watcher *watcher, struct watch *watch)
{
    if (watch->fd < 0)
        return;
    epoll_ctl(watcher->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    fd_close(&watch->fd);
    for (int i = 0; i < watcher->batch_size; i++) {
        if (watcher->batch[i].data.ptr == watch)
            watcher->batch[i].data.ptr = NULL;
    }
}
