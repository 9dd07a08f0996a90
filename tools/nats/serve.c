/* `serve`: the loop between a pool's queue and the pool on this machine. */
#include <unistd.h>

#include "base/announce.h"
#include "base/bounds.h"
#include "base/quantity.h"
#include "base/text.h"
#include "nats/bridge.h"
#include "nats/verbs.h"

enum {
    DEFAULT_ATTEMPTS = 3,
    DEFAULT_GRACE_MS = 5000,
    MOST_ATTEMPTS = 1000,
    MOST_REPLICAS = 5,
    LEAST_ACK_WAIT_MS = 100,
    LEAST_KEEP_MS = 1000,
    LEAST_BYTES = 1024 * 1024,
    BEATS_PER_ACK_WAIT = 3,
    LONGEST_BEAT_MS = 5000,
};

static bool take_options(struct bridge *bridge, const struct invocation *invocation)
{
    static char host[HOST_NAME_MAX + 1];
    gethostname(host, sizeof host - 1);
    const char *machine = invocation_option(invocation, "machine");
    const char *size = invocation_option(invocation, "max-bytes");
    struct queue_settings *settings = &bridge->settings;
    bridge->machine = machine ? machine : host;
    bridge->tree = invocation->target;
    bridge->attempts = DEFAULT_ATTEMPTS;
    bridge->grace_ms = DEFAULT_GRACE_MS;
    size_t length = strlen(bridge->machine);
    if (length == 0 || length > MAX_MACHINE_NAME_SIZE || !text_is_utf8(bridge->machine, length))
        return !complain(OUTCOME_USAGE, "--machine takes a name of up to %d bytes",
                         MAX_MACHINE_NAME_SIZE);
    if (size && (!parse_size(size, &settings->max_bytes) || settings->max_bytes < LEAST_BYTES ||
                 settings->max_bytes > INT64_MAX))
        return !complain(OUTCOME_USAGE, "--max-bytes takes a size of 1MB or more");
    return take_count(invocation, "attempts", MOST_ATTEMPTS, &bridge->attempts) &&
           take_count(invocation, "replicas", MOST_REPLICAS, &settings->replicas) &&
           take_count(invocation, "max-jobs", INT_MAX, &settings->max_jobs) &&
           take_duration(invocation, "grace", 0, &bridge->grace_ms) &&
           take_duration(invocation, "ack-wait", LEAST_ACK_WAIT_MS, &settings->ack_wait_ms) &&
           take_duration(invocation, "keep-results", LEAST_KEEP_MS, &settings->keep_results_ms);
}

/* ---- The pool's side ---- */

void bridge_end(struct bridge *bridge, enum outcome outcome, struct bytes reason)
{
    if (bridge->outcome == OUTCOME_DONE)
        bridge->outcome = complain(outcome, "%.*s", (int)reason.size, reason.data);
    bridge->stage = BRIDGE_ENDED;
}

/* Closing the old connection withdraws what waits in the pool's mailboxes. */
static void connect_pool(struct bridge *bridge)
{
    struct buf error = {0};
    client_close(&bridge->pool);
    bridge->intake.is_asking = false;
    bridge->intake.asked_ms = 0;
    bridge->pool.fd = wire_connect(&bridge->tree, &error);
    if (bridge->pool.fd < 0)
        bridge_end(bridge, OUTCOME_NO_DAEMON, bytes_in(&error));
    buf_free(&error);
}

static void hear_pool(struct bridge *bridge)
{
    for (struct wire_message answer; client_take_message(&bridge->pool, &answer);) {
        if (answer.id != ROOM_ID)
            jobs_hear_pool(bridge, &answer);
        else if (answer.code == FAULT_UNKNOWN_NAME)
            bridge_end(bridge, OUTCOME_NO_SUCH_NAME, answer.body);
        else if (answer.code == FAULT_NO_PROTOCOL)
            bridge_end(bridge, OUTCOME_FAILED, answer.body);
        else
            intake_hear_room(bridge, answer.code ? (struct bytes){0} : answer.body);
    }
    if (bridge->pool.is_deaf || bridge->pool.has_ended)
        bridge_end(bridge, OUTCOME_NO_DAEMON, bytes_of("the daemon hung up"));
}

/* A name that is wrong must not leave streams behind. */
static void meet_pool(struct bridge *bridge)
{
    connect_pool(bridge);
    bridge->now_ms = monotonic_ms();
    intake_step(bridge);
    while (bridge->stage == BRIDGE_SERVING && bridge->intake.is_asking) {
        struct pollfd fds[2];
        client_watch(&bridge->pool, true, fds);
        if (link_wait(&bridge->queue.link, fds, NEVER))
            bridge->stage = BRIDGE_ENDED;
        client_handle(&bridge->pool, fds);
        hear_pool(bridge);
    }
}

/* ---- The queue's side ---- */

static void beat(struct bridge *bridge)
{
    struct queue *queue = &bridge->queue;
    /* While this process was frozen, anything may have become of the queue. */
    if (bridge->next_beat_ms && bridge->now_ms > bridge->next_beat_ms + queue->ack_wait_ms)
        bridge->is_attached = false;
    if (!bridge->is_attached && queue->link.is_online)
        upkeep_attach(bridge);
    uint64_t period = smaller(queue->ack_wait_ms / BEATS_PER_ACK_WAIT + 1, LONGEST_BEAT_MS);
    bridge->next_beat_ms = bridge->now_ms + smaller(period, queue->max_pull_ms);
    bridge->intake.requested = 0;
    /* A full mailbox silences Coppice too, so it is asked another way before its jobs are let go.
     */
    if (!intake_is_unanswered(bridge) || tree_is_responsive(bridge))
        jobs_vouch(bridge);
    /* A pull from a consumer that was deleted gets no answer at all. */
    if (bridge->is_attached)
        link_ask(&queue->link, ASK_CONSUMER, 0, queue->consumer_info, (struct bytes){0});
    if (getenv("WATCHDOG_USEC"))
        announce("WATCHDOG=1");
}

static void hear_queue(struct bridge *bridge, struct parcel *parcel)
{
    switch (parcel->topic) {
    case TOPIC_JOB:
        job_arrive(bridge, parcel->message);
        parcel->message = NULL;
        break;
    case TOPIC_ANSWER:
        if (parcel->question == ASK_STORE)
            jobs_hear_receipt(bridge, parcel->number, parcel->message);
        else if (parcel->question == ASK_CONSUMER)
            upkeep_hear_consumer(bridge, parcel->message);
        else if (parcel->question == ASK_STREAM)
            upkeep_hear_stream(bridge, parcel->number, parcel->message);
        else if (parcel->question == ASK_OTHER_STREAM)
            upkeep_hear_other_stream(bridge, parcel->message);
        break;
    case TOPIC_ROLL_CALL:
        roll_call_answer(bridge, natsMsg_GetReply(parcel->message));
        break;
    case TOPIC_DOWN:
    case TOPIC_UP:
        complain(OUTCOME_DONE, "%s", parcel->text);
        announce_status("waiting for JetStream");
        bridge->is_attached = false;
        bridge->next_beat_ms = 0;
        break;
    case TOPIC_BROKEN:
        bridge_end(bridge, OUTCOME_FAILED, bytes_of(parcel->text));
        break;
    case TOPIC_RESULT:
        break;
    }
}

/* ---- The loop ---- */

/* A signal ends a stage, as does its time running out. */
static void wind_down(struct bridge *bridge)
{
    switch (bridge->stage) {
    case BRIDGE_SERVING:
        /* With nobody listening the open pulls are void, so what is handed back stays away. */
        link_stop_listening(&bridge->queue.link, TOPIC_JOB);
        bridge->next_beat_ms = 0; /* whose question makes the server clear them away */
        bridge->stage = BRIDGE_FINISHING;
        bridge->stage_ends_ms = bridge->now_ms + bridge->grace_ms;
        break;
    case BRIDGE_FINISHING:
        if (bridge->counts[JOB_RUNNING] > 0)
            complain(OUTCOME_DONE, "handing back unfinished jobs: %zu",
                     bridge->counts[JOB_RUNNING]);
        jobs_hand_back(bridge, JOB_FINISHED);
        bridge->stage = BRIDGE_LEAVING;
        bridge->stage_ends_ms = bridge->now_ms + LINK_PATIENCE_MS;
        break;
    case BRIDGE_LEAVING:
    case BRIDGE_ENDED:
        bridge->stage = BRIDGE_ENDED;
        break;
    }
}

static void turn(struct bridge *bridge)
{
    bridge->now_ms = monotonic_ms();
    for (struct parcel parcel; link_take(&bridge->queue.link, &parcel); parcel_free(&parcel))
        hear_queue(bridge, &parcel);
    hear_pool(bridge);
    if (intake_is_stuck(bridge)) {
        complain(OUTCOME_DONE, "no routee of %s is up; handing back its jobs", bridge->queue.pool);
        jobs_hand_back(bridge, JOB_FINISHED);
        connect_pool(bridge);
    }
    if (bridge->now_ms >= bridge->next_beat_ms)
        beat(bridge);
    uint64_t due = jobs_step(bridge); /* first, since it makes room */
    due = smaller(smaller(due, intake_step(bridge)),
                  smaller(bridge->next_beat_ms, bridge->stage_ends_ms));
    if (bridge->stage != BRIDGE_SERVING && bridge->by_number.count == 0)
        bridge->stage = BRIDGE_ENDED;
    if (bridge->stage == BRIDGE_ENDED)
        return;

    struct pollfd fds[2];
    client_watch(&bridge->pool, true, fds);
    int caught = link_wait(&bridge->queue.link, fds, due);
    client_handle(&bridge->pool, fds);
    bridge->now_ms = monotonic_ms();
    if (caught || bridge->now_ms >= bridge->stage_ends_ms)
        wind_down(bridge);
}

static void serve(struct bridge *bridge)
{
    struct queue *queue = &bridge->queue;
    struct intake *intake = &bridge->intake;
    char *roll_call = xasprintf("%s.machines", queue->prefix);
    intake->pull_subject =
        xasprintf("$JS.API.CONSUMER.MSG.NEXT.%s." CONSUMER_NAME, queue->streams[STREAM_JOBS]);
    intake->inbox = xasprintf("%s.jobs", queue->link.inbox);
    link_listen(&queue->link, TOPIC_JOB, intake->inbox);
    link_listen(&queue->link, TOPIC_ROLL_CALL, roll_call);
    link_flush(&queue->link);
    bridge->is_attached = true;
    complain(OUTCOME_DONE, "serving %s from %s as %s", queue->pool, queue->link.where.data,
             bridge->machine);
    announce("READY=1\nSTATUS=");

    while (bridge->stage != BRIDGE_ENDED)
        turn(bridge);

    link_stop_listening(&queue->link, TOPIC_JOB);
    jobs_hand_back(bridge, JOB_STAGES);
    link_flush(&queue->link);
    free(roll_call);
    free(intake->pull_subject);
    free(intake->inbox);
}

int run_serve(struct invocation *invocation)
{
    static struct bridge bridge = {.pool.fd = -1, .stage_ends_ms = NEVER};
    if (!take_options(&bridge, invocation))
        return OUTCOME_USAGE;
    for (enum job_stage stage = 0; stage < JOB_STAGES; stage++)
        list_init(&bridge.stages[stage]);
    bridge.outcome = queue_open(&bridge.queue, invocation);
    if (bridge.outcome == OUTCOME_DONE) {
        meet_pool(&bridge);
        if (bridge.stage == BRIDGE_SERVING &&
            queue_join(&bridge.queue, &bridge.settings, &bridge.outcome))
            serve(&bridge);
    }
    client_close(&bridge.pool);
    table_free(&bridge.by_number);
    table_free(&bridge.by_identity);
    queue_close(&bridge.queue);
    return bridge.outcome;
}
