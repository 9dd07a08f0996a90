/* Keeping the queue in working order: it may be deleted, or outlive a server's crash only in part.
 */
#include "base/announce.h"
#include "base/hash.h"
#include "nats/bridge.h"

void upkeep_attach(struct bridge *bridge)
{
    struct buf error = {0};
    enum attachment attachment = queue_attach(&bridge->queue, &bridge->settings, &error);
    bridge->now_ms = monotonic_ms();
    bridge->is_attached = attachment == ATTACHED;
    bridge->strays_seen_at = bridge->birthmark = 0;
    if (bridge->is_attached)
        jobs_resume(bridge);
    announce_status(buf_text(&error));
    if (attachment == ATTACH_REFUSED)
        bridge_end(bridge, OUTCOME_FAILED, bytes_in(&error));
    buf_free(&error);
}

static void remake_if_missing(struct bridge *bridge, const struct verdict *verdict)
{
    if (verdict->code != JSStreamNotFoundErr && verdict->code != JSConsumerNotFoundErr)
        return;
    complain(OUTCOME_DONE, "%s; making it anew", verdict->reason);
    upkeep_attach(bridge);
}

/* All three, since a result with no stream is not refused while a caller listens for it. */
static void ask_after_streams(struct queue *queue, uint64_t delivered)
{
    for (enum stream stream = 0; stream < STREAMS; stream++)
        link_ask(&queue->link, stream == STREAM_JOBS ? ASK_STREAM : ASK_OTHER_STREAM, delivered,
                 queue->stream_info[stream], (struct bytes){0});
}

void upkeep_hear_consumer(struct bridge *bridge, natsMsg *answer)
{
    struct queue *queue = &bridge->queue;
    struct verdict verdict = verdict_of(answer);
    const json_t *consumer = verdict.value;
    const json_t *config = json_object_get(consumer, "config");
    if (config)
        queue_note_consumer(queue, reply_number(config, "ack_wait"),
                            reply_number(config, "max_batch"), reply_number(config, "max_expires"));
    bridge->unacknowledged = reply_number(consumer, "num_ack_pending");
    remake_if_missing(bridge, &verdict);
    if (consumer)
        ask_after_streams(queue, sequence_at(consumer, "delivered"));
    json_decref(verdict.value);
}

void upkeep_hear_other_stream(struct bridge *bridge, natsMsg *answer)
{
    struct verdict verdict = verdict_of(answer);
    remake_if_missing(bridge, &verdict);
    json_decref(verdict.value);
}

/* Another machine may have made it anew, and the numbers of jobs held here then mean others. */
static bool is_replaced(struct bridge *bridge, const json_t *stream)
{
    const char *created = reply_text(stream, "created");
    uint64_t known = bridge->birthmark;
    if (*created)
        bridge->birthmark = hash_bytes(created, strlen(created));
    return known && known != bridge->birthmark;
}

/*
 * After a crash nats-server 2.9 may have jobs in the stream that the consumer thinks it is past,
 * and these would fill the queue for ever. Whether they ran is unknown, so a new consumer takes
 * them up.
 */
void upkeep_hear_stream(struct bridge *bridge, uint64_t delivered, natsMsg *answer)
{
    struct queue *queue = &bridge->queue;
    json_t *stream = verdict_of(answer).value;
    if (is_replaced(bridge, stream)) {
        json_decref(stream);
        upkeep_attach(bridge);
        return;
    }
    const json_t *state = json_object_get(stream, "state");
    int64_t ahead = reply_number(state, "last_seq") - (int64_t)delivered;
    bool has_strays =
        reply_number(state, "messages") > bridge->unacknowledged + (ahead > 0 ? ahead : 0);
    json_decref(stream);
    /* They may just be on their way out, unless it is so twice with no delivery between. */
    bool is_sure = has_strays && bridge->strays_seen_at == delivered + 1;
    bridge->strays_seen_at = has_strays ? delivered + 1 : 0;
    if (!is_sure)
        return;
    complain(OUTCOME_DONE, "the server has passed over jobs in the queue; taking them up again");
    jsCtx *context = queue_context(queue);
    js_DeleteConsumer(context, queue->streams[STREAM_JOBS], CONSUMER_NAME, NULL, NULL);
    jsCtx_Destroy(context);
    bridge->is_attached = false;
    bridge->next_beat_ms = 0;
}
