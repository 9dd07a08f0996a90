/*
 * The state file, behind which is all that knows SQL. Within a transaction, the first error makes
 * every later call do nothing, and file_end() returns it.
 */
#ifndef LIB_STATE_FILE_H
#define LIB_STATE_FILE_H

#include "../coppice.h"

struct state_file;

struct state_key {
    struct coppice_bytes service, key;
};

/* One version of a document, in one allocation. A NUL follows the data. */
struct revision {
    struct revision *older;
    uint64_t version;
    size_t size;
    char data[];
};

struct revision *revision_new(uint64_t version, struct coppice_bytes data);

/* A key's current version, as the file held it when last seen. Zeroed, the file has none. */
struct row {
    struct revision *revision;
    int64_t id;
    uint64_t expires_ms; /* in Unix time, or 0 */
};

/* Later than any time that the file can hold. */
#define NO_EXPIRY UINT64_MAX

/* Each row has this many numbered slots for its old versions. */
#define HISTORY_SLOTS 65536

/* Creates it if need be. A file that cannot be used is left as it is. */
int file_open(const char *path, struct state_file **opened);
void file_close(struct state_file *file);

enum access { ACCESS_READ, ACCESS_WRITE };

/* Returns the file's epoch, which changes when anyone else has committed, and at a sweep. */
int64_t file_begin(struct state_file *file, enum access access);
bool file_is_ok(const struct state_file *file);
/* Commits durably, or rolls back. */
int file_end(struct state_file *file);
const char *file_error_text(const struct state_file *file);
/* After damage, or an upgrade by a newer release, every transaction fails. */
bool file_is_unusable(const struct state_file *file);
/* Between transactions: keeps the write-ahead log from growing. */
void file_checkpoint_if_due(struct state_file *file);

/* Brings `row` up to date, and says whether its revision or its expiry then differs. */
bool file_reread(struct state_file *file, struct state_key key, struct row *row);
/* Returns the new row's id. */
int64_t file_insert(struct state_file *file, struct state_key key, const struct revision *revision);
void file_update(struct state_file *file, int64_t id, const struct revision *revision);
/* Does nothing, and says so, unless the file still holds `row`. */
bool file_update_if_same(struct state_file *file, struct state_key key, struct row row,
                         const struct revision *revision);
/* With its old versions. */
void file_remove(struct state_file *file, struct state_key key);
/* It may be put off until file_end(), so `revision` must last until then. */
void file_fill_slot(struct state_file *file, int64_t id, unsigned slot,
                    const struct revision *revision);
void file_clear_slots_from(struct state_file *file, int64_t id, unsigned slot);

void file_set_maintained(struct state_file *file, struct state_key key, bool maintained);
/* `revision` is null if the key has no document. Both last until it returns whether to go on. */
typedef bool key_visitor(struct coppice_bytes key, const struct revision *revision, void *context);
/* Visits a service's maintained keys, in order from `first`. Says whether it was told to stop. */
bool file_visit_maintained(struct state_file *file, struct state_key first, key_visitor *visit,
                           void *context);
bool file_is_maintained(struct state_file *file, struct state_key key);
/* When the service's last round of maintenance began, in milliseconds since 1970, or 0. */
uint64_t file_last_round(struct state_file *file, struct coppice_bytes service);
void file_set_last_round(struct state_file *file, struct coppice_bytes service, uint64_t ms);

/* These are in Unix time, and 0 if there is none. */
uint64_t file_expiry(struct state_file *file, struct state_key key);
uint64_t file_next_expiry(struct state_file *file);
/* NO_EXPIRY removes it. */
void file_set_expiry(struct state_file *file, struct state_key key, uint64_t at_ms);
/* Erases up to `limit` keys, of any service, that have expired by `now_ms`. */
void file_sweep(struct state_file *file, uint64_t now_ms, size_t limit);

#endif
