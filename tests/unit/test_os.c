/* The parts of os/ and of probing that need no running tree. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <errno.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/hash.h"
#include "daemon/launch/probe.h"
#include "keeper/relay.h"
#include "os/endpoint.h"
#include "os/lock.h"
#include "os/mark.h"
#include "os/notify.h"
#include "os/user.h"

static const struct rlimit no_limit = {RLIM64_INFINITY, RLIM64_INFINITY};

static void a_mark_names_its_worker_to_its_own_tree_only(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        uint64_t tree = hash_mix(random_below(&seed, UINT64_MAX)), other = hash_mix(tree);
        int pid = 2 + (int)random_below(&seed, (1 << 22) - 2);
        struct rlimit mark = mark_make(tree, pid, no_limit);
        assert_int_equal(mark_decode(tree, mark), pid);
        assert_int_equal(mark_decode(other, mark), 0);
        assert_true(mark.rlim_max == RLIM64_INFINITY);
    }
    assert_int_equal(mark_decode(UINT64_MAX, no_limit), 0);
    assert_int_equal(mark_decode(0, (struct rlimit){1024, 4096}), 0);
}

static void nested_trees_keep_the_outermost_mark(void **state)
{
    (void)state;
    struct rlimit mark = mark_make(1, 100, no_limit);
    for (int depth = 1; depth < 7; depth++) {
        uint64_t tree = UINT64_MAX - (uint64_t)depth;
        mark = mark_make(tree, 100 + depth, mark);
        assert_true(mark.rlim_cur <= mark.rlim_max);
        assert_int_equal(mark_decode(tree, mark), 100 + depth);
        assert_int_equal(mark_decode(1, mark), 100);
    }
}

/* Signal 0 sends nothing, so even a broken guard harms nobody. */
static void init_ourselves_and_everyone_cannot_be_signalled(void **state)
{
    (void)state;
    for (int pid = -1; pid <= 1; pid++) {
        assert_int_equal(signal_child(pid, 0), -EINVAL);
        assert_int_equal(signal_group(pid, 0), -EINVAL);
        assert_int_equal(proc_signal(&(struct process){.pid = pid}, 0), -EINVAL);
    }
    assert_int_equal(signal_group(getpgrp(), 0), -EINVAL);
}

static void a_reused_pid_is_not_signalled(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    int pid = fork();
    if (pid == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], &(char){0}, 1));
    }
    process_list family = {0};
    proc_list_family(getpid(), &family);
    assert_int_equal(family.count, 2);
    struct process child = family.items[1];
    assert_int_equal(child.pid, pid);
    assert_int_equal(proc_signal(&child, 0), 0);
    child.started--;
    assert_int_equal(proc_signal(&child, 0), -ESRCH);
    VEC_FREE(&family);
    close(ends[0]);
    close(ends[1]);
    waitpid(pid, NULL, 0);
}

static void a_process_name_cannot_confuse_the_stat_reader(void **state)
{
    (void)state;
    struct process process;
    assert_true(proc_parse_stat("70 (a) Z 1 (b) S 5 6 7 0 -1 0 0 0 0 0 100 200 0 100 20 0 3 0 99 0 "
                                "2 0 0 0 0 0 0 0 1 0 16384",
                                &process));
    assert_string_equal(process.name, "a) Z 1 (b");
    assert_true(proc_handles(&process, SIGHUP) && proc_handles(&process, SIGTERM));
    assert_false(proc_handles(&process, SIGINT));
    assert_false(proc_is_born_after(&process, proc_moment(-1)));
    assert_int_equal(process.state, 'S');
    assert_int_equal(process.parent, 5);
    assert_int_equal(process.session, 7);
    assert_int_equal(process.threads, 3);
    assert_int_equal(process.started, 99);
    assert_int_equal(process.cpu_ms, 300000 / sysconf(_SC_CLK_TCK));
    assert_int_equal(process.resident_bytes, 2 * sysconf(_SC_PAGESIZE));
    assert_false(proc_parse_stat("70 (a) S 5 6", &process));
    assert_false(proc_parse_stat("70 (a)", &process));
}

static void notifications_are_read_by_whole_lines(void **state)
{
    (void)state;
    static const char text[] = "STATUS=one\nWATCHDOG=1\n\nSTATUS=READY=1\nREADY=1";
    struct notification all = notify_parse(text, sizeof text);
    assert_true(all.is_ready && all.is_alive && !all.is_hung);
    assert_int_equal(all.status_length, strlen("READY=1"));
    for (size_t size = 0; size < strlen(text); size++)
        assert_false(notify_parse(text, size).is_ready);

    static const char times[] = "EXTEND_TIMEOUT_USEC=1001\nWATCHDOG_USEC=0\nSTOPPING=1";
    all = notify_parse(times, strlen(times));
    assert_true(all.extend_ms == 2 && all.watchdog_ms == UINT64_MAX && all.is_stopping);
    static const char bad[] =
        "WATCHDOG_USEC=\nWATCHDOG_USEC=-1\nEXTEND_TIMEOUT_USEC=18446744073709551616";
    all = notify_parse(bad, strlen(bad));
    assert_true(!all.extend_ms && !all.watchdog_ms);
}

static void an_http_status_needs_its_whole_line_start(void **state)
{
    (void)state;
    static const char line[] = "HTTP/1.1 302 Found";
    for (size_t size = 0; size < sizeof line; size++)
        assert_int_equal(http_status(line, size), size < 12 ? 0 : 302);
    assert_int_equal(http_status("HTTP/1.1 000", 12), -1);
    assert_int_equal(http_status("HTTP/1.1 2x0", 12), -1);
    assert_int_equal(http_status("-ERR", 4), -1);

    static const char hinted[] =
        "HTTP/1.1 100 Go\n\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 503";
    for (size_t size = 0; size < sizeof hinted; size++)
        assert_int_equal(http_status(hinted, size), size < strlen(hinted) ? 0 : 503);
}

static void a_lookup_on_a_thread_answers_through_its_descriptor(void **state)
{
    (void)state;
    struct endpoints found;
    assert_false(endpoints_parse(&found, "db.invalid", 80));
    int fd = endpoints_resolve_later("localhost", 80);
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 30000), 1);
    assert_int_equal(read(fd, &found, sizeof found), sizeof found);
    assert_int_equal(found.items[0].any.sa_family, AF_INET);
    close(fd);
}

static void a_lock_follows_the_place_and_not_its_spelling(void **state)
{
    (void)state;
    assert_true(lock_identity("/tmp/../tmp/no/such") == lock_identity("/tmp/no/such"));
    assert_true(lock_identity("/tmp/no/such") != lock_identity("/tmp/no/other"));
}

static void the_relay_keeps_order_past_a_full_socket(void **state)
{
    (void)state;
    enum { COUNT = 100000 };
    int ends[2], heard = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct relay sender = {.fd = ends[0]}, receiver = {.fd = ends[1]};
    for (int i = 0; i < COUNT; i++)
        relay_queue(&sender, (struct relay_message){RELAY_GONE, .pid = i});
    while (heard < COUNT) {
        relay_flush(&sender);
        assert_true(relay_fill(&receiver));
        for (struct relay_message message; relay_next(&receiver, &message);)
            assert_int_equal(message.pid, heard++);
    }
    assert_int_equal(heard, COUNT);
    relay_close(&sender);
    assert_false(relay_fill(&receiver));
    relay_close(&receiver);
}

static void an_account_is_looked_up_once_in_each_epoch(void **state)
{
    (void)state;
    struct users users = {0};
    struct buf error = {0};
    struct user *first = user_find(&users, 1, "root", &error);
    struct user *again = user_find(&users, 1, "root", &error);
    struct user *later = user_find(&users, 2, "root", &error);
    assert_ptr_equal(first, again);
    assert_ptr_not_equal(first, later);
    assert_null(user_find(&users, 2, "no such user", &error));
    users_clear(&users);
    assert_string_equal(first->name, "root");
    assert_string_equal(later->name, "root");
    user_release(first);
    user_release(again);
    user_release(later);
    buf_free(&error);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mark_names_its_worker_to_its_own_tree_only),
        cmocka_unit_test(nested_trees_keep_the_outermost_mark),
        cmocka_unit_test(init_ourselves_and_everyone_cannot_be_signalled),
        cmocka_unit_test(a_reused_pid_is_not_signalled),
        cmocka_unit_test(a_process_name_cannot_confuse_the_stat_reader),
        cmocka_unit_test(notifications_are_read_by_whole_lines),
        cmocka_unit_test(an_http_status_needs_its_whole_line_start),
        cmocka_unit_test(a_lookup_on_a_thread_answers_through_its_descriptor),
        cmocka_unit_test(a_lock_follows_the_place_and_not_its_spelling),
        cmocka_unit_test(an_account_is_looked_up_once_in_each_epoch),
        cmocka_unit_test(the_relay_keeps_order_past_a_full_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
