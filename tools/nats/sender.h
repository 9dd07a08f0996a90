/* The calling side: turns requests into jobs, and gives each request one answer. */
#ifndef NATS_SENDER_H
#define NATS_SENDER_H

#include "nats/queue.h"
#include "wire/client.h"

/* How requests and answers are spelled for the sender's client. */
struct dialect {
    bool (*take)(struct client *client, struct wire_message *request);
    void (*put)(struct buf *out, const struct wire_message *answer);
    bool is_worker; /* it says READY=1 */
};

/*
 * Runs on an attached queue until all is answered, nobody listens, or a signal comes, which it
 * returns. Calls that are still open are then withdrawn. `*breakage`, which the caller frees, says
 * why the link broke, or is null.
 */
int sender_run(struct queue *queue, struct client *client, const struct dialect *dialect,
               char **breakage);

#endif
