/* The `lines` and `tagged` protocols: what a routee reads, and what its output means. */
#include "base/text.h"
#include "daemon/pump/internal.h"

enum { MAX_ID_DIGITS = 19 };

void replies_format(enum protocol protocol, const struct delivery *delivery, struct buf *out)
{
    if (protocol == PROTOCOL_TAGGED) {
        char tag[MAX_ID_DIGITS + 2], *end = tag + sizeof tag, *start = end;
        *--start = '\t';
        for (uint64_t id = delivery->id; id > 0; id /= 10)
            *--start = (char)('0' + id % 10);
        buf_append(out, start, (size_t)(end - start));
    }
    buf_append_line(out, delivery->body);
}

/* 0 if the line does not start with an id and a tab, or for a refusal an id, "!" and a tab. */
static uint64_t take_tag(struct bytes *line, enum fault *fault)
{
    uint64_t id = 0;
    size_t at = 0;
    for (; at < line->size && at < MAX_ID_DIGITS && line->data[at] >= '0' && line->data[at] <= '9';
         at++)
        id = 10 * id + (uint64_t)(line->data[at] - '0');
    *fault = at < line->size && line->data[at] == '!' ? FAULT_REFUSED : FAULT_NONE;
    at += *fault == FAULT_REFUSED;
    if (at == line->size || line->data[at] != '\t')
        return 0;
    *line = (struct bytes){line->data + at + 1, line->size - at - 1};
    return id;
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

static bool answer(struct runner *runner, uint64_t id, enum fault fault, struct bytes reply)
{
    bool is_too_large = reply.size > MESSAGE_MAX_BODY;
    if (is_too_large)
        reply = bytes_of("the reply is larger than 16MB");
    if (!port_answer(runner->port, id, is_too_large ? FAULT_INVALID : fault, reply))
        return false;
    runner->member->has_replied = true;
    return true;
}

static void take_tagged(struct runner *runner)
{
    struct bytes line;
    while (buf_take_line(&runner->from_output, &runner->scanned, &line)) {
        struct bytes reply = line;
        enum fault fault;
        uint64_t id = take_tag(&reply, &fault);
        if (id == 0 || !answer(runner, id, fault, reply))
            runner_log(runner, line);
    }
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
           (runner->protocol == PROTOCOL_LINES || take_tag(&unfinished, &(enum fault){0}) > 0);
}

void replies_take(struct runner *runner)
{
    if (runner->protocol == PROTOCOL_TAGGED)
        take_tagged(runner);
    else
        take_in_order(runner);

    struct bytes unfinished = bytes_in(&runner->from_output);
    if (unfinished.size <= MESSAGE_MAX_BODY + MAX_ID_DIGITS + 2)
        return;
    if (may_be_reply(runner, unfinished))
        runner_condemn(runner, FAILURE_PROTOCOL, "it printed a reply that is larger than 16MB");
    else
        runner_log(runner, unfinished);
    buf_clear(&runner->from_output);
    runner->scanned = 0;
}
