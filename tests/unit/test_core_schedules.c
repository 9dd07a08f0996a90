/* Jobs that run by the wall clock, and periodic ones that wait for their turn. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/calendar.h"
#include "support/story.h"

#define JOB "[worker:job]|ready=exit|timezone=UTC|schedule="
#define MINUTE INT64_C(60000)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* At midnight, UTC. */
static const char *boot(struct story *story, const char *ini)
{
    story->wall_lead = (uint64_t)(days_from_date((struct date){2027, 1, 4}) * DAY) - story->now;
    story->slow_to_start = " job job.1 job.2 ";
    return story_boot(story, ini);
}

static const char *step_clock(struct story *story, int64_t ms)
{
    story->wall_lead += (uint64_t)ms;
    return story_post(story, (struct event){.kind = EVENT_TICK});
}

static void assert_runs_in(struct story *story, uint64_t ms)
{
    assert_int_equal(tree_deadline(story->tree), story->now + ms);
    assert_string_equal(story_wait(story, ms), "+job");
    assert_string_equal(story_exit(story, "job", 0), "");
}

static void it_runs_at_its_turns_and_holds_nothing_up(void **state)
{
    struct story *story = *state;
    assert_string_equal(
        boot(story, "[supervisor]|start=sequential" JOB "0 3 * * *[worker:b]|requires=job"), "+b");
    assert_string_equal(story_state(story, "job"), "idle");
    assert_runs_in(story, 3 * HOUR);
    assert_string_equal(story_state(story, "job"), "done");
    assert_runs_in(story, DAY);
}

static void nothing_but_a_command_that_names_it_runs_it_early(void **state)
{
    struct story *story = *state;
    boot(story, "[supervisor]|strategy=one_for_all" JOB "0 3 * * *[worker:b]");
    assert_runs_in(story, 3 * HOUR);
    assert_string_equal(story_exit(story, "b", 1), "+b");
    assert_string_equal(story_command(story, COMMAND_RESTART, ""), "-b +b ok");
    assert_string_equal(story_command(story, COMMAND_STOP, ""), "-b ok");
    assert_true(tree_deadline(story->tree) == NO_DEADLINE);
    assert_string_equal(story_command(story, COMMAND_START, ""), "+b ok");
    assert_string_equal(story_reload(story, "[supervisor]|env=A=1" JOB "0 3 * * *"), "-b ok");

    assert_string_equal(story_command(story, COMMAND_START, "job"), "+job");
    assert_string_equal(story_command(story, COMMAND_RESTART, "job"), "-job +job");
    assert_string_equal(story_exit(story, "job", 0), "ok ok");
    assert_runs_in(story, DAY);
}

static void a_run_that_fails_or_is_cut_short_waits_for_the_next_turn(void **state)
{
    struct story *story = *state;
    boot(story, JOB "@hourly|run_timeout=1m|requires=db[worker:db]");
    assert_string_equal(story_wait(story, HOUR), "+job");
    assert_false(node_is_down(story_node(story, "job")));
    assert_string_equal(story_wait(story, 2 * MINUTE), "-job");
    assert_string_equal(story_state(story, "job"), "failed");
    assert_true(node_is_down(story_node(story, "job")));
    assert_string_equal(story_wait(story, 58 * MINUTE), "+job");
    assert_string_equal(story_exit(story, "db", 1), "-job +db");
    assert_runs_in(story, HOUR);
}

static void retries_are_counted_afresh_at_each_turn(void **state)
{
    struct story *story = *state;
    boot(story, JOB "@hourly|restart=transient|max_restarts=1|max_seconds=1d");
    for (int turn = 0; turn < 2; turn++) {
        assert_string_equal(story_wait(story, HOUR), "+job");
        assert_string_equal(story_exit(story, "job", 1), "+job");
        assert_string_equal(story_exit(story, "job", 1), "");
    }
}

static void a_long_run_skips_turns_and_outlasts_a_reload(void **state)
{
    struct story *story = *state;
    boot(story, JOB "@hourly");
    assert_string_equal(story_wait(story, 3 * HOUR), "+job");
    assert_true(node_is_overdue(story_node(story, "job")));
    assert_string_equal(story_reload(story, JOB "30 * * * *|env=A=1"), "ok");
    assert_string_equal(story_exit(story, "job", 0), "");
    assert_false(node_is_overdue(story_node(story, "job")));
    assert_runs_in(story, 30 * MINUTE);
}

static void a_fixed_time_runs_once_through_steps_of_the_clock(void **state)
{
    struct story *story = *state;
    boot(story, JOB "0 3,4 * * *");
    assert_string_equal(step_clock(story, HOUR), "");
    assert_runs_in(story, 2 * HOUR);
    assert_runs_in(story, HOUR);
    assert_string_equal(step_clock(story, -2 * HOUR), "");
    assert_runs_in(story, 25 * HOUR);

    assert_string_equal(step_clock(story, 400 * DAY), "+job");
    assert_string_equal(story_exit(story, "job", 0), "");
    assert_runs_in(story, HOUR);
    assert_string_equal(step_clock(story, -400 * DAY), "");
    assert_runs_in(story, 23 * HOUR);
}

static void a_frequent_job_follows_a_clock_that_is_set_back(void **state)
{
    struct story *story = *state;
    boot(story, JOB "*/10 * * * *");
    assert_runs_in(story, 10 * MINUTE);
    assert_string_equal(step_clock(story, -MINUTE), "");
    assert_runs_in(story, 11 * MINUTE);
    assert_string_equal(step_clock(story, -HOUR), "");
    assert_runs_in(story, 10 * MINUTE);
}

static void catch_up_makes_up_one_run_of_those_missed(void **state)
{
    struct story *story = *state;
    boot(story, JOB "@hourly|catch_up=true[worker:other]|ready=exit|timezone=UTC|schedule=@hourly");
    story_command(story, COMMAND_STOP, "");
    assert_string_equal(story_wait(story, 5 * HOUR + MINUTE), "");
    assert_string_equal(story_command(story, COMMAND_START, ""), "ok");
    assert_string_equal(story_wait(story, 1), "+job");
    assert_string_equal(story_exit(story, "job", 0), "");
    assert_string_equal(story_wait(story, 58 * MINUTE), "");
}

static void a_reload_can_give_or_take_a_schedule(void **state)
{
    struct story *story = *state;
    assert_string_equal(boot(story, "[worker:job]|ready=spawn|min_uptime=0"), "+job");
    assert_string_equal(story_reload(story, JOB "@hourly"), "-job ok");
    assert_runs_in(story, HOUR);
    assert_string_equal(story_reload(story, "[worker:job]|ready=spawn|min_uptime=0"), "+job ok");
    assert_string_equal(story_wait(story, DAY), "");
}

static void a_pool_runs_all_its_routees(void **state)
{
    struct story *story = *state;
    assert_string_equal(boot(story, "[pool:job]|size=2|ready=exit|timezone=UTC|schedule=@daily"),
                        "");
    assert_string_equal(story_command(story, COMMAND_START, "job"), "+job.1 +job.2");
    story_exit(story, "job.1", 0);
    assert_string_equal(story_exit(story, "job.2", 0), "ok");
    assert_int_equal(strlen(story_wait(story, DAY)), strlen("+job.1 +job.2"));
}

static void a_periodic_job_waits_for_its_turn(void **state)
{
    struct story *story = *state;
    boot(story, "[supervisor]|strategy=one_for_all[worker:job]|ready=exit|every=1d[worker:b]");
    assert_string_equal(story_exit(story, "job", 0), "+b");
    assert_string_equal(story_exit(story, "b", 1), "+b");
    assert_string_equal(story_command(story, COMMAND_RESTART, ""), "-b +b ok");
    assert_string_equal(story_reload(story, "[supervisor]|env=A=1[worker:job]|ready=exit|every=1d"),
                        "-b ok");
    assert_runs_in(story, DAY);
    assert_string_equal(story_command(story, COMMAND_RESTART, "job"), "+job");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(it_runs_at_its_turns_and_holds_nothing_up),
        STORY_TEST(nothing_but_a_command_that_names_it_runs_it_early),
        STORY_TEST(a_run_that_fails_or_is_cut_short_waits_for_the_next_turn),
        STORY_TEST(retries_are_counted_afresh_at_each_turn),
        STORY_TEST(a_long_run_skips_turns_and_outlasts_a_reload),
        STORY_TEST(a_fixed_time_runs_once_through_steps_of_the_clock),
        STORY_TEST(a_frequent_job_follows_a_clock_that_is_set_back),
        STORY_TEST(catch_up_makes_up_one_run_of_those_missed),
        STORY_TEST(a_reload_can_give_or_take_a_schedule),
        STORY_TEST(a_pool_runs_all_its_routees),
        STORY_TEST(a_periodic_job_waits_for_its_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
