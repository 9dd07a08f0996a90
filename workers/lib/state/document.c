#include "document.h"

#include <stdlib.h>

#include "../clock.h"

/* What a document costs beyond its own bytes: two allocations' headers, and its table's slots. */
enum { DOCUMENT_OVERHEAD = 2 * 16 + 3 * sizeof(struct table_slot) };

enum { NO_EPOCH = -2 };

static void free_revisions(struct revision *newest)
{
    while (newest) {
        struct revision *older = newest->older;
        free(newest);
        newest = older;
    }
}

bool change_is_empty(const struct change *change)
{
    return !change->newest && !change->erases && change->wish == WISH_NONE && !change->expires_ms;
}

void change_discard(struct change *change)
{
    free_revisions(change->newest);
    *change = (struct change){0};
}

void change_erase(struct change *change)
{
    change_discard(change);
    *change = (struct change){.erases = true, .wish = WISH_UNMAINTAINED, .expires_ms = NO_EXPIRY};
}

struct state_key document_key(const struct document *document)
{
    return (struct state_key){document->shelf->service, {document->key, document->key_size}};
}

const struct revision *document_current(const struct document *document)
{
    const struct change *change = &document->change;
    return change->newest || change->erases ? change->newest : document->stored.revision;
}

bool document_refresh(struct document *document, struct state_file *file, int64_t epoch)
{
    if (document->epoch == epoch)
        return false;
    bool differs = file_reread(file, document_key(document), &document->stored);
    document->epoch = file_is_ok(file) ? epoch : NO_EPOCH;
    return differs;
}

void document_expire_if_due(struct document *document)
{
    struct change *change = &document->change;
    uint64_t at_ms = change->expires_ms ? change->expires_ms : document->stored.expires_ms;
    if (at_ms && at_ms <= wall_ms())
        change_erase(change);
}

void document_apply(struct document *document, struct change *change)
{
    struct change *total = &document->change;
    if (change->erases) {
        change_discard(total);
        total->erases = true;
    }
    if (change->newest) {
        change->newest->older = total->newest;
        total->newest = change->newest;
    }
    if (change->wish != WISH_NONE)
        total->wish = change->wish;
    if (change->expires_ms)
        total->expires_ms = change->expires_ms;
    *change = (struct change){0};
}

/* Old versions take turns in the row's first slots, so each new one overwrites the oldest. */
static void write_history(const struct document *document, struct state_file *file)
{
    const struct change *change = &document->change;
    const struct revision *stored = change->erases ? NULL : document->stored.revision;
    int64_t id = document->stored.id;
    unsigned slots = document->shelf->versions - 1, left = slots;
    /* An earlier run may have kept more, or a row that was replaced by hand have had this id. */
    if (!stored || !document->trimmed)
        file_clear_slots_from(file, id, stored ? slots : 0);
    for (const struct revision *old = change->newest->older; old && left; old = old->older, left--)
        file_fill_slot(file, id, (unsigned)(old->version % slots), old);
    if (stored && left)
        file_fill_slot(file, id, (unsigned)(stored->version % slots), stored);
}

static bool write_current(struct document *document, struct state_file *file, int64_t epoch)
{
    const struct change *change = &document->change;
    struct state_key key = document_key(document);
    struct row *stored = &document->stored;
    bool replaces = change->newest && stored->revision && !change->erases;
    /* In a pool the epoch has nearly always moved on, but the document has not. */
    if (replaces && document->epoch != epoch &&
        file_update_if_same(file, key, *stored, change->newest)) {
        document->epoch = epoch;
        return true;
    }
    if (document_refresh(document, file, epoch))
        return false;
    if (change->erases)
        file_remove(file, key);
    if (replaces)
        file_update(file, stored->id, change->newest);
    else if (change->newest)
        stored->id = file_insert(file, key, change->newest);
    return true;
}

bool document_write(struct document *document, struct state_file *file, int64_t epoch)
{
    const struct change *change = &document->change;
    if (change_is_empty(change) || !file_is_ok(file))
        return true;
    if (!write_current(document, file, epoch))
        return false;
    if (change->newest)
        write_history(document, file);
    if (change->wish != WISH_NONE)
        file_set_maintained(file, document_key(document), change->wish == WISH_MAINTAINED);
    if (change->expires_ms)
        file_set_expiry(file, document_key(document), change->expires_ms);
    return true;
}

static size_t cost_of(const struct document *document)
{
    const struct revision *revision = document->stored.revision;
    size_t stored = revision ? sizeof *revision + revision->size : 0;
    return DOCUMENT_OVERHEAD + sizeof *document + document->key_size + stored;
}

void cache_init(struct cache *cache, size_t max_idle_bytes)
{
    *cache = (struct cache){.max_idle_bytes = max_idle_bytes};
    list_init(&cache->idle);
    list_init(&cache->in_batch);
}

struct document *cache_take(struct cache *cache, struct shelf *shelf, struct coppice_bytes key)
{
    struct document *document = table_get(&shelf->by_key, key.data, key.size);
    if (document && document->use != DOCUMENT_IDLE)
        return document;
    if (document) {
        list_remove(&document->link);
        cache->idle_bytes -= cost_of(document);
    } else {
        document = xmalloc(sizeof *document + key.size);
        *document =
            (struct document){.shelf = shelf, .epoch = NO_EPOCH, .key_size = (uint16_t)key.size};
        memcpy(document->key, key.data, key.size);
        table_put(&shelf->by_key, document->key, key.size, document);
        cache->count++;
    }
    document->use = DOCUMENT_IN_BATCH;
    list_append(&cache->in_batch, &document->link);
    return document;
}

static void evict_down_to(struct cache *cache, size_t bytes)
{
    LIST_EACH (entry, &cache->idle) {
        if (cache->idle_bytes <= bytes)
            return;
        struct document *document = CONTAINER_OF(entry, struct document, link);
        list_remove(entry);
        table_remove(&document->shelf->by_key, document->key, document->key_size);
        cache->idle_bytes -= cost_of(document);
        cache->count--;
        free(document->stored.revision);
        free(document);
    }
}

static void keep_change(struct document *document)
{
    struct change *change = &document->change;
    if (change->expires_ms)
        document->stored.expires_ms = change->expires_ms == NO_EXPIRY ? 0 : change->expires_ms;
    if (!change->newest && !change->erases)
        return;
    struct revision *newest = change->newest;
    free(document->stored.revision);
    document->stored.revision = newest;
    document->trimmed = true;
    if (newest) {
        change->newest = newest->older;
        newest->older = NULL;
    }
}

void cache_end_batch(struct cache *cache, bool committed)
{
    LIST_EACH (entry, &cache->in_batch) {
        struct document *document = CONTAINER_OF(entry, struct document, link);
        if (committed)
            keep_change(document);
        else
            document->epoch = NO_EPOCH;
        change_discard(&document->change);
        document->use = DOCUMENT_IDLE;
        list_remove(entry);
        list_append(&cache->idle, entry);
        cache->idle_bytes += cost_of(document);
    }
    evict_down_to(cache, cache->max_idle_bytes);
}

void cache_free(struct cache *cache)
{
    evict_down_to(cache, 0);
}
