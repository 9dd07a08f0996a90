#include "file.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../clock.h"
#include "../mailbox.h"
#include "base/buf.h"
#include "bell.h"

#define APPLICATION_ID 1131376739 /* "Copc" */
#define FORMAT 1
#define QUOTED(text) #text
#define NUMBER(macro) QUOTED(macro)

enum {
    LOCK_PATIENCE_MS = 30000,
    FILLS_AT_ONCE = 16, /* starting and ending a statement costs more than a row does */
    CHECKPOINT_FRAMES = 2000,
    CHECKPOINT_PATIENCE_MS = 50,
    /* Checking a larger file would slow every restart; damage there is found when it is read. */
    MAX_CHECKED_BYTES = 64 * 1024 * 1024,
};

#define SLOTS NUMBER(HISTORY_SLOTS)
#define FOUR(row) row "," row "," row "," row

/*
 * An update overwrites two rows that it finds by number, and so touches no index. Documents are in
 * no index either, where SQLite would read the whole of a large one to compare its key.
 */
static const char schema[] =
    "CREATE TABLE documents (id INTEGER PRIMARY KEY, service TEXT NOT NULL, key TEXT NOT NULL,"
    " version INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (key, service));"
    "CREATE TABLE history (slot INTEGER PRIMARY KEY, version INTEGER, data BLOB);"
    "CREATE VIEW versions AS SELECT service, key, history.version, history.data"
    " FROM documents JOIN history ON slot >= id * " SLOTS " AND slot < (id + 1) * " SLOTS
    " UNION ALL SELECT service, key, version, data FROM documents;"
    "CREATE TRIGGER erase_history AFTER DELETE ON documents BEGIN DELETE FROM history"
    " WHERE slot >= old.id * " SLOTS " AND slot < (old.id + 1) * " SLOTS "; END;"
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
    SQL_COUNT,
};

/*
 * Where there is a service it is ?1, with the key in ?2 and a number in ?3. OR FAIL spares SQLite a
 * journal for the statement: any failure rolls back the whole transaction anyway.
 */
static const char *const statements[SQL_COUNT] = {
    [SQL_BEGIN_READ] = "BEGIN",
    [SQL_BEGIN_WRITE] = "BEGIN IMMEDIATE",
    [SQL_COMMIT] = "COMMIT",
    [SQL_EPOCH] = "PRAGMA data_version",
    [SQL_FORMAT] = "PRAGMA user_version",
    [SQL_READ] = "SELECT id, version, data FROM documents WHERE service = ?1 AND key = ?2",
    [SQL_READ_BY_ID] =
        "SELECT id, version, data FROM documents WHERE id = ?3 AND service = ?1 AND key = ?2",
    [SQL_INSERT] =
        "INSERT OR FAIL INTO documents (service, key, version, data) VALUES (?1, ?2, ?3, ?4)",
    [SQL_UPDATE] = "UPDATE OR FAIL documents SET version = ?2, data = ?3 WHERE id = ?1",
    [SQL_UPDATE_IF_SAME] = ("UPDATE OR FAIL documents SET version = ?4, data = ?5 WHERE id = ?3"
                            " AND service = ?1 AND key = ?2 AND version = ?6 AND data = ?7"),
    [SQL_REMOVE] = "DELETE FROM documents WHERE service = ?1 AND key = ?2",
    [SQL_FILL_SLOT] = "REPLACE INTO history (slot, version, data) VALUES (?1, ?2, ?3)",
    [SQL_FILL_SLOTS] = ("REPLACE INTO history (slot, version, data) VALUES " FOUR(FOUR("(?,?,?)"))),
    [SQL_CLEAR_SLOTS] = "DELETE FROM history WHERE slot >= ?1 AND slot < ?2",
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
    const struct bell *bell;
    struct fill {
        int64_t slot;
        const struct revision *revision;
    } fills[FILLS_AT_ONCE]; /* yet to be written */
    size_t fill_count;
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

static int wait_for_lock(void *context, int tries)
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

static void bind_revision(sqlite3_stmt *statement, int index, const struct revision *revision)
{
    sqlite3_bind_int64(statement, index, (int64_t)revision->version);
    sqlite3_bind_blob(statement, index + 1, revision->data, (int)revision->size, SQLITE_STATIC);
}

/* The version alone would miss a document that was edited, or erased and made again. */
static bool take_row(sqlite3_stmt *statement, struct row *row)
{
    uint64_t version = (uint64_t)sqlite3_column_int64(statement, 1);
    struct coppice_bytes data = column(statement, 2);
    struct revision *known = row->revision;
    row->id = sqlite3_column_int64(statement, 0);
    if (known && known->version == version && known->size == data.size &&
        (!data.size || !memcmp(known->data, data.data, data.size)))
        return false;
    free(known);
    row->revision = revision_new(version, data);
    return true;
}

bool file_reread(struct state_file *file, struct state_key key, struct row *row)
{
    static const enum statement ways[] = {SQL_READ_BY_ID, SQL_READ};
    for (size_t i = row->revision ? 0 : 1; i < COUNT_OF(ways); i++) {
        sqlite3_stmt *statement = bind(file, ways[i], key, (uint64_t)row->id);
        bool found = next_row(file, statement), differs = found && take_row(statement, row);
        sqlite3_reset(statement);
        if (found)
            return differs;
    }
    bool differs = row->revision != NULL;
    free(row->revision);
    *row = (struct row){0};
    return differs;
}

int64_t file_insert(struct state_file *file, struct state_key key, const struct revision *revision)
{
    sqlite3_stmt *statement = bind(file, SQL_INSERT, key, 0);
    bind_revision(statement, 3, revision);
    run(file, statement);
    return sqlite3_last_insert_rowid(file->db);
}

static void write_at(struct state_file *file, enum statement which, int64_t number,
                     const struct revision *revision)
{
    sqlite3_bind_int64(file->prepared[which], 1, number);
    bind_revision(file->prepared[which], 2, revision);
    run(file, file->prepared[which]);
}

void file_update(struct state_file *file, int64_t id, const struct revision *revision)
{
    write_at(file, SQL_UPDATE, id, revision);
}

bool file_update_if_same(struct state_file *file, struct state_key key, struct row row,
                         const struct revision *revision)
{
    sqlite3_stmt *statement = bind(file, SQL_UPDATE_IF_SAME, key, (uint64_t)row.id);
    bind_revision(statement, 4, revision);
    bind_revision(statement, 6, row.revision);
    run(file, statement);
    return !file->error && sqlite3_changes(file->db);
}

void file_remove(struct state_file *file, struct state_key key)
{
    run(file, bind(file, SQL_REMOVE, key, 0));
}

/* Unsigned, so that an absurd id that was entered by hand cannot overflow. */
static int64_t slot_number(int64_t id, unsigned slot)
{
    return (int64_t)((uint64_t)id * HISTORY_SLOTS + slot);
}

void file_fill_slot(struct state_file *file, int64_t id, unsigned slot,
                    const struct revision *revision)
{
    file->fills[file->fill_count++] = (struct fill){slot_number(id, slot), revision};
    if (file->fill_count < FILLS_AT_ONCE)
        return;
    sqlite3_stmt *statement = file->prepared[SQL_FILL_SLOTS];
    for (int i = 0; i < FILLS_AT_ONCE; i++) {
        sqlite3_bind_int64(statement, 3 * i + 1, file->fills[i].slot);
        bind_revision(statement, 3 * i + 2, file->fills[i].revision);
    }
    run(file, statement);
    file->fill_count = 0;
}

void file_clear_slots_from(struct state_file *file, int64_t id, unsigned slot)
{
    sqlite3_stmt *statement = file->prepared[SQL_CLEAR_SLOTS];
    sqlite3_bind_int64(statement, 1, slot_number(id, slot));
    sqlite3_bind_int64(statement, 2, slot_number(id, HISTORY_SLOTS));
    run(file, statement);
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
    if (!file->error && !file->bell)
        file->bell = bell_find(file->db);
    return file->epoch;
}

int file_end(struct state_file *file)
{
    for (size_t i = 0; i < file->fill_count; i++)
        write_at(file, SQL_FILL_SLOT, file->fills[i].slot, file->fills[i].revision);
    file->fill_count = 0;
    bool had_lock = sqlite3_txn_state(file->db, "main") == SQLITE_TXN_WRITE;
    run(file, file->prepared[SQL_COMMIT]);
    if (!sqlite3_get_autocommit(file->db))
        sqlite3_exec(file->db, "ROLLBACK", NULL, NULL, NULL);
    if (had_lock)
        bell_ring(file->bell);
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
    bell_ring(file->bell);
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
            sleep_ns(NS_PER_MS);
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
