#include "daemon/store/tables.h"

enum {
    ROWS_AT_ONCE = 16,
    FETCH_BYTES = 1024 * 1024, /* and one cast more */
    PAGE_LETTERS = 1024,
    PAGE_BYTES = 256 * 1024, /* likewise */
    /* For each commit. Deleting takes room in the log, of which a full disk has only so much. */
    PURGE_BYTES = 256 * 1024,
};

/* Of dead letters. The two kinds are kept apart, so that failed calls never push out a cast. */
#define MOST_HEARD_BYTES (INT64_C(256) << 20)
#define MOST_UNHEARD_BYTES (INT64_C(4) << 30)

/* A queue's casts have the ids after `base`, so they lie in order and need no index. */
#define SPAN "(1 << 44)"
#define OVERHEAD "32"
#define CAST_SIZE "length(key) + length(body) + " OVERHEAD
#define LETTER_SIZE(row) \
    "length(" row ".reason) + length(" row ".key) + length(" row ".body) + " OVERHEAD
_Static_assert(ROW_OVERHEAD == 32, "OVERHEAD is the same number");

/* clang-format off */
const char tables_schema[] =
    /* Casts up to `fetched` are in Coppice's memory. `waiting` and `bytes` count the rest. */
    "CREATE TABLE queues (name TEXT PRIMARY KEY, base INTEGER NOT NULL, last INTEGER NOT NULL,"
    "  fetched INTEGER NOT NULL, waiting INTEGER NOT NULL, bytes INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE casts (id INTEGER PRIMARY KEY, attempts INTEGER NOT NULL, key BLOB NOT NULL,"
    "  body BLOB NOT NULL);"
    "CREATE TABLE letters (id INTEGER PRIMARY KEY AUTOINCREMENT, time_ms INTEGER NOT NULL,"
    "  target TEXT NOT NULL, fault INTEGER NOT NULL, attempts INTEGER NOT NULL,"
    "  unheard INTEGER NOT NULL, broadcast INTEGER NOT NULL, reason BLOB NOT NULL,"
    "  key BLOB NOT NULL, body BLOB NOT NULL);"
    "CREATE INDEX letters_by_kind ON letters (unheard);"
    "CREATE TABLE letter_totals (unheard INTEGER PRIMARY KEY, bytes INTEGER NOT NULL,"
    "  dropped INTEGER NOT NULL);"
    "INSERT INTO letter_totals VALUES (0, 0, 0), (1, 0, 0);"
    "CREATE TRIGGER letter_added AFTER INSERT ON letters BEGIN UPDATE letter_totals"
    "  SET bytes = bytes + (" LETTER_SIZE("new") ") WHERE unheard = new.unheard; END;"
    "CREATE TRIGGER letter_deleted AFTER DELETE ON letters BEGIN UPDATE letter_totals"
    "  SET bytes = bytes - (" LETTER_SIZE("old") ") WHERE unheard = old.unheard; END;";
/* clang-format on */

static void delete_cast(struct database *db, int64_t id)
{
    database_run(db, "DELETE FROM casts WHERE id = ?", "i", id);
}

bool tables_recover(struct database *db, const struct marks *marks)
{
    database_begin(db);
    /* Without marks, as after a power cut, a routee may have had any cast that was fetched. */
    if (!marks->are_known)
        database_run(db,
                     "UPDATE casts SET attempts = attempts + 1 WHERE id IN"
                     " (SELECT id FROM queues CROSS JOIN casts ON id > base AND id <= fetched)",
                     "");
    VEC_EACH (mark, &marks->slots) {
        if (mark->is_done)
            delete_cast(db, mark->cast);
        else if (mark->cast)
            database_run(db, "UPDATE casts SET attempts = ? WHERE id = ?", "ii",
                         (int64_t)mark->attempts, mark->cast);
    }
    database_run(db,
                 "UPDATE queues SET fetched = base, (waiting, bytes) ="
                 " (SELECT waiting + count(*), bytes + coalesce(sum(" CAST_SIZE "), 0)"
                 "  FROM casts WHERE id > base AND id <= fetched) WHERE fetched > base",
                 "");
    database_run(db, "DELETE FROM queues WHERE waiting = 0", "");
    return database_commit(db);
}

/* ---- Casts ---- */

/* The id of the newest cast that the queue has had. */
static int64_t open_queue(struct database *db, const char *name)
{
    int64_t last = database_run(db, "SELECT last FROM queues WHERE name = ?", "t", name);
    if (last)
        return last;
    last = database_run(db,
                        "SELECT min(base) + " SPAN " FROM (SELECT base FROM queues UNION SELECT 0)"
                        " WHERE base + " SPAN " NOT IN (SELECT base FROM queues)",
                        "");
    database_run(db, "INSERT INTO queues VALUES (?1, ?2, ?2, ?2, 0, 0)", "ti", name, last);
    return last;
}

static void extend_queue(struct database *db, const char *name, int64_t count, int64_t bytes)
{
    database_run(db,
                 "UPDATE queues SET last = last + ?2, waiting = waiting + ?2, bytes = bytes + ?3"
                 " WHERE name = ?1",
                 "tii", name, count, bytes);
}

/* Beginning a statement costs more than a small row does. */
#define ROW(number) "(?1 + " #number ", 0, ?, ?)"
#define FOUR_ROWS(a, b, c, d) ROW(a) "," ROW(b) "," ROW(c) "," ROW(d)
#define INSERT_ROWS                                                          \
    "INSERT OR FAIL INTO casts VALUES " FOUR_ROWS(1, 2, 3, 4) "," FOUR_ROWS( \
        5, 6, 7, 8) "," FOUR_ROWS(9, 10, 11, 12) "," FOUR_ROWS(13, 14, 15, 16)

static void insert(struct database *db, int64_t last, const struct bytes *fields, int rows)
{
    if (rows == ROWS_AT_ONCE) {
        sqlite3_stmt *query = database_query(db, INSERT_ROWS, "i", last);
        for (int i = 0; query && i < 2 * rows; i++)
            bind_bytes(query, i + 2, fields[i]);
        database_finish(db, query);
        return;
    }
    for (; rows > 0; rows--, fields += 2)
        database_run(db, "INSERT INTO casts VALUES " ROW(1), "ibb", last++, fields[0], fields[1]);
}

static void add(struct database *db, struct queue_work *work)
{
    int64_t last = open_queue(db, work->name), count = 0;
    size_t bytes = 0;
    for (struct bytes rest = bytes_in(&work->additions); rest.size > 0;) {
        struct bytes fields[2 * ROWS_AT_ONCE], *next = fields;
        int rows = 0;
        for (; rows < ROWS_AT_ONCE && additions_next(&rest, next, next + 1); rows++, next += 2)
            bytes += next[0].size + next[1].size + ROW_OVERHEAD;
        insert(db, last + count, fields, rows);
        count += rows;
    }
    extend_queue(db, work->name, count, (int64_t)bytes);
}

static void shorten_queue(struct database *db, const char *name, int64_t count, int64_t bytes)
{
    /* A count of 0 empties it, or rows that somebody else deleted would be sought for ever. */
    database_run(db,
                 "UPDATE queues SET waiting = (?2 > 0) * (waiting - ?2),"
                 " bytes = (?2 > 0) * (bytes - ?3) WHERE name = ?1",
                 "tii", name, count, bytes);
}

static void fetch(struct database *db, struct queue_work *work)
{
    sqlite3_stmt *row = database_query(db,
                                       "SELECT id, attempts, key, body FROM queues CROSS JOIN casts"
                                       " ON id > fetched AND id <= last WHERE name = ? ORDER BY id",
                                       "t", work->name);
    size_t bytes = 0;
    int64_t id = 0;
    while (work->fetched.count < work->fetch_count && bytes < FETCH_BYTES &&
           database_next(db, row)) {
        id = sqlite.column_int64(row, 0);
        struct stored_cast *cast = stored_cast_make(id, (unsigned)sqlite.column_int(row, 1),
                                                    column_bytes(row, 2), column_bytes(row, 3));
        bytes += cast->key.size + cast->body.size + ROW_OVERHEAD;
        VEC_PUSH(&work->fetched, cast);
    }
    sqlite.reset(row);
    database_run(db, "UPDATE queues SET fetched = max(fetched, ?) WHERE name = ?", "it", id,
                 work->name);
    shorten_queue(db, work->name, (int64_t)work->fetched.count, (int64_t)bytes);
}

/* Deletes some of the casts that have not been fetched, and counts them. */
static int64_t purge_some(struct database *db, const char *name)
{
    sqlite3_stmt *row = database_query(db,
                                       "SELECT id, " CAST_SIZE " FROM queues CROSS JOIN casts"
                                       " ON id > fetched AND id <= last WHERE name = ? ORDER BY id",
                                       "t", name);
    int64_t id = 0, count = 0, bytes = 0;
    for (; bytes < PURGE_BYTES && database_next(db, row); count++) {
        id = sqlite.column_int64(row, 0);
        bytes += sqlite.column_int64(row, 1);
    }
    sqlite.reset(row);
    database_run(
        db, "DELETE FROM casts WHERE id > (SELECT fetched FROM queues WHERE name = ?) AND id <= ?",
        "ti", name, id);
    shorten_queue(db, name, count, bytes);
    return count;
}

static bool purge(struct database *db, struct queue_work *work)
{
    /* A failure empties the log, so a second try may have room. */
    for (int failures = 0; failures < 2;) {
        database_begin(db);
        int64_t count = purge_some(db, work->name);
        failures = database_commit(db) ? 0 : failures + 1;
        if (failures == 0 && count == 0)
            return true;
        work->purged += failures ? 0 : (uint64_t)count;
    }
    return false;
}

static void report_backlogs(struct database *db, struct store_batch *batch)
{
    sqlite3_stmt *row = database_query(db, "SELECT name, waiting, bytes, last FROM queues", "");
    while (database_next(db, row)) {
        struct bytes name = column_bytes(row, 0);
        VEC_PUSH(&batch->backlogs, (struct backlog){xstrndup(name.size ? name.data : "", name.size),
                                                    (uint64_t)sqlite.column_int64(row, 1),
                                                    (uint64_t)sqlite.column_int64(row, 2),
                                                    sqlite.column_int64(row, 3)});
    }
}

/* ---- Dead letters ---- */

static void drop_oldest(struct database *db, int64_t is_unheard, int64_t most_bytes)
{
    while (database_run(db,
                        "SELECT bytes > ?2 AND EXISTS (SELECT 1 FROM letters WHERE unheard = ?1)"
                        " FROM letter_totals WHERE unheard = ?1",
                        "ii", is_unheard, most_bytes)) {
        database_run(
            db, "DELETE FROM letters WHERE id = (SELECT min(id) FROM letters WHERE unheard = ?)",
            "i", is_unheard);
        database_run(db, "UPDATE letter_totals SET dropped = dropped + 1 WHERE unheard = ?", "i",
                     is_unheard);
    }
}

static void keep_letters(struct database *db, const letter_list *letters)
{
    VEC_EACH (it, letters) {
        const struct stored_letter *kept = *it;
        const struct dead_letter *letter = &kept->letter;
        if (kept->cast)
            delete_cast(db, kept->cast);
        database_run(db, "INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     "itiiiibbb", (int64_t)kept->time_ms, kept->target, (int64_t)letter->fault,
                     (int64_t)letter->attempts, (int64_t)letter->is_unheard,
                     (int64_t)letter->is_broadcast, letter->reason, letter->key, letter->body);
    }
    if (letters->count > 0) {
        drop_oldest(db, false, MOST_HEARD_BYTES);
        drop_oldest(db, true, MOST_UNHEARD_BYTES);
    }
}

/* False if it has gone meanwhile. */
static bool move_letter(struct database *db, const struct letter_move *move)
{
    int64_t size =
        database_run(db, "SELECT " CAST_SIZE " FROM letters WHERE id = ?", "i", move->id);
    if (size && move->to) {
        database_run(db, "INSERT INTO casts SELECT ?, 0, key, body FROM letters WHERE id = ?", "ii",
                     open_queue(db, move->to) + 1, move->id);
        extend_queue(db, move->to, 1, size);
    }
    database_run(db, "DELETE FROM letters WHERE id = ?", "i", move->id);
    return size;
}

static struct stored_letter *read_letter(sqlite3_stmt *row)
{
    struct dead_letter letter = {.fault = (enum fault)sqlite.column_int(row, 3),
                                 .attempts = (unsigned)sqlite.column_int(row, 4),
                                 .is_unheard = sqlite.column_int(row, 5),
                                 .is_broadcast = sqlite.column_int(row, 6),
                                 .reason = column_bytes(row, 7),
                                 .key = column_bytes(row, 8),
                                 .body = column_bytes(row, 9)};
    const char *target = (const char *)sqlite.column_text(row, 2);
    struct stored_letter *kept =
        stored_letter_make(target ? target : "", (uint64_t)sqlite.column_int64(row, 1), &letter);
    kept->id = sqlite.column_int64(row, 0);
    return kept;
}

static void read_page(struct database *db, struct letter_work *work)
{
    if (!work->until)
        work->until = database_run(db, "SELECT max(id) FROM letters", "");
    work->dropped = (uint64_t)database_run(db, "SELECT sum(dropped) FROM letter_totals", "");
    sqlite3_stmt *row =
        database_query(db, "SELECT * FROM letters WHERE id > ? AND id <= ? ORDER BY id", "ii",
                       work->after, work->until);
    for (size_t bytes = 0;
         work->page.count < PAGE_LETTERS && bytes < PAGE_BYTES && database_next(db, row);) {
        struct stored_letter *kept = read_letter(row);
        bytes += kept->letter.reason.size + kept->letter.key.size + kept->letter.body.size;
        VEC_PUSH(&work->page, kept);
    }
    sqlite.reset(row);
}

/* ---- Batches ---- */

static void write_part(struct database *db, struct store_batch *batch, enum part part)
{
    if (part == PART_ENDS)
        VEC_EACH (ended, &batch->ended)
            delete_cast(db, ended->id);
    if (part == PART_LETTERS)
        keep_letters(db, &batch->letters);
    for (size_t i = 0; part == PART_MOVES && i < batch->walks.count; i++) {
        struct letter_work *work = batch->walks.items[i];
        work->moved = 0;
        VEC_EACH (move, &work->moves)
            work->moved += move_letter(db, move);
    }
    VEC_EACH (it, &batch->queues) {
        struct queue_work *work = *it;
        if (part == PART_ADDITIONS && work->additions.length > 0)
            add(db, work);
        else if (part == PART_FETCHES && work->fetch_count > 0)
            fetch(db, work);
    }
}

static bool commit_parts(struct database *db, struct store_batch *batch, enum part first,
                         enum part last)
{
    database_begin(db);
    for (enum part part = first; part <= last; part++)
        write_part(db, batch, part);
    if (database_commit(db))
        return true;
    VEC_EACH (work, &batch->queues)
        VEC_FREE_ALL(&(*work)->fetched);
    return false;
}

static void note(struct database *db, struct store_batch *batch, enum part part, bool is_written)
{
    if (!is_written && !batch->errors[part])
        batch->errors[part] = xstrdup(buf_text(&db->error));
}

void tables_apply(struct database *db, struct store_batch *batch)
{
    VEC_EACH (work, &batch->queues)
        note(db, batch, PART_PURGES, !(*work)->purges || purge(db, *work));
    if (!commit_parts(db, batch, PART_ENDS, PARTS - 1))
        for (enum part part = PART_ENDS; part < PARTS; part++)
            note(db, batch, part, commit_parts(db, batch, part, part));
    database_shrink(db);

    database_begin(db);
    report_backlogs(db, batch);
    VEC_EACH (work, &batch->walks)
        read_page(db, *work);
    note(db, batch, PART_MOVES, database_commit(db));
    batch->may_mend = !db->is_unusable;
}
