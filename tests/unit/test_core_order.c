/* Dependencies, and what operators ask for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "support/story.h"

static void order_carries_across_a_finished_one_shot(void **state)
{
    struct story *story = *state;
    assert_string_equal(
        story_boot(story,
                   "[worker:web]|requires=fill[worker:fill]|ready=exit|requires=db[worker:db]"),
        "+db +fill +web");
    assert_string_equal(story_exit(story, "db", 1), "+db");
    story->slow_to_stop = " web ";
    assert_string_equal(story_post(story, (struct event){.kind = EVENT_SHUTDOWN}), "-web");
    assert_string_equal(story_exit(story, "web", 0), "-db");
    assert_int_equal(story->exit_code, 0);
}

static void a_shutdown_that_cuts_a_reload_short_says_so_once(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]");
    story->slow_to_start = " b ";
    assert_string_equal(story_reload(story, "[worker:a][worker:b]"), "+b");
    assert_non_null(strstr(story_post(story, (struct event){.kind = EVENT_ABORT}),
                           "error(Coppice is shutting down: no reason was given)"));
}

static void what_requires_a_worker_returns_uncharged_even_if_temporary(void **state)
{
    struct story *story = *state;
    story_boot(
        story,
        "[worker:db][group:g]|max_restarts=0[worker:web]|group=g|requires=db|restart=temporary");
    assert_string_equal(story_exit(story, "db", 1), "-web +db +web");
    assert_int_equal(story_node(story, "web")->restarts, 0);
    const struct cause *cause = node_end(story_node(story, "web"), 0)->cause;
    assert_string_equal(cause->text, "web requires db");
    assert_string_equal(cause->because->text, "db exited with code 1");
}

static void staggered_members_launch_in_order_without_waiting_and_stop_in_reverse(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    assert_string_equal(
        story_boot(story, "[supervisor]|start=staggered[worker:a][pool:p]|size=2[worker:c]"),
        "+a +p.1 +p.2 +c");
    assert_string_equal(story_command(story, COMMAND_RESTART, ""),
                        "-c -p.1 -p.2 -a +a +p.1 +p.2 +c");
}

static void a_lone_restart_ignores_order(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|start=sequential[worker:a][worker:b]|after=a");
    story->slow_to_start = " a ";
    assert_string_equal(story_exit(story, "a", 1), "+a");
    assert_string_equal(story_exit(story, "b", 1), "+b");
}

static void a_lone_restart_does_not_wait_for_an_unrelated_stop(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|start=sequential[worker:a][worker:b]|after=a");
    story->slow_to_stop = " b ";
    assert_string_equal(story_command(story, COMMAND_STOP, "b"), "-b");
    assert_string_equal(story_exit(story, "a", 1), "+a");
}

static void a_group_stays_ready_unless_it_restarts_as_a_whole(void **state)
{
    struct story *story = *state;
    story_boot(story, "[group:g][worker:a]|group=g[group:h]|strategy=one_for_all[worker:b]|group=h"
                      "[worker:web]|requires=g,h");
    assert_string_equal(story_exit(story, "a", 1), "+a");
    assert_string_equal(story_exit(story, "b", 1), "-web +b +web");
}

static void boot_starts_what_is_required_and_passes_over_what_is_not(void **state)
{
    struct story *story = *state;
    assert_string_equal(story_boot(story,
                                   "[group:g]|autostart=false[worker:a]|group=g[worker:b]|group=g"
                                   "[worker:c]|autostart=false[worker:web]|requires=b|after=c"),
                        "+b +web");
    assert_false(node_is_down(story_node(story, "a")));
    assert_string_equal(story_command(story, COMMAND_START, "g"), "+a ok");
}

static void what_an_operator_stops_stays_stopped(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|strategy=one_for_all[worker:a][worker:b][worker:c]");
    assert_string_equal(story_command(story, COMMAND_STOP, "b"), "-b ok");
    assert_true(node_is_down(story_node(story, "b")));
    assert_string_equal(story_exit(story, "a", 1), "-c +a +c");
    assert_string_equal(story_command(story, COMMAND_RESTART, ""), "-c -a +a +c ok");
    assert_string_equal(story_command(story, COMMAND_START, ""), "+b ok");
}

static void starting_one_worker_of_a_stopped_tree_starts_only_what_it_needs(void **state)
{
    struct story *story = *state;
    story_boot(story,
               "[worker:db][worker:m]|ready=exit|requires=db[worker:web]|requires=m[worker:x]");
    story_command(story, COMMAND_STOP, "");
    assert_string_equal(story_command(story, COMMAND_START, "web"), "+web +db ok");
    assert_string_equal(story_state(story, "x"), "stopped");
}

static void start_fails_at_the_first_failed_attempt_of_what_it_waits_for(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    story_boot(story, "[worker:a][worker:b]|after=a|autostart=false");
    assert_string_equal(story_command(story, COMMAND_START, "b"), "");
    assert_string_equal(story_exit(story, "a", 2),
                        "error(a exited with code 2 before it was ready) +a");
}

static void start_fails_at_once_when_nothing_would_ever_let_it_go_on(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:m]|ready=exit|autostart=false[worker:a]|after=m[worker:b]|after=a");
    assert_string_equal(story_command(story, COMMAND_START, "b"),
                        "error(b starts after a, and so waits for m, which has not been started)");
    assert_string_equal(story_command(story, COMMAND_START, "m"), "+m +a ok +b");
}

static void a_one_shot_that_finishes_while_waiting_to_be_stopped_is_done(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:db][worker:m]|ready=exit|requires=db[worker:x]|after=m|requires=db");
    story->slow_to_start = " m ";
    story->slow_to_stop = " x ";
    story_command(story, COMMAND_START, "m");
    assert_string_equal(story_exit(story, "db", 1), "-x");
    assert_string_equal(story_exit(story, "m", 0), "ok");
    assert_string_equal(story_exit(story, "x", 0), "+db +x");
}

static void starting_a_one_shot_succeeds_only_once_what_it_left_is_gone(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:m]|ready=exit|autostart=false");
    story->leaving_children = " m ";
    assert_string_equal(story_command(story, COMMAND_START, "m"), "+m");
    assert_string_equal(story_post(story, (struct event){.kind = EVENT_GONE, .launch = 1}), "ok");
    assert_string_equal(story_state(story, "m"), "done");
}

static void an_idle_pool_starts_on_demand_and_keeps_what_requires_it(void **state)
{
    struct story *story = *state;
    assert_string_equal(
        story_boot(story,
                   "[pool:p]|protocol=lines|on_demand=true[worker:w]|requires=p|autostart=false"),
        "");
    assert_string_equal(story_state(story, "p.1"), "idle");
    assert_string_equal(story_command(story, COMMAND_START, "w"), "+p.1 +w ok");
    assert_string_equal(story_post(story, (struct event){.kind = EVENT_IDLE, .name = "p"}), "-p.1");
    assert_string_equal(story_post(story, (struct event){.kind = EVENT_DEMAND, .name = "p"}),
                        "+p.1");
}

static void a_long_chain_starts_and_stops_without_recursion(void **state)
{
    struct story *story = *state;
    enum { LENGTH = 10000 };
    struct buf ini = {0};
    buf_puts(&ini, "[worker:w0]");
    for (int i = 1; i < LENGTH; i++)
        buf_printf(&ini, "[worker:w%d]|requires=w%d", i, i - 1);
    story_boot(story, buf_text(&ini));
    buf_free(&ini);
    assert_memory_equal(story_exit(story, "w0", 1), "-w9999 -w9998 ", 14);
    assert_string_equal(story_state(story, "w9999"), "running");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(order_carries_across_a_finished_one_shot),
        STORY_TEST(a_shutdown_that_cuts_a_reload_short_says_so_once),
        STORY_TEST(what_requires_a_worker_returns_uncharged_even_if_temporary),
        STORY_TEST(staggered_members_launch_in_order_without_waiting_and_stop_in_reverse),
        STORY_TEST(a_lone_restart_ignores_order),
        STORY_TEST(a_lone_restart_does_not_wait_for_an_unrelated_stop),
        STORY_TEST(a_group_stays_ready_unless_it_restarts_as_a_whole),
        STORY_TEST(boot_starts_what_is_required_and_passes_over_what_is_not),
        STORY_TEST(what_an_operator_stops_stays_stopped),
        STORY_TEST(starting_one_worker_of_a_stopped_tree_starts_only_what_it_needs),
        STORY_TEST(start_fails_at_the_first_failed_attempt_of_what_it_waits_for),
        STORY_TEST(start_fails_at_once_when_nothing_would_ever_let_it_go_on),
        STORY_TEST(a_one_shot_that_finishes_while_waiting_to_be_stopped_is_done),
        STORY_TEST(starting_a_one_shot_succeeds_only_once_what_it_left_is_gone),
        STORY_TEST(an_idle_pool_starts_on_demand_and_keeps_what_requires_it),
        STORY_TEST(a_long_chain_starts_and_stops_without_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
