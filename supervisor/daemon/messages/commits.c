/* Gathers what must go to disk into batches, and hands out what came of each. */
#include "daemon/messages/casts.h"

enum {
    /* Of dead letters that have yet to be written. */
    CHOKING_BYTES = 4 * 1024 * 1024,
    MOST_LETTER_BYTES = 256 * 1024 * 1024,
};

#define SPOOL_OF(entry) CONTAINER_OF(entry, struct spool, in_active)

struct casts *casts_open(struct messaging *messaging)
{
    struct casts *casts = xcalloc(1, sizeof *casts);
    casts->messaging = messaging;
    casts->dir = daemon_state_dir(messaging->daemon);
    list_init(&casts->active);
    casts->is_recovering = casts->is_unread = store_exists(casts->dir);
    casts->has_work = casts->is_recovering;
    return casts;
}

bool casts_have_work(const struct casts *casts)
{
    return casts->has_work;
}

void casts_end(struct casts *casts, int64_t id, size_t slot)
{
    marks_set(store_marks(casts->store), slot, (struct mark){.cast = id, .is_done = true});
    VEC_PUSH(&casts->ended, (struct ended_cast){id, slot});
}

/* ---- Dead letters that have yet to be written ---- */

static size_t letter_size(const struct stored_letter *kept)
{
    return sizeof *kept + kept->letter.reason.size + kept->letter.key.size + kept->letter.body.size;
}

/* The letter of a stored cast is never dropped. Its spool stops fetching instead. */
static void drop_oldest_letters(struct casts *casts, size_t bytes_to_keep)
{
    size_t kept = 0;
    VEC_EACH (letter, &casts->letters) {
        size_t size = letter_size(*letter);
        if ((*letter)->cast || casts->letter_bytes - size < bytes_to_keep) {
            casts->letters.items[kept++] = *letter;
            continue;
        }
        casts->letter_bytes -= size;
        casts->letters_dropped++;
        free(*letter);
    }
    casts->letters.count = kept;
}

void casts_keep_letter(struct casts *casts, struct stored_letter *letter)
{
    size_t most = casts->retry_at[PART_LETTERS] ? CHOKING_BYTES : MOST_LETTER_BYTES;
    size_t before = casts->letter_bytes, step = most / 4;
    VEC_PUSH(&casts->letters, letter);
    casts->letter_bytes += letter_size(letter);
    casts->has_work = true;
    if (casts->letter_bytes > most + step && casts->letter_bytes / step != before / step)
        drop_oldest_letters(casts, most);
}

/* Whether so many stored casts have failed, unwritten, that no more should be fetched. */
static bool is_choked(const struct casts *casts)
{
    size_t bytes = 0;
    for (size_t i = 0; casts->letter_bytes > CHOKING_BYTES && i < casts->letters.count; i++)
        bytes += casts->letters.items[i]->cast ? letter_size(casts->letters.items[i]) : 0;
    return bytes > CHOKING_BYTES;
}

/* ---- After a batch ---- */

static void on_retry_reminder(void *owner)
{
    struct casts *casts = owner;
    if (now_us() < casts->last_retry_at)
        reminder_set(&casts->retry_reminder, casts->messaging->loop, casts->last_retry_at,
                     on_retry_reminder, casts);
    messaging_stir(casts->messaging);
}

/* Only after a second without a failure, since a disk may hover at its limit. */
static void note_success(struct casts *casts)
{
    bool has_grown = casts->batch.letters.count > 0;
    VEC_EACH (work, &casts->batch.queues)
        has_grown |= (*work)->additions.length > 0;
    if (!casts->trouble || !has_grown || now_us() < casts->last_retry_at)
        return;
    notice("casts and dead letters are kept again");
    free(casts->trouble);
    casts->trouble = NULL;
}

static void note_errors(struct casts *casts)
{
    const struct store_batch *batch = &casts->batch;
    const char *error = NULL;
    uint64_t retry_at = now_us() + SECOND;
    for (int part = 0; part < PARTS; part++) {
        error = error ? error : batch->errors[part];
        casts->retry_at[part] = batch->errors[part] ? retry_at : 0;
    }
    if (!error) {
        note_success(casts);
        return;
    }
    casts->last_retry_at = retry_at;
    if (batch->may_mend)
        reminder_set(&casts->retry_reminder, casts->messaging->loop, retry_at, on_retry_reminder,
                     casts);
    if (casts->trouble && strcmp(casts->trouble, error) == 0)
        return;
    notice("casts and dead letters cannot be kept: %s", error);
    free(casts->trouble);
    casts->trouble = xstrdup(error);
}

/* Until now a crash would have brought the cast back, to fail again and be in the file twice. */
static void settle_letter(struct casts *casts, const struct stored_letter *kept)
{
    struct spool *spool = spool_of(casts, kept->target);
    spool_target(spool); /* which finds the file */
    letterbox_write(&spool->letterbox, kept);
    VEC_PUSH(&casts->free_slots, kept->slot);
}

static void settle_ends(struct casts *casts)
{
    struct store_batch *batch = &casts->batch;
    VEC_EACH (ended, &batch->ended) {
        if (batch->errors[PART_ENDS])
            VEC_PUSH(&casts->ended, *ended);
        else
            VEC_PUSH(&casts->free_slots, ended->slot);
    }
    if (!batch->errors[PART_LETTERS]) {
        VEC_EACH (letter, &batch->letters)
            if ((*letter)->cast)
                settle_letter(casts, *letter);
        return;
    }
    VEC_EACH (letter, &batch->letters)
        casts->letter_bytes += letter_size(*letter);
    VEC_EACH (letter, &casts->letters)
        VEC_PUSH(&batch->letters, *letter);
    VEC_FREE(&casts->letters);
    casts->letters = batch->letters;
    batch->letters = (letter_list){0};
}

static void on_committed(void *owner)
{
    struct casts *casts = owner;
    struct store_batch *batch = &casts->batch;
    messaging_stir(casts->messaging);
    casts->is_committing = casts->is_recovering = false;
    casts->is_unread &= batch->errors[PART_FETCHES] && batch->may_mend;
    note_errors(casts);
    settle_ends(casts);
    VEC_EACH (backlog, &batch->backlogs) {
        struct spool *spool = backlog->waiting ? spool_of(casts, backlog->name)
                                               : table_get_name(&casts->spools, backlog->name);
        if (!spool)
            continue;
        spool->waiting = backlog->waiting;
        spool->waiting_bytes = backlog->bytes;
        spool->last_added = backlog->last;
    }
    VEC_EACH (work, &batch->queues) {
        struct spool *spool = CONTAINER_OF(*work, struct spool, work);
        spool_take_fetched(spool);
        casters_answer(spool, batch->errors[PART_ADDITIONS]);
    }
    casts->guest.hear(casts->guest.context);
    VEC_EACH (work, &batch->queues) {
        struct spool *spool = CONTAINER_OF(*work, struct spool, work);
        buf_free(&spool->work.additions);
        spool->work = (struct queue_work){0};
        spool->is_committing = false;
    }
    store_batch_free(batch);
}

/* ---- Before one ---- */

static bool may_try(const struct casts *casts, enum part part)
{
    return !casts->retry_at[part] || casts->messaging->is_closed ||
           now_us() >= casts->retry_at[part];
}

static void join(struct spool *spool, bool may_fetch)
{
    size_t wanted = spool->work.purges || !may_fetch ? 0 : spool_wanted(spool);
    if (!wanted && !spool->receipts.count && !spool->work.purges)
        return;
    spool->is_committing = true;
    spool->work.name = spool->letterbox.name;
    spool->work.fetch_count = wanted;
    spool->work.additions = spool->additions;
    spool->additions = (struct buf){0};
    spool->committing_receipts = spool->receipts;
    spool->receipts = (receipt_list){0};
    VEC_PUSH(&spool->casts->batch.queues, &spool->work);
}

static void begin_batch(struct casts *casts)
{
    struct messaging *messaging = casts->messaging;
    struct store_batch *batch = &casts->batch;
    bool has_requests = !messaging->is_closed && casts->guest.join(casts->guest.context);
    bool may_fetch = !messaging->is_closed && may_try(casts, PART_FETCHES);
    may_fetch = may_fetch && !is_choked(casts);
    LIST_EACH (it, &casts->active)
        join(SPOOL_OF(it), may_fetch);
    if (!has_requests && batch->queues.count == 0 && !(casts->is_unread && may_fetch) &&
        !(casts->ended.count > 0 && may_try(casts, PART_ENDS)) &&
        !(casts->letters.count > 0 && may_try(casts, PART_LETTERS)))
        return;

    batch->ended = casts->ended;
    batch->letters = casts->letters;
    casts->ended = (end_list){0};
    casts->letters = (letter_list){0};
    casts->letter_bytes = casts->addition_bytes = 0;
    LIST_EACH (it, &casts->active)
        spool_note_pace(SPOOL_OF(it));
    if (!casts->store)
        casts->store = store_open(messaging->loop, casts->dir, on_committed, casts);
    casts->is_committing = true;
    store_begin(casts->store, batch);
}

void casts_advance(struct casts *casts)
{
    casts->has_work = false;
    LIST_EACH (it, &casts->active) {
        /* Before, so that a flood of casts cannot starve a call; after, for those just due. */
        casters_advance(SPOOL_OF(it));
        spool_feed(SPOOL_OF(it));
        casters_advance(SPOOL_OF(it));
    }
}

void casts_commit(struct casts *casts)
{
    if (!casts->is_committing && !casts->is_settling)
        begin_batch(casts);
    LIST_EACH (it, &casts->active)
        spool_report(SPOOL_OF(it));
    if (casts->store)
        marks_write(store_marks(casts->store));
}

void casts_close(struct casts *casts)
{
    if (casts->store)
        store_await(casts->store);
    LIST_EACH (it, &casts->active)
        casters_advance(SPOOL_OF(it));
    begin_batch(casts);
    if (casts->store) {
        store_await(casts->store);
        store_close(casts->store);
    }

    size_t cursor = 0;
    for (struct spool *spool; (spool = table_next(&casts->spools, &cursor));)
        spool_free(spool);
    table_free(&casts->spools);
    reminder_close(&casts->retry_reminder);
    letter_list_free(&casts->letters);
    VEC_FREE(&casts->ended);
    VEC_FREE(&casts->slots);
    VEC_FREE(&casts->free_slots);
    free(casts->trouble);
    free(casts);
}

/* ---- An upgrade. The next supervisor takes the fetched casts, and their marks, as they are. ----
 */

static const struct field letter_fields[] = {
    NUMBER_FIELD("fault", struct dead_letter, fault),
    NUMBER_FIELD("attempts", struct dead_letter, attempts),
    NUMBER_FIELD("unheard", struct dead_letter, is_unheard),
    NUMBER_FIELD("broadcast", struct dead_letter, is_broadcast),
    {0},
};

/* Batches go on at once, in case another party is not at rest and needs one. */
bool casts_settle(struct casts *casts)
{
    casts_stay(casts);
    casts->is_settling = casts->is_committing;
    return !casts->is_committing && !casts->is_recovering;
}

void casts_stay(struct casts *casts)
{
    casts->is_settling = false;
    messaging_stir(casts->messaging);
}

static void pack_letter(const struct stored_letter *kept, struct buf *out)
{
    record_begin(out, "letter");
    record_put_text(out, "target", kept->target);
    record_put_number(out, "time_ms", kept->time_ms);
    record_put_number(out, "cast", (uint64_t)kept->cast);
    record_put_number(out, "slot", kept->slot);
    record_put_fields(out, letter_fields, &kept->letter);
    record_put_bytes(out, "reason", kept->letter.reason);
    record_put_bytes(out, "key", kept->letter.key);
    record_put_bytes(out, "body", kept->letter.body);
    record_end(out);
}

void casts_pack(struct casts *casts, struct buf *out)
{
    if (casts->store)
        marks_write(store_marks(casts->store));
    record_begin(out, "casts");
    record_put_number(out, "recovered", casts->store && store_is_recovered(casts->store));
    record_put_number(out, "letters_dropped", casts->letters_dropped);
    record_put_number(out, "slots", casts->slots.count);
    record_put_numbers(out, "free_slots", casts->free_slots.items, casts->free_slots.count);
    record_end(out);
    VEC_EACH (ended, &casts->ended) {
        record_begin(out, "ended");
        record_put_number(out, "cast", (uint64_t)ended->id);
        record_put_number(out, "slot", ended->slot);
        record_end(out);
    }
    VEC_EACH (letter, &casts->letters)
        pack_letter(*letter, out);
    spools_pack(casts, out);
}

static void unpack_store(struct casts *casts, const struct record *record)
{
    casts->letters_dropped = record_number(record, "letters_dropped");
    for (uint64_t count = record_number(record, "slots"); count > 0; count--)
        VEC_PUSH(&casts->slots, NULL);
    for (size_t i = 0; i < record_count(record, "free_slots"); i++)
        VEC_PUSH(&casts->free_slots, record_number_at(record, "free_slots", i));
    if (!record_number(record, "recovered"))
        return;
    casts->is_recovering = false;
    casts->store = store_open(casts->messaging->loop, casts->dir, on_committed, casts);
    store_resume(casts->store);
}

static void unpack_letter(struct casts *casts, const struct record *record)
{
    struct dead_letter letter = {.reason = record_bytes(record, "reason"),
                                 .key = record_bytes(record, "key"),
                                 .body = record_bytes(record, "body")};
    record_get_fields(record, letter_fields, &letter);
    char *target = record_text(record, "target");
    struct stored_letter *kept =
        stored_letter_make(target, record_number(record, "time_ms"), &letter);
    kept->cast = (int64_t)record_number(record, "cast");
    kept->slot = record_number(record, "slot");
    casts_keep_letter(casts, kept);
    free(target);
}

void casts_unpack(struct casts *casts, const struct record *record, struct revival *revival)
{
    char *name = record_text(record, "spool");
    struct spool *spool = name ? spool_of(casts, name) : NULL;
    free(name);
    if (record_is(record, "casts"))
        unpack_store(casts, record);
    else if (record_is(record, "ended"))
        casts_end(casts, (int64_t)record_number(record, "cast"), record_number(record, "slot"));
    else if (record_is(record, "letter"))
        unpack_letter(casts, record);
    else if (spool && record_is(record, "spool"))
        spool_unpack(spool, record, revival);
    else if (spool && record_is(record, "fetched"))
        spool_unpack_cast(spool, record);
    else if (spool && record_is(record, "unstored"))
        casters_unpack(spool, record, revival);
}
