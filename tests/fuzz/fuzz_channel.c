/*
 * libcoppice's side of a channel. Each line of the input is sent to a worker in one piece: either
 * `TYPE ID CODE`, a tab, and a message's name, key and body with tabs between, or `!` and raw
 * bytes.
 */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../../workers/lib/coppice.h"
#include "fuzz/fuzz.h"
#include "wire/message.h"

enum { FIRST_CALLS = 3 };

static struct worker {
    struct coppice *runtime;
    size_t deliveries, calls, callbacks;
} worker;

static void on_answer(const struct coppice_result *result, void *deferred)
{
    REQUIRE(result->error <= 0);
    free(exact_copy((struct bytes){result->body.data, result->body.size}));
    worker.callbacks++;
    if (deferred)
        coppice_relay(result, deferred);
}

static bool call(struct coppice_bytes body, struct coppice_message *deferred)
{
    bool is_sent = coppice_call(worker.runtime, "other", body, on_answer, deferred) == 0;
    worker.calls += is_sent;
    return is_sent;
}

static void serve(struct coppice_message *message, void *context)
{
    (void)context;
    worker.deliveries++;
    if (coppice_equals(message->key, "fail")) {
        coppice_fail(message, "as asked");
    } else if (coppice_equals(message->key, "call")) {
        struct coppice_message *later = coppice_defer(message);
        if (!call(later->body, later))
            coppice_fail(later, "%s", coppice_error());
    } else {
        coppice_reply(message, message->body);
    }
}

static void on_linked_exit(const char *name, const char *reason, void *context)
{
    (void)context;
    REQUIRE(strlen(name) <= MESSAGE_MAX_NAME && strlen(reason) <= MESSAGE_MAX_BODY);
}

/* Returns Coppice's end of its channel. */
static int start_worker(void)
{
    int ends[2];
    char number[16];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    snprintf(number, sizeof number, "%d", ends[1]);
    setenv(CHANNEL_VARIABLE, number, 1);
    worker = (struct worker){
        .runtime = coppice_open(&(struct coppice_options){.threading = COPPICE_INVOKER})};
    REQUIRE(worker.runtime);
    struct coppice_actor actor = {serve, NULL, coppice_main_mailbox(worker.runtime), false};
    REQUIRE(coppice_serve(worker.runtime, &actor) == 0);
    REQUIRE(coppice_trap_exits(worker.runtime, on_linked_exit, NULL) == 0);
    for (int i = 0; i < FIRST_CALLS; i++)
        REQUIRE(call(coppice_text("question"), NULL));
    return ends[0];
}

static void spell(struct buf *out, struct bytes line)
{
    if (line.size && *line.data == '!') {
        unescape(out, (struct bytes){line.data + 1, line.size - 1});
        return;
    }
    struct bytes head = cut(&line, "\t");
    char *numbers = xstrndup(head.data, head.size), *at = numbers;
    struct wire_message message = {0};
    message.type = (uint8_t)strtoul(at, &at, 10);
    message.id = strtoull(at, &at, 10);
    message.code = (uint8_t)strtoul(at, &at, 10);
    message.name = cut(&line, "\t");
    message.key = cut(&line, "\t");
    message.body = line;
    if (message.name.size <= MESSAGE_MAX_NAME && message.key.size <= MESSAGE_MAX_KEY)
        message_append(out, &message);
    free(numbers);
}

static void let_run(int channel, struct buf *heard)
{
    for (bool is_busy = true; is_busy;) {
        is_busy = coppice_step(worker.runtime) > 0;
        ssize_t size = recv(channel, buf_reserve(heard, BUFSIZ), BUFSIZ, MSG_DONTWAIT);
        buf_commit(heard, size > 0 ? (size_t)size : 0);
        is_busy |= size > 0;
    }
}

struct count {
    size_t of_type[UINT8_MAX + 1];
    bool is_garbled; /* after those */
};

static struct count count_messages(struct bytes stream)
{
    struct count count = {0};
    for (struct frame frame;;) {
        enum frame_status status =
            frame_parse(stream.data, stream.size, MESSAGE_MAX_PAYLOAD, &frame);
        if (status != FRAME_WHOLE || !message_parse(&frame, &(struct wire_message){0})) {
            count.is_garbled = status != FRAME_PARTIAL;
            return count;
        }
        count.of_type[frame.type]++;
        stream.data += FRAME_HEADER_SIZE + frame.size;
        stream.size -= FRAME_HEADER_SIZE + frame.size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int channel = start_worker();
    struct buf said = {0}, heard = {0};
    for (struct bytes rest = {(const char *)data, size}; rest.size;) {
        size_t before = said.length;
        spell(&said, cut(&rest, "\n"));
        if (said.length > before)
            send(channel, said.data + before, said.length - before, MSG_NOSIGNAL);
        let_run(channel, &heard);
    }
    size_t unanswered = worker.calls - worker.callbacks;
    close(channel);
    while (coppice_step(worker.runtime) >= 0)
        continue;
    int outcome = coppice_close(worker.runtime);

    struct count sent = count_messages(bytes_in(&said)), got = count_messages(bytes_in(&heard));
    size_t answers = got.of_type[MESSAGE_REPLY] + got.of_type[MESSAGE_FAILURE];
    REQUIRE(outcome == (sent.is_garbled ? -EPROTO : -ECONNRESET));
    REQUIRE(!got.is_garbled);
    REQUIRE(worker.callbacks == worker.calls);
    REQUIRE(worker.deliveries == sent.of_type[MESSAGE_DELIVERY]);
    REQUIRE(answers <= worker.deliveries);
    REQUIRE(sent.is_garbled || answers + unanswered >= worker.deliveries);
    buf_free(&said);
    buf_free(&heard);
    return 0;
}
