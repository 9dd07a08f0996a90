#include "file.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../clock.h"
#include "../mailbox.h"
#include "base/buf.h"

#define APPLICATION_ID 1131376739 /* "Copc" */
#define FORMAT 1
#define QUOTED(text) #text
#define NUMBER(macro) QUOTED(macro)

enum {
    LOCK_PATIENCE_MS = 30000,
    LOCK_FIRST_PAUSE_US = 20,
    LOCK_LONGEST_PAUSE_US = 1000,
    CHECKPOINT_FRAMES = 2000,
    CHECKPOINT_PATIENCE_MS = 50,
    /* Checking a larger file would slow every restart; damage there is found when it is read. */
    MAX_CHECKED_BYTES = 64 * 1024 * 1024,
};

static const char schema[] =
    "CREATE TABLE versions (service TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL,"
    " data BLOB NOT NULL, PRIMARY KEY (key, service, version)) WITHOUT ROWID;"
    "CREATE VIEW documents AS SELECT service, key, max(version) AS version, data FROM versions"
    " GROUP BY key, service;"
    "CREATE TABLE maintained (service TEXT NOT NULL, key TEXT NOT NULL,"
    " PRIMARY KEY (service, key)) WITHOUT ROWID;"
    "CREATE TABLE rounds (service TEXT NOT NULL PRIMARY KEY, began_ms INTEGER NOT NULL)"
    " WITHOUT ROWID;"
    "PRAGMA application_id = " NUMBER(APPLICATION_ID) "; PRAGMA user_version = " NUMBER(FORMAT);

enum statement {
    SQL_BEGIN_READ,
    SQL_BEGIN_WRITE,
    SQL_COMMIT,
    SQL_EPOCH,
    SQL_FORMAT,
    SQL_READ,
    SQL_WRITE,
    SQL_REMOVE,
    SQL_MAINTAIN,
    SQL_UNMAINTAIN,
    SQL_IS_MAINTAINED,
    SQL_LIST_MAINTAINED,
    SQL_LAST_ROUND,
    SQL_SET_LAST_ROUND,
    SQL_COUNT,
};

/* ?1 is always the service, ?2 the key, ?3 a number and ?4 data. */
static const char *const statements[SQL_COUNT] = {
    [SQL_BEGIN_READ] = "BEGIN",
    [SQL_BEGIN_WRITE] = "BEGIN IMMEDIATE",
    [SQL_COMMIT] = "COMMIT",
    [SQL_EPOCH] = "PRAGMA data_version",
    [SQL_FORMAT] = "PRAGMA user_version",
    [SQL_READ] = ("SELECT version, data FROM versions WHERE service = ?1 AND key = ?2"
                  " ORDER BY version DESC LIMIT 1"),
    [SQL_WRITE] = "INSERT OR FAIL INTO versions (service, key, version, data) VALUES (?1,?2,?3,?4)",
    [SQL_REMOVE] = "DELETE FROM versions WHERE service = ?1 AND key = ?2 AND version <= ?3",
    [SQL_MAINTAIN] = "INSERT OR IGNORE INTO maintained (service, key) VALUES (?1, ?2)",
    [SQL_UNMAINTAIN] = "DELETE FROM maintained WHERE service = ?1 AND key = ?2",
    [SQL_IS_MAINTAINED] = "SELECT 1 FROM maintained WHERE service = ?1 AND key = ?2",
    [SQL_LIST_MAINTAINED] =
        "SELECT key FROM maintained WHERE service = ?1 AND key >= ?2 ORDER BY key LIMIT ?3",
    [SQL_LAST_ROUND] = "SELECT began_ms FROM rounds WHERE service = ?1",
    [SQL_SET_LAST_ROUND] = "REPLACE INTO rounds (service, began_ms) VALUES (?1, ?3)",
};

struct state_file {
    char *path;
    sqlite3 *db;
    sqlite3_stmt *prepared[SQL_COUNT];
    int64_t epoch;
    int error;
    struct buf error_text;
    bool unusable;
    uint64_t patience_ms, waiting_since;
    int log_frames, checkpoint_at;
};

struct revision *revision_new(uint64_t version, struct coppice_bytes data)
{
    struct revision *revision = xmalloc(sizeof *revision + data.size + 1);
    *revision = (struct revision){.version = version, .size = data.size};
    if (data.size)
        memcpy(revision->data, data.data, data.size);
    revision->data[data.size] = '\0';
    return revision;
}

/* ---- Errors ---- */

PRINTF_LIKE(3, 4) static void fail(struct state_file *file, int error, const char *format, ...)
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

static void fail_as_damaged(struct state_file *file, const char *how)
{
    fail(file, -EBADMSG, "is damaged (%s); restore a backup, or move it away to start empty", how);
}

static void fail_as_unwritable(struct state_file *file, int error)
{
    fail(file, -error,
         "cannot be written: %s; this user must be able to write it and its directory",
         strerror(error));
}

/* Takes SQLite's result, and says whether all is still well. */
static bool check(struct state_file *file, int result)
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
        fail_as_damaged(file, sqlite3_errmsg(file->db));
        break;
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
        fail_as_unwritable(file, cause ? cause : EACCES);
        break;
    case SQLITE_BUSY:
        fail(file, -EBUSY, "has been locked for %d s; end the transaction that holds it",
             LOCK_PATIENCE_MS / 1000);
        break;
    case SQLITE_FULL:
        fail(file, -ENOSPC, "cannot grow: the disk is full");
        break;
    default:
        fail(file, -EIO, "failed: %s; check its disk",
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

/* SQLite's own handler sleeps for milliseconds, while a routee holds the lock for about one. */
static int wait_for_lock(void *context, int tries)
{
    struct state_file *file = context;
    if (!tries)
        file->waiting_since = now_ns();
    if (now_ns() - file->waiting_since > file->patience_ms * NS_PER_MS)
        return 0;
    uint64_t pause_us = LOCK_FIRST_PAUSE_US + (uint64_t)tries * LOCK_FIRST_PAUSE_US / 4;
    sleep_ns((pause_us < LOCK_LONGEST_PAUSE_US ? pause_us : LOCK_LONGEST_PAUSE_US) * NS_PER_US);
    mailbox_note_progress();
    return 1;
}

/* ---- Statements ---- */

static bool next_row(struct state_file *file, sqlite3_stmt *statement)
{
    if (file->error)
        return false;
    int result = sqlite3_step(statement);
    return check(file, result) && result == SQLITE_ROW;
}

/* Runs it, and returns the first column of its first row, or 0. */
static int64_t run(struct state_file *file, sqlite3_stmt *statement)
{
    int64_t number = next_row(file, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return number;
}

static sqlite3_stmt *bind(struct state_file *file, enum statement which, struct state_key key,
                          uint64_t number)
{
    sqlite3_stmt *statement = file->prepared[which];
    int count = sqlite3_bind_parameter_count(statement);
    sqlite3_bind_text(statement, 1, key.service.data, (int)key.service.size, SQLITE_STATIC);
    if (count >= 2)
        sqlite3_bind_text(statement, 2, key.key.size ? key.key.data : "", (int)key.key.size,
                          SQLITE_STATIC);
    if (count >= 3)
        sqlite3_bind_int64(statement, 3, (int64_t)number);
    return statement;
}

static struct coppice_bytes column(sqlite3_stmt *statement, int index)
{
    const void *data = sqlite3_column_blob(statement, index);
    return coppice_data(data, (size_t)sqlite3_column_bytes(statement, index));
}

struct revision *file_read(struct state_file *file, struct state_key key)
{
    sqlite3_stmt *statement = bind(file, SQL_READ, key, 0);
    struct revision *revision = NULL;
    if (next_row(file, statement))
        revision = revision_new((uint64_t)sqlite3_column_int64(statement, 0), column(statement, 1));
    sqlite3_reset(statement);
    return revision;
}

void file_write(struct state_file *file, struct state_key key, const struct revision *revision)
{
    sqlite3_stmt *statement = bind(file, SQL_WRITE, key, revision->version);
    sqlite3_bind_blob(statement, 4, revision->data, (int)revision->size, SQLITE_STATIC);
    run(file, statement);
}

void file_remove_through(struct state_file *file, struct state_key key, uint64_t version)
{
    run(file, bind(file, SQL_REMOVE, key, version));
}

void file_set_maintained(struct state_file *file, struct state_key key, bool maintained)
{
    run(file, bind(file, maintained ? SQL_MAINTAIN : SQL_UNMAINTAIN, key, 0));
}

bool file_is_maintained(struct state_file *file, struct state_key key)
{
    return run(file, bind(file, SQL_IS_MAINTAINED, key, 0));
}

size_t file_list_maintained(struct state_file *file, struct state_key first, size_t limit,
                            void (*visit)(struct coppice_bytes key, void *context), void *context)
{
    sqlite3_stmt *statement = bind(file, SQL_LIST_MAINTAINED, first, limit);
    size_t count = 0;
    for (; next_row(file, statement); count++)
        if (visit)
            visit(column(statement, 0), context);
    sqlite3_reset(statement);
    return count;
}

uint64_t file_last_round(struct state_file *file, struct coppice_bytes service)
{
    return (uint64_t)run(file,
                         bind(file, SQL_LAST_ROUND, (struct state_key){.service = service}, 0));
}

void file_set_last_round(struct state_file *file, struct coppice_bytes service, uint64_t ms)
{
    run(file, bind(file, SQL_SET_LAST_ROUND, (struct state_key){.service = service}, ms));
}

/* ---- Transactions ---- */

static void check_format(struct state_file *file, int64_t format)
{
    if (format > FORMAT)
        fail(file, -EPROTONOSUPPORT,
             "has format %lld, but this libcoppice reads only up to %d; upgrade the worker",
             (long long)format, FORMAT);
    else if (format < 1)
        fail_as_damaged(file, "it has no format version");
}

/* Updates to a deleted or replaced file would be acknowledged, and then gone. */
static void check_in_place(struct state_file *file)
{
    int moved = 0;
    sqlite3_file_control(file->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved)
        fail(file, -ESTALE, "was moved or deleted while in use; stop its workers before you do so");
}

int64_t file_begin(struct state_file *file, enum access access)
{
    if (!file->unusable)
        file->error = 0;
    check_in_place(file);
    run(file, file->prepared[access == ACCESS_WRITE ? SQL_BEGIN_WRITE : SQL_BEGIN_READ]);
    int64_t epoch = run(file, file->prepared[SQL_EPOCH]);
    if (epoch != file->epoch)
        check_format(file, run(file, file->prepared[SQL_FORMAT]));
    if (!file->error)
        file->epoch = epoch;
    return file->epoch;
}

int file_end(struct state_file *file)
{
    run(file, file->prepared[SQL_COMMIT]);
    if (!sqlite3_get_autocommit(file->db))
        sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
    return file->error;
}

static int note_log_size(void *context, sqlite3 *db, const char *name, int frames)
{
    (void)db, (void)name;
    struct state_file *file = context;
    if (frames < file->log_frames)
        file->checkpoint_at = CHECKPOINT_FRAMES;
    file->log_frames = frames;
    return SQLITE_OK;
}

/*
 * SQLite's automatic checkpoint never catches up while other routees keep writing, so this one
 * holds them off. If a long reader is in the way, it tries again after as many frames more.
 */
void file_checkpoint_if_due(struct state_file *file)
{
    if (file->error || file->log_frames < file->checkpoint_at)
        return;
    file->patience_ms = CHECKPOINT_PATIENCE_MS;
    sqlite3_wal_checkpoint_v2(file->db, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL);
    file->patience_ms = LOCK_PATIENCE_MS;
    file->checkpoint_at = file->log_frames + CHECKPOINT_FRAMES;
}

/* ---- Opening ---- */

static void execute(struct state_file *file, const char *sql)
{
    if (!file->error)
        check(file, sqlite3_exec(file->db, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct state_file *file, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (!file->error)
        check(file, sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL));
    return statement;
}

static int64_t ask(struct state_file *file, const char *sql)
{
    sqlite3_stmt *statement = prepare(file, sql);
    int64_t number = run(file, statement);
    sqlite3_finalize(statement);
    return number;
}

static bool is_blank(struct state_file *file)
{
    return !ask(file, "SELECT count(*) FROM sqlite_schema") &&
           !ask(file, "PRAGMA application_id") && !ask(file, statements[SQL_FORMAT]);
}

/* Only reads. Says whether the file has yet to be given its tables. */
static bool inspect(struct state_file *file)
{
    execute(file, statements[SQL_BEGIN_READ]);
    bool blank = is_blank(file);
    if (!blank && ask(file, "PRAGMA application_id") != APPLICATION_ID)
        fail(file, -EBADMSG, "is another program's database; give `state` a file of its own");
    if (!blank)
        check_format(file, ask(file, statements[SQL_FORMAT]));
    if (ask(file, "PRAGMA page_count") * ask(file, "PRAGMA page_size") <= MAX_CHECKED_BYTES &&
        !ask(file, "SELECT quick_check = 'ok' FROM pragma_quick_check(1)"))
        fail_as_damaged(file, "it fails PRAGMA quick_check");
    execute(file, statements[SQL_COMMIT]);
    return blank;
}

static void enter_wal_mode(struct state_file *file)
{
    /* When routees start together, this can be refused without the busy handler being asked. */
    int result = SQLITE_BUSY;
    for (uint64_t began = now_ns(); !file->error && result == SQLITE_BUSY;) {
        result = sqlite3_exec(file->db, "PRAGMA journal_mode = WAL", NULL, NULL, NULL);
        if (result == SQLITE_BUSY && now_ns() - began < LOCK_PATIENCE_MS * (uint64_t)NS_PER_MS)
            sleep_ns((uint64_t)LOCK_LONGEST_PAUSE_US * NS_PER_US);
        else
            check(file, result);
    }
    execute(file, "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
}

static void create_tables(struct state_file *file)
{
    enter_wal_mode(file);
    execute(file, statements[SQL_BEGIN_WRITE]);
    if (is_blank(file))
        execute(file, schema);
    execute(file, statements[SQL_COMMIT]);
}

static void connect_to(struct state_file *file)
{
    /* SQLite gives names such as ":memory:" and "file:x" other meanings. */
    char *name = xasprintf("%s%s", file->path[0] == '/' ? "" : "./", file->path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    check(file, sqlite3_open_v2(name, &file->db, flags, NULL));
    free(name);
    if (!file->error && sqlite3_db_readonly(file->db, "main"))
        fail_as_unwritable(file, access(file->path, W_OK) < 0 ? errno : EACCES);
    sqlite3_busy_handler(file->db, wait_for_lock, file);
}

int file_open(const char *path, struct state_file **opened)
{
    struct state_file *file = xcalloc(1, sizeof *file);
    file->path = xstrdup(path);
    file->patience_ms = LOCK_PATIENCE_MS;
    file->checkpoint_at = CHECKPOINT_FRAMES;
    file->epoch = -1;

    connect_to(file);
    if (inspect(file))
        create_tables(file);
    for (size_t i = 0; i < SQL_COUNT; i++)
        file->prepared[i] = prepare(file, statements[i]);
    enter_wal_mode(file);
    if (file->error) {
        int error = error_set(file->error, "%s", file_error_text(file));
        file_close(file);
        return error;
    }
    sqlite3_wal_hook(file->db, note_log_size, file);
    *opened = file;
    return 0;
}

void file_close(struct state_file *file)
{
    /* Closing would otherwise copy the log into a file that is to be left as it is. */
    char *log = xasprintf("%s-wal", file->path);
    struct stat status;
    if (file->unusable && stat(log, &status) == 0 && status.st_size > 0)
        sqlite3_db_config(file->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    free(log);
    for (size_t i = 0; i < SQL_COUNT; i++)
        sqlite3_finalize(file->prepared[i]);
    sqlite3_close(file->db);
    buf_free(&file->error_text);
    free(file->path);
    free(file);
}
