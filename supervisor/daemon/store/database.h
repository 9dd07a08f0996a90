/*
 * The SQLite file, for the store's thread. After a statement has failed the next ones do nothing
 * and give no rows, so a transaction is written straight through, and judged as it ends.
 */
#ifndef DAEMON_STORE_DATABASE_H
#define DAEMON_STORE_DATABASE_H

#include "base/bytes.h"
#include "base/table.h"
#include "daemon/store/sqlite.h"

#define DATABASE_FILE "messages.db"

struct database {
    sqlite3 *handle;
    char *path, *log_path;
    int fd, log_fd;          /* SQLite's files, to reserve room in */
    struct table statements; /* by their text */
    struct buf error;        /* empty while all is well */
    bool is_unusable; /* it is damaged or newer, so the error stays, and nothing is written */
};

#define CLOSED_DATABASE ((struct database){.fd = -1, .log_fd = -1})

/*
 * Takes `path`, and checks all of the file. A missing one is made, unless `schema` is null. Close
 * it even if this fails.
 */
bool database_open(struct database *database, char *path, const char *schema);
void database_close(struct database *database);

void database_begin(struct database *database);
/* If false, nothing has changed, and `error` says why. */
bool database_commit(struct database *database);
/* Gives back the room of what has been deleted. */
void database_shrink(struct database *database);

/*
 * Binds one argument for each letter of `types`: i an int64_t, t a string, b a struct bytes. `sql`
 * is a literal, and is prepared only once. Null after a failure.
 */
sqlite3_stmt *database_query(struct database *database, const char *sql, const char *types, ...);
/* Steps to the next row. To stop before the last, call sqlite.reset(). */
bool database_next(struct database *database, sqlite3_stmt *query);
/* Runs a query that gives no row or one, and returns the first column, or 0. */
int64_t database_finish(struct database *database, sqlite3_stmt *query);
#define database_run(database, ...) database_finish(database, database_query(database, __VA_ARGS__))

void bind_bytes(sqlite3_stmt *query, int place, struct bytes bytes);
struct bytes column_bytes(sqlite3_stmt *query, int column);

#endif
