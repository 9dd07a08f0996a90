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

void timer_arm(timer_heap *heap, struct timer *timer, uint64_t at)
{
    timer_cancel(heap, timer);
    timer->at = at;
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
}

struct timer *timer_earliest(const timer_heap *heap)
{
    return heap->count ? heap->items[0] : NULL;
}
