/*
 * Sweeping expired keys out of the file, with one timer for the earliest. A handler never sees an
 * expired key, swept or not, so a sweep may come late.
 */
#include "../clock.h"
#include "store.h"

enum {
    KEYS_PER_SWEEP = 1024,
    SWEEP_GAP_MS = 250, /* so that keys which expire close together share a commit */
    RETRY_MS = 5000,
};

static void sweep(void *context)
{
    struct store *store = context;
    store->sweep_timer = 0;
    if (store->runtime->stop_asked)
        return;

    /* The key that this timer was set for has often been given more time, or swept by another. */
    uint64_t now = wall_ms();
    file_begin(store->file, ACCESS_READ);
    uint64_t next = file_next_expiry(store->file);
    int error = batch_end_transaction(store);
    if (!error && next && next <= now) {
        file_begin(store->file, ACCESS_WRITE);
        file_sweep(store->file, now, KEYS_PER_SWEEP);
        next = file_next_expiry(store->file);
        error = batch_end_transaction(store);
        file_checkpoint_if_due(store->file);
    }
    bool is_behind = next && next <= now;
    store->sweep_pause_ms = error ? RETRY_MS : is_behind ? 0 : SWEEP_GAP_MS;
    expiry_consider(store, error ? now : next);
}

void expiry_consider(struct store *store, uint64_t at_ms)
{
    if (!at_ms || at_ms == NO_EXPIRY || (store->sweep_timer > 0 && store->sweep_for_ms <= at_ms))
        return;
    uint64_t now = wall_ms(), wait = at_ms > now ? at_ms - now : 0;
    if (wait < store->sweep_pause_ms)
        wait = store->sweep_pause_ms;
    if (store->sweep_timer > 0 && store->sweep_for_ms <= now + wait)
        return;
    if (store->sweep_timer > 0)
        coppice_cancel(store->runtime, store->sweep_timer);
    store->sweep_for_ms = now + wait;
    store->sweep_timer = coppice_after(store->runtime, wait, sweep, store);
}

void expiry_inherit(struct store *store)
{
    file_begin(store->file, ACCESS_READ);
    uint64_t next = file_next_expiry(store->file);
    expiry_consider(store, batch_end_transaction(store) < 0 ? wall_ms() : next);
}
