/* Lending the caller's terminal to a worker. */
#ifndef COPPICECTL_ATTACH_H
#define COPPICECTL_ATTACH_H

#include "wire/client.h"

/*
 * Takes over `client`, which is connected to `target`, and returns an outcome, with any reason in
 * `error`. With a deadline it stays until then, even if its input ends.
 */
int attach(struct client *client, const struct wire_target *target, const char *name,
           struct buf *error);

#endif
