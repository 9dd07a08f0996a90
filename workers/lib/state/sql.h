/* What the files behind file.h share: the connection and its statements. */
#ifndef LIB_STATE_SQL_H
#define LIB_STATE_SQL_H

#include <sqlite3.h>

#include "base/buf.h"
#include "file.h"

#define FORMAT 1

enum {
    LOCK_PATIENCE_MS = 30000,
    FILLS_AT_ONCE = 16, /* starting and ending a statement costs more than a row does */
    CHECKPOINT_FRAMES = 2000,
};

enum statement {
    SQL_BEGIN_READ,
    SQL_BEGIN_WRITE,
    SQL_COMMIT,
    SQL_EPOCH,
    SQL_FORMAT,
    SQL_READ,
    SQL_READ_BY_ID,
    SQL_INSERT,
    SQL_UPDATE,
    SQL_UPDATE_IF_SAME,
    SQL_REMOVE,
    SQL_FILL_SLOT,
    SQL_FILL_SLOTS,
    SQL_CLEAR_SLOTS,
    SQL_MAINTAIN,
    SQL_UNMAINTAIN,
    SQL_IS_MAINTAINED,
    SQL_LIST_MAINTAINED,
    SQL_LAST_ROUND,
    SQL_SET_LAST_ROUND,
    /* A file of release 0.1.0 lacks the table for these. */
    SQL_EXPIRY,
    SQL_SET_EXPIRY,
    SQL_CLEAR_EXPIRY,
    SQL_NEXT_EXPIRY,
    SQL_LIST_EXPIRED,
    SQL_COUNT,
};

struct state_file {
    char *path;
    sqlite3 *db;
    sqlite3_stmt *prepared[SQL_COUNT];
    const struct bell *bell;
    struct fill {
        int64_t slot;
        const struct revision *revision;
    } fills[FILLS_AT_ONCE]; /* yet to be written */
    size_t fill_count;
    int64_t epoch, sweeps;
    bool may_have_expiries;
    int error;
    struct buf error_text;
    bool unusable;
    uint64_t patience_ms, waiting_since;
    int log_frames, checkpoint_at;
};

/* file.c */

/* The first failure stays until the next transaction. Its text follows the file's name. */
void sql_fail(struct state_file *file, int error, const char *format, ...) PRINTF_LIKE(3, 4);
void sql_fail_as_damaged(struct state_file *file, const char *how);
void sql_fail_as_unwritable(struct state_file *file, int error);
/* Takes SQLite's result, and says whether all is still well. */
bool sql_check(struct state_file *file, int result);
void sql_check_format(struct state_file *file, int64_t format);

bool sql_next_row(struct state_file *file, sqlite3_stmt *statement);
/* Runs it, and returns the first column of its first row, or 0. */
int64_t sql_run(struct state_file *file, sqlite3_stmt *statement);

/* SQLite's busy handler. */
int sql_wait_for_lock(void *context, int tries);

/* checkpoint.c */

/* SQLite's hook after each commit. */
int sql_note_log_size(void *context, sqlite3 *db, const char *name, int frames);

/* rows.c */

extern const char *const sql_statements[SQL_COUNT];
/* Writes what file_fill_slot() has put off. */
void sql_flush_fills(struct state_file *file);

#endif
