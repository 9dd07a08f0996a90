/* The verbs that send messages: call, cast, broadcast and map. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "coppicectl/map.h"

enum { REQUEST_ID = 1, READ_SIZE = 64 * 1024 };

static int read_all_input(struct buf *body)
{
    ssize_t size;
    while (body->length <= MESSAGE_MAX_BODY + 2 &&
           (size = read(STDIN_FILENO, buf_reserve(body, READ_SIZE), READ_SIZE)) != 0) {
        if (size < 0)
            return complain(OUTCOME_FAILED, "cannot read the message: %s", strerror(errno));
        buf_commit(body, (size_t)size);
    }
    return OUTCOME_DONE;
}

/* The words after the name, or else stdin without its last line break. */
static int queue_message(struct courier *courier, enum message_type type)
{
    const struct invocation *invocation = courier->invocation;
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
        courier_queue(courier, type, REQUEST_ID, body);
    buf_free(&text);
    return outcome;
}

static void append_json(struct buf *output, const struct wire_message *answer)
{
    json_t *item = json_object();
    if (answer->type == MESSAGE_PART)
        json_object_set_new(item, "routee", json_stringn(answer->name.data, answer->name.size));
    describe_answer(item, (enum fault)answer->code, answer->body);
    char *text = json_dumps(item, JSON_COMPACT);
    buf_append_line(output, bytes_of(text ? text : "null"));
    free(text);
    json_decref(item);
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

/* Nothing is printed until it is known to be a reply, and no stray output. */
static int hear_answers(struct courier *courier)
{
    struct buf output = {0};
    struct wire_message answer = {.type = MESSAGE_PART};
    int outcome = OUTCOME_DONE, lost = OUTCOME_DONE;
    while (answer.type == MESSAGE_PART &&
           (lost = courier_receive(courier, &answer)) == OUTCOME_DONE) {
        append_answer(courier->invocation, &answer, &output);
        if (answer.code)
            outcome = courier_report(courier, &answer);
    }
    if (lost != OUTCOME_DONE)
        outcome = lost;
    else if (answer.type != MESSAGE_FAILURE && output.length > 0 &&
             courier_settle(courier) != OUTCOME_DONE)
        outcome = OUTCOME_FAILED;
    if (!courier->is_doubted)
        print_replies(bytes_in(&output));
    buf_free(&output);
    return outcome;
}

static int send_one(struct invocation *invocation, enum message_type type)
{
    struct courier courier;
    int outcome = courier_open(&courier, invocation);
    if (outcome == OUTCOME_DONE)
        outcome = queue_message(&courier, type);
    if (outcome == OUTCOME_DONE)
        outcome = hear_answers(&courier);
    courier_close(&courier);
    return outcome;
}

static int run_call(struct invocation *invocation)
{
    return send_one(invocation, MESSAGE_CALL);
}

static int run_cast(struct invocation *invocation)
{
    return invocation->argument_count > 1 ? send_one(invocation, MESSAGE_CAST)
                                          : send_lines(invocation, MESSAGE_CAST);
}

static int run_broadcast(struct invocation *invocation)
{
    return send_one(invocation, MESSAGE_BROADCAST);
}

static int run_map(struct invocation *invocation)
{
    return send_lines(invocation, MESSAGE_CALL);
}

#define KEY_OPTION                                                                     \
    {                                                                                  \
        "key", 'k', "KEY", "what consistent_hash goes by, in place of the first field" \
    }
#define RAW_LINES_OPTION                                              \
    {                                                                 \
        "raw", 0, NULL, "keep carriage returns and a byte order mark" \
    }

static const struct verb verbs[] = {
    {.name = "call",
     .arguments = "NAME [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_REPORTS,
     .summary = "Send a message and print its reply",
     .help = "NAME is a pool, a router, a routee, or a worker with a `protocol`. The message is\n"
             "the words after it, or else all of stdin. It waits for a routee that is\n"
             "restarting, and fails at once for one that is stopped.\n",
     .options = {KEY_OPTION,
                 {"raw", 0, NULL, "take no line break off stdin, and add none to the reply"}},
     .run = run_call},
    {.name = "cast",
     .arguments = "NAME [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .summary = "Send a message without waiting for its reply",
     .help = "Returns once the message is in a mailbox. With no MESSAGE, each line of stdin is\n"
             "one. What fails after that is found with `dead-letters`.\n",
     .options = {KEY_OPTION, RAW_LINES_OPTION},
     .run = run_cast},
    {.name = "broadcast",
     .arguments = "NAME [MESSAGE...]",
     .min_arguments = 1,
     .max_arguments = ANY_NUMBER,
     .traits = VERB_REPORTS,
     .summary = "Send a message to every routee",
     .help = "Prints each routee's name, a tab and its reply. Exits 1 if any failed.\n",
     .run = run_broadcast},
    {.name = "map",
     .arguments = "NAME",
     .min_arguments = 1,
     .max_arguments = 1,
     .traits = VERB_REPORTS,
     .summary = "Send each line of stdin, and print the replies in order",
     .help = "A line that fails is named on stderr and gets an empty line as its reply; the\n"
             "rest carry on, and the exit code is 1. A terminal shows the progress.\n",
     .options = {KEY_OPTION,
                 RAW_LINES_OPTION,
                 {"in-flight", 0, "N", "lines sent ahead of the oldest unanswered one (8192)"}},
     .run = run_map},
};

VERB_AREA(30, "Sending messages", "docs/pools.md", verbs)
