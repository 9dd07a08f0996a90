/*
 * sqlite_inserts FILE COUNT BATCH: the floor for durable casts. Inserts COUNT rows of 64 bytes,
 * commits durably after every BATCH, and prints the rows a second.
 */
#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

static sqlite3 *db;

static void execute(const char *sql)
{
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        errx(1, "%s", sqlite3_errmsg(db));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: sqlite_inserts FILE COUNT BATCH");
    long count = strtol(argv[2], NULL, 10), batch = strtol(argv[3], NULL, 10);
    sqlite3_open_v2(argv[1], &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                    NULL);
    execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE casts (id INTEGER PRIMARY KEY, body)");
    sqlite3_stmt *insert;
    sqlite3_prepare_v2(db, "INSERT INTO casts VALUES (NULL, ?)", -1, &insert, NULL);

    static const char body[64];
    uint64_t began = clock_us(CLOCK_MONOTONIC);
    for (long done = 0; done < count;) {
        execute("BEGIN IMMEDIATE");
        for (long i = 0; i < batch && done < count; i++, done++) {
            sqlite3_bind_blob(insert, 1, body, sizeof body, SQLITE_STATIC);
            if (sqlite3_step(insert) != SQLITE_DONE)
                errx(1, "%s", sqlite3_errmsg(db));
            sqlite3_reset(insert);
        }
        execute("COMMIT");
    }
    printf("%f\n", (double)count * 1e6 / (double)(clock_us(CLOCK_MONOTONIC) - began));
    sqlite3_finalize(insert);
    return sqlite3_close(db);
}
