/* Feeds each router its casts from disk, only a little ahead of its routees. */
#include <inttypes.h>

#include "daemon/messages/casts.h"

enum { MOST_AHEAD = 8192, BURIED_AT_ONCE = 512 };

struct fetched_cast {
    struct list in_unsent;
    struct spool *spool;
    int64_t id;
    size_t slot;
    struct stored_cast *contents; /* null while the router has it */
};

#define CAST_OF(entry) CONTAINER_OF(entry, struct fetched_cast, in_unsent)

struct spool *spool_of(struct casts *casts, const char *name)
{
    struct spool *spool = table_get_name(&casts->spools, name);
    if (!spool) {
        spool = xcalloc(1, sizeof *spool);
        spool->casts = casts;
        letterbox_open(&spool->letterbox, casts->messaging, name);
        spool->sender = sender_open_store(casts->messaging->dispatcher, spool);
        list_init(&spool->in_active);
        list_init(&spool->casters);
        list_init(&spool->unsent);
        table_put_name(&casts->spools, spool->letterbox.name, spool);
    }
    list_append_once(&casts->active, &spool->in_active);
    return spool;
}

struct target *spool_target(struct spool *spool)
{
    struct messaging *messaging = spool->casts->messaging;
    if (messaging->is_closed)
        return NULL;
    if (spool->target_generation == messaging->generation)
        return spool->target;
    struct buf reason = {0};
    spool->target = target_find(messaging, spool->letterbox.name, &(enum fault){0}, &reason);
    spool->target_generation = messaging->generation;
    buf_free(&reason);
    if (spool->target)
        letterbox_set_file(&spool->letterbox, spool->target->letterbox.path);
    return spool->target;
}

/* ---- One cast ---- */

static struct fetched_cast *put_in_slot(struct spool *spool, int64_t id, size_t slot)
{
    struct fetched_cast *cast = xmalloc(sizeof *cast);
    *cast = (struct fetched_cast){.spool = spool, .id = id, .slot = slot};
    spool->fetched++;
    return spool->casts->slots.items[slot] = cast;
}

static void put_unsent(struct fetched_cast *cast, struct stored_cast *contents)
{
    struct list *unsent = &cast->spool->unsent, *next = unsent;
    if (!list_is_empty(unsent) && cast->id < CAST_OF(unsent->next)->id)
        next = unsent->next;
    while (next->prev != unsent && CAST_OF(next->prev)->id > cast->id)
        next = next->prev;
    list_append(next, &cast->in_unsent);
    cast->contents = contents;
    cast->spool->unsent_count++;
}

/* The caller frees the contents. */
static struct stored_cast *take_unsent(struct fetched_cast *cast)
{
    struct stored_cast *contents = cast->contents;
    list_remove(&cast->in_unsent);
    cast->contents = NULL;
    cast->spool->unsent_count--;
    return contents;
}

/* Its slot stays taken until its row is gone. */
static void forget(struct fetched_cast *cast)
{
    cast->spool->fetched--;
    cast->spool->ended_lately++;
    cast->spool->casts->slots.items[cast->slot] = NULL;
    free(cast);
}

static void end(struct fetched_cast *cast)
{
    casts_end(cast->spool->casts, cast->id, cast->slot);
    forget(cast);
}

void spool_on_news(void *owner, const struct cast_news *news)
{
    struct spool *spool = owner;
    struct casts *casts = spool->casts;
    struct fetched_cast *cast = casts->slots.items[news->id];
    switch (news->kind) {
    case CAST_TRIED:
        marks_set(store_marks(casts->store), cast->slot,
                  (struct mark){.cast = cast->id, .attempts = news->attempts});
        break;
    case CAST_RETURNED:
        put_unsent(cast, stored_cast_make(cast->id, news->attempts, news->key, news->body));
        casts->has_work = true;
        break;
    case CAST_DONE:
        end(cast);
        break;
    }
}

void spools_give_up(struct casts *casts, uint64_t slot, struct stored_letter *letter)
{
    struct fetched_cast *cast = casts->slots.items[slot];
    letter->cast = cast->id;
    letter->slot = cast->slot;
    forget(cast);
}

/* ---- All of them ---- */

void spool_take_fetched(struct spool *spool)
{
    struct casts *casts = spool->casts;
    VEC_EACH (contents, &spool->work.fetched) {
        if (casts->free_slots.count == 0) {
            VEC_PUSH(&casts->free_slots, casts->slots.count);
            VEC_PUSH(&casts->slots, NULL);
        }
        size_t slot = casts->free_slots.items[--casts->free_slots.count];
        spool->last_fetched = (*contents)->id;
        put_unsent(put_in_slot(spool, (*contents)->id, slot), *contents);
    }
    VEC_FREE(&spool->work.fetched);
}

static void bury_unsent(struct spool *spool)
{
    char *reason =
        xasprintf("%s was removed, or takes no messages any more", spool->letterbox.name);
    LIST_EACH (it, &spool->unsent) {
        struct stored_cast *contents = take_unsent(CAST_OF(it));
        letterbox_post(&spool->letterbox, &(struct dead_letter){.fault = FAULT_STOPPED,
                                                                .reason = bytes_of(reason),
                                                                .key = contents->key,
                                                                .body = contents->body,
                                                                .attempts = contents->attempts,
                                                                .is_unheard = true,
                                                                .is_stored = true,
                                                                .id = CAST_OF(it)->slot});
        free(contents);
    }
    free(reason);
}

static bool may_send(struct spool *spool, const struct target *target)
{
    return router_has_routees(target->router) && sender_load(spool->sender)->blocked == 0;
}

void spool_feed(struct spool *spool)
{
    struct target *target = spool_target(spool);
    if (!target && spool->unsent_count > 0)
        bury_unsent(spool);
    while (target && spool->unsent_count > 0 && may_send(spool, target)) {
        size_t slot = CAST_OF(spool->unsent.next)->slot;
        struct stored_cast *contents = take_unsent(CAST_OF(spool->unsent.next));
        sender_submit(spool->sender, target->router,
                      &(struct submission){.kind = SEND_CAST,
                                           .id = slot,
                                           .key = contents->key,
                                           .body = contents->body,
                                           .attempts = contents->attempts});
        free(contents);
    }
}

void spool_note_pace(struct spool *spool)
{
    spool->pace = spool->ended_lately > spool->pace / 2 ? spool->ended_lately : spool->pace / 2;
    spool->ended_lately = 0;
}

/* No more than keeps the routees at work, since a power cut puts each fetched cast in doubt. */
size_t spool_wanted(struct spool *spool)
{
    if (spool->waiting + spool->receipts.count == 0)
        return 0;
    const struct target *target = spool_target(spool);
    if (!target)
        return BURIED_AT_ONCE;
    if (spool->unsent_count > 0 || !may_send(spool, target))
        return 0;
    const struct router_counters *counters = router_counters(target->router);
    size_t ahead = 3 * (spool->ended_lately > spool->pace ? spool->ended_lately : spool->pace);
    /* Those in line are all for busy routees, as when one key is slow. */
    if (counters->queued > 0 && counters->busy < counters->up &&
        router_load(target->router).busy < counters->up)
        ahead += 2 * spool->fetched;
    size_t most =
        2 * (counters->slots ? counters->slots : 1) + (ahead < MOST_AHEAD ? ahead : MOST_AHEAD);
    return most > spool->fetched ? most - spool->fetched : 0;
}

bool spool_has_sent(const struct spool *spool, int64_t id)
{
    if (sender_load(spool->sender)->blocked > 0)
        return false;
    if (spool->unsent_count > 0)
        return CAST_OF(spool->unsent.next)->id > id;
    return spool->waiting == 0 || spool->last_fetched >= id;
}

size_t spool_purge(struct spool *spool)
{
    sender_withdraw_blocked(spool->sender);
    size_t count = spool->unsent_count;
    LIST_EACH (it, &spool->unsent) {
        free(take_unsent(CAST_OF(it)));
        end(CAST_OF(it));
    }
    spool->work.purges = spool->waiting > 0;
    return count;
}

bool spool_is_burying(struct spool *spool)
{
    return spool->waiting + spool->unsent_count > 0 && !spool_target(spool);
}

void spool_report(struct spool *spool)
{
    const struct target *target = spool_target(spool);
    if (target)
        router_set_stored(target->router, spool->waiting + spool->unsent_count +
                                              sender_load(spool->sender)->blocked);
    if (spool->waiting + spool->fetched + spool->unwritten_bytes > 0 || spool->is_committing ||
        !list_is_empty(&spool->casters))
        return;
    list_remove(&spool->in_active);
    spool->pace = spool->ended_lately = 0;
}

static void warn_of_removal(struct spool *spool, const struct spec *spec, struct buf *remarks)
{
    const struct target *target = spool_target(spool);
    const struct node *node =
        target ? tree_find(daemon_tree(target->messaging->daemon), target->name) : NULL;
    const struct section *section =
        spec_find(spec, node ? node->section->name : spool->letterbox.name);
    if (!target ||
        (section && (section->kind == SECTION_ROUTER || section->protocol != PROTOCOL_NONE)))
        return;
    const struct router_counters *counters = router_counters(target->router);
    uint64_t count = spool->waiting + spool->fetched;
    count -= counters->held < spool->fetched ? counters->held : spool->fetched;
    if (count > 0)
        buf_printf(remarks,
                   "%s: warning: %s goes away, so its %" PRIu64 " waiting cast%s; "
                   "`coppicectl dead-letters --retry %s --to NAME` sends such letters on\n",
                   spec->given_path, target->name, count,
                   count == 1 ? " becomes a dead letter" : "s become dead letters", target->name);
}

void messaging_remark_on_reload(struct messaging *messaging, const struct spec *spec,
                                struct buf *remarks)
{
    struct casts *casts = messaging->casts;
    const char *old = tree_spec(daemon_tree(casts->messaging->daemon))->state_dir;
    if (strcmp(old ? old : "", spec->state_dir ? spec->state_dir : "") != 0)
        buf_printf(
            remarks,
            "%s: warning: a new `state_dir` takes effect when Coppice next starts; move what "
            "is in the old one while Coppice is stopped\n",
            spec->given_path);
    LIST_EACH (it, &casts->active)
        warn_of_removal(CONTAINER_OF(it, struct spool, in_active), spec, remarks);
}

void spool_free(struct spool *spool)
{
    LIST_EACH (it, &spool->unsent) {
        free(CAST_OF(it)->contents);
        free(CAST_OF(it));
    }
    sender_close(spool->sender);
    letterbox_close(&spool->letterbox);
    free(spool);
}

/* ---- An upgrade ---- */

static const struct field spool_fields[] = {
    NUMBER_FIELD("waiting", struct spool, waiting),
    NUMBER_FIELD("waiting_bytes", struct spool, waiting_bytes),
    NUMBER_FIELD("last_added", struct spool, last_added),
    NUMBER_FIELD("last_fetched", struct spool, last_fetched),
    NUMBER_FIELD("pace", struct spool, pace),
    {0},
};

static void pack_cast(const struct fetched_cast *cast, struct buf *out)
{
    const struct stored_cast *contents = cast->contents;
    record_begin(out, "fetched");
    record_put_text(out, "spool", cast->spool->letterbox.name);
    record_put_number(out, "cast", (uint64_t)cast->id);
    record_put_number(out, "slot", cast->slot);
    if (contents)
        submission_save(&(struct submission){SEND_CAST, .key = contents->key,
                                             .body = contents->body,
                                             .attempts = contents->attempts},
                        out);
    record_end(out);
}

void spools_pack(struct casts *casts, struct buf *out)
{
    size_t cursor = 0;
    for (struct spool *spool; (spool = table_next(&casts->spools, &cursor));) {
        record_begin(out, "spool");
        record_put_text(out, "spool", spool->letterbox.name);
        record_put_number(out, "unheard", spool->letterbox.unheard);
        record_put_fields(out, spool_fields, spool);
        sender_save(spool->sender, out);
        record_end(out);
        LIST_EACH (it, &spool->unsent)
            pack_cast(CAST_OF(it), out);
        casters_pack(spool, out);
    }
    VEC_EACH (cast, &casts->slots)
        if (*cast && !(*cast)->contents)
            pack_cast(*cast, out);
}

void spool_unpack(struct spool *spool, const struct record *record, struct revival *revival)
{
    record_get_fields(record, spool_fields, spool);
    letterbox_count_unheard(&spool->letterbox, record_number(record, "unheard"));
    sender_restore(spool->sender, record, revival);
}

void spool_unpack_cast(struct spool *spool, const struct record *record)
{
    struct submission what = submission_restore(record);
    struct fetched_cast *cast =
        put_in_slot(spool, (int64_t)record_number(record, "cast"), record_number(record, "slot"));
    if (what.body.data)
        put_unsent(cast, stored_cast_make(cast->id, what.attempts, what.key, what.body));
}
