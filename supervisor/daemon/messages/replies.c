/* The protocols of stdin and stdout: what a routee reads, and what its output means. */
#include <sys/random.h>

#include "base/text.h"
#include "daemon/messages/internal.h"

enum {
    LINE_SLACK = 64 * 1024, /* for an id, and for other output before it */
    LONGEST_ESCAPE = sizeof "\\u0000" - 1,
};

static bool is_held(void *owner, uint64_t id)
{
    return port_request(((struct runner *)owner)->port, id, &(struct bytes){0});
}

void replies_begin(struct runner *runner)
{
    /* Early in a boot there may be no randomness yet, and then the clock must do. */
    uint64_t seed = 0;
    (void)!getrandom(&seed, sizeof seed, GRND_NONBLOCK);
    runner->tags = (struct tags){.protocol = runner->protocol, .is_held = is_held, .owner = runner};
    tags_scramble(&runner->tags, seed ^ now_us());
}

void replies_format(const struct runner *runner, const struct delivery *delivery, struct buf *out)
{
    if (runner->protocol == PROTOCOL_LINES)
        buf_append_line(out, delivery->body);
    else
        tags_write(&runner->tags, delivery->id, delivery->body, out);
}

static void quote(struct buf *out, struct bytes line)
{
    size_t size = text_fit(line.data, line.size, QUOTED_BYTES);
    buf_putc(out, '"');
    text_plain(out, line.data, size);
    buf_puts(out, size < line.size ? "...\"" : "\"");
}

static void remember(struct runner *runner, struct bytes reply)
{
    buf_clear(&runner->last_reply);
    /* One byte more than is quoted, to show that it was cut. */
    buf_append_line(
        &runner->last_reply,
        (struct bytes){reply.data, reply.size > QUOTED_BYTES ? QUOTED_BYTES + 1 : reply.size});
}

/* Which line was the stray one cannot be known, so the one before is named too. */
static void condemn_stray(struct runner *runner, struct bytes line)
{
    struct buf detail = {0};
    buf_puts(&detail, "it printed output that nobody asked for: ");
    if (runner->last_reply.length > 0) {
        quote(&detail, bytes_before(bytes_in(&runner->last_reply), '\n'));
        buf_puts(&detail, " and then ");
    }
    quote(&detail, line);
    buf_puts(&detail, ". Under `protocol = lines` each line on stdout is a reply, so its earlier "
                      "replies may belong to other messages. Print the rest to stderr, or use "
                      "`function`, `protocol = json` or `protocol = tagged`");
    runner_condemn(runner, FAILURE_PROTOCOL, "%s", buf_text(&detail));
    buf_free(&detail);
}

static void answer(struct runner *runner, uint64_t id, enum fault fault, struct bytes reply)
{
    bool is_too_large = reply.size > MESSAGE_MAX_BODY;
    if (is_too_large)
        reply = bytes_of("the reply is larger than 16MB");
    if (port_answer(runner->port, id, is_too_large ? FAULT_INVALID : fault, reply))
        runner->member->has_replied = true;
}

void replies_give_back(struct runner *runner, uint64_t id)
{
    struct bytes request = {0};
    struct buf copy = {0};
    port_request(runner->port, id, &request);
    buf_append(&copy, request.data, request.size);
    answer(runner, id, FAULT_NONE, bytes_in(&copy));
    buf_free(&copy);
}

/*
 * Other text and then the very request is how a debug print looks. An unchanged reply after output
 * with no newline has the same bytes, so it is log, which never gives a wrong result, until the
 * routee can say no more.
 */
static bool is_echo(const struct runner *runner, const struct tagged_reply *reply)
{
    struct bytes request;
    return reply->before.size > 0 && !reply->fault &&
           port_request(runner->port, reply->id, &request) && bytes_equal(request, reply->body);
}

static void take_tagged_line(struct runner *runner, struct bytes line)
{
    struct tagged_reply reply;
    while (runner->stage != RUNNER_CONDEMNED && tags_find(&runner->tags, line, &reply)) {
        if (is_echo(runner, &reply)) {
            silence_note_echo(runner, reply.id);
            break;
        }
        if (reply.before.size > 0)
            runner_log(runner, reply.before);
        answer(runner, reply.id, reply.fault, reply.body);
        if (reply.after.size == 0)
            return;
        line = reply.after;
    }
    runner_log(runner, line);
}

static void take_tagged(struct runner *runner)
{
    struct bytes line;
    while (buf_take_line(&runner->from_output, &runner->scanned, &line))
        take_tagged_line(runner, line);
    buf_clear(&runner->tags.body);
    buf_slacken(&runner->tags.body);
}

static void take_in_order(struct runner *runner)
{
    struct buf *output = &runner->from_output;
    struct bytes line, last = {0};
    size_t awaited = runner->stage == RUNNER_CONDEMNED ? 0 : runner_awaited(runner);
    if (!runner->has_printed && runner_has_read_nothing(runner))
        awaited = 0;
    for (; awaited > 0 && buf_take_line(output, &runner->scanned, &line); awaited--) {
        last = line;
        /* More follows the last reply that is due, so this may be no reply either. */
        if (awaited == 1 && output->length > 0 && runner->stage != RUNNER_FINISHED)
            continue;
        answer(runner, port_oldest(runner->port), FAULT_NONE, line);
    }
    if (last.data)
        remember(runner, last);
    if (awaited > 0 || output->length == 0)
        return;
    if (runner->stage == RUNNER_OPEN || runner->stage == RUNNER_HUNG_UP)
        condemn_stray(runner, bytes_before(bytes_in(output), '\n'));
    while (buf_take_line(output, &runner->scanned, &line))
        runner_log(runner, line);
}

static bool may_be_reply(struct runner *runner, struct bytes unfinished)
{
    return runner->stage != RUNNER_CONDEMNED && runner_awaited(runner) > 0 &&
           (runner->protocol == PROTOCOL_LINES || tags_are_in(&runner->tags, unfinished));
}

void replies_take(struct runner *runner)
{
    if (runner->protocol == PROTOCOL_LINES)
        take_in_order(runner);
    else
        take_tagged(runner);

    struct bytes unfinished = bytes_in(&runner->from_output);
    size_t growth = runner->protocol == PROTOCOL_JSON ? LONGEST_ESCAPE : 1;
    if (unfinished.size <= growth * MESSAGE_MAX_BODY + LINE_SLACK)
        return;
    if (may_be_reply(runner, unfinished))
        runner_condemn(runner, FAILURE_PROTOCOL, "it printed a reply that is larger than 16MB");
    else
        runner_log(runner, unfinished);
    buf_clear(&runner->from_output);
    runner->scanned = 0;
}
