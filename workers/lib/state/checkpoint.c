/*
 * Keeping the write-ahead log short. SQLite's automatic checkpoint never catches up while other
 * routees keep writing. Its blocking checkpoints hold them off, but go ahead without the write lock
 * if they tire of waiting for it, and before 3.51.3 a checkpoint that races a write can lose
 * commits (the "WAL-reset bug"). So the lock is taken here, and nothing is copied without it.
 */
#include "bell.h"
#include "sql.h"

enum { CHECKPOINT_PATIENCE_MS = 50 };

/* Slots among the WAL index's locks, which are part of SQLite's file format. */
struct locks {
    int first, count;
};

static const struct locks writer = {0, 1}, log_readers = {4, 4};

int sql_note_log_size(void *context, sqlite3 *db, const char *name, int frames)
{
    (void)db, (void)name;
    struct state_file *file = context;
    if (frames < file->log_frames)
        file->checkpoint_at = CHECKPOINT_FRAMES;
    file->log_frames = frames;
    return SQLITE_OK;
}

static bool set_locks(struct state_file *file, struct locks locks, int action)
{
    sqlite3_file *handle = NULL;
    sqlite3_file_control(file->db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&handle);
    return handle->pMethods->xShmLock(handle, locks.first, locks.count,
                                      action | SQLITE_SHM_EXCLUSIVE) == SQLITE_OK;
}

/* Says whether the next writer can then start the log afresh. */
static bool copy_log(struct state_file *file)
{
    int frames, copied;
    return sqlite3_wal_checkpoint_v2(file->db, "main", SQLITE_CHECKPOINT_PASSIVE, &frames,
                                     &copied) == SQLITE_OK &&
           copied == frames && set_locks(file, log_readers, SQLITE_SHM_LOCK) &&
           set_locks(file, log_readers, SQLITE_SHM_UNLOCK);
}

static void checkpoint(struct state_file *file)
{
    /* A writer is in the way: this is still due after the next batch. */
    for (int tries = 0; !set_locks(file, writer, SQLITE_SHM_LOCK); tries++)
        if (!sql_wait_for_lock(file, tries))
            return;
    for (int tries = 0; !copy_log(file) && sql_wait_for_lock(file, tries);)
        tries++;
    set_locks(file, writer, SQLITE_SHM_UNLOCK);
    bell_ring(file->bell);
    /* If a long reader was in the way, the next try comes after as many frames more. */
    file->checkpoint_at = file->log_frames + CHECKPOINT_FRAMES;
}

void file_checkpoint_if_due(struct state_file *file)
{
    if (file->error || file->log_frames < file->checkpoint_at)
        return;
    file->patience_ms = CHECKPOINT_PATIENCE_MS;
    checkpoint(file);
    file->patience_ms = LOCK_PATIENCE_MS;
}
