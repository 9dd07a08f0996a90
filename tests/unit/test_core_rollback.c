/* A roll's canary, and what follows when a roll fails. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "core/save.h"
#include "support/story.h"

#define OLD "[pool:p]|size=3|canary=10s"
#define NEW OLD "|command=new"
#define PROBED "[pool:p]|canary=10s|health=exec:check"
#define STOPPED_AT(count) "; the rolling restart stopped with " count " replaced"

static uint64_t newcomer(struct story *story, const char *name)
{
    return node_spare_launch(story_node(story, name)).number;
}

static const char *crash_newcomer(struct story *story, const char *name)
{
    return story_post(story, (struct event){EVENT_EXITED, newcomer(story, name), .status.code = 1});
}

static const char *probe(struct story *story, const char *failure)
{
    return story_post(story, (struct event){EVENT_PROBED, newcomer(story, "p.1"), .text = failure});
}

static const struct section *runs(struct story *story, const char *name)
{
    return node_launch(story_node(story, name)).section;
}

static void assert_all_run(struct story *story, const struct section *section)
{
    VEC_EACH (routee, &story_node(story, "p")->members)
        assert_ptr_equal(runs(story, (*routee)->name), section);
}

static const char *replace_supervisor(struct story *story)
{
    struct buf records = {0};
    const spec_list *specs = tree_save_all(story->tree, &records);
    tree_save_done(story->tree, &records);
    struct tree *restored = tree_restore(bytes_in(&records), specs);
    assert_non_null(restored);
    tree_free(story->tree);
    story->tree = restored;
    buf_free(&records);
    return story_post(story, (struct event){.kind = EVENT_BOOT});
}

static void the_first_needs_canary_and_the_rest_min_uptime(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD "|min_uptime=2s");
    assert_string_equal(story_command(story, COMMAND_ROLL, "p"), "~p.1 +p.1");
    assert_string_equal(story_wait(story, 9999), "");
    assert_string_equal(story_wait(story, 1), "-p.1 +p.2");
    assert_string_equal(story_wait(story, 1999), "");
    assert_string_equal(story_wait(story, 2001), "-p.2 +p.3 -p.3 ok");
}

static void each_pool_has_a_canary_but_only_the_first_plain_worker_is_one(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:a]|canary=5s[worker:b]|canary=5s[pool:p]|canary=7s");
    assert_string_equal(story_command(story, COMMAND_ROLL, ""), "~a -a +a");
    assert_string_equal(story_wait(story, 4999), "");
    assert_string_equal(story_wait(story, 1001), "-b +b ~p.1 +p.1");
    assert_string_equal(story_wait(story, 6999), "");
    assert_string_equal(story_wait(story, 1), "-p.1 ok");
}

static void a_canary_counts_from_its_first_pass_and_must_pass_its_last_probe(void **state)
{
    struct story *story = *state;
    story_boot(story, PROBED);
    story_command(story, COMMAND_ROLL, "p");
    assert_string_equal(story_wait(story, 20000), "");
    probe(story, NULL);
    assert_string_equal(story_wait(story, 9999), "");
    probe(story, "exit 1");
    assert_string_equal(story_wait(story, 1000), "");
    assert_string_equal(probe(story, NULL), "-p.1 ok");
}

static void a_canary_may_warm_up_but_not_for_ever(void **state)
{
    struct story *story = *state;
    story_boot(story, PROBED);
    story_command(story, COMMAND_ROLL, "p");
    for (int i = 0; i < 10; i++) {
        assert_string_equal(probe(story, "exit 1"), "");
        story_wait(story, 1000);
    }
    assert_string_equal(probe(story, "exit 1"),
                        "-p.1 error(p.1 failed its health check: exit 1, 11 times in a "
                        "row" STOPPED_AT("0 of 1") ")");
}

static void a_roll_says_once_that_an_old_server_is_slow_to_exit(void **state)
{
    struct story *story = *state;
    story_boot(story, "[worker:w]|listen=tcp:8000");
    story->slow_to_stop = " w ";
    story_command(story, COMMAND_ROLL, "w");
    assert_string_equal(story_wait(story, 2999), "-w");
    assert_string_equal(story_wait(story, 1), "~w");
    assert_string_equal(story_wait(story, 5000), "");
}

static void a_roll_says_that_a_failed_canary_is_still_in_its_way(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]");
    story->slow_to_stop = " p.1 ";
    story_reload(story, "[pool:p]|nice=1");
    story_post(story,
               (struct event){EVENT_FAILED, newcomer(story, "p.1"), .failure = FAILURE_HUNG});
    struct buf note = {0};
    explain_state(story_node(story, "p.1"), story->now, &note);
    assert_string_equal(buf_text(&note), "rolled back; runs an earlier config");
    buf_free(&note);
    assert_string_equal(story_command(story, COMMAND_ROLL, "p"), "");
    assert_string_equal(story_wait(story, 5000), "~p.1");
}

static void those_that_had_their_turn_go_back_before_the_command_ends(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    const struct section *old = runs(story, "p.1");
    story_reload(story, NEW);
    story_wait(story, 11000);
    assert_string_equal(crash_newcomer(story, "p.3"), "~p +p.1");
    assert_string_equal(
        story_wait(story, 2000),
        "-p.1 +p.2 -p.2 error(p.3 exited with code 1" STOPPED_AT("2 of 3") "; rolled back p)");
    assert_all_run(story, old);
    assert_non_null(tree_earlier_spec(story->tree));

    story_exit(story, "p.3", 1);
    story_scale(story, "p", 4);
    story_command(story, COMMAND_RESTART, "p.1");
    assert_all_run(story, old);
}

static void the_size_goes_back_and_the_next_reload_tries_it_again(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    assert_string_equal(story_reload(story, "[pool:p]|size=4|command=new"), "+p.4 +p.1");
    assert_all_run(story, runs(story, "p.1"));
    assert_string_equal(
        crash_newcomer(story, "p.1"),
        "-p.4 error(p.1 exited with code 1" STOPPED_AT("0 of 4") "; rolled back p)");
    assert_string_equal(story_state(story, "p.4"), "absent");
    assert_string_equal(story_reload(story, "[pool:p]|size=4|command=new"), "+p.4 +p.1");
    assert_string_equal(story_wait(story, 4000), "-p.1 +p.2 -p.2 +p.3 -p.3 +p.4 -p.4 ok");
    assert_null(tree_earlier_spec(story->tree));
}

static void a_routee_that_is_added_beside_the_canary_is_old_and_has_its_turn(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD "[pool:q]");
    const struct section *old = runs(story, "p.1");
    story_reload(story, NEW "[pool:q]|nice=1");
    assert_string_equal(story_scale(story, "p", 4), "+p.4 ok");
    assert_all_run(story, old);
    assert_string_equal(story_wait(story, 14000),
                        "-p.1 +p.2 -p.2 +p.3 -p.3 +p.4 -p.4 +q.1 -q.1 ok");
    assert_all_run(story, story_node(story, "p")->section);
}

static void a_routee_that_is_added_after_the_canary_is_new_and_goes_back(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    const struct section *old = runs(story, "p.1");
    story_reload(story, NEW);
    story_wait(story, 10000);
    story_scale(story, "p", 4);
    assert_ptr_equal(runs(story, "p.4"), runs(story, "p.1"));
    crash_newcomer(story, "p.2");
    story_wait(story, 2000);
    assert_all_run(story, old);
}

static void added_routees_get_the_new_version_if_the_old_no_longer_starts(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|canary=10s|max_restarts=1");
    story->slow_to_start = " p.2 p.3 ";
    story_reload(story, "[pool:p]|canary=10s|max_restarts=1|size=3|command=new");
    assert_string_equal(story_exit(story, "p.2", 1), "+p.2");
    assert_string_equal(story_exit(story, "p.3", 1), "+p.3");
    story_ready(story, "p.2");
    story_ready(story, "p.3");
    assert_string_equal(story_wait(story, 10000), "-p.1 ok");
    assert_all_run(story, story_node(story, "p")->section);
}

static void check_second_start(struct story *story, const char *before, const char *after)
{
    story_boot(story, before);
    story->slow_to_start = " p.2 ";
    story_reload(story, after);
    assert_string_equal(story_exit(story, "p.2", 1), "+p.2");
    story_ready(story, "p.2");
    assert_string_equal(story_wait(story, 10000), "-p.1 ok");
    assert_all_run(story, story_node(story, "p")->section);
}

static void so_do_those_with_no_start_retries(void **state)
{
    check_second_start(*state, "[pool:p]|canary=10s|start_retries=0",
                       "[pool:p]|canary=10s|start_retries=0|size=2|command=new");
}

static void so_do_temporary_ones(void **state)
{
    check_second_start(*state, "[pool:p]|canary=10s|restart=temporary",
                       "[pool:p]|canary=10s|restart=temporary|size=2|command=new");
}

static void so_does_a_pool_that_restarts_as_one(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD "|strategy=one_for_all");
    story_reload(story, NEW "|strategy=one_for_all");
    story->slow_to_start = " p.2 ";
    story_exit(story, "p.3", 1);
    story->slow_to_start = NULL;
    story_exit(story, "p.2", 1);
    story_wait(story, 1000);
    assert_all_run(story, story_node(story, "p")->section);
}

static void a_routee_that_is_in_a_pause_still_has_its_turn(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p]|canary=10s|backoff=1m");
    story->slow_to_start = " p.2 ";
    story_reload(story, "[pool:p]|canary=10s|backoff=1m|size=2|command=new");
    story_exit(story, "p.2", 1);
    story_exit(story, "p.2", 1);
    assert_string_equal(story_state(story, "p.2"), "backoff");
    assert_string_equal(story_wait(story, 10000), "-p.1 +p.2");
    story_ready(story, "p.2");
    assert_string_equal(story_wait(story, 1000), "ok");
}

static void a_routee_that_never_worked_gets_the_new_version_at_once(void **state)
{
    struct story *story = *state;
    story->slow_to_start = " p.3 ";
    story_boot(story, OLD);
    story_reload(story, NEW);
    assert_ptr_equal(runs(story, "p.3"), story_node(story, "p")->section);
}

static void a_server_that_crashes_before_its_turn_returns_as_it_was(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD "[worker:w]|listen=tcp:8000");
    const struct section *old = runs(story, "w");
    story_reload(story, NEW "[worker:w]|listen=tcp:8000|nice=1");
    assert_string_equal(story_exit(story, "w", 1), "+w");
    assert_ptr_equal(runs(story, "w"), old);
    assert_string_equal(story_wait(story, 13000), "-p.1 +p.2 -p.2 +p.3 -p.3 +w -w ok");
}

static void every_section_of_the_roll_goes_back_and_no_other(void **state)
{
    struct story *story = *state;
    story_boot(story, "[pool:p][pool:q][worker:a]");
    const struct section *old = runs(story, "p.1");
    story_reload(story, "[pool:p]|nice=1[pool:q]|nice=1[worker:a]|nice=1[worker:b]");
    story_wait(story, 1000);
    crash_newcomer(story, "q.1");
    assert_string_equal(story_wait(story, 1000), "-p.1 error(q.1 exited with code 1" STOPPED_AT(
                                                     "1 of 2") "; rolled back p, q)");
    assert_all_run(story, old);
    assert_int_equal(runs(story, "a")->limits->nice, 1);
    assert_string_equal(story_state(story, "b"), "running");
}

static void two_bad_reloads_go_back_to_before_both(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    const struct section *old = runs(story, "p.1");
    story_reload(story, NEW);
    story_wait(story, 10000);
    story_reload(story, OLD "|command=newer");
    assert_string_equal(story_wait(story, 5000), "");
    crash_newcomer(story, "p.1");
    story_wait(story, 5000);
    assert_all_run(story, old);
}

static void a_routee_that_the_new_version_made_give_up_returns(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    const struct section *old = runs(story, "p.1");
    story_reload(story, NEW "|restart=temporary");
    story_wait(story, 10000);
    story_exit(story, "p.1", 1);
    story_wait(story, 5000);
    assert_all_run(story, old);
}

static void a_rollback_that_fails_says_so_and_stops_nothing(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    story_reload(story, NEW);
    story_wait(story, 10000);
    crash_newcomer(story, "p.2");
    assert_string_equal(crash_newcomer(story, "p.1"),
                        "error(p.2 exited with code 1" STOPPED_AT(
                            "1 of 3") "; the rollback failed too: p.1 exited with code 1)");
    assert_string_equal(story_state(story, "p.1"), "running");
}

static void a_new_supervisor_rolls_back_what_was_cut_short(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    const struct section *old = runs(story, "p.1");
    story_reload(story, NEW);
    story_wait(story, 10000);
    assert_string_equal(replace_supervisor(story), "-p.2 ~p +p.1");
    assert_string_equal(replace_supervisor(story), "-p.1 ~p +p.1");
    assert_string_equal(story_wait(story, 1000), "-p.1");
    assert_string_equal(replace_supervisor(story), "");
    story_exit(story, "p.2", 1);
    story_wait(story, 1000);
    assert_all_run(story, old);
}

static void putting_the_old_file_back_replaces_nothing(void **state)
{
    struct story *story = *state;
    story_boot(story, OLD);
    story_reload(story, NEW);
    crash_newcomer(story, "p.1");
    assert_true(node_is_rolled_back(story_node(story, "p.2")));
    assert_string_equal(story_reload(story, OLD), "ok");
    assert_false(node_is_rolled_back(story_node(story, "p.2")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORY_TEST(the_first_needs_canary_and_the_rest_min_uptime),
        STORY_TEST(each_pool_has_a_canary_but_only_the_first_plain_worker_is_one),
        STORY_TEST(a_canary_counts_from_its_first_pass_and_must_pass_its_last_probe),
        STORY_TEST(a_canary_may_warm_up_but_not_for_ever),
        STORY_TEST(a_roll_says_once_that_an_old_server_is_slow_to_exit),
        STORY_TEST(a_roll_says_that_a_failed_canary_is_still_in_its_way),
        STORY_TEST(those_that_had_their_turn_go_back_before_the_command_ends),
        STORY_TEST(the_size_goes_back_and_the_next_reload_tries_it_again),
        STORY_TEST(a_routee_that_is_added_beside_the_canary_is_old_and_has_its_turn),
        STORY_TEST(a_routee_that_is_added_after_the_canary_is_new_and_goes_back),
        STORY_TEST(added_routees_get_the_new_version_if_the_old_no_longer_starts),
        STORY_TEST(so_do_those_with_no_start_retries),
        STORY_TEST(so_do_temporary_ones),
        STORY_TEST(so_does_a_pool_that_restarts_as_one),
        STORY_TEST(a_routee_that_is_in_a_pause_still_has_its_turn),
        STORY_TEST(a_routee_that_never_worked_gets_the_new_version_at_once),
        STORY_TEST(a_server_that_crashes_before_its_turn_returns_as_it_was),
        STORY_TEST(every_section_of_the_roll_goes_back_and_no_other),
        STORY_TEST(two_bad_reloads_go_back_to_before_both),
        STORY_TEST(a_routee_that_the_new_version_made_give_up_returns),
        STORY_TEST(a_rollback_that_fails_says_so_and_stops_nothing),
        STORY_TEST(a_new_supervisor_rolls_back_what_was_cut_short),
        STORY_TEST(putting_the_old_file_back_replaces_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
