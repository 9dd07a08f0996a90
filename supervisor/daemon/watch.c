#include "daemon/watch.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/fd.h"

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = poll->data;
    if (status < 0) {
        watch->wanted = 0; /* libuv has stopped it */
        events = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
    }
    watch->ready = (uint8_t)events;
    watch->on_ready(watch);
}

int watch_begin(uv_loop_t *loop, struct watch *watch, int fd, int events,
                void (*on_ready)(struct watch *watch))
{
    *watch = (struct watch){fd, .on_ready = on_ready, .poll = xmalloc(sizeof *watch->poll)};
    int error = uv_poll_init(loop, watch->poll, fd);
    if (error) {
        free(watch->poll);
        *watch = NO_WATCH;
        return error;
    }
    watch->poll->data = watch;
    watch_change(watch, events);
    return 0;
}

void watch_change(struct watch *watch, int events)
{
    if (watch->fd < 0 || watch->wanted == events)
        return;
    watch->wanted = (uint8_t)events;
    uv_poll_start(watch->poll, events, on_poll);
}

static void free_poll(uv_handle_t *poll)
{
    free(poll);
}

int watch_end(struct watch *watch)
{
    int fd = watch->fd;
    if (fd >= 0)
        uv_close((uv_handle_t *)watch->poll, free_poll);
    watch->fd = -1;
    return fd;
}

int watch_open(uv_loop_t *loop, struct watch *watch, int fd, int events,
               void (*on_ready)(struct watch *watch))
{
    int error = watch_begin(loop, watch, fd, events, on_ready);
    if (error)
        fd_close(&fd);
    return error;
}

void watch_close(struct watch *watch)
{
    int fd = watch_end(watch);
    fd_close(&fd);
}
