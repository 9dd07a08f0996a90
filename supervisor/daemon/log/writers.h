/*
 * Threads for calls that may block. There are one or two, and more only while jobs wait behind
 * those, so a stuck disk holds up no other log. libuv's pool is fixed in size and joined at exit.
 */
#ifndef DAEMON_LOG_WRITERS_H
#define DAEMON_LOG_WRITERS_H

#include "base/list.h"
#include "daemon/log/poller.h"

struct job {
    struct list link;
    uint64_t queued_at;
    void (*work)(struct job *job); /* on a writer thread */
    void (*done)(struct job *job); /* from the poller */
};

struct writers;

/* Null, with errno, if descriptors ran out. */
struct writers *writers_create(struct poller *poller);
void writers_submit(struct writers *writers, struct job *job, uint64_t now);
/* Adds a thread if one is needed. Returns when to call again, or UINT64_MAX. */
uint64_t writers_tend(struct writers *writers, uint64_t now);
/* No job may be outstanding. */
void writers_free(struct writers *writers);

#endif
