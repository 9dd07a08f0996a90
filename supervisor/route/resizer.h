/* The size that a pool's load calls for. Times are in ms. */
#ifndef ROUTE_RESIZER_H
#define ROUTE_RESIZER_H

#include "spec/spec.h"

struct pool_load {
    uint64_t size;
    uint64_t up, coming; /* routees that serve, and that are about to */
    uint64_t busy;       /* routees that hold a message */
    uint64_t queued;
    uint64_t last_busy; /* the highest routee that has work, or 0. It is never shrunk away. */
};

enum resizer_phase {
    RESIZER_RESTING,   /* there is nothing to decide until the load changes */
    RESIZER_PRESSED,   /* since `since`, without a break */
    RESIZER_MEASURING, /* how busy the pool has been since `since` */
    RESIZER_SHRINKING, /* the same, over a shorter time, because the last measure shrank it */
    RESIZER_OVERDUE,   /* it would have shrunk, but its highest routee has work */
};

/* A zeroed one is ready for use. */
struct resizer {
    enum resizer_phase phase;
    uint64_t since, observed_at;
    uint64_t busy, busy_ms; /* at the last observation, and summed over time */
    uint64_t size;          /* that the measure is of */
};

/* Call it whenever the load changes, and at the deadline. Returns the size that is wanted. */
uint64_t resizer_observe(struct resizer *resizer, const struct section *pool,
                         const struct pool_load *load, uint64_t now);
/* UNLIMITED if there is none. */
uint64_t resizer_deadline(const struct resizer *resizer, const struct section *pool);

#endif
