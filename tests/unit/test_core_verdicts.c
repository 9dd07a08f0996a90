/* What a run proves: min_uptime, flapping, a roll's takeover, and who is to blame. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "support/story.h"

#define PLAIN "[worker:a]|ready=spawn"
#define ROLLED "[worker:web]|listen=tcp:8000[worker:user]|requires=web"

static const char *tell(struct story *story, enum event_kind kind, const char *name, int signal)
{
    return story_post(story, (struct event){.kind = kind,
                                            .launch = node_launch(story_node(story, name)).number,
                                            .status.signal = signal,
                                            .failure = FAILURE_HEALTH});
}

static bool flaps(const struct story *story, const char *name)
{
    return node_is_flapping(story_node(story, name), story->now);
}

static void a_start_succeeds_once_the_process_has_lasted(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|min_uptime=3s[group:g]" PLAIN "|group=g");
    assert_string_equal(story_command(story, COMMAND_RESTART, "g"), "-a +a");
    assert_string_equal(story_wait(story, 2999), "");
    assert_string_equal(story_wait(story, 1), "ok");
    assert_true(tree_deadline(story->tree) == NO_DEADLINE);
    assert_string_equal(story_command(story, COMMAND_START, "a"), "ok");
}

static void every_command_that_starts_a_process_fails_if_it_ends_too_soon(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|ready=spawn");
    story_command(story, COMMAND_RESTART, "p");
    story_wait(story, 200);
    assert_string_equal(story_exit(story, "p.1", 0),
                        "error(p.1 exited with code 0 after 200ms, short of its min_uptime of 1s) "
                        "+p.1");
    assert_string_equal(story_scale(story, "p", 2), "+p.2");
    assert_memory_equal(story_exit(story, "p.2", 1), "error(p.2 exited with code 1", 28);
    assert_string_equal(story_reload(story, "[pool:p]|ready=spawn" PLAIN), "+a");
    assert_memory_equal(story_exit(story, "a", 1), "error(a exited with code 1", 26);
}

static void a_start_that_is_undone_before_min_uptime_has_failed(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN "|autostart=false");
    assert_string_equal(story_command(story, COMMAND_START, "a"), "+a");
    assert_string_equal(story_command(story, COMMAND_STOP, "a"), "-a error(a was stopped) ok");
}

static void a_quick_job_that_succeeds_and_stays_down_was_started_well(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN "|autostart=false|restart=transient");
    story_command(story, COMMAND_START, "a");
    assert_string_equal(story_exit(story, "a", 0), "ok");
}

static void a_start_fails_if_one_crashes_while_it_waits_for_another(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a][worker:b]");
    story->slow_to_start = " b ";
    story_command(story, COMMAND_RESTART, "");
    story_wait(story, 5000);
    assert_string_equal(story_exit(story, "a", 1), "error(a exited with code 1) +a");
}

static void a_group_is_not_ready_while_its_one_shot_has_failed(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " job ";
    story_boot(story, "[group:setup][worker:job]|group=setup|ready=exit|restart=temporary"
                      "[worker:web]|requires=setup");
    assert_string_equal(story_exit(story, "job", 1), "");
    assert_true(node_is_stuck(story_node(story, "web")));
    assert_string_equal(story_command(story, COMMAND_START, "job"), "+job");
    assert_string_equal(story_exit(story, "job", 0), "+web ok");
}

static void a_roll_with_nothing_to_replace_is_refused(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|restart=temporary");
    story_exit(story, "p.1", 1);
    assert_string_equal(story_command(story, COMMAND_ROLL, "p"),
                        "error(there is no running worker to replace; use `start`)");
}

static void a_good_run_is_followed_by_no_pause_and_a_crash_still_is(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN "|backoff=5s");
    for (int i = 0; i < 10; i++) {
        story_wait(story, 1000);
        assert_string_equal(story_exit(story, "a", 0), "+a");
    }
    assert_false(flaps(story, "a"));
    story_wait(story, 2000);
    assert_string_equal(story_exit(story, "a", 1), "");
}

static void a_backoff_that_always_resets_does_not_spin(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN "|min_uptime=0|backoff_reset=0");
    for (int i = 0; i < 10; i++) {
        assert_string_equal(story_exit(story, "a", i % 2), "");
        assert_string_equal(story_wait(story, 100), "+a");
    }
    story_wait(story, 100);
    assert_string_equal(story_exit(story, "a", 1), "+a");
}

static void three_setbacks_of_any_kind_in_five_minutes_are_flapping(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN "|backoff=0");
    story_exit(story, "a", 0);
    story_wait(story, 100000);
    story_exit(story, "a", 1);
    story_command(story, COMMAND_RESTART, "a");
    story_wait(story, 100000);
    assert_false(flaps(story, "a"));
    tell(story, EVENT_OVERGROWN, "a", 0);
    assert_true(flaps(story, "a") && node_end(story_node(story, "a"), 0)->began_flapping);
    story_wait(story, 99999);
    assert_true(flaps(story, "a"));
    story_wait(story, 1);
    assert_false(flaps(story, "a"));

    story_exit(story, "a", 1);
    assert_true(node_end(story_node(story, "a"), 0)->began_flapping);
    story_exit(story, "a", 1);
    assert_false(node_end(story_node(story, "a"), 0)->began_flapping);
    story_command(story, COMMAND_STOP, "a");
    assert_false(flaps(story, "a"));
}

static void a_process_is_on_trial_until_it_has_lasted(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN);
    assert_true(node_is_on_trial(story_node(story, "a"), story->now));
    story_exit(story, "a", 1);
    assert_true(node_is_on_trial(story_node(story, "a"), story->now));
    story_wait(story, 1000);
    assert_false(node_is_on_trial(story_node(story, "a"), story->now));
}

static void a_ready_newcomer_takes_over_however_the_old_process_ends(void **state)
{
    struct story *story = *state;
    story_boot(story, ROLLED);
    static const enum event_kind ends[] = {EVENT_EXITED, EVENT_FAILED, EVENT_OVERGROWN};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        assert_string_equal(story_command(story, COMMAND_ROLL, "web"), "+web");
        story_wait(story, 400);
        assert_string_equal(tell(story, ends[i], "web", SIGKILL), i ? "-web" : "");
        assert_string_equal(story_state(story, "web"), "running");
        assert_string_equal(story_wait(story, 599), "");
        assert_string_equal(story_wait(story, 1), "ok");
    }
}

static void an_unready_newcomer_takes_over_and_must_still_prove_itself(void **state)
{
    struct story *story = *state;
    story_boot(story, ROLLED);
    story->slow_to_start = " web ";
    story_command(story, COMMAND_ROLL, "web");
    assert_string_equal(story_exit(story, "web", 1), "-user");
    assert_string_equal(story_state(story, "web"), "starting");
    assert_string_equal(story_ready(story, "web"), "+user");
    assert_memory_equal(story_exit(story, "web", 3), "-user error(web exited with code 3", 34);
}

static const struct cause *blame_after(struct story *story, int sent, uint64_t ms, int killer)
{
    tell(story, EVENT_SIGNALLED, "a", sent);
    story_wait(story, ms);
    tell(story, EVENT_EXITED, "a", killer);
    return node_end(story_node(story, "a"), 0)->cause->because;
}

static void an_operator_is_blamed_only_for_an_end_that_their_signal_explains(void **state)
{
    struct story *story = *state;
    story_boot(story, PLAIN "|backoff=0");
    assert_string_equal(blame_after(story, SIGKILL, 0, SIGKILL)->text,
                        "an operator sent SIGKILL to a");
    assert_string_equal(blame_after(story, SIGTERM, 3000, 0)->text,
                        "an operator sent SIGTERM to a, 3s earlier");
    assert_null(blame_after(story, SIGHUP, 3000, 0));
    assert_null(blame_after(story, SIGHUP, 0, SIGKILL));
    assert_null(blame_after(story, SIGTERM, 60000, 0));
}

static void an_order_for_the_shutdown_holds_up_no_other_stop(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|stop_order=reverse_at_shutdown[worker:a]"
                      "[group:g]|stop_order=together[worker:b]|group=g[worker:c]|group=g");
    story->slow_to_stop = " a b c ";
    assert_string_equal(story_command(story, COMMAND_RESTART, ""), "-a -b -c");
    story_exit(story, "a", 0);
    story_exit(story, "b", 0);
    assert_string_equal(story_exit(story, "c", 0), "+a +b +c ok");
    assert_string_equal(story_post(story, (struct event){.kind = EVENT_SHUTDOWN}), "-b -c");
    assert_string_equal(story_exit(story, "c", 0), "");
    assert_string_equal(story_exit(story, "b", 0), "-a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(a_start_succeeds_once_the_process_has_lasted),
        STORY_TEST(every_command_that_starts_a_process_fails_if_it_ends_too_soon),
        STORY_TEST(a_start_that_is_undone_before_min_uptime_has_failed),
        STORY_TEST(a_quick_job_that_succeeds_and_stays_down_was_started_well),
        STORY_TEST(a_start_fails_if_one_crashes_while_it_waits_for_another),
        STORY_TEST(a_group_is_not_ready_while_its_one_shot_has_failed),
        STORY_TEST(a_roll_with_nothing_to_replace_is_refused),
        STORY_TEST(a_good_run_is_followed_by_no_pause_and_a_crash_still_is),
        STORY_TEST(a_backoff_that_always_resets_does_not_spin),
        STORY_TEST(three_setbacks_of_any_kind_in_five_minutes_are_flapping),
        STORY_TEST(a_process_is_on_trial_until_it_has_lasted),
        STORY_TEST(a_ready_newcomer_takes_over_however_the_old_process_ends),
        STORY_TEST(an_unready_newcomer_takes_over_and_must_still_prove_itself),
        STORY_TEST(an_operator_is_blamed_only_for_an_end_that_their_signal_explains),
        STORY_TEST(an_order_for_the_shutdown_holds_up_no_other_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
