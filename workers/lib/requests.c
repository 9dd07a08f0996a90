#include "requests.h"

#include <errno.h>
#include <stdlib.h>

#include "actor.h"
#include "base/table.h"
#include "channel.h"
#include "mailbox.h"

/* Of unanswered requests. Those beyond what a channel takes at once wait here. */
enum { MAX_OPEN_REQUESTS = 256 * 1024, MAX_OPEN_BYTES = 64 * 1024 * 1024 };

struct request {
    struct job job;
    struct requests *requests;
    struct sender sender;
    struct wire_message message;
    char bytes[];
};

struct requests {
    struct coppice *runtime;
    atomic_size_t open, open_bytes;

    /* Under the runtime's lock. */
    uint64_t last_id;
    struct jobs waiting;
    struct table sent; /* by id */
    size_t sent_bytes;
};

static const int error_of_fault[] = {
    [FAULT_NONE] = -EREMOTEIO,    [FAULT_UNKNOWN_NAME] = -ENOENT, [FAULT_NO_PROTOCOL] = -ENOTSUP,
    [FAULT_STOPPED] = -EHOSTDOWN, [FAULT_CRASHED] = -EOWNERDEAD,  [FAULT_TIMEOUT] = -ETIMEDOUT,
    [FAULT_PROTOCOL] = -EPROTO,   [FAULT_REFUSED] = -EREMOTEIO,   [FAULT_INVALID] = -EINVAL,
    [FAULT_BUSY] = -EAGAIN,       [FAULT_STORAGE] = -ENOSPC,
};

struct requests *requests_new(struct coppice *runtime)
{
    struct requests *requests = xcalloc(1, sizeof *requests);
    requests->runtime = runtime;
    return requests;
}

void requests_free(struct requests *requests)
{
    table_free(&requests->sent);
    free(requests);
}

static size_t size_of(const struct wire_message *message)
{
    return message->name.size + message->key.size + message->body.size;
}

static void request_free(struct request *request)
{
    request->requests->open--;
    request->requests->open_bytes -= size_of(&request->message);
    mailbox_unexpect(request->sender.mailbox);
    free(request);
}

static void request_finish(struct request *request, int error, struct coppice_bytes body)
{
    sender_answer(&request->sender, error, body);
    request_free(request);
}

/* Locked. Says whether the sender has something new. */
static bool send_waiting(struct requests *requests)
{
    bool sent_any = false;
    while (requests->waiting.first && requests->sent.count < CHANNEL_MAX_REQUESTS) {
        struct request *request = CONTAINER_OF(requests->waiting.first, struct request, job);
        struct wire_message *message = &request->message;
        if (requests->sent_bytes + size_of(message) > CHANNEL_MAX_REQUEST_BYTES)
            break;
        jobs_pop(&requests->waiting);
        message->id = ++requests->last_id;
        table_put(&requests->sent, &message->id, sizeof message->id, request);
        requests->sent_bytes += size_of(message);
        channel_queue(requests->runtime->channel, message);
        sent_any = true;
    }
    return sent_any;
}

static int submit(struct request *request)
{
    struct requests *requests = request->requests;
    struct coppice *runtime = requests->runtime;
    runtime_lock(runtime);
    int error = runtime_check_not_stopped(runtime);
    if (!error)
        error = channel_connect(runtime->channel);
    if (!error) {
        jobs_push(&requests->waiting, &request->job);
        send_waiting(requests);
    }
    runtime_unlock(runtime);
    agent_nudge(runtime->agents, AGENT_SENDER);
    return error;
}

static void request_release(struct job *job, bool undone)
{
    struct request *request = CONTAINER_OF(job, struct request, job);
    if (undone) {
        sender_undo(&request->sender);
        request_free(request);
        return;
    }
    int error = submit(request);
    if (error < 0)
        request_finish(request, error, coppice_text(coppice_error()));
}

static int check_request(const struct requests *requests, const struct wire_message *message)
{
    if (actor_check_mutable("send to the tree") < 0)
        return -EPERM;
    if (!message->name.size || message->name.size > MESSAGE_MAX_NAME)
        return error_set(-EINVAL, "a name must have 1 to %d bytes", MESSAGE_MAX_NAME);
    if (message->key.size > MESSAGE_MAX_KEY || message->body.size > MESSAGE_MAX_BODY)
        return error_set(-EMSGSIZE, "a key may have up to %d bytes, and a message up to %d",
                         MESSAGE_MAX_KEY, MESSAGE_MAX_BODY);
    if (requests->open >= MAX_OPEN_REQUESTS || requests->open_bytes >= MAX_OPEN_BYTES)
        return error_set(-EAGAIN, "%d requests or %d bytes are unanswered; wait for some answers",
                         MAX_OPEN_REQUESTS, MAX_OPEN_BYTES);
    return 0;
}

static int request(struct coppice *runtime, enum message_type type, const char *name,
                   struct coppice_message contents, coppice_callback *callback, void *context)
{
    struct requests *requests = runtime->requests;
    struct wire_message message = {.type = type,
                                   .name = bytes_of(name),
                                   .key = to_wire(contents.key),
                                   .body = to_wire(contents.body)};
    int error = check_request(requests, &message);
    if (error < 0)
        return error;

    struct request *made = xmalloc(sizeof *made + size_of(&message));
    *made = (struct request){.job.run = request_release,
                             .requests = requests,
                             .sender = sender_here(runtime, callback, context),
                             .message.type = type};
    char *space = made->bytes;
    made->message.name = to_wire(bytes_place(&space, coppice_text(name)));
    made->message.key = to_wire(bytes_place(&space, contents.key));
    made->message.body = to_wire(bytes_place(&space, contents.body));
    mailbox_expect(made->sender.mailbox);
    requests->open++;
    requests->open_bytes += size_of(&message);

    if (here.held)
        jobs_push(here.held, &made->job);
    else if ((error = submit(made)) < 0)
        request_free(made);
    return error;
}

void requests_take_answer(struct requests *requests, const struct wire_message *answer)
{
    struct coppice *runtime = requests->runtime;
    runtime_lock(runtime);
    struct request *answered = table_remove(&requests->sent, &answer->id, sizeof answer->id);
    if (answered)
        requests->sent_bytes -= size_of(&answered->message);
    bool sent_more = send_waiting(requests);
    runtime_unlock(runtime);
    if (sent_more)
        agent_nudge(runtime->agents, AGENT_SENDER);
    if (!answered)
        return;
    int error = 0;
    if (answer->type == MESSAGE_FAILURE)
        error = error_of_fault[answer->code < COUNT_OF(error_of_fault) ? answer->code : 0];
    request_finish(answered, error, from_wire(answer->body));
}

void requests_fail_all(struct requests *requests, int error, const char *reason)
{
    struct coppice *runtime = requests->runtime;
    struct jobs failed = {0};
    runtime_lock(runtime);
    if (channel_fd(runtime->channel) >= 0)
        channel_hang_up(runtime->channel);
    size_t cursor = 0;
    for (struct request *sent; (sent = table_next(&requests->sent, &cursor));)
        jobs_push(&failed, &sent->job);
    table_free(&requests->sent);
    requests->sent_bytes = 0;
    jobs_move(&failed, &requests->waiting);
    runtime_unlock(runtime);
    for (struct job *job; (job = jobs_pop(&failed));)
        request_finish(CONTAINER_OF(job, struct request, job), error, coppice_text(reason));
}

int coppice_call_keyed(struct coppice *runtime, const char *name, struct coppice_bytes key,
                       struct coppice_bytes body, coppice_callback *on_reply, void *context)
{
    return request(runtime, MESSAGE_CALL, name, (struct coppice_message){key, body}, on_reply,
                   context);
}

int coppice_call(struct coppice *runtime, const char *name, struct coppice_bytes body,
                 coppice_callback *on_reply, void *context)
{
    return coppice_call_keyed(runtime, name, coppice_text(""), body, on_reply, context);
}

int coppice_cast_keyed(struct coppice *runtime, const char *name, struct coppice_bytes key,
                       struct coppice_bytes body, coppice_callback *on_queued, void *context)
{
    return request(runtime, MESSAGE_CAST, name, (struct coppice_message){key, body}, on_queued,
                   context);
}

int coppice_cast(struct coppice *runtime, const char *name, struct coppice_bytes body,
                 coppice_callback *on_queued, void *context)
{
    return coppice_cast_keyed(runtime, name, coppice_text(""), body, on_queued, context);
}

static int change_link(struct coppice *runtime, enum message_type type, const char *name,
                       coppice_callback *on_done, void *context)
{
    if (channel_check_inherited(runtime->channel, "have links") < 0)
        return -ENOTCONN;
    return request(runtime, type, name, (struct coppice_message){0}, on_done, context);
}

int coppice_link(struct coppice *runtime, const char *name, coppice_callback *on_done,
                 void *context)
{
    return change_link(runtime, MESSAGE_LINK, name, on_done, context);
}

int coppice_unlink(struct coppice *runtime, const char *name, coppice_callback *on_done,
                   void *context)
{
    return change_link(runtime, MESSAGE_UNLINK, name, on_done, context);
}

int coppice_ready(struct coppice *runtime)
{
    if (channel_check_inherited(runtime->channel, "report readiness") < 0)
        return -ENOTCONN;
    channel_send(runtime->channel, &(struct wire_message){.type = MESSAGE_READY});
    return 0;
}
