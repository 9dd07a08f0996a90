/*
 * What each worker listens on. Only a request makes it look, and only a socket that it has not
 * seen before makes it search the workers' descriptors, which a thread does.
 */
#ifndef DAEMON_CONTROL_LISTENING_H
#define DAEMON_CONTROL_LISTENING_H

#include <jansson.h>

#include "base/list.h"
#include "daemon/launch/launcher.h"

struct listening;

/* list_remove() on `entry` withdraws it. */
struct listening_waiter {
    struct list entry;
    void (*on_known)(struct listening_waiter *waiter);
};

/* With `is_first`, no worker has started yet. */
struct listening *listening_open(struct daemon *daemon, struct launcher *launcher, bool is_first);
void listening_close(struct listening *listening);

/* Calls back, usually at once, when what follows is no older than this call. */
void listening_look(struct listening *listening, struct listening_waiter *waiter);
/* A new array of addresses, or null if there is none. */
json_t *listening_of(const struct listening *listening, const struct node *node);

#endif
