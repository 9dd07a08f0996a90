#include "bell.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../clock.h"

/*
 * The bell is a futex on the first word of the WAL index, which every process has mapped. That word
 * is the index's format version: it never changes, and nothing here writes to it.
 */
enum { WAL_INDEX_REGION_BYTES = 32768, WAL_INDEX_VERSION = 3007000 };

const struct bell *bell_find(sqlite3 *db)
{
    sqlite3_file *file = NULL;
    volatile void *index = NULL;
    if (sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file) != SQLITE_OK ||
        file->pMethods->iVersion < 2 ||
        file->pMethods->xShmMap(file, 0, WAL_INDEX_REGION_BYTES, 0, &index) != SQLITE_OK)
        return NULL;
    return (const struct bell *)index;
}

void bell_wait(const struct bell *bell)
{
    /* The kernel's timespec, which on a 32-bit system may be narrower than the C library's. */
    __kernel_long_t longest[] = {0, NS_PER_MS};
    if (!bell || (syscall(SYS_futex, bell, FUTEX_WAIT, WAL_INDEX_VERSION, longest) < 0 &&
                  errno != ETIMEDOUT))
        sleep_ns(NS_PER_MS);
}

void bell_ring(const struct bell *bell)
{
    if (bell)
        syscall(SYS_futex, bell, FUTEX_WAKE, 1);
}
