#include "mailbox.h"

#include <errno.h>
#include <stdlib.h>

#include "actor.h"
#include "clock.h"

/* A thread that runs handlers. */
struct runner {
    struct scheduler *scheduler;
    pthread_t thread;
    atomic_uint pulse;   /* odd inside a handler; only its own thread writes it */
    unsigned pulse_seen; /* the conductor's */
};

struct scheduler {
    struct coppice *runtime;
    struct coppice_mailbox *main;
    struct runner receiver;

    /* Under the runtime's lock. */
    struct list all, quick_line, blocking_line;
    pthread_cond_t pool_wakes;
    size_t blocking_waiting, pool_size, pool_asleep;
    struct runner pool[];
};

static void beat(struct runner *runner, unsigned by)
{
    unsigned pulse = atomic_load_explicit(&runner->pulse, memory_order_relaxed);
    atomic_store_explicit(&runner->pulse, pulse + by, memory_order_relaxed);
}

void mailbox_note_progress(void)
{
    if (here.runner)
        beat(here.runner, 2);
}

static bool runner_is_stuck(struct runner *runner)
{
    unsigned before = runner->pulse_seen;
    runner->pulse_seen = atomic_load_explicit(&runner->pulse, memory_order_relaxed);
    return before % 2 && before == runner->pulse_seen;
}

bool scheduler_is_stuck(struct scheduler *scheduler)
{
    bool stuck = runner_is_stuck(&scheduler->receiver);
    runtime_lock(scheduler->runtime);
    for (size_t i = 0; i < scheduler->pool_size; i++)
        stuck |= runner_is_stuck(&scheduler->pool[i]);
    runtime_unlock(scheduler->runtime);
    return stuck;
}

static void enter(struct coppice_mailbox *mailbox, struct runner *runner, struct place *outer)
{
    *outer = here;
    here = (struct place){.mailbox = mailbox, .runner = runner};
    beat(runner, 1);
}

void mailbox_enter(struct coppice_mailbox *mailbox, struct place *outer)
{
    enter(mailbox, &mailbox->runtime->scheduler->receiver, outer);
}

void mailbox_leave(const struct place *outer)
{
    beat(here.runner, 1);
    here = *outer;
}

struct coppice_mailbox *mailbox_new(struct coppice *runtime, bool blocks)
{
    struct coppice_mailbox *mailbox = xcalloc(1, sizeof *mailbox);
    mailbox->runtime = runtime;
    mailbox->blocks = blocks && !runtime_is_invoker(runtime);
    mailbox->references = 1;
    runtime_lock(runtime);
    list_append(&runtime->scheduler->all, &mailbox->all);
    runtime_unlock(runtime);
    return mailbox;
}

struct coppice_mailbox *coppice_main_mailbox(struct coppice *runtime)
{
    return runtime->scheduler->main;
}

struct coppice_mailbox *coppice_mailbox_new(struct coppice *runtime)
{
    return mailbox_new(runtime, false);
}

struct coppice_mailbox *coppice_mailbox_new_blocking(struct coppice *runtime)
{
    if (!runtime_is_invoker(runtime))
        return mailbox_new(runtime, true);
    error_set(-ENOTSUP, "an invoker has no thread pool; choose another threading mode to block");
    return NULL;
}

void coppice_mailbox_free(struct coppice_mailbox *mailbox)
{
    if (mailbox && mailbox != coppice_main_mailbox(mailbox->runtime))
        mailbox_release(mailbox);
}

void mailbox_reference(struct coppice_mailbox *mailbox)
{
    atomic_fetch_add(&mailbox->references, 1);
}

void mailbox_release(struct coppice_mailbox *mailbox)
{
    if (atomic_fetch_sub(&mailbox->references, 1) != 1)
        return;
    runtime_lock(mailbox->runtime);
    list_remove(&mailbox->all);
    runtime_unlock(mailbox->runtime);
    free(mailbox);
}

void mailbox_expect(struct coppice_mailbox *mailbox)
{
    mailbox_reference(mailbox);
    runtime_begin_work(mailbox->runtime);
}

void mailbox_unexpect(struct coppice_mailbox *mailbox)
{
    struct coppice *runtime = mailbox->runtime;
    mailbox_release(mailbox);
    runtime_end_work(runtime);
}

/* Locked. */
static void get_in_line(struct scheduler *scheduler, struct coppice_mailbox *mailbox)
{
    list_append(mailbox->blocks ? &scheduler->blocking_line : &scheduler->quick_line,
                &mailbox->in_line);
    scheduler->blocking_waiting += mailbox->blocks;
}

/*
 * Called and left with the lock held. Gives the first mailbox in line a turn, which lasts until
 * the coarse clock has moved on from `started`, so that a busy mailbox starves no other.
 */
static int run_next(struct runner *runner, struct list *line, uint64_t started)
{
    struct scheduler *scheduler = runner->scheduler;
    struct coppice_mailbox *mailbox = CONTAINER_OF(line->next, struct coppice_mailbox, in_line);
    list_remove(&mailbox->in_line);
    scheduler->blocking_waiting -= mailbox->blocks;
    struct jobs jobs = {0};
    jobs_move(&jobs, &mailbox->jobs);
    runtime_unlock(scheduler->runtime);

    struct place outer;
    int count = 0;
    enter(mailbox, runner, &outer);
    do {
        struct job *job = jobs_pop(&jobs);
        job->run(job, false);
        beat(runner, 2);
        count++;
    } while (jobs.first && coarse_ns() == started);
    mailbox_leave(&outer);

    runtime_lock(scheduler->runtime);
    jobs_move(&jobs, &mailbox->jobs);
    mailbox->jobs = jobs;
    mailbox->scheduled = jobs.first != NULL;
    if (mailbox->scheduled) {
        get_in_line(scheduler, mailbox);
        return count;
    }
    if (atomic_fetch_sub(&mailbox->references, 1) == 1) {
        list_remove(&mailbox->all);
        free(mailbox);
    }
    runtime_end_work(scheduler->runtime);
    return count;
}

static void *pool_run(void *argument)
{
    struct runner *runner = argument;
    struct scheduler *scheduler = runner->scheduler;
    struct coppice *runtime = scheduler->runtime;
    runtime_lock(runtime);
    while (runtime->phase != PHASE_STOPPED) {
        if (scheduler->blocking_waiting) {
            run_next(runner, &scheduler->blocking_line, coarse_ns());
            continue;
        }
        scheduler->pool_asleep++;
        pthread_cond_wait(&scheduler->pool_wakes, &runtime->lock);
        scheduler->pool_asleep--;
    }
    runtime_unlock(runtime);
    return NULL;
}

/* Locked. Threads start as they are first needed. Fails only if the pool has none at all. */
static int pool_grow(struct scheduler *scheduler)
{
    struct coppice *runtime = scheduler->runtime;
    if (runtime->phase != PHASE_RUNNING || scheduler->blocking_waiting <= scheduler->pool_asleep ||
        scheduler->pool_size == runtime->options.blocking_threads)
        return 0;
    struct runner *runner = &scheduler->pool[scheduler->pool_size];
    runner->scheduler = scheduler;
    int error = thread_start(&runner->thread, "coppice-pool", pool_run, runner);
    scheduler->pool_size += !error;
    runtime->cannot_drain = !scheduler->pool_size;
    return scheduler->pool_size ? 0 : error;
}

void mailbox_post_all(struct coppice_mailbox *mailbox, struct jobs *jobs)
{
    if (!jobs->first)
        return;
    struct coppice *runtime = mailbox->runtime;
    struct scheduler *scheduler = runtime->scheduler;
    bool blocks = mailbox->blocks;
    int error = 0;

    runtime_lock(runtime);
    jobs_move(&mailbox->jobs, jobs);
    bool was_scheduled = mailbox->scheduled;
    if (!was_scheduled) {
        mailbox->scheduled = true;
        mailbox_expect(mailbox);
        get_in_line(scheduler, mailbox);
        error = blocks ? pool_grow(scheduler) : 0;
    }
    runtime_unlock(runtime);

    if (error < 0)
        runtime_fail(runtime, error, coppice_error());
    else if (!was_scheduled && blocks)
        pthread_cond_signal(&scheduler->pool_wakes);
    else if (!was_scheduled)
        agent_nudge(runtime->agents, AGENT_RECEIVER);
}

void mailbox_post(struct coppice_mailbox *mailbox, struct job *job)
{
    struct jobs one = {0};
    jobs_push(&one, job);
    mailbox_post_all(mailbox, &one);
}

struct scheduler *scheduler_new(struct coppice *runtime)
{
    size_t pool_bytes = runtime->options.blocking_threads * sizeof(struct runner);
    struct scheduler *scheduler = xcalloc(1, sizeof *scheduler + pool_bytes);
    scheduler->runtime = runtime;
    scheduler->receiver.scheduler = scheduler;
    list_init(&scheduler->all);
    list_init(&scheduler->quick_line);
    list_init(&scheduler->blocking_line);
    pthread_cond_init(&scheduler->pool_wakes, NULL);
    runtime->scheduler = scheduler;
    scheduler->main = mailbox_new(runtime, false);
    return scheduler;
}

void scheduler_start(struct scheduler *scheduler)
{
    int error = 0;
    runtime_lock(scheduler->runtime);
    for (size_t i = 0; i < scheduler->blocking_waiting && !error; i++)
        error = pool_grow(scheduler);
    runtime_unlock(scheduler->runtime);
    if (error < 0)
        runtime_fail(scheduler->runtime, error, coppice_error());
}

int scheduler_step(struct scheduler *scheduler)
{
    struct list *line = &scheduler->quick_line;
    uint64_t started = coarse_ns();
    int count = 0;
    runtime_lock(scheduler->runtime);
    while (!list_is_empty(line) && (!count || coarse_ns() == started))
        count += run_next(&scheduler->receiver, line, started);
    if (!list_is_empty(line))
        agent_nudge(scheduler->runtime->agents, AGENT_RECEIVER);
    runtime_unlock(scheduler->runtime);
    return count;
}

void scheduler_join(struct scheduler *scheduler)
{
    runtime_lock(scheduler->runtime);
    size_t size = scheduler->pool_size;
    scheduler->pool_size = 0;
    runtime_unlock(scheduler->runtime);
    if (size)
        pthread_cond_broadcast(&scheduler->pool_wakes);
    for (size_t i = 0; i < size; i++)
        pthread_join(scheduler->pool[i].thread, NULL);
}

void scheduler_flush(struct scheduler *scheduler)
{
    runtime_lock(scheduler->runtime);
    for (;;) {
        struct list *line =
            scheduler->blocking_waiting ? &scheduler->blocking_line : &scheduler->quick_line;
        if (list_is_empty(line))
            break;
        run_next(&scheduler->receiver, line, coarse_ns());
    }
    runtime_unlock(scheduler->runtime);
}

void scheduler_free(struct scheduler *scheduler)
{
    LIST_EACH (entry, &scheduler->all)
        free(CONTAINER_OF(entry, struct coppice_mailbox, all));
    pthread_cond_destroy(&scheduler->pool_wakes);
    free(scheduler);
}
