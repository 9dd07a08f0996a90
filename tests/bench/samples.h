/* The timing that the clients of the message benchmarks share. */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include <stdio.h>
#include <time.h>

#include "base/vec.h"

enum { MESSAGE_BYTES = 64, WARM_UP_MESSAGES = 200 };

struct samples {
    double began_us, last_us;
    VEC(double) gaps_us;
};

static inline double samples_clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static inline struct samples samples_begin(void)
{
    double now = samples_clock_us();
    return (struct samples){.began_us = now, .last_us = now};
}

static inline void samples_take(struct samples *samples)
{
    double now = samples_clock_us();
    VEC_PUSH(&samples->gaps_us, now - samples->last_us);
    samples->last_us = now;
}

static inline int samples_compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Prints messages a second and the median gap, and frees the samples. */
static inline void samples_report(struct samples *samples, size_t messages)
{
    double rate = (double)messages * 1e6 / (samples_clock_us() - samples->began_us), median = 0;
    if (samples->gaps_us.count > 0) {
        qsort(samples->gaps_us.items, samples->gaps_us.count, sizeof(double), samples_compare);
        median = samples->gaps_us.items[samples->gaps_us.count / 2];
    }
    printf("%f %f\n", rate, median);
    VEC_FREE(&samples->gaps_us);
}

#endif
