#include "route/latency.h"

static uint64_t middle_of(unsigned bucket)
{
    unsigned shift = bucket < LATENCY_STEPS ? 0 : bucket / LATENCY_STEPS - 1;
    return ((uint64_t)(bucket - shift * LATENCY_STEPS) << shift) + (UINT64_C(1) << shift) / 2;
}

uint64_t latency_percentile(const struct latency *latency, unsigned percent)
{
    uint64_t total = 0, seen = 0;
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++)
        total += latency->buckets[i];
    for (unsigned i = 0; seen < total; i++) {
        seen += latency->buckets[i];
        if (seen && seen * 100 >= total * percent)
            return middle_of(i);
    }
    return 0;
}

void latency_count_doublings(const struct latency *latency, uint64_t counts[LATENCY_DOUBLINGS])
{
    for (unsigned i = 0; i < LATENCY_BUCKETS; i++) {
        int bits = i ? 64 - __builtin_clzll(middle_of(i)) : 0;
        counts[bits < LATENCY_DOUBLINGS ? bits : LATENCY_DOUBLINGS - 1] += latency->buckets[i];
    }
}
