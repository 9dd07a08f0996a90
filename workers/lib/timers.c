#include "timers.h"

#include <errno.h>
#include <stdlib.h>

#include "actor.h"
#include "base/table.h"
#include "base/vec.h"
#include "clock.h"
#include "mailbox.h"

/* Longer delays, of centuries, would overflow a count of nanoseconds. */
#define MAX_DELAY_MS (UINT64_MAX / NS_PER_MS / 4)

struct timer {
    struct job job;
    struct timers *timers;
    struct coppice_mailbox *mailbox;
    coppice_task *task;
    void *context;
    int64_t id;
    uint64_t due, period;
    /* A timer leaves the heap while it is in its mailbox, so slow ticks never pile up. */
    enum { TIMER_WAITING, TIMER_POSTED, TIMER_CANCELLED } state;
    size_t index;
};

/* Under the runtime's lock. */
struct timers {
    struct coppice *runtime;
    VEC(struct timer *) heap;
    struct table by_id;
    int64_t last_id;
};

struct timers *timers_new(struct coppice *runtime)
{
    struct timers *timers = xcalloc(1, sizeof *timers);
    timers->runtime = runtime;
    return timers;
}

void timers_free(struct timers *timers)
{
    VEC_FREE_ALL(&timers->heap);
    table_free(&timers->by_id);
    free(timers);
}

static bool is_earlier(const struct timer *a, const struct timer *b)
{
    return a->due != b->due ? a->due < b->due : a->id < b->id;
}

/* Puts `timer` in the free slot at `index`, and moves it up or down to its place. */
static void heap_settle(struct timers *timers, struct timer *timer, size_t index)
{
    struct timer **heap = timers->heap.items;
    for (;;) {
        size_t next = 2 * index + 1;
        if (next + 1 < timers->heap.count && is_earlier(heap[next + 1], heap[next]))
            next++;
        if (index && is_earlier(timer, heap[(index - 1) / 2]))
            next = (index - 1) / 2;
        else if (next >= timers->heap.count || !is_earlier(heap[next], timer))
            break;
        heap[index] = heap[next];
        heap[index]->index = index;
        heap[next] = timer;
        index = next;
    }
    heap[index] = timer;
    timer->index = index;
}

static void heap_add(struct timers *timers, struct timer *timer)
{
    timer->state = TIMER_WAITING;
    VEC_PUSH(&timers->heap, timer);
    heap_settle(timers, timer, timers->heap.count - 1);
    if (!timer->index)
        agent_nudge(timers->runtime->agents, AGENT_CONDUCTOR);
}

static void heap_remove(struct timers *timers, struct timer *timer)
{
    struct timer *last = timers->heap.items[--timers->heap.count];
    if (last != timer)
        heap_settle(timers, last, timer->index);
}

static void timer_free(struct timer *timer)
{
    mailbox_release(timer->mailbox);
    free(timer);
}

/* Locked. A tick that was missed is dropped, not made up for. */
static void timer_repeat(struct timer *timer)
{
    uint64_t now = now_ns();
    timer->due += ((now - timer->due) / timer->period + 1) * timer->period;
    heap_add(timer->timers, timer);
}

static void timer_run(struct job *job, bool undone)
{
    (void)undone;
    struct timer *timer = CONTAINER_OF(job, struct timer, job);
    struct timers *timers = timer->timers;
    struct coppice *runtime = timers->runtime;
    coppice_task *task = timer->task;
    void *context = timer->context;

    runtime_lock(runtime);
    bool is_wanted = timer->state == TIMER_POSTED && runtime->phase != PHASE_STOPPED;
    bool repeats = is_wanted && timer->period && !runtime->stop_asked;
    if (repeats)
        timer_repeat(timer);
    else
        table_remove(&timers->by_id, &timer->id, sizeof timer->id);
    runtime_unlock(runtime);

    if (!repeats)
        timer_free(timer);
    if (is_wanted)
        task(context);
}

uint64_t timers_fire(struct timers *timers, uint64_t now)
{
    struct jobs due = {0};
    runtime_lock(timers->runtime);
    while (timers->heap.count && timers->heap.items[0]->due <= now) {
        struct timer *timer = timers->heap.items[0];
        heap_remove(timers, timer);
        timer->state = TIMER_POSTED;
        jobs_push(&due, &timer->job);
    }
    uint64_t next = timers->heap.count ? timers->heap.items[0]->due : NEVER;
    runtime_unlock(timers->runtime);
    for (struct job *job; (job = jobs_pop(&due));)
        mailbox_post(CONTAINER_OF(job, struct timer, job)->mailbox, job);
    return next;
}

static int64_t timer_start(struct coppice *runtime, uint64_t ms, bool repeats, coppice_task *task,
                           void *context)
{
    if (actor_check_mutable("set a timer") < 0)
        return -EPERM;
    if (runtime_check_not_stopped(runtime) < 0)
        return -ESHUTDOWN;
    if (repeats && !ms)
        return error_set(-EINVAL, "a timer's period must be at least 1 ms");
    uint64_t delay = (ms < MAX_DELAY_MS ? ms : MAX_DELAY_MS) * NS_PER_MS;
    struct timers *timers = runtime->timers;
    struct timer *timer = xmalloc(sizeof *timer);
    *timer = (struct timer){.job.run = timer_run,
                            .timers = timers,
                            .mailbox = sender_here(runtime, NULL, NULL).mailbox,
                            .task = task,
                            .context = context,
                            .due = now_ns() + delay,
                            .period = repeats ? delay : 0};
    mailbox_reference(timer->mailbox);

    runtime_lock(runtime);
    int64_t id = timer->id = ++timers->last_id;
    table_put(&timers->by_id, &timer->id, sizeof timer->id, timer);
    heap_add(timers, timer);
    runtime_unlock(runtime);
    return id;
}

int64_t coppice_after(struct coppice *runtime, uint64_t ms, coppice_task *task, void *context)
{
    return timer_start(runtime, ms, false, task, context);
}

int64_t coppice_every(struct coppice *runtime, uint64_t ms, coppice_task *task, void *context)
{
    return timer_start(runtime, ms, true, task, context);
}

int coppice_cancel(struct coppice *runtime, int64_t id)
{
    struct timers *timers = runtime->timers;
    runtime_lock(runtime);
    struct timer *timer = table_remove(&timers->by_id, &id, sizeof id);
    bool was_waiting = timer && timer->state == TIMER_WAITING;
    if (was_waiting)
        heap_remove(timers, timer);
    else if (timer)
        timer->state = TIMER_CANCELLED;
    runtime_unlock(runtime);
    if (was_waiting)
        timer_free(timer);
    return timer ? 0 : error_set(-ENOENT, "the timer has run or was cancelled already");
}
