/* libuv polls on the heap, so that whatever holds one can be freed without waiting for its close.
 */
#ifndef DAEMON_LOG_HANDLE_H
#define DAEMON_LOG_HANDLE_H

#include <stdlib.h>
#include <uv.h>

#include "base/alloc.h"

/* It does not keep the loop alive, and makes `fd` non-blocking. Returns 0 or a negative errno. */
static inline int poll_open(uv_poll_t **poll, uv_loop_t *loop, int fd, void *data)
{
    uv_poll_t *made = xmalloc(sizeof *made);
    int error = uv_poll_init(loop, made, fd);
    if (error) {
        free(made);
        return error;
    }
    made->data = data;
    uv_unref((uv_handle_t *)made);
    *poll = made;
    return 0;
}

static inline void handle_free(uv_handle_t *handle)
{
    free(handle);
}

/* Leaves the descriptor open, and `*poll` null. */
static inline void poll_close(uv_poll_t **poll)
{
    uv_close((uv_handle_t *)*poll, handle_free);
    *poll = NULL;
}

#endif
