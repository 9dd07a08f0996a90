/* Which servers to use and how to log in, from the command line and the environment. */
#ifndef NATS_DIAL_H
#define NATS_DIAL_H

#include <nats/nats.h>

#include "client/verb.h"

/*
 * Fills in `options`, and lists the servers in `where` with no credentials. Nothing else about a
 * URL may be printed. Returns an outcome, having said what is wrong.
 */
int dial_prepare(const struct invocation *invocation, natsOptions *options, struct buf *where);

/* What libnats last said on this thread, without its place in libnats's source. */
const char *dial_last_error(natsStatus status);

#endif
