/* Strategies, limits, backoff, links and critical workers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "core/forecast.h"
#include "support/story.h"

static void pauses_double_up_to_the_longest_and_reset_after_steady_running(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|backoff=100ms..1s");
    assert_string_equal(story_exit(story, "a", 1), "+a");
    static const uint64_t least[] = {100, 200, 400, 800, 800, 800};
    static const uint64_t most[] = {120, 240, 480, 960, 1000, 1000};
    for (size_t i = 0; i < COUNT_OF(least); i++) {
        assert_string_equal(story_exit(story, "a", 1), "");
        assert_string_equal(story_state(story, "a"), "backoff");
        assert_in_range(tree_deadline(story->tree) - story->now, least[i], most[i]);
        assert_string_equal(story_wait(story, 1000), "+a");
    }
    story_wait(story, 10000);
    assert_string_equal(story_exit(story, "a", 1), "+a");
    assert_int_equal(story_node(story, "a")->restarts, 8);
    assert_true(tree_deadline(story->tree) == NO_DEADLINE);
}

static void restarts_age_out_of_the_period(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|max_restarts=1|max_seconds=10|backoff=0[worker:a]");
    assert_string_equal(story_exit(story, "a", 1), "+a");
    story_wait(story, 10001);
    assert_string_equal(story_exit(story, "a", 1), "+a");
    story_wait(story, 9000);
    assert_string_equal(story_exit(story, "a", 1), "");
    assert_int_equal(story->exit_code, 1);
}

static void a_group_stops_its_members_before_its_parent_reacts(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|strategy=one_for_all[group:g]|max_restarts=0"
                      "[worker:a]|group=g[worker:b]|group=g[worker:c]");
    assert_string_equal(story_exit(story, "a", 1), "-b -c +a +b +c");
}

static void a_strategy_pauses_once_for_all_its_members(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|strategy=one_for_all[worker:a][worker:b]");
    assert_string_equal(story_exit(story, "b", 1), "-a +a +b");
    assert_string_equal(story_exit(story, "b", 1), "-a");
    assert_string_equal(story_state(story, "a"), "backoff");
    assert_string_equal(story_command(story, COMMAND_START, "b"), "+a +b ok");
}

static void a_failed_start_spares_a_temporary_member_that_has_yet_to_run(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " a ";
    story_boot(story, "[supervisor]|strategy=one_for_all[worker:a][worker:b]|restart=temporary");
    story->slow_to_start = NULL;
    assert_string_equal(story_exit(story, "a", 0), "+a +b");
}

static void a_ready_timeout_is_a_crash_and_a_deaf_process_is_killed_then_passed_over(void **state)
{
    struct story *story = *state;
    story->slow_to_start = story->slow_to_stop = " a ";
    story_boot(story, "[worker:a]|ready_timeout=20s|stop_timeout=2s|restart=transient");
    assert_string_equal(story_wait(story, 20000), "-a");
    assert_string_equal(story_wait(story, 2000), "!a");
    assert_string_equal(story_wait(story, 4999), "");
    assert_string_equal(story_wait(story, 1), "+a");
    assert_string_equal(node_end(story_node(story, "a"), 0)->cause->text,
                        "a did not get ready: its ready_timeout of 20s passed");
}

static void links_charge_a_group_once_and_all_are_down_before_any_returns(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|max_restarts=1[worker:a][worker:b]|links=a[worker:c]|links=b"
                      "[worker:t]|links=a,c|trap_exit=true");
    story->slow_to_stop = " c ";
    assert_string_equal(story_exit(story, "a", 3), "t<a code=3 t<c link=b -b -c");
    assert_string_equal(story_exit(story, "c", 0), "+a +b +c");
    assert_true(node_end(story_node(story, "c"), 0)->abnormal);
    assert_int_equal(story->exit_code, -1);
}

static void a_normal_end_and_an_operator_spread_nothing(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a][worker:b]|links=a");
    assert_string_equal(story_exit(story, "a", 0), "+a");
    assert_string_equal(story_command(story, COMMAND_RESTART, "a"), "-a +a ok");
}

static void a_link_made_at_run_time_ends_with_its_maker(void **state)
{
    struct story *story = *state;
    story_boot(story, "[supervisor]|backoff=0[worker:a][worker:b]");
    uint64_t launch = node_launch(story_node(story, "a")).number;
    story_post(story, (struct event){.kind = EVENT_LINK, .launch = launch, .name = "b"});
    assert_string_equal(story_exit(story, "b", 1), "-a +b +a");
    assert_string_equal(story_exit(story, "b", 1), "+b");
}

static void a_critical_worker_returns_with_a_sibling_but_its_own_end_stops_the_tree(void **state)
{
    struct story *story = *state;
    story_boot(story,
               "[supervisor]|strategy=one_for_all[worker:a][worker:b]|critical=true[worker:c]");
    assert_string_equal(story_exit(story, "a", 1), "-c -b +a +b +c");
    assert_string_equal(story_exit(story, "b", 42), "-c -a");
    assert_int_equal(story->exit_code, 42);
}

static void a_critical_worker_that_can_never_start_stops_the_tree(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " m ";
    story_boot(
        story,
        "[worker:m]|ready=exit|restart=temporary[worker:app]|critical=true|after=m[worker:x]");
    assert_string_equal(story_exit(story, "m", 7), "-x");
    assert_int_equal(story->exit_code, 1);
}

static void a_pool_that_escalates_returns_whole_at_the_same_size(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|size=1|strategy=escalate");
    assert_string_equal(story_scale(story, "p", 3), "+p.2 +p.3 ok");
    assert_string_equal(story_exit(story, "p.3", 1), "-p.1 -p.2 +p.1 +p.2 +p.3");
}

static void periodic_runs_keep_their_rhythm_and_never_overlap(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " job ";
    story_boot(story, "[worker:job]|ready=exit|every=10s");
    assert_string_equal(story_wait(story, 25000), "");
    assert_string_equal(story_exit(story, "job", 0), "");
    assert_string_equal(story_wait(story, 4999), "");
    assert_string_equal(story_wait(story, 1), "+job");
    assert_int_equal(story_node(story, "job")->restarts, 0);
}

static void a_forecast_tells_what_would_happen_and_touches_nothing(void **state)
{
    struct story *story = *state;
    story_boot(story,
               "[worker:db][worker:web]|requires=db[worker:once]|links=db|restart=temporary");
    forecast steps = {0};
    assert_true(forecast_death(story->tree, "db", story->now, &steps));
    struct buf text = {0};
    VEC_EACH (step, &steps)
        buf_printf(&text, "%s %s; ", step->name, forecast_kind_name(step->kind));
    assert_string_equal(buf_text(&text),
                        "db dies; once stops; web stops; db starts; web starts; once stays_down; ");
    buf_free(&text);
    forecast_free(&steps);
    assert_string_equal(story_state(story, "once"), "running");
    assert_string_equal(story_exit(story, "db", 1), "-once -web +db +web");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(pauses_double_up_to_the_longest_and_reset_after_steady_running),
        STORY_TEST(restarts_age_out_of_the_period),
        STORY_TEST(a_group_stops_its_members_before_its_parent_reacts),
        STORY_TEST(a_strategy_pauses_once_for_all_its_members),
        STORY_TEST(a_failed_start_spares_a_temporary_member_that_has_yet_to_run),
        STORY_TEST(a_ready_timeout_is_a_crash_and_a_deaf_process_is_killed_then_passed_over),
        STORY_TEST(links_charge_a_group_once_and_all_are_down_before_any_returns),
        STORY_TEST(a_normal_end_and_an_operator_spread_nothing),
        STORY_TEST(a_link_made_at_run_time_ends_with_its_maker),
        STORY_TEST(a_critical_worker_returns_with_a_sibling_but_its_own_end_stops_the_tree),
        STORY_TEST(a_critical_worker_that_can_never_start_stops_the_tree),
        STORY_TEST(a_pool_that_escalates_returns_whole_at_the_same_size),
        STORY_TEST(periodic_runs_keep_their_rhythm_and_never_overlap),
        STORY_TEST(a_forecast_tells_what_would_happen_and_touches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
