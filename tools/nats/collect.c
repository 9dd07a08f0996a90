/*
 * Getting results back. A sender hears them on their way into their stream. What it misses, as
 * while it is disconnected, a regular audit fetches from there; that also finds a job that has
 * vanished, so that nobody waits for ever.
 */
#include <inttypes.h>

#include "nats/calls.h"

enum {
    AUDIT_INTERVAL_MS = 1000,
    MOST_OPEN_LOOKUPS = 16,
    /* A replica that is catching up may lack a result for a moment. */
    ABSENCES_OF_THE_LOST = 3,
};

void collect_result(struct sender *sender, uint64_t number, natsMsg *result)
{
    /* There is none if the job ran twice. */
    struct call *call = call_find(sender, number);
    if (!call)
        return;
    sender->has_said[NOTICE_UNSERVED] = false;
    /* Left in its stream, it could expire or be pushed out before a slow reader came to it. */
    (sender_is_choked(sender) ? call_end_on_disk : call_end)(sender, call, fault_of(result),
                                                             body_of(result));
}

static void look_up_more(struct sender *sender)
{
    struct audit *audit = &sender->audit;
    struct queue *queue = sender->queue;
    while (audit->numbers.count > 0 && audit->open_lookups < MOST_OPEN_LOOKUPS) {
        uint64_t number = audit->numbers.items[--audit->numbers.count];
        if (!call_find(sender, number))
            continue;
        char *subject =
            xasprintf("$JS.API.DIRECT.GET.%s.%s.results.%s.%" PRIu64,
                      queue->streams[STREAM_RESULTS], queue->prefix, queue->link.token, number);
        link_ask(&queue->link, ASK_RESULT, number, subject, (struct bytes){0});
        free(subject);
        audit->open_lookups++;
        audit->next_ms = sender->now_ms + AUDIT_INTERVAL_MS;
    }
}

uint64_t collect_step(struct sender *sender)
{
    struct audit *audit = &sender->audit;
    const struct call *oldest = call_first(sender, CALL_ACCEPTED);
    if (!oldest || sender_is_choked(sender))
        return NEVER;
    look_up_more(sender);
    if (audit->next_ms < oldest->since_ms + AUDIT_INTERVAL_MS)
        audit->next_ms = oldest->since_ms + AUDIT_INTERVAL_MS;
    if (sender->now_ms >= audit->next_ms) {
        audit->numbers.count = audit->open_lookups = 0;
        audit->began_ms = sender->now_ms;
        audit->next_ms = sender->now_ms + AUDIT_INTERVAL_MS;
        link_ask(&sender->queue->link, ASK_CONSUMER, ++audit->round, sender->queue->consumer_info,
                 (struct bytes){0});
    }
    return audit->next_ms;
}

static void give_up(struct sender *sender, struct call *call)
{
    call_end(sender, call, FAULT_CRASHED,
             bytes_of("the job has left the queue and there is no result: that has expired, or "
                      "the stream was purged or lost"));
}

/* `consumer` is null if the stream is gone, and the lookups may then get no answer either. */
static void list_suspects(struct sender *sender, const json_t *consumer)
{
    struct audit *audit = &sender->audit;
    uint64_t delivered = sequence_at(consumer, "delivered");
    uint64_t finished = sequence_at(consumer, "ack_floor");
    if (reply_number(consumer, "num_pending") + reply_number(consumer, "num_ack_pending") == 0)
        finished = UINT64_MAX;
    /* From the newest, since they are looked up from the end. */
    const struct list *calls = &sender->stages[CALL_ACCEPTED];
    for (const struct list *it = calls->prev; it != calls;) {
        struct call *call = CONTAINER_OF(it, struct call, in_stage);
        it = it->prev;
        if (call->since_ms + AUDIT_INTERVAL_MS > audit->began_ms)
            continue;
        call->absences = call->sequence <= finished ? call->absences + 1 : 0;
        if (!consumer && call->absences > ABSENCES_OF_THE_LOST)
            give_up(sender, call);
        else if (call->absences > 0 || call->sequence <= delivered)
            VEC_PUSH(&audit->numbers, call->number);
    }
}

void collect_hear_consumer(struct sender *sender, uint64_t round, natsMsg *answer)
{
    /* On a slow link an answer may come after the next question; it is as good, but only once. */
    struct audit *audit = &sender->audit;
    if (round <= audit->answered_round)
        return;
    audit->answered_round = audit->round;
    struct verdict verdict = verdict_of(answer);
    const json_t *consumer = verdict.value;
    if (consumer || verdict.code == JSStreamNotFoundErr)
        list_suspects(sender, consumer);
    if (reply_number(consumer, "num_pending") > 0 &&
        reply_number(consumer, "num_waiting") + reply_number(consumer, "num_ack_pending") == 0) {
        uint64_t delivered = sequence_at(consumer, "delivered");
        if (audit->stalled_at == delivered + 1)
            sender_notice(sender, NOTICE_UNSERVED, "no machine is taking jobs for %s; waiting",
                          sender->queue->pool);
        audit->stalled_at = delivered + 1;
    }
    json_decref(verdict.value);
}

/* After a crash the consumer may be past a job that is still there, and that will yet be run. */
static void look_for_job(struct sender *sender, const struct call *call)
{
    struct queue *queue = sender->queue;
    char *subject = xasprintf("$JS.API.STREAM.MSG.GET.%s", queue->streams[STREAM_JOBS]);
    char *request = xasprintf("{\"seq\":%" PRIu64 "}", call->sequence);
    link_ask(&queue->link, ASK_JOB, call->number, subject, bytes_of(request));
    sender->audit.open_lookups++;
    free(subject);
    free(request);
}

void collect_hear_job(struct sender *sender, uint64_t number, natsMsg *answer)
{
    sender->audit.open_lookups -= sender->audit.open_lookups > 0;
    struct call *call = call_find(sender, number);
    struct verdict verdict = verdict_of(answer);
    if (call)
        call->is_gone = verdict.code == JSNoMessageFoundErr;
    json_decref(verdict.value);
}

void collect_hear_lookup(struct sender *sender, uint64_t number, natsMsg *answer)
{
    sender->audit.open_lookups -= sender->audit.open_lookups > 0;
    struct call *call = call_find(sender, number);
    const char *status = header_of(answer, "Status");
    if (!status)
        collect_result(sender, number, answer);
    if (!status || !call || call->absences == 0 || strcmp(status, "404") != 0)
        return;
    if (!call->is_gone)
        look_for_job(sender, call);
    else if (call->absences >= ABSENCES_OF_THE_LOST)
        give_up(sender, call);
}
