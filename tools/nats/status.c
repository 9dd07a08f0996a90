/* `status`: what a pool's queue holds, and who serves it. */
#include <inttypes.h>

#include "base/bounds.h"
#include "base/text.h"
#include "client/output.h"
#include "nats/inspect.h"
#include "nats/verbs.h"
#include "wire/json_text.h"

enum { DEFAULT_WAIT_MS = 500, MOST_MACHINES = 10 * 1000 };

static void insert_by_name(json_t *machines, json_t *machine)
{
    size_t at = json_array_size(machines);
    while (at > 0 && strverscmp(reply_text(json_array_get(machines, at - 1), "name"),
                                reply_text(machine, "name")) > 0)
        at--;
    json_array_insert_new(machines, at, machine);
}

/* Nothing knows how many machines there are, so it listens for a fixed time. */
static json_t *call_roll(struct queue *queue, uint64_t wait_ms)
{
    json_t *machines = json_array();
    char *subject = xasprintf("%s.machines", queue->prefix);
    link_ask(&queue->link, ASK_MACHINES, 0, subject, (struct bytes){0});
    free(subject);
    for (uint64_t until = monotonic_ms() + wait_ms; monotonic_ms() < until;) {
        link_wait(&queue->link, NULL, until);
        for (struct parcel parcel; link_take(&queue->link, &parcel); parcel_free(&parcel)) {
            if (!parcel.message) {
                complain(OUTCOME_DONE, "%s", parcel.text);
            } else if (natsMsg_IsNoResponders(parcel.message)) {
                until = 0;
            } else if (json_array_size(machines) < MOST_MACHINES) {
                json_t *machine = verdict_of(parcel.message).value;
                if (machine)
                    insert_by_name(machines, machine);
            }
        }
    }
    return machines;
}

static void put_row(struct buf *rows, const char *indent, const json_t *item)
{
    static const char *const counts[] = {"slots", "held", "replied", "failed"};
    buf_puts(rows, indent);
    put_cell(rows, bytes_of(reply_text(item, "name")), '\t');
    put_cell(rows, bytes_of(reply_text(item, "state")), '\t');
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (json_is_integer(json_object_get(item, counts[i])))
            buf_printf(rows, "%" PRId64, reply_number(item, counts[i]));
        buf_putc(rows, i + 1 < COUNT_OF(counts) ? '\t' : '\n');
    }
}

static void print_status(const json_t *report)
{
    const json_t *machines = json_object_get(report, "machines");
    size_t count = json_array_size(machines);
    print_plain(stdout,
                "%s: %zu machine%s; jobs: %" PRId64 " waiting, %" PRId64 " held, %" PRId64
                " dead\n",
                reply_text(report, "pool"), count, plural(count), reply_number(report, "waiting"),
                reply_number(report, "held"), reply_number(report, "dead_letters"));
    struct buf rows = {0};
    buf_puts(&rows, "NAME\tSTATE\tSLOTS\tHELD\tREPLIED\tFAILED\n");
    for (size_t i = 0; i < count; i++) {
        const json_t *machine = json_array_get(machines, i);
        const json_t *routees = json_object_get(machine, "routees");
        put_row(&rows, "", machine);
        for (size_t j = 0; j < json_array_size(routees); j++)
            put_row(&rows, j + 1 < json_array_size(routees) ? "├─ " : "└─ ",
                    json_array_get(routees, j));
    }
    if (count > 0)
        print_table(&rows);
    buf_free(&rows);
}

static natsStatus look_at_status(struct queue *queue, jsCtx *context,
                                 const struct invocation *invocation, int *outcome)
{
    uint64_t wait_ms = DEFAULT_WAIT_MS;
    if (!take_duration(invocation, "wait", 1, &wait_ms)) {
        *outcome = OUTCOME_USAGE;
        return NATS_OK;
    }
    jsStreamInfo *jobs = NULL, *dead = NULL;
    jsConsumerInfo *consumer = NULL;
    const char *stream = queue->streams[STREAM_JOBS];
    natsStatus status = js_GetStreamInfo(&dead, context, queue->streams[STREAM_DEAD], NULL, NULL);
    if (status == NATS_OK)
        status = js_GetStreamInfo(&jobs, context, stream, NULL, NULL);
    if (status == NATS_OK)
        status = js_GetConsumerInfo(&consumer, context, stream, CONSUMER_NAME, NULL, NULL);
    if (status == NATS_OK) {
        uint64_t held = smaller((uint64_t)consumer->NumAckPending, jobs->State.Msgs);
        json_t *machines = call_roll(queue, wait_ms);
        *outcome = json_array_size(machines) > 0 ? OUTCOME_DONE : OUTCOME_DOWN;
        json_t *report = json_pack("{so sI sI sI sI sI sI so}", "pool", json_from_text(queue->pool),
                                   "waiting", (json_int_t)(jobs->State.Msgs - held), "held",
                                   (json_int_t)held, "bytes", (json_int_t)jobs->State.Bytes,
                                   "max_jobs", (json_int_t)queue_max_jobs(jobs->Config->MaxMsgs),
                                   "replicas", (json_int_t)jobs->Config->Replicas, "dead_letters",
                                   (json_int_t)dead->State.Msgs, "machines", machines);
        (invocation->json ? print_json : print_status)(report);
        json_decref(report);
    }
    jsStreamInfo_Destroy(jobs);
    jsStreamInfo_Destroy(dead);
    jsConsumerInfo_Destroy(consumer);
    return status;
}

int run_status(struct invocation *invocation)
{
    return inspect(invocation, look_at_status);
}
