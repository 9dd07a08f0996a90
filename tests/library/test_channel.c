/* Serving, calling, stopping and the heartbeat, as Coppice sees them. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "stage.h"

static void serve(coppice_handler *handler, void *context)
{
    stage_open();
    struct coppice_actor actor = {handler, context, coppice_main_mailbox(runtime), false};
    assert_int_equal(coppice_serve(runtime, &actor), 0);
}

static void any_bytes_up_to_the_limit_come_back(UNUSED void **state)
{
    serve(echo, NULL);
    stage_start();
    size_t sizes[] = {0, 1, 70000, options.receiver_idle ? 300000 : MESSAGE_MAX_BODY};
    static char bytes[MESSAGE_MAX_BODY];
    for (size_t i = 0; i < sizeof bytes; i += 251)
        bytes[i] = (char)i;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        tree_send((struct wire_message){MESSAGE_DELIVERY, i, .body = {bytes, sizes[i]}});
        struct wire_message reply = tree_receive();
        assert_int_equal(reply.type, MESSAGE_REPLY);
        assert_int_equal(reply.id, i);
        assert_int_equal(reply.body.size, sizes[i]);
        assert_int_equal(memcmp(reply.body.data, bytes, sizes[i]), 0);
    }
}

static void replies_wait_in_order_while_coppice_does_not_read(UNUSED void **state)
{
    serve(echo, NULL);
    stage_start();
    static char bytes[20000];
    for (uint64_t id = 0; id < 50; id++)
        tree_send((struct wire_message){MESSAGE_DELIVERY, id, .body = {bytes, sizeof bytes}});
    for (uint64_t id = 0; id < 50; id++)
        assert_int_equal(tree_receive().id, id);
}

static void misbehave(struct coppice_message *message, UNUSED void *context)
{
    static char too_large[MESSAGE_MAX_BODY + 1];
    if (message->key.size)
        coppice_fail(message, "no %.*s", (int)message->key.size, message->key.data);
    else
        coppice_reply(message, coppice_data(too_large, sizeof too_large));
}

static void failures_reach_the_tree(UNUSED void **state)
{
    serve(misbehave, NULL);
    stage_start();
    tree_deliver(1, "key", "");
    tree_expect(MESSAGE_FAILURE, 1, "no key");
    tree_deliver(2, "", "");
    tree_expect(MESSAGE_FAILURE, 2, "the reply is larger than 16 MB, the most that one may be");
}

static void answers_find_their_requests_in_any_order(UNUSED void **state)
{
    options.manual_ready = true;
    stage_open();
    stage_start();
    coppice_call_keyed(runtime, "a", coppice_text("k"), coppice_text("one"), note_result, "a");
    coppice_cast(runtime, "b", coppice_text("two"), note_result, "b");
    coppice_link(runtime, "c", note_result, "c");
    coppice_ready(runtime);
    struct wire_message call = tree_receive();
    assert_int_equal(call.type, MESSAGE_CALL);
    assert_memory_equal(call.name.data, "a", call.name.size);
    assert_int_equal(call.key.size, 1);
    tree_expect(MESSAGE_CAST, call.id + 1, "two");
    tree_expect(MESSAGE_LINK, call.id + 2, "");
    tree_expect(MESSAGE_READY, 0, "");

    tree_send((struct wire_message){MESSAGE_FAILURE, call.id + 2, .code = FAULT_UNKNOWN_NAME});
    tree_send((struct wire_message){MESSAGE_NOTICE, call.id, .body = bytes_of("patience")});
    tree_send((struct wire_message){.type = MESSAGE_DONE, .id = call.id + 1});
    tree_send((struct wire_message){MESSAGE_REPLY, call.id, .body = bytes_of("reply")});
    EXPECT("c ENOENT", "b ", "a reply");
}

static void requests_past_the_channels_limit_wait_their_turn(UNUSED void **state)
{
    options.drain_ms = 1;
    options.manual_ready = true;
    stage_open();
    for (int i = 0; i <= CHANNEL_MAX_REQUESTS; i++)
        assert_int_equal(coppice_cast(runtime, "a", coppice_text(""), ignore_result, NULL), 0);
    coppice_ready(runtime);
    stage_start();
    for (uint64_t id = 1; id <= CHANNEL_MAX_REQUESTS; id++)
        tree_expect(MESSAGE_CAST, id, "");
    tree_expect(MESSAGE_READY, 0, "");
    tree_send((struct wire_message){.type = MESSAGE_DONE, .id = 1});
    tree_expect(MESSAGE_CAST, CHANNEL_MAX_REQUESTS + 1, "");

    struct coppice_bytes huge = {"", MESSAGE_MAX_BODY + 1};
    assert_int_equal(coppice_call(runtime, "a", huge, NULL, NULL), -EMSGSIZE);
    assert_int_equal(coppice_call(runtime, "", coppice_text(""), NULL, NULL), -EINVAL);
}

static void note_exit(const char *name, const char *reason, UNUSED void *context)
{
    note("%s %s", name, reason);
}

static void exits_are_trapped(UNUSED void **state)
{
    options.manual_ready = true;
    stage_open();
    assert_int_equal(coppice_trap_exits(runtime, note_exit, NULL), 0);
    stage_start();
    tree_expect(MESSAGE_TRAP_EXITS, 0, "");
    tree_send(
        (struct wire_message){MESSAGE_EXIT, .name = bytes_of("a"), .body = bytes_of("code=1")});
    EXPECT("a code=1");
}

static void pass_on(struct coppice_message *message, UNUSED void *context)
{
    struct coppice_message *later = coppice_defer(message);
    coppice_call(runtime, "next", later->body, coppice_relay, later);
}

static void a_stop_finishes_what_had_arrived_and_takes_no_more(UNUSED void **state)
{
    serve(pass_on, NULL);
    coppice_on_stop(runtime, note_text, "stopping");
    stage_start();
    tree_deliver(7, "", "early");
    coppice_stop(runtime);
    EXPECT("stopping");
    tree_expect(MESSAGE_CALL, 1, "early");
    tree_deliver(8, "", "late");
    tree_send((struct wire_message){MESSAGE_REPLY, 1, .body = bytes_of("done")});
    tree_expect(MESSAGE_REPLY, 7, "done");
    assert_int_equal(coppice_close(runtime), 0);
    runtime = NULL;
    char byte;
    assert_int_equal(read(channel, &byte, 1), 0);
}

static void a_stop_gives_up_at_its_deadline(UNUSED void **state)
{
    options.drain_ms = 5;
    stage_open();
    stage_start();
    coppice_call(runtime, "silent", coppice_text(""), note_result, "call");
    assert_int_equal(stage_close(), 0);
    EXPECT("call ECANCELED");
}

static void a_program_that_never_ran_is_never_ready_and_serves_nothing(UNUSED void **state)
{
    serve(echo, NULL);
    tree_deliver(1, "", "");
    assert_int_equal(coppice_close(runtime), 0);
    runtime = NULL;
    char byte;
    assert_true(read(channel, &byte, 1) <= 0);
}

static void a_cast_is_sent_even_if_the_runtime_is_only_closed(UNUSED void **state)
{
    stage_open();
    coppice_cast(runtime, "a", coppice_text("parting"), note_result, "cast");
    tree_send((struct wire_message){.type = MESSAGE_DONE, .id = 1});
    assert_int_equal(coppice_close(runtime), 0);
    runtime = NULL;
    tree_expect(MESSAGE_CAST, 1, "parting");
    EXPECT("cast ");
}

static void losing_coppice_fails_calls_and_stops_the_worker(UNUSED void **state)
{
    stage_open();
    coppice_on_stop(runtime, note_text, "stopping");
    stage_start();
    coppice_call(runtime, "a", coppice_text(""), note_result, "call");
    tree_receive();
    shutdown(channel, SHUT_RDWR);
    EXPECT("call ECONNRESET", "stopping");
    assert_int_equal(stage_close(), -ECONNRESET);
}

static void a_frame_of_another_version_is_a_clear_error(UNUSED void **state)
{
    stage_open();
    coppice_on_stop(runtime, note_text, "stopping");
    stage_start();
    assert_int_equal(write(channel, "\0\0\0\0\x63\x10", 6), 6);
    EXPECT("stopping");
    assert_int_equal(stage_close(), -EPROTO);
    assert_non_null(strstr(coppice_error(), "release"));
}

static int bound(const char *path, int type)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int fd = socket(AF_UNIX, type, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static void an_outside_client_dials_again_after_a_loss(UNUSED void **state)
{
    options.socket = "control";
    runtime = coppice_open(&options);
    assert_int_equal(coppice_serve(runtime, &(struct coppice_actor){.handler = echo}), -ENOTCONN);
    assert_int_equal(coppice_link(runtime, "a", NULL, NULL), -ENOTCONN);
    stage_start();
    assert_int_equal(coppice_call(runtime, "a", coppice_text(""), NULL, NULL), -ENOTCONN);
    assert_string_equal(coppice_error(), "no coppice is running at control");

    int listener = bound("control", SOCK_STREAM);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(coppice_call(runtime, "a", coppice_text("one"), note_result, "first"), 0);
    close(accept(listener, NULL, NULL));
    EXPECT("first ECONNRESET");

    assert_int_equal(coppice_call(runtime, "a", coppice_text("two"), note_result, "second"), 0);
    channel = accept(listener, NULL, NULL);
    tree_expect(MESSAGE_CALL, 2, "two");
    tree_send((struct wire_message){MESSAGE_REPLY, 2, .body = bytes_of("back")});
    EXPECT("second back");
    close(listener);
}

enum { WATCHDOG_MS = 20 };

static int beats_within(int fd, int ms)
{
    int beats = 0;
    char text[32];
    for (; beats < 10 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, ms) > 0; beats++)
        assert_int_equal(read(fd, text, sizeof text), strlen("WATCHDOG=1"));
    return beats;
}

static void hang(UNUSED struct coppice_message *message, UNUSED void *context)
{
    note("hung");
    gate_wait();
}

static void the_heartbeat_stops_while_a_handler_hangs(UNUSED void **state)
{
    int notify = bound("notify", SOCK_DGRAM);
    setenv("NOTIFY_SOCKET", "notify", 1);
    setenv("WATCHDOG_USEC", "20000", 1);
    stage_open();
    unsetenv("NOTIFY_SOCKET");
    stage_start();
    for (int i = 0; i < 3; i++) {
        stage_await(notify);
        beats_within(notify, 0);
    }
    /* In an invoker, a handler that hangs would hang the test's own thread. */
    struct coppice_mailbox *mailboxes[] = {coppice_main_mailbox(runtime),
                                           coppice_mailbox_new_blocking(runtime)};
    for (size_t i = 0; i < COUNT_OF(mailboxes) && !is_invoker(); i++) {
        run_on(mailboxes[i], hang, NULL);
        EXPECT("hung");
        beats_within(notify, 0);
        assert_true(beats_within(notify, 2 * WATCHDOG_MS) <= 2);
        gate_open();
        stage_await(notify);
    }
    close(notify);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGE_TEST(any_bytes_up_to_the_limit_come_back),
        STAGE_TEST(replies_wait_in_order_while_coppice_does_not_read),
        STAGE_TEST(failures_reach_the_tree),
        STAGE_TEST(answers_find_their_requests_in_any_order),
        STAGE_TEST(requests_past_the_channels_limit_wait_their_turn),
        STAGE_TEST(exits_are_trapped),
        STAGE_TEST(a_stop_finishes_what_had_arrived_and_takes_no_more),
        STAGE_TEST(a_stop_gives_up_at_its_deadline),
        STAGE_TEST(a_program_that_never_ran_is_never_ready_and_serves_nothing),
        STAGE_TEST(a_cast_is_sent_even_if_the_runtime_is_only_closed),
        STAGE_TEST(losing_coppice_fails_calls_and_stops_the_worker),
        STAGE_TEST(a_frame_of_another_version_is_a_clear_error),
        STAGE_TEST(an_outside_client_dials_again_after_a_loss),
        STAGE_TEST(the_heartbeat_stops_while_a_handler_hangs),
    };
    return stage_run(tests, COUNT_OF(tests), true);
}
