/* A message's life as its sender sees it: one last answer, whatever becomes of its parcels. */
#include "base/text.h"
#include "route/internal.h"

struct sender *sender_open(struct dispatcher *dispatcher, void *owner)
{
    struct sender *sender = xcalloc(1, sizeof *sender);
    sender->dispatcher = dispatcher;
    sender->owner = owner;
    list_init(&sender->blocked);
    return sender;
}

struct sender *sender_open_store(struct dispatcher *dispatcher, void *owner)
{
    struct sender *sender = sender_open(dispatcher, owner);
    sender->is_store = true;
    return sender;
}

const struct sender_load *sender_load(const struct sender *sender)
{
    return &sender->load;
}

static void stall(struct sender *sender, bool is_stalled, uint64_t exempt_id)
{
    bool frees_one = exempt_id != NEVER && exempt_id != sender->exempt_id;
    if (sender->is_stalled && (!is_stalled || frees_one))
        LIST_EACH (it, &sender->dispatcher->holding)
            router_unsettle(CONTAINER_OF(it, struct router, in_holding));
    sender->is_stalled = is_stalled;
    sender->exempt_id = exempt_id;
}

void sender_set_stalled(struct sender *sender, bool is_stalled)
{
    stall(sender, is_stalled, NEVER);
}

void sender_stall_all_but(struct sender *sender, uint64_t id)
{
    stall(sender, true, id);
}

struct message *message_create(struct sender *sender, struct router *router,
                               const struct submission *what)
{
    size_t size = what->key.size + what->body.size;
    struct message *message = blocks_take(&router->dispatcher->blocks, sizeof *message + size);
    message->parcel = (struct parcel){.message = message};
    list_init(&message->parcel.link);
    list_init(&message->link);
    message->sender = sender;
    message->router = router;
    message->tally = NULL;
    message->id = what->id;
    message->hash = 0;
    message->key_size = (uint32_t)what->key.size;
    message->body_size = (uint32_t)what->body.size;
    message->parcels = 0;
    message->earlier_attempts = message->parcel.attempts = (uint16_t)what->attempts;
    message->kind = (uint8_t)what->kind;
    message->spread = SPREAD_ONE;
    message->stage = STAGE_BLOCKED;
    message->is_multiline = bytes_have_line_break(what->body);
    message->may_repeat = what->may_repeat;
    if (what->key.size > 0)
        memcpy(message->bytes, what->key.data, what->key.size);
    if (what->body.size > 0)
        memcpy(message->bytes + what->key.size, what->body.data, what->body.size);

    router->messages++;
    sender->messages++;
    sender->load.unanswered++;
    sender->load.unanswered_bytes += what->body.size;
    return message;
}

static void message_free(struct message *message)
{
    struct blocks *blocks = &message->router->dispatcher->blocks;
    for (struct parcel *parcel = message->parcel.sibling, *next; parcel; parcel = next) {
        next = parcel->sibling;
        blocks_give(blocks, parcel, sizeof *parcel);
    }
    if (message->tally) {
        buf_free(&message->tally->body);
        VEC_FREE(&message->tally->asked);
        blocks_give(blocks, message->tally, sizeof *message->tally);
    }
    message->router->messages--;
    router_touch(message->router);
    if (--message->sender->messages == 0 && !message->sender->owner)
        free(message->sender);
    blocks_give(blocks, message, sizeof *message + message_size(message));
}

static void tell(const struct message *message, struct answer *answer)
{
    struct sender *sender = message->sender;
    if (answer->kind != ANSWER_PART) {
        sender->load.unanswered--;
        sender->load.unanswered_bytes -= message->body_size;
    }
    answer->id = message->id;
    if (sender->owner && !sender->is_store)
        sender->dispatcher->hooks.answer(sender->owner, answer);
}

static unsigned most_attempts(const struct message *message)
{
    unsigned most = 0;
    for (const struct parcel *parcel = &message->parcel; parcel; parcel = parcel->sibling)
        most = parcel->attempts > most ? parcel->attempts : most;
    return most;
}

static void tell_store(const struct message *message, enum cast_news_kind kind)
{
    const struct sender *sender = message->sender;
    if (!sender->is_store)
        return;
    message->router->counters.stored += kind == CAST_RETURNED;
    sender->dispatcher->hooks.cast_news(
        sender->owner, &(struct cast_news){kind, message->id, most_attempts(message),
                                           key_of(message), body_of(message)});
}

void message_note_attempts(const struct message *message)
{
    if (message->stage == STAGE_ACCEPTED)
        tell_store(message, CAST_TRIED);
}

static void bury(const struct message *message, enum fault fault, struct bytes reason)
{
    struct dead_letter letter = {
        .fault = fault,
        .reason = reason,
        .key = key_of(message),
        .body = body_of(message),
        .is_unheard = message->kind == SEND_CAST || !message->sender->owner,
        .is_broadcast = message->kind == SEND_BROADCAST,
        .is_stored = message->sender->is_store,
        .id = message->id,
    };
    for (const struct parcel *parcel = &message->parcel; parcel; parcel = parcel->sibling)
        letter.attempts += parcel->attempts;
    message->router->dispatcher->hooks.dead_letter(message->router->owner, &letter);
}

static void unblock(struct message *message)
{
    struct sender *sender = message->sender;
    if (list_is_empty(&message->link))
        return;
    list_remove(&message->link);
    queue_remove(&message->router->blocked, &message->parcel);
    message->router->counters.blocked--;
    if (--sender->load.blocked == 0 && sender->owner && !sender->is_store)
        sender->dispatcher->hooks.unblocked(sender->owner);
}

void message_accept(struct message *message)
{
    struct dispatcher *dispatcher = message->router->dispatcher;
    unblock(message);
    message->stage = STAGE_ACCEPTED;
    message->serial = ++dispatcher->serial;
    message->accepted_at = dispatcher->now;
    message->router->counters.accepted++;
    if (message->spread != SPREAD_ONE) {
        message->tally = blocks_take(&dispatcher->blocks, sizeof *message->tally);
        *message->tally = (struct spread_tally){0};
    }
    if (message->kind == SEND_CAST)
        tell(message, &(struct answer){.kind = ANSWER_DONE});
}

/* Its sender was told long ago that it was accepted. */
static void fail_stored(struct message *message, enum fault fault, const char *reason)
{
    message->router->counters.accepted++;
    message->router->counters.failed++;
    bury(message, fault, bytes_of(reason));
}

void message_refuse(struct message *message, enum fault fault, const char *reason)
{
    unblock(message);
    if (!message->sender->is_store)
        message->router->counters.refused++;
    else if (fault == FAULT_STOPPED)
        tell_store(message, CAST_RETURNED);
    else
        fail_stored(message, fault, reason);
    tell(message,
         &(struct answer){.kind = ANSWER_FAILURE, .fault = fault, .body = bytes_of(reason)});
    message_free(message);
}

void sender_withdraw_blocked(struct sender *sender)
{
    LIST_EACH (it, &sender->blocked)
        message_refuse(CONTAINER_OF(it, struct message, link), FAULT_STOPPED, "it was withdrawn");
}

void sender_close(struct sender *sender)
{
    static const char reason[] = "its sender left while it waited for room in a mailbox";
    sender_set_stalled(sender, false);
    sender->owner = NULL;
    sender->messages++;
    LIST_EACH (it, &sender->blocked) {
        struct message *message = CONTAINER_OF(it, struct message, link);
        if (message->kind == SEND_CAST)
            bury(message, FAULT_STOPPED, bytes_of(reason));
        message_refuse(message, FAULT_STOPPED, reason);
    }
    if (--sender->messages == 0)
        free(sender);
}

struct parcel *message_add_parcel(struct message *message)
{
    if (message->parcels++ == 0)
        return &message->parcel;
    struct parcel *parcel = blocks_take(&message->router->dispatcher->blocks, sizeof *parcel);
    *parcel = (struct parcel){.message = message,
                              .sibling = message->parcel.sibling,
                              .attempts = message->earlier_attempts};
    list_init(&parcel->link);
    message->parcel.sibling = parcel;
    return parcel;
}

/* Copies that no routee has taken yet are not needed any more. */
static void stop_asking(struct message *message)
{
    list_remove(&message->link);
    for (struct parcel *parcel = &message->parcel; parcel; parcel = parcel->sibling) {
        if (parcel->place == PARCEL_QUEUED || parcel->place == PARCEL_ASIDE) {
            mailbox_take(parcel);
            message->parcels--;
        }
    }
}

bool message_is_whole(const struct message *message)
{
    return message->spread == SPREAD_ONE || most_attempts(message) == message->earlier_attempts;
}

static void conclude(struct message *message, enum fault fault, struct bytes body)
{
    struct router *router = message->router;
    message->stage = STAGE_ENDED;
    if (message->spread != SPREAD_ONE)
        stop_asking(message);
    if (fault == FAULT_STOPPED && message->sender->is_store && message_is_whole(message)) {
        router->counters.accepted--;
        tell_store(message, CAST_RETURNED);
    } else if (fault) {
        router->counters.failed++;
        bury(message, fault, body);
    } else {
        router->counters.replied++;
        latency_record(&router->counters.latency, router->dispatcher->now - message->accepted_at);
        tell_store(message, CAST_DONE);
    }

    const struct spread_tally *tally = message->tally;
    bool has_parts = message->kind == SEND_BROADCAST && tally && (tally->has_reply || tally->fault);
    if (has_parts) {
        tell(message, &(struct answer){.kind = ANSWER_DONE});
    } else if (message->kind != SEND_CAST) {
        enum answer_kind kind = fault ? ANSWER_FAILURE : ANSWER_REPLY;
        tell(message, &(struct answer){.kind = kind, .fault = fault, .body = body});
    }
}

void message_fail_early(struct message *message, enum fault fault, const char *reason)
{
    conclude(message, fault, bytes_of(reason));
}

static void cancel(struct message *message)
{
    message->stage = STAGE_ENDED;
    stop_asking(message);
    message->router->counters.cancelled++;
}

void message_purge(struct message *message)
{
    if (message->kind != SEND_CAST || message->stage != STAGE_ACCEPTED ||
        !message_is_whole(message))
        return;
    cancel(message);
    tell_store(message, CAST_DONE);
}

static void note(struct spread_tally *tally, enum fault fault, struct bytes body)
{
    if (tally->fault || (tally->has_reply && !fault))
        return;
    buf_clear(&tally->body);
    buf_append(&tally->body, body.data, body.size);
    tally->fault = fault;
    tally->has_reply |= !fault;
}

/* One parcel fewer. If it was the last, the message ends as what its parcels came to. */
static void count_down(struct message *message)
{
    if (--message->parcels > 0)
        return;
    if (message->stage == STAGE_ACCEPTED) {
        const struct spread_tally *tally = message->tally;
        if (tally && (tally->fault || tally->has_reply))
            conclude(message, tally->fault, bytes_in(&tally->body));
        else
            conclude(message, FAULT_STOPPED, bytes_of(router_stopped_reason(message->router)));
    }
    message_free(message);
}

void parcel_end(struct parcel *parcel, enum fault fault, struct bytes body)
{
    struct message *message = parcel->message;
    const struct seat *seat = parcel->seat;
    parcel->seat = NULL;
    if (message->stage == STAGE_ENDED) {
        count_down(message);
        return;
    }
    if (message->kind == SEND_BROADCAST)
        tell(message, &(struct answer){ANSWER_PART, 0, fault, seat->routee->name, body});

    if (message->spread == SPREAD_ONE || (!fault && message->spread != SPREAD_ALL)) {
        conclude(message, fault, body);
    } else {
        note(message->tally, fault, body);
        if (message->spread == SPREAD_CHOP && parcel->attempts > 0)
            message_chop(message);
    }
    count_down(message);
}

void parcel_drop(struct parcel *parcel)
{
    struct message *message = parcel->message;
    parcel->seat = NULL;
    if (message->stage == STAGE_ACCEPTED && message->kind != SEND_CAST && !message->sender->owner)
        cancel(message);
    count_down(message);
}

const char *body_misfit(struct bytes body, bool is_multiline, unsigned protocols)
{
    if (is_multiline && (protocols & (1U << PROTOCOL_LINES | 1U << PROTOCOL_TAGGED)))
        return "the message has a line break (LF or CR) in it, which would cut it in two; "
               "`function` and `protocol = json` can carry one";
    if ((protocols & 1U << PROTOCOL_JSON) && !text_is_utf8(body.data, body.size))
        return "the message is not UTF-8, so `protocol = json` cannot carry it";
    return NULL;
}

const char *message_misfit(const struct message *message, unsigned protocols)
{
    return body_misfit(body_of(message), message->is_multiline, protocols);
}
