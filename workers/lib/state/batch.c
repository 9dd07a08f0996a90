/*
 * Group commit. A batch runs its handlers on a snapshot that is newer than its messages, so they
 * never read stale state, and takes the write lock only to store what they did. Handlers whose key
 * another process changed in between then run again, under the lock.
 */
#include <errno.h>

#include "../channel.h"
#include "../clock.h"
#include "../mailbox.h"
#include "store.h"

/* A batch's messages end at whichever of these comes first, and so do its keys of each round. */
enum { BATCH_MAX_TURNS = 4096, BATCH_MAX_BYTES = 8 * 1024 * 1024, BATCH_MAX_MS = 20 };
/* Messages wait behind a round's keys. */
enum { ROUND_MAX_TURNS = 256 };

struct batch {
    struct store *store;
    struct jobs turns, replaced;
    bool writes;
};

/* What a batch may still spend on its messages, or on one round. */
struct allowance {
    size_t turns, bytes;
    uint64_t deadline;
};

struct visit {
    struct batch *batch;
    struct service *service;
    struct allowance allowance;
};

static size_t size_of(const struct turn *turn)
{
    return turn->message.key.size + turn->message.body.size;
}

int batch_end_transaction(struct store *store)
{
    int error = file_end(store->file);
    if (error && file_is_unusable(store->file))
        runtime_fail(store->runtime, error, file_error_text(store->file));
    else if (error && error != store->reported_error)
        error_print("%s", file_error_text(store->file));
    if (error)
        store->reported_error = error;
    return error;
}

static struct turn *next_waiting(struct store *store)
{
    struct turn *turn = turn_of(jobs_pop(&store->waiting));
    store->mailbox->messages--;
    store->mailbox->bytes -= size_of(turn);
    return turn;
}

static void begin(struct store *store, enum access access)
{
    int64_t epoch = file_begin(store->file, access);
    if (epoch == store->epoch)
        return;
    store->epoch = epoch;
    /* Another process may have asked for maintenance or an expiry, and then ended. */
    VEC_EACH (service, &store->services)
        maintenance_consider(*service, (*service)->code.maintenance_ms);
    expiry_consider(store, file_next_expiry(store->file));
}

static struct allowance allow(size_t turns)
{
    return (struct allowance){turns, BATCH_MAX_BYTES,
                              coarse_ns() + (uint64_t)BATCH_MAX_MS * NS_PER_MS};
}

/* Says whether there is room for another turn. */
static bool spend(struct allowance *allowance, size_t bytes)
{
    allowance->bytes -= bytes < allowance->bytes ? bytes : allowance->bytes;
    return --allowance->turns && allowance->bytes && coarse_ns() < allowance->deadline;
}

static void join(struct batch *batch, struct turn *turn)
{
    struct store *store = batch->store;
    jobs_push(&batch->turns, &turn->in_queue);
    turn->document = cache_take(&store->cache, turn->shelf, turn->message.key);
    document_refresh(turn->document, store->file, store->epoch);
}

/* Returns how many bytes the turn keeps in memory. */
static size_t note_effects(struct batch *batch, const struct turn *turn)
{
    batch->writes |= !change_is_empty(&turn->document->change);
    const struct revision *current = document_current(turn->document);
    return turn->answer.length + (current ? current->size : 0);
}

/* Maintenance leaves most keys as they are. Those never enter the batch, or the cache. */
static bool maintain_key(struct coppice_bytes key, const struct revision *revision, void *context)
{
    struct visit *visit = context;
    struct turn *turn = turn_for_maintenance(&visit->service->code, &visit->service->shelf, key);
    if (!turn_call(turn, revision)) {
        turn_settle(turn, 0, "");
        return spend(&visit->allowance, 0);
    }
    join(visit->batch, turn);
    turn_apply(turn);
    return spend(&visit->allowance, note_effects(visit->batch, turn));
}

static int run_handlers(struct batch *batch)
{
    struct store *store = batch->store;
    begin(store, ACCESS_READ);
    /* Rounds go first, while the snapshot that they read is all that there is to know of a key. */
    VEC_EACH (service, &store->services)
        maintenance_continue(*service, maintain_key,
                             &(struct visit){batch, *service, allow(ROUND_MAX_TURNS)});
    struct allowance allowance = allow(BATCH_MAX_TURNS);
    for (bool has_room = true; has_room && store->waiting.first;) {
        struct turn *turn = next_waiting(store);
        join(batch, turn);
        turn_run(turn, store->file);
        has_room = spend(&allowance, note_effects(batch, turn));
    }
    return batch_end_transaction(store);
}

/* Writes the documents that are in this use, and says whether that left any overtaken. */
static bool write_documents(struct store *store, enum document_use use)
{
    bool any_overtaken = false;
    LIST_EACH (entry, &store->cache.in_batch) {
        struct document *document = CONTAINER_OF(entry, struct document, link);
        struct service *service = service_of(document->shelf);
        if (document->use != use)
            continue;
        if (!document_write(document, store->file, store->epoch)) {
            change_discard(&document->change);
            document->use = DOCUMENT_OVERTAKEN;
            store->conflicts++;
            any_overtaken = true;
        }
        if (document->change.wish == WISH_MAINTAINED)
            maintenance_consider(service, service->code.maintenance_ms);
        expiry_consider(store, document->change.expires_ms);
    }
    return any_overtaken;
}

static void run_overtaken_again(struct batch *batch)
{
    struct jobs first_tries = batch->turns;
    batch->turns = (struct jobs){0};
    for (struct turn *turn; (turn = turn_of(jobs_pop(&first_tries)));) {
        if (turn->document->use == DOCUMENT_OVERTAKEN) {
            jobs_push(&batch->replaced, &turn->in_queue);
            turn = turn_replace(turn);
            turn_run(turn, batch->store->file);
        }
        jobs_push(&batch->turns, &turn->in_queue);
    }
}

static int commit(struct batch *batch)
{
    struct store *store = batch->store;
    begin(store, ACCESS_WRITE);
    if (write_documents(store, DOCUMENT_IN_BATCH)) {
        run_overtaken_again(batch);
        write_documents(store, DOCUMENT_OVERTAKEN);
    }
    int error = batch_end_transaction(store);
    if (error)
        return error;

    uint64_t updates = 0;
    for (struct job *job = batch->turns.first; job; job = job->next)
        updates += turn_of(job)->updated;
    store->updates += updates;
    store->commits++;
    store->reported_error = 0;
    return 0;
}

static void settle_all(struct jobs *turns, int error, const char *reason)
{
    for (struct turn *turn; (turn = turn_of(jobs_pop(turns)));)
        turn_settle(turn, error, reason);
}

static void run_batch(struct job *job, bool undone)
{
    (void)undone;
    struct store *store = CONTAINER_OF(job, struct store, batch_job);
    struct batch batch = {.store = store};
    store->batch_is_posted = false;
    if (store->runtime->phase == PHASE_STOPPED) {
        while (store->waiting.first)
            turn_settle(next_waiting(store), -ECANCELED, "the runtime stopped first");
        return;
    }

    int error = run_handlers(&batch);
    if (!error && batch.writes)
        error = commit(&batch);
    cache_end_batch(&store->cache, !error);
    store->cached_keys = store->cache.count;
    store->cached_bytes = store->cache.idle_bytes;
    /* Replies that leave together free the window together, so the next batch is as large. */
    channel_cork(store->runtime->channel);
    settle_all(&batch.replaced, -ECANCELED, "");
    settle_all(&batch.turns, error, file_error_text(store->file));
    channel_uncork(store->runtime->channel);

    file_checkpoint_if_due(store->file);
    if (store->waiting.first)
        batch_post(store);
}

/* It runs behind the messages that are in the mailbox now, and so takes them all in. */
void batch_post(struct store *store)
{
    if (store->batch_is_posted)
        return;
    store->batch_is_posted = true;
    store->batch_job.run = run_batch;
    mailbox_post(store->mailbox, &store->batch_job);
}

void batch_add(struct store *store, struct turn *turn)
{
    jobs_push(&store->waiting, &turn->in_queue);
    /* It still counts against the mailbox's limits, so that senders feel a slow disk. */
    store->mailbox->messages++;
    store->mailbox->bytes += size_of(turn);
    batch_post(store);
}
