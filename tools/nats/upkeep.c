/* Keeping the queue in working order: it may be deleted, or outlive a server's crash only in part.
 */
#include "base/announce.h"
#include "nats/bridge.h"

void upkeep_attach(struct bridge *bridge)
{
    struct buf error = {0};
    enum attachment attachment = queue_attach(&bridge->queue, &bridge->settings, &error);
    bridge->now_ms = client_clock_ms();
    bridge->is_attached = attachment == ATTACHED;
    bridge->stranded = 0;
    if (bridge->is_attached) {
        jobs_resume(bridge);
        announce("STATUS=");
    } else {
        char *status = xasprintf("STATUS=%s", buf_text(&error));
        announce(status);
        free(status);
    }
    if (attachment == ATTACH_REFUSED)
        bridge_end(bridge, OUTCOME_FAILED, bytes_in(&error));
    buf_free(&error);
}

void upkeep_hear_consumer(struct bridge *bridge, natsMsg *answer)
{
    struct queue *queue = &bridge->queue;
    struct verdict verdict = verdict_of(answer);
    const json_t *consumer = verdict.value;
    int64_t ack_wait_ns = reply_number(json_object_get(consumer, "config"), "ack_wait");
    if (ack_wait_ns > 0)
        queue->ack_wait_ms = (uint64_t)ack_wait_ns / NS_PER_MS;
    bool is_missing = verdict.code == JSStreamNotFoundErr || verdict.code == JSConsumerNotFoundErr;
    if (is_missing)
        complain(OUTCOME_DONE, "%s; making it anew", verdict.reason);
    if (is_missing || bridge->is_store_failing)
        upkeep_attach(bridge);
    else if (consumer && reply_number(consumer, "num_ack_pending") == 0)
        link_ask(&queue->link, ASK_STREAM, sequence_at(consumer, "delivered"), queue->stream_info,
                 (struct bytes){0});
    json_decref(verdict.value);
}

/*
 * After a crash nats-server 2.9 may have jobs in the stream that the consumer thinks it is past,
 * and these would fill the queue for ever. Whether they ran is unknown, so a new consumer takes
 * them up.
 */
void upkeep_hear_stream(struct bridge *bridge, uint64_t finished, natsMsg *answer)
{
    struct queue *queue = &bridge->queue;
    json_t *stream = verdict_of(answer).value;
    const json_t *state = json_object_get(stream, "state");
    uint64_t first = (uint64_t)reply_number(state, "first_seq"), before = bridge->stranded;
    bridge->stranded = reply_number(state, "messages") > 0 && first <= finished ? first : 0;
    json_decref(stream);
    /* Seen only once, it may just be on its way out. */
    if (!bridge->stranded || bridge->stranded != before)
        return;
    complain(OUTCOME_DONE, "the server has passed over jobs in the queue; taking them up again");
    jsCtx *context = queue_context(queue);
    js_DeleteConsumer(context, queue->streams[STREAM_JOBS], CONSUMER_NAME, NULL, NULL);
    jsCtx_Destroy(context);
    bridge->is_attached = false;
    bridge->next_beat_ms = 0;
}
