/*
 * Threads for calls that may block. There are one or two, and more only while jobs wait behind
 * those, so a stuck disk holds up no other log. libuv's pool is fixed in size and joined at exit.
 */
#ifndef DAEMON_LOG_WRITERS_H
#define DAEMON_LOG_WRITERS_H

#include <pthread.h>
#include <uv.h>

#include "base/list.h"

struct write_job {
    struct list link;
    uint64_t queued_at;
    pthread_t thread; /* while `is_running`; the lock guards both */
    bool is_running;
    void (*work)(struct write_job *job); /* on a writer thread */
    void (*done)(struct write_job *job); /* on the loop */
};

struct writers;

struct writers *writers_create(uv_loop_t *loop);
void writers_submit(struct writers *writers, struct write_job *job, uint64_t now);
/* Has a call in which the job is blocked right now fail with EINTR, if that call can. */
void writers_interrupt(struct writers *writers, struct write_job *job);
/* Adds a thread if one is needed. Returns when to call again, or UINT64_MAX. */
uint64_t writers_tend(struct writers *writers, uint64_t now);
/* Jobs that are outstanding never finish, and what they use must be left as it is. */
void writers_close(struct writers *writers);

#endif
