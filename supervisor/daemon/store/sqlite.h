/*
 * SQLite's functions, without their prefix. The library is loaded when first needed: merely linking
 * it would add a third to the memory of a small tree that never casts.
 */
#ifndef DAEMON_STORE_SQLITE_H
#define DAEMON_STORE_SQLITE_H

#include <sqlite3.h>
#include <stdbool.h>

#include "base/buf.h"

/* clang-format off */
#define EACH_SQLITE_FUNCTION(X) \
    X(bind_blob64) X(bind_int64) X(bind_text) X(close) X(column_blob) X(column_bytes) \
    X(column_int) X(column_int64) X(column_text) X(db_config) X(errmsg) X(errstr) X(exec) \
    X(finalize) X(open_v2) X(prepare_v2) X(reset) X(step) \
    X(wal_checkpoint_v2)
/* clang-format on */

#define SQLITE_MEMBER(name) __typeof__(sqlite3_##name) *(name);

extern struct sqlite {
    EACH_SQLITE_FUNCTION(SQLITE_MEMBER)
} sqlite;

/* Fills `sqlite`. False, with the reason, if the library is missing. */
bool sqlite_load(struct buf *error);

#endif
