#include "nats/calls.h"

#include <inttypes.h>

enum { MAX_UNREAD_BYTES = 16 * 1024 * 1024 };

static struct wire_message answer_of(enum message_type type, uint64_t id, enum fault fault,
                                     struct bytes body)
{
    return (struct wire_message){
        .type = fault ? MESSAGE_FAILURE : type, .id = id, .code = (uint8_t)fault, .body = body};
}

static void answer(struct sender *sender, enum message_type type, uint64_t id, enum fault fault,
                   struct bytes body)
{
    struct wire_message message = answer_of(type, id, fault, body);
    sender->dialect->put(&sender->client->out, &message);
}

void sender_say(struct sender *sender, struct bytes text)
{
    answer(sender, MESSAGE_NOTICE, 0, FAULT_NONE, text);
}

void sender_notice(struct sender *sender, enum notice notice, const char *format, ...)
{
    if (sender->has_said[notice])
        return;
    sender->has_said[notice] = true;
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    sender_say(sender, bytes_in(&text));
    buf_free(&text);
}

bool sender_is_choked(const struct sender *sender)
{
    return sender->client->out.length > MAX_UNREAD_BYTES || sender->recalled < sender->spilled;
}

void sender_recall_answers(struct sender *sender)
{
    struct client *client = sender->client;
    while (!client->is_deaf && client->out.length <= MAX_UNREAD_BYTES &&
           sender->recalled < sender->spilled) {
        struct bytes spelled;
        if (spill_take(&sender->unread, sender->recalled++, &spelled)) {
            buf_append(&client->out, spelled.data, spelled.size);
        } else {
            complain(OUTCOME_FAILED, "cannot read replies back from their temporary file");
            client->is_deaf = true;
        }
    }
}

static bool refuse_if_too_large(struct sender *sender, const struct wire_message *request)
{
    size_t most = queue_max_body(sender->queue);
    char *reason = NULL;
    if (request->key.size > MAX_KEY_SIZE)
        reason = xasprintf("a key that crosses machines may have up to %d bytes", MAX_KEY_SIZE);
    else if (request->body.size > most)
        reason = xasprintf("it is larger than %zu bytes; raise the server's max_payload", most);
    if (!reason)
        return false;
    answer(sender, MESSAGE_FAILURE, request->id, FAULT_INVALID, bytes_of(reason));
    free(reason);
    return true;
}

static void enter(struct sender *sender, struct call *call, enum call_stage stage)
{
    call->stage = stage;
    call->since_ms = sender->now_ms;
    list_append(&sender->stages[stage], &call->in_stage);
    sender->counts[stage]++;
}

void call_open(struct sender *sender, const struct wire_message *request)
{
    /* The queue is known to exist. */
    if (request->type != MESSAGE_CALL && request->type != MESSAGE_CAST) {
        answer(sender, MESSAGE_DONE, request->id, FAULT_NONE, (struct bytes){0});
        return;
    }
    if (sender->breakage) {
        answer(sender, MESSAGE_FAILURE, request->id, FAULT_STOPPED, bytes_of(sender->breakage));
        return;
    }
    if (refuse_if_too_large(sender, request))
        return;
    struct call *call = xcalloc(1, sizeof *call);
    call->number = ++sender->last_number;
    call->id = request->id;
    call->wants_result = request->type == MESSAGE_CALL;
    call->job = record_new(xasprintf("%s.jobs", sender->queue->prefix), request->body);
    char *name = xasprintf("%s.%" PRIu64, sender->queue->link.token, call->number);
    record_set(&call->job, HEADER_UNIQUE, bytes_of(name));
    if (call->wants_result)
        record_set(&call->job, HEADER_RESULT, bytes_of(name));
    record_set(&call->job, HEADER_KEY, request->key);
    free(name);
    sender->unaccepted_bytes += request->body.size;
    table_put(&sender->calls, &call->number, sizeof call->number, call);
    enter(sender, call, CALL_UNSENT);
}

struct call *call_find(const struct sender *sender, uint64_t number)
{
    return table_get(&sender->calls, &number, sizeof number);
}

struct call *call_first(const struct sender *sender, enum call_stage stage)
{
    const struct list *list = &sender->stages[stage];
    return list_is_empty(list) ? NULL : CONTAINER_OF(list->next, struct call, in_stage);
}

static void leave(struct sender *sender, struct call *call, bool needs_job)
{
    list_remove(&call->in_stage);
    sender->counts[call->stage]--;
    if (needs_job)
        return;
    sender->unaccepted_bytes -= call->job.body.length;
    record_free(&call->job);
}

void call_move(struct sender *sender, struct call *call, enum call_stage stage)
{
    leave(sender, call, stage != CALL_ACCEPTED);
    enter(sender, call, stage);
}

void call_end(struct sender *sender, struct call *call, enum fault fault, struct bytes body)
{
    answer(sender, call->wants_result ? MESSAGE_REPLY : MESSAGE_DONE, call->id, fault, body);
    call_free(sender, call);
}

void call_end_on_disk(struct sender *sender, struct call *call, enum fault fault, struct bytes body)
{
    struct wire_message message = answer_of(MESSAGE_REPLY, call->id, fault, body);
    struct buf spelled = {0};
    sender->dialect->put(&spelled, &message);
    if (spill_put(&sender->unread, sender->spilled, bytes_in(&spelled))) {
        sender->spilled++;
        call_free(sender, call);
    }
    buf_free(&spelled);
}

void call_free(struct sender *sender, struct call *call)
{
    leave(sender, call, false);
    table_remove(&sender->calls, &call->number, sizeof call->number);
    free(call);
}
