#include "core/timers.h"

static struct timer *at_slot(const timer_heap *heap, size_t slot)
{
    return heap->items[slot - 1];
}

static void place(timer_heap *heap, struct timer *timer, size_t slot)
{
    heap->items[slot - 1] = timer;
    timer->slot = (uint32_t)slot;
}

/* Puts the timer where it belongs, starting from a slot that is free for it. */
static void sift(timer_heap *heap, struct timer *timer, size_t slot)
{
    for (; slot > 1 && at_slot(heap, slot / 2)->at > timer->at; slot /= 2)
        place(heap, at_slot(heap, slot / 2), slot);
    for (size_t child = 2 * slot; child <= heap->count; slot = child, child *= 2) {
        if (child < heap->count && at_slot(heap, child + 1)->at < at_slot(heap, child)->at)
            child++;
        if (at_slot(heap, child)->at >= timer->at)
            break;
        place(heap, at_slot(heap, child), slot);
    }
    place(heap, timer, slot);
}

static bool is_of_launch(const struct timer *timer)
{
    return timer->owner == TIMER_OF_LAUNCH || timer->owner == TIMER_OF_WATCHDOG;
}

void timer_arm(timer_heap *heap, struct timer *timer, uint64_t at)
{
    timer_cancel(heap, timer);
    timer->at = at;
    heap->of_launches += is_of_launch(timer);
    VEC_PUSH(heap, timer);
    sift(heap, timer, heap->count);
}

void timer_cancel(timer_heap *heap, struct timer *timer)
{
    if (!timer->slot)
        return;
    struct timer *last = heap->items[--heap->count];
    if (last != timer)
        sift(heap, last, timer->slot);
    timer->slot = 0;
    heap->of_launches -= is_of_launch(timer);
}

void timer_extend(timer_heap *heap, struct timer *timer, uint64_t at)
{
    if (timer->slot && timer->at < at)
        timer_arm(heap, timer, at);
}

void timers_postpone(timer_heap *heap, uint64_t ms)
{
    /* The heap is built anew within its own array. */
    size_t count = heap->count;
    for (heap->count = 1; heap->count <= count; heap->count++) {
        struct timer *timer = at_slot(heap, heap->count);
        timer->at += is_of_launch(timer) ? ms : 0;
        sift(heap, timer, heap->count);
    }
    heap->count = count;
}

struct timer *timer_earliest(const timer_heap *heap)
{
    return heap->count ? heap->items[0] : NULL;
}
