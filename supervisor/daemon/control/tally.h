/*
 * Turns readings of a launch's processes into CPU time gained, counting no moment twice. A plain
 * sum would not do: it falls when a process ends, and jumps when its parent then waits for it.
 */
#ifndef DAEMON_CONTROL_TALLY_H
#define DAEMON_CONTROL_TALLY_H

#include <stddef.h>
#include <stdint.h>

struct cpu_reading {
    int pid;
    uint64_t started;
    uint64_t own_us, children_us;
};

/* A zeroed one has seen nothing. */
struct tally {
    struct cpu_reading *last; /* by pid */
    size_t count;
    uint64_t unclaimed_us; /* of those that vanished last time, not yet seen in a parent */
};

/* Takes over the array, and returns the time gained since the last one. */
uint64_t tally_update(struct tally *tally, struct cpu_reading *readings, size_t count);
/* Frees it, and returns what is not yet counted of the main process's final total. */
uint64_t tally_close(struct tally *tally, uint64_t total_us);

#endif
