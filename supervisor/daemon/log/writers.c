#include "daemon/log/writers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/log/bounds.h"
#include "os/thread.h"

enum { THREADS_KEPT = 2, PATIENCE_MS = 10, RETRY_MS = 250 };

struct writers {
    struct poller *poller;
    struct watch watch;
    int doorbell;
    uint64_t next_hire;
    size_t outstanding;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    struct list queued, finished;
    unsigned threads, idle;
    bool is_closing;
};

static struct job *take_first(struct list *jobs)
{
    if (list_is_empty(jobs))
        return NULL;
    struct job *job = CONTAINER_OF(jobs->next, struct job, link);
    list_remove(&job->link);
    return job;
}

static void *serve(void *argument)
{
    struct writers *writers = argument;
    pthread_mutex_lock(&writers->lock);
    for (;;) {
        struct job *job = take_first(&writers->queued);
        if (job) {
            pthread_mutex_unlock(&writers->lock);
            job->work(job);
            pthread_mutex_lock(&writers->lock);
            list_append(&writers->finished, &job->link);
            pthread_mutex_unlock(&writers->lock);
            eventfd_write(writers->doorbell, 1);
            pthread_mutex_lock(&writers->lock);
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

static void collect(struct watch *watch, uint32_t events)
{
    (void)events;
    struct writers *writers = CONTAINER_OF(watch, struct writers, watch);
    eventfd_t rings;
    eventfd_read(writers->doorbell, &rings);
    for (;;) {
        pthread_mutex_lock(&writers->lock);
        struct job *job = take_first(&writers->finished);
        pthread_mutex_unlock(&writers->lock);
        if (!job)
            return;
        writers->outstanding--;
        job->done(job);
    }
}

struct writers *writers_create(struct poller *poller)
{
    struct writers *writers = xmalloc(sizeof *writers);
    *writers = (struct writers){.poller = poller,
                                .watch = {collect},
                                .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    list_init(&writers->queued);
    list_init(&writers->finished);
    if (writers->doorbell < 0 ||
        poller_add(poller, writers->doorbell, &writers->watch, EPOLLIN) < 0) {
        int error = errno;
        writers_free(writers);
        errno = error;
        return NULL;
    }
    /* Now, because the workers may use up the process limit. */
    pthread_mutex_lock(&writers->lock);
    hire(writers);
    pthread_mutex_unlock(&writers->lock);
    return writers;
}

void writers_submit(struct writers *writers, struct job *job, uint64_t now)
{
    job->queued_at = now;
    writers->outstanding++;
    pthread_mutex_lock(&writers->lock);
    list_append(&writers->queued, &job->link);
    pthread_mutex_unlock(&writers->lock);
    pthread_cond_signal(&writers->changed);
}

uint64_t writers_tend(struct writers *writers, uint64_t now)
{
    if (!writers->outstanding)
        return UINT64_MAX;
    uint64_t due = UINT64_MAX;
    pthread_mutex_lock(&writers->lock);
    if (!list_is_empty(&writers->queued) && writers->outstanding > writers->threads &&
        writers->threads < MOST_WRITER_THREADS) {
        due = CONTAINER_OF(writers->queued.next, struct job, link)->queued_at + PATIENCE_MS;
        if (due < writers->next_hire)
            due = writers->next_hire;
        if (due <= now)
            due = writers->next_hire = now + (hire(writers) ? PATIENCE_MS : RETRY_MS);
    }
    pthread_mutex_unlock(&writers->lock);
    return due;
}

void writers_free(struct writers *writers)
{
    pthread_mutex_lock(&writers->lock);
    writers->is_closing = true;
    pthread_cond_broadcast(&writers->changed);
    while (writers->threads)
        pthread_cond_wait(&writers->changed, &writers->lock);
    pthread_mutex_unlock(&writers->lock);
    if (writers->doorbell >= 0) {
        poller_remove(writers->poller, writers->doorbell, &writers->watch);
        close(writers->doorbell);
    }
    free(writers);
}
