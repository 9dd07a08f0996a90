/* The state file's errors and transactions. */
#include <errno.h>

#include "../clock.h"
#include "../mailbox.h"
#include "bell.h"
#include "sql.h"

/* ---- Errors ---- */

void sql_fail(struct state_file *file, int error, const char *format, ...)
{
    if (file->error)
        return;
    file->error = error;
    file->unusable = error == -EBADMSG || error == -EPROTONOSUPPORT || error == -ESTALE;
    buf_clear(&file->error_text);
    buf_printf(&file->error_text, "state file %s ", file->path);
    va_list args;
    va_start(args, format);
    buf_vprintf(&file->error_text, format, args);
    va_end(args);
    buf_text(&file->error_text);
}

void sql_fail_as_damaged(struct state_file *file, const char *how)
{
    sql_fail(file, -EBADMSG, "is damaged (%s); restore a backup, or move it away to start empty",
             how);
}

void sql_fail_as_unwritable(struct state_file *file, int error)
{
    sql_fail(file, -error,
             "cannot be written: %s; this user must be able to write it and its directory",
             strerror(error));
}

bool sql_check(struct state_file *file, int result)
{
    int cause = sqlite3_system_errno(file->db);
    switch (result & 0xff) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
        break;
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR: /* the statements are fixed, so the tables are not as they should be */
        sql_fail_as_damaged(file, sqlite3_errmsg(file->db));
        break;
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        sql_fail_as_unwritable(file, cause ? cause : EACCES);
        break;
    case SQLITE_BUSY:
        sql_fail(file, -EBUSY, "has been locked for %d s; end the transaction that holds it",
                 LOCK_PATIENCE_MS / 1000);
        break;
    case SQLITE_FULL:
        sql_fail(file, -ENOSPC, "cannot grow: the disk is full");
        break;
    default:
        sql_fail(file, -EIO, "failed: %s; check its disk",
                 cause ? strerror(cause) : sqlite3_errmsg(file->db));
    }
    return !file->error;
}

bool file_is_ok(const struct state_file *file)
{
    return !file->error;
}

bool file_is_unusable(const struct state_file *file)
{
    return file->unusable;
}

const char *file_error_text(const struct state_file *file)
{
    return file->error_text.data;
}

int sql_wait_for_lock(void *context, int tries)
{
    struct state_file *file = context;
    if (!tries)
        file->waiting_since = now_ns();
    if (now_ns() - file->waiting_since > file->patience_ms * NS_PER_MS)
        return 0;
    bell_wait(file->bell);
    mailbox_note_progress();
    return 1;
}

/* ---- Statements ---- */

bool sql_next_row(struct state_file *file, sqlite3_stmt *statement)
{
    if (file->error)
        return false;
    int result = sqlite3_step(statement);
    return sql_check(file, result) && result == SQLITE_ROW;
}

int64_t sql_run(struct state_file *file, sqlite3_stmt *statement)
{
    int64_t number = sql_next_row(file, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return number;
}

/* ---- Transactions ---- */

void sql_check_format(struct state_file *file, int64_t format)
{
    if (format > FORMAT)
        sql_fail(file, -EPROTONOSUPPORT,
                 "has format %lld, but this libcoppice reads only up to %d; upgrade the worker",
                 (long long)format, FORMAT);
    else if (format < 1)
        sql_fail_as_damaged(file, "it has no format version");
}

/* Updates to a deleted or replaced file would be acknowledged, and then gone. */
static void check_in_place(struct state_file *file)
{
    int moved = 0;
    sqlite3_file_control(file->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved)
        sql_fail(file, -ESTALE,
                 "was moved or deleted while in use; stop its workers before you do so");
}

int64_t file_begin(struct state_file *file, enum access access)
{
    if (!file->unusable)
        file->error = 0;
    check_in_place(file);
    sql_run(file, file->prepared[access == ACCESS_WRITE ? SQL_BEGIN_WRITE : SQL_BEGIN_READ]);
    int64_t epoch = sql_run(file, file->prepared[SQL_EPOCH]) + file->sweeps;
    if (epoch != file->epoch) {
        sql_check_format(file, sql_run(file, file->prepared[SQL_FORMAT]));
        file->may_have_expiries = file_next_expiry(file) != 0;
    }
    file->epoch = file->error ? -1 : epoch;
    if (!file->error && !file->bell)
        file->bell = bell_find(file->db);
    return file->epoch;
}

int file_end(struct state_file *file)
{
    sql_flush_fills(file);
    bool had_lock = sqlite3_txn_state(file->db, "main") == SQLITE_TXN_WRITE;
    sql_run(file, file->prepared[SQL_COMMIT]);
    if (!sqlite3_get_autocommit(file->db))
        sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
    if (had_lock)
        bell_ring(file->bell);
    return file->error;
}
