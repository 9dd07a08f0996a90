#include "nats/sender.h"

#include "base/announce.h"
#include "base/bounds.h"
#include "base/quantity.h"
#include "nats/calls.h"

enum { MAX_UNACCEPTED_JOBS = 512, MAX_UNACCEPTED_BYTES = 8 * 1024 * 1024 };

static bool has_room(const struct sender *sender)
{
    return sender->counts[CALL_UNSENT] + sender->counts[CALL_SENT] < MAX_UNACCEPTED_JOBS &&
           sender->unaccepted_bytes < MAX_UNACCEPTED_BYTES && !sender_is_choked(sender);
}

static void hear_answer(struct sender *sender, const struct parcel *parcel)
{
    if (parcel->question == ASK_STORE)
        publish_hear_receipt(sender, parcel->number, parcel->message);
    else if (parcel->question == ASK_STREAM)
        publish_hear_level(sender, parcel->message);
    else if (parcel->question == ASK_CONSUMER)
        collect_hear_consumer(sender, parcel->number, parcel->message);
    else if (parcel->question == ASK_RESULT)
        collect_hear_lookup(sender, parcel->number, parcel->message);
    else if (parcel->question == ASK_JOB)
        collect_hear_job(sender, parcel->number, parcel->message);
}

/* A command goes on, to name each line that it cannot send. */
static void break_down(struct sender *sender, const char *reason)
{
    if (sender->breakage)
        return;
    sender->breakage = xstrdup(reason);
    for (enum call_stage stage = 0; stage < CALL_STAGES; stage++) {
        LIST_EACH (it, &sender->stages[stage])
            call_end(sender, CONTAINER_OF(it, struct call, in_stage), FAULT_STOPPED,
                     bytes_of(reason));
    }
}

static void hear(struct sender *sender, const struct parcel *parcel)
{
    uint64_t number = 0;
    switch (parcel->topic) {
    case TOPIC_ANSWER:
        hear_answer(sender, parcel);
        break;
    case TOPIC_RESULT:
        if (parse_count(strrchr(natsMsg_GetSubject(parcel->message), '.') + 1, &number))
            collect_result(sender, number, parcel->message);
        break;
    case TOPIC_BROKEN:
        break_down(sender, parcel->text);
        break;
    case TOPIC_DOWN:
    case TOPIC_UP:
        sender_say(sender, bytes_of(parcel->text));
        sender->allowance = (struct allowance){0};
        break;
    case TOPIC_JOB:
    case TOPIC_ROLL_CALL:
        break;
    }
}

static void subscribe(struct queue *queue)
{
    char *results = xasprintf("%s.results.%s.*", queue->prefix, queue->link.token);
    link_listen(&queue->link, TOPIC_RESULT, results);
    free(results);
}

static bool is_finished(const struct sender *sender)
{
    const struct client *client = sender->client;
    return client->is_deaf || (sender->breakage && sender->dialect->is_worker) ||
           (client->has_ended && sender->calls.count == 0 && client->out.length == 0 &&
            !sender_is_choked(sender));
}

/* Returns a signal, or 0. */
static int turn(struct sender *sender)
{
    struct link *link = &sender->queue->link;
    sender->now_ms = monotonic_ms();
    for (struct parcel parcel; link_take(link, &parcel); parcel_free(&parcel))
        hear(sender, &parcel);
    sender_recall_answers(sender);
    struct wire_message request;
    while (has_room(sender) && sender->dialect->take(sender->client, &request))
        call_open(sender, &request);

    bool was_choked = sender_is_choked(sender);
    uint64_t due = link->is_online ? smaller(publish_step(sender), collect_step(sender)) : NEVER;
    struct pollfd fds[2];
    client_watch(sender->client, has_room(sender), fds);
    if (is_finished(sender) || was_choked != sender_is_choked(sender))
        due = 0;
    int caught = link_wait(link, fds, due);
    client_handle(sender->client, fds);
    return caught;
}

int sender_run(struct queue *queue, struct client *client, const struct dialect *dialect,
               char **breakage)
{
    struct sender sender = {.queue = queue, .client = client, .dialect = dialect};
    for (enum call_stage stage = 0; stage < CALL_STAGES; stage++)
        list_init(&sender.stages[stage]);
    subscribe(queue);
    if (dialect->is_worker)
        announce("READY=1\nSTATUS=");
    int caught = 0;
    while (!caught && !is_finished(&sender))
        caught = turn(&sender);
    *breakage = sender.breakage;

    publish_withdraw(&sender);
    for (enum call_stage stage = 0; stage < CALL_STAGES; stage++) {
        LIST_EACH (it, &sender.stages[stage])
            call_free(&sender, CONTAINER_OF(it, struct call, in_stage));
    }
    table_free(&sender.calls);
    spill_free(&sender.unread);
    VEC_FREE(&sender.audit.numbers);
    return caught;
}
