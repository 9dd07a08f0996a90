/*
 * library_sqlite FILE COUNT BATCH KEYS VERSIONS: the floor for keyed state. Adds one to each of
 * KEYS counters in turn, commits durably after every BATCH, and prints the updates a second. It
 * keeps VERSIONS of each counter; with 1, an update is a single upsert.
 */
#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "library_clock.h"

static sqlite3 *db;

static void check(int result)
{
    if (result != SQLITE_OK && result != SQLITE_DONE)
        errx(1, "%s", sqlite3_errmsg(db));
}

static sqlite3_stmt *prepare(const char *sql)
{
    sqlite3_stmt *statement;
    check(sqlite3_prepare_v2(db, sql, -1, &statement, NULL));
    return statement;
}

static void run(sqlite3_stmt *statement, const char *key, long number)
{
    if (key) {
        sqlite3_bind_text(statement, 1, key, -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 2, number);
    }
    check(sqlite3_step(statement));
    sqlite3_reset(statement);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: library_sqlite FILE COUNT BATCH KEYS VERSIONS");
    long count = strtol(argv[2], NULL, 10), batch = strtol(argv[3], NULL, 10);
    long keys = strtol(argv[4], NULL, 10), versions = strtol(argv[5], NULL, 10);
    check(sqlite3_open_v2(argv[1], &db,
                          SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL));
    check(sqlite3_exec(db,
                       "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                       "CREATE TABLE latest (key TEXT PRIMARY KEY, n) WITHOUT ROWID;"
                       "CREATE TABLE kept (key TEXT, n, PRIMARY KEY (key, n)) WITHOUT ROWID",
                       NULL, NULL, NULL));
    sqlite3_stmt *begin = prepare("BEGIN IMMEDIATE"), *commit = prepare("COMMIT");
    sqlite3_stmt *trim = prepare("DELETE FROM kept WHERE key = ?1 AND n = ?2");
    sqlite3_stmt *write = prepare(
        versions > 1 ? "INSERT INTO kept VALUES (?1, ?2)"
                     : "INSERT INTO latest VALUES (?1, ?2) ON CONFLICT DO UPDATE SET n = ?2");

    double began = seconds_now();
    for (long done = 0; done < count;) {
        run(begin, NULL, 0);
        for (long i = 0; i < batch && done < count; i++, done++) {
            char key[24];
            snprintf(key, sizeof key, "%ld", done % keys);
            long total = done / keys + 1;
            run(write, key, total);
            if (versions > 1 && total > versions)
                run(trim, key, total - versions);
        }
        run(commit, NULL, 0);
    }
    printf("%f\n", (double)count / (seconds_now() - began));
    for (sqlite3_stmt *statement; (statement = sqlite3_next_stmt(db, NULL));)
        sqlite3_finalize(statement);
    return sqlite3_close(db);
}
