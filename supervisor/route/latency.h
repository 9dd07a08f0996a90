/* A histogram of durations in microseconds. A zeroed one is empty. */
#ifndef ROUTE_LATENCY_H
#define ROUTE_LATENCY_H

#include <stdint.h>

enum {
    /* Each doubling is cut into 16 buckets, so a bucket's middle is within 1/32 of all in it. */
    LATENCY_STEP_BITS = 4,
    LATENCY_STEPS = 1 << LATENCY_STEP_BITS,
    LATENCY_BITS = 38, /* 76 hours */
    LATENCY_BUCKETS = (LATENCY_BITS - LATENCY_STEP_BITS + 1) * LATENCY_STEPS,
    LATENCY_DOUBLINGS = 32,
};

struct latency {
    uint64_t sum;
    uint64_t buckets[LATENCY_BUCKETS]; /* the last has no bound */
};

static inline void latency_record(struct latency *latency, uint64_t duration)
{
    uint64_t shift = (uint64_t)(63 - LATENCY_STEP_BITS - __builtin_clzll(duration | LATENCY_STEPS));
    uint64_t bucket = shift * LATENCY_STEPS + (duration >> shift);
    latency->buckets[bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1]++;
    latency->sum += duration;
}

/* The duration that `percent` of all are within; 0 if there are none. */
uint64_t latency_percentile(const struct latency *latency, unsigned percent);
/* Adds to count N what is under 2^N and in no lower count. The last has no bound. */
void latency_count_doublings(const struct latency *latency, uint64_t counts[LATENCY_DOUBLINGS]);

#endif
