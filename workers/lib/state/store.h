/*
 * Keyed state: the services of one runtime, which share a file, a cache and a mailbox. All of it
 * belongs to that mailbox once the runtime runs.
 */
#ifndef LIB_STATE_STORE_H
#define LIB_STATE_STORE_H

#include "../runtime.h"
#include "base/vec.h"
#include "turn.h"

struct service {
    struct store *store;
    struct coppice_service code;
    struct shelf shelf;

    enum { ROUND_NONE, ROUND_TIMED, ROUND_UNDER_WAY } round;
    struct buf round_from; /* the first key that the round has yet to visit */
};

struct store {
    struct coppice *runtime;
    struct coppice_mailbox *mailbox;
    struct state_file *file;
    VEC(struct service *) services;
    struct cache cache;

    struct jobs waiting; /* turns */
    struct job batch_job;
    bool batch_is_posted;
    int64_t epoch;
    int reported_error;

    int64_t sweep_timer;                   /* positive while one is set */
    uint64_t sweep_for_ms, sweep_pause_ms; /* when it fires, and the least wait for the next */

    _Atomic uint64_t updates, commits, conflicts, cached_keys, cached_bytes;
};

static inline struct service *service_of(struct shelf *shelf)
{
    return CONTAINER_OF(shelf, struct service, shelf);
}

/* Has a batch run soon, with the turns that wait and the next keys of each round. */
void batch_post(struct store *store);
/* Queues a turn for the next batch. */
void batch_add(struct store *store, struct turn *turn);
/* Ends a transaction, and reports its failure once. One that will last stops the runtime. */
int batch_end_transaction(struct store *store);

/* Some key may want maintenance: finds out in `ms`, unless a round is coming anyway. */
void maintenance_consider(struct service *service, uint64_t ms);
/* In a batch: visits the next keys of a round, if one is under way, until `visit` has had enough.
 */
void maintenance_continue(struct service *service, key_visitor *visit, void *context);

/* Some key expires at this Unix time: sweeps then, unless a sweep comes sooner. Takes 0 for none.
 */
void expiry_consider(struct store *store, uint64_t at_ms);
/* Between batches: considers the earliest expiry in the file. */
void expiry_inherit(struct store *store);

#endif
