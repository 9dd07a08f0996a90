#include "cli/courier.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "wire/json_text.h"

enum { READ_SIZE = 256 * 1024, LONGEST_POLL_MS = 60 * 1000 };

int courier_open(struct courier *courier, struct invocation *invocation)
{
    const char *key = invocation_option(invocation, "key");
    *courier = (struct courier){.invocation = invocation,
                                .name = bytes_of(invocation->arguments[0]),
                                .key = bytes_of(key ? key : "")};
    if (courier->name.size > MESSAGE_MAX_NAME)
        return complain(OUTCOME_NO_SUCH_NAME, "no name is that long");
    if (key && (courier->key.size == 0 || courier->key.size > MESSAGE_MAX_KEY))
        return complain(OUTCOME_USAGE, "--key takes from 1 to %d bytes", MESSAGE_MAX_KEY);
    return program.connect(invocation);
}

void courier_close(struct courier *courier)
{
    buf_free(&courier->out);
}

void courier_queue(struct courier *courier, enum message_type type, uint64_t id, struct bytes body)
{
    message_append(&courier->out,
                   &(struct wire_message){type, id, 0, courier->name, courier->key, body});
}

void courier_send(struct courier *courier)
{
    struct buf *out = &courier->out;
    if (out->length == 0)
        return;
    ssize_t sent =
        send(courier->invocation->client.fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
        buf_consume(out, (size_t)sent);
}

enum courier_news courier_wait(struct courier *courier, int other, int patience_ms)
{
    struct client *client = &courier->invocation->client;
    if (client->deadline_ms) {
        uint64_t now = monotonic_ms();
        if (now >= client->deadline_ms)
            return COURIER_TIMED_OUT;
        uint64_t left = client->deadline_ms - now;
        if (patience_ms < 0 || left < (uint64_t)patience_ms)
            patience_ms = left < LONGEST_POLL_MS ? (int)left : LONGEST_POLL_MS;
    }
    struct pollfd fds[] = {{client->fd, courier->out.length ? POLLIN | POLLOUT : POLLIN, 0},
                           {other, POLLIN, 0}};
    poll(fds, COUNT_OF(fds), patience_ms);
    if (fds[0].revents & POLLOUT)
        courier_send(courier);
    if (fds[0].revents & ~POLLOUT) {
        ssize_t size =
            recv(client->fd, buf_reserve(&client->in, READ_SIZE), READ_SIZE, MSG_DONTWAIT);
        if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
            return COURIER_LOST;
        buf_commit(&client->in, size > 0 ? (size_t)size : 0);
    }
    return fds[1].revents ? COURIER_INPUT : COURIER_NOTHING_MORE;
}

static int say(struct courier *courier, enum outcome outcome, struct bytes text)
{
    if (courier->make_way)
        courier->make_way(courier);
    complain(outcome, "%.*s", (int)bytes_before(text, '\n').size, text.data);
    complain_further(text);
    return (int)outcome;
}

bool courier_next(struct courier *courier, struct wire_message *answer)
{
    struct client *client = &courier->invocation->client;
    for (;;) {
        struct frame frame;
        enum frame_status status =
            frame_parse(client->in.data, client->in.length, MESSAGE_MAX_PAYLOAD, &frame);
        if (status == FRAME_PARTIAL)
            return false;
        if (status != FRAME_WHOLE || !message_parse(&frame, answer)) {
            say(courier, OUTCOME_FAILED,
                bytes_of("the daemon turned this connection away, or is of another version"));
            buf_clear(&client->in);
            shutdown(client->fd, SHUT_RDWR);
            return false;
        }
        buf_consume(&client->in, FRAME_HEADER_SIZE + frame.size);
        if (answer->type != MESSAGE_NOTICE)
            return true;
        say(courier, OUTCOME_DONE, answer->body);
    }
}

const char *courier_trouble(enum courier_news news)
{
    return news == COURIER_TIMED_OUT ? "no answer within --timeout"
                                     : "the daemon hung up before it answered";
}

int courier_receive(struct courier *courier, struct wire_message *answer)
{
    while (!courier_next(courier, answer)) {
        enum courier_news news = courier_wait(courier, -1, -1);
        if (news == COURIER_TIMED_OUT || news == COURIER_LOST)
            return say(courier, news == COURIER_LOST ? OUTCOME_NO_DAEMON : OUTCOME_FAILED,
                       bytes_of(courier_trouble(news)));
    }
    return OUTCOME_DONE;
}

int courier_report(struct courier *courier, const struct wire_message *failure)
{
    if (failure->code != FAULT_UNKNOWN_NAME || courier->name.size == 0 || !program.refuse_name)
        return say(courier, OUTCOME_FAILED, failure->body);
    program.refuse_name(courier->invocation);
    return OUTCOME_NO_SUCH_NAME;
}

void print_replies(struct bytes replies)
{
    static int is_terminal = -1;
    if (is_terminal < 0)
        is_terminal = isatty(STDOUT_FILENO);
    struct buf text = {0};
    while (is_terminal && replies.size > 0) {
        struct bytes line = bytes_before(replies, '\n');
        text_coloured(&text, line.data, line.size);
        buf_putc(&text, '\n');
        size_t taken = line.size + (line.size < replies.size);
        replies = (struct bytes){replies.data + taken, replies.size - taken};
    }
    if (is_terminal)
        replies = bytes_in(&text);
    if (replies.size > 0)
        fwrite(replies.data, 1, replies.size, stdout);
    fflush(stdout);
    buf_free(&text);
}

void describe_answer(json_t *object, enum fault fault, struct bytes body)
{
    if (fault)
        json_object_set_new(object, "fault", json_string(fault_name(fault)));
    json_object_set_new(object, fault ? "error" : "reply", json_from_bytes(body.data, body.size));
}
