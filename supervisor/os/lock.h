/*
 * Keeps a second Coppice off a config file or a control socket. A lock is a listening abstract
 * socket: it needs no writable place, cannot be deleted, and lasts until its last holder has gone.
 * A working holder answers each caller; one that was killed, and is only cleaning up, does not.
 * Any user can take such a name first, so a config is also locked by a file in a private directory.
 */
#ifndef OS_LOCK_H
#define OS_LOCK_H

#include <stdint.h>

enum lock_result {
    LOCK_TAKEN,
    LOCK_IN_USE,
    LOCK_STUCK,    /* its holder neither answers nor ends */
    LOCK_SQUATTED, /* by a user with no claim to that path */
    LOCK_FAILED,   /* see `error` */
};

struct lock {
    int fd; /* -1 unless taken */
    int holder_pid, error;
    unsigned holder_uid;
};

/* The same for every spelling of an absolute path, which need not exist. */
uint64_t lock_identity(const char *path);
/* The same for one spelling, wherever its symbolic links lead from one day to the next. */
uint64_t lock_spelling(const char *path);

/* Takes one of those two of `path`. Waits for a holder that is on its way out. */
enum lock_result lock_take(struct lock *lock, const char *path, uint64_t identity);
/* Call it when the lock's descriptor is readable. */
void lock_answer(int fd);

/* Locks `file`, making it if need be. The lock passes to a forked child. */
enum lock_result lock_take_file(struct lock *lock, const char *file);
/* Removes the file, if the lock was taken. Call it once no other process of ours is left. */
void lock_release_file(struct lock *lock, const char *file);

#endif
