#include "client/caller.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "client/output.h"

int caller_open(struct caller *caller, struct invocation *invocation)
{
    const char *key = invocation_option(invocation, "key");
    *caller = (struct caller){.invocation = invocation,
                              .client = &invocation->client,
                              .name = bytes_of(invocation->arguments[0]),
                              .key = bytes_of(key ? key : "")};
    if (caller->name.size > MESSAGE_MAX_NAME)
        return complain(OUTCOME_NO_SUCH_NAME, "no name is that long");
    if (key && (caller->key.size == 0 || caller->key.size > MESSAGE_MAX_KEY))
        return complain(OUTCOME_USAGE, "--key takes from 1 to %d bytes", MESSAGE_MAX_KEY);
    return program.connect(invocation);
}

void caller_queue(struct caller *caller, enum message_type type, uint64_t id, struct bytes body)
{
    message_append(&caller->client->out,
                   &(struct wire_message){type, id, 0, caller->name, caller->key, body});
}

static int say(struct caller *caller, enum outcome outcome, struct bytes text)
{
    if (caller->make_way)
        caller->make_way(caller);
    complain(outcome, "%.*s", (int)bytes_before(text, '\n').size, text.data);
    print_further(stderr, text);
    return (int)outcome;
}

bool caller_next(struct caller *caller, struct wire_message *answer)
{
    struct client *client = caller->client;
    bool was_garbled = client->is_garbled;
    while (client_take_message(client, answer)) {
        if (answer->type != MESSAGE_NOTICE)
            return true;
        say(caller, OUTCOME_DONE, answer->body);
    }
    if (client->is_garbled && !was_garbled)
        say(caller, OUTCOME_FAILED,
            bytes_of("the daemon turned this connection away, or is of another version"));
    return false;
}

const char *caller_trouble(enum client_news news)
{
    return news == CLIENT_TIMED_OUT ? "no answer within --timeout"
                                    : "the daemon hung up before it answered";
}

int caller_receive(struct caller *caller, struct wire_message *answer)
{
    while (!caller_next(caller, answer)) {
        enum client_news news = client_wait(caller->client, -1, -1);
        if (news == CLIENT_TIMED_OUT || news == CLIENT_LOST)
            return say(caller, news == CLIENT_LOST ? OUTCOME_NO_DAEMON : OUTCOME_FAILED,
                       bytes_of(caller_trouble(news)));
    }
    return OUTCOME_DONE;
}

int caller_report(struct caller *caller, const struct wire_message *failure)
{
    if (failure->code != FAULT_UNKNOWN_NAME || caller->name.size == 0 || !program.refuse_name)
        return say(caller, OUTCOME_FAILED, failure->body);
    program.refuse_name(caller->invocation);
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

void describe_answer(struct buf *out, enum fault fault, struct bytes body)
{
    if (fault)
        buf_printf(out, "\"fault\":\"%s\",", fault_name(fault));
    buf_puts(out, fault ? "\"error\":" : "\"reply\":");
    text_json(out, body.data, body.size);
}
