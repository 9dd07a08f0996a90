/*
 * Ends what dead workers left. It runs in the keeper, which adopts every orphan. Whatever a worker
 * left is therefore a child of the keeper or below one, and only the keeper takes children off its
 * list: when none of them is that worker's, nothing is left, however fast they fork.
 */
#ifndef OS_SWEEPER_H
#define OS_SWEEPER_H

#include "base/table.h"
#include "os/proc.h"

struct sweeper {
    uint64_t tree;
    int children_fd;
    struct table strays;  /* by pid */
    struct table sweeps;  /* by the pid of the worker's main process */
    struct table by_pipe; /* the same, by the worker's stderr */
};

/* For the owner's coming sweep: a descendant that has neither its mark nor its session. */
void sweeper_claim(struct sweeper *sweeper, int owner, int pid);
/*
 * An orphan with no mark is the owner's if it writes to `pipe`, an inode or 0.
 * `group_has_signal` spares the main process's group from getting the signal twice.
 */
void sweeper_begin(struct sweeper *sweeper, int owner, uint32_t pipe, int signal,
                   bool group_has_signal);
void sweeper_harden(struct sweeper *sweeper, int owner);
/* Call it for each child that was reaped. */
void sweeper_forget(struct sweeper *sweeper, int pid);
/* Call it after any of the above. Appends each owner of which nothing is left. */
void sweeper_run(struct sweeper *sweeper, pid_list *finished);
void sweeper_free(struct sweeper *sweeper);

#endif
