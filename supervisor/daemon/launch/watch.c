#include "daemon/launch/watch.h"

#include <fcntl.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "os/fd.h"

/* After an error libuv has stopped the handle. The holder meets that error in its own next call. */
static void on_poll(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct watch *watch = poll->data;
    watch->on_ready(watch);
}

int watch_open(uv_loop_t *loop, struct watch *watch, int fd, int events,
               void (*on_ready)(struct watch *watch))
{
    *watch = (struct watch){fd, on_ready, xmalloc(sizeof *watch->poll)};
    int flags = fcntl(fd, F_GETFL);
    int error = uv_poll_init(loop, watch->poll, fd);
    if (error) {
        free(watch->poll);
        fd_close(&watch->fd);
        return error;
    }
    /* libuv has made it non-blocking, which a worker that shares a socket would see. */
    if (!(flags & O_NONBLOCK))
        fcntl(fd, F_SETFL, flags);
    watch->poll->data = watch;
    watch_change(watch, events);
    return 0;
}

void watch_change(struct watch *watch, int events)
{
    if (watch->fd >= 0)
        uv_poll_start(watch->poll, events, on_poll);
}

static void free_poll(uv_handle_t *poll)
{
    free(poll);
}

void watch_close(struct watch *watch)
{
    if (watch->fd < 0)
        return;
    uv_close((uv_handle_t *)watch->poll, free_poll);
    fd_close(&watch->fd);
}
