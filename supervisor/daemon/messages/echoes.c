/*
 * After other output, a line may go on with a message's id and its very text. That is a reply from
 * a program that gives its messages back, or a debug print of the request. It is never guessed: it
 * becomes the reply once the routee is known to be of the first kind, or to have no more to say.
 */
#include "daemon/messages/internal.h"

enum { FIRST_PAUSE = MILLISECOND, LONGEST_PAUSE = SECOND, NOTICE_AFTER = 10 * SECOND };

static bool is_request(const struct runner *runner, const struct tagged_reply *reply)
{
    struct bytes request;
    return !reply->fault && port_request(runner->port, reply->id, &request) &&
           request.size == reply->body.size &&
           (request.size == 0 || memcmp(request.data, reply->body.data, request.size) == 0);
}

static void forget_answered(struct runner *runner)
{
    size_t kept = 0;
    VEC_EACH (id, &runner->echoes)
        if (port_request(runner->port, *id, &(struct bytes){0}))
            runner->echoes.items[kept++] = *id;
    runner->echoes.count = kept;
}

static void take_as_replies(struct runner *runner)
{
    struct buf copy = {0};
    struct bytes request;
    VEC_EACH (id, &runner->echoes) {
        if (!port_request(runner->port, *id, &request))
            continue;
        buf_clear(&copy);
        buf_append(&copy, request.data, request.size);
        replies_answer(runner, *id, FAULT_NONE, bytes_in(&copy));
    }
    runner->echoes.count = 0;
    buf_free(&copy);
}

static bool was_echoed(const struct runner *runner, uint64_t id)
{
    VEC_EACH (echo, &runner->echoes)
        if (*echo == id)
            return true;
    return false;
}

bool echoes_hold_back(struct runner *runner, const struct tagged_reply *reply)
{
    enum habit *habit = &runner->member->habit;
    if (reply->before.size == 0 && *habit == HABIT_CHANGES)
        return false;
    if (!is_request(runner, reply)) {
        *habit = reply->fault ? *habit : HABIT_CHANGES;
        return false;
    }
    if (reply->before.size == 0) {
        *habit = was_echoed(runner, reply->id) ? HABIT_CHANGES : HABIT_GIVES_BACK;
        if (*habit == HABIT_GIVES_BACK && runner->echoes.count > 0)
            take_as_replies(runner);
        return false;
    }
    if (*habit == HABIT_GIVES_BACK)
        return false;
    if (runner->echoes.count > 2 * port_held(runner->port))
        forget_answered(runner);
    if (runner->echoes.count <= 2 * port_held(runner->port))
        VEC_PUSH(&runner->echoes, reply->id);
    runner->echoed_at = now_us();
    runner->echo_look_at = runner->echoed_at + FIRST_PAUSE;
    return true;
}

void echoes_look(struct runner *runner)
{
    uint64_t now = now_us(), waited = now - runner->echoed_at;
    forget_answered(runner);
    if (runner->echoes.count > 0 &&
        (runner->member->habit == HABIT_GIVES_BACK || runner_awaits_input(runner)))
        take_as_replies(runner);
    runner->echo_look_at =
        runner->echoes.count == 0 ? 0 : now + (waited < LONGEST_PAUSE ? waited : LONGEST_PAUSE);
    if (runner->echoes.count == 0 || waited < NOTICE_AFTER || runner->has_told_of_echo)
        return;
    runner->has_told_of_echo = true;
    silence_tell(runner,
                 "printed a message itself after other output, which counts as log. If that "
                 "was its reply, start the reply on a new line");
}
