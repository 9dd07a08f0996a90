/*
 * Casts and dead letters on disk. A thread of its own commits one batch at a time, so all that
 * happens meanwhile goes into the next. The file is opened by the first batch that can, and
 * whatever the last supervisor left, however it ended, is taken up then.
 */
#ifndef DAEMON_STORE_STORE_H
#define DAEMON_STORE_STORE_H

#include <uv.h>

#include "daemon/store/batch.h"
#include "daemon/store/marks.h"
#include "os/state_dir.h"

struct store;

/* Whether an earlier run has left one. */
bool store_exists(const struct state_dir *dir);
NEVER_NULL struct store *store_open(uv_loop_t *loop, struct state_dir *dir,
                                    void (*on_done)(void *owner), void *owner);
/* Whether it has taken up what the last run left, so that casts may have been fetched. */
bool store_is_recovered(const struct store *store);
/* Before the first batch, after an upgrade from such a one: what it had fetched is ours now. */
void store_resume(struct store *store);
/* No batch may be under way. The loop's next turn frees the rest. */
void store_close(struct store *store);

/* The batch, with all that it points to, is the store's until on_done(). */
void store_begin(struct store *store, struct store_batch *batch);
/* Waits for the batch that is under way, if any, and calls on_done(). */
void store_await(struct store *store);
/* They are the loop's to set and write, for the casts that it has fetched. */
struct marks *store_marks(struct store *store);

#endif
