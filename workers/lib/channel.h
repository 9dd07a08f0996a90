/*
 * The connection to Coppice, and the sender, the agent that writes to it. A worker inherits its
 * channel. Any other program dials the control socket when it first needs to, and after a loss.
 */
#ifndef LIB_CHANNEL_H
#define LIB_CHANNEL_H

#include "runtime.h"
#include "wire/message.h"

struct channel *channel_new(struct coppice *runtime);
/* Takes over the worker's channel, if this process was given one. */
int channel_inherit(struct channel *channel);
void channel_free(struct channel *channel);

bool channel_is_inherited(const struct channel *channel);
/* 0, or an error that says that only a library worker may do `deed`. */
int channel_check_inherited(const struct channel *channel, const char *deed);
/* For the receiver to read; negative while there is no connection. */
int channel_fd(const struct channel *channel);

/* These three need the runtime's lock. Only the receiver hangs up. */
int channel_connect(struct channel *channel);
void channel_hang_up(struct channel *channel);
/* Nudge the sender afterwards. Without a connection the message is dropped. */
void channel_queue(struct channel *channel, const struct wire_message *message);

void channel_send(struct channel *channel, const struct wire_message *message);
/* Between these, what this thread sends does not wake the sender, and so leaves in one write. */
void channel_cork(struct channel *channel);
void channel_uncork(struct channel *channel);
void channel_answer(struct channel *channel, uint64_t id, const struct coppice_result *result);

int sender_step(struct coppice *runtime, bool nudged);

static inline struct bytes to_wire(struct coppice_bytes bytes)
{
    return (struct bytes){bytes.data, bytes.size};
}

static inline struct coppice_bytes from_wire(struct bytes bytes)
{
    return coppice_data(bytes.size ? bytes.data : "", bytes.size);
}

#endif
