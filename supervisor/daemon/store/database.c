#include "daemon/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fd.h"

enum {
    APPLICATION_ID = 0x436f704d, /* "CopM" */
    VERSION = 1,
    SPARE_PAGES = 1024, /* free ones, that the file may keep */
    /* Of the log, so that on a full disk there is room to write that something is deleted. */
    RESERVED_BYTES = 2 * 1024 * 1024,
};

#define REMEDY "it is left as it is; move it away and restart Coppice to begin an empty one"
#define GONE "it was deleted or moved; put it back, or restart Coppice to begin an empty one"

static bool has_failed(const struct database *database)
{
    return database->error.length > 0;
}

static void fail_to_write(struct database *database, const char *cause)
{
    buf_printf(&database->error, "cannot write %s: %s", database->path, cause);
}

static void fail_as_damaged(struct database *database, const char *how)
{
    buf_printf(&database->error, "%s is damaged (%s); " REMEDY, database->path, how);
    database->is_unusable = true;
}

/* Call it right after the failure, while errno is still the system call's. */
static void fail(struct database *database, int result)
{
    if (result == SQLITE_FULL)
        fail_to_write(database, strerror(ENOSPC));
    else if ((result == SQLITE_IOERR || result == SQLITE_CANTOPEN) && errno)
        fail_to_write(database, strerror(errno));
    else if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR)
        fail_as_damaged(database, sqlite.errmsg(database->handle));
    else
        fail_to_write(database, sqlite.errstr(result));
}

static bool check(struct database *database, int result)
{
    if (result != SQLITE_OK && !has_failed(database))
        fail(database, result);
    return !has_failed(database);
}

static void execute(struct database *database, const char *sql)
{
    if (!has_failed(database))
        check(database, sqlite.exec(database->handle, sql, NULL, NULL, NULL));
}

/* ---- Statements ---- */

struct statement {
    const char *sql;
    sqlite3_stmt *prepared;
};

static sqlite3_stmt *prepare(struct database *database, const char *sql)
{
    struct statement *known = table_get(&database->statements, &sql, sizeof sql);
    sqlite3_stmt *prepared = known ? known->prepared : NULL;
    if (!known && check(database, sqlite.prepare_v2(database->handle, sql, -1, &prepared, NULL))) {
        known = xmalloc(sizeof *known);
        *known = (struct statement){sql, prepared};
        table_put(&database->statements, &known->sql, sizeof sql, known);
    }
    return prepared;
}

void bind_bytes(sqlite3_stmt *query, int place, struct bytes bytes)
{
    sqlite.bind_blob64(query, place, bytes.size ? bytes.data : "", bytes.size, SQLITE_STATIC);
}

sqlite3_stmt *database_query(struct database *database, const char *sql, const char *types, ...)
{
    sqlite3_stmt *query = has_failed(database) ? NULL : prepare(database, sql);
    va_list arguments;
    va_start(arguments, types);
    for (int i = 1; query && *types; types++, i++) {
        if (*types == 'i')
            sqlite.bind_int64(query, i, va_arg(arguments, int64_t));
        else if (*types == 't')
            sqlite.bind_text(query, i, va_arg(arguments, const char *), -1, SQLITE_STATIC);
        else
            bind_bytes(query, i, va_arg(arguments, struct bytes));
    }
    va_end(arguments);
    return query;
}

bool database_next(struct database *database, sqlite3_stmt *query)
{
    int result = has_failed(database) ? SQLITE_DONE : sqlite.step(query);
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        fail(database, result);
    sqlite.reset(query);
    return false;
}

int64_t database_finish(struct database *database, sqlite3_stmt *query)
{
    int64_t value = 0;
    while (database_next(database, query))
        value = sqlite.column_int64(query, 0);
    return value;
}

struct bytes column_bytes(sqlite3_stmt *query, int column)
{
    const char *data = sqlite.column_blob(query, column);
    return (struct bytes){data, (size_t)sqlite.column_bytes(query, column)};
}

/* ---- The files ---- */

/* Returns 0 or an errno. */
static int grow(int fd, off_t size)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || size <= status.st_size)
        return 0;
    int failure = posix_fallocate(fd, status.st_size, size - status.st_size);
    if (failure)
        (void)!ftruncate(fd, status.st_size);
    return failure;
}

static int open_file(const char *path, int flags)
{
    /* SQLite would let others read a file that it made. */
    return open(path, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* To SQLite, zeros are where a log ends. */
static void reserve_log(struct database *database)
{
    fd_close(&database->log_fd);
    database->log_fd = open_file(database->log_path, O_CREAT);
    grow(database->log_fd, RESERVED_BYTES);
}

static bool is_misplaced(int fd, const char *path)
{
    struct stat ours, named;
    if (fstat(fd, &ours) < 0)
        return false;
    if (stat(path, &named) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return ours.st_ino != named.st_ino || ours.st_dev != named.st_dev;
}

/* The next run would not find what was acknowledged. */
static void check_in_place(struct database *database)
{
    if (has_failed(database))
        return;
    if (is_misplaced(database->fd, database->path))
        fail_to_write(database, GONE);
    else if (is_misplaced(database->log_fd, database->log_path))
        fail_to_write(database, "its -wal file was deleted or moved; restart Coppice");
    else if (lseek(database->fd, 0, SEEK_END) == 0)
        fail_as_damaged(database, "it was emptied");
}

/* ---- Transactions ---- */

void database_begin(struct database *database)
{
    if (!database->is_unusable)
        buf_clear(&database->error);
    database_run(database, "BEGIN IMMEDIATE", "");
}

/*
 * A log that the file has no room for could never be emptied, and then not even a deletion could
 * be written. So the file gets its room first.
 */
static void reserve_room(struct database *database)
{
    off_t size = database_run(database, "PRAGMA page_count", "") *
                 database_run(database, "PRAGMA page_size", "");
    int failure = has_failed(database) ? 0 : grow(database->fd, size);
    if (failure)
        fail_to_write(database, strerror(failure));
}

/* The next transaction can then use the room that the log has already. */
static void empty_log(struct database *database)
{
    if (!database->is_unusable)
        sqlite.wal_checkpoint_v2(database->handle, NULL, SQLITE_CHECKPOINT_RESTART, NULL, NULL);
}

bool database_commit(struct database *database)
{
    check_in_place(database);
    reserve_room(database);
    database_run(database, "COMMIT", "");
    if (!has_failed(database))
        return true;
    sqlite.exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    empty_log(database);
    return false;
}

void database_shrink(struct database *database)
{
    int64_t spare = database_run(database, "PRAGMA freelist_count", "");
    if (spare <= SPARE_PAGES)
        return;
    for (; spare > SPARE_PAGES / 2; spare -= 256)
        execute(database, "PRAGMA incremental_vacuum(256)");
    empty_log(database);
}

/* ---- Opening ---- */

static void check_pages(struct database *database)
{
    sqlite3_stmt *query = database_query(database, "PRAGMA quick_check(1)", "");
    if (database_next(database, query) && sqlite.column_bytes(query, 0) != strlen("ok"))
        fail_as_damaged(database, "it fails SQLite's check");
    sqlite.reset(query);
}

/* True for one that has nothing in it yet. It only reads. */
static bool examine(struct database *database)
{
    int64_t application = database_run(database, "PRAGMA application_id", "");
    int64_t version = database_run(database, "PRAGMA user_version", "");
    bool is_new = !application && !version &&
                  !database_run(database, "SELECT count(*) FROM sqlite_master", "");
    if (has_failed(database) || is_new)
        return is_new;
    if (application != APPLICATION_ID || version < 1) {
        fail_as_damaged(database, "it is not Coppice's");
    } else if (version > VERSION) {
        buf_printf(&database->error,
                   "%s has format %" PRId64 ", from a newer Coppice, and this one reads format %d; "
                   "it is left as it is",
                   database->path, version, VERSION);
        database->is_unusable = true;
    }
    check_pages(database);
    return false;
}

static void create(struct database *database, const char *schema)
{
    char *stamp =
        xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", APPLICATION_ID, VERSION);
    database_begin(database);
    execute(database, schema);
    execute(database, stamp);
    database_commit(database);
    free(stamp);
}

bool database_open(struct database *database, char *path, const char *schema)
{
    *database = CLOSED_DATABASE;
    database->path = path;
    database->log_path = xasprintf("%s-wal", path);
    if (!sqlite_load(&database->error))
        return false;
    int fd = database->fd = open_file(path, schema ? O_CREAT : 0);
    if (fd < 0 && errno == ENOENT && !schema)
        fail_to_write(database, GONE);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;
    if (!check(database,
               fd < 0 ? SQLITE_CANTOPEN : sqlite.open_v2(path, &database->handle, flags, NULL)))
        return false;
    execute(database, "PRAGMA locking_mode = EXCLUSIVE");
    bool is_new = examine(database);
    if (is_new && !schema && !has_failed(database))
        fail_as_damaged(database, "it was emptied");
    execute(database, "PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
                      "PRAGMA cache_size = -256; PRAGMA temp_store = MEMORY;"
                      "PRAGMA journal_size_limit = 8388608");
    if (is_new)
        execute(database, "PRAGMA auto_vacuum = INCREMENTAL");
    execute(database, "PRAGMA journal_mode = WAL");
    if (is_new && !has_failed(database))
        create(database, schema);
    if (!has_failed(database))
        reserve_log(database);
    return !has_failed(database);
}

void database_close(struct database *database)
{
    size_t cursor = 0;
    for (struct statement *known; (known = table_next(&database->statements, &cursor));) {
        sqlite.finalize(known->prepared);
        free(known);
    }
    table_free(&database->statements);
    if (database->is_unusable)
        sqlite.db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (database->handle)
        sqlite.close(database->handle);
    /* SQLite has deleted the log, and the disk may be full by the next run. */
    if (database->log_fd >= 0 && !database->is_unusable &&
        !is_misplaced(database->fd, database->path))
        reserve_log(database);
    fd_close(&database->log_fd);
    /* Last, since closing any descriptor of the file drops SQLite's locks. */
    fd_close(&database->fd);
    buf_free(&database->error);
    free(database->path);
    free(database->log_path);
    *database = CLOSED_DATABASE;
}
