#include "receiver.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "actor.h"
#include "channel.h"
#include "clock.h"
#include "mailbox.h"
#include "requests.h"
#include "wire/client.h"

enum intake {
    INTAKE_OPEN,
    INTAKE_REFUSED, /* the program never ran */
    INTAKE_CLOSING, /* stopping, but what had arrived by then is still served */
    INTAKE_CLOSED,
};

struct receiver {
    struct coppice *runtime;
    struct client input; /* its descriptor is the channel's */
    enum intake intake;
    size_t closing_bytes;
    struct jobs for_pool; /* deliveries are handed over together, so that they commit together */

    struct coppice_actor served;
    coppice_exit_handler *on_exit;
    coppice_task *on_stop;
    void *exit_context, *stop_context;
};

static void serve_nothing(struct coppice_message *message, void *context)
{
    (void)context;
    coppice_fail(message, "this worker takes no messages: it has not called coppice_serve()");
}

struct receiver *receiver_new(struct coppice *runtime)
{
    struct receiver *receiver = xcalloc(1, sizeof *receiver);
    receiver->runtime = runtime;
    receiver->served.handler = serve_nothing;
    return receiver;
}

void receiver_free(struct receiver *receiver)
{
    buf_free(&receiver->input.in);
    free(receiver);
}

void receiver_refuse_deliveries(struct receiver *receiver)
{
    receiver->intake = INTAKE_REFUSED;
}

int coppice_serve(struct coppice *runtime, const struct coppice_actor *actor)
{
    if (runtime_check_setup(runtime, "coppice_serve") < 0)
        return -EBUSY;
    if (channel_check_inherited(runtime->channel, "serve messages") < 0)
        return -ENOTCONN;
    runtime->receiver->served = *actor;
    if (actor->mailbox)
        mailbox_reference(actor->mailbox);
    return 0;
}

int coppice_trap_exits(struct coppice *runtime, coppice_exit_handler *handler, void *context)
{
    if (runtime_check_setup(runtime, "coppice_trap_exits") < 0)
        return -EBUSY;
    if (channel_check_inherited(runtime->channel, "trap exits") < 0)
        return -ENOTCONN;
    runtime->receiver->on_exit = handler;
    runtime->receiver->exit_context = context;
    channel_send(runtime->channel, &(struct wire_message){.type = MESSAGE_TRAP_EXITS});
    return 0;
}

int coppice_on_stop(struct coppice *runtime, coppice_task *task, void *context)
{
    if (runtime_check_setup(runtime, "coppice_on_stop") < 0)
        return -EBUSY;
    runtime->receiver->on_stop = task;
    runtime->receiver->stop_context = context;
    return 0;
}

/* Every mailbox that does not block runs on this thread, so none of them is running now. */
static void take_delivery(struct receiver *receiver, const struct wire_message *delivery)
{
    const struct coppice_actor *actor = &receiver->served;
    struct coppice_message message = {from_wire(delivery->key), from_wire(delivery->body)};
    struct sender sender = {.kind = SENDER_TREE, .mailbox = here.mailbox, .id = delivery->id};
    if (!actor->mailbox || actor->safe) {
        actor_invoke(actor, message, &sender);
    } else if (actor->mailbox->blocks) {
        jobs_push(&receiver->for_pool, actor_letter(actor, &message, &sender));
    } else {
        here.mailbox = actor->mailbox;
        actor_invoke(actor, message, &sender);
        here.mailbox = sender.mailbox;
    }
}

static void take_exit(struct receiver *receiver, const struct wire_message *notice)
{
    if (!receiver->on_exit)
        return;
    char *name = xstrndup(from_wire(notice->name).data, notice->name.size);
    char *reason = xstrndup(from_wire(notice->body).data, notice->body.size);
    receiver->on_exit(name, reason, receiver->exit_context);
    free(name);
    free(reason);
}

/* MESSAGE_FORGET needs nothing: each batch checks what is cached against the file. */
static void take_message(struct receiver *receiver, const struct wire_message *message)
{
    struct coppice *runtime = receiver->runtime;
    enum message_type type = message->type;
    if (type == MESSAGE_DELIVERY && receiver->intake != INTAKE_CLOSED)
        take_delivery(receiver, message);
    else if (type == MESSAGE_REPLY || type == MESSAGE_FAILURE || type == MESSAGE_DONE)
        requests_take_answer(runtime->requests, message);
    else if (type == MESSAGE_EXIT)
        take_exit(receiver, message);
    else if (type == MESSAGE_INHERIT && runtime->store)
        runtime->store_inherit(runtime->store);
}

static void lose_connection(struct receiver *receiver, int error, const char *reason)
{
    struct coppice *runtime = receiver->runtime;
    buf_free(&receiver->input.in);
    receiver->input = (struct client){0};
    receiver->closing_bytes = 0;
    if (channel_is_inherited(runtime->channel))
        runtime_fail(runtime, error, reason);
    requests_fail_all(runtime->requests, error, reason);
}

/* Takes messages for a few milliseconds at most, so that the other agents get their turn. */
static int take_messages(struct receiver *receiver)
{
    struct client *input = &receiver->input;
    uint64_t started = coarse_ns();
    size_t length = input->in.length;
    int count = 0;
    for (struct wire_message message;
         (!count || coarse_ns() == started) && client_take_message(input, &message); count++) {
        take_message(receiver, &message);
        mailbox_note_progress();
    }
    size_t taken = length - input->in.length;
    receiver->closing_bytes -= taken < receiver->closing_bytes ? taken : receiver->closing_bytes;
    return count;
}

static int receive(struct receiver *receiver, int fd)
{
    struct client *input = &receiver->input;
    input->fd = fd;
    if (!client_has_frame(input, MESSAGE_MAX_PAYLOAD) && !client_read(input) && !input->has_ended)
        return 0;

    struct place outer;
    mailbox_enter(coppice_main_mailbox(receiver->runtime), &outer);
    int count = take_messages(receiver);
    if (input->is_garbled)
        lose_connection(receiver, -EPROTO,
                        "Coppice sent what this libcoppice cannot read; use one release of both");
    else if (input->has_ended)
        lose_connection(receiver, -ECONNRESET, "the connection to Coppice was lost");
    mailbox_leave(&outer);

    buf_slacken(&input->in);
    mailbox_post_all(receiver->served.mailbox, &receiver->for_pool);
    if (client_has_frame(input, MESSAGE_MAX_PAYLOAD))
        agent_nudge(receiver->runtime->agents, AGENT_RECEIVER);
    return count ? count : 1;
}

static void begin_closing(struct receiver *receiver, int fd)
{
    int unread = 0;
    if (receiver->intake == INTAKE_OPEN && fd >= 0 && ioctl(fd, FIONREAD, &unread) == 0)
        receiver->closing_bytes = receiver->input.in.length + (size_t)unread;
    if (receiver->intake == INTAKE_OPEN && receiver->on_stop) {
        struct place outer;
        mailbox_enter(coppice_main_mailbox(receiver->runtime), &outer);
        receiver->on_stop(receiver->stop_context);
        mailbox_leave(&outer);
    }
    receiver->intake = INTAKE_CLOSING;
}

static void close_intake_if_due(struct receiver *receiver)
{
    if (receiver->intake != INTAKE_CLOSING || receiver->closing_bytes)
        return;
    receiver->intake = INTAKE_CLOSED;
    runtime_end_work(receiver->runtime);
}

int receiver_step(struct coppice *runtime, bool nudged)
{
    struct receiver *receiver = runtime->receiver;
    int fd = channel_fd(runtime->channel);
    if (receiver->intake < INTAKE_CLOSING && runtime->stop_asked)
        begin_closing(receiver, fd);
    close_intake_if_due(receiver);
    int work = nudged ? scheduler_step(runtime->scheduler) : 0;
    if (fd >= 0)
        work += receive(receiver, fd);
    close_intake_if_due(receiver);
    return work;
}
