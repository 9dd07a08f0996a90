/*
 * `call`, `cast` and `map` are coppicectl's own code. Where that expects a daemon, it is given a
 * thread that answers message frames from the queue.
 */
#ifndef NATS_GATEWAY_H
#define NATS_GATEWAY_H

#include "client/verb.h"

/* For `program.connect`. */
int gateway_connect(struct invocation *invocation);
/* Waits until what the verb left open is withdrawn, and passes its outcome on. */
int gateway_finish(struct invocation *invocation, int outcome);

#endif
