#include "turn.h"

#include <errno.h>
#include <stdlib.h>

#include "../actor.h"
#include "../channel.h"
#include "../clock.h"
#include "../mailbox.h"

enum { MAX_DOCUMENT_BYTES = 16 * 1024 * 1024 };

/* With no key of its own, a message is KEY, a tab, and the body. */
static struct coppice_message split(const struct coppice_message *request)
{
    if (request->key.size)
        return *request;
    struct coppice_bytes all = request->body;
    struct bytes key = message_key(&(struct wire_message){.body = to_wire(all)});
    size_t taken = key.size < all.size ? key.size + 1 : all.size;
    return (struct coppice_message){from_wire(key), {all.data + taken, all.size - taken}};
}

struct turn *turn_for_request(const struct coppice_service *code, struct shelf *shelf,
                              struct coppice_message *request)
{
    struct turn *turn = xmalloc(sizeof *turn);
    *turn =
        (struct turn){.code = code, .shelf = shelf, .request = request, .message = split(request)};
    return turn;
}

struct turn *turn_for_maintenance(const struct coppice_service *code, struct shelf *shelf,
                                  struct coppice_bytes key)
{
    struct turn *turn = xmalloc(sizeof *turn + key.size);
    *turn = (struct turn){.code = code, .shelf = shelf};
    char *space = turn->key;
    turn->message.key = bytes_place(&space, key);
    return turn;
}

struct turn *turn_replace(struct turn *turn)
{
    struct turn *again = turn->request
                             ? turn_for_request(turn->code, turn->shelf, turn->request)
                             : turn_for_maintenance(turn->code, turn->shelf, turn->message.key);
    again->document = turn->document;
    turn->request = NULL;
    return again;
}

static void turn_free(struct turn *turn)
{
    buf_free(&turn->answer);
    free(turn);
}

/* ---- What a handler can do to its state ---- */

static void show(struct turn *turn, const struct revision *revision)
{
    turn->state.version = revision ? revision->version : 0;
    turn->state.data = revision ? coppice_data(revision->data, revision->size) : coppice_text("");
}

static void set_answer(struct turn *turn, int error, struct coppice_bytes body)
{
    turn->error = error;
    buf_clear(&turn->answer);
    buf_append(&turn->answer, body.data, body.size);
}

void coppice_update(struct coppice_state *state, struct coppice_bytes data)
{
    struct turn *turn = CONTAINER_OF(state, struct turn, state);
    if (data.size > MAX_DOCUMENT_BYTES) {
        set_answer(turn, -EMSGSIZE, coppice_text("a state document may have up to 16 MB"));
        return;
    }
    /* However often a handler updates, it makes one version. */
    struct revision *earlier = turn->change.newest;
    turn->change.newest = revision_new(earlier ? earlier->version : state->version + 1, data);
    free(earlier);
    show(turn, turn->change.newest);
}

void coppice_updatef(struct coppice_state *state, const char *format, ...)
{
    struct buf text = {0};
    va_list args;
    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    coppice_update(state, coppice_data(text.data, text.length));
    buf_free(&text);
}

void coppice_erase(struct coppice_state *state)
{
    struct turn *turn = CONTAINER_OF(state, struct turn, state);
    change_erase(&turn->change);
    show(turn, NULL);
}

void coppice_expire(struct coppice_state *state, uint64_t ms)
{
    struct turn *turn = CONTAINER_OF(state, struct turn, state);
    uint64_t now = wall_ms();
    turn->change.expires_ms = ms < INT64_MAX - now ? now + ms : NO_EXPIRY;
}

void coppice_maintain(struct coppice_state *state, bool wanted)
{
    struct turn *turn = CONTAINER_OF(state, struct turn, state);
    if (wanted && !turn->code->maintenance)
        set_answer(turn, -EINVAL, coppice_text("the service has no maintenance function"));
    else
        turn->change.wish = wanted ? WISH_MAINTAINED : WISH_UNMAINTAINED;
}

/* ---- Running and settling ---- */

static void take_answer(const struct coppice_result *result, void *context)
{
    struct turn *turn = context;
    if (turn->progress == TURN_SETTLED_UNANSWERED) {
        if (turn->request)
            coppice_relay(result, turn->request);
        turn_free(turn);
        return;
    }
    turn->progress = TURN_ANSWERED;
    if (turn->error)
        return;
    /* The channel would refuse it only after the commit, and so call a stored update a failure. */
    if (result->body.size > MESSAGE_MAX_BODY)
        set_answer(turn, -EMSGSIZE, coppice_text("a reply may have up to 16 MB"));
    else
        set_answer(turn, result->error, result->body);
}

static void call_code(struct coppice_message *message, void *context)
{
    struct turn *turn = context;
    if (turn->request)
        turn->code->handler(message, &turn->state, turn->code->context);
    else
        turn->code->maintenance(&turn->state, turn->code->context);
}

/* A key may have ended its maintenance since the round visited it. */
static bool wants_maintenance(const struct document *document, struct state_file *file)
{
    if (document->change.wish != WISH_NONE)
        return document->change.wish == WISH_MAINTAINED;
    return file_is_maintained(file, document_key(document));
}

bool turn_call(struct turn *turn, const struct revision *revision)
{
    turn->state.key = turn->message.key;
    show(turn, revision);
    turn->progress = TURN_UNANSWERED;

    struct coppice_actor code = {call_code, turn, here.mailbox, false};
    struct sender sender = sender_here(here.mailbox->runtime, take_answer, turn);
    sender.holds = true;
    here.held = &turn->held;
    actor_invoke(&code, turn->message, &sender);
    here.held = NULL;
    mailbox_note_progress();

    if (turn->error)
        change_discard(&turn->change);
    return !change_is_empty(&turn->change) || turn->held.first;
}

void turn_apply(struct turn *turn)
{
    turn->updated = turn->change.newest || turn->change.erases;
    document_apply(turn->document, &turn->change);
}

void turn_run(struct turn *turn, struct state_file *file)
{
    if (!file_is_ok(file))
        return;
    document_expire_if_due(turn->document);
    if (!turn->request && !wants_maintenance(turn->document, file))
        return;
    turn_call(turn, document_current(turn->document));
    turn_apply(turn);
}

void turn_settle(struct turn *turn, int error, const char *reason)
{
    if (error)
        set_answer(turn, error, coppice_text(reason));
    else if (turn->error && !turn->request)
        error_print("maintenance of a key failed: %s", buf_text(&turn->answer));
    jobs_run(&turn->held, turn->error != 0);

    bool awaits_answer = turn->progress == TURN_UNANSWERED;
    if (turn->request && (turn->error || !awaits_answer)) {
        struct bytes answer = {turn->answer.data, turn->answer.length};
        coppice_relay(&(struct coppice_result){turn->error, from_wire(answer)}, turn->request);
        turn->request = NULL;
    }
    if (awaits_answer)
        turn->progress = TURN_SETTLED_UNANSWERED;
    else
        turn_free(turn);
}
