/*
 * A worker inside a libuv loop, with no thread of the library's. A message is a number of
 * milliseconds, and the reply comes from a libuv timer after that long.
 */
#include <coppice.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void on_time(uv_timer_t *timer)
{
    struct coppice_message *message = timer->data;
    coppice_replyf(message, "slept %.*s ms", (int)message->body.size, message->body.data);
    uv_close((uv_handle_t *)timer, free_handle);
}

static void sleep_for(struct coppice_message *message, void *loop)
{
    char digits[16], *end;
    snprintf(digits, sizeof digits, "%.*s", (int)message->body.size, message->body.data);
    unsigned long ms = strtoul(digits, &end, 10);
    uv_timer_t *timer = *end || end == digits ? NULL : malloc(sizeof *timer);
    if (!timer) {
        coppice_fail(message, "send a number of milliseconds");
        return;
    }
    uv_timer_init(loop, timer);
    timer->data = coppice_defer(message);
    uv_timer_start(timer, on_time, ms, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    if (coppice_step(poll->data) < 0)
        uv_stop(poll->loop);
}

static void on_terminate(uv_signal_t *signal, int number)
{
    (void)number;
    coppice_stop(signal->data);
}

/* A timer that is still there outlasted the stop. */
static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (uv_is_closing(handle))
        return;
    if (handle->type == UV_TIMER)
        coppice_fail(handle->data, "the worker has stopped");
    uv_close(handle, handle->type == UV_TIMER ? free_handle : NULL);
}

int main(void)
{
    uv_loop_t *loop = uv_default_loop();
    struct coppice *runtime = coppice_open(&(struct coppice_options){.threading = COPPICE_INVOKER});
    if (!runtime)
        errx(1, "%s", coppice_error());
    struct coppice_actor sleeper = {sleep_for, loop, coppice_main_mailbox(runtime), false};
    if (coppice_serve(runtime, &sleeper))
        errx(1, "%s", coppice_error());

    uv_poll_t poll = {.data = runtime};
    uv_signal_t terminate = {.data = runtime};
    uv_poll_init(loop, &poll, coppice_fd(runtime));
    uv_poll_start(&poll, UV_READABLE, on_readable);
    uv_signal_init(loop, &terminate);
    uv_signal_start(&terminate, on_terminate, SIGTERM);
    uv_run(loop, UV_RUN_DEFAULT);

    uv_walk(loop, close_handle, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    if (coppice_close(runtime))
        errx(1, "%s", coppice_error());
    return 0;
}
