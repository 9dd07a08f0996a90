/* Reading and writing the state file's rows. */
#include <stdlib.h>

#include "sql.h"

#define FOUR(row) row "," row "," row "," row

/*
 * Where there is a service it is ?1, with the key in ?2 and a number in ?3. OR FAIL spares SQLite a
 * journal for the statement: any failure rolls back the whole transaction anyway.
 */
const char *const sql_statements[SQL_COUNT] = {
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
        ("SELECT key, version, data FROM maintained LEFT JOIN documents USING (service, key)"
         " WHERE service = ?1 AND key >= ?2 ORDER BY key"),
    [SQL_LAST_ROUND] = "SELECT began_ms FROM rounds WHERE service = ?1",
    [SQL_SET_LAST_ROUND] = "REPLACE INTO rounds (service, began_ms) VALUES (?1, ?3)",
    [SQL_EXPIRY] = "SELECT max(at_ms, 1) FROM expiries WHERE service = ?1 AND key = ?2",
    [SQL_SET_EXPIRY] = "REPLACE INTO expiries (service, key, at_ms) VALUES (?1, ?2, ?3)",
    [SQL_CLEAR_EXPIRY] = "DELETE FROM expiries WHERE service = ?1 AND key = ?2",
    [SQL_NEXT_EXPIRY] = "SELECT max(at_ms, 1) FROM expiries ORDER BY at_ms LIMIT 1",
    [SQL_LIST_EXPIRED] = "SELECT service, key FROM expiries WHERE at_ms <= ?1 LIMIT ?2",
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

static bool reread_revision(struct state_file *file, struct state_key key, struct row *row)
{
    static const enum statement ways[] = {SQL_READ_BY_ID, SQL_READ};
    for (size_t i = row->revision ? 0 : 1; i < COUNT_OF(ways); i++) {
        sqlite3_stmt *statement = bind(file, ways[i], key, (uint64_t)row->id);
        bool found = sql_next_row(file, statement), differs = found && take_row(statement, row);
        sqlite3_reset(statement);
        if (found)
            return differs;
    }
    bool differs = row->revision != NULL;
    free(row->revision);
    *row = (struct row){0};
    return differs;
}

bool file_reread(struct state_file *file, struct state_key key, struct row *row)
{
    uint64_t known_ms = row->expires_ms;
    bool differs = reread_revision(file, key, row);
    row->expires_ms = file_expiry(file, key);
    return differs || row->expires_ms != known_ms;
}

int64_t file_insert(struct state_file *file, struct state_key key, const struct revision *revision)
{
    sqlite3_stmt *statement = bind(file, SQL_INSERT, key, 0);
    bind_revision(statement, 3, revision);
    sql_run(file, statement);
    return sqlite3_last_insert_rowid(file->db);
}

static void write_at(struct state_file *file, enum statement which, int64_t number,
                     const struct revision *revision)
{
    sqlite3_bind_int64(file->prepared[which], 1, number);
    bind_revision(file->prepared[which], 2, revision);
    sql_run(file, file->prepared[which]);
}

void file_update(struct state_file *file, int64_t id, const struct revision *revision)
{
    write_at(file, SQL_UPDATE, id, revision);
}

bool file_update_if_same(struct state_file *file, struct state_key key, struct row row,
                         const struct revision *revision)
{
    if (file_expiry(file, key) != row.expires_ms)
        return false;
    sqlite3_stmt *statement = bind(file, SQL_UPDATE_IF_SAME, key, (uint64_t)row.id);
    bind_revision(statement, 4, revision);
    bind_revision(statement, 6, row.revision);
    sql_run(file, statement);
    return !file->error && sqlite3_changes(file->db);
}

void file_remove(struct state_file *file, struct state_key key)
{
    sql_run(file, bind(file, SQL_REMOVE, key, 0));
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
    sql_run(file, statement);
    file->fill_count = 0;
}

void file_clear_slots_from(struct state_file *file, int64_t id, unsigned slot)
{
    sqlite3_stmt *statement = file->prepared[SQL_CLEAR_SLOTS];
    sqlite3_bind_int64(statement, 1, slot_number(id, slot));
    sqlite3_bind_int64(statement, 2, slot_number(id, HISTORY_SLOTS));
    sql_run(file, statement);
}

void file_set_maintained(struct state_file *file, struct state_key key, bool maintained)
{
    sql_run(file, bind(file, maintained ? SQL_MAINTAIN : SQL_UNMAINTAIN, key, 0));
}

bool file_is_maintained(struct state_file *file, struct state_key key)
{
    return sql_run(file, bind(file, SQL_IS_MAINTAINED, key, 0));
}

bool file_visit_maintained(struct state_file *file, struct state_key first, key_visitor *visit,
                           void *context)
{
    sqlite3_stmt *statement = bind(file, SQL_LIST_MAINTAINED, first, 0);
    bool stopped = false;
    while (!stopped && sql_next_row(file, statement)) {
        struct revision *revision = NULL;
        if (sqlite3_column_type(statement, 1) != SQLITE_NULL)
            revision =
                revision_new((uint64_t)sqlite3_column_int64(statement, 1), column(statement, 2));
        stopped = !visit(column(statement, 0), revision, context);
        free(revision);
    }
    sqlite3_reset(statement);
    return stopped;
}

uint64_t file_last_round(struct state_file *file, struct coppice_bytes service)
{
    return (uint64_t)sql_run(file,
                             bind(file, SQL_LAST_ROUND, (struct state_key){.service = service}, 0));
}

void file_set_last_round(struct state_file *file, struct coppice_bytes service, uint64_t ms)
{
    sql_run(file, bind(file, SQL_SET_LAST_ROUND, (struct state_key){.service = service}, ms));
}

uint64_t file_expiry(struct state_file *file, struct state_key key)
{
    return file->may_have_expiries ? (uint64_t)sql_run(file, bind(file, SQL_EXPIRY, key, 0)) : 0;
}

uint64_t file_next_expiry(struct state_file *file)
{
    return (uint64_t)sql_run(file, file->prepared[SQL_NEXT_EXPIRY]);
}

void file_set_expiry(struct state_file *file, struct state_key key, uint64_t at_ms)
{
    file->may_have_expiries |= at_ms != NO_EXPIRY;
    if (file->may_have_expiries)
        sql_run(file,
                bind(file, at_ms == NO_EXPIRY ? SQL_CLEAR_EXPIRY : SQL_SET_EXPIRY, key, at_ms));
}

void file_sweep(struct state_file *file, uint64_t now_ms, size_t limit)
{
    sqlite3_stmt *statement = file->prepared[SQL_LIST_EXPIRED];
    sqlite3_bind_int64(statement, 1, (int64_t)now_ms);
    sqlite3_bind_int64(statement, 2, (int64_t)limit);
    while (sql_next_row(file, statement)) {
        struct state_key key = {column(statement, 0), column(statement, 1)};
        file_remove(file, key);
        file_set_maintained(file, key, false);
        file_set_expiry(file, key, NO_EXPIRY);
    }
    sqlite3_reset(statement);
    file->sweeps++;
}

void sql_flush_fills(struct state_file *file)
{
    for (size_t i = 0; i < file->fill_count; i++)
        write_at(file, SQL_FILL_SLOT, file->fills[i].slot, file->fills[i].revision);
    file->fill_count = 0;
}
