/* A piece of work for a mailbox, embedded in whatever it is about, and a queue of them. */
#ifndef LIB_JOB_H
#define LIB_JOB_H

#include <stdbool.h>
#include <stddef.h>

struct job {
    struct job *next;
    /* Called once. A job is `undone` if the keyed update that made it was not committed. */
    void (*run)(struct job *job, bool undone);
};

/* A zeroed one is empty. */
struct jobs {
    struct job *first, *last;
};

static inline void jobs_push(struct jobs *jobs, struct job *job)
{
    job->next = NULL;
    *(jobs->first ? &jobs->last->next : &jobs->first) = job;
    jobs->last = job;
}

static inline struct job *jobs_pop(struct jobs *jobs)
{
    struct job *job = jobs->first;
    if (job)
        jobs->first = job->next;
    return job;
}

/* Moves all of `from` to the back of `to`. */
static inline void jobs_move(struct jobs *to, struct jobs *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    from->first = NULL;
}

static inline void jobs_run(struct jobs *jobs, bool undone)
{
    for (struct job *job; (job = jobs_pop(jobs));)
        job->run(job, undone);
}

#endif
