/* Inside `serve`: the jobs that this machine holds, and the parts that move them on. */
#ifndef NATS_BRIDGE_H
#define NATS_BRIDGE_H

#include "base/list.h"
#include "base/table.h"
#include "nats/queue.h"
#include "wire/client.h"

/* Requests to Coppice other than jobs, whose numbers follow these. */
enum { ROOM_ID = 1, FIRST_JOB_NUMBER };

enum job_stage {
    JOB_WAITING,  /* it was fetched ahead, and the pool has no room for it yet */
    JOB_RUNNING,  /* Coppice has it */
    JOB_FINISHED, /* it has a record to store, or is to be acknowledged */
    JOB_STORING,  /* a stream has not confirmed a record yet */
    JOB_STAGES,
};

/* For a job that was fetched ahead, and has yet to start. */
enum { WAITING_PATIENCE_MS = 500 };

/* The same at each delivery of a job. */
struct job_identity {
    uint64_t sequence;
    int64_t accepted_ns;
};

struct job {
    uint64_t number;
    struct job_identity identity;
    natsMsg *delivery; /* the latest */
    uint64_t deliveries;
    bool is_orphan; /* its stream was made anew, so an acknowledgement would hit another job */
    enum job_stage stage;
    struct list in_stage;
    uint64_t since_ms;
    struct record letter, result; /* stored in this order; either may be none */
};

/* What decides how many jobs to ask for. */
struct intake {
    struct message_room room;
    uint64_t foreign; /* messages in the pool that came from others */
    bool is_asking;   /* for the room */
    uint64_t asked_ms, sent_since;
    uint64_t lifeless_since_ms; /* no routee has been up; or 0 */
    uint64_t requested;         /* jobs, by pulls that are still open */
    uint64_t pulls_end_ms;      /* when those expire */
    bool are_pulls_brief;       /* as they must be to fetch ahead */
    uint64_t spell_began_ms, replied_before;
    uint64_t pace;             /* replies in the last spell */
    uint64_t fetched_ahead_ms; /* when it last did; or 0 */
    char *pull_subject, *inbox;
    bool is_refused; /* and has said so */
};

enum bridge_stage {
    BRIDGE_SERVING,
    BRIDGE_FINISHING, /* it takes no more jobs */
    BRIDGE_LEAVING,   /* it has handed back the unfinished ones, and stores the last results */
    BRIDGE_ENDED,
};

struct bridge {
    struct queue queue;
    struct queue_settings settings;
    struct wire_target tree;
    struct client pool;
    const char *machine;
    uint64_t attempts, grace_ms;

    enum bridge_stage stage;
    uint64_t stage_ends_ms;
    bool is_attached; /* only then does it speak to JetStream */
    int outcome;
    /* At each beat it vouches for its jobs, and its pulls expire. */
    uint64_t now_ms, next_beat_ms;
    int64_t unacknowledged;  /* jobs, on all machines */
    uint64_t strays_seen_at; /* the next job when the stream last had more than it should; or 0 */
    uint64_t birthmark;      /* a hash of when the stream was made; or 0, until that is heard */

    struct intake intake;
    uint64_t last_number;
    struct table by_number, by_identity;
    struct list stages[JOB_STAGES];
    size_t counts[JOB_STAGES], held_bytes;
    bool is_store_failing;
    uint64_t replied, failed;
};

/* serve.c. Says why, the first time. */
void bridge_end(struct bridge *bridge, enum outcome outcome, struct bytes reason);

/* jobs.c. A step does what is due, and returns when the next is. */
void job_arrive(struct bridge *bridge, natsMsg *delivery);
void jobs_hear_pool(struct bridge *bridge, const struct wire_message *answer);
void jobs_hear_receipt(struct bridge *bridge, uint64_t ticket, natsMsg *answer);
uint64_t jobs_step(struct bridge *bridge);
void jobs_vouch(struct bridge *bridge);
/* After the queue was attached again. */
void jobs_resume(struct bridge *bridge);
/* Those in a stage before `kept` go back to the queue. */
void jobs_hand_back(struct bridge *bridge, enum job_stage kept);

/* intake.c */
uint64_t intake_step(struct bridge *bridge);
void intake_hear_room(struct bridge *bridge, struct bytes body);
void intake_hear_job(struct bridge *bridge);
/* Whether a job that arrives now may be one that was fetched ahead. */
bool intake_is_ahead(const struct bridge *bridge);
/* How many jobs the pool should have at once. */
uint64_t intake_capacity(const struct bridge *bridge);
/* The server's word on a pull that has ended. */
void intake_hear_status(struct bridge *bridge, natsMsg *status);
/* Whether jobs have waited so long for a routee that another machine should have them. */
bool intake_is_stuck(const struct bridge *bridge);
/* Whether Coppice is long overdue in saying how much room there is. */
bool intake_is_unanswered(const struct bridge *bridge);

/* upkeep.c */
void upkeep_attach(struct bridge *bridge);
void upkeep_hear_consumer(struct bridge *bridge, natsMsg *answer);
void upkeep_hear_other_stream(struct bridge *bridge, natsMsg *answer);
/* `delivered` is the last job that had been, when this was asked. */
void upkeep_hear_stream(struct bridge *bridge, uint64_t delivered, natsMsg *answer);

/* roll_call.c */
bool tree_is_responsive(const struct bridge *bridge);
/* `reply` may be null. */
void roll_call_answer(struct bridge *bridge, const char *reply);

#endif
