#include "actor.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/buf.h"
#include "channel.h"
#include "mailbox.h"

/* How much of a thread's stack a chain of direct calls may take before it has to unwind. */
enum { DIRECT_CALL_STACK_BYTES = 128 * 1024 };

/* Keeps the direct path short. */
#define OUT_OF_LINE __attribute__((noinline))

_Thread_local struct place here;

/* What a `struct coppice_message *` really points at. */
struct delivery {
    struct coppice_message message;
    struct sender sender;
    struct letter *letter; /* that holds its bytes, if any does */
};

/* A message that outlives the call that sent it. */
struct letter {
    struct job job;
    struct delivery delivery;
    struct coppice_actor to;
    char bytes[];
};

/* An answer that does. */
struct answer {
    struct job job;
    struct sender sender;
    struct coppice_result result;
    char bytes[];
};

struct coppice_bytes bytes_place(char **space, struct coppice_bytes bytes)
{
    char *at = *space;
    if (bytes.size)
        memcpy(at, bytes.data, bytes.size);
    *space += bytes.size;
    return coppice_data(at, bytes.size);
}

struct sender sender_here(struct coppice *runtime, coppice_callback *callback, void *context)
{
    return (struct sender){.kind = SENDER_ACTOR,
                           .mailbox = here.mailbox ? here.mailbox : coppice_main_mailbox(runtime),
                           .callback = callback,
                           .context = context};
}

int actor_check_mutable(const char *deed)
{
    if (!here.immutable)
        return 0;
    return error_set(-EPERM, "an actor with no mailbox is immutable, and may not %s", deed);
}

static bool is_immutable(const struct coppice_actor *actor)
{
    return !actor->mailbox && !actor->safe;
}

/* ---- The depth of direct calls ---- */

enum depth { DEPTH_OUTERMOST, DEPTH_NESTED, DEPTH_TOO_DEEP };

/* While any call waits for the stack to unwind, those that must stay in order wait behind it. */
static inline enum depth descend(bool in_order)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (!here.stack_top) {
        here.stack_top = frame;
        return DEPTH_OUTERMOST;
    }
    bool too_deep = here.stack_top > frame + DIRECT_CALL_STACK_BYTES;
    return too_deep || (in_order && here.too_deep.first) ? DEPTH_TOO_DEEP : DEPTH_NESTED;
}

static inline void ascend(enum depth depth)
{
    if (depth != DEPTH_OUTERMOST)
        return;
    jobs_run(&here.too_deep, false);
    here.stack_top = 0;
}

/* ---- Answers ---- */

static inline void call_back(const struct sender *sender, const struct coppice_result *result)
{
    bool was_immutable = here.immutable;
    here.immutable = sender->immutable;
    sender->callback(result, sender->context);
    here.immutable = was_immutable;
}

OUT_OF_LINE static struct job *answer_new(const struct sender *sender, struct coppice_result result,
                                          void (*run)(struct job *, bool))
{
    struct answer *answer = xmalloc(sizeof *answer + result.body.size);
    char *space = answer->bytes;
    *answer = (struct answer){.job.run = run, .sender = *sender, .result.error = result.error};
    answer->result.body = bytes_place(&space, result.body);
    return &answer->job;
}

static void answer_arrive(struct job *job, bool undone)
{
    (void)undone;
    struct answer *answer = CONTAINER_OF(job, struct answer, job);
    call_back(&answer->sender, &answer->result);
    free(answer);
}

void sender_answer(const struct sender *sender, int error, struct coppice_bytes body)
{
    struct coppice_result result = {error, body};
    if (sender->kind == SENDER_TREE) {
        channel_answer(sender->mailbox->runtime->channel, sender->id, &result);
    } else if (!sender->callback) {
        if (error)
            error_print("a message with no callback failed: %.*s", (int)body.size, body.data);
    } else if (sender->mailbox && sender->mailbox != here.mailbox) {
        mailbox_post(sender->mailbox, answer_new(sender, result, answer_arrive));
    } else {
        enum depth depth = descend(sender->mailbox != NULL);
        if (depth == DEPTH_TOO_DEEP)
            jobs_push(&here.too_deep, answer_new(sender, result, answer_arrive));
        else
            call_back(sender, &result);
        ascend(depth);
    }
}

static void sender_expect(const struct sender *sender)
{
    if (sender->mailbox)
        mailbox_expect(sender->mailbox);
}

static void sender_unexpect(const struct sender *sender)
{
    if (sender->mailbox)
        mailbox_unexpect(sender->mailbox);
}

void sender_undo(const struct sender *sender)
{
    if (sender->callback || sender->kind == SENDER_TREE)
        sender_answer(sender, -ECANCELED, coppice_text("its keyed update was not committed"));
}

static void answer_release(struct job *job, bool undone)
{
    struct answer *answer = CONTAINER_OF(job, struct answer, job);
    if (undone)
        sender_undo(&answer->sender);
    else
        sender_answer(&answer->sender, answer->result.error, answer->result.body);
    sender_unexpect(&answer->sender);
    free(answer);
}

static void letter_free(struct letter *letter)
{
    sender_unexpect(&letter->delivery.sender);
    free(letter);
}

OUT_OF_LINE static void answer_deferred(struct letter *letter, struct coppice_result result)
{
    const struct sender *sender = &letter->delivery.sender;
    if (here.held) {
        sender_expect(sender);
        jobs_push(here.held, answer_new(sender, result, answer_release));
    } else {
        sender_answer(sender, result.error, result.body);
    }
    letter_free(letter);
}

static bool is_deferred(const struct delivery *delivery)
{
    return delivery->letter && delivery == &delivery->letter->delivery;
}

static inline void conclude(struct coppice_message *message, int error, struct coppice_bytes body)
{
    struct delivery *delivery = CONTAINER_OF(message, struct delivery, message);
    if (is_deferred(delivery)) {
        answer_deferred(delivery->letter, (struct coppice_result){error, body});
    } else if (delivery->sender.kind == SENDER_ANSWERED && !(error && delivery->sender.holds)) {
        error_print("a handler answered a message twice, or after it was deferred");
    } else {
        sender_answer(&delivery->sender, error, body);
        delivery->sender.kind = SENDER_ANSWERED;
    }
}

void coppice_reply(struct coppice_message *message, struct coppice_bytes body)
{
    conclude(message, 0, body);
}

void coppice_relay(const struct coppice_result *result, void *deferred)
{
    conclude(deferred, result->error, result->body);
}

PRINTF_LIKE(3, 0)
static void conclude_with_text(struct coppice_message *message, int error, const char *format,
                               va_list args)
{
    struct buf text = {0};
    buf_vprintf(&text, format, args);
    conclude(message, error, coppice_data(buf_text(&text), text.length));
    buf_free(&text);
}

void coppice_replyf(struct coppice_message *message, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    conclude_with_text(message, 0, format, args);
    va_end(args);
}

void coppice_fail(struct coppice_message *message, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    conclude_with_text(message, -EREMOTEIO, format, args);
    va_end(args);
}

/* ---- Messages ---- */

static inline void invoke(const struct coppice_actor *actor, struct delivery *delivery)
{
    bool was_immutable = here.immutable;
    here.immutable = is_immutable(actor);
    actor->handler(&delivery->message, actor->context);
    here.immutable = was_immutable;
    if (delivery->sender.kind != SENDER_ANSWERED)
        sender_answer(&delivery->sender, 0, coppice_text(""));
}

void actor_invoke(const struct coppice_actor *actor, struct coppice_message message,
                  const struct sender *sender)
{
    invoke(actor, &(struct delivery){message, *sender, NULL});
}

static size_t size_of(const struct coppice_message *message)
{
    return message->key.size + message->body.size;
}

OUT_OF_LINE static struct letter *letter_new(const struct coppice_message *message,
                                             const struct sender *sender)
{
    struct letter *letter = xmalloc(sizeof *letter + size_of(message));
    char *space = letter->bytes;
    letter->delivery.message.key = bytes_place(&space, message->key);
    letter->delivery.message.body = bytes_place(&space, message->body);
    letter->delivery.sender = *sender;
    letter->delivery.letter = letter;
    sender_expect(sender);
    return letter;
}

struct coppice_message *coppice_defer(struct coppice_message *message)
{
    struct delivery *delivery = CONTAINER_OF(message, struct delivery, message);
    if (is_deferred(delivery))
        return message;
    struct letter *letter = delivery->letter;
    if (!letter)
        letter = letter_new(message, &delivery->sender);
    /* One that was answered already must not reach its sender again. */
    if (delivery->sender.kind == SENDER_ANSWERED)
        letter->delivery.sender =
            (struct sender){.kind = SENDER_ACTOR, .mailbox = letter->delivery.sender.mailbox};
    delivery->letter = NULL;
    delivery->sender.kind = SENDER_ANSWERED;
    delivery->sender.holds = false;
    return &letter->delivery.message;
}

static void letter_open(struct job *job, bool undone)
{
    (void)undone;
    struct letter *letter = CONTAINER_OF(job, struct letter, job);
    if (here.mailbox && here.mailbox->runtime->phase == PHASE_STOPPED) {
        sender_answer(&letter->delivery.sender, -ECANCELED,
                      coppice_text("the runtime stopped before the message ran"));
        letter_free(letter);
        return;
    }
    /* Copies, because a handler that defers the message may have freed the letter on return. */
    struct delivery delivery = letter->delivery;
    struct coppice_actor to = letter->to;
    invoke(&to, &delivery);
    if (delivery.letter)
        letter_free(letter);
}

struct job *actor_letter(const struct coppice_actor *actor, const struct coppice_message *message,
                         const struct sender *sender)
{
    struct letter *letter = letter_new(message, sender);
    letter->to = *actor;
    letter->job.run = letter_open;
    return &letter->job;
}

static void letter_uncount(const struct letter *letter)
{
    letter->to.mailbox->messages--;
    letter->to.mailbox->bytes -= size_of(&letter->delivery.message);
}

static void letter_arrive(struct job *job, bool undone)
{
    letter_uncount(CONTAINER_OF(job, struct letter, job));
    letter_open(job, undone);
}

static void letter_release(struct job *job, bool undone)
{
    struct letter *letter = CONTAINER_OF(job, struct letter, job);
    struct coppice_mailbox *mailbox = letter->to.mailbox;
    if (!undone) {
        job->run = letter_arrive;
        mailbox_post(mailbox, job);
    } else {
        letter_uncount(letter);
        sender_undo(&letter->delivery.sender);
        letter_free(letter);
    }
    mailbox_release(mailbox);
}

OUT_OF_LINE static int send_by_mail(const struct coppice_actor *to, const struct delivery *delivery)
{
    struct coppice_mailbox *mailbox = to->mailbox;
    if (runtime_check_not_stopped(mailbox->runtime) < 0)
        return -ESHUTDOWN;
    if (mailbox->messages >= MAILBOX_MAX_MESSAGES || mailbox->bytes >= MAILBOX_MAX_BYTES)
        return error_set(-EAGAIN, "the mailbox is full, at %d messages or %d bytes; try later",
                         MAILBOX_MAX_MESSAGES, MAILBOX_MAX_BYTES);
    mailbox->messages++;
    mailbox->bytes += size_of(&delivery->message);

    struct sender sender =
        sender_here(mailbox->runtime, delivery->sender.callback, delivery->sender.context);
    struct job *job = actor_letter(to, &delivery->message, &sender);
    job->run = here.held ? letter_release : letter_arrive;
    if (here.held) {
        mailbox_reference(mailbox);
        jobs_push(here.held, job);
    } else {
        mailbox_post(mailbox, job);
    }
    return 0;
}

static inline int dispatch(const struct coppice_actor *to, struct delivery *delivery)
{
    if (here.immutable && !is_immutable(to))
        return actor_check_mutable("send to one that is not");
    bool needs_mailbox = to->mailbox && !to->safe;
    if (needs_mailbox && (to->mailbox != here.mailbox || here.held))
        return send_by_mail(to, delivery);

    delivery->sender.immutable = here.immutable;
    delivery->sender.mailbox = here.mailbox;
    enum depth depth = descend(needs_mailbox);
    if (depth == DEPTH_TOO_DEEP)
        jobs_push(&here.too_deep, actor_letter(to, &delivery->message, &delivery->sender));
    else
        invoke(to, delivery);
    ascend(depth);
    return 0;
}

int coppice_send(const struct coppice_actor *to, struct coppice_bytes body,
                 coppice_callback *on_reply, void *context)
{
    return coppice_send_keyed(to, coppice_text(""), body, on_reply, context);
}

int coppice_send_keyed(const struct coppice_actor *to, struct coppice_bytes key,
                       struct coppice_bytes body, coppice_callback *on_reply, void *context)
{
    struct delivery delivery = {
        {key, body}, {.kind = SENDER_ACTOR, .callback = on_reply, .context = context}, NULL};
    return dispatch(to, &delivery);
}
