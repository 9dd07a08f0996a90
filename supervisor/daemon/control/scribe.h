/* One visit to the file of wire/incidents.h, on a thread of its own. */
#ifndef DAEMON_CONTROL_SCRIBE_H
#define DAEMON_CONTROL_SCRIBE_H

#include <pthread.h>
#include <uv.h>

#include "os/state_dir.h"
#include "wire/incidents.h"

/* What one visit knows of the file, for the next. Zeroed, the next reads the file first. */
struct bookmark {
    size_t size, kept_size;
};

struct scribe {
    /* The caller sets these, and leaves all alone until the visit is over. */
    struct buf ends; /* lines to add; with none, nothing is written or made */
    struct bookmark bookmark;
    bool wants_incidents;

    struct incidents incidents; /* with the new ends, if wanted */
    struct buf error;           /* empty if all went well */

    struct state_dir *dir;
    uv_async_t *_Atomic bell;
    pthread_t thread;
};

/* Rings the bell when it is over. False, with `error`, if it is over already. */
bool scribe_start(struct scribe *scribe, struct state_dir *dir, uv_async_t *bell);
/* Whether it is over, which scribe_await() then confirms at once. */
bool scribe_is_done(struct scribe *scribe);
/* False if the disk is still keeping it. It then rings no bell, and must never be freed. */
bool scribe_await(struct scribe *scribe, unsigned seconds);
void scribe_free(struct scribe *scribe);

#endif
