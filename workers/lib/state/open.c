/* Opening and closing the state file, and giving a new one its tables. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../clock.h"
#include "../error.h"
#include "sql.h"

#define APPLICATION_ID 1131376739 /* "Copc" */
#define QUOTED(text) #text
#define NUMBER(macro) QUOTED(macro)
#define SLOTS NUMBER(HISTORY_SLOTS)

/* Checking a larger file would slow every restart; damage there is found when it is read. */
enum { MAX_CHECKED_BYTES = 64 * 1024 * 1024 };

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

/* It leaves the format as it is, so that older workers can share the file, as in a roll. */
static const char expiries_schema[] =
    "CREATE TABLE IF NOT EXISTS expiries (service TEXT NOT NULL, key TEXT NOT NULL,"
    " at_ms INTEGER NOT NULL, PRIMARY KEY (service, key)) WITHOUT ROWID;"
    "CREATE INDEX IF NOT EXISTS expiries_by_time ON expiries (at_ms);"
    "CREATE TRIGGER IF NOT EXISTS erase_expiry AFTER DELETE ON documents BEGIN"
    " DELETE FROM expiries WHERE service = old.service AND key = old.key; END;";

static void execute(struct state_file *file, const char *sql)
{
    if (!file->error)
        sql_check(file, sqlite3_exec(file->db, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct state_file *file, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (!file->error)
        sql_check(file, sqlite3_prepare_v2(file->db, sql, -1, &statement, NULL));
    return statement;
}

static int64_t ask(struct state_file *file, const char *sql)
{
    sqlite3_stmt *statement = prepare(file, sql);
    int64_t number = sql_run(file, statement);
    sqlite3_finalize(statement);
    return number;
}

static bool is_blank(struct state_file *file)
{
    return !ask(file, "SELECT count(*) FROM sqlite_schema") &&
           !ask(file, "PRAGMA application_id") && !ask(file, sql_statements[SQL_FORMAT]);
}

/* Only reads. Says whether the file has yet to be given its tables. */
static bool inspect(struct state_file *file)
{
    execute(file, sql_statements[SQL_BEGIN_READ]);
    bool blank = is_blank(file);
    if (!blank && ask(file, "PRAGMA application_id") != APPLICATION_ID)
        sql_fail(file, -EBADMSG, "is another program's database; give `state` a file of its own");
    if (!blank)
        sql_check_format(file, ask(file, sql_statements[SQL_FORMAT]));
    if (ask(file, "PRAGMA page_count") * ask(file, "PRAGMA page_size") <= MAX_CHECKED_BYTES &&
        !ask(file, "SELECT quick_check = 'ok' FROM pragma_quick_check"))
        sql_fail_as_damaged(file, "it fails PRAGMA quick_check");
    execute(file, sql_statements[SQL_COMMIT]);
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
            sql_check(file, result);
    }
    execute(file, "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
}

static void create_tables(struct state_file *file)
{
    enter_wal_mode(file);
    execute(file, sql_statements[SQL_BEGIN_WRITE]);
    if (is_blank(file))
        execute(file, schema);
    execute(file, sql_statements[SQL_COMMIT]);
}

static void add_expiries(struct state_file *file)
{
    if (ask(file, "SELECT count(*) FROM sqlite_schema WHERE name = 'erase_expiry'"))
        return;
    execute(file, sql_statements[SQL_BEGIN_WRITE]);
    execute(file, expiries_schema);
    execute(file, sql_statements[SQL_COMMIT]);
}

static void prepare_statements(struct state_file *file, enum statement first, enum statement end)
{
    for (enum statement i = first; i < end; i++)
        file->prepared[i] = prepare(file, sql_statements[i]);
}

static void connect_to(struct state_file *file)
{
    /* SQLite gives names such as ":memory:" and "file:x" other meanings. */
    char *name = xasprintf("%s%s", file->path[0] == '/' ? "" : "./", file->path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    sql_check(file, sqlite3_open_v2(name, &file->db, flags, NULL));
    free(name);
    if (!file->error && sqlite3_db_readonly(file->db, "main"))
        sql_fail_as_unwritable(file, access(file->path, W_OK) < 0 ? errno : EACCES);
    sqlite3_busy_handler(file->db, sql_wait_for_lock, file);
    /* It takes the place of SQLite's own checkpoints. */
    if (file->db)
        sqlite3_wal_hook(file->db, sql_note_log_size, file);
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
    /* This finds missing tables before anything is written. */
    prepare_statements(file, SQL_BEGIN_READ, SQL_EXPIRY);
    enter_wal_mode(file);
    add_expiries(file);
    prepare_statements(file, SQL_EXPIRY, SQL_COUNT);
    if (file->error) {
        int error = error_set(file->error, "%s", file_error_text(file));
        file_close(file);
        return error;
    }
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
