/* Descriptors and timers for messages. Each may be closed at any moment, even from its own
 * callback. */
#ifndef DAEMON_MESSAGES_IO_H
#define DAEMON_MESSAGES_IO_H

#include <stdbool.h>
#include <uv.h>

#include "base/buf.h"

/* A non-blocking descriptor, which it owns. An error on it counts as every event. */
struct descriptor;

/* Null, with the descriptor closed, if it cannot be watched. */
struct descriptor *descriptor_open(uv_loop_t *loop, int fd);
/* What an earlier supervisor gave to descriptor_keep(), still kept; or null. `note` may be null. */
struct descriptor *descriptor_take(uv_loop_t *loop, uint64_t *note, const char *kind,
                                   uint64_t number);
int descriptor_fd(const struct descriptor *descriptor);

/* The rest of these do nothing to a null descriptor. */
void descriptor_give_to(struct descriptor *descriptor, void (*on_events)(void *owner, int events),
                        void *owner);
/* `events` are libuv's. */
void descriptor_watch(struct descriptor *descriptor, int events);
/* The keeper holds it too, until it is let go or closed. */
void descriptor_keep(struct descriptor *descriptor, uint64_t note, const char *kind,
                     uint64_t number);
void descriptor_let_go(struct descriptor *descriptor);
void descriptor_close(struct descriptor **descriptor);

enum transfer { TRANSFER_SOME, TRANSFER_NONE, TRANSFER_ENDED };

/* One read, of a size that follows the traffic, so that a quiet peer costs little memory. */
enum transfer descriptor_read(struct descriptor *descriptor, struct buf *in, size_t most);
/* Writes and consumes as much as there is room for. */
enum transfer descriptor_write(struct descriptor *descriptor, struct buf *out);

/* An alarm that is cheap to set again for every message. A zeroed one is off. */
struct reminder {
    struct alarm *alarm;
    uint64_t at; /* 0 while it is not set */
    void (*ring)(void *owner);
    void *owner;
};

/* Microseconds on the monotonic clock. */
uint64_t now_us(void);
/*
 * Rings once, by `at`; UINT64_MAX turns it off. It may ring early, since an earlier time that is
 * already set is kept: `ring` must look at the clock, and set it again.
 */
void reminder_set(struct reminder *reminder, uv_loop_t *loop, uint64_t at,
                  void (*ring)(void *owner), void *owner);
void reminder_close(struct reminder *reminder);

#endif
