#include "daemon/pump/io.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"

enum { SMALLEST_READ = 512, LARGEST_READ = 128 * 1024 };

struct tap {
    uv_poll_t poll;
    int fd, events;
    bool is_kept;
    size_t read_size;
    void (*on_events)(void *owner, int events);
    void *owner;
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

struct tap *tap_open(uv_loop_t *loop, int fd)
{
    struct tap *tap = xmalloc(sizeof *tap);
    *tap = (struct tap){.fd = fd, .read_size = SMALLEST_READ};
    if (uv_poll_init(loop, &tap->poll, fd) == 0)
        return tap;
    close(fd);
    free(tap);
    return NULL;
}

struct tap *tap_take(uv_loop_t *loop, uint64_t *note, const char *kind, uint64_t number)
{
    int fd = kept_take(note, "%s %" PRIu64, kind, number);
    struct tap *tap = fd < 0 ? NULL : tap_open(loop, fd);
    if (tap)
        tap->is_kept = true;
    else
        kept_drop(fd);
    return tap;
}

void tap_keep(struct tap *tap, uint64_t note, const char *kind, uint64_t number)
{
    if (!tap)
        return;
    tap->is_kept = true;
    kept_hold(tap->fd, note, "%s %" PRIu64, kind, number);
}

void tap_let_go(struct tap *tap)
{
    if (!tap || !tap->is_kept)
        return;
    tap->is_kept = false;
    kept_drop(tap->fd);
}

void tap_give_to(struct tap *tap, void (*on_events)(void *owner, int events), void *owner)
{
    if (!tap)
        return;
    tap->on_events = on_events;
    tap->owner = owner;
}

int tap_fd(const struct tap *tap)
{
    return tap->fd;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct tap *tap = CONTAINER_OF(poll, struct tap, poll);
    if (status < 0) {
        tap->events = 0; /* libuv has stopped it */
        events = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
    }
    tap->on_events(tap->owner, events);
}

void tap_watch(struct tap *tap, int events)
{
    if (!tap || tap->events == events)
        return;
    tap->events = events;
    uv_poll_start(&tap->poll, events, on_poll);
}

void tap_close(struct tap **tap)
{
    if (!*tap)
        return;
    uv_close((uv_handle_t *)&(*tap)->poll, free_handle);
    tap_let_go(*tap);
    close((*tap)->fd);
    *tap = NULL;
}

static enum transfer transfer_of(ssize_t size)
{
    if (size > 0)
        return TRANSFER_SOME;
    return size < 0 && (errno == EAGAIN || errno == EINTR) ? TRANSFER_NONE : TRANSFER_ENDED;
}

enum transfer tap_read(struct tap *tap, struct buf *in, size_t most)
{
    size_t wanted = tap->read_size < most ? tap->read_size : most;
    ssize_t size = read(tap->fd, buf_reserve(in, wanted), wanted);
    if (size > 0)
        buf_commit(in, (size_t)size);
    if ((size_t)size == tap->read_size && tap->read_size < LARGEST_READ)
        tap->read_size *= 4;
    return transfer_of(size);
}

enum transfer tap_write(struct tap *tap, struct buf *out)
{
    if (out->length == 0)
        return TRANSFER_NONE;
    ssize_t size = write(tap->fd, out->data, out->length);
    enum transfer transfer = transfer_of(size);
    if (size > 0)
        buf_consume(out, (size_t)size);
    buf_slacken(out);
    return transfer;
}

uint64_t pump_clock(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

static void on_alarm(void *context)
{
    struct reminder *reminder = context;
    reminder->at = 0;
    reminder->ring(reminder->owner);
}

void reminder_set(struct reminder *reminder, uv_loop_t *loop, uint64_t at,
                  void (*ring)(void *owner), void *owner)
{
    if (at == UINT64_MAX) {
        reminder_close(reminder);
        return;
    }
    if (reminder->at != 0 && reminder->at <= at)
        return;
    *reminder = (struct reminder){
        reminder->alarm ? reminder->alarm : alarm_new(loop, on_alarm, reminder), at, ring, owner};
    uint64_t now = pump_clock();
    alarm_set(reminder->alarm, 1 + (at > now ? (at - now) / 1000 : 0));
}

void reminder_close(struct reminder *reminder)
{
    alarm_free(&reminder->alarm);
    reminder->at = 0;
}
