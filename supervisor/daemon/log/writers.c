#include "daemon/log/writers.h"

#include <pthread.h>
#include <stdlib.h>

#include "daemon/log/bounds.h"
#include "os/thread.h"

enum { THREADS_KEPT = 2, PATIENCE_MS = 10, RETRY_MS = 250 };

struct writers {
    uv_async_t doorbell;
    uint64_t next_hire;
    size_t outstanding;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    struct list queued, finished;
    unsigned threads, idle;
    bool is_closing;
};

static struct write_job *take_first(struct list *jobs)
{
    if (list_is_empty(jobs))
        return NULL;
    struct write_job *job = CONTAINER_OF(jobs->next, struct write_job, link);
    list_remove(&job->link);
    return job;
}

static void on_interrupt(int signal)
{
    (void)signal;
}

static void *serve(void *argument)
{
    struct writers *writers = argument;
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    pthread_mutex_lock(&writers->lock);
    for (;;) {
        struct write_job *job = take_first(&writers->queued);
        if (job) {
            job->thread = pthread_self();
            job->is_running = true;
            pthread_mutex_unlock(&writers->lock);
            job->work(job);
            pthread_mutex_lock(&writers->lock);
            job->is_running = false;
            list_append(&writers->finished, &job->link);
            if (!writers->is_closing)
                uv_async_send(&writers->doorbell);
        } else if (writers->is_closing || writers->idle >= THREADS_KEPT) {
            break;
        } else {
            writers->idle++;
            pthread_cond_wait(&writers->changed, &writers->lock);
            writers->idle--;
        }
    }
    writers->threads--;
    if (writers->is_closing)
        pthread_cond_broadcast(&writers->changed);
    pthread_mutex_unlock(&writers->lock);
    return NULL;
}

/* Needs the lock. */
static bool hire(struct writers *writers)
{
    pthread_t thread;
    if (!thread_start(&thread, serve, writers))
        return false;
    pthread_detach(thread);
    writers->threads++;
    return true;
}

static void collect(uv_async_t *doorbell)
{
    struct writers *writers = CONTAINER_OF(doorbell, struct writers, doorbell);
    for (;;) {
        pthread_mutex_lock(&writers->lock);
        struct write_job *job = take_first(&writers->finished);
        pthread_mutex_unlock(&writers->lock);
        if (!job)
            return;
        writers->outstanding--;
        job->done(job);
    }
}

struct writers *writers_create(uv_loop_t *loop)
{
    struct writers *writers = xmalloc(sizeof *writers);
    *writers =
        (struct writers){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    list_init(&writers->queued);
    list_init(&writers->finished);
    uv_async_init(loop, &writers->doorbell, collect); /* on Linux it uses the loop's descriptor */
    uv_unref((uv_handle_t *)&writers->doorbell);
    /* Now, because the workers may use up the process limit. */
    pthread_mutex_lock(&writers->lock);
    hire(writers);
    pthread_mutex_unlock(&writers->lock);
    return writers;
}

void writers_submit(struct writers *writers, struct write_job *job, uint64_t now)
{
    job->queued_at = now;
    writers->outstanding++;
    pthread_mutex_lock(&writers->lock);
    list_append(&writers->queued, &job->link);
    pthread_mutex_unlock(&writers->lock);
    pthread_cond_signal(&writers->changed);
}

void writers_interrupt(struct writers *writers, struct write_job *job)
{
    sigaction(SIGURG, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    pthread_mutex_lock(&writers->lock);
    if (job->is_running)
        pthread_kill(job->thread, SIGURG);
    pthread_mutex_unlock(&writers->lock);
}

uint64_t writers_tend(struct writers *writers, uint64_t now)
{
    if (!writers->outstanding)
        return UINT64_MAX;
    uint64_t due = UINT64_MAX;
    pthread_mutex_lock(&writers->lock);
    if (!list_is_empty(&writers->queued) && writers->outstanding > writers->threads &&
        writers->threads < MOST_WRITER_THREADS) {
        due = CONTAINER_OF(writers->queued.next, struct write_job, link)->queued_at + PATIENCE_MS;
        if (due < writers->next_hire)
            due = writers->next_hire;
        if (due <= now)
            due = writers->next_hire = now + (hire(writers) ? PATIENCE_MS : RETRY_MS);
    }
    pthread_mutex_unlock(&writers->lock);
    return due;
}

static void on_closed(uv_handle_t *doorbell)
{
    struct writers *writers = CONTAINER_OF(doorbell, struct writers, doorbell);
    if (!writers->outstanding)
        free(writers);
}

void writers_close(struct writers *writers)
{
    pthread_mutex_lock(&writers->lock);
    writers->is_closing = true;
    pthread_cond_broadcast(&writers->changed);
    while (writers->threads && !writers->outstanding)
        pthread_cond_wait(&writers->changed, &writers->lock);
    pthread_mutex_unlock(&writers->lock);
    uv_close((uv_handle_t *)&writers->doorbell, on_closed);
}
