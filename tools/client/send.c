#include "client/send.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/text.h"
#include "client/map.h"

enum { REQUEST_ID = 1, READ_SIZE = 64 * 1024 };

static int read_all_input(struct buf *body)
{
    ssize_t size;
    while (body->length <= MESSAGE_MAX_BODY + 2 &&
           (size = read(STDIN_FILENO, buf_reserve(body, READ_SIZE), READ_SIZE)) != 0) {
        if (size > 0)
            buf_commit(body, (size_t)size);
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
        else
            return complain(OUTCOME_FAILED, "cannot read the message: %s", strerror(errno));
    }
    return OUTCOME_DONE;
}

/* The words after the name, or else stdin without its last line break. */
static int queue_message(struct caller *caller, enum message_type type)
{
    const struct invocation *invocation = caller->invocation;
    struct buf text = {0};
    for (int i = 1; i < invocation->argument_count; i++)
        buf_printf(&text, "%s%s", i > 1 ? " " : "", invocation->arguments[i]);
    bool reads = invocation->argument_count == 1;
    int outcome = reads ? read_all_input(&text) : OUTCOME_DONE;

    struct bytes body = bytes_in(&text);
    if (reads && !invocation_option(invocation, "raw") && body.size > 0 &&
        body.data[body.size - 1] == '\n')
        body = bytes_without_cr((struct bytes){body.data, body.size - 1});
    if (body.size > MESSAGE_MAX_BODY)
        outcome = complain(OUTCOME_FAILED, "the message is larger than 16MB");
    else if (outcome == OUTCOME_DONE)
        caller_queue(caller, type, REQUEST_ID, body);
    buf_free(&text);
    return outcome;
}

static void append_json(struct buf *output, const struct wire_message *answer)
{
    buf_putc(output, '{');
    if (answer->type == MESSAGE_PART) {
        buf_puts(output, "\"routee\":");
        text_json(output, answer->name.data, answer->name.size);
        buf_putc(output, ',');
    }
    describe_answer(output, (enum fault)answer->code, answer->body);
    buf_puts(output, "}\n");
}

static void append_answer(const struct invocation *invocation, const struct wire_message *answer,
                          struct buf *output)
{
    if (answer->type == MESSAGE_DONE)
        return;
    if (invocation->json) {
        append_json(output, answer);
    } else if (!answer->code) {
        if (answer->type == MESSAGE_PART)
            buf_printf(output, "%.*s\t", (int)answer->name.size, answer->name.data);
        buf_append(output, answer->body.data, answer->body.size);
        if (!invocation_option(invocation, "raw"))
            buf_putc(output, '\n');
    }
}

static int hear_answers(struct caller *caller)
{
    struct buf output = {0};
    struct wire_message answer = {.type = MESSAGE_PART};
    int outcome = OUTCOME_DONE, lost = OUTCOME_DONE;
    while (answer.type == MESSAGE_PART &&
           (lost = caller_receive(caller, &answer)) == OUTCOME_DONE) {
        append_answer(caller->invocation, &answer, &output);
        if (answer.code)
            outcome = caller_report(caller, &answer);
    }
    if (lost != OUTCOME_DONE)
        outcome = lost;
    print_replies(bytes_in(&output));
    buf_free(&output);
    return outcome;
}

static int send_one(struct invocation *invocation, enum message_type type)
{
    struct caller caller;
    int outcome = caller_open(&caller, invocation);
    if (outcome == OUTCOME_DONE)
        outcome = queue_message(&caller, type);
    if (outcome == OUTCOME_DONE)
        outcome = hear_answers(&caller);
    return outcome;
}

int run_call(struct invocation *invocation)
{
    return send_one(invocation, MESSAGE_CALL);
}

int run_cast(struct invocation *invocation)
{
    return invocation->argument_count > 1 ? send_one(invocation, MESSAGE_CAST)
                                          : send_lines(invocation, MESSAGE_CAST);
}

int run_broadcast(struct invocation *invocation)
{
    return send_one(invocation, MESSAGE_BROADCAST);
}

int run_map(struct invocation *invocation)
{
    return send_lines(invocation, MESSAGE_CALL);
}
