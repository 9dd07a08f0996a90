/*
 * Mailboxes, and the scheduler that runs those with mail: on the receiver's thread, or on the
 * thread pool if they block.
 */
#ifndef LIB_MAILBOX_H
#define LIB_MAILBOX_H

#include "base/list.h"
#include "job.h"
#include "runtime.h"

enum { MAILBOX_MAX_MESSAGES = 1024 * 1024, MAILBOX_MAX_BYTES = 64 * 1024 * 1024 };

struct coppice_mailbox {
    struct coppice *runtime;
    bool blocks;
    atomic_long references;
    struct list all;

    /* Under the runtime's lock. */
    struct jobs jobs;
    bool scheduled; /* it is in line, or running */
    struct list in_line;

    /* Of the sends that wait in it. */
    atomic_size_t messages, bytes;
};

struct scheduler *scheduler_new(struct coppice *runtime);
void scheduler_start(struct scheduler *scheduler);
/* On the receiver's thread: runs mailboxes for a few milliseconds at most. Returns the job count.
 */
int scheduler_step(struct scheduler *scheduler);
/* After the runtime has stopped: ends the pool, then runs every job that is left on this thread. */
void scheduler_join(struct scheduler *scheduler);
void scheduler_flush(struct scheduler *scheduler);
void scheduler_free(struct scheduler *scheduler);
/* Whether some handler has been running ever since the last time that this was asked. */
bool scheduler_is_stuck(struct scheduler *scheduler);

/* In an invoker, which has no pool, one that `blocks` holds up the step. */
struct coppice_mailbox *mailbox_new(struct coppice *runtime, bool blocks);
void mailbox_reference(struct coppice_mailbox *mailbox);
void mailbox_release(struct coppice_mailbox *mailbox);
/* A reference that also makes a stop wait. */
void mailbox_expect(struct coppice_mailbox *mailbox);
void mailbox_unexpect(struct coppice_mailbox *mailbox);

void mailbox_post(struct coppice_mailbox *mailbox, struct job *job);
void mailbox_post_all(struct coppice_mailbox *mailbox, struct jobs *jobs);

/* Between these, the receiver runs a program's code on `mailbox`, which must not be blocking. */
struct place;
void mailbox_enter(struct coppice_mailbox *mailbox, struct place *outer);
void mailbox_leave(const struct place *outer);
/* Tells the heartbeat that a long job on this thread is getting somewhere. */
void mailbox_note_progress(void);

#endif
