/* Reloads, rolling restarts and scaling. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "core/reload.h"
#include "support/story.h"

static const char *plan_text(struct story *story, const char *ini)
{
    struct spec *spec = story_load(ini);
    reload_plan plan = {0};
    reload_plan_make(story->tree, spec, &plan);
    buf_clear(&story->last_journal);
    VEC_EACH (step, &plan)
        buf_printf(&story->last_journal, "%s %s (%s); ", reload_action_name(step->action),
                   step->name, step->reason);
    reload_plan_free(&plan);
    spec_release(spec);
    return buf_text(&story->last_journal);
}

static void a_reload_applies_only_the_difference(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:db][worker:web]|requires=db[worker:old][worker:same][worker:rule]");
    const char *next = "[worker:db]|command=y[worker:web]|requires=db[worker:same]"
                       "[worker:rule]|restart=temporary[worker:new]|after=web";
    assert_string_equal(plan_text(story, next),
                        "remove old (); restart db (command); update rule (restart); add new (); "
                        "restart web (requires db); ");
    assert_string_equal(story_reload(story, next), "-old -web -db +db +web +new ok");
    assert_string_equal(story_state(story, "old"), "absent");
    assert_string_equal(plan_text(story, next), "");
    assert_string_equal(story_exit(story, "rule", 1), "");
}

static void dropping_a_requirement_with_its_worker_disturbs_nothing_else(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:db][worker:web]|requires=db");
    assert_string_equal(story_reload(story, "[worker:web]"), "-db ok");
}

static void a_reload_retries_what_failed_but_not_what_an_operator_stopped(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|restart=temporary[worker:b]");
    story_exit(story, "a", 1);
    story_command(story, COMMAND_STOP, "b");
    assert_string_equal(
        story_reload(story, "[worker:a]|restart=temporary|command=y[worker:b]|command=y"), "+a ok");
}

static void a_scale_holds_until_the_size_in_the_file_changes(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|size=2");
    assert_string_equal(story_scale(story, "p", 4), "+p.3 +p.4 ok");
    assert_string_equal(story_reload(story, "[pool:p]|size=2|stop_timeout=1s"), "ok");
    assert_string_equal(story_reload(story, "[pool:p]|size=3"), "-p.4 ok");
    assert_string_equal(story_state(story, "p.4"), "absent");
}

static void a_routee_that_is_leaving_can_be_wanted_back(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|size=2");
    story->slow_to_stop = " p.2 ";
    assert_string_equal(story_scale(story, "p", 1), "-p.2");
    assert_string_equal(story_scale(story, "p", 2), "");
    assert_string_equal(story_exit(story, "p.2", 0), "+p.2 ok ok");
}

static void a_roll_stops_the_old_process_only_once_the_new_has_stayed_up(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|size=2");
    assert_string_equal(story_command(story, COMMAND_ROLL, "p"), "+p.1");
    assert_string_equal(story_wait(story, 999), "");
    assert_string_equal(story_wait(story, 1), "-p.1 +p.2");
    assert_string_equal(story_wait(story, 1000), "-p.2 ok");
}

static void a_roll_that_fails_keeps_the_old_processes_and_a_revert_restarts_none(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|size=2");
    uint64_t first = node_launch(story_node(story, "p.1")).number;
    assert_string_equal(story_reload(story, "[pool:p]|size=2|command=bad"), "+p.1");
    assert_string_equal(
        story_post(story,
                   (struct event){.kind = EVENT_EXITED, .launch = first + 2, .status.code = 1}),
        "error(p.1 exited with code 1; the rolling restart stopped with 0 of 2 replaced; "
        "rolled back p)");
    assert_int_equal(node_launch(story_node(story, "p.1")).number, first);
    assert_string_equal(plan_text(story, "[pool:p]|size=2|command=bad"), "roll p (command); ");
    assert_string_equal(story_reload(story, "[pool:p]|size=2"), "ok");
}

static void workers_that_cannot_overlap_roll_one_at_a_time_in_dependency_order(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:b]|after=a[worker:a]");
    assert_string_equal(story_command(story, COMMAND_ROLL, ""), "-a +a");
    assert_string_equal(story_wait(story, 2000), "-b +b ok");
}

static void a_roll_stops_when_a_process_that_it_put_in_crashes_later(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|size=3");
    story_command(story, COMMAND_ROLL, "p");
    assert_string_equal(story_wait(story, 1000), "-p.1 +p.2");
    uint64_t old = node_launch(story_node(story, "p.2")).number;
    assert_string_equal(story_exit(story, "p.1", 0), "+p.1");
    assert_string_equal(story_exit(story, "p.3", 1), "+p.3");
    assert_string_equal(
        story_exit(story, "p.1", 1),
        "-p.2 error(p.1 exited with code 1; the rolling restart stopped with 1 of 3 replaced)");
    assert_string_equal(story_wait(story, 5000), "+p.1");
    assert_int_equal(node_launch(story_node(story, "p.2")).number, old);
}

static void a_reload_that_fails_elsewhere_leaves_no_newcomer_on_probation(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]");
    assert_string_equal(story_reload(story, "[pool:p]|command=y[worker:a]"), "+a +p.1");
    assert_memory_equal(story_exit(story, "a", 1), "-p.1 error(a exited", 19);
    assert_string_equal(story_command(story, COMMAND_ROLL, "p"), "+p.1");
}

static void the_plan_promises_no_roll_of_what_must_go_down(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:db][pool:p]|requires=db[group:g]|requires=db[pool:q]|group=g"
                      "[pool:r]|listen=tcp:80[pool:s]|listen=tcp:81[pool:t]|listen=tcp:82");
    assert_string_equal(
        plan_text(story, "[worker:db]|nice=1[pool:p]|requires=db|nice=1[group:g]|requires=db"
                         "[pool:q]|group=g|nice=1[pool:r][pool:s]|listen=tcp:127.0.0.2:81"
                         "[pool:t]|listen=tcp:83"),
        "restart db (nice); restart p (nice; requires db); restart q (nice); restart r (listen); "
        "restart s (listen); roll t (listen); restart g (requires db); ");
}

static void an_on_demand_pool_is_idle_again_once_all_its_routees_are_done(void **state)
{
    struct story *story = *state;
    struct event demand = {.kind = EVENT_DEMAND, .name = "p"};
    story_boot(story, "[pool:p]|size=2|listen=tcp:80|on_demand=yes|restart=transient");
    for (int round = 0; round < 2; round++) {
        assert_string_equal(story_post(story, demand), "+p.1 +p.2");
        story_wait(story, 1000);
        story_exit(story, "p.1", 0);
        assert_string_equal(story_state(story, "p"), "running");
        assert_string_equal(story_exit(story, "p.2", 0), "");
        assert_string_equal(story_state(story, "p"), "idle");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(a_reload_applies_only_the_difference),
        STORY_TEST(dropping_a_requirement_with_its_worker_disturbs_nothing_else),
        STORY_TEST(a_reload_retries_what_failed_but_not_what_an_operator_stopped),
        STORY_TEST(a_scale_holds_until_the_size_in_the_file_changes),
        STORY_TEST(a_routee_that_is_leaving_can_be_wanted_back),
        STORY_TEST(a_roll_stops_the_old_process_only_once_the_new_has_stayed_up),
        STORY_TEST(a_roll_that_fails_keeps_the_old_processes_and_a_revert_restarts_none),
        STORY_TEST(workers_that_cannot_overlap_roll_one_at_a_time_in_dependency_order),
        STORY_TEST(a_roll_stops_when_a_process_that_it_put_in_crashes_later),
        STORY_TEST(a_reload_that_fails_elsewhere_leaves_no_newcomer_on_probation),
        STORY_TEST(the_plan_promises_no_roll_of_what_must_go_down),
        STORY_TEST(an_on_demand_pool_is_idle_again_once_all_its_routees_are_done),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
