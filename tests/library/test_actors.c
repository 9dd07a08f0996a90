/* Actors, mailboxes and timers. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>

#include "stage.h"

static struct coppice_mailbox *begin(void)
{
    stage_open();
    stage_start();
    return coppice_main_mailbox(runtime);
}

static void start_send_end(UNUSED struct coppice_message *message, void *other)
{
    note("start");
    coppice_send(other, coppice_text("result"), note_result, "got");
    note("end");
}

static void a_send_on_the_same_mailbox_is_a_call(UNUSED void **state)
{
    struct coppice_mailbox *mailbox = begin();
    run_on(mailbox, start_send_end, &(struct coppice_actor){echo, NULL, mailbox, false});
    EXPECT("start", "got result", "end");
}

static void a_send_to_another_mailbox_is_answered_later(UNUSED void **state)
{
    struct coppice_mailbox *mailbox = begin();
    struct coppice_actor other = {echo, NULL, coppice_mailbox_new(runtime), false};
    run_on(mailbox, start_send_end, &other);
    EXPECT("start", "end", "got result");
}

static void immutable_actors_and_safe_handlers_are_called_from_anywhere(UNUSED void **state)
{
    struct coppice_mailbox *mailbox = begin();
    struct coppice_actor actors[] = {{.handler = echo},
                                     {echo, NULL, coppice_mailbox_new(runtime), true}};
    for (size_t i = 0; i < COUNT_OF(actors); i++) {
        run_on(mailbox, start_send_end, &actors[i]);
        EXPECT("start", "got result", "end");
        start_send_end(NULL, &actors[i]);
        EXPECT("start", "got result", "end");
    }
}

static void try_the_main_mailbox(UNUSED const struct coppice_result *result, void *label)
{
    struct coppice_actor actor = {echo, NULL, coppice_main_mailbox(runtime), false};
    note("%s %d", (char *)label, coppice_send(&actor, coppice_text(""), NULL, NULL) == -EPERM);
}

static void try_everything(UNUSED struct coppice_message *message, UNUSED void *context)
{
    struct coppice_bytes body = coppice_text("");
    try_the_main_mailbox(NULL, "mailbox refused");
    struct coppice_actor safe = {.handler = echo, .safe = true};
    note("safe refused %d", coppice_send(&safe, body, NULL, NULL) == -EPERM);
    note("tree refused %d", coppice_cast(runtime, "a", body, NULL, NULL) == -EPERM);
    note("timer refused %d", coppice_after(runtime, 0, note_text, "tick") == -EPERM);
    coppice_send(&(struct coppice_actor){.handler = echo}, body, try_the_main_mailbox,
                 "its callback refused");
    coppice_reply(message, body);
}

static void call_immutable(UNUSED struct coppice_message *message, UNUSED void *context)
{
    coppice_send(&(struct coppice_actor){.handler = try_everything}, coppice_text(""),
                 try_the_main_mailbox, "its caller's callback refused");
}

static void an_immutable_actor_sends_only_to_its_own_kind(UNUSED void **state)
{
    run_on(begin(), call_immutable, NULL);
    EXPECT("mailbox refused 1", "safe refused 1", "tree refused 1", "timer refused 1",
           "its callback refused 1", "its caller's callback refused 0");
}

enum { CHAIN = 100000 };

struct chain {
    struct coppice_actor link;
    int depth;
};

/* Each link waits for the next, so the replies make as deep a chain as the sends. */
static void go_deeper(struct coppice_message *message, void *context)
{
    struct chain *chain = context;
    if (++chain->depth == CHAIN)
        coppice_replyf(message, "%d", chain->depth);
    else
        coppice_send(&chain->link, coppice_text("on"), coppice_relay, coppice_defer(message));
}

static void a_deep_chain_keeps_the_stack_and_the_order(UNUSED void **state)
{
    struct coppice_mailbox *mailbox = begin();
    static struct chain mailed = {.link = {go_deeper, &mailed}};
    static struct chain immutable = {.link = {go_deeper, &immutable}};
    mailed.link.mailbox = mailbox;
    mailed.depth = immutable.depth = 0;
    run_on(mailbox, start_send_end, &mailed.link);
    EXPECT("start", "got 100000", "end");
    start_send_end(NULL, &immutable.link);
    EXPECT("start", "got 100000", "end");
}

struct sequence {
    struct coppice_mailbox *mailbox;
    int sent, received, out_of_order;
};

static void check_number(struct coppice_message *message, void *context)
{
    struct sequence *sequence = context;
    int number;
    memcpy(&number, message->body.data, sizeof number);
    sequence->out_of_order += number != sequence->received++;
}

static void send_number(struct sequence *sequence)
{
    int number = sequence->sent++;
    coppice_send(&(struct coppice_actor){check_number, sequence, sequence->mailbox, false},
                 coppice_data(&number, sizeof number), NULL, NULL);
}

static void number_on_the_way(UNUSED struct coppice_message *message, void *context)
{
    struct sequence *sequence = context;
    send_number(sequence);
    if (sequence->sent < 20000)
        coppice_send(&(struct coppice_actor){number_on_the_way, sequence, sequence->mailbox, false},
                     coppice_text(""), NULL, NULL);
    send_number(sequence);
}

static void sends_that_wait_for_the_stack_are_not_overtaken(UNUSED void **state)
{
    struct sequence sequence = {.mailbox = begin()};
    run_on(sequence.mailbox, number_on_the_way, &sequence);
    assert_int_equal(stage_close(), 0);
    assert_true(sequence.received >= 20000);
    assert_int_equal(sequence.received, sequence.sent);
    assert_int_equal(sequence.out_of_order, 0);
}

static void answer_by_request(struct coppice_message *message, void *kept)
{
    if (coppice_equals(message->body, "fail"))
        coppice_fail(message, "no %s", "way");
    else if (coppice_equals(message->body, "keep"))
        *(struct coppice_message **)kept = coppice_defer(message);
    else if (coppice_equals(message->body, "release"))
        coppice_reply(*(struct coppice_message **)kept, (*(struct coppice_message **)kept)->key);
}

static void every_message_gets_one_answer(UNUSED void **state)
{
    struct coppice_message *kept;
    struct coppice_actor actor = {answer_by_request, &kept, begin(), false};
    char key[] = "its key";
    coppice_send_keyed(&actor, coppice_text(key), coppice_text("keep"), note_result, "kept");
    key[0] = '?';
    coppice_send(&actor, coppice_text("fail"), note_result, "failed");
    coppice_send(&actor, coppice_text("release"), note_result, "silent");
    EXPECT("failed EREMOTEIO", "kept its key", "silent ");
}

static void block_at_the_gate(struct coppice_message *message, UNUSED void *context)
{
    note("blocked");
    gate_wait();
    coppice_reply(message, coppice_text("through"));
}

static void a_blocked_actor_stalls_no_other(UNUSED void **state)
{
    struct coppice_mailbox *mailbox = begin();
    struct coppice_actor slow = {block_at_the_gate, NULL, coppice_mailbox_new_blocking(runtime), 0};
    if (is_invoker()) {
        assert_null(slow.mailbox);
        assert_non_null(strstr(coppice_error(), "no thread pool"));
        return;
    }
    coppice_send(&slow, coppice_text(""), note_result, "slow");
    EXPECT("blocked");
    struct coppice_actor others[] = {{echo, NULL, mailbox, false},
                                     {echo, NULL, coppice_mailbox_new_blocking(runtime), false}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        coppice_send(&others[i], coppice_text("runs"), note_result, "other");
        EXPECT("other runs");
    }
    gate_open();
    EXPECT("slow through");
}

static void a_pool_that_gets_no_thread_stops_without_waiting_to_drain(UNUSED void **state)
{
    if (is_invoker())
        return;
    options.drain_ms = 3600 * 1000;
    begin();
    pthread_attr_t usual, impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
    pthread_setattr_default_np(&impossible);
    struct coppice_actor blocking = {echo, NULL, coppice_mailbox_new_blocking(runtime), false};
    coppice_send(&blocking, coppice_text(""), note_result, "blocking");
    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&usual);
    pthread_attr_destroy(&impossible);
    assert_int_equal(stage_close(), -EAGAIN);
    EXPECT("blocking ECANCELED");
}

static int library_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        count += fgets(name, sizeof name, file) && !strncmp(name, "coppice-", 8);
        fclose(file);
    }
    closedir(tasks);
    return count;
}

static void threads_are_those_of_the_mode_and_a_pool_of_fixed_size(UNUSED void **state)
{
    static const int of_mode[] = {[COPPICE_SHARED] = 1,
                                  [COPPICE_SHARED_NETWORK] = 2,
                                  [COPPICE_DEDICATED] = 3,
                                  [COPPICE_INVOKER] = 0};
    options.blocking_threads = 2;
    /* An earlier test's thread can be listed for a moment after it was joined. */
    while (library_threads() > 0)
        sched_yield();
    begin();
    assert_int_equal(library_threads(), of_mode[options.threading]);
    if (is_invoker())
        return;
    for (int i = 0; i < 10; i++) {
        struct coppice_mailbox *own = coppice_mailbox_new_blocking(runtime);
        run_on(own, block_at_the_gate, NULL);
        coppice_mailbox_free(own);
    }
    EXPECT("blocked", "blocked");
    assert_int_equal(library_threads(), of_mode[options.threading] + 2);
    for (int i = 2; i < 10; i++) {
        gate_open();
        EXPECT("blocked");
    }
}

enum { SENDERS = 3, SENDS = 3000 };

static void *send_numbers(void *context)
{
    struct sequence *sequence = context;
    while (sequence->sent < SENDS)
        send_number(sequence);
    return NULL;
}

static void a_mailbox_keeps_each_senders_order(UNUSED void **state)
{
    if (is_invoker())
        skip();
    begin();
    struct coppice_mailbox *shared = coppice_mailbox_new_blocking(runtime);
    struct sequence sequences[SENDERS];
    pthread_t threads[SENDERS];
    for (int i = 0; i < SENDERS; i++) {
        sequences[i] = (struct sequence){.mailbox = shared};
        assert_int_equal(pthread_create(&threads[i], NULL, send_numbers, &sequences[i]), 0);
    }
    for (int i = 0; i < SENDERS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(stage_close(), 0);
    for (int i = 0; i < SENDERS; i++) {
        assert_int_equal(sequences[i].received, SENDS);
        assert_int_equal(sequences[i].out_of_order, 0);
    }
}

static void a_full_mailbox_refuses_until_it_has_run(UNUSED void **state)
{
    static char megabyte[1024 * 1024];
    stage_open();
    struct coppice_message *kept;
    struct coppice_actor actor = {answer_by_request, &kept, coppice_mailbox_new(runtime), false};
    for (int i = 0; i < 64; i++)
        assert_int_equal(coppice_send(&actor, coppice_data(megabyte, sizeof megabyte),
                                      i == 63 ? note_result : NULL, "last"),
                         0);
    assert_int_equal(coppice_send(&actor, coppice_text("more"), note_result, "no"), -EAGAIN);
    stage_start();
    EXPECT("last ");
    assert_int_equal(coppice_send(&actor, coppice_text("more"), note_result, "room"), 0);
    EXPECT("room ");
}

static void timers_run_in_order_unless_cancelled(UNUSED void **state)
{
    stage_open();
    int64_t ids[64];
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = coppice_after(runtime, i * 37 % 64, note_text, "cancelled");
    coppice_after(runtime, UINT64_MAX, note_text, "never");
    int64_t first = coppice_after(runtime, 0, note_text, "first");
    coppice_after(runtime, 10, note_text, "second");
    coppice_after(runtime, 70, note_text, "third");
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(coppice_cancel(runtime, ids[i * 5 % 64]), 0);
    stage_start();
    EXPECT("first", "second", "third");
    assert_int_equal(coppice_cancel(runtime, first), -ENOENT);
    assert_int_equal(coppice_every(runtime, 0, note_text, ""), -EINVAL);
}

struct ticker {
    int64_t id;
    int ticks;
};

static void tick_thrice(void *context)
{
    struct ticker *ticker = context;
    note("tick %d", ++ticker->ticks);
    if (ticker->ticks == 3 && coppice_cancel(runtime, ticker->id) == 0)
        coppice_after(runtime, 10, note_text, "quiet");
}

static void a_periodic_timer_can_cancel_itself(UNUSED void **state)
{
    stage_open();
    static struct ticker ticker;
    ticker = (struct ticker){coppice_every(runtime, 1, tick_thrice, &ticker), 0};
    stage_start();
    EXPECT("tick 1", "tick 2", "tick 3", "quiet");
}

static void misuse_the_runtime(UNUSED struct coppice_message *message, UNUSED void *context)
{
    note("close %d", coppice_close(runtime) == -EDEADLK);
    note("step %d", coppice_step(runtime) == (is_invoker() ? -EDEADLK : -ENOTSUP));
    note("run %d", coppice_run(runtime) == -EBUSY);
    note("serve %d", coppice_serve(runtime, &(struct coppice_actor){.handler = echo}) == -EBUSY);
}

static void misuse_is_refused(UNUSED void **state)
{
    run_on(begin(), misuse_the_runtime, NULL);
    EXPECT("close 1", "step 1", "run 1", "serve 1");
    assert_null(coppice_open(&(struct coppice_options){.threading = (enum coppice_threading)9}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGE_TEST(a_send_on_the_same_mailbox_is_a_call),
        STAGE_TEST(a_send_to_another_mailbox_is_answered_later),
        STAGE_TEST(immutable_actors_and_safe_handlers_are_called_from_anywhere),
        STAGE_TEST(an_immutable_actor_sends_only_to_its_own_kind),
        STAGE_TEST(a_deep_chain_keeps_the_stack_and_the_order),
        STAGE_TEST(sends_that_wait_for_the_stack_are_not_overtaken),
        STAGE_TEST(every_message_gets_one_answer),
        STAGE_TEST(a_blocked_actor_stalls_no_other),
        STAGE_TEST(a_pool_that_gets_no_thread_stops_without_waiting_to_drain),
        STAGE_TEST(threads_are_those_of_the_mode_and_a_pool_of_fixed_size),
        STAGE_TEST(a_mailbox_keeps_each_senders_order),
        STAGE_TEST(a_full_mailbox_refuses_until_it_has_run),
        STAGE_TEST(timers_run_in_order_unless_cancelled),
        STAGE_TEST(a_periodic_timer_can_cancel_itself),
        STAGE_TEST(misuse_is_refused),
    };
    return stage_run(tests, COUNT_OF(tests), false);
}
