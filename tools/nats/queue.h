/* A pool's part of JetStream: three streams, and the consumer that its machines share. */
#ifndef NATS_QUEUE_H
#define NATS_QUEUE_H

#include "nats/link.h"

#define CONSUMER_NAME "machines"

enum stream { STREAM_JOBS, STREAM_RESULTS, STREAM_DEAD, STREAMS };

/* 0 leaves a setting as it is, or at its default if the queue is new. */
struct queue_settings {
    uint64_t replicas, max_jobs, max_bytes, keep_results_ms, ack_wait_ms;
};

struct queue {
    struct link link;
    const char *pool;
    char *prefix; /* of its subjects: "coppice.POOL" */
    char *streams[STREAMS];
    char *stream_info[STREAMS], *consumer_info; /* the subjects on which to ask about them */

    /* As found when it was last attached. */
    uint64_t max_bytes, ack_wait_ms;
    int64_t created_ns;
    uint64_t max_batch, max_pull_ms; /* what the consumer lets one pull ask for */
};

/* For the pool in the first argument. Returns an outcome, having complained. Close it regardless.
 */
int queue_open(struct queue *queue, const struct invocation *invocation);
void queue_close(struct queue *queue);

enum attachment {
    ATTACHED,
    ATTACH_NO_SERVER,
    ATTACH_BUSY, /* as during an election */
    ATTACH_NO_QUEUE,
    ATTACH_REFUSED, /* trying again is of no use */
};

/* One try, which blocks. With settings it makes what is missing, and without it only looks. */
enum attachment queue_attach(struct queue *queue, const struct queue_settings *settings,
                             struct buf *error);

/* Attaches for a command, which waits out only an election. Returns an outcome, as above. */
int queue_visit(struct queue *queue, const struct invocation *invocation);
/* Attaches for a worker, which waits as long as it takes. False if it is to exit with `*outcome`.
 */
bool queue_join(struct queue *queue, const struct queue_settings *settings, int *outcome);

/* A context for blocking requests, which the caller destroys. */
jsCtx *queue_context(const struct queue *queue);
/* The most bytes in a job or a reply. */
size_t queue_max_body(const struct queue *queue);
/* Takes note of the consumer's settings, in which a limit of 0 is none. */
void queue_note_consumer(struct queue *queue, int64_t ack_wait_ns, int64_t max_batch,
                         int64_t max_pull_ns);
/* The count at which senders wait, given the limit of the stream of jobs. */
uint64_t queue_max_jobs(int64_t max_msgs);

#endif
