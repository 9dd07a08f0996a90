/* Time for code that runs outside the event loop. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static inline uint64_t monotonic_ms(void)
{
    return clock_us(CLOCK_MONOTONIC) / 1000;
}

/* Since 1970. */
static inline uint64_t wall_clock_ms(void)
{
    return clock_us(CLOCK_REALTIME) / 1000;
}

/* A timeout for poll(). */
static inline int ms_until(uint64_t deadline)
{
    uint64_t now = monotonic_ms();
    return deadline > now ? (int)(deadline - now) : 0;
}

#endif
