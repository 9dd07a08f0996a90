/* Documents in memory: what the file holds, what a batch has changed, and which go idle first. */
#ifndef LIB_STATE_DOCUMENT_H
#define LIB_STATE_DOCUMENT_H

#include "base/list.h"
#include "base/table.h"
#include "file.h"

enum wish { WISH_NONE, WISH_MAINTAINED, WISH_UNMAINTAINED };

/* What one handler did to a document, or all those of a batch. A zeroed one changes nothing. */
struct change {
    struct revision *newest; /* and the older ones behind it */
    bool erases;             /* first */
    enum wish wish;
    uint64_t expires_ms; /* or NO_EXPIRY */
};

/* One service's documents. */
struct shelf {
    struct coppice_bytes service;
    unsigned versions;
    struct table by_key;
};

enum document_use { DOCUMENT_IDLE, DOCUMENT_IN_BATCH, DOCUMENT_OVERTAKEN };

struct document {
    struct list link; /* among the idle ones, or those of the batch */
    struct shelf *shelf;
    struct row stored;
    int64_t epoch; /* of the file, when `stored` was last known to be in it */
    struct change change;
    enum document_use use;
    uint16_t key_size;
    bool trimmed; /* the file is known to have no more old versions than the service keeps */
    char key[];
};

struct cache {
    struct list idle; /* the longest idle first */
    struct list in_batch;
    size_t count, idle_bytes, max_idle_bytes;
};

void cache_init(struct cache *cache, size_t max_idle_bytes);
/* Adds the key's document to the batch. Bring it up to date with document_refresh(). */
struct document *cache_take(struct cache *cache, struct shelf *shelf, struct coppice_bytes key);
/* Makes the batch's documents idle, with or without their changes, and evicts down to the cap. */
void cache_end_batch(struct cache *cache, bool committed);
void cache_free(struct cache *cache);

struct state_key document_key(const struct document *document);
/* With the batch's changes; null if there is no such document. */
const struct revision *document_current(const struct document *document);
/* Rereads it if the file is at another epoch, and says whether it then differs. */
bool document_refresh(struct document *document, struct state_file *file, int64_t epoch);
/* Erases it, as part of the batch, if its time has come. */
void document_expire_if_due(struct document *document);
/* Takes over `change`. */
void document_apply(struct document *document, struct change *change);
/* Stores its change. If another process came first, refreshes it instead and returns false. */
bool document_write(struct document *document, struct state_file *file, int64_t epoch);

bool change_is_empty(const struct change *change);
void change_discard(struct change *change);
/* Makes it one that erases the key, and does nothing else. */
void change_erase(struct change *change);

#endif
