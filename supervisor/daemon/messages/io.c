#include "daemon/messages/io.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "daemon/alarm.h"
#include "daemon/kept.h"
#include "daemon/watch.h"

enum { SMALLEST_READ = 512, LARGEST_READ = 128 * 1024 };

struct descriptor {
    struct watch watch;
    bool is_kept;
    size_t read_size;
    void (*on_events)(void *owner, int events);
    void *owner;
};

static void on_ready(struct watch *watch)
{
    struct descriptor *descriptor = CONTAINER_OF(watch, struct descriptor, watch);
    descriptor->on_events(descriptor->owner, watch->ready);
}

struct descriptor *descriptor_open(uv_loop_t *loop, int fd)
{
    struct descriptor *descriptor = xmalloc(sizeof *descriptor);
    *descriptor = (struct descriptor){.read_size = SMALLEST_READ};
    if (watch_open(loop, &descriptor->watch, fd, 0, on_ready) == 0)
        return descriptor;
    free(descriptor);
    return NULL;
}

struct descriptor *descriptor_take(uv_loop_t *loop, uint64_t *note, const char *kind,
                                   uint64_t number)
{
    int fd = kept_take(note, "%s %" PRIu64, kind, number);
    struct descriptor *descriptor = fd < 0 ? NULL : descriptor_open(loop, fd);
    if (descriptor)
        descriptor->is_kept = true;
    else
        kept_drop(fd);
    return descriptor;
}

void descriptor_keep(struct descriptor *descriptor, uint64_t note, const char *kind,
                     uint64_t number)
{
    if (!descriptor)
        return;
    descriptor->is_kept = true;
    kept_hold(descriptor->watch.fd, note, "%s %" PRIu64, kind, number);
}

void descriptor_let_go(struct descriptor *descriptor)
{
    if (!descriptor || !descriptor->is_kept)
        return;
    descriptor->is_kept = false;
    kept_drop(descriptor->watch.fd);
}

void descriptor_give_to(struct descriptor *descriptor, void (*on_events)(void *owner, int events),
                        void *owner)
{
    if (!descriptor)
        return;
    descriptor->on_events = on_events;
    descriptor->owner = owner;
}

int descriptor_fd(const struct descriptor *descriptor)
{
    return descriptor->watch.fd;
}

void descriptor_watch(struct descriptor *descriptor, int events)
{
    if (descriptor)
        watch_change(&descriptor->watch, events);
}

void descriptor_close(struct descriptor **descriptor)
{
    if (!*descriptor)
        return;
    descriptor_let_go(*descriptor);
    watch_close(&(*descriptor)->watch);
    free(*descriptor);
    *descriptor = NULL;
}

static enum transfer transfer_of(ssize_t size)
{
    if (size > 0)
        return TRANSFER_SOME;
    return size < 0 && (errno == EAGAIN || errno == EINTR) ? TRANSFER_NONE : TRANSFER_ENDED;
}

enum transfer descriptor_read(struct descriptor *descriptor, struct buf *in, size_t most)
{
    size_t wanted = descriptor->read_size < most ? descriptor->read_size : most;
    ssize_t size = read_some(descriptor->watch.fd, wanted, in);
    if ((size_t)size == descriptor->read_size && descriptor->read_size < LARGEST_READ)
        descriptor->read_size *= 4;
    return transfer_of(size);
}

enum transfer descriptor_write(struct descriptor *descriptor, struct buf *out)
{
    if (out->length == 0)
        return TRANSFER_NONE;
    ssize_t size = write(descriptor->watch.fd, out->data, out->length);
    enum transfer transfer = transfer_of(size);
    if (size > 0)
        buf_consume(out, (size_t)size);
    buf_slacken(out);
    return transfer;
}

uint64_t now_us(void)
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
    uint64_t now = now_us();
    alarm_set(reminder->alarm, 1 + (at > now ? (at - now) / 1000 : 0));
}

void reminder_close(struct reminder *reminder)
{
    alarm_free(&reminder->alarm);
    reminder->at = 0;
}
