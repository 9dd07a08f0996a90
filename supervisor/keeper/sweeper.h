/*
 * Ends what dead workers left. It runs in the keeper, which adopts every orphan. Whatever a worker
 * left is therefore a child of the keeper or below one, and only the keeper takes children off its
 * list: when none of them is that worker's, nothing is left, however fast they fork.
 * Where it may not adopt them, it goes by what os/orphans.h can find.
 */
#ifndef KEEPER_SWEEPER_H
#define KEEPER_SWEEPER_H

#include "base/table.h"
#include "keeper/holdings.h"
#include "os/proc.h"

struct sweeper {
    uint64_t tree;
    int children_fd, last_pid_fd;
    struct table strays;        /* by pid */
    struct table sweeps;        /* by the pid of the worker's main process */
    VEC(struct sweep *) active; /* those that have begun */

    /* The keeper's children, as far as they have been read since it last reaped one. */
    struct {
        struct table by_owner, by_pipe;
        off_t offset;
        uint64_t since;
        size_t count, dead;
    } orphans;
    bool must_run_again, owes_reaping;
};

/* The process that a RELAY_FOLLOW asks for, if it is alive and is that child's own. */
bool sweeper_find_nominee(struct sweeper *sweeper, const struct relay_message *order,
                          struct process *nominee);
/* Whether anything of the order's child is alive. */
bool sweeper_has_left(struct sweeper *sweeper, const struct relay_message *order);

/* For the owner's coming sweep: a descendant that has neither its mark nor its session. */
void sweeper_claim(struct sweeper *sweeper, int owner, int pid);
/*
 * An orphan with no mark is the owner's if it writes to the order's pipe. The order's number is the
 * proc_moment() at which the clean-up began, or 0: what is born later gets only SIGKILL.
 */
void sweeper_begin(struct sweeper *sweeper, const struct relay_message *order);
void sweeper_harden(struct sweeper *sweeper, int owner);
/*
 * After a reaping, the list of children must be read again from its start. So while a large tree
 * stops, the dead are reaped in batches. Ask before each reaping; it is safe to disregard a no.
 */
bool sweeper_may_reap(struct sweeper *sweeper);
/* Call it for each child that was reaped. */
void sweeper_forget(struct sweeper *sweeper, int pid);
/*
 * Call it after any of the above. Each owner of which nothing is left is reaped, lest its
 * replacement take the zombie for a running copy, and RELAY_GONE is queued for it.
 */
void sweeper_run(struct sweeper *sweeper, struct holdings *holdings, struct relay *relay);
/* For poll(): when to reap and run again, even if nothing happens. */
int sweeper_timeout(const struct sweeper *sweeper);
void sweeper_free(struct sweeper *sweeper);

#endif
