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

/* A batch ends at whichever of these comes first. */
enum { BATCH_MAX_TURNS = 4096, BATCH_MAX_BYTES = 8 * 1024 * 1024, BATCH_MAX_MS = 20 };

struct batch {
    struct store *store;
    struct jobs turns, replaced;
    bool writes;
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
    if (!turn->request)
        service_of(turn->shelf)->round_turns--;
    return turn;
}

static void begin(struct store *store, enum access access)
{
    int64_t epoch = file_begin(store->file, access);
    if (epoch == store->epoch)
        return;
    store->epoch = epoch;
    /* Another process may have asked for maintenance, and then ended. */
    VEC_EACH (service, &store->services)
        maintenance_consider(*service, (*service)->code.maintenance_ms);
}

static int run_handlers(struct batch *batch)
{
    struct store *store = batch->store;
    uint64_t deadline = coarse_ns() + (uint64_t)BATCH_MAX_MS * NS_PER_MS;
    size_t count = 0, bytes = 0;
    begin(store, ACCESS_READ);
    do {
        struct turn *turn = next_waiting(store);
        jobs_push(&batch->turns, &turn->in_queue);
        struct document *document = cache_take(&store->cache, turn->shelf, turn->message.key);
        turn->document = document;
        document_refresh(document, store->file, store->epoch);
        turn_run(turn, store->file);
        batch->writes |= !change_is_empty(&document->change);
        const struct revision *current = document_current(document);
        bytes += turn->answer.length + (current ? current->size : 0);
    } while (store->waiting.first && ++count < BATCH_MAX_TURNS && bytes < BATCH_MAX_BYTES &&
             coarse_ns() < deadline);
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

static void post_batch(struct store *store);

static void run_batch(struct job *job, bool undone)
{
    (void)undone;
    struct store *store = CONTAINER_OF(job, struct store, batch_job);
    struct batch batch = {.store = store};
    if (store->runtime->phase == PHASE_STOPPED) {
        while (store->waiting.first)
            turn_settle(next_waiting(store), -ECANCELED, "the runtime stopped first");
        store->batch_is_posted = false;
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
    VEC_EACH (service, &store->services)
        maintenance_continue(*service);
    store->batch_is_posted = false;
    if (store->waiting.first)
        post_batch(store);
}

/* It runs behind the messages that are in the mailbox now, and so takes them all in. */
static void post_batch(struct store *store)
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
    post_batch(store);
}
