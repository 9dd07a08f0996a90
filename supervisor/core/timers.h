/* Deadlines in a binary heap. Timers live inside their owners, and a zeroed one is unarmed. */
#ifndef CORE_TIMERS_H
#define CORE_TIMERS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

enum timer_owner {
    TIMER_OF_UNIT,
    TIMER_OF_TURN,
    TIMER_OF_LAUNCH,
    TIMER_OF_WATCHDOG,
    TIMER_OF_OPERATION
};

struct timer {
    uint64_t at;
    uint32_t slot; /* its place in the heap, from 1 */
    enum timer_owner owner;
};

typedef struct {
    struct timer **items;
    size_t count, capacity;
    size_t of_launches; /* how many of them a process races against */
} timer_heap;

static inline bool timer_is_armed(const struct timer *timer)
{
    return timer->slot;
}

void timer_arm(timer_heap *heap, struct timer *timer, uint64_t at);
void timer_cancel(timer_heap *heap, struct timer *timer);
/* Moves an armed timer to `at`, if that is later. */
void timer_extend(timer_heap *heap, struct timer *timer, uint64_t at);
/* Puts off the timers of launches, watchdogs included. */
void timers_postpone(timer_heap *heap, uint64_t ms);
/* The one that is due first, or null. */
struct timer *timer_earliest(const timer_heap *heap);

#endif
