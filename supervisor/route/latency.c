#include "route/latency.h"

uint64_t latency_percentile(const struct latency *latency, unsigned percent)
{
    uint64_t total = 0;
    for (int i = 0; i < LATENCY_BUCKETS; i++)
        total += latency->buckets[i];

    double rank = (double)total * percent / 100;
    for (int i = 0; i < LATENCY_BUCKETS; i++) {
        double count = (double)latency->buckets[i];
        if (count > 0 && rank <= count) {
            uint64_t low = (UINT64_C(1) << i) / 2;
            return low + (uint64_t)((double)low * rank / count);
        }
        rank -= count;
    }
    return 0;
}
