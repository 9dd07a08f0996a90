/* A job's way through this machine. It is acknowledged last, so a fault anywhere only repeats it.
 */
#include <inttypes.h>

#include "base/bounds.h"
#include "base/hash.h"
#include "base/text.h"
#include "nats/bridge.h"

enum {
    /*
     * JetStream counts deliveries, whatever cut them short. So only a failure that is seen here
     * ends a job's attempts, unless it has had this many more, as one that brings machines down
     * will.
     */
    SPARE_DELIVERIES = 20,
    STORE_PATIENCE_MS = 1000,
    RETRY_PAUSE_DIVISOR = 20, /* of the ack wait, for each failure so far */
    MOST_FAILURES_THAT_SLOW = 20,
};

static struct job *job_at(const struct list *entry)
{
    return CONTAINER_OF(entry, struct job, in_stage);
}

static void move(struct bridge *bridge, struct job *job, enum job_stage stage)
{
    if (!list_is_empty(&job->in_stage))
        bridge->counts[job->stage]--;
    list_remove(&job->in_stage);
    job->stage = stage;
    job->since_ms = bridge->now_ms;
    list_append(&bridge->stages[stage], &job->in_stage);
    bridge->counts[stage]++;
}

static void move_all(struct bridge *bridge, enum job_stage from, enum job_stage to)
{
    LIST_EACH (it, &bridge->stages[from])
        move(bridge, job_at(it), to);
}

static void tell_stream(struct bridge *bridge, const struct job *job, const char *word)
{
    if (bridge->is_attached && !job->is_orphan)
        link_tell(&bridge->queue.link, natsMsg_GetReply(job->delivery), NULL, bytes_of(word));
}

static void release(struct bridge *bridge, struct job *job, const char *word)
{
    tell_stream(bridge, job, word);
    table_remove(&bridge->by_number, &job->number, sizeof job->number);
    table_remove(&bridge->by_identity, &job->identity, sizeof job->identity);
    list_remove(&job->in_stage);
    bridge->counts[job->stage]--;
    bridge->held_bytes -= body_of(job->delivery).size;
    natsMsg_Destroy(job->delivery);
    record_free(&job->letter);
    record_free(&job->result);
    free(job);
}

static void hand_back_later(struct bridge *bridge, struct job *job, uint64_t pause_ms)
{
    char *word = xasprintf("-NAK {\"delay\":%" PRIu64 "}", pause_ms * NS_PER_MS);
    release(bridge, job, word);
    free(word);
}

void jobs_hand_back(struct bridge *bridge, enum job_stage kept)
{
    for (enum job_stage stage = 0; stage < kept; stage++) {
        LIST_EACH (it, &bridge->stages[stage])
            release(bridge, job_at(it), "-NAK");
    }
}

void jobs_vouch(struct bridge *bridge)
{
    size_t cursor = 0;
    for (const struct job *job; (job = table_next(&bridge->by_number, &cursor));)
        tell_stream(bridge, job, "+WPI");
}

void jobs_resume(struct bridge *bridge)
{
    size_t cursor = 0;
    for (struct job *job; (job = table_next(&bridge->by_number, &cursor));)
        job->is_orphan = job->identity.accepted_ns < bridge->queue.created_ns;
    move_all(bridge, JOB_STORING, JOB_FINISHED);
}

/* ---- How a job ends ---- */

static void write_result(struct bridge *bridge, struct job *job, enum fault fault,
                         struct bytes body)
{
    const char *name = header_of(job->delivery, HEADER_RESULT);
    record_free(&job->result);
    if (!name || !is_result_name(name))
        return;
    job->result = record_new(xasprintf("%s.results.%s", bridge->queue.prefix, name), body);
    record_set(&job->result, HEADER_MACHINE, bytes_of(bridge->machine));
    if (fault)
        record_set(&job->result, HEADER_FAULT, bytes_of(fault_name(fault)));
}

static void write_letter(struct bridge *bridge, struct job *job, enum fault fault,
                         struct bytes reason)
{
    struct record *letter = &job->letter;
    struct bytes body = body_of(job->delivery);
    size_t kept = smaller(body.size, queue_max_body(&bridge->queue));
    *letter =
        record_new(xasprintf("%s.dead", bridge->queue.prefix), (struct bytes){body.data, kept});
    if (kept < body.size)
        record_set_number(letter, HEADER_WHOLE_SIZE, body.size);
    struct buf key = {0};
    header_decode(job->delivery, HEADER_KEY, &key);
    record_set(letter, HEADER_KEY, (struct bytes){key.data, smaller(key.length, MAX_KEY_SIZE)});
    buf_free(&key);
    record_set_number(letter, HEADER_UNIQUE, hash_bytes(&job->identity, sizeof job->identity));
    record_set_number(letter, HEADER_ATTEMPTS, job->deliveries);
    record_set(letter, HEADER_FAULT, bytes_of(fault_name(fault)));
    record_set(letter, HEADER_REASON, reason);
    record_set(letter, HEADER_MACHINE, bytes_of(bridge->machine));
}

static void bury(struct bridge *bridge, struct job *job, enum fault fault, struct bytes reason)
{
    reason.size = text_fit(reason.data, reason.size, MAX_REASON_SIZE);
    complain(OUTCOME_DONE, "job %" PRIu64 " is a dead letter: %.*s", job->identity.sequence,
             (int)reason.size, reason.data);
    struct buf sentence = {0};
    buf_printf(&sentence, "%.*s (on %s", (int)reason.size, reason.data, bridge->machine);
    if (job->deliveries > 1)
        buf_printf(&sentence, ", attempt %" PRIu64, job->deliveries);
    buf_putc(&sentence, ')');
    write_result(bridge, job, fault, bytes_in(&sentence));
    buf_free(&sentence);
    write_letter(bridge, job, fault, reason);
    bridge->failed++;
    move(bridge, job, JOB_FINISHED);
}

static void fail(struct bridge *bridge, struct job *job, enum fault fault, struct bytes reason)
{
    uint64_t ack_wait_ms = bridge->queue.ack_wait_ms;
    switch (fault) {
    case FAULT_NONE:
    case FAULT_UNKNOWN_NAME:
    case FAULT_NO_PROTOCOL:
    case FAULT_STOPPED:
    case FAULT_BUSY:
    case FAULT_STORAGE:
        /* It did not run. By then this machine's open pulls have expired. */
        hand_back_later(bridge, job,
                        bridge->next_beat_ms - smaller(bridge->now_ms, bridge->next_beat_ms));
        bridge->intake.room.slots = 0;
        return;
    case FAULT_CRASHED:
    case FAULT_TIMEOUT:
    case FAULT_PROTOCOL:
        if (job->deliveries >= bridge->attempts)
            break;
        complain(OUTCOME_DONE, "job %" PRIu64 " will be tried again: %.*s", job->identity.sequence,
                 (int)reason.size, reason.data);
        bridge->failed++;
        hand_back_later(bridge, job,
                        smaller(job->deliveries, MOST_FAILURES_THAT_SLOW) * ack_wait_ms /
                            RETRY_PAUSE_DIVISOR);
        return;
    case FAULT_REFUSED:
    case FAULT_INVALID:
        break;
    }
    bury(bridge, job, fault, reason);
}

static void take_reply(struct bridge *bridge, struct job *job, struct bytes reply)
{
    size_t most = queue_max_body(&bridge->queue);
    if (reply.size > most && header_of(job->delivery, HEADER_RESULT)) {
        char *reason =
            xasprintf("its reply is larger than %zu bytes; raise the server's max_payload", most);
        bury(bridge, job, FAULT_INVALID, bytes_of(reason));
        free(reason);
        return;
    }
    write_result(bridge, job, FAULT_NONE, reply);
    bridge->replied++;
    move(bridge, job, JOB_FINISHED);
}

void jobs_hear_pool(struct bridge *bridge, const struct wire_message *answer)
{
    struct job *job = table_get(&bridge->by_number, &answer->id, sizeof answer->id);
    bool is_running = job && job->stage == JOB_RUNNING;
    if (answer->type == MESSAGE_NOTICE) {
        complain(OUTCOME_DONE, "%.*s", (int)answer->body.size, answer->body.data);
    } else if (is_running && answer->type == MESSAGE_REPLY) {
        take_reply(bridge, job, answer->body);
    } else if (is_running) {
        fail(bridge, job, (enum fault)answer->code, answer->body);
    }
}

/* ---- Starting ---- */

static const char *flaw_of(const struct job *job, const struct buf *key)
{
    const char *name = header_of(job->delivery, HEADER_RESULT);
    if (name && !is_result_name(name))
        return "its " HEADER_RESULT " is not up to 128 letters, digits, - and _, joined by dots";
    if (key->length > MAX_KEY_SIZE)
        return "its " HEADER_KEY " is longer than 1024 bytes";
    return body_of(job->delivery).size > MESSAGE_MAX_BODY ? "it is larger than 16MB" : NULL;
}

static void start(struct bridge *bridge, struct job *job)
{
    move(bridge, job, JOB_RUNNING);
    struct buf key = {0};
    header_decode(job->delivery, HEADER_KEY, &key);
    const char *flaw = flaw_of(job, &key);
    if (bridge->stage != BRIDGE_SERVING) {
        release(bridge, job, "-NAK");
    } else if (flaw) {
        bury(bridge, job, FAULT_INVALID, bytes_of(flaw));
    } else if (job->deliveries > bridge->attempts + SPARE_DELIVERIES) {
        bury(bridge, job, FAULT_CRASHED, bytes_of("no machine that took it has finished it"));
    } else {
        message_append(&bridge->pool.out,
                       &(struct wire_message){MESSAGE_CALL, job->number, CALL_MAY_REPEAT,
                                              bytes_of(bridge->queue.pool), bytes_in(&key),
                                              body_of(job->delivery)});
        bridge->intake.sent_since++;
    }
    buf_free(&key);
}

/*
 * A job that has waited long is behind slow ones, and another machine may be free. It goes back
 * only once, since that uses a delivery. Returns when the next will have waited long.
 */
static uint64_t start_waiting(struct bridge *bridge)
{
    LIST_EACH (it, &bridge->stages[JOB_WAITING]) {
        struct job *job = job_at(it);
        uint64_t due = job->since_ms + WAITING_PATIENCE_MS;
        bool must_wait = bridge->stage == BRIDGE_SERVING &&
                         bridge->counts[JOB_RUNNING] >= intake_capacity(bridge);
        if (must_wait && bridge->now_ms < due)
            return due;
        if (must_wait && job->deliveries == 1)
            release(bridge, job, "-NAK");
        else
            start(bridge, job);
    }
    return NEVER;
}

/* ---- Storing ---- */

/* A ticket says which record was meant, since the answer to one that was sent twice may be late. */
static uint64_t ticket_of(const struct job *job)
{
    return 2 * job->number + (job->letter.subject != NULL);
}

static struct record *next_record(struct job *job)
{
    return job->letter.subject ? &job->letter : &job->result;
}

void jobs_hear_receipt(struct bridge *bridge, uint64_t ticket, natsMsg *answer)
{
    uint64_t number = ticket / 2;
    struct job *job = table_get(&bridge->by_number, &number, sizeof number);
    if (!job || job->stage < JOB_FINISHED || ticket != ticket_of(job))
        return;
    struct verdict verdict = verdict_of(answer);
    if (verdict.value) {
        record_free(next_record(job));
        move(bridge, job, JOB_FINISHED);
    } else if (!bridge->is_store_failing) {
        complain(OUTCOME_DONE, "cannot store how job %" PRIu64 " ended: %s; trying again",
                 job->identity.sequence, verdict.reason);
    }
    bridge->is_store_failing = !verdict.value;
    json_decref(verdict.value);
}

uint64_t jobs_step(struct bridge *bridge)
{
    uint64_t due = start_waiting(bridge);
    if (!bridge->is_attached)
        return due;
    const struct list *storing = &bridge->stages[JOB_STORING];
    while (!list_is_empty(storing) &&
           bridge->now_ms >= job_at(storing->next)->since_ms + STORE_PATIENCE_MS)
        move(bridge, job_at(storing->next), JOB_FINISHED);
    LIST_EACH (it, &bridge->stages[JOB_FINISHED]) {
        struct job *job = job_at(it);
        if (next_record(job)->subject) {
            link_store(&bridge->queue.link, ticket_of(job), next_record(job));
            move(bridge, job, JOB_STORING);
        } else {
            release(bridge, job, "+ACK");
        }
    }
    return list_is_empty(storing)
               ? due
               : smaller(due, job_at(storing->next)->since_ms + STORE_PATIENCE_MS);
}

/* ---- Arriving ---- */

void job_arrive(struct bridge *bridge, natsMsg *delivery)
{
    jsMsgMetaData *facts = NULL;
    if (natsMsg_GetMetaData(&facts, delivery) != NATS_OK) {
        intake_hear_status(bridge, delivery);
        natsMsg_Destroy(delivery);
        return;
    }
    intake_hear_job(bridge);
    struct job_identity identity = {facts->Sequence.Stream, facts->Timestamp};
    /* After an outage a job may come again while it is still here. It need not run twice. */
    struct job *held = table_get(&bridge->by_identity, &identity, sizeof identity);
    struct job *job = held ? held : xcalloc(1, sizeof *job);
    natsMsg_Destroy(job->delivery);
    job->delivery = delivery;
    job->deliveries = facts->NumDelivered;
    job->is_orphan = false;
    jsMsgMetaData_Destroy(facts);
    if (held)
        return;
    job->number = FIRST_JOB_NUMBER + bridge->last_number++;
    job->identity = identity;
    table_put(&bridge->by_number, &job->number, sizeof job->number, job);
    table_put(&bridge->by_identity, &job->identity, sizeof job->identity, job);
    bridge->held_bytes += body_of(delivery).size;
    list_init(&job->in_stage);
    if (intake_is_ahead(bridge))
        move(bridge, job, JOB_WAITING);
    else
        start(bridge, job);
}
