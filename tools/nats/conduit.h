/* Buffered reading and writing that never waits, on one socket or on two pipes. */
#ifndef NATS_CONDUIT_H
#define NATS_CONDUIT_H

#include <poll.h>

#include "wire/message.h"

struct conduit {
    int from, to;
    struct buf in, out;
    size_t scanned;
    bool has_ended;  /* nothing more will come */
    bool is_deaf;    /* nothing more can be written */
    bool is_garbled; /* what came made no sense */
};

struct conduit conduit_on(int from, int to);
void conduit_close(struct conduit *conduit);

/* Writes what it can, and says what to wait for. */
void conduit_watch(struct conduit *conduit, bool wants_input, struct pollfd fds[2]);
/* Reads, if the wait found that there is something. */
void conduit_read(struct conduit *conduit, const struct pollfd fds[2]);
/* The next frame, which lasts until the next read. One that is no message ends the conduit. */
bool conduit_take_frame(struct conduit *conduit, struct wire_message *message);

#endif
