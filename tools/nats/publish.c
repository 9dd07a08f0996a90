/*
 * Getting jobs into their stream. One that is not confirmed is sent again, and the stream knows the
 * copy by its Nats-Msg-Id. Senders look at how full the stream is, and wait before it refuses.
 */
#include <inttypes.h>

#include "base/bounds.h"
#include "nats/calls.h"

enum {
    MOST_JOBS_A_LOOK = 2048,
    MOST_BYTES_A_LOOK = 8 * 1024 * 1024,
    /* Where the stream limits its bytes, 32 senders at once stay clear of that limit. */
    LOOKS_IN_A_STREAM = 64,
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 250,
};

static void hold_back(struct sender *sender)
{
    struct allowance *allowance = &sender->allowance;
    allowance->jobs = 0;
    allowance->pause_ms = smaller(2 * allowance->pause_ms + FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    allowance->look_at_ms = sender->now_ms + allowance->pause_ms;
}

static void say_unstored(struct sender *sender, const char *reason)
{
    sender_notice(sender, NOTICE_UNSTORED, "the queue of %s takes no jobs: %s; trying again",
                  sender->queue->pool, reason);
}

uint64_t publish_step(struct sender *sender)
{
    struct allowance *allowance = &sender->allowance;
    struct link *link = &sender->queue->link;
    struct call *call;
    while ((call = call_first(sender, CALL_SENT)) &&
           sender->now_ms >= call->since_ms + LINK_PATIENCE_MS) {
        call_move(sender, call, CALL_UNSENT);
        allowance->jobs = 0;
    }
    while ((call = call_first(sender, CALL_UNSENT)) && allowance->jobs > 0 &&
           allowance->bytes > 0) {
        allowance->jobs--;
        allowance->bytes -= (int64_t)record_size(&call->job);
        link_store(link, call->number, &call->job);
        call_move(sender, call, CALL_SENT);
    }

    const struct call *oldest = call_first(sender, CALL_SENT);
    if (oldest)
        return oldest->since_ms + LINK_PATIENCE_MS;
    /* With nothing on its way, the level that comes back counts all that was sent. */
    if (call && sender->now_ms >= allowance->look_at_ms) {
        link_ask(link, ASK_STREAM, 0, sender->queue->stream_info[STREAM_JOBS], (struct bytes){0});
        allowance->look_at_ms = sender->now_ms + LINK_PATIENCE_MS;
    }
    return call ? allowance->look_at_ms : NEVER;
}

static int64_t room_below(uint64_t limit, int64_t level, uint64_t most)
{
    return limit > (uint64_t)level ? (int64_t)smaller(limit - (uint64_t)level, most) : 0;
}

void publish_hear_level(struct sender *sender, natsMsg *answer)
{
    struct allowance *allowance = &sender->allowance;
    struct verdict verdict = verdict_of(answer);
    const json_t *state = json_object_get(verdict.value, "state");
    const json_t *config = json_object_get(verdict.value, "config");
    uint64_t limit = queue_max_jobs(reply_number(config, "max_msgs"));
    uint64_t stream_bytes = (uint64_t)reply_number(config, "max_bytes"); /* -1 for any number */
    allowance->jobs = room_below(limit, reply_number(state, "messages"), MOST_JOBS_A_LOOK);
    allowance->bytes = room_below(smaller(sender->queue->max_bytes, stream_bytes / 2),
                                  reply_number(state, "bytes"),
                                  smaller(MOST_BYTES_A_LOOK, stream_bytes / LOOKS_IN_A_STREAM + 1));
    allowance->look_at_ms = 0;
    if (allowance->jobs == 0 || allowance->bytes == 0)
        hold_back(sender);
    if (!verdict.value)
        say_unstored(sender, verdict.reason);
    else if (allowance->jobs == 0 && allowance->pause_ms == LONGEST_PAUSE_MS)
        sender_notice(sender, NOTICE_FULL,
                      "the queue of %s is full, with %" PRId64 " jobs; waiting for room",
                      sender->queue->pool, reply_number(state, "messages"));
    json_decref(verdict.value);
}

void publish_hear_receipt(struct sender *sender, uint64_t number, natsMsg *answer)
{
    struct call *call = call_find(sender, number);
    if (!call || call->stage == CALL_ACCEPTED)
        return;
    struct verdict verdict = verdict_of(answer);
    if (verdict.value) {
        sender->allowance.pause_ms = 0;
        sender->has_said[NOTICE_UNSTORED] = false;
        call->sequence = (uint64_t)reply_number(verdict.value, "seq");
        if (call->wants_result)
            call_move(sender, call, CALL_ACCEPTED);
        else
            call_end(sender, call, FAULT_NONE, (struct bytes){0});
    } else if (verdict.code == JSStreamMessageExceedsMaximumErr) {
        call_end(sender, call, FAULT_INVALID, bytes_of(verdict.reason));
    } else {
        call_move(sender, call, CALL_UNSENT);
        hold_back(sender);
        if (sender->allowance.pause_ms == LONGEST_PAUSE_MS)
            say_unstored(sender, verdict.reason);
    }
    json_decref(verdict.value);
}

/* Only its receipt says where in the stream a job is. */
static void await_receipts(struct sender *sender)
{
    struct link *link = &sender->queue->link;
    uint64_t until = monotonic_ms() + LINK_PATIENCE_MS;
    while (sender->counts[CALL_SENT] > 0 && link->is_online && monotonic_ms() < until &&
           !link_wait(link, NULL, until)) {
        for (struct parcel parcel; link_take(link, &parcel); parcel_free(&parcel)) {
            if (parcel.topic == TOPIC_ANSWER && parcel.question == ASK_STORE)
                publish_hear_receipt(sender, parcel.number, parcel.message);
        }
    }
}

void publish_withdraw(struct sender *sender)
{
    struct queue *queue = sender->queue;
    await_receipts(sender);
    if (sender->counts[CALL_ACCEPTED] == 0 || !queue->link.is_online)
        return;
    /* In a stream that was made anew, the same numbers belong to other jobs. */
    int64_t created_ns = queue->created_ns;
    struct buf text = {0};
    if (queue_attach(queue, NULL, &text) == ATTACHED && queue->created_ns == created_ns) {
        char *subject = xasprintf("$JS.API.STREAM.MSG.DELETE.%s", queue->streams[STREAM_JOBS]);
        LIST_EACH (it, &sender->stages[CALL_ACCEPTED]) {
            buf_clear(&text);
            buf_printf(&text, "{\"seq\":%" PRIu64 ",\"no_erase\":true}",
                       CONTAINER_OF(it, struct call, in_stage)->sequence);
            link_ask(&queue->link, ASK_DELETE, 0, subject, bytes_in(&text));
        }
        link_flush(&queue->link);
        free(subject);
    }
    buf_free(&text);
}
