#include "document.h"

#include <stdlib.h>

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
    return !change->newest && !change->erases && change->wish == WISH_NONE;
}

void change_discard(struct change *change)
{
    free_revisions(change->newest);
    *change = (struct change){0};
}

struct state_key document_key(const struct document *document)
{
    return (struct state_key){document->shelf->service, {document->key, document->key_size}};
}

const struct revision *document_current(const struct document *document)
{
    const struct change *change = &document->change;
    return change->newest || change->erases ? change->newest : document->stored;
}

/* The version alone would miss a document that was erased and made again. */
static bool are_same(const struct revision *a, const struct revision *b)
{
    if (!a || !b)
        return a == b;
    return a->version == b->version && a->size == b->size && !memcmp(a->data, b->data, a->size);
}

bool document_refresh(struct document *document, struct state_file *file, int64_t epoch)
{
    if (document->epoch == epoch)
        return false;
    struct revision *stored = file_read(file, document_key(document));
    bool differs = !are_same(stored, document->stored);
    free(document->stored);
    document->stored = stored;
    document->epoch = file_is_ok(file) ? epoch : NO_EPOCH;
    return differs;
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
    *change = (struct change){0};
}

void document_write(const struct document *document, struct state_file *file)
{
    const struct change *change = &document->change;
    struct state_key key = document_key(document);
    uint64_t kept = document->shelf->versions;
    uint64_t newest = change->newest ? change->newest->version : 0;
    if (change->erases)
        file_remove_through(file, key, INT64_MAX);
    else if (document->stored && newest > kept)
        file_remove_through(file, key, newest - kept);
    for (const struct revision *revision = change->newest; revision && kept--;
         revision = revision->older)
        file_write(file, key, revision);
    if (change->wish != WISH_NONE)
        file_set_maintained(file, key, change->wish == WISH_MAINTAINED);
}

static size_t cost_of(const struct document *document)
{
    size_t stored = document->stored ? sizeof *document->stored + document->stored->size : 0;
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
            (struct document){.shelf = shelf, .epoch = NO_EPOCH, .key_size = (uint32_t)key.size};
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
        free(document->stored);
        free(document);
    }
}

static void keep_change(struct document *document)
{
    struct change *change = &document->change;
    if (!change->newest && !change->erases)
        return;
    free(document->stored);
    document->stored = change->newest;
    if (document->stored) {
        change->newest = document->stored->older;
        document->stored->older = NULL;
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
