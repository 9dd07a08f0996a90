/*
 * Coppice is two processes. The one that the user started is the keeper: it adopts and ends
 * orphans, passes signals on, and speaks to any supervisor above. Its child is the supervisor,
 * which does all the rest. If either is killed, the other ends every worker.
 */
#ifndef OS_KEEPER_H
#define OS_KEEPER_H

#include "os/proc.h"
#include "os/relay.h"

enum { KEEPER_LOCKS = 3 };

struct keeper {
    /* Set by the caller. Both processes hold the locks, or -1, until they exit. */
    uint64_t tree; /* for os/mark.h */
    int locks[KEEPER_LOCKS];
    bool ignores_hangup;

    int pid, supervisor_pid;
    struct relay relay;
    int children_fd;   /* the keeper's list; -1 if /proc is of no use */
    bool had_children; /* from before its exec */
};

/* Returns as fork() does, but a negative errno on failure. Signals must have been taken over. */
int keeper_fork(struct keeper *keeper);
/* In the keeper: runs until the supervisor and all below it are gone. Returns the exit status. */
int keeper_run(struct keeper *keeper);
/* In either process, last of all. */
void keeper_free(struct keeper *keeper);

/* In the supervisor: false only if no worker has left anything. It costs one short read. */
bool keeper_has_orphans(const struct keeper *keeper);

#endif
