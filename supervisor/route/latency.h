/* A histogram of durations in microseconds, in powers of two. A zeroed one is empty. */
#ifndef ROUTE_LATENCY_H
#define ROUTE_LATENCY_H

#include <stdint.h>

enum { LATENCY_BUCKETS = 32 };

struct latency {
    /* Bucket N counts what is under 2^N and in no lower bucket. The last has no bound. */
    uint64_t buckets[LATENCY_BUCKETS];
    uint64_t sum;
};

static inline void latency_record(struct latency *latency, uint64_t duration)
{
    int bucket = duration ? 64 - __builtin_clzll(duration) : 0;
    latency->buckets[bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1]++;
    latency->sum += duration;
}

/* An estimate of the duration that `percent` of all are within; 0 if there are none. */
uint64_t latency_percentile(const struct latency *latency, unsigned percent);

#endif
